//! The API server, an aggregated API or the registry is away for a while.

use super::gateway::Upset;
use super::*;
use crate::safety::{Careful, history};

const API_SERVICE: Kind = Kind::global("apiregistration.k8s.io/v1", "apiservices");

#[test]
#[ignore = "needs a cluster"]
fn all_recovers_unaided_from_what_the_api_server_does() {
    let t = Test::private(&[]);
    a_restart_in_mid_upgrade(&t);
    assert_eq!(t.cluster.stop_controller("TERM"), 0, "it has run all along");

    let t = Rig::on(t);
    throttling(&t);
    watches_that_stall_and_expire(&t);
    an_aggregated_api_that_is_down(&t);
}

fn a_restart_in_mid_upgrade(t: &Test) {
    let v1 = t.bundle("restarted", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    t.hold_pods(&[&v2]);
    t.offer(&[&v1, &v2]);
    t.wait(CSV, &v2.name, |csv| csv.phase() == "Installing");

    t.cluster.restart_api_server();
    t.hold_pods(&[]);

    assert_eq!(history(&t.settled(&v2)), ["Installed 1.0.0", "Upgraded 1.1.0"]);
    t.gone(CSV, &v1.name);
}

fn throttling(t: &Rig) {
    let gateway = &t.controller.gateway;
    let (slowed, other) = (t.bundle("slowed", "1.0.0"), t.bundle("other", "1.0.0"));
    t.offer(&[&slowed, &other]);

    gateway.upset(&format!("/deployments/{}", slowed.package), Upset::Throttle);
    t.subscribe(&slowed, json!({}));
    until("a second attempt", || gateway.turned_away().len() > 1);
    t.subscribe(&other, json!({}));
    t.installed(&other);

    gateway.upset("", Upset::Throttle);
    t.controller.restart();
    until("attempts to start", || {
        gateway.turned_away().iter().filter(|it| it.contains("/version")).count() > 1
    });
    gateway.heal();
    assert_eq!(history(&t.settled(&slowed)), ["Installed 1.0.0"]);
}

/// The catalog is polled all the while, so an upgrade comes in sight and the edit that forbids it
/// does not.
fn watches_that_stall_and_expire(t: &Rig) {
    let gateway = &t.controller.gateway;
    let (v1, leaving) = (t.bundle("unwatched", "1.0.0"), t.bundle("leaving", "1.0.0"));
    let v2 = v1.next("1.1.0");
    t.offer(&[&v1, &leaving]);
    t.subscribe(&v1, json!({}));
    t.subscribe(&leaving, json!({"deletionPolicy": "Uninstall"}));
    t.settled(&v1);
    t.settled(&leaving);

    gateway.upset("watch=true", Upset::Silence);
    t.delete(SUBSCRIPTION, &leaving.package);
    t.delete(DEPLOYMENT, &v1.package);
    gateway.compact(&t.amend(&v1, json!({"installPlanApproval": "Manual"})));
    let before = gateway.requests().len();
    t.offer(&[&v1, &v2]);
    until("a dry run", || gateway.requests()[before..].iter().any(|it| it.contains("dryRun=")));
    t.rest();
    assert!(!t.get(CSV, &v2.name).exists(), "it was upgraded without approval");
    gateway.end_silenced_watches();

    t.plan(&v2, "RequiresApproval");
    t.wait(DEPLOYMENT, &v1.package, |it| it.runs(&v1));
    t.gone(SUBSCRIPTION, &leaving.package);
    t.gone(CSV, &leaving.name);
    assert_mentions(&t.controller.log(), &["Expired"]);
}

fn an_aggregated_api_that_is_down(t: &Rig) {
    let (group, name) = ("down.example.com", "v1.down.example.com");
    t.apply(json!({
        "apiVersion": API_SERVICE.api_version,
        "kind": "APIService",
        "metadata": {"name": name},
        "spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": t.name, "name": "absent"},
        },
    }));
    t.wait(API_SERVICE, name, |it| it.condition("Available")["status"] == "False");
    let needs = json!({"nativeAPIs": [{"group": group, "version": "v1", "kind": "Gauge"}]});
    let user = t.bundle("user", "1.0.0").spec(needs);
    let bystander = t.bundle("bystander", "1.0.0").owns(t.crd("Widget"));

    t.controller.restart();
    t.offer(&[&user, &bystander]);
    t.subscribe(&user, json!({}));
    t.subscribe(&bystander, json!({}));

    t.installed(&bystander);
    assert!(!t.reports(&user, &[&format!("kubectl get apiservice {name}")]).ready());
    t.delete(API_SERVICE, name);
    t.apply(Crd::new(group, "Gauge").0);
    t.installed(&user);
}

#[test]
#[ignore = "needs a cluster"]
fn a_registry_that_hangs_in_mid_blob_holds_up_only_what_needs_it_and_is_asked_again() {
    let t = Test::new();
    let proxy = Proxy::start(&t.cluster);
    // More than are ever unpacked at once.
    let hung = ["hung-a", "hung-b", "hung-c"].map(|name| t.bundle(name, "1.0.0"));
    let other = t.bundle("other", "1.0.0");
    t.main_catalog().via(&proxy).offer(&[&hung[0], &hung[1], &hung[2], &other]);
    let late = t.catalog("hung").via(&proxy);
    late.publish(&[&other]);

    proxy.fail("/hung", Fault::HangInBlob);
    late.create(json!({}));
    for bundle in &hung {
        t.subscribe(bundle, json!({}));
        t.reports(bundle, &[&bundle.name]);
    }
    t.subscribe(&other, json!({}));
    t.installed(&other);
    let is_hanging = |path: &str| {
        let blobs = format!("{}/blobs/", path.split(':').next().unwrap_or_default());
        proxy.requests().iter().any(|it| it.contains(&blobs))
    };
    until("all to hang", || {
        is_hanging(&late.path())
            && hung.iter().all(|it| is_hanging(&t.main_catalog().bundle_path(it)))
    });
    assert!(hung.iter().all(|it| !t.get(CSV, &it.name).exists()));

    // What hangs already goes on hanging.
    proxy.heal();
    late.served();
    hung.iter().for_each(|bundle| drop(t.installed(bundle)));
}
