//! The labels, objects and metrics by which other tools learn what is installed.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn an_install_carries_olms_marks_and_is_listed_by_its_operator_object() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t
        .bundle("app", "1.0.0")
        .owns(widget.clone())
        .edit(|csv| csv["metadata"]["annotations"] = json!({"capabilities": "Basic Install"}));
    t.install(&app);
    let name = format!("{}.{}", app.package, t.name);
    let label = format!("operators.coreos.com/{name}");

    let (csv, deployment) = (t.get(CSV, &app.name), t.get(DEPLOYMENT, &app.package));
    let labels = &deployment["metadata"]["labels"];
    for (key, value) in [
        ("managed", "true"),
        ("owner", &app.name),
        ("owner.kind", "ClusterServiceVersion"),
        ("owner.namespace", &t.name),
    ] {
        assert_eq!(labels[format!("olm.{key}")], value);
    }
    assert!(labels["olm.deployment-spec-hash"].exists());
    assert_eq!(deployment["metadata"]["ownerReferences"][0]["uid"], csv.uid());
    assert_eq!(deployment["spec"]["revisionHistoryLimit"], 1);
    assert_eq!(template(&deployment)["metadata"]["annotations"]["capabilities"], "Basic Install");
    assert_mentions(
        csv["metadata"]["annotations"]["operatorframework.io/properties"].text(),
        &["olm.package", "olm.gvk"],
    );
    assert_eq!(csv["status"]["reason"], "InstallSucceeded");
    let definition = t.get(CRD, widget.name());
    assert!(!definition["metadata"]["ownerReferences"].exists());
    assert_mentions(
        &definition["metadata"]["annotations"].to_string(),
        &["installed-alongside-", &format!("{}/{}", t.name, app.name)],
    );
    for kind in [SUBSCRIPTION, PLAN, CSV, CRD, DEPLOYMENT, SERVICE_ACCOUNT] {
        until(kind.plural, || t.select(kind, &label).len() == 1);
    }

    let operator = t.wait(OPERATOR, &name, |it| it["status"].exists());
    let components = &operator["status"]["components"];
    assert_eq!(components["labelSelector"]["matchExpressions"][0]["key"], label);
    for kind in [
        "Subscription",
        "InstallPlan",
        "ClusterServiceVersion",
        "CustomResourceDefinition",
        "Deployment",
    ] {
        assert!(components["refs"].items().iter().any(|it| it["kind"] == kind), "{kind}");
    }
    t.delete(OPERATOR, &name);
    t.wait(OPERATOR, &name, |it| it.uid() != operator.uid() && it["status"].exists());
}

#[test]
#[ignore = "needs a cluster"]
fn olms_metrics_show_an_operator_that_breaks_and_forget_one_that_is_gone() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let csv = format!(r#"name="{}",namespace="{}",version="1.0.0""#, app.name, t.name);
    let abnormal = format!(r#"csv_abnormal{{{csv},phase="Failed",reason="ComponentUnhealthy"}} 1"#);

    let page = t.cluster.metrics();
    assert_mentions(
        &page,
        &[
            &format!("csv_succeeded{{{csv}}} 1"),
            &format!(r#"catalogsource_ready{{name="main",namespace="{}"}} 1"#, t.name),
            &format!(r#"catalog_source_snapshots_total{{name="main",namespace="{}"}} 1"#, t.name),
            &format!(
                r#"subscription_sync_total{{approval="Automatic",channel="",installed="{}""#,
                app.name
            ),
            r#"olm_resolution_duration_seconds_count{outcome="succeeded"}"#,
        ],
    );
    for name in [
        "csv_count",
        "install_plan_count",
        "subscription_count",
        "catalog_source_count",
        "csv_upgrade_count",
        "installplan_warnings_total",
    ] {
        assert_mentions(&page, &[&format!("\n{name} ")]);
    }
    assert!(!page.contains(&format!("csv_abnormal{{{csv}")));

    t.crash_pods(&[&app]);
    until("the fault to show", || t.cluster.metrics().contains(&abnormal));
    assert_mentions(&t.cluster.metrics(), &[&format!("csv_succeeded{{{csv}}} 0")]);

    uninstall(&t, &app);
    until("its samples to go", || !t.cluster.metrics().contains(&app.package));
}

#[test]
#[ignore = "needs a cluster"]
fn kubectl_explains_every_field_of_every_spec() {
    let olm = Cluster::shared().namespace("olm");
    let mut definitions = olm.list(CRD);
    definitions.retain(|it| it.name().ends_with(".operators.coreos.com"));
    assert_eq!(definitions.len(), 9);

    for definition in &definitions {
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert!(schema["description"].exists(), "{}", definition.name());
        for (name, field) in
            schema["properties"]["spec"]["properties"].as_object().into_iter().flatten()
        {
            assert!(field["description"].exists(), "{} spec.{name}", definition.name());
        }
    }
    assert_mentions(
        &olm.kubectl("explain og.spec.targetNamespaces").run(),
        &["namespaces to watch"],
    );
}

#[test]
#[ignore = "needs a cluster"]
fn an_operator_stays_succeeded_while_one_of_its_pods_is_replaced() {
    let t = Test::new();
    let strategy = json!({"rollingUpdate": {"maxUnavailable": 1}});
    let app = t.bundle("app", "1.0.0").deployment(json!({"replicas": 2, "strategy": strategy}));
    t.install(&app);
    until("both pods", || t.get(DEPLOYMENT, &app.package)["status"]["availableReplicas"] == 2);
    let csvs = t.record(CSV);
    // With no pod to take its place, the Deployment stays one short.
    let obstacle = t.obstruct(POD, false);

    t.delete(POD, t.list(POD)[0].name());

    t.wait(DEPLOYMENT, &app.package, |it| it["status"]["updatedReplicas"] == 1);
    t.amend(&app, json!({"upgrade": {"timeout": "11m"}}));
    t.installed(&app);
    drop(obstacle);
    assert!(csvs.drain().iter().all(|csv| csv.phase() == "Succeeded"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_plan_lists_its_steps_as_olms_does_and_its_operator_is_there_when_it_is_complete() {
    let t = Test::new();
    let lib = t.bundle("lib", "1.0.0");
    let app = t.bundle("app", "1.0.0").depends_on(&lib, ">=1.0.0");
    t.offer(&[&lib, &app]);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));

    let steps = t.plan(&app, "RequiresApproval")["status"]["plan"].take();

    assert!(steps.items().iter().all(|step| step["status"] == "Unknown"));
    let subscriptions = steps.items().iter().filter(|it| it["resource"]["kind"] == "Subscription");
    let names = Vec::from_iter(subscriptions.map(|it| it["resource"]["name"].text()));
    t.approve(&app);
    t.plan(&app, "Complete");
    assert!(t.get(OPERATOR, &format!("{}.{}", app.package, t.name))["status"].exists());
    assert!(
        matches!(names[..], [name] if t.get(SUBSCRIPTION, name)["spec"]["name"] == lib.package)
    );
}
