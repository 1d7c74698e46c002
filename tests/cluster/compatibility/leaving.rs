//! Removal always ends, and operators outlive Keelson.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_deleted_namespace_does_not_stay_terminating_or_leave_cluster_roles() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let reader = rule("", "nodes", &["get"]);
    let apps = ["orphan", "uninstall", "purge"]
        .map(|it| t.bundle(it, "1.0.0").permits_everywhere(reader.clone()));
    let purged = apps[2].owns(widget.clone());
    t.offer(&[&apps[0], &apps[1], &purged]);
    for (app, policy) in apps.iter().zip(["Orphan", "Uninstall", "Purge"]) {
        t.subscribe(app, json!({"deletionPolicy": policy}));
        t.installed(app);
    }

    t.delete(NAMESPACE, &t.name);

    t.gone(NAMESPACE, &t.name);
    let owned = format!("olm.owner.namespace={}", t.name);
    for kind in [CLUSTER_ROLE, CLUSTER_ROLE_BINDING] {
        until("its cluster-wide objects to go", || t.select(kind, &owned).is_empty());
    }
    assert!(t.get(CRD, widget.name()).exists());
}

#[test]
#[ignore = "needs a cluster"]
fn deleting_the_subscription_and_the_csv_removes_the_operator_and_keeps_its_data() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone()).permits_everywhere(rule(
        "",
        "nodes",
        &["get"],
    ));
    t.install(&app);
    t.apply(widget.object("data", json!({})));

    t.kubectl(&format!("delete subscription/{} csv/{}", app.package, app.name)).run();

    t.gone(DEPLOYMENT, &app.package);
    t.gone(OPERATOR, &format!("{}.{}", app.package, t.name));
    assert!(t.select(CLUSTER_ROLE, &format!("olm.owner={}", app.name)).is_empty());
    assert!(t.get(widget.kind(), "data").exists());
}

#[test]
#[ignore = "needs a cluster"]
fn operators_keep_running_when_keelson_and_then_its_crds_are_deleted() {
    let t = Test::private(&[]);
    let app = t.bundle("app", "1.0.0").ships(object("ConfigMap", "defaults", json!({})));
    t.offer(&[&app]);
    t.subscribe(&app, json!({"deletionPolicy": "Uninstall"}));
    t.installed(&app);
    let before = t.get(DEPLOYMENT, &app.package);

    // The controller is still there to see its kinds go, and must not take that for an uninstall.
    t.delete(CRD, "subscriptions.operators.coreos.com");
    t.delete(CRD, "clusterserviceversions.operators.coreos.com");
    until("a warning", || t.cluster.controller_log().contains("Keelson is being removed"));
    t.delete(NAMESPACE, "olm");
    t.cluster.stop_controller("KILL");
    t.cluster.keelson().arg("clear-finalizers").run();

    t.gone(CRD, "subscriptions.operators.coreos.com");
    t.gone(CRD, "clusterserviceversions.operators.coreos.com");
    t.gone(NAMESPACE, "olm");
    let after = t.get(DEPLOYMENT, &app.package);
    assert_eq!((after.uid(), template(&after)), (before.uid(), template(&before)));
    for (kind, name) in
        [(DEPLOYMENT, &*app.package), (SERVICE_ACCOUNT, &app.package), (CONFIG_MAP, "defaults")]
    {
        let kept = t.get(kind, name);
        assert!(kept.exists() && !kept["metadata"]["ownerReferences"].exists(), "{kept}");
    }
    assert!(may(&t, &app.package, "get configmaps"));
    t.cluster.keelson().arg("clear-finalizers").run();
}
