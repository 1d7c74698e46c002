//! No value in a custom resource goes, by whichever path its CRD comes to be written.

use super::*;

stories! {
    a_field_of_a_shared_crd_outlasts_its_package_for_as_long_as_it_is_used,
    a_shared_crd_keeps_what_another_holder_needs_through_a_rollback,
    a_rollback_tells_of_a_retyped_field_in_use_until_it_can_go_back,
    repair_keeps_an_admins_field_that_is_in_use_whatever_was_accepted_before,
    a_value_that_comes_during_the_rollout_stays_until_its_loss_is_accepted,
    a_value_that_comes_just_after_a_scan_stays_and_its_field_opens_again,
    a_closed_field_opens_again_if_the_operator_is_then_suspended_or_uninstalled,
    a_dropped_status_field_holds_nothing_and_stays_while_it_is_used,
    a_migration_that_is_refused_holds_up_nothing_and_is_taken_up_again,
    a_long_migration_reports_its_progress_and_goes_on_after_an_outage,
    a_webhook_that_never_answered_goes_with_its_version,
    objects_are_converted_back_before_a_rollback_replaces_the_pods,
    an_uninstall_leaves_only_the_stored_version_served,
    objects_keep_their_version_while_the_webhook_is_down_or_would_lose_a_value,
    a_rollback_whose_conversion_would_lose_a_value_is_held_until_that_is_gone,
    an_operator_whose_webhook_is_down_can_be_replaced_and_its_crd_waits,
    a_webhook_that_cannot_be_checked_converts_nothing_unasked,
    a_default_does_not_change_unasked_while_the_objects_cannot_be_rewritten,
    a_record_that_cannot_be_read_still_holds_what_it_shares,
}

const WIDGETS: &str = "widgets.example.com";

fn has_field(t: &Story, field: &str) -> bool {
    t.get(CRD, WIDGETS)["spec"].to_string().contains(&format!("{field:?}"))
}

fn stored_versions(t: &Story) -> Value {
    t.get(CRD, WIDGETS)["status"]["storedVersions"].take()
}

fn served_versions(t: &Story) -> Vec<Value> {
    let crd = t.get(CRD, WIDGETS);
    let served = crd["spec"]["versions"].items().iter().filter(|it| it["served"] == true);
    served.map(|it| it["name"].clone()).collect()
}

/// `app` ships Widget, and `tool` the same with a field more, which the returned object uses.
fn share(t: &mut Story, app: &Bundle) -> (Bundle, Value) {
    let wider = crd("Widget").field("extra", "integer");
    let tool = Bundle::new("tool", "1.0.0").ships(wider.0.clone());
    t.install(app);
    t.offer(&[app, &tool]);
    t.subscribe(&tool, json!({"deletionPolicy": "Uninstall"}));
    t.installed(&tool);
    t.apply(wider.object("a", json!({"extra": 1})));
    (tool, wider.object("a", json!({"extra": 1})))
}

fn a_field_of_a_shared_crd_outlasts_its_package_for_as_long_as_it_is_used(t: &mut Story) {
    let (_, stored) = share(t, &app().ships(crd("Widget").0));

    t.delete(SUBSCRIPTION, "tool");

    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
    t.remove(&stored);
    t.wait(20);
    assert!(!has_field(t, "extra"));
}

fn a_shared_crd_keeps_what_another_holder_needs_through_a_rollback(t: &mut Story) {
    let v1 = app().ships(crd("Widget").0);
    let v2 = v1.next("1.1.0");
    let (tool, stored) = share(t, &v1);
    t.remove(&stored);
    t.crash_pods(&[&v2]);

    t.offer(&[&v1, &v2, &tool]);
    t.wait(TIMEOUT + 30);

    assert_eq!(t.history(&v1)[2], "RolledBack 1.0.0");
    assert!(has_field(t, "extra"));
}

fn a_rollback_tells_of_a_retyped_field_in_use_until_it_can_go_back(t: &mut Story) {
    let [old, new] = ["string", "integer"].map(|it| crd("Widget").field("shape", it));
    let v1 = app().owns(old.clone());
    let (v2, stored) = (v1.next("1.1.0").owns(new.clone()), new.object("a", json!({"shape": 3})));
    t.install(&v1);
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2]);
    t.apply(stored.clone());

    t.wait(TIMEOUT + 30);

    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
    assert!(t.shows(&v1, "Warning", Reason::NeedsAttention).says(&["spec.shape"]));
    t.remove(&stored);
    t.wait(TIMEOUT);
    assert_eq!(t.get(CRD, WIDGETS)["spec"]["versions"], old.0["spec"]["versions"]);
}

fn repair_keeps_an_admins_field_that_is_in_use_whatever_was_accepted_before(t: &mut Story) {
    let wider = crd("Widget").field("custom", "integer");
    let (v1, stored) = (app().owns(crd("Widget")), wider.object("a", json!({"custom": 1})));
    t.install(&v1);
    let accepted = json!({"acceptHazards": ["data-loss:widgets.example.com@1.0.0"]});
    t.amend(&v1, json!({"suspend": true, "upgrade": accepted}));
    t.apply(wider.0);
    t.apply(stored.clone());

    t.amend(&v1, json!({"suspend": false}));

    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
    assert!(t.shows(&v1, "Warning", Reason::NeedsAttention).says(&["spec.custom"]));
    t.installed(&v1);
}

fn a_value_that_comes_during_the_rollout_stays_until_its_loss_is_accepted(t: &mut Story) {
    let widget = crd("Widget").field("old", "integer");
    let v1 = app().owns(widget.clone());
    let (v2, stored) =
        (v1.next("1.1.0").owns(crd("Widget")), widget.object("a", json!({"old": 1})));
    t.install(&v1);
    t.cut_off_images(true);
    t.offer(&[&v1, &v2]);

    t.apply(stored.clone());
    t.cut_off_images(false);

    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
    let id = t.plan(&v2, "Complete")["status"]["hazards"][0]["id"].take();
    assert_eq!(id, "data-loss:widgets.example.com@1.1.0");
    assert!(t.installed(&v2).says(&[id.text()]));
    t.amend(&v1, upgrade(json!({"acceptHazards": [id]})));
    assert!(!has_field(t, "old") && !t.installed(&v2).is("Warning"));
}

fn a_value_that_comes_just_after_a_scan_stays_and_its_field_opens_again(t: &mut Story) {
    let widget = crd("Widget").field("old", "integer");
    let v1 = app().owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(crd("Widget"));
    let stored = widget.object("a", json!({"old": 1}));
    t.install(&v1);
    t.cut_off_images(true);
    t.offer(&[&v1, &v2]);

    t.world.before_next_crd =
        Some(merged(stored.clone(), json!({"metadata": {"namespace": HERE}})));
    t.cut_off_images(false);

    assert_eq!(t.read(&stored)["spec"], stored["spec"]);
    assert!(t.installed(&v2).says(&["data-loss:widgets.example.com@1.1.0"]));
    assert!(has_field(t, "old") && !has_field(t, "allOf"));
}

fn a_closed_field_opens_again_if_the_operator_is_then_suspended_or_uninstalled(_: &mut Story) {
    let interruptions: [fn(&mut Story); 2] =
        [|t| t.amend(&app(), json!({"suspend": true})), |t| t.delete(SUBSCRIPTION, "app")];
    for interrupt in interruptions {
        let (t, v1) = (&mut Story::new(), app().owns(crd("Widget").field("old", "integer")));
        t.install(&v1);
        t.amend(&v1, json!({"deletionPolicy": "Uninstall"}));
        t.world.publish([&v1, &v1.next("1.1.0").owns(crd("Widget"))]);
        while !has_field(t, "allOf") {
            assert!(has_field(t, "old"));
            t.world.run(POLL, 1);
        }

        interrupt(t);

        assert!(!has_field(t, "allOf"));
    }
}

fn a_dropped_status_field_holds_nothing_and_stays_while_it_is_used(t: &mut Story) {
    let v1 = app().owns(crd("Widget").field("unused", "string").status(&["id"]));
    let v2 = v1.next("1.1.0").owns(crd("Widget").status(&[]));
    let stored = merged(crd("Widget").object("a", json!({})), json!({"status": {"id": 7}}));
    t.install(&v1);
    t.apply(stored.clone());

    t.offer(&[&v1, &v2]);

    assert!(!t.installed(&v2).is("Warning") && !has_field(t, "unused"));
    assert_eq!(t.read(&stored)["status"], stored["status"]);
    t.remove(&stored);
    t.wait(20);
    assert!(!has_field(t, "id"));
}

fn a_migration_that_is_refused_holds_up_nothing_and_is_taken_up_again(t: &mut Story) {
    let v1 = app().owns(crd("Widget"));
    let v2 = v1.next("1.1.0").owns(crd("Widget").versions(&["v1", "v2"]));
    let v3 = v2.next("1.2.0").owns(crd("Widget").versions(&["v2"]));
    t.install(&v1);
    t.apply(crd("Widget").object("a", json!({"size": 1})));
    t.world.refused.insert("Migration".into(), false);

    t.offer(&[&v1, &v2, &v3]);

    assert!(
        t.installed(&v3).is("Warning") && t.world.seen.reasons.contains(&Reason::MigrationDeferred)
    );
    assert_eq!(stored_versions(t), json!(["v1", "v2"]));
    t.world.refused.clear();
    t.wait(40);
    assert!(!t.installed(&v3).is("Warning"));
    assert_eq!((stored_versions(t), served_versions(t)), (json!(["v2"]), vec![json!("v2")]));
}

fn a_long_migration_reports_its_progress_and_goes_on_after_an_outage(t: &mut Story) {
    let v1 = app().owns(crd("Widget"));
    let v2 = v1.next("1.1.0").owns(crd("Widget").versions(&["v1", "v2"]));
    t.install(&v1);
    for number in 0..1500 {
        let object = crd("Widget").object(&format!("w{number}"), json!({}));
        t.world
            .put(&merged(object, json!({"metadata": {"namespace": HERE}})))
            .expect("it is valid");
    }
    t.world.publish([&v1, &v2]);
    while t.subscription(&v1).condition("Ready")["reason"] != Reason::Migrating.name() {
        assert_ne!(t.subscription(&v1)["status"]["installedVersion"], "1.1.0");
        t.world.run(POLL, 1);
    }
    assert!(t.subscription(&v1).says(&["1000 of 1500"]));

    t.world.is_away = true;
    t.wait(3);
    t.world.is_away = false;
    let before = t.world.writes.len();
    t.rest();

    t.installed(&v2);
    assert_eq!(stored_versions(t), json!(["v2"]));
    assert!(t.world.writes[before..].iter().filter(|id| id.name == WIDGETS).count() <= 5);
}

/// The first has `v1`. The second also stores `v2`, which a webhook converts, and is rolling out.
fn gaining_a_webhook(t: &mut Story) -> (Bundle, Bundle) {
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": null}}));
    let v1 = app().owns(crd("Widget")).install_modes(&["AllNamespaces"]);
    let hook = json!({
        "type": "ConversionWebhook",
        "generateName": "convert.example.com",
        "deploymentName": "app",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "conversionCRDs": [WIDGETS],
    });
    let v2 = v1.next("1.1.0").owns(crd("Widget").versions(&["v1", "v2"]));
    let v2 = v2.spec(json!({"webhookdefinitions": [hook]}));
    t.install(&v1);
    t.apply(crd("Widget").object("a", json!({"size": 1})));
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2]);
    assert_eq!(t.get(CRD, WIDGETS)["spec"]["conversion"]["strategy"], "Webhook");
    assert_eq!(served_versions(t), ["v1", "v2"]);
    (v1, v2)
}

fn assert_only(t: &Story, version: &str) {
    assert_ne!(t.get(CRD, WIDGETS)["spec"]["conversion"]["strategy"], "Webhook");
    assert_eq!((stored_versions(t), served_versions(t)), (json!([version]), vec![json!(version)]));
}

fn a_webhook_that_never_answered_goes_with_its_version(t: &mut Story) {
    let (v1, _) = gaining_a_webhook(t);

    t.wait(TIMEOUT + 30);

    t.installed(&v1);
    assert_only(t, "v1");
}

fn objects_are_converted_back_before_a_rollback_replaces_the_pods(t: &mut Story) {
    let (v1, v2) = gaining_a_webhook(t);
    t.crash_pods(&[&v1]);
    t.installed(&v2);
    assert_eq!(stored_versions(t), json!(["v2"]));

    t.amend(&v1, json!({"version": "1.0.0"}));

    assert_only(t, "v1");
    t.crash_pods(&[]);
    t.installed(&v1);
}

fn fail(_: &mut Value) -> crate::api::Result<()> {
    Err(crate::api::ErrorKind::Unconverted.because("no endpoints"))
}

fn an_operator_whose_webhook_is_down_can_be_replaced_and_its_crd_waits(t: &mut Story) {
    let (_, v2) = gaining_a_webhook(t);
    let wider =
        v2.next("1.2.0").owns(crd("Widget").field("color", "string").versions(&["v1", "v2"]));
    let narrower = wider.next("1.3.0").owns(crd("Widget").versions(&["v1", "v2"]));
    t.crash_pods(&[]);
    t.offer(&[&v2, &wider]);
    t.installed(&wider);
    t.world.conversion = fail;

    t.offer(&[&v2, &wider, &narrower]);

    t.installed(&narrower);
    assert!(has_field(t, "color"));
    t.world.conversion = |_| Ok(());
    t.wait(60);
    assert!(!has_field(t, "color"));
}

fn drop_size(object: &mut Value) -> crate::api::Result<()> {
    object["spec"] = json!({});
    Ok(())
}

fn objects_keep_their_version_while_the_webhook_is_down_or_would_lose_a_value(t: &mut Story) {
    let (v1, v2) = gaining_a_webhook(t);
    t.world.conversion = fail;
    t.crash_pods(&[]);
    t.installed(&v2);
    assert!(t.shows(&v1, "Warning", Reason::NeedsAttention).says(&["no endpoints"]));
    assert_eq!(stored_versions(t), json!(["v1"]));

    t.world.conversion = drop_size;
    t.wait(60);
    let hazard = format!("data-loss:{WIDGETS}@1.1.0");
    assert!(t.shows(&v1, "Warning", Reason::NeedsAttention).says(&["spec.size", &hazard]));
    assert_eq!(stored_versions(t), json!(["v1"]));

    t.amend(&v1, json!({"upgrade": {"acceptHazards": [hazard]}}));
    assert_eq!(stored_versions(t), json!(["v2"]));
}

fn a_webhook_that_cannot_be_checked_converts_nothing_unasked(t: &mut Story) {
    let (v1, v2) = gaining_a_webhook(t);
    t.world.conversion = |_| Err(crate::api::ErrorKind::Forbidden.because("no certificate"));

    t.crash_pods(&[]);

    let hazard = format!("data-loss:{WIDGETS}@1.1.0");
    assert!(t.installed(&v2).says(&["no certificate", &hazard]));
    assert_eq!(stored_versions(t), json!(["v1"]));
    t.amend(&v1, upgrade(json!({"acceptHazards": [hazard]})));
    assert_eq!(stored_versions(t), json!(["v2"]));
    t.amend(&v1, json!({"version": "1.0.0"}));
    assert!(t.shows(&v1, "UpgradeHeld", Reason::ObjectsInTheWay).says(&["no certificate"]));
    assert_eq!(stored_versions(t), json!(["v2"]));
    t.world.conversion = |_| Ok(());
    t.wait(70);
    t.installed(&v1);
    assert_only(t, "v1");
}

fn a_default_does_not_change_unasked_while_the_objects_cannot_be_rewritten(t: &mut Story) {
    let [old, new] = ["Retain", "Delete"].map(|default| {
        crd("Widget")
            .schema(json!({"properties": {"policy": {"type": "string", "default": default}}}))
    });
    let v1 = app().owns(old.clone());
    let v2 = v1.next("1.1.0").owns(new);
    t.install(&v1);
    t.apply(old.object("a", json!({})));
    t.world.refused.insert("Migration".into(), false);

    t.offer(&[&v1, &v2]);
    t.wait(TIMEOUT + 30);

    let hazard = format!("data-loss:{WIDGETS}@1.1.0");
    assert!(t.shows(&v1, "Ready", Reason::Hazard).says(&[&hazard]) && has_field(t, "Retain"));
    t.amend(&v1, upgrade(json!({"acceptHazards": [hazard]})));
    t.installed(&v2);
    assert!(has_field(t, "Delete"));
}

fn a_rollback_whose_conversion_would_lose_a_value_is_held_until_that_is_gone(t: &mut Story) {
    let (v1, _) = gaining_a_webhook(t);
    t.crash_pods(&[]);
    t.world.conversion = drop_size;

    t.amend(&v1, json!({"version": "1.0.0"}));

    assert!(t.shows(&v1, "UpgradeHeld", Reason::ObjectsInTheWay).says(&["spec.size"]));
    assert_eq!(stored_versions(t), json!(["v2"]));
    t.apply(crd("Widget").object("a", json!({})));
    t.wait(70);
    t.installed(&v1);
}

fn an_uninstall_leaves_only_the_stored_version_served(t: &mut Story) {
    let (v1, v2) = gaining_a_webhook(t);
    t.crash_pods(&[]);
    t.amend(&v1, json!({"deletionPolicy": "Uninstall"}));

    t.delete(SUBSCRIPTION, "app");

    assert_only(t, "v2");
    t.subscribe(&v2, json!({}));
    t.installed(&v2);
    assert_eq!(served_versions(t), ["v1", "v2"]);
}

fn a_record_that_cannot_be_read_still_holds_what_it_shares(t: &mut Story) {
    let role = object(CLUSTER_ROLE, "", "reader", json!({"rules": []}));
    let [first, second] = ["app", "tool"]
        .map(|it| Bundle::new(it, "1.0.0").ships(crd("Widget").0).ships(role.clone()));
    t.offer(&[&first, &second]);
    t.subscribe(&first, json!({}));
    t.subscribe(&second, json!({"deletionPolicy": "Purge"}));
    let stored = crd("Widget").object("a", json!({"size": 1}));
    t.apply(stored.clone());
    t.patch(SECRET, &record("app"), json!({"data": {"record": "AAAA"}}));

    t.delete(SUBSCRIPTION, "tool");

    assert!(!t.subscription(&second).exists() && !t.get(CSV, &second.name).exists());
    assert!(t.read(&stored).exists() && t.get(CLUSTER_ROLE, "/reader").exists());
}
