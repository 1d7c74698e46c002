//! `keelson install --bundle`, and a Helm chart's way to a running operator.

use std::process::Command;

use crate::support::*;

fn install(namespace: &Namespace, image: &str) -> Command {
    let mut command = namespace.cluster.keelson();
    command.args(["install", "--timeout", "2m", "-n", &namespace.name, "--bundle", image]);
    command
}

fn try_bundle(t: &Namespace, bundle: &Bundle) -> Result<String, String> {
    let path = format!("{}/{}:{}", t.name, bundle.package, bundle.version);
    t.cluster.push_bundle(bundle, &path);
    install(t, &t.cluster.reference(&path)).attempt()
}

#[test]
#[ignore = "needs a cluster"]
fn a_bundle_is_installed_upgraded_and_removed_with_no_catalog() {
    let t = Test::bare(Cluster::shared());
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").install_modes(&["OwnNamespace"]).owns(widget.clone());
    let v2 = v1.at("2.0.0");
    let fresh = t.cluster.namespace(&t.unique("fresh"));

    assert_mentions(&try_bundle(&fresh, &v1).unwrap(), &[&v1.name]);
    assert!(fresh.get(DEPLOYMENT, &v1.package).runs(&v1));
    try_bundle(&fresh, &v2).unwrap();
    assert!(fresh.get(DEPLOYMENT, &v2.package).runs(&v2));
    try_bundle(&fresh, &v2).unwrap();

    let changed = v2.spec(json!({"description": "Other content."}));
    for refused in [&v1, &changed] {
        assert_mentions(&try_bundle(&fresh, refused).unwrap_err(), &["no higher version"]);
    }
    fresh.delete(SUBSCRIPTION, &v2.package);
    fresh.gone(DEPLOYMENT, &v2.package);
    assert!(t.get(CRD, widget.name()).exists());
    t.delete(NAMESPACE, &fresh.name);
}

#[test]
#[ignore = "needs a cluster"]
fn a_trial_says_what_it_lacks_and_leaves_real_subscriptions_alone() {
    let t = Test::new();
    let base = t.bundle("base", "1.0.0");
    let app = t.bundle("app", "1.0.0").depends_on(&base, ">=1.0.0");
    assert_mentions(&try_bundle(&t, &app).unwrap_err(), &["requires", &base.package]);

    t.offer(&[&base]);
    t.installed(&app);

    let refusal = try_bundle(&t, &base.next("1.1.0")).unwrap_err();
    assert_mentions(&refusal, &["follows the catalog main"]);
}

#[test]
#[ignore = "needs a cluster and helm"]
fn a_helm_chart_becomes_a_bundle_that_installs() {
    let (t, folder) = (Test::new(), tempfile::tempdir().unwrap());
    let (package, group) = (t.unique("beacon"), format!("{}.example.com", t.id));
    let init = |flags: &[&str]| {
        let mut init = t.cluster.keelson();
        init.args(["bundle", "init", "--package", &package, "--install-mode=OwnNamespace"]);
        init.arg(project("tests/cluster/chart")).arg(format!("--set=group={group}"));
        init.args(flags).arg("--out").arg(folder.path()).attempt()
    };
    let lost = "templates/migrate.yaml: Job migrate is left out: it is a Helm hook (pre-upgrade)";
    assert_mentions(&init(&["--strict"]).unwrap_err(), &[lost]);
    init(&[]).unwrap();

    let prefix = t.cluster.reference(&t.name);
    let mut publish = t.cluster.keelson();
    let catalog = publish.args(["publish", "--to", &prefix]).arg(folder.path()).run();
    t.main_catalog().create(json!({"image": catalog.trim()}));
    t.subscribe(&Bundle::new(&package, "0.3.0"), json!({}));
    t.installed(&Bundle::new(&package, "0.3.0"));

    let deployment = t.get(DEPLOYMENT, &package);
    let container = deployment.container();
    assert_eq!(container["args"][0], "--lease-namespace=$(OPERATOR_POD_NAMESPACE)");
    assert_eq!(container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "metadata.namespace");
    let account = format!("system:serviceaccount:{}:{package}", t.name);
    let question = format!("auth can-i list beacons.{group} --all-namespaces --as {account}");
    eventually("the chart's permissions", || t.kubectl(&question).attempt());
}
