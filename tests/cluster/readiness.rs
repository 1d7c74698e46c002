//! A tool that waits for `Ready` can then use the operator.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn ready_comes_only_after_the_crds_are_served_and_the_pods_run() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    let [subscriptions, deployments, crds] = [SUBSCRIPTION, DEPLOYMENT, CRD].map(|it| t.record(it));
    t.offer(&[&app]);
    t.hold_pods(&[&app]);

    assert!(!t.subscribe(&app, json!({})).is("Ready"));
    t.wait(CSV, &app.name, |csv| csv.phase() == "Installing");
    t.plan(&app, "Installing");
    t.hold_pods(&[]);

    let ready = subscriptions.first(|it| it.is("Ready"));
    t.apply(widget.object("first", json!({"size": 1})));
    let served = crds.first(|it| it.name() == widget.name() && it.is("Established"));
    assert!(served.revision() < ready.revision());
    assert!(deployments.first(|it| it.runs(&app)).revision() < ready.revision());
}

#[test]
#[ignore = "needs a cluster"]
fn a_demanded_version_is_not_ready_until_its_rollout_is_complete() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"version": "1.0.0"}));
    t.installed(&v1);
    let (subscriptions, deployments) = (t.record(SUBSCRIPTION), t.record(DEPLOYMENT));
    t.hold_pods(&[&v2]);

    // The old pod keeps the Deployment Available all the while.
    let demanded = t.amend(&v1, json!({"version": "1.1.0"}));
    t.wait(DEPLOYMENT, &v1.package, |it| it["status"]["replicas"] == 2);
    t.wait(SUBSCRIPTION, &v1.package, |it| !it.is("Ready"));
    t.hold_pods(&[]);

    let ready = subscriptions.first(|it| it.revision() > demanded.revision() && it.ready());
    assert!(deployments.first(|it| it.runs(&v2)).revision() < ready.revision());
}

#[test]
#[ignore = "needs a cluster"]
fn an_update_that_waits_for_approval_leaves_ready_true() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.offer(&[&v1]);
    t.subscribe(&v1, json!({"installPlanApproval": "Manual"}));
    t.approve(&v1);
    t.installed(&v1);
    let subscriptions = t.record(SUBSCRIPTION);

    t.offer(&[&v1, &v2]);

    t.plan(&v2, "RequiresApproval");
    let waiting = t.wait(SUBSCRIPTION, &v1.package, |it| it.is("InstallPlanPending"));
    for state in subscriptions.through(&waiting) {
        assert!(state.ready(), "{}", state["status"]);
    }
}
