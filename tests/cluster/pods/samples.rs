//! The project's samples really work.

use crate::support::*;

const GREETING: Kind = Kind::namespaced("samples.keelson.dev/v1", "greetings");

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": GREETING.api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
#[ignore = "needs real pods"]
fn the_greeter_reconciles_before_and_after_its_upgrades_and_keeps_out_its_rival() {
    let t = Test::with_pods();
    let [v1, v2, v3] = ["1.0.0", "1.1.0", "1.2.0"].map(|it| Bundle::sample("greeter", it));
    let [phrasebook, herald] = ["phrasebook", "herald"].map(|it| Bundle::sample(it, "1.0.0"));
    let answered = |by: &Bundle, message: &str| {
        t.wait(GREETING, "world", |it| {
            it["status"] == json!({"reconciledBy": by.name, "message": message})
        });
    };
    t.offer(&[&v1, &phrasebook]);

    t.subscribe(&v1, json!({}));
    t.installed(&v1);
    t.succeeded(&phrasebook);
    t.apply(resource("Greeting", "world", json!({"name": "world"})));
    answered(&v1, "Hello, world!");

    t.offer(&[&v1, &v2, &v3, &phrasebook, &herald]);
    t.installed(&v3);
    t.apply(resource("Phrasebook", "europe", json!({"phrases": {"fr": "Bonjour"}})));
    t.patch(GREETING, "world", json!({"spec": {"language": "fr"}}));
    answered(&v3, "Bonjour, world!");
    assert_eq!(t.get(CONFIG_MAP, "world")["data"]["message"], "Bonjour, world!");

    t.subscribe(&herald, json!({}));
    t.reports(&herald, &["greeter", "herald", "greetings.samples.keelson.dev"]);
    assert!(!t.get(CSV, &herald.name).exists());
}
