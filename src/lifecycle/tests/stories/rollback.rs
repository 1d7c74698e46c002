//! Going back: unasked after a failure, on request, and when the spec changes in mid-move.

use super::*;

stories! {
    a_failed_version_is_rolled_back_and_tried_again_only_on_request,
    with_stay_a_failed_version_is_left_in_place_until_the_spec_goes_back,
    a_rollback_that_fails_returns_to_the_newer_version_and_is_not_tried_in_a_loop,
    a_spec_that_is_set_back_in_mid_upgrade_turns_it_round_at_once,
    a_spec_that_moves_on_in_mid_upgrade_and_again_in_mid_rollback_ends_at_the_latest,
    a_version_that_is_not_kept_is_reached_only_with_allow_downgrade,
    a_rollback_plan_says_that_a_crd_stays_and_lists_no_change_to_it,
    a_pin_needs_no_registry_and_stays_until_it_is_released,
}

/// `v1` running, and `v2` under way with pods that exit.
fn stuck_upgrade(t: &mut Story, v1: &Bundle, v2: &Bundle) {
    t.install(v1);
    t.crash_pods(&[v2]);
    t.offer(&[v1, v2]);
    t.gives(CSV, &v1.name, Reason::BeingReplaced);
    t.shows(v1, "Ready", Reason::InstallWaiting);
}

fn a_failed_version_is_rolled_back_and_tried_again_only_on_request(t: &mut Story) {
    let (v1, v2) = two_versions();
    stuck_upgrade(t, &v1, &v2);

    t.wait(TIMEOUT);
    t.crash_pods(&[]);

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Failed 1.1.0", "RolledBack 1.0.0"]);
    t.shows(&v1, "UpgradeHeld", Reason::FailedBefore);
    t.plan(&v2, "Failed");
    t.installed(&v1);
    t.amend(&v1, upgrade(json!({"retry": "1"})));
    assert!(!t.installed(&v2).is("InstallPlanFailed"));
}

fn with_stay_a_failed_version_is_left_in_place_until_the_spec_goes_back(t: &mut Story) {
    let (v1, v2) = two_versions();
    stuck_upgrade(t, &v1, &v2);
    t.amend(&v1, upgrade(json!({"onFailure": "Stay"})));

    t.wait(TIMEOUT);

    t.shows(&v1, "Ready", Reason::InstallCheckFailed);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], v2.images()[0]);
    t.amend(&v1, json!({"version": "1.0.0"}));
    t.installed(&v1);
}

fn a_rollback_that_fails_returns_to_the_newer_version_and_is_not_tried_in_a_loop(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"startingCSV": v1.name}));
    t.crash_pods(&[&v1]);

    t.amend(&v1, json!({"version": "1.0.0"}));

    t.wait(3 * TIMEOUT);
    t.shows(&v1, "Ready", Reason::VersionNotReached);
    assert_eq!(t.history(&v1)[2..], ["Failed 1.0.0", "RolledBack 1.1.0"]);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], v2.images()[0]);
}

fn a_spec_that_is_set_back_in_mid_upgrade_turns_it_round_at_once(t: &mut Story) {
    let (v1, v2) = two_versions();
    stuck_upgrade(t, &v1, &v2);

    t.amend(
        &v1,
        json!({"version": "1.0.0", "config": {"env": [{"name": "MODE", "value": "latest"}]}}),
    );

    t.installed(&v1);
    assert!(!t.get(CSV, &v2.name).exists());
    assert_eq!(t.get(DEPLOYMENT, "app").container()["env"][0]["value"], "latest");
}

fn a_spec_that_moves_on_in_mid_upgrade_and_again_in_mid_rollback_ends_at_the_latest(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    let v4 = v3.next("1.3.0");
    stuck_upgrade(t, &v1, &v2);
    t.amend(&v1, json!({"version": "1.2.0"}));
    t.offer(&[&v1, &v2, &v3, &v4]);
    t.crash_pods(&[]);
    t.installed(&v3);

    t.crash_pods(&[&v1]);
    t.amend(&v1, json!({"version": "1.0.0"}));
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], v1.images()[0]);
    t.amend(&v1, json!({"version": "1.3.0"}));

    t.installed(&v4);
    assert_eq!(t.list(CSV).len(), 1);
}

fn a_version_that_is_not_kept_is_reached_only_with_allow_downgrade(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.offer(&[&v1, &v2]);
    t.subscribe(&v2, json!({}));

    t.amend(&v1, json!({"version": "1.0.0"}));
    assert!(t.shows(&v1, "Ready", Reason::VersionNotReached).says(&["allowDowngrade"]));

    t.amend(&v1, upgrade(json!({"allowDowngrade": true})));
    t.installed(&v1);
}

fn a_rollback_plan_says_that_a_crd_stays_and_lists_no_change_to_it(t: &mut Story) {
    let (v1, widget) = (app().owns(crd("Widget")), crd("Widget").field("colour", "string"));
    let v2 = v1.next("1.1.0").owns(widget.clone());
    behind(t, &[&v1, &v2]);
    t.approve(&v2);
    t.apply(widget.object("a", json!({"colour": "red"})));

    t.amend(&v1, json!({"version": "1.0.0"}));

    let changes = t.plan(&v1, "RequiresApproval")["status"]["changeDetails"].clone();
    let of_crd = Vec::from_iter(changes.items().iter().filter(|it| it["kind"] == CRD.1));
    assert_eq!(Vec::from_iter(of_crd.iter().map(|it| &it["verb"])), ["keep"]);
    t.approve(&v1);
    assert!(t.shows(&v1, "Warning", Reason::NeedsAttention).says(&[widget.name(), "spec.colour"]));
    assert_eq!(t.get(CRD, widget.name())["spec"]["versions"], widget.0["spec"]["versions"]);
}

fn a_pin_needs_no_registry_and_stays_until_it_is_released(t: &mut Story) {
    let (v1, v2) = two_versions();
    let pin = |value: &str| json!({"metadata": {"annotations": {"keelson.dev/hold": value}}});
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"startingCSV": v1.name}));
    t.world.registry.bundle_fault = Some(Reason::BundleUnpackFailed.because("it is down"));

    t.patch(SUBSCRIPTION, "app", pin("1.0.0"));

    t.installed(&v1);
    t.world.registry.bundle_fault = None;
    t.patch(SUBSCRIPTION, "app", json!({"metadata": {"annotations": null}}));
    t.shows(&v1, "UpgradeHeld", Reason::RolledBack);
    t.patch(SUBSCRIPTION, "app", pin("released"));
    t.installed(&v2);
}
