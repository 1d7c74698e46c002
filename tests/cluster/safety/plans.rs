//! What a plan says before it is approved.

use super::*;

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

fn secret(password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": password}})
}

#[test]
#[ignore = "needs a cluster"]
fn a_plan_lists_versions_images_args_env_objects_and_crd_fields() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let base = t.bundle("app", "1.0.0").owns(widget.clone());
    let v1 = base
        .container(json!({"args": ["--old"], "env": [{"name": "MODE", "value": "a"}]}))
        .ships(config_map("dropped", "x"))
        .ships(config_map("edited", "before"))
        .ships(secret("first-password"));
    let env = json!([{"name": "MODE", "value": "b"}, {"name": "EXTRA", "value": "1"}]);
    let labels = json!({"app": "renamed"});
    let v2 = base
        .next("1.1.0")
        .container(json!({"args": ["--new"], "env": env}))
        .deployment(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}))
        .owns(widget.field("colour", "string"))
        .ships(config_map("added", "x"))
        .ships(config_map("edited", "after"))
        .ships(secret("second-password"));

    let plan = t.waiting_upgrade(&v1, &v2);

    assert_mentions(
        &lines(&plan["status"]["changes"]),
        &[
            &format!("upgrade {} 1.0.0 → 1.1.0", v1.package),
            &format!("image {} → {}", v1.images()[0], v2.images()[0]),
            "gains args --new",
            "loses args --old",
            "changes env MODE",
            "gains env EXTRA",
            "add ConfigMap added",
            "change ConfigMap edited",
            "remove ConfigMap dropped",
            "change Secret login",
            &format!("replace Deployment {}", v1.package),
            "spec.colour",
        ],
    );
    let step = &plan["status"]["moves"][0];
    assert_eq!(
        ["package", "from", "to"].map(|it| step[it].text()),
        [&v1.package, "1.0.0", "1.1.0"]
    );
    assert_eq!(plan["status"]["changeDetails"][0]["verb"], "upgrade");
    let beside = t.wait(CONFIG_MAP, plan.name(), Object::exists);
    let diff = beside["data"]["diff"].text();
    assert_mentions(diff, &["- .data.key: \"before\"", "+ .data.key: \"after\"", "(hidden)"]);
    for hidden in ["-password", "cGFzc3dvcmQ", "YXNzd29yZA", "c3N3b3Jk"] {
        assert!(!format!("{diff}{plan}").contains(hidden), "{diff}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_that_the_server_would_refuse_is_held_before_its_first_write() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string"));
    let broken = v2.deployment(json!({"replicas": -1}));
    t.install(&v1);

    t.offer(&[&v1, &broken]);

    let held = t.shows(&v1, "UpgradeHeld", "DryRunFailed");
    assert!(held.ready() && held.says(&["spec.replicas"]), "{held}");
    assert_eq!(t.get(CRD, widget.name())["metadata"]["generation"], 1);
    assert!(!t.get(CSV, &v2.name).exists());

    let mended = v2.at("1.1.1").spec(json!({"replaces": v1.name}));
    t.offer(&[&v1, &mended]);
    t.installed(&mended);
}
