//! CRDs on their way through an upgrade.

use super::*;

const WEBHOOKS: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

#[test]
#[ignore = "needs a cluster"]
fn objects_are_rewritten_and_stored_versions_trimmed_before_a_version_goes() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.versions(&["v1alpha1"]));
    let v2 = v1.next("2.0.0").owns(widget.versions(&["v1alpha1", "v1"]));
    let v3 = v2.next("3.0.0").owns(widget.clone());
    t.install(&v1);
    let stored = ["a", "b"]
        .map(|name| t.apply(widget.versions(&["v1alpha1"]).object(name, json!({"size": 7}))));
    let crds = t.record(CRD);

    t.offer(&[&v1, &v2]);
    t.settled(&v2);
    let rewritten = stored.each_ref().map(|it| t.get(widget.kind(), it.name()).revision());
    t.offer(&[&v1, &v2, &v3]);

    t.settled(&v3);
    let first =
        |holds: &dyn Fn(&Value) -> bool| crds.first(|it| it.name() == widget.name() && holds(it));
    let trimmed = first(&|it| it["status"]["storedVersions"] == json!(["v1"]));
    let dropped = first(&|it| !it["spec"]["versions"].to_string().contains("v1alpha1"));
    assert!(trimmed.revision() < dropped.revision());
    for (before, rewritten) in stored.iter().zip(rewritten) {
        let after = t.get(widget.kind(), before.name());
        assert_eq!((after.uid(), &after["spec"]), (before.uid(), &before["spec"]));
        assert!((before.revision() + 1..trimmed.revision()).contains(&rewritten));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_field_takes_no_new_value_from_before_the_last_scan_until_it_is_gone() {
    let t = Test::new();
    let text = json!({"type": "string"});
    let preset = |fields| json!({"type": "object", "default": {}, "properties": fields});
    let dropped = json!({
        "colour": text,
        "mode": {"type": "string", "default": "slow"},
        "shape": {"type": "string", "not": {"enum": ["square"]}},
        "zones": {"type": "array", "items": text, "default": ["a"]},
        "limits": preset(json!({"cpu": {"type": "integer", "default": 1}})),
        "labels": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "port": {"x-kubernetes-int-or-string": true},
        "tuning": {"type": "object", "default": {"kept": "a"}, "properties": {"kept": text, "gone": text}},
    });
    let kept = json!({
        "labels": {"type": "object", "properties": {"kept": text}},
        "tuning": {"type": "object", "default": {"kept": "a"}, "properties": {"kept": text}},
    });
    let [wide, narrow] = [(dropped, &["id"][..]), (kept, &[])].map(|(fields, status)| {
        t.crd("Widget").schema(json!({"properties": fields})).status(status)
    });

    let twin = last_form_between(&t, &wide, &narrow);

    t.apply(twin.object("a", json!({"size": 3, "tuning": {"kept": "b"}})));
    let values = json!({
        "colour": "red", "mode": "fast", "shape": "round", "zones": ["a", "a"], "limits": {"cpu": 2},
        "labels": {"other": "a"}, "port": 80, "tuning": {"gone": "a"},
    });
    for (name, value) in values.as_object().unwrap() {
        let refusal = t.try_apply(twin.object("a", json!({name: value}))).unwrap_err();
        assert_mentions(&refusal, &[name, CLOSED]);
    }
    let reported = merged(twin.object("a", json!({})), json!({"status": {"id": 7}}));
    assert_mentions(&t.try_apply(reported).unwrap_err(), &["status.id", CLOSED]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_kind_that_gets_its_first_schema_takes_no_object_from_before_the_last_scan() {
    let t = Test::new();
    let with_status = |crd: &mut Value| {
        crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    };
    let strict = t.crd("Widget").edit(with_status);
    let loose = strict.edit(|crd| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    });

    let twin = last_form_between(&t, &loose, &strict);

    let refusal = t.try_apply(twin.object("a", json!({"other": 1}))).unwrap_err();
    assert_mentions(&refusal, &[CLOSED]);
    t.apply(strict.object("b", json!({"size": 1})));
}

const CLOSED: &str = "while Keelson removes";

/// The form that an upgrade gives a CRD just before `narrow` lasts only a second. This twin keeps it.
fn last_form_between(t: &Test, wide: &Crd, narrow: &Crd) -> Crd {
    let v1 = t.bundle("app", "1.0.0").owns(wide.clone());
    let v2 = v1.next("1.1.0").owns(narrow.clone());
    t.install(&v1);
    let crds = t.record(CRD);

    t.offer(&[&v1, &v2]);

    let last =
        t.wait(CRD, wide.name(), |it| it["spec"]["versions"] == narrow.0["spec"]["versions"]);
    let forms = crds.through(&last);
    let before = forms.iter().rfind(|it| it.name() == wide.name() && it["spec"] != last["spec"]);
    let twin = t.crd("Twin").edit(|it| {
        it["spec"]["versions"] = before.expect("a form before")["spec"]["versions"].clone()
    });
    t.apply(twin.0.clone());
    eventually("the twin", || match t.try_apply(twin.object("a", json!({"size": 2}))) {
        Err(refusal) if !refusal.contains(CLOSED) => Err(refusal),
        _ => Ok(()),
    });
    twin
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_outlasts_a_client_that_keeps_annotating_and_a_server_that_drops_requests() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.versions(&["v1alpha1"]));
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string").versions(&["v1alpha1", "v1"]));
    t.install(&v1);
    let plans = t.record(PLAN);
    // Its Service does not exist, so the API server answers 500 to what it matches.
    let matched = format!(
        "object.metadata.name == '{}' && !request.dryRun && request.userInfo.username.endsWith(':keelson')",
        widget.name()
    );
    t.apply(json!({
        "apiVersion": WEBHOOKS.api_version,
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": t.name},
        "webhooks": [{
            "name": "outage.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": t.name, "name": "absent"}},
            "matchConditions": [{"name": "keelson", "expression": matched}],
            "rules": [{"apiGroups": [CRD.api_version.replace("/v1", "")], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [CRD.plural]}],
        }],
    }));

    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            t.offer(&[&v1, &v2]);
            t.reports(&v1, &["failed calling webhook"]);
            t.delete(WEBHOOKS, &t.name);
            t.settled(&v2);
        });
        let mut round = 0;
        until("the upgrade to end", || {
            round += 1;
            let note =
                json!({"metadata": {"annotations": {"example.com/round": round.to_string()}}});
            t.patch(CRD, widget.name(), note);
            upgrade.is_finished()
        });
    });

    let seen = plans.through(&t.plan(&v2, "Complete"));
    assert!(seen.iter().all(|plan| plan.phase() != "Failed"));
    let crd = t.get(CRD, widget.name());
    assert!(crd["metadata"]["annotations"]["example.com/round"].exists());
    assert_eq!(crd["status"]["storedVersions"], json!(["v1"]));
}

#[test]
#[ignore = "needs a cluster"]
fn a_field_that_only_an_older_stored_version_has_is_a_hazard_and_is_not_migrated_away() {
    let t = Test::new();
    let old = t.crd("Widget").field("colour", "string");
    let mixed = old.versions(&["v1", "v2"]).edit(|crd| {
        crd["spec"]["versions"][1]["schema"] =
            t.crd("Widget").0["spec"]["versions"][0]["schema"].take();
    });
    let v1 = t.bundle("app", "1.0.0").owns(mixed.clone());
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    // As OLM leaves it: the storage version has moved on, and the object has not.
    t.amend(&v1, json!({"suspend": true}));
    t.shows(&v1, "UpgradeHeld", "Suspended");
    t.patch(
        CRD,
        old.name(),
        json!({"spec": {"versions": old.versions(&["v2", "v1"]).0["spec"]["versions"]}}),
    );
    until("it to be stored as v1", || {
        t.apply(old.object("a", json!({"colour": "red"})))["spec"]["colour"] == "red"
    });
    t.patch(CRD, old.name(), json!({"spec": {"versions": mixed.0["spec"]["versions"]}}));
    t.amend(&v1, json!({"suspend": false}));

    t.offer(&[&v1, &v2]);

    assert_eq!(ids(&t.hazards(&v2)), [format!("data-loss:{}@1.1.0", old.name())]);
    assert_eq!(t.get(old.kind(), "a")["spec"]["colour"], "red");
}

#[test]
#[ignore = "needs a cluster"]
fn a_changed_default_applies_only_to_new_objects() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let [keeping, deleting] = ["Retain", "Delete"].map(|default| {
        widget.schema(json!({"properties": {"policy": {"type": "string", "default": default}}}))
    });
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(keeping);
    let v3 = v2.next("1.2.0").owns(deleting);
    t.install(&v1);
    t.apply(widget.object("old", json!({"size": 1})));
    t.offer(&[&v1, &v2]);
    t.settled(&v2);
    t.wait(widget.kind(), "old", |it| it["spec"]["policy"] == "Retain");

    t.offer(&[&v1, &v2, &v3]);

    t.settled(&v3);
    until("the new default", || {
        let fresh = widget.object(&format!("new-{}", fastrand::u32(..)), json!({}));
        t.apply(fresh)["spec"]["policy"] == "Delete"
    });
    assert_eq!(t.get(widget.kind(), "old")["spec"]["policy"], "Retain");
}

#[test]
#[ignore = "needs a cluster"]
fn a_map_of_any_values_and_a_narrower_new_version_are_hazards_that_come_true() {
    let t = Test::new();
    let with_spec =
        |kind: &str, spec: Value| t.crd(kind).schema(spec).schema(json!({"properties": null}));
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let old = ["Map", "Widget"].map(|kind| with_spec(kind, open.clone()));
    let map = with_spec("Map", json!({"type": "object", "additionalProperties": true}));
    let widget = old[1].clone().edit(|crd| {
        let mut narrow =
            with_spec("Widget", json!({"type": "object"})).0["spec"]["versions"][0].take();
        (narrow["name"], narrow["storage"]) = (json!("v2"), json!(false));
        crd["spec"]["versions"] = json!([crd["spec"]["versions"][0], narrow]);
    });
    let v1 = t.bundle("app", "1.0.0").owns(old[0].clone()).owns(old[1].clone());
    let v2 = v1.next("1.1.0").owns(map).owns(widget);
    t.install(&v1);
    for crd in &old {
        t.apply(crd.object("a", json!({"db": {"host": "h"}})));
    }

    t.offer(&[&v1, &v2]);

    let expected = old.each_ref().map(|crd| format!("data-loss:{}@1.1.0", crd.name()));
    assert_eq!(ids(&t.hazards(&v2)), expected);
    t.upgrade_policy(&v1, json!({"acceptHazards": expected}));
    t.settled(&v2);
    let label = format!("label widgets.v2.{}.example.com a touched=yes --overwrite", t.id);
    t.kubectl(&label).run();
    for crd in &old {
        t.wait(crd.kind(), "a", |it| !it["spec"]["db"]["host"].exists());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_object_can_still_be_applied_once_the_version_that_it_was_applied_in_has_gone() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.versions(&["v1alpha1"]));
    let v2 = v1.next("2.0.0").owns(widget.versions(&["v1alpha1", "v1"]));
    let v3 = v2.next("3.0.0").owns(widget.clone());
    let apply_old = |name| t.apply(widget.versions(&["v1alpha1"]).object(name, json!({"size": 1})));
    t.install(&v1);
    apply_old("early");
    t.offer(&[&v1, &v2]);
    t.settled(&v2);
    apply_old("late");

    t.offer(&[&v1, &v2, &v3]);

    t.settled(&v3);
    until("the old version to go", || t.list(widget.versions(&["v1alpha1"]).kind()).is_empty());
    for name in ["early", "late"] {
        assert_eq!(t.apply(widget.object(name, json!({"size": 2})))["spec"]["size"], 2);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_migration_that_a_restart_of_the_api_server_cuts_off_is_resumed() {
    let t = Test::private(&[]);
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.versions(&["v1", "v2"]));
    t.install(&v1);
    let create = |number| {
        t.cluster.api.send(
            "POST",
            &widget.kind().path(&t.name),
            &widget.object(&format!("w{number}"), json!({})),
        )
    };
    (0..2200).for_each(|number| drop(create(number).expect("it is valid")));
    let states = t.record(SUBSCRIPTION);
    t.offer(&[&v1, &v2]);
    assert!(
        states.first(|it| it.condition("Ready")["reason"] == "Migrating").says(&["1000 of 2200"])
    );

    t.cluster.restart_api_server();

    t.settled(&v2);
    t.wait(CRD, widget.name(), |it| it["status"]["storedVersions"] == json!(["v2"]));
    assert_eq!(t.list(widget.kind()).len(), 2200);
}

#[test]
#[ignore = "needs a cluster"]
fn a_crd_that_is_taken_over_from_helm_outlasts_helms_uninstall() {
    let t = Test::new();
    let (widget, chart) = (t.crd("Widget"), tempfile::tempdir().unwrap());
    let about = json!({"apiVersion": "v2", "name": "widgets", "version": "1.0.0"});
    let files = [("Chart.yaml", &about), ("templates/crd.yaml", &widget.0)];
    write_files(chart.path(), &files.map(|(path, it)| (path.into(), it.to_string().into())).into());
    let helm = |verb: &str| {
        let mut helm = t.cluster.command("helm");
        helm.args([verb, "widgets", "--namespace", &t.name]);
        helm
    };
    helm("install").arg(chart.path()).run();
    eventually("its CRD", || t.try_apply(widget.object("a", json!({"size": 1}))));
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));
    t.upgrade_policy(&app, json!({"acceptHazards": ids(&t.hazards(&app))}));
    t.installed(&app);

    drop(helm("uninstall").attempt());

    assert!(!t.get(CRD, widget.name())["metadata"]["deletionTimestamp"].exists());
    assert_eq!(t.get(widget.kind(), "a")["spec"]["size"], 1);
    t.patch(CRD, widget.name(), json!({"metadata": {"labels": {"keelson.dev/protected": null}}}));
    t.delete(CRD, widget.name());
}
