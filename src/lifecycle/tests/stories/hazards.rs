//! What a plan says, and what holds it whoever approves.

use super::*;

stories! {
    a_direct_path_jumps_to_its_end_with_hazards_checked_from_end_to_end,
    permissions_are_compared_by_what_they_allow_and_far_reaching_ones_are_flagged,
    a_changed_scope_is_held_and_even_if_accepted_deletes_no_object,
    an_older_version_whose_api_a_newer_crd_has_dropped_is_held,
    a_refusal_in_the_dry_run_holds_an_upgrade_before_its_first_write,
    a_bundle_that_claims_kubernetes_own_api_is_invalid,
    a_version_is_dropped_only_after_its_objects_have_been_migrated,
}

fn hazards(t: &Story, bundle: &Bundle) -> Vec<Value> {
    t.shows(bundle, "UpgradeHeld", Reason::Hazard);
    t.plan(bundle, "Planning")["status"]["hazards"]
        .items()
        .iter()
        .map(|it| it["id"].clone())
        .collect()
}

fn a_direct_path_jumps_to_its_end_with_hazards_checked_from_end_to_end(t: &mut Story) {
    let widget = crd("Widget");
    let v1 = app().owns(widget.field("colour", "string"));
    let v2 = v1.next("1.1.0").owns(widget.clone());
    let (v3, stored) = (v2.next("1.2.0"), widget.object("a", json!({"colour": "red"})));
    t.install(&v1);
    t.apply(stored.clone());
    t.amend(&v1, upgrade(json!({"path": "Direct"})));

    t.offer(&[&v1, &v2, &v3]);

    assert_eq!(hazards(t, &v3), ["data-loss:widgets.example.com@1.2.0"]);
    t.remove(&stored);
    assert_eq!(t.history(&v3), ["Installed 1.0.0", "Upgraded 1.2.0"]);
}

fn permissions_are_compared_by_what_they_allow_and_far_reaching_ones_are_flagged(t: &mut Story) {
    let v1 = app().permits(rule("", "pods", &["get", "list"])).permits(rule(
        "",
        "services",
        &["delete"],
    ));
    let rbac = "rbac.authorization.k8s.io";
    let v2 = (app().next("1.1.0"))
        .permits(rule("", "pods", &["list"]))
        .permits(rule("", "pods", &["get"]))
        .permits(rule("", "secrets", &["get"]))
        .permits(rule("apps", "*", &["get"]))
        .permits_everywhere(rule(rbac, "roles", &["escalate"]))
        .permits_everywhere(rule(rbac, "clusterroles", &["bind"]))
        .permits_everywhere(rule("", "users", &["impersonate"]));

    behind(t, &[&v1, &v2]);

    let changes = &t.plan(&v2, "RequiresApproval")["status"]["permissionChanges"];
    let (gained, lost) = (lines(&changes["gained"]), lines(&changes["lost"]));
    assert_mentions(&gained, &["[secrets]", "[wildcard]", "[escalate]", "[bind]", "[impersonate]"]);
    assert_eq!((gained.lines().count(), lost.lines().count()), (5, 1));
    assert_mentions(&lost, &["delete on services"]);
}

fn a_changed_scope_is_held_and_even_if_accepted_deletes_no_object(t: &mut Story) {
    let (v1, stored) = (app().owns(crd("Widget")), crd("Widget").object("a", json!({"size": 1})));
    let v2 =
        v1.next("1.1.0").owns(crd("Widget").edit(|crd| crd["spec"]["scope"] = json!("Cluster")));
    t.install(&v1);
    t.apply(stored.clone());
    t.offer(&[&v1, &v2]);

    t.amend(&v1, upgrade(json!({"acceptHazards": hazards(t, &v2)})));

    t.shows(&v1, "UpgradeHeld", Reason::ObjectsInTheWay);
    t.remove(&stored);
    t.installed(&v2);
    assert_eq!(t.get(CRD, "widgets.example.com")["spec"]["scope"], "Cluster");
}

fn an_older_version_whose_api_a_newer_crd_has_dropped_is_held(t: &mut Story) {
    let v1 = app().owns(crd("Widget"));
    let v2 = v1.next("2.0.0").owns(crd("Widget").versions(&["v2"]));
    t.offer(&[&v1, &v2]);
    t.subscribe(&v2, json!({}));
    site("other", None).into_iter().for_each(|object| t.apply(object));

    t.apply(subscription("other", "app", json!({"version": "1.0.0"})));

    t.gives(SUBSCRIPTION, "other/app", Reason::NewerCrd);
    assert!(t.list(CSV).iter().all(|csv| csv.name() == v2.name));
}

fn a_refusal_in_the_dry_run_holds_an_upgrade_before_its_first_write(t: &mut Story) {
    let v2 =
        app().next("1.1.0").ships(object(SERVICE, "", "metrics", json!({"spec": {"typo": 1}})));
    t.install(&app());
    t.world.refused.insert(SERVICE.1.into(), true);

    t.offer(&[&app(), &v2]);

    t.shows(&v2, "UpgradeHeld", Reason::DryRunFailed);
    assert!(!t.get(CSV, &v2.name).exists());
    t.world.refused.clear();
    t.rest();
    t.installed(&v2);
    assert_mentions(&lines(&t.plan(&v2, "Complete")["status"]["warnings"]), &["spec.typo"]);
    assert!(t.world.seen.reasons.contains(&Reason::UnknownField));
}

fn a_bundle_that_claims_kubernetes_own_api_is_invalid(t: &mut Story) {
    let thief = app().owns(Crd::new("networking.k8s.io", "Route"));
    t.offer(&[&thief]);

    t.subscribe(&thief, json!({}));

    t.shows(&thief, "Ready", Reason::BundleInvalid);
    t.shows(&thief, "ResolutionFailed", Reason::ErrorPreventedResolution);
    assert!(t.list(CRD).is_empty());
}

fn a_version_is_dropped_only_after_its_objects_have_been_migrated(t: &mut Story) {
    let v1 = app().owns(crd("Widget"));
    let v2 = v1.next("1.1.0").owns(crd("Widget").versions(&["v1", "v2"]));
    let v3 = v2.next("1.2.0").owns(crd("Widget").versions(&["v2"]));
    let stored = |t: &Story| t.get(CRD, "widgets.example.com")["status"]["storedVersions"].clone();
    t.install(&v1);
    t.apply(crd("Widget").object("a", json!({"size": 1})));
    t.world.refused.insert("Migration".into(), false);

    t.offer(&[&v1, &v2]);
    t.installed(&v2);
    assert!(t.world.seen.reasons.contains(&Reason::MigrationDeferred));
    assert_eq!(stored(t), json!(["v1", "v2"]));

    t.offer(&[&v1, &v2, &v3]);
    t.shows(&v3, "Ready", Reason::InstallComponentFailed);
    t.world.refused.clear();
    t.wait(40);
    t.installed(&v3);
    assert_eq!(stored(t), json!(["v2"]));
}
