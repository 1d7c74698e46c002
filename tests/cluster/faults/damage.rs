//! Stored objects that cannot be read: Keelson's own Secrets, and those of its users.

use super::snapshot::{record_in, secret_of, stored};
use super::*;
use crate::safety::{Careful, history};

const UNNAMED_SINCE: &str = "keelson.dev/unnamed-since";
const GARBAGE: &str = "Z2FyYmFnZQ==";

#[test]
#[ignore = "needs a cluster"]
fn what_cannot_be_read_is_mended_or_named_with_its_remedy_and_restarts_no_operator() {
    let t = Rig::new();
    let home = t.cluster.namespace("olm");
    // As a kill between storing a plan's content and starting it leaves one, if the plan then lapses.
    let stray = format!("keelson-revision-{:040}-0", 0);
    let labels = json!({"olm.managed": "true", "keelson.dev/store": "revision"});
    home.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": stray, "labels": labels}}));
    let bundles =
        ["garbled", "lost", "unlisted", "forgotten", "newer"].map(|it| t.bundle(it, "1.0.0"));
    let [garbled, lost, unlisted, forgotten, newer] = &bundles;
    let fresh = t.bundle("fresh", "1.0.0");
    t.offer(&bundles.each_ref());
    bundles.iter().for_each(|it| drop(t.subscribe(it, json!({}))));
    bundles.iter().for_each(|it| drop(t.settled(it)));
    t.offer(&[garbled, lost, forgotten, newer, &fresh]);
    let deployments = || bundles.each_ref().map(|it| t.get(DEPLOYMENT, &it.package)["spec"].take());
    let before = deployments();
    let records = stored(&t, "record");
    let record = |of: &Bundle| {
        let secret = records.iter().find(|it| record_in(it)["key"]["package"] == of.package);
        secret.expect("it is installed")
    };
    let revision = |of: &Bundle| home.get(SECRET, &secret_of(&record_in(record(of))["current"]));
    let intact = [garbled, lost, unlisted].map(revision);

    t.controller.kill();
    home.patch(SECRET, intact[0].name(), json!({"data": {"content": GARBAGE}}));
    home.delete(SECRET, intact[1].name());
    home.patch(SECRET, intact[2].name(), json!({"data": {"content": GARBAGE}}));
    home.patch(SECRET, record(forgotten).name(), json!({"data": {"record": GARBAGE}}));
    let from_the_future =
        home.patch(SECRET, record(newer).name(), json!({"stringData": {"format": "3"}}));
    let elsewhere = t.namespace("elsewhere");
    store_malformed_objects(&elsewhere);
    t.controller.restart();

    t.subscribe(&fresh, json!({}));
    t.installed(&fresh);
    elsewhere.wait(SUBSCRIPTION, "malformed", |it| it.says(&["spec.config"]));
    elsewhere.wait(CATALOG_SOURCE, "malformed", |it| it.says(&["spec.secrets"]));
    for secret in &intact[..2] {
        home.wait(SECRET, secret.name(), |it| it["data"] == secret["data"]);
    }
    t.reports(newer, &[record(newer).name(), "newer Keelson"]);
    assert_eq!(home.get(SECRET, record(newer).name()), from_the_future);
    home.patch(SECRET, record(newer).name(), json!({"stringData": {"format": "2"}}));
    for (bundle, damaged) in [(unlisted, &intact[2]), (forgotten, record(forgotten))] {
        let remedy = format!("kubectl -n olm delete secret {}", record(bundle).name());
        assert!(!t.reports(bundle, &[damaged.name(), "backup", &remedy]).ready());
        home.delete(SECRET, record(bundle).name());
        t.wait(SUBSCRIPTION, &bundle.package, |it| history(it) == ["Adopted 1.0.0"]);
    }
    bundles.iter().for_each(|it| drop(t.settled(it)));
    assert_eq!(deployments(), before);

    let marked = home.wait(SECRET, &stray, |it| it["metadata"]["labels"][UNNAMED_SINCE].exists());
    let long_ago = json!({UNNAMED_SINCE: format!("{}.0", marked.uid())});
    home.patch(SECRET, &stray, json!({"metadata": {"labels": long_ago}}));
    home.gone(SECRET, &stray);
    for record in stored(&t, "record") {
        assert!(home.get(SECRET, &secret_of(&record_in(&record)["current"])).exists());
    }
}

/// One of each kind, such as a CRD with a looser schema lets in.
fn store_malformed_objects(place: &Namespace) {
    let cases = [
        (SUBSCRIPTION, "Subscription", json!({"name": "app", "config": 5})),
        (CATALOG_SOURCE, "CatalogSource", json!({"sourceType": "grpc", "secrets": 5})),
        (OPERATOR_GROUP, "OperatorGroup", json!({"targetNamespaces": 5})),
        (PLAN, "InstallPlan", json!({"approved": "perhaps"})),
        (CSV, "ClusterServiceVersion", json!({"install": 5})),
    ];
    for (kind, name, spec) in cases {
        let crd = place.get(CRD, &format!("{}.operators.coreos.com", kind.plural));
        let mut versions = crd["spec"]["versions"].clone();
        for version in versions.as_array_mut().into_iter().flatten() {
            version["schema"]["openAPIV3Schema"] =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        }
        place.patch(CRD, crd.name(), json!({"spec": {"versions": versions}}));
        let object = json!({"apiVersion": kind.api_version, "kind": name, "metadata": {"name": "malformed"}, "spec": spec});
        eventually("the looser schema", || place.try_apply(object.clone()));
        place.patch(kind, "malformed/status", json!({"status": {"conditions": 5}}));
    }
}
