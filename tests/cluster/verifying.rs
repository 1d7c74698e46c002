//! The verdict on a new version, with the test playing the operator.

use crate::safety::{Careful, history};
use crate::support::*;

pub fn widgets(t: &Test) -> Crd {
    t.crd("Widget").reporting()
}

/// Writes the object, with the condition that the AWS controllers would give it.
pub fn report(place: &Namespace, crd: &Crd, name: &str, is_healthy: bool) {
    let condition = match is_healthy {
        true => json!({"type": "ACK.ResourceSynced", "status": "True"}),
        false => json!({"type": "ACK.Terminal", "status": "True", "message": "AccessDenied <b>"}),
    };
    place.apply(merged(
        crd.object(name, json!({"size": 1})),
        json!({"status": {"conditions": [condition]}}),
    ));
}

#[track_caller]
pub fn verdict(place: &Namespace, name: &str, version: &str, reason: &str) -> Value {
    place.wait(SUBSCRIPTION, name, |it| {
        it.condition("Verified")["reason"] == reason
            && it["status"]["verification"]["version"] == version
    })
}

#[test]
#[ignore = "needs a cluster"]
fn a_regression_outlasts_a_kill_and_shows_wherever_people_look() {
    let t = Test::private(&[]);
    let crd = widgets(&t);
    let v1 = t.bundle("app", "1.0.0").owns(crd.clone());
    let (v2, name) = (v1.next("1.1.0"), &v1.package);
    let v3 = v2.next("1.2.0");
    let keelson =
        |words: &str| t.cluster.keelson().args(words.split(' ')).args(["-n", &t.name]).attempt();
    t.install(&v1);
    [("a", true), ("b", true), ("old", false)]
        .into_iter()
        .for_each(|(it, is)| report(&t, &crd, it, is));
    t.upgrade_policy(&v1, json!({"verify": {"for": "1h"}}));
    t.offer(&[&v1, &v2, &v3]);
    assert!(verdict(&t, name, "1.1.0", "Verifying").ready());

    t.cluster.stop_controller("KILL");
    report(&t, &crd, "b", false);
    t.upgrade_policy(&v1, json!({"verify": {"for": "1s"}}));
    t.cluster.start_controller(&[]);

    let evidence = verdict(&t, name, "1.1.0", "Regressed")["status"]["verification"].clone();
    assert_eq!([&evidence["watched"], &evidence["regressed"]], [2, 1]);
    assert_eq!(evidence["objects"][0]["message"], "ACK.Terminal=True: AccessDenied <b>");
    t.wait(SUBSCRIPTION, name, |it| it.condition("UpgradeHeld")["reason"] == "Regressed");
    t.find(EVENT, |it| {
        it["reason"] == "Regressed" && it["message"].text().contains("AccessDenied")
    });
    assert_mentions(
        &keelson(&format!("status {name}")).expect_err("it has regressed"),
        &["/b", "AccessDenied"],
    );
    assert_mentions(&keelson("list").expect("it lists"), &["Regressed"]);
    let told = keelson("events --once --since 1h --type regressed").expect("it tells");
    assert!(told.lines().count() == 1 && told.contains("dev.keelson.operator.regressed"), "{told}");
    let labels = format!(r#"{{name="{name}",namespace="{}",version="1.1.0"}}"#, t.name);
    assert_mentions(
        &t.cluster.metrics(),
        &[&format!("keelson_verification_regressed_objects{labels} 1")],
    );
    let ui = crate::web::Ui::start(&t);
    let page = ui.enter().get(&format!("operator?namespace={}&name={name}", t.name));
    page.is(200, &["1 of 2 watched", "AccessDenied &lt;b&gt;"]);

    report(&t, &crd, "b", true);
    let events =
        ["Upgraded 1.1.0", "Regressed 1.1.0", "Verified 1.1.0", "Upgraded 1.2.0", "Verified 1.2.0"];
    assert_eq!(history(&verdict(&t, name, "1.2.0", "Verified"))[1..], events);
}
