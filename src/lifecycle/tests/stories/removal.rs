//! Uninstalling and purging.

use super::*;

stories! {
    with_no_subscription_a_deleted_crd_stays_deleted,
    a_provider_stays_while_it_is_required_and_a_dependency_goes_with_its_last_user,
    a_purge_asks_waits_for_finalizers_and_then_takes_the_crd,
    helms_resource_policy_keeps_nothing_of_a_bundle,
    deleting_subscription_and_csv_uninstalls_at_any_stage,
    changing_the_package_leaves_the_old_operator_running,
}

fn a_provider_stays_while_it_is_required_and_a_dependency_goes_with_its_last_user(t: &mut Story) {
    let [lib, base] = ["lib", "base"].map(|name| Bundle::new(name, "1.0.0"));
    let user = app().depends_on(&lib, ">=1.0.0").depends_on(&base, ">=1.0.0");
    t.offer(&[&lib, &base, &user]);
    for bundle in [&lib, &user] {
        t.subscribe(bundle, json!({"deletionPolicy": "Uninstall"}));
    }
    assert_eq!(t.list(CSV).len(), 3);

    t.delete(SUBSCRIPTION, "lib");
    t.shows(&lib, "Ready", Reason::StillRequired);
    t.delete(SUBSCRIPTION, "app");

    for kind in [SUBSCRIPTION, CSV, DEPLOYMENT, ROLE, OPERATOR] {
        assert_eq!(t.list(kind), [Value::Null; 0]);
    }
    assert_eq!(t.world.server.list(&SECRET.id("olm", "")).len(), 0);
}

fn helms_resource_policy_keeps_nothing_of_a_bundle(t: &mut Story) {
    let kept = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let bundle = app().ships(object(ROLE, "", "jobs", kept));
    t.offer(&[&bundle]);
    t.subscribe(&bundle, json!({"deletionPolicy": "Uninstall"}));
    assert!(t.get(ROLE, "jobs").exists());

    t.delete(SUBSCRIPTION, "app");

    assert!(!t.get(ROLE, "jobs").exists());
}

fn a_purge_asks_waits_for_finalizers_and_then_takes_the_crd(t: &mut Story) {
    let (owner, stored) =
        (app().owns(crd("Widget")), crd("Widget").object("a", json!({"size": 1})));
    t.install(&owner);
    t.amend(&owner, json!({"deletionPolicy": "Purge"}));
    t.apply(merged(stored.clone(), json!({"metadata": {"finalizers": ["example.com/bucket"]}})));

    t.delete(SUBSCRIPTION, "app");

    let purge = &t.shows(&owner, "Ready", Reason::PurgeNeedsConfirmation)["status"]["purge"];
    assert_eq!(purge["resources"], 1);
    let annotations = json!({"keelson.dev/confirm-purge": purge["token"]});
    t.patch(SUBSCRIPTION, "app", json!({"metadata": {"annotations": annotations}}));
    assert!(t.shows(&owner, "Ready", Reason::Purging).says(&["example.com/bucket"]));
    assert!(t.get(DEPLOYMENT, "app").exists());
    t.apply(stored);
    assert!(t.list(CRD).is_empty() && t.list(CSV).is_empty());
}

fn deleting_subscription_and_csv_uninstalls_at_any_stage(t: &mut Story) {
    let (v1, v2) = two_versions();
    for (spec, crashing) in [(json!({}), vec![&v1]), (json!({}), vec![&v2]), (manual(), vec![])] {
        t.crash_pods(&crashing);
        t.offer(&[&v1]);
        t.subscribe(&v1, json!({}));
        t.amend(&v1, spec);
        t.offer(&[&v1, &v2]);

        t.delete(SUBSCRIPTION, "app");
        let newest = t.list(CSV).pop().expect("one is installed");
        t.delete(CSV, newest.name());

        assert!(t.list(CSV).is_empty() && t.list(DEPLOYMENT).is_empty());
        assert!(t.world.referee.records.is_empty());
    }
}

fn changing_the_package_leaves_the_old_operator_running(t: &mut Story) {
    let other = Bundle::new("other", "1.0.0");
    t.offer(&[&app(), &other]);
    t.subscribe(&app(), json!({}));

    t.amend(&app(), json!({"name": "other"}));

    assert!(t.world.seen.reasons.contains(&Reason::OperatorOrphaned));
    assert_eq!(t.list(DEPLOYMENT).len(), 2);
}

fn with_no_subscription_a_deleted_crd_stays_deleted(t: &mut Story) {
    let bundle = app().owns(crd("Widget"));
    t.install(&bundle);
    t.delete(CRD, "widgets.example.com");
    assert!(t.get(CRD, "widgets.example.com").exists());

    t.lag(SUBSCRIPTION, 30);
    t.delete(SUBSCRIPTION, "app");
    t.delete(CRD, "widgets.example.com");
    t.wait(60);

    t.gives(CSV, &bundle.name, Reason::RequirementsNotMet);
    assert!(!t.get(CRD, "widgets.example.com").exists());
    t.subscribe(&bundle, json!({}));
    t.installed(&bundle);
}
