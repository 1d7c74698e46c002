//! Going back: unasked after a failure, on request, and when the spec changes in mid-move.

use super::*;

/// Version 1.0.0 running, and 1.1.0 under way with pods that exit.
fn stuck_upgrade(t: &Test, v1: &Bundle, v2: &Bundle) {
    t.install(v1);
    t.crash_pods(&[v2]);
    t.offer(&[v1, v2]);
    t.wait(DEPLOYMENT, &v1.package, |it| it.container()["image"] == v2.images()[0]);
}

/// Lets the move that is under way run out of time, and gives the next one all the time it needs.
fn time_out(t: &Test, failing: &Bundle) {
    t.upgrade_policy(failing, json!({"timeout": "1s"}));
    t.wait(SUBSCRIPTION, &failing.package, |it| {
        history(it).contains(&format!("Failed {}", failing.version))
    });
    t.upgrade_policy(failing, json!({"timeout": null}));
}

fn two_versions(t: &Test) -> (Bundle, Bundle) {
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    (v1, v2)
}

#[test]
#[ignore = "needs a cluster"]
fn a_failed_version_is_rolled_back_is_not_tried_again_and_gives_way_to_its_successor_once_approved()
{
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("2.0.0").owns(widget.field("colour", "string")).permits(rule(
        "",
        "pods",
        &["delete"],
    ));
    let v3 = v2.next("3.0.0");
    stuck_upgrade(&t, &v1, &v2);
    t.offer(&[&v2]);

    time_out(&t, &v2);

    let back = t.settled(&v1);
    assert!(
        back.is("InstallPlanFailed") && back.says(&["2.0.0 was not healthy", "retry"]),
        "{back}"
    );
    t.plan(&v2, "Failed");
    t.gone(CSV, &v2.name);
    t.succeeded(&v1);
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));
    assert!(!t.get(CRD, widget.name())["spec"].to_string().contains("colour"));
    assert!(!json!(t.list(ROLE)).to_string().contains("delete"));
    t.shows(&v1, "UpgradeHeld", "FailedBefore");

    t.offer(&[&v2, &v3]);
    t.approve(&v3);
    let end = t.settled(&v3);
    assert_eq!(
        history(&end),
        ["Installed 1.0.0", "Failed 2.0.0", "RolledBack 1.0.0", "Upgraded 3.0.0"]
    );
    assert!(!end.is("InstallPlanFailed"));
}

#[test]
#[ignore = "needs a cluster"]
fn with_stay_a_failed_version_is_left_in_place_until_a_rollback_is_asked_for() {
    let t = Test::new();
    let (v1, v2) = two_versions(&t);
    stuck_upgrade(&t, &v1, &v2);
    t.upgrade_policy(&v1, json!({"onFailure": "Stay"}));

    time_out(&t, &v2);

    t.plan(&v2, "Failed");
    assert!(!t.shows(&v1, "InstallPlanFailed", "InstallCheckFailed").ready());
    assert_eq!(t.get(DEPLOYMENT, &v1.package).container()["image"], v2.images()[0]);

    t.roll_back(&v1, &[]).expect("there is a way back");
    t.settled(&v1);
    t.gone(CSV, &v2.name);
}

#[test]
#[ignore = "needs a cluster"]
fn a_crd_stays_where_going_back_would_lose_data_and_status_says_why() {
    let t = Test::new();
    let old = t.crd("Widget").field("shape", "string");
    let shape = json!({"type": "object", "properties": {"sides": {"type": "integer"}}});
    let new = old.schema(json!({"properties": {"shape": shape}})).field("colour", "string");
    let v1 = t.bundle("app", "1.0.0").owns(old.clone());
    let v2 = v1.next("1.1.0").owns(new.clone());
    stuck_upgrade(&t, &v1, &v2);
    let data = json!({"colour": "red", "shape": {"sides": 3}});
    t.apply(new.object("a", data.clone()));

    time_out(&t, &v2);

    t.settled(&v1);
    t.reports(&v1, &[old.name(), "is not finished", "spec.colour", "spec.shape"]);
    assert_eq!(t.get(new.kind(), "a")["spec"], data);
}

#[test]
#[ignore = "needs a cluster"]
fn a_requested_rollback_needs_no_registry_and_stays_until_it_is_released() {
    let t = Test::new();
    let (v1, v2) = two_versions(&t);
    let proxy = Proxy::start(&t.cluster);
    t.main_catalog().via(&proxy).offer(&[&v1, &v2]);
    let manifest = t.subscription(&v1, json!({"startingCSV": v1.name}));
    t.apply(manifest.clone());
    t.settled(&v2);
    proxy.fail("", Fault::Disconnect);
    let refusal = t.roll_back(&v1, &["--to", "0.9.0"]).expect_err("it is not kept");
    assert_mentions(&refusal, &["0.9.0", "1.0.0"]);

    let said = t.roll_back(&v1, &[]).expect("1.0.0 is kept");

    assert_mentions(&said, &["1.0.0", "--release"]);
    let entry = t.settled(&v1)["status"]["history"][2].clone();
    assert_eq!(entry["event"], "RolledBack");
    let plan = t.wait(PLAN, entry["plan"].text(), |it| it.phase() == "Complete");
    assert_mentions(&lines(&plan["status"]["changes"]), &["roll back", "1.1.0 → 1.0.0"]);
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));

    // A tool that replaces the whole object drops the annotation.
    t.patch(SUBSCRIPTION, &v1.package, json!({"metadata": {"annotations": null}}));
    t.apply(manifest);
    proxy.heal();
    t.wait(SUBSCRIPTION, &v1.package, |it| !it.is("CatalogSourcesUnhealthy"));
    assert_eq!(t.shows(&v1, "UpgradeHeld", "RolledBack")["status"]["currentCSV"], v1.name);

    t.roll_back(&v1, &["--release"]).expect("it is held");
    t.settled(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn a_rollback_holds_against_a_loop_of_applies_and_ready_returns_when_git_reverts() {
    let t = Test::new();
    let (v1, v2) = two_versions(&t);
    let pinned = |version: &str, timeout: &str| {
        t.subscription(&v1, json!({"version": version, "upgrade": {"timeout": timeout}}))
    };
    t.offer(&[&v1, &v2]);
    t.apply(pinned("1.0.0", "10m"));
    t.installed(&v1);
    t.crash_pods(&[&v2]);
    let states = t.record(SUBSCRIPTION);

    let failed = eventually("the rollback", || {
        let now = t.apply(pinned("1.1.0", "2s"));
        let is_over = now.condition("Ready")["reason"] == "VersionNotReached";
        is_over.then(|| now.clone()).ok_or_else(|| now.messages())
    });

    assert!(failed.says(&["1.0.0 runs", "1.1.0 is asked for"]), "{failed}");
    let mut pinned_to_new = states.through(&failed);
    pinned_to_new.retain(|it| it["spec"]["version"] == "1.1.0");
    assert!(!pinned_to_new.iter().any(Object::ready));
    t.apply(pinned("1.0.0", "2s"));
    let end = t.settled(&v1);
    assert_eq!(history(&end), ["Installed 1.0.0", "Failed 1.1.0", "RolledBack 1.0.0"]);
    assert!(!end.is("InstallPlanFailed"), "{end}");
}
