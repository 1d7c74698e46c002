//! Keelson being killed, paused and replaced.

mod gateway;

use std::collections::BTreeSet;

use self::gateway::Controller;
use crate::support::*;

/// A cluster that has Keelson's objects, and no controller yet.
fn without_controller() -> Test {
    let cluster = Cluster::private(&[]);
    let manifests = cluster.keelson().arg("manifests").run();
    cluster
        .command("kubectl")
        .args(["apply", "--server-side", "--filename=-"])
        .run_with(&manifests);
    cluster.command("kubectl").args(["wait", "--for=condition=Established", "crd", "--all"]).run();
    Test::on(cluster)
}

/// The kinds and names of all that Keelson keeps for operators, wherever it is.
fn inventory(t: &Test) -> BTreeSet<String> {
    let kinds = "csv,deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,configmaps,operatorconditions,operators,secrets";
    let selectors = ["olm.managed=true,olm.owner.kind!=OperatorGroup", "keelson.dev/store"];
    let list = |selector| {
        t.kubectl(&format!("get {kinds} --all-namespaces --output=name --selector={selector}"))
            .run()
    };
    selectors.map(list).concat().lines().map(Into::into).collect()
}

#[test]
#[ignore = "needs a cluster"]
fn being_killed_after_any_write_is_harmless() {
    let t = without_controller();
    let controller = Controller::start(&t.cluster, &[]);
    let widget = t.crd("Widget");
    let library = t.bundle("library", "1.0.0");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone()).depends_on(&library, ">=1.0.0");
    let v2 = v1.next("1.1.0");
    let v3 = v2.next("1.2.0");
    t.offer(&[&library, &v1]);

    controller.kill_after_each_write();
    t.subscribe(&v1, json!({"installPlanApproval": "Manual", "deletionPolicy": "Uninstall"}));
    // A plan that was cut off before it was recorded is void, so wait for the one that counts.
    t.wait(SUBSCRIPTION, &v1.package, |it| it.is("InstallPlanPending"));
    assert_eq!(inventory(&t).iter().filter(|name| !name.starts_with("secret/")).count(), 0);
    t.approve(&v1);
    t.installed(&v1);
    let stored = t.apply(widget.object("precious", json!({})));

    controller.kill_after_each_write();
    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));
    t.offer(&[&library, &v1, &v2]);
    t.installed(&v2);
    t.gone(CSV, &v1.name);
    let of_v1 = |names: BTreeSet<String>| {
        Vec::from_iter(names.into_iter().filter(|name| name.contains(&v1.name)))
    };
    assert_eq!(of_v1(inventory(&t)), [""; 0]);

    controller.kill_after_each_write();
    t.crash_pods(&[&v3]);
    t.amend(&v1, json!({"upgrade": {"timeout": "3s"}}));
    t.offer(&[&library, &v1, &v2, &v3]);
    t.plan(&v3, "Failed");
    t.gone(CSV, &v3.name);
    let subscription = t.installed(&v2);
    let events: Vec<_> = subscription["status"]["history"]
        .items()
        .iter()
        .map(|entry| entry["event"].text())
        .collect();
    assert_eq!(events, ["Installed", "Upgraded", "Failed", "RolledBack"]);
    let mut phases: Vec<_> = t.list(PLAN).iter().map(|plan| plan.phase().to_owned()).collect();
    phases.sort();
    assert_eq!(phases, ["Complete", "Complete", "Failed"]);

    controller.kill_after_each_write();
    t.delete(SUBSCRIPTION, &v1.package);
    until("the Subscriptions to go", || t.list(SUBSCRIPTION).is_empty());
    eventually("all else to go", || {
        Some(inventory(&t))
            .filter(|left| !left.is_empty())
            .map_or(Ok(()), |left| Err(format!("{left:#?}")))
    });
    assert_eq!(t.get(widget.kind(), "precious")["metadata"]["uid"], stored["metadata"]["uid"]);
    assert!(controller.kills() > 50, "only {} kills", controller.kills());
}

#[test]
#[ignore = "needs a cluster"]
fn a_standby_takes_over_from_a_paused_leader_which_then_writes_nothing() {
    let t = without_controller();
    let leader = Controller::start(&t.cluster, &["--leader-elect"]);
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let standby = Controller::start(&t.cluster, &["--leader-elect"]);
    until("the standby to start", || standby.log().contains("listening"));
    assert_eq!(standby.writes(), [""; 0]);

    leader.signal("STOP");
    t.offer(&[&v1, &v2]);
    t.installed(&v2);
    let before = leader.writes();
    leader.signal("CONT");

    until("the old leader to exit", || leader.exit_code().is_some());
    assert_eq!((leader.exit_code(), leader.writes()), (Some(1), before));
    assert_mentions(&leader.log(), &["lost the Lease"]);
}
