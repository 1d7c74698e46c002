//! The stand-in kubelet and the proxy do what other tests trust them to do.

use crate::support::*;

fn run_by_hand(t: &Test, bundle: &Bundle) {
    let mut spec = bundle.csv()["spec"]["install"]["spec"]["deployments"][0]["spec"].take();
    spec["template"]["spec"]["serviceAccountName"] = json!("default");
    let metadata = json!({"name": bundle.package});
    t.apply(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    );
}

#[track_caller]
fn pod_waits(t: &Test, reason: &str) {
    t.find(POD, |pod| {
        pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
    });
}

#[test]
#[ignore = "needs a cluster"]
fn the_stand_in_kubelet_holds_blocks_starts_and_crashes_pods() {
    let t = Test::bare(Cluster::shared());
    let sources = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let app = t.bundle("app", "1.0.0").container(sources);

    t.hold_pods(&[&app]);
    run_by_hand(&t, &app);
    pod_waits(&t, "ContainerCreating");
    t.hold_pods(&[]);
    pod_waits(&t, "CreateContainerConfigError");
    t.config_map("settings", json!({}));
    t.wait(DEPLOYMENT, &app.package, |it| it.is("Available"));
    t.crash_pods(&[&app]);
    pod_waits(&t, "CrashLoopBackOff");
    t.wait(DEPLOYMENT, &app.package, |it| !it.is("Available"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_proxy_fails_only_what_it_is_told_to() {
    let t = Test::bare(Cluster::shared());
    let path = format!("{}/image:1", t.name);
    t.cluster.push_files(&t.bundle("app", "1.0.0").files, None, &path);
    let proxy = Proxy::start(&t.cluster);
    let ask = |verb| t.cluster.crane(verb).arg(format!("{}/{path}", proxy.address)).attempt();

    proxy.fail("/blobs/", Fault::Status(404));
    assert!(ask("manifest").is_ok());
    assert_mentions(&ask("config").unwrap_err(), &["injected fault"]);
    proxy.heal();
    assert!(ask("config").is_ok());
    assert!(proxy.requests().contains(&format!("GET /v2/{}/image/manifests/1", t.name)));
}
