//! Hazards hold a plan before its first write, until the cause is gone or they are accepted.

use super::*;

/// Version 1.0.0 running with `old` and a stored object `a`, and 1.1.0 on offer with `new`.
fn upgrade_over(t: &Test, (old, new): (&Crd, &Crd), stored: Value) -> Bundle {
    let v1 = t.bundle("app", "1.0.0").owns(old.clone());
    let v2 = v1.next("1.1.0").owns(new.clone());
    t.install(&v1);
    t.apply(old.object("a", stored));
    t.offer(&[&v1, &v2]);
    v2
}

#[test]
#[ignore = "needs a cluster"]
fn objects_that_would_be_rejected_hold_the_upgrade_until_they_are_mended() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let strict = widget.schema(json!({"required": ["size"]}));

    let v2 = upgrade_over(&t, (&widget, &strict), json!({}));

    let hazards = t.hazards(&v2);
    assert_eq!(ids(&hazards), [format!("rejected-objects:{}@1.1.0", widget.name())]);
    assert_mentions(hazards[0]["message"].text(), &[&format!("{}/a", t.name), "spec.size"]);
    assert_eq!(t.get(CRD, widget.name())["metadata"]["generation"], 1);
    assert!(t.get(SUBSCRIPTION, &v2.package).ready());

    t.patch(widget.kind(), "a", json!({"spec": {"size": 1}}));
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn an_acceptance_waives_one_hazard_of_one_version() {
    let t = Test::new();
    let widget = t.crd("Widget").field("colour", "string");
    let smaller = t.crd("Widget");
    let smallest =
        smaller.schema(json!({"properties": {"size": null, "name": {"type": "string"}}}));
    let id = |version| format!("data-loss:{}@{version}", widget.name());
    let v2 = upgrade_over(&t, (&widget, &smaller), json!({"size": 1, "colour": "red"}));
    assert_eq!(ids(&t.hazards(&v2)), [id("1.1.0")]);

    t.upgrade_policy(&v2, json!({"acceptHazards": [id("1.1.0")]}));
    t.installed(&v2);

    let v3 = v2.next("1.2.0").owns(smallest);
    t.offer(&[&v2, &v3]);
    assert_eq!(ids(&t.hazards(&v3)), [id("1.2.0")]);
    assert_eq!(t.get(widget.kind(), "a")["spec"], json!({"size": 1}));
}

#[test]
#[ignore = "needs a cluster"]
fn harmless_schema_changes_and_objects_that_were_invalid_already_hold_nothing() {
    let t = Test::new();
    let colours = |all: &[&str]| json!({"properties": {"colour": {"type": "string", "enum": all}}});
    let lax = t.crd("Widget").field("colour", "string");
    let widget = lax.schema(colours(&["red"]));
    let wider = widget
        .schema(colours(&["red", "blue"]))
        .schema(json!({"description": "Reworded.", "properties": {"size": {"maximum": 9}}}))
        .field("shape", "string");
    let v1 = t.bundle("app", "1.0.0").owns(lax.clone());
    let v2 = v1.next("1.1.0").owns(widget.clone());
    let v3 = v2.next("1.2.0").owns(wider);
    t.install(&v1);
    t.apply(lax.object("invalid", json!({"colour": "green"})));
    t.apply(lax.object("valid", json!({"colour": "red", "size": 1})));
    let accepted = format!("rejected-objects:{}@1.1.0", widget.name());
    t.upgrade_policy(&v1, json!({"acceptHazards": [accepted]}));

    t.offer(&[&v1, &v2, &v3]);

    t.installed(&v3);
    assert!(t.plan(&v3, "Complete")["status"]["hazards"].items().is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn a_hazard_that_arises_while_a_plan_waits_holds_it_once_approved() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.field("colour", "string"));
    let v2 = v1.next("1.1.0").owns(widget.clone());
    let plan = t.waiting_upgrade(&v1, &v2);
    assert!(plan["status"]["hazards"].items().is_empty());
    t.apply(widget.object("late", json!({"colour": "red"})));

    t.approve(&v2);

    assert_eq!(ids(&t.hazards(&v2)), [format!("data-loss:{}@1.1.0", widget.name())]);
    t.delete(widget.kind(), "late");
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn dropping_the_version_that_objects_are_stored_in_is_held_and_once_accepted_loses_none() {
    let t = Test::new();
    let (old, new) = (t.crd("Widget").versions(&["v1alpha1"]), t.crd("Widget"));

    let v2 = upgrade_over(&t, (&old, &new), json!({"size": 7}));

    let id = format!("dropped-version:{}@1.1.0", old.name());
    assert_eq!(ids(&t.hazards(&v2)), [&id]);
    t.upgrade_policy(&v2, json!({"acceptHazards": [id]}));
    t.settled(&v2);
    assert_eq!(t.get(CRD, new.name())["status"]["storedVersions"], json!(["v1"]));
    assert_eq!(t.get(new.kind(), "a")["spec"]["size"], 7);
}

#[test]
#[ignore = "needs a cluster"]
fn a_changed_scope_is_held_and_even_if_accepted_deletes_no_object() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let global = widget.edit(|crd| crd["spec"]["scope"] = json!("Cluster"));

    let v2 = upgrade_over(&t, (&widget, &global), json!({}));

    let id = format!("changed-scope:{}@1.1.0", widget.name());
    assert_eq!(ids(&t.hazards(&v2)), [&id]);
    t.upgrade_policy(&v2, json!({"acceptHazards": [id]}));
    t.shows(&v2, "UpgradeHeld", "ObjectsInTheWay");
    assert!(t.get(widget.kind(), "a").exists());

    t.delete(widget.kind(), "a");
    t.installed(&v2);
    assert_eq!(t.get(CRD, widget.name())["spec"]["scope"], "Cluster");
}

#[test]
#[ignore = "needs a cluster"]
fn an_api_that_another_operator_needs_is_not_taken_away() {
    let t = Test::new();
    let old = t.crd("Widget").versions(&["v1alpha1"]);
    let unserved = t.crd("Widget").versions(&["v1alpha1", "v1"]);
    let unserved = unserved.edit(|crd| crd["spec"]["versions"][0]["served"] = json!(false));
    let v1 = t.bundle("provider", "1.0.0").owns(old.clone());
    let v2 = v1.next("2.0.0").owns(unserved);
    let user = t.bundle("user", "1.0.0").requires(&old);
    t.offer(&[&v1, &user]);
    t.subscribe(&v1, json!({}));
    t.installed(&v1);
    t.subscribe(&user, json!({"deletionPolicy": "Uninstall"}));
    t.installed(&user);

    t.offer(&[&v1, &v2, &user]);

    let hazards = t.hazards(&v2);
    assert!(ids(&hazards)[0].starts_with("api-in-use:"), "{hazards:?}");
    assert_mentions(hazards[0]["message"].text(), &[&user.name, "v1alpha1"]);
    t.delete(SUBSCRIPTION, &user.package);
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn configuration_that_only_the_new_version_needs_holds_it_until_it_exists() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0").container(json!({
        "args": ["--gates=$(GATES)"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
    }));
    t.install(&v1);

    t.offer(&[&v1, &v2]);

    let expected =
        ["configmap/settings", "variable/GATES"].map(|it| format!("missing-config:{it}@1.1.0"));
    assert_eq!(ids(&t.hazards(&v2)), expected);
    t.config_map("settings", json!({"GATES": ""}));
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn an_object_that_another_tool_manages_is_held_and_once_accepted_adopted() {
    let t = Test::new();
    let shipped = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tuning"}, "data": {"by": "bundle"}});
    let app = t.bundle("app", "1.0.0").ships(shipped);
    t.config_map("tuning", json!({"by": "admin"}));
    let uid = t.get(CONFIG_MAP, "tuning").uid().to_owned();
    t.offer(&[&app]);

    t.subscribe(&app, json!({}));

    let hazards = t.hazards(&app);
    assert_eq!(ids(&hazards), ["foreign-object:configmap/tuning@1.0.0"]);
    assert_mentions(hazards[0]["message"].text(), &["field manager test"]);
    let changes = t.plan(&app, "Planning")["status"]["changeDetails"].take();
    let about_it = changes.items().iter().filter(|it| it["name"] == "tuning");
    assert_eq!(Vec::from_iter(about_it.map(|it| it["verb"].text())), ["change"]);
    assert_eq!(t.get(CONFIG_MAP, "tuning")["data"]["by"], "admin");

    t.upgrade_policy(&app, json!({"acceptHazards": ids(&hazards)}));
    t.installed(&app);
    let adopted = t.get(CONFIG_MAP, "tuning");
    assert_eq!((adopted.uid(), adopted["data"]["by"].text()), (&*uid, "bundle"));
}
