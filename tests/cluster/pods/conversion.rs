//! A version that brings a conversion webhook, which really renames `spec.name` to `spec.who`.

use crate::compatibility::webhook;
use crate::safety::Careful;
use crate::support::*;

struct Greeter {
    t: Test,
    old: Crd,
    new: Crd,
    v1: Bundle,
    v2: Bundle,
}

impl Greeter {
    /// 1.0.0 runs with one object. The pods of 1.1.0 wait for the ConfigMap `go`.
    fn upgrading() -> Self {
        let t = Test::with_pods();
        t.operator_group(&[]);
        let old = t.crd("Greeting").field("name", "string").field("only-old", "string");
        let mut renamed = t.crd("Greeting").field("who", "string").field("only-new", "string");
        let renamed = renamed.0["spec"]["versions"][0]["schema"].take();
        let new =
            old.versions(&["v1", "v2"]).edit(|crd| crd["spec"]["versions"][1]["schema"] = renamed);
        let running = |bundle: Bundle, args: Value| {
            bundle.container(json!({
                "image": format!("registry.example/samples/{}:{}", bundle.package, bundle.version),
                "args": args,
                "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8081}, "periodSeconds": 1},
            }))
        };
        let group = &old.0["spec"]["group"];
        let v1 = running(t.bundle("greeter", "1.0.0"), json!(["phrasebook", "--group", group]));
        let v1 = v1.owns(old.clone()).install_modes(&["AllNamespaces"]);
        let v2 = running(v1.next("1.1.0"), json!(["phrasebook", "--webhooks", "--group", group]))
            .owns(new.clone())
            .container(json!({"envFrom": [{"configMapRef": {"name": "go"}}]}))
            .spec(json!({"webhookdefinitions": [webhook("ConversionWebhook", &v1, &new)]}));
        t.install(&v1);
        t.apply(old.object("world", json!({"name": "world"})));
        t.upgrade_policy(&v1, json!({"acceptHazards": ["missing-config:configmap/go@1.1.0"]}));
        t.offer(&[&v1, &v2]);
        t.shows(&v1, "Ready", "ConfigMissing");
        Self { t, old, new, v1, v2 }
    }

    fn label_through(&self, crd: &Crd) -> Result<Value, String> {
        let patch = json!({"metadata": {"labels": {"seen": fastrand::u32(..).to_string()}}});
        self.t.cluster.api.send(
            "PATCH",
            &format!("{}/world", crd.kind().path(&self.t.name)),
            &patch,
        )
    }

    fn finish_upgrade(&self) {
        self.t.config_map("go", json!({}));
        until("the upgrade", || {
            drop(self.label_through(&self.new));
            self.t.get(SUBSCRIPTION, &self.v1.package)["status"]["installedVersion"] == "1.1.0"
        });
        self.t.wait(CRD, self.new.name(), |it| it["status"]["storedVersions"] == json!(["v2"]));
        assert_eq!(self.t.get(self.new.kind(), "world")["spec"], json!({"who": "world"}));
    }
}

#[test]
#[ignore = "needs real pods"]
fn a_write_is_converted_or_refused_through_the_upgrade_and_its_rollback() {
    let greeter = Greeter::upgrading();
    let Greeter { t, old, new, v1, .. } = &greeter;
    greeter.label_through(new).expect_err("nothing can convert it yet");
    greeter.finish_upgrade();

    t.amend(v1, json!({"version": "1.0.0"}));

    until("the rollback", || {
        [old, new].into_iter().for_each(|crd| drop(greeter.label_through(crd)));
        t.get(SUBSCRIPTION, &v1.package)["status"]["installedVersion"] == "1.0.0"
    });
    assert_eq!(
        eventually("a write", || greeter.label_through(old))["spec"],
        json!({"name": "world"})
    );
    assert_eq!(t.get(CRD, old.name())["spec"]["versions"], old.0["spec"]["versions"]);
    t.delete(old.kind(), "world");
}

#[test]
#[ignore = "needs real pods"]
fn after_an_uninstall_only_the_stored_version_is_served() {
    let greeter = Greeter::upgrading();
    let Greeter { t, old, new, v2, .. } = &greeter;
    greeter.finish_upgrade();

    t.kubectl(&format!("delete subscription/{} csv/{}", v2.package, v2.name)).run();

    let through_old = format!("{}/world", old.kind().path(&t.name));
    until("the old version to go", || {
        t.cluster.api.send("GET", &through_old, &Value::Null) == Ok(Value::Null)
    });
    assert_eq!(
        eventually("a write", || greeter.label_through(new))["spec"],
        json!({"who": "world"})
    );
    t.delete(new.kind(), "world");
}

#[test]
#[ignore = "needs real pods"]
fn a_value_that_the_conversion_would_lose_holds_the_migration_and_the_rollback() {
    let greeter = Greeter::upgrading();
    let Greeter { t, old, new, v1, .. } = &greeter;
    let stored_versions = || t.get(CRD, old.name())["status"]["storedVersions"].take();
    t.apply(old.object("moon", json!({"name": "moon", "only-old": "x"})));

    t.config_map("go", json!({}));

    t.wait(SUBSCRIPTION, &v1.package, |it| it.is("Warning") && it.says(&["spec.only-old"]));
    assert_eq!(stored_versions(), json!(["v1"]));
    assert_eq!(t.get(old.kind(), "moon")["spec"]["only-old"], "x");
    t.delete(old.kind(), "moon");
    greeter.finish_upgrade();
    t.apply(new.object("sun", json!({"who": "sun", "only-new": "x"})));

    t.amend(v1, json!({"version": "1.0.0"}));

    t.shows(v1, "UpgradeHeld", "ObjectsInTheWay");
    assert_eq!(stored_versions(), json!(["v2"]));
    assert_eq!(t.get(new.kind(), "sun")["spec"]["only-new"], "x");
    t.delete(new.kind(), "sun");
    t.installed(v1);
    t.delete(old.kind(), "world");
}
