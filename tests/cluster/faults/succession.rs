//! This Keelson on what an earlier one has stored.

use super::*;
use crate::safety::history;

fn sample(file: &str) -> Value {
    let text = std::fs::read_to_string(project("tests/stored/format-1").join(file));
    text.expect("the sample is there").parse().expect("it is JSON")
}

/// Their catalog is absent, so all comes from the store.
#[test]
#[ignore = "needs a cluster"]
fn installs_stored_in_format_1_run_the_same_pods_and_a_restart_on_them_writes_nothing() {
    let t = Rig::new();
    // One that is not ready has no more to say after a restart than those that are.
    let waiting = t.bundle("waiting", "1.0.0");
    t.offer(&[&waiting]);
    t.subscribe(&waiting, json!({"installPlanApproval": "Manual"}));
    t.reports(&waiting, &["To approve it"]);
    t.controller.kill();
    let secrets = sample("at-rest.json");
    let stored = Vec::from_iter(secrets.items().iter().map(|it| t.apply(it.clone())));
    let subscribed = sample("subscribed.json");
    subscribed.items().iter().for_each(|it| drop(t.apply(it.clone())));

    t.controller.restart();

    for (path, template) in sample("pods.json").as_object().expect("it is a map") {
        let (namespace, package) = path.split_once('/').expect("it is a path");
        let place = t.cluster.namespace(namespace);
        place.find(SUBSCRIPTION, |it| it["spec"]["name"] == package && it.ready());
        // Before Kubernetes 1.34 a template has a null creationTimestamp.
        let without_null = json!({"metadata": {"creationTimestamp": null}});
        let running =
            merged(place.get(DEPLOYMENT, package)["spec"]["template"].take(), without_null);
        assert_eq!(running, *template, "{path}");
    }
    let greeter = t.cluster.namespace("shop").get(SUBSCRIPTION, "greeter");
    assert_eq!(history(&greeter)[..3], ["Installed 1.0.0", "Upgraded 1.1.0", "Failed 1.2.0"]);
    assert_eq!(greeter["status"]["keptVersions"], json!(["1.1.0"]));
    t.rest();
    assert_eq!(t.writes_of_a_restart(), [""; 0]);
    for secret in stored.iter().filter(|it| it["type"] == "keelson.dev/revision") {
        assert_eq!(t.cluster.namespace("olm").get(SECRET, secret.name()), *secret);
    }
}
