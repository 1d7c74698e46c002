//! What others change or delete is restored.

use super::*;

fn tuning() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tuning"}, "data": {"level": "1"}})
}

#[test]
#[ignore = "needs a cluster"]
fn each_object_is_restored_with_no_registry_and_an_event_says_so() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone()).ships(tuning());
    let app = app.permits_everywhere(rule("", "nodes", &["get"]));
    let proxy = Proxy::start(&t.cluster);
    t.main_catalog().via(&proxy).offer(&[&app]);
    t.subscribe(&app, json!({}));
    t.installed(&app);
    proxy.fail("", Fault::Disconnect);
    let owned = |kind| t.select(kind, &format!("olm.owner={}", app.name));
    let repaired = |name: &str, how: &str| {
        t.find(EVENT, |it| {
            it["reason"] == "DriftRepaired"
                && [name, how].iter().all(|word| it["message"].text().contains(word))
        });
    };

    let kinds = [
        CONFIG_MAP,
        SERVICE_ACCOUNT,
        ROLE,
        ROLE_BINDING,
        CLUSTER_ROLE,
        CLUSTER_ROLE_BINDING,
        DEPLOYMENT,
    ];
    let objects = kinds.map(|kind| (kind, owned(kind).remove(0)));
    for (kind, before) in
        objects.into_iter().chain([(CRD, t.get(CRD, widget.name())), (CSV, t.get(CSV, &app.name))])
    {
        t.delete(kind, before.name());
        t.wait(kind, before.name(), |it| it.uid() != before.uid());
        repaired(before.name(), "deleted");
    }

    t.installed(&app);
    let role = owned(CLUSTER_ROLE).into_iter().find(|it| it["rules"].to_string().contains("nodes"));
    let role = role.expect("it has a role for nodes");
    let versions = widget.field("rogue", "string").0["spec"]["versions"].clone();
    for (kind, name, field, edit) in [
        (CONFIG_MAP, "tuning", "data", json!({"level": null})),
        (CLUSTER_ROLE, role.name(), "rules", json!([rule("", "secrets", &["get"])])),
        (CRD, widget.name(), "spec", json!({"versions": versions})),
        (
            DEPLOYMENT,
            &app.package,
            "spec",
            json!({"template": {"spec": {"containers": [{"name": "operator", "image": "rogue:1"}]}}}),
        ),
    ] {
        let before = t.get(kind, name);
        t.patch(kind, name, json!({field: edit}));
        t.wait(kind, name, |it| it[field] == before[field]);
        repaired(name, "changed");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_edit_to_the_csv_holds_and_is_reported() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let edited = app.container(json!({"args": ["--verbose"]})).csv();

    t.patch(CSV, &app.name, json!({"spec": edited["spec"]}));

    t.reports(&app, &["has been edited"]);
    t.delete(DEPLOYMENT, &app.package);
    t.wait(DEPLOYMENT, &app.package, |it| it.container()["args"] == json!(["--verbose"]));
}

#[test]
#[ignore = "needs a cluster"]
fn suspend_stops_repairs_and_upgrades_until_it_is_lifted() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0").ships(tuning());
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    t.amend(&v1, json!({"suspend": true}));
    t.shows(&v1, "UpgradeHeld", "Suspended");
    let before = t.installing_writes();

    t.delete(CONFIG_MAP, "tuning");
    t.delete(DEPLOYMENT, &v1.package);
    t.offer(&[&v1, &v2]);

    t.shows(&v1, "Ready", "Suspended");
    t.wait(SUBSCRIPTION, &v1.package, |it| it["status"]["availableVersion"] == "1.1.0");
    assert_eq!(t.installing_writes(), before);

    t.amend(&v1, json!({"suspend": false}));
    t.installed(&v2);
    assert!(t.get(CONFIG_MAP, "tuning").exists());
}

#[test]
#[ignore = "needs a cluster"]
fn a_tool_that_keeps_undoing_a_repair_is_named_and_repairs_slow_down() {
    let t = Test::new();
    let role = |verb: &str| {
        let (metadata, rules) = (json!({"name": "tuning"}), [rule("", "pods", &[verb])]);
        json!({"apiVersion": ROLE.api_version, "kind": "Role", "metadata": metadata, "rules": rules})
    };
    let app = t.bundle("app", "1.0.0").ships(role("get"));
    t.install(&app);

    until("Keelson to back off", || {
        t.apply(role("list"));
        t.get(SUBSCRIPTION, &app.package)
            .says(&["tuning keeps being changed by field manager test"])
    });

    let repairs = t.writes().into_iter().filter(|it| it.name == "tuning");
    assert!(repairs.count() < 10);
    t.wait(ROLE, "tuning", |it| it["rules"] == role("get")["rules"]);
    t.wait(SUBSCRIPTION, &app.package, |it| !it.is("Warning"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_that_was_never_ready_is_made_anew_and_status_gives_its_exit_reason() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.crash_pods(&[&app]);
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));
    let first = t.find(POD, Object::exists);

    t.reports(&app, &["exits with code 1", "crashed by the stand-in kubelet"]);

    t.find(POD, |it| it.uid() != first.uid());
    t.find(EVENT, |it| it["reason"] == "PodRecreated");
    t.crash_pods(&[]);
    t.installed(&app);
}
