//! Trouble in one namespace delays no other.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn a_webhook_on_subscriptions_that_is_down_makes_only_its_namespace_wait() {
    let (broken, t) = (Test::new(), Test::new());
    let lib = broken.bundle("lib", "1.0.0");
    let user = broken.bundle("user", "1.0.0").depends_on(&lib, ">=1.0.0");
    broken.offer(&[&lib, &user]);
    broken.subscribe(&user, json!({"installPlanApproval": "Manual"}));
    let obstacle = broken.obstruct(SUBSCRIPTION, false);
    broken.approve(&user);
    broken.reports(&user, &["obstacle.example.com"]);

    t.install(&t.bundle("app", "1.0.0"));

    assert_eq!(broken.list(SUBSCRIPTION).len(), 1);
    drop(obstacle);
    broken.plan(&user, "Complete");
}

#[test]
#[ignore = "needs a cluster"]
fn more_hanging_installs_than_workers_hold_up_no_other_namespace() {
    let (broken, t) = (Test::new(), Test::new());
    let bundles = Vec::from_iter((0..20).map(|it| broken.bundle(&format!("app{it}"), "1.0.0")));
    let app = t.bundle("app", "1.0.0");
    broken.offer(&Vec::from_iter(&bundles));
    t.offer(&[&app]);
    let _obstacle = broken.obstruct(DEPLOYMENT, true);
    bundles.iter().for_each(|bundle| drop(broken.subscribe(bundle, json!({}))));

    t.subscribe(&app, json!({}));

    let plan = t.find(PLAN, Object::exists);
    let has_timed_out = |it: &Value| it.revision() < plan.revision() && it.says(&["obstacle"]);
    assert!(!broken.list(SUBSCRIPTION).iter().any(has_timed_out));
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn constraints_with_a_costly_pattern_are_refused_and_others_go_on() {
    let (hostile, t) = (Test::new(), Test::new());
    let rule =
        r#"properties.exists(p, p.type == "note" && p.value.matches("[ab]*a[ab]{2500}[cd]"))"#;
    let with = |package: &str, properties: Vec<Value>| {
        let file = json!({"properties": properties}).to_string();
        hostile.bundle(package, "1.0.0").file("metadata/properties.yaml", &file)
    };
    let note = |index| json!({"type": "note", "value": format!("{}{index}", "ab".repeat(50_000))});
    let notes = with("notes", (0..40).map(note).collect());
    let constraint = json!({"type": "olm.constraint", "value": {"cel": {"rule": rule}}});
    let bundles =
        Vec::from_iter((0..16).map(|it| with(&format!("app{it}"), vec![constraint.clone()])));
    hostile.offer(&Vec::from_iter(bundles.iter().chain([&notes])));

    bundles.iter().for_each(|bundle| drop(hostile.subscribe(bundle, json!({}))));

    t.install(&t.bundle("app", "1.0.0"));
    for bundle in &bundles {
        hostile.wait(SUBSCRIPTION, &bundle.package, |it| {
            it.condition("Ready")["reason"] == "ConstraintsNotSatisfiable"
        });
    }
}

#[test]
#[ignore = "needs a cluster"]
fn costly_rules_over_many_stored_objects_hold_up_no_other_namespace() {
    let rule = |it| json!({"rule": format!("self.all(a, self.all(b, a + b + {it} >= 0))")});
    let list = json!({"type": "array", "maxItems": 100, "items": {"type": "integer"}});
    let checked = merged(
        list.clone(),
        json!({"x-kubernetes-validations": Vec::from_iter((0..40).map(rule))}),
    );
    // As many as the controller has threads.
    let hostile = [(); 2].map(|()| {
        let t = Test::new();
        let [old, new] = [&list, &checked]
            .map(|list| t.crd("Widget").schema(json!({"properties": {"list": list}})));
        let v1 = t.bundle("app", "1.0.0").owns(old.clone());
        let v2 = v1.next("1.1.0").owns(new);
        t.install(&v1);
        for number in 0..200 {
            t.apply(old.object(&format!("w{number}"), json!({"list": Vec::from_iter(0..100)})));
        }
        (t, v1, v2)
    });
    hostile.iter().for_each(|(t, v1, v2)| t.offer(&[v1, v2]));

    let t = Test::new();
    t.install(&t.bundle("app", "1.0.0"));

    for (t, v1, _) in &hostile {
        assert_eq!(t.list(PLAN).len(), 1, "the check is still under way");
        let spec = t.amend(v1, json!({"version": "1.0.0"}))["metadata"]["generation"].take();
        t.wait(SUBSCRIPTION, &v1.package, |it| it["status"]["observedGeneration"] == spec);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_small_bundle_that_would_unpack_to_gigabytes_is_refused_with_the_limit() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let list = format!(r#"{{"kind": "ConfigMap", "items": [{}0]}}"#, r#"{"a":0},"#.repeat(490_000));
    let catalog = t.main_catalog();
    catalog.offer(&[&app]);
    let bomb = app.file("manifests/list.json", &list);
    t.cluster.push_files(&bomb.files, None, &catalog.bundle_path(&app));

    t.subscribe(&app, json!({}));

    let refused = t.reports(&app, &["limit of 1000000 values"]);
    assert_eq!(refused.condition("Ready")["reason"], "BundleUnpackFailed");
}
