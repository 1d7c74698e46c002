//! From a Subscription to a running operator.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn a_subscription_gives_a_plan_crds_permissions_a_csv_and_a_deployment() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t
        .bundle("app", "1.0.0")
        .owns(widget.clone())
        .permits_everywhere(json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}))
        .ships(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "defaults"}}));

    t.install(&app);

    let plan = t.plan(&app, "Complete");
    let status = t.wait(SUBSCRIPTION, &app.package, |it| it["status"]["state"] == "AtLatestKnown")
        ["status"]
        .take();
    assert_eq!(status["installPlanRef"]["name"], plan.name());
    assert_eq!(status["currentCSV"], app.name);
    assert!(t.get(CRD, widget.name()).is("Established"));
    assert!(t.get(CONFIG_MAP, "defaults").exists());
    let deployment = t.get(DEPLOYMENT, &app.package);
    assert!(deployment.is("Available"));
    assert_eq!(deployment.container()["image"], app.images()[0]);
    assert_eq!(
        deployment["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"],
        t.name
    );
    let may = |what: &str| {
        let account = format!("system:serviceaccount:{}:{}", t.name, app.package);
        t.kubectl(&format!("auth can-i {what} --as {account}")).attempt().is_ok()
    };
    assert!(may("get configmaps") && may("list nodes"));
    assert!(!may("get secrets") && !may("get configmaps --namespace default"));
}

#[test]
#[ignore = "needs a cluster"]
fn dependencies_are_installed_first() {
    let t = Test::new();
    let disk = t.crd("Disk");
    let storage = t.bundle("storage", "1.0.0").owns(disk.clone());
    let database = t.bundle("database", "1.0.0").requires(&disk);
    let app = t.bundle("app", "1.0.0").depends_on(&database, ">=1.0.0");
    let deployments = t.record(DEPLOYMENT);

    t.offer(&[&app, &database, &storage]);
    t.subscribe(&app, json!({}));
    t.installed(&app);

    let created = [&storage, &database, &app].map(|bundle| {
        t.succeeded(bundle);
        t.find(SUBSCRIPTION, |it| it["spec"]["name"] == bundle.package && it.ready());
        deployments.first(|it| it.name() == bundle.package).revision()
    });
    assert!(created.is_sorted(), "{created:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_misspelt_package_gets_the_nearest_name_and_holds_up_no_neighbour() {
    let t = Test::new();
    let [one, two, three] = ["postgres", "redis", "kafka"].map(|name| t.bundle(name, "1.0.0"));
    let misspelt = t.unique("kafak");
    t.offer(&[&one, &two, &three]);

    t.subscribe(&three, json!({"name": misspelt}));
    t.subscribe(&one, json!({}));
    t.subscribe(&two, json!({}));

    for bundle in [&one, &two] {
        assert!(!t.installed(bundle).is("ResolutionFailed"));
    }
    let refused = t.reports(&three, &[&misspelt, &t.main_catalog().name, &three.package]);
    assert!(refused.is("ResolutionFailed") && !refused.is("Ready"));
    assert!(!t.get(CSV, &three.name).exists());
}

#[test]
#[ignore = "needs a cluster"]
fn a_global_catalog_serves_an_all_namespaces_operator() {
    let t = Test::bare(Cluster::shared());
    t.operator_group(&[]);
    let app = t.bundle("app", "1.0.0");
    let global = t.cluster.namespace("olm");
    let catalog = global.catalog(&t.unique("global"));

    catalog.offer(&[&app]);
    t.subscribe(&app, catalog.source(json!({})));
    t.installed(&app);
    global.delete(CATALOG_SOURCE, &catalog.name);

    assert_eq!(t.get(CSV, &app.name)["metadata"]["annotations"]["olm.targetNamespaces"], "");
    let account = format!("system:serviceaccount:{}:{}", t.name, app.package);
    t.kubectl(&format!("auth can-i get configmaps --all-namespaces --as {account}")).run();
}
