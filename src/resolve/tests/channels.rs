//! One Subscription and its channel.

use super::*;

#[test]
fn the_head_is_found_by_edges_and_not_by_version() {
    let catalog = catalog(&["app 2.0.0", "app 1.0.0"]);
    let resolution = resolve(&problem(&catalog, &["app"])).unwrap();
    assert_eq!(label(resolution.steps[0].entry), "app 1.0.0");
    assert_eq!(resolution.steps[0].why, "the head of channel stable");
    assert!(resolution.outlooks[0].held.is_none());
}

#[test]
fn an_upgrade_is_one_hop_to_the_successor_nearest_the_head() {
    let catalog = catalog(&[
        "app 1.0.0",
        "app 1.1.0",
        "app 1.2.0; skipRange >=1.0.0 <1.2.0",
        "app 1.2.1",
        "app 1.3.0; replaces 1.2.0; skips 1.2.1",
        "app 1.4.0; skipRange not a range",
    ]);
    let problem = given(&catalog, &["app 1.0.0"], "app");
    assert_eq!(steps(&problem), ["app 1.2.0"]);
    assert_eq!(path(&problem), ["1.3.0", "1.4.0"]);
    assert_eq!(resolve(&problem).unwrap().steps[0].replaces, Some("app.v1.0.0"));
    assert_eq!(steps(&given(&catalog, &["app 1.2.0"], "app")), ["app 1.3.0"]);
    assert_eq!(steps(&given(&catalog, &["app 1.2.1"], "app")), ["app 1.3.0"]);
    assert_eq!(steps(&given(&catalog, &["app 1.4.0"], "app")), NOTHING);
}

#[test]
fn an_open_skip_range_on_an_old_entry_is_no_way_back() {
    let catalog = catalog(&["app 1.0.0; skipRange >=0.1.0", "app 2.0.0; skipRange >=0.1.0"]);
    assert_eq!(steps(&given(&catalog, &["app 2.0.0"], "app")), NOTHING);
}

#[test]
fn without_a_channel_the_default_comes_first_then_the_others_by_name() {
    let catalog = catalog(&["app 1.0.0", "app 3.0.0; in fast", "app 2.0.0; in beta"]);
    assert_eq!(steps(&problem(&catalog, &["app"])), ["app 1.0.0"]);
    assert_eq!(steps(&problem(&catalog, &["app@>1.0.0"])), ["app 2.0.0"]);
    assert_eq!(steps(&problem(&catalog, &["app/fast"])), ["app 3.0.0"]);
}

#[test]
fn a_starting_csv_or_a_pin_may_name_a_skipped_entry() {
    let catalog = catalog(&["app 1.0.0", "app 1.0.1", "app 2.0.0; replaces 1.0.0; skips 1.0.1"]);
    assert_eq!(steps(&problem(&catalog, &["app@1.x"])), ["app 1.0.0"]);
    assert_eq!(steps(&problem(&catalog, &["app@1.0.1"])), ["app 1.0.1"]);
    let mut problem = problem(&catalog, &["app"]);
    problem.requests[0].starting_csv = Some("app.v1.0.1".to_owned());
    assert_eq!(steps(&problem), ["app 1.0.1"]);
    assert_eq!(path(&problem), ["2.0.0"]);
    problem.installed.push(subscribed(&catalog, "app 1.0.0"));
    assert_eq!(steps(&problem), ["app 2.0.0"]);
}

#[test]
fn the_newest_version_that_fits_the_cluster_is_chosen() {
    let catalog = catalog(&["app 1.0.0", "app 1.1.0; kube 1.33.4", "app 2.0.0; kube 1.34.0"]);
    let mut problem = problem(&catalog, &["app"]);
    assert_eq!(steps(&problem), ["app 2.0.0"]);
    problem.kube_version = crate::content::version::parse_kubernetes("v1.33.4-eks-1a2b3c");
    assert_eq!(steps(&problem), ["app 1.1.0"]);
    let (reason, message) = held(&problem);
    assert_eq!(reason, HeldReason::KubeVersion);
    assert!(
        message.starts_with(
            "app 2.0.0 needs Kubernetes 1.34.0 or later, and the cluster runs 1.33.4."
        )
    );
}

#[test]
fn a_version_with_no_path_to_the_head_is_never_up_to_date() {
    let old = catalog(&["app 0.9.0"]);
    let catalog = catalog(&["app 1.0.0", "app 2.0.0"]);
    let mut problem = problem(&catalog, &["app"]);
    problem.installed.push(subscribed(&old, "app 0.9.0"));
    assert_eq!(steps(&problem), NOTHING);
    let (reason, message) = held(&problem);
    assert_eq!(reason, HeldReason::NoUpgradePath);
    assert!(
        message
            .starts_with("Channel stable has no upgrade path from app 0.9.0 to its head, 2.0.0.")
    );
}

#[test]
fn a_range_pins_and_widening_it_moves_on() {
    let catalog = catalog(&["app 1.0.0", "app 1.1.0", "app 2.0.0"]);
    assert_eq!(steps(&problem(&catalog, &["app@1.0.0"])), ["app 1.0.0"]);
    assert_eq!(steps(&given(&catalog, &["app 1.0.0"], "app@1.0.0")), NOTHING);
    let widened = given(&catalog, &["app 1.0.0"], "app@1.x");
    assert_eq!(steps(&widened), ["app 1.1.0"]);
    let message = "app 2.0.0 is available, but outside the version range 1.x.";
    assert_eq!(held(&widened), (HeldReason::VersionRange, message.to_owned()));
}

#[test]
fn the_way_into_a_range_may_lead_through_versions_outside_it() {
    let catalog = catalog(&["app 1.0.0", "app 1.1.0", "app 1.2.0", "app 2.0.0; skipRange <2.0.0"]);
    let pinned = given(&catalog, &["app 1.0.0"], "app@1.2.0");
    assert_eq!(steps(&pinned), ["app 1.1.0"]);
    assert_eq!(path(&pinned), ["1.2.0"]);
    assert_eq!(steps(&given(&catalog, &["app 1.0.0"], "app@1.x, !=1.1.0")), NOTHING);
}

#[test]
fn a_range_behind_the_installed_version_is_reported_and_not_followed() {
    let catalog = catalog(&["app 1.0.0", "app 2.0.0"]);
    let problem = given(&catalog, &["app 2.0.0"], "app@1.0.0");
    assert_eq!(steps(&problem), NOTHING);
    assert_eq!(held(&problem).0, HeldReason::VersionRange);
}

#[test]
fn a_failed_version_is_not_retried_but_its_successor_is_reached() {
    let old = catalog(&["app 1.0.0"]);
    let with = |catalog| {
        let mut problem = problem(catalog, &["app"]);
        problem.installed.push(subscribed(&old, "app 1.0.0"));
        problem.requests[0].failed = vec!["app.v2.0.0".to_owned()];
        problem
    };
    let unfixed = catalog(&["app 2.0.0; replaces 1.0.0"]);
    assert_eq!(steps(&with(&unfixed)), NOTHING);
    assert_eq!(held(&with(&unfixed)).0, HeldReason::FailedBefore);
    let fixed = [
        catalog(&["app 2.0.0; replaces 1.0.0", "app 3.0.0", "app 4.0.0"]),
        catalog(&["app 2.0.0; replaces 1.0.0", "app 3.0.0; skips 2.0.0"]),
        catalog(&["app 3.0.0; replaces 2.0.0"]),
    ];
    for catalog in &fixed {
        assert_eq!(steps(&with(catalog)), ["app 3.0.0"]);
    }
}

#[test]
fn a_direct_upgrade_goes_as_far_as_is_possible() {
    let catalog =
        catalog(&["app 1.0.0", "app 1.1.0", "app 1.2.0", "app 1.3.0; needs absent", "app 2.0.0"]);
    for (asked, reached) in [("app", "app 2.0.0"), ("app@1.x", "app 1.2.0")] {
        let mut problem = given(&catalog, &["app 1.0.0"], asked);
        problem.requests[0].direct = true;
        assert_eq!(steps(&problem), [reached]);
    }
}

#[test]
fn a_withdrawn_bundle_is_never_chosen_but_may_stay() {
    let catalog = catalog(&["app 1.0.0", "app 2.0.0; property olm.deprecated {}"]);
    assert_eq!(steps(&problem(&catalog, &["app"])), ["app 1.0.0"]);
    assert_eq!(steps(&given(&catalog, &["app 2.0.0"], "app")), NOTHING);
}

#[test]
fn in_mid_upgrade_the_newer_csv_counts() {
    let catalog = catalog(&["app 1.0.0; owns A", "app 2.0.0; owns A", "app 3.0.0; owns A"]);
    for both in [["app 1.0.0", "app 2.0.0"], ["app 2.0.0", "app 1.0.0"]] {
        assert_eq!(steps(&given(&catalog, &both, "app")), ["app 3.0.0"]);
    }
}
