//! Going back, with an operator that really runs.

use crate::safety::{Careful, history};
use crate::support::*;

#[test]
#[ignore = "needs real pods"]
fn a_version_that_crashes_is_rolled_back_and_a_healthy_one_goes_back_on_request() {
    let t = Test::with_pods();
    let group = format!("{}.example.com", t.id);
    let keeps_all = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let book = t.crd("Phrasebook").edit(|crd| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = keeps_all;
        crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    });
    let sample = Bundle::sample("phrasebook", "1.0.0").csv();
    let sample = sample["spec"]["install"]["spec"]["deployments"][0].container();
    let running = |bundle: Bundle, role: &str| {
        bundle.container(json!({
            "image": sample["image"],
            "args": [role, "--group", group, "--namespaces", t.name],
            "readinessProbe": sample["readinessProbe"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }))
    };
    // With Recreate the old pod is gone, so only a real rollback brings the operator back.
    let base = t
        .bundle("app", "1.0.0")
        .owns(book.clone())
        .deployment(json!({"strategy": {"type": "Recreate"}}));
    let v1 = running(
        base.permits(json!({"apiGroups": [group], "resources": ["*"], "verbs": ["*"]})),
        "phrasebook",
    );
    let v2 = running(v1.next("1.1.0"), "no-such-role");
    let v3 = running(v2.next("1.2.0"), "phrasebook");
    let answers = |name: &str, by: &Bundle| {
        t.apply(book.object(name, json!({"phrases": {"fr": "Bonjour"}})));
        t.wait(book.kind(), name, |it| it["status"]["reconciledBy"] == by.name);
    };
    t.install(&v1);

    t.offer(&[&v1, &v2]);
    t.reports(&v1, &["exits with code 2", "no-such-role"]);
    t.upgrade_policy(&v1, json!({"timeout": "1s"}));
    t.plan(&v2, "Failed");
    t.upgrade_policy(&v1, json!({"timeout": null}));

    assert!(t.settled(&v1).says(&["1.1.0 was not healthy", "exits with code 2"]));
    answers("after-the-failure", &v1);

    t.offer(&[&v2, &v3]);
    t.approve(&v3);
    t.settled(&v3);
    answers("after-the-fix", &v3);

    t.roll_back(&v1, &[]).expect("1.0.0 is kept");
    assert_eq!(
        history(&t.settled(&v1))[1..],
        ["Failed 1.1.0", "RolledBack 1.0.0", "Upgraded 1.2.0", "RolledBack 1.0.0"]
    );
    answers("after-the-request", &v1);
}
