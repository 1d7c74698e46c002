//! What the stream says of an operator's life.

use super::*;
use crate::safety::Careful;

fn about(bundle: &Bundle) -> impl Fn(&Value) -> bool {
    move |event| {
        event["data"]["package"] == bundle.package && event["data"]["version"] == bundle.version
    }
}

#[test]
#[ignore = "needs a cluster"]
fn each_turn_of_an_operators_life_is_told_once_and_has_the_same_id_when_read_later() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let stream = Running::watching(&mut events(&t, "--source clusters/test"));

    let plan = t.waiting_upgrade(&v1, &v2);
    let installed = stream.event("installed", about(&v1));
    assert_eq!(installed["type"], "dev.keelson.operator.installed");
    assert_eq!(
        (&installed["specversion"], &installed["source"]),
        (&json!("1.0"), &json!("clusters/test"))
    );
    assert_eq!(installed["subject"], format!("Subscription/{}/{}", t.name, v1.package));
    assert_eq!(installed["time"], object(&installed)["status"]["history"][0]["time"]);
    assert_eq!(object(&installed)["spec"]["source"], "main");
    stream.event("upgrade-available", about(&v2));
    let asking = stream.event("approval-needed", about(&v2));
    assert_eq!((object(&asking).uid(), asking["data"]["plan"].text()), (plan.uid(), plan.name()));

    t.crash_pods(&[&v2]);
    t.approve(&v2);
    t.wait(DEPLOYMENT, &v1.package, |it| it.container()["image"] == v2.images()[0]);
    t.upgrade_policy(&v2, json!({"timeout": "1s"}));
    let failed = stream.event("failed", about(&v2));
    assert_mentions(failed["data"]["message"].text(), &["1.1.0 was not healthy"]);
    t.upgrade_policy(&v2, json!({"timeout": null}));
    stream.event("rolled-back", about(&v1));
    stream.event("held", |it| it["data"]["reason"] == "FailedBefore");

    t.settled(&v1);
    t.delete(DEPLOYMENT, &v1.package);
    let repaired = stream.event("drift-repaired", |it| it["data"]["package"] == v1.package);
    assert_mentions(repaired["data"]["message"].text(), &["Deployment", "deleted"]);
    assert_eq!(object(&repaired)["status"]["installedVersion"], "1.0.0");

    let live = stream.events();
    for wanted in ["installed", "upgrade-available", "approval-needed", "failed", "rolled-back"] {
        let count = live.iter().filter(|it| verb(it) == wanted).count();
        assert_eq!(count, 1, "{wanted} in {:?}", summary(&live));
    }
    let later = parse(&events(&t, "--once --since 1h").run());
    for event in [&installed, &failed, &repaired] {
        assert!(
            later.iter().any(|it| it["id"] == event["id"] && it["time"] == event["time"]),
            "{event}"
        );
    }
    let present = parse(&events(&t, "--once").run());
    let is_state = |it: &Value| ["upgrade-available", "held"].contains(&verb(it));
    assert!(!present.is_empty() && present.iter().all(is_state), "{:?}", summary(&present));
}

#[test]
#[ignore = "needs a cluster"]
fn a_hazard_and_failures_that_no_history_records_are_told() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.schema(json!({"required": ["size"]})));
    let unknown = t.bundle("unknown", "1.0.0");
    t.install(&v1);
    t.apply(widget.object("a", json!({})));
    let stream = Running::watching(&mut events(&t, &format!("--watch {}", widget.name())));
    stream.up_to("created a");

    t.offer(&[&v1, &v2]);
    let held = stream.event("held", |it| it["data"]["reason"] == "Hazard");
    assert!(t.get(PLAN, held["data"]["plan"].text())["status"]["hazards"][0].exists(), "{held}");

    t.subscribe(&unknown, json!({}));
    let failed = stream.event("failed", |it| it["data"]["package"] == unknown.package);
    assert_eq!(failed["data"]["reason"], "ConstraintsNotSatisfiable");

    t.crash_pods(&[&v1]);
    let broken = stream.event("failed", |it| it["data"]["package"] == v1.package);
    assert_eq!(broken["data"]["reason"], "ComponentUnhealthy");
    assert!(!stream.events().iter().any(|it| verb(it) == "approval-needed"));
}
