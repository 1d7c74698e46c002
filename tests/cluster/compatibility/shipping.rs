//! The objects that a bundle ships beside its CSV.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn every_built_in_kind_is_installed_in_the_operators_namespace_and_removed_with_it() {
    let t = Test::new();
    let name = t.unique("shipped");
    let other = |api: &str, kind: &str, fields| {
        merged(object(kind, &name, fields), json!({"apiVersion": api}))
    };
    let rules = json!({"rules": [rule("", "pods", &["get"])]});
    let shipped = [
        (CONFIG_MAP, object("ConfigMap", &name, json!({"metadata": {"namespace": "authors"}}))),
        (SECRET, object("Secret", &name, json!({"stringData": {"token": "x"}}))),
        (SERVICE, object("Service", &name, json!({"spec": {"ports": [{"port": 80}]}}))),
        (SERVICE_ACCOUNT, object("ServiceAccount", &name, json!({}))),
        (ROLE, object("Role", &name, rules.clone())),
        (ROLE_BINDING, binding("Role", &name, &t.name, &name)),
        (CLUSTER_ROLE, object("ClusterRole", &name, rules)),
        (CLUSTER_ROLE_BINDING, binding("ClusterRole", &name, &t.name, &name)),
        (
            Kind::namespaced("policy/v1", "poddisruptionbudgets"),
            other("policy/v1beta1", "PodDisruptionBudget", json!({"spec": {"maxUnavailable": 1}})),
        ),
        (
            Kind::namespaced("networking.k8s.io/v1", "networkpolicies"),
            other("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": {"podSelector": {}}})),
        ),
        (
            Kind::global("scheduling.k8s.io/v1", "priorityclasses"),
            other("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 10})),
        ),
    ];
    let app = shipped.iter().fold(t.bundle("app", "1.0.0"), |app, (_, it)| app.ships(it.clone()));

    t.install(&app);
    for (kind, _) in &shipped {
        assert_eq!(t.get(*kind, &name)["metadata"]["labels"]["olm.owner"], app.name, "{kind:?}");
    }
    assert_at_rest(&t, &[(&t, &app)]);

    uninstall(&t, &app);
    shipped.iter().for_each(|(kind, _)| t.gone(*kind, &name));
}

#[test]
#[ignore = "needs a cluster"]
fn an_add_on_kind_is_skipped_and_reported_until_the_cluster_serves_it() {
    let t = Test::new();
    let add_on = Crd::new("console.openshift.io", "ConsoleYAMLSample")
        .edit(|crd| crd["spec"]["scope"] = json!("Cluster"));
    let name = t.unique("sample");
    let app = t.bundle("app", "1.0.0").ships(add_on.object(&name, json!({"size": 1})));
    t.delete(CRD, add_on.name());
    t.gone(CRD, add_on.name());

    t.install(&app);
    let status = t.plan(&app, "Complete")["status"].take();
    assert_mentions(&status["warnings"].to_string(), &["ConsoleYAMLSample", "skipped"]);
    let step = status["plan"].items().iter().find(|it| it["resource"]["name"] == name);
    assert_eq!(step.unwrap()["status"], "NotCreated");

    t.apply(add_on.0.clone());
    t.wait(add_on.kind(), &name, Object::exists);
    uninstall(&t, &app);
    t.gone(add_on.kind(), &name);
}

#[test]
#[ignore = "needs a cluster"]
fn an_example_resource_that_is_called_role_is_never_applied() {
    let t = Test::new();
    let role = t.crd("Role");
    let app = t.bundle("app", "1.0.0").owns(role.clone()).ships(role.object("example", json!({})));

    t.install(&app);

    assert!(t.list(role.kind()).is_empty() && !t.get(ROLE, "example").exists());
}

#[test]
#[ignore = "needs a cluster"]
fn a_v1beta1_crd_is_refused_before_any_write() {
    let t = Test::new();
    let old = t.crd("Widget").edit(|crd| crd["apiVersion"] = json!("apiextensions.k8s.io/v1beta1"));
    let app = t.bundle("app", "1.0.0").owns(old.clone());

    t.offer(&[&app]);
    t.subscribe(&app, json!({}));

    t.reports(&app, &[old.name(), "v1beta1", "1.22"]);
    assert_eq!(t.installing_writes(), []);
}

#[test]
#[ignore = "needs a cluster"]
fn a_binding_for_the_authors_namespace_is_named_in_the_plan() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let app = app.ships(binding("Role", "leader-election", "authors", &app.package));

    t.offer(&[&app]);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));

    let warnings = t.plan(&app, "RequiresApproval")["status"]["warnings"].to_string();
    assert_mentions(&warnings, &["RoleBinding", "leader-election", "authors"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_changed_selector_replaces_the_deployment_but_a_secret_with_an_admins_value_is_not_replaced() {
    let t = Test::new();
    let secret = |token: &str| object("Secret", "token", json!({"stringData": {"token": token}}));
    let v1 = t.bundle("app", "1.0.0").ships(secret("one"));
    let labels = json!({"tier": "new"});
    let v2 = v1.next("2.0.0").deployment(
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
    );
    let v3 = v2.next("3.0.0").ships(secret("three"));
    t.install(&v1);
    let deployment = t.get(DEPLOYMENT, &v1.package);
    let token = t.patch(SECRET, "token", json!({"immutable": true, "stringData": {"mine": "1"}}));

    t.offer(&[&v1, &v2]);
    t.installed(&v2);
    let changes = t.plan(&v2, "Complete")["status"]["changes"].to_string();
    assert_mentions(&changes, &["replace Deployment"]);
    let replaced = t.get(DEPLOYMENT, &v1.package);
    assert!(replaced.runs(&v2) && replaced.uid() != deployment.uid());

    t.offer(&[&v1, &v2, &v3]);
    t.reports(&v1, &["Secret", "immutable"]);
    assert_eq!(t.get(SECRET, "token").uid(), token.uid());
    assert!(!t.get(CSV, &v3.name).exists());
}

#[test]
#[ignore = "needs a cluster"]
fn ten_large_crds_that_compress_badly_install_and_leave_plan_and_status_small() {
    let t = Test::new();
    let large = |n: usize| {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(800_000).collect();
        t.crd(&format!("Large{n}")).schema(json!({"description": noise}))
    };
    let app = (0..10).fold(t.bundle("app", "1.0.0"), |app, n| app.owns(large(n)));

    let subscription = t.install(&app);

    for object in [subscription, t.plan(&app, "Complete"), t.get(CSV, &app.name)] {
        assert!(object.to_string().len() < 40_000, "{}", object["kind"]);
    }
    uninstall(&t, &app);
}
