//! Which providers are chosen, and in what order they install.

use super::*;

#[test]
fn dependencies_install_first_and_a_cycle_installs_together() {
    let catalog = catalog(&[
        "app 1.0.0; needs left",
        "left 1.0.0; needs right",
        "right 1.0.0; needs left; uses Base",
        "base 1.0.0; owns Base",
    ]);
    let resolution = resolve(&problem(&catalog, &["app"])).unwrap();
    let steps = resolution.steps.iter();
    let order: Vec<_> = steps.map(|step| (&*step.entry.package, step.after.join(" "))).collect();
    let expected = [("base", ""), ("left", "base"), ("right", "base"), ("app", "left")];
    assert_eq!(order, expected.map(|(package, after)| (package, after.to_owned())));
    assert_eq!(resolution.steps[0].why, "right 1.0.0 requires API Base.v1.example.com");
}

#[test]
fn the_search_backtracks_out_of_a_late_clash() {
    let catalog = catalog(&[
        "app 1.0.0; needs db; needs queue",
        "db 1.0.0; needs base 1.x",
        "db 2.0.0; needs base 2.x",
        "queue 1.0.0; needs base 1.x",
        "base 1.0.0",
        "base 2.0.0",
    ]);
    let mut steps = steps(&problem(&catalog, &["app"]));
    steps.sort();
    assert_eq!(steps, ["app 1.0.0", "base 1.0.0", "db 1.0.0", "queue 1.0.0"]);
}

#[test]
fn an_older_version_is_chosen_when_the_head_cannot_be_and_the_outlook_says_why() {
    let catalog = catalog(&["app 1.0.0", "app 2.0.0; needs absent"]);
    let problem = problem(&catalog, &["app"]);
    assert_eq!(steps(&problem), ["app 1.0.0"]);
    assert_eq!(path(&problem), NOTHING);
    let (reason, message) = held(&problem);
    assert_eq!(reason, HeldReason::Conflict);
    assert!(message.contains("app 2.0.0 requires package absent >=0.0.0, which no catalog offers"));
}

#[test]
fn providers_come_by_default_channel_then_by_package_name() {
    let catalog = catalog(&[
        "app 1.0.0; uses Db",
        "a 1.0.0",
        "a 2.0.0; in beta; owns Db",
        "b 1.0.0; owns Db",
        "b 2.0.0; owns Db",
        "c 1.0.0; owns Db",
    ]);
    assert_eq!(steps(&problem(&catalog, &["app"])), ["b 2.0.0", "app 1.0.0"]);
    assert_eq!(steps(&given(&catalog, &["c 1.0.0"], "app")), ["app 1.0.0"]);
}

#[test]
fn catalogs_come_by_home_then_priority_then_namespace_then_name() {
    let with_db = catalog(&["app 1.0.0; needs db", "db 1.0.0"]);
    let without = catalog(&["app 1.0.0; needs db"]);
    let other = catalog(&["db 2.0.0"]);
    let chosen = |home, others: [(&'static str, &'static str, i64); 2]| {
        let mut problem = problem(home, &["app"]);
        problem.sources.extend(others.map(|(name, namespace, priority)| Source {
            namespace,
            priority,
            ..source(name, &other)
        }));
        problem.sources[resolve(&problem).unwrap().steps[0].source].name
    };
    assert_eq!(chosen(&with_db, [("a", HERE, 9), ("b", HERE, 9)]), "main");
    assert_eq!(chosen(&without, [("a", HERE, 0), ("b", "olm", 1)]), "b");
    assert_eq!(chosen(&without, [("a", "olm", 0), ("b", HERE, 0)]), "b");
    assert_eq!(chosen(&without, [("b", "olm", 0), ("a", "olm", 0)]), "a");
}

#[test]
fn a_pending_subscription_is_preferred_and_chosen_on_its_own_terms() {
    let catalog = catalog(&[
        "app 1.0.0; uses Db",
        "a 1.0.0; owns Db",
        "b 1.0.0; owns Db",
        "b 2.0.0; owns Db; skips 1.0.0",
        "unrelated 1.0.0",
    ]);
    let mut problem = problem(&catalog, &["app"]);
    problem.pending = vec![request("b@1.0.0"), request("unrelated"), request("misspelt")];
    assert_eq!(steps(&problem), ["b 1.0.0", "app 1.0.0"]);
}

#[test]
fn an_installed_operator_gets_a_dependency_that_it_lacks() {
    let catalog = catalog(&["app 1.0.0; needs db", "db 1.0.0"]);
    assert_eq!(steps(&given(&catalog, &["app 1.0.0"], "app")), ["db 1.0.0"]);
}

#[test]
fn a_dependency_must_fit_the_cluster_too() {
    let catalog = catalog(&["app 1.0.0; needs db", "db 1.0.0", "db 2.0.0; kube 1.40.0"]);
    let mut problem = problem(&catalog, &["app"]);
    problem.kube_version = Some(Version::new(1, 33, 0));
    assert_eq!(steps(&problem), ["db 1.0.0", "app 1.0.0"]);
}

#[test]
fn what_the_cluster_has_by_other_means_is_not_installed_again() {
    let catalog = catalog(&[
        "by-api 1.0.0; uses Issuer",
        "by-both 1.0.0; needs certs; uses Issuer",
        "certs 1.0.0; owns Issuer",
    ]);
    let mut served = problem(&catalog, &["by-api"]);
    served.served = catalog.packages["certs"].bundles[0].owns.to_vec();
    assert_eq!(steps(&served), ["by-api 1.0.0"]);
    assert_eq!(
        resolve(&served).unwrap().notes,
        [
            "by-api 1.0.0 requires API Issuer.v1.example.com, which is met by a CRD that no operator owns."
        ]
    );
    let mut provided = problem(&catalog, &["by-both"]);
    provided.requests[0].provided = vec!["certs".to_owned()];
    assert_eq!(steps(&provided), ["by-both 1.0.0"]);
    assert_eq!(resolve(&provided).unwrap().notes.len(), 2);
}
