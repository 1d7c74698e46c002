//! Upgrades over the air, and their approval.

use crate::support::*;

fn manual() -> Value {
    json!({"installPlanApproval": "Manual"})
}

/// Runs `old` under a Manual Subscription, with the plan for `new` waiting.
fn with_waiting_upgrade(t: &Test, old: &Bundle, new: &Bundle) -> Value {
    t.offer(&[old]);
    t.subscribe(old, manual());
    t.approve(old);
    t.installed(old);
    t.offer(&[old, new]);
    t.plan(new, "RequiresApproval")
}

#[test]
#[ignore = "needs a cluster"]
fn a_newer_catalog_on_the_same_tag_upgrades_the_operator() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let before = t.get(DEPLOYMENT, &v1.package);

    t.main_catalog().publish(&[&v1, &v2]);

    t.installed(&v2);
    t.gone(CSV, &v1.name);
    let after = t.get(DEPLOYMENT, &v1.package);
    assert_eq!(after.container()["image"], v2.images()[0]);
    assert_eq!(after.uid(), before.uid());
    assert_eq!(t.get(CSV, &v2.name)["spec"]["replaces"], v1.name);
}

#[test]
#[ignore = "needs a cluster"]
fn each_hop_is_healthy_before_the_next_starts() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
    let v2 = v1.next("1.1.0");
    let v3 = v2.next("1.2.0");
    let v4 = v3.next("2.0.0");
    let path = [&v1, &v2, &v3, &v4];
    let (csvs, deployments) = (t.record(CSV), t.record(DEPLOYMENT));
    t.offer(&path);

    t.subscribe(&v1, json!({"startingCSV": v1.name}));

    t.installed(&v4);
    for hop in path.windows(2) {
        let healthy = deployments.first(|it| it.runs(hop[0]));
        let succeeded = csvs.first(|it| it.name() == hop[0].name && it.phase() == "Succeeded");
        let next = csvs.first(|it| it.name() == hop[1].name);
        assert!(healthy.revision() < succeeded.revision(), "{}", hop[0].name);
        assert!(succeeded.revision() < next.revision(), "{}", hop[1].name);
    }
    until("only the head's CSV to be left", || t.list(CSV).len() == 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_manual_install_writes_nothing_until_it_is_approved() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
    t.offer(&[&app]);

    t.subscribe(&app, manual());
    let plan = t.plan(&app, "RequiresApproval");
    assert!(!t.wait(SUBSCRIPTION, &app.package, |it| it.is("InstallPlanPending")).is("Ready"));
    assert_eq!(
        (&plan["spec"]["approval"], &plan["spec"]["approved"]),
        (&json!("Manual"), &json!(false))
    );
    assert_eq!(t.installing_writes(), []);

    t.approve(&app);
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn a_manual_upgrade_changes_nothing_until_kubectl_approves_it() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string"));
    let plan = with_waiting_upgrade(&t, &v1, &v2);

    t.wait(SUBSCRIPTION, &v1.package, |it| it.is("InstallPlanPending"));
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));
    assert!(!t.get(CSV, &v2.name).exists());
    assert_eq!(t.get(CRD, widget.name())["metadata"]["generation"], 1);

    let patch = r#"--type merge --patch {"spec":{"approved":true}}"#;
    t.kubectl(&format!("patch installplan {} {patch}", plan.name())).run();
    t.installed(&v2);
    assert_eq!(t.plan(&v2, "Complete").name(), plan.name());
}

#[test]
#[ignore = "needs a cluster"]
fn new_crds_and_fields_are_established_before_the_deployment_changes() {
    let t = Test::new();
    let (widget, gadget) = (t.crd("Widget"), t.crd("Gadget"));
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string")).owns(gadget.clone());
    t.install(&v1);
    let (crds, deployments) = (t.record(CRD), t.record(DEPLOYMENT));

    t.offer(&[&v1, &v2]);

    t.installed(&v2);
    let rollout = deployments.first(|it| it.container()["image"] == v2.images()[0]);
    let added = crds.first(|it| it.name() == gadget.name() && it.is("Established"));
    let widened = crds.first(|it| {
        it.name() == widget.name()
            && it.is("Established")
            && it["spec"].to_string().contains("colour")
    });
    assert!(added.revision() < rollout.revision());
    assert!(widened.revision() < rollout.revision());
}
