//! The sample operator's webhooks answer through the Service and the certificate that Keelson makes.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::compatibility::webhook;
use crate::support::*;

/// Ends the reader when the test does, by a panic too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "needs real pods"]
fn validation_and_conversion_work_across_a_rotation_an_upgrade_and_a_reinstall() {
    let t = Test::with_pods();
    t.operator_group(&[]);
    let greeting = t
        .crd("Greeting")
        .field("name", "string")
        .field("who", "string")
        .versions(&["v1alpha1", "v1"]);
    let group = greeting.0["spec"]["group"].text();
    let running = |bundle: Bundle| {
        bundle.container(json!({
            "image": format!("registry.example/samples/{}:{}", bundle.package, bundle.version),
            "args": ["phrasebook", "--webhooks", "--group", group],
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8081}, "periodSeconds": 1},
        }))
    };
    let v1 = running(t.bundle("greeter", "1.0.0"))
        .owns(greeting.clone())
        .install_modes(&["AllNamespaces"]);
    let hooks =
        ["ValidatingAdmissionWebhook", "ConversionWebhook"].map(|it| webhook(it, &v1, &greeting));
    let v1 = v1.spec(json!({"webhookdefinitions": hooks}));
    let v2 = running(v1.next("1.1.0"));
    let old_version = format!("/apis/{group}/v1alpha1/namespaces/{}/greetings/world", t.name);
    let convert = || t.cluster.api.send("GET", &old_version, &Value::Null);
    let assert_answers = || {
        eventually("both webhooks to answer", || {
            t.try_apply(greeting.object("world", json!({"name": "world"})))?;
            let refusal =
                t.try_apply(greeting.object("void", json!({"name": "nobody"}))).unwrap_err();
            let converted = convert()?["spec"] == json!({"who": "world"});
            (converted && refusal.contains("must greet somebody")).then_some(()).ok_or(refusal)
        })
    };
    t.install(&v1);
    assert_answers();

    let stop = AtomicBool::new(false);
    let errors = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut errors = Vec::new();
            while !stop.load(Ordering::Relaxed) {
                errors.extend(convert().err());
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            errors
        });
        let stop = Stop(&stop);

        let before = t.get(DEPLOYMENT, &v1.package);
        t.delete(SECRET, &format!("{}-service-cert", v1.package));
        t.wait(DEPLOYMENT, &v1.package, |it| it["spec"] != before["spec"] && it.runs(&v1));
        assert_answers();

        t.offer(&[&v1, &v2]);
        t.installed(&v2);
        assert_answers();
        drop(stop);
        reader.join().unwrap()
    });
    // A pod that stops may drop a connection, but no certificate may ever be distrusted.
    let distrusted =
        |error: &&String| ["x509", "tls:", "not found"].iter().any(|it| error.contains(it));
    assert_eq!(errors.iter().find(distrusted), None);

    t.kubectl(&format!("delete subscription/{} csv/{}", v2.package, v2.name)).run();
    until("the old version to go", || convert() == Ok(Value::Null));
    assert_eq!(t.get(greeting.kind(), "world")["spec"], json!({"name": "world"}));
    t.subscribe(&v2, json!({}));
    t.installed(&v2);
    assert_answers();
    t.delete(greeting.kind(), "world");
}
