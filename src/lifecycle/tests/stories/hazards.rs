//! What a plan says, and what holds it whoever approves.

use super::*;

stories! {
    a_direct_path_jumps_to_its_end_with_hazards_checked_from_end_to_end,
    permissions_are_compared_by_what_they_allow_and_far_reaching_ones_are_flagged,
    a_changed_scope_is_held_and_even_if_accepted_deletes_no_object,
    an_older_version_whose_api_a_newer_crd_has_dropped_is_held,
    a_refusal_in_the_dry_run_holds_an_upgrade_before_its_first_write,
    a_bundle_that_claims_kubernetes_own_api_is_invalid,
    a_hazard_that_arises_while_a_plan_waits_shows_within_two_minutes,
    a_rule_that_cannot_be_checked_is_listed_in_the_plan,
    dropping_the_stored_version_for_one_that_is_served_already_can_be_accepted,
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

fn a_hazard_that_arises_while_a_plan_waits_shows_within_two_minutes(t: &mut Story) {
    let widget = crd("Widget").field("colour", "string");
    let v1 = app().owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(crd("Widget"));
    behind(t, &[&v1, &v2]);
    let before = t.plan(&v2, "RequiresApproval")["status"].take();

    t.apply(widget.object("late", json!({"colour": "red"})));
    t.wait(60);

    let after = t.plan(&v2, "RequiresApproval")["status"].take();
    assert_eq!((before["hazards"].items().len(), after["hazards"].items().len()), (0, 1));
    assert!(after["checkedAt"].text() > before["checkedAt"].text());
}

fn a_rule_that_cannot_be_checked_is_listed_in_the_plan(t: &mut Story) {
    let widget = crd("Widget").field("memory", "string");
    let strict =
        widget.schema(json!({"x-kubernetes-validations": [{"rule": "isQuantity(self.memory)"}]}));
    let v1 = app().owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(strict);
    behind(t, &[&v1]);
    t.apply(widget.object("a", json!({"memory": "lots"})));

    t.offer(&[&v1, &v2]);

    assert_mentions(
        &lines(&t.plan(&v2, "RequiresApproval")["status"]["warnings"]),
        &["isQuantity", "ops/a"],
    );
}

fn dropping_the_stored_version_for_one_that_is_served_already_can_be_accepted(t: &mut Story) {
    let both = crd("Widget").versions(&["v1", "v1beta2"]);
    let v1 = app().owns(both.clone());
    let (v2, stored) = (v1.next("2.0.0").owns(crd("Widget")), both.object("a", json!({"size": 1})));
    t.install(&v1);
    t.apply(stored.clone());
    t.offer(&[&v1, &v2]);
    assert_eq!(hazards(t, &v2), ["dropped-version:widgets.example.com@2.0.0"]);
    assert!(!t.subscription(&v1).says(&["release that has both"]));

    t.amend(&v1, upgrade(json!({"acceptHazards": hazards(t, &v2)})));

    t.installed(&v2);
    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
}
