//! An upgrade ends where a fresh install would, whatever server-side apply would leave behind.

use super::*;
use crate::compatibility::webhook;

const POLICY: Kind = Kind::namespaced("networking.k8s.io/v1", "networkpolicies");
const PRIORITY: Kind = Kind::global("scheduling.k8s.io/v1", "priorityclasses");

#[test]
#[ignore = "needs a cluster"]
fn defaults_are_made_anew_for_the_new_spec() {
    let t = Test::new();
    let policy =
        |spec: Value| object(POLICY.api_version, "NetworkPolicy", "own", json!({"spec": spec}));
    let service = |spec: Value| {
        object(
            "v1",
            "Service",
            "own",
            json!({"spec": merged(spec, json!({"ports": [{"port": 80}]}))}),
        )
    };
    let v1 = t.bundle("app", "1.0.0").deployment(json!({"strategy": {}}));
    let v1 =
        v1.ships(policy(json!({"podSelector": {}}))).ships(service(json!({"type": "NodePort"})));
    let v2 = (v1.next("1.1.0").container(json!({"image": "registry.example/app:latest"})))
        .deployment(json!({"strategy": {"type": "Recreate"}, "template": {"spec": {"serviceAccountName": null}}}))
        .ships(policy(json!({"podSelector": {}, "egress": [{}]})))
        .ships(service(json!({})));
    t.install(&v1);
    let (deployment, service) = (t.get(DEPLOYMENT, &v1.package), t.get(SERVICE, "own"));

    t.offer(&[&v1, &v2]);

    t.settled(&v2);
    let after = t.get(DEPLOYMENT, &v1.package);
    assert_eq!(
        (after.uid(), &after["spec"]["strategy"]),
        (deployment.uid(), &json!({"type": "Recreate"}))
    );
    assert_eq!(after.container()["imagePullPolicy"], "Always");
    assert!(!after["spec"]["template"]["spec"]["serviceAccountName"].exists());
    assert_eq!(t.get(POLICY, "own")["spec"]["policyTypes"], json!(["Ingress", "Egress"]));
    let spec = t.get(SERVICE, "own")["spec"].take();
    assert_eq!(
        (&spec["type"], &spec["clusterIP"]),
        (&json!("ClusterIP"), &service["spec"]["clusterIP"])
    );
    assert!(!spec["externalTrafficPolicy"].exists() && !spec["ports"][0]["nodePort"].exists());
}

#[test]
#[ignore = "needs a cluster"]
fn what_cannot_be_changed_in_place_is_made_anew_unless_it_has_anothers_values() {
    let t = Test::new();
    let shipping = |bundle: Bundle, number: u8, address: Option<&str>, kind: &str| {
        let service = merged(json!({"ports": [{"port": 80}]}), json!({"clusterIP": address}));
        (bundle.ships(object("v1", "Service", "own", json!({"spec": service}))))
            .ships(object(
                "v1",
                "ConfigMap",
                "fixed",
                json!({"immutable": true, "data": {"n": number.to_string()}}),
            ))
            .ships(object("v1", "Secret", "typed", json!({"type": kind, "stringData": {"n": "1"}})))
            .ships(object(PRIORITY.api_version, "PriorityClass", &t.name, json!({"value": number})))
    };
    let v1 = shipping(t.bundle("app", "1.0.0"), 1, Some("None"), "Opaque");
    let v2 = shipping(v1.next("1.1.0"), 2, None, "example.com/two");
    let v3 = shipping(v2.next("1.2.0"), 2, None, "example.com/three");
    t.install(&v1);
    let marked = [(SERVICE, "own"), (CONFIG_MAP, "fixed")];
    for (kind, name) in marked {
        t.patch(kind, name, json!({"metadata": {"annotations": {"example.com/mine": "1"}}}));
    }

    t.offer(&[&v1, &v2]);

    t.settled(&v2);
    for (kind, name) in marked {
        assert_eq!(t.get(kind, name)["metadata"]["annotations"]["example.com/mine"], "1");
    }
    assert_ne!(t.get(SERVICE, "own")["spec"]["clusterIP"], "None");
    assert_eq!(t.get(CONFIG_MAP, "fixed")["data"]["n"], "2");
    assert_eq!(t.get(SECRET, "typed")["type"], "example.com/two");
    assert_eq!(t.get(PRIORITY, &t.name)["value"], 2);
    t.patch(SECRET, "typed", json!({"stringData": {"mine": "1"}}));
    t.offer(&[&v1, &v2, &v3]);
    t.shows(&v3, "UpgradeHeld", "DryRunFailed");
    t.delete(PRIORITY, &t.name);
}

#[test]
#[ignore = "needs a cluster"]
fn an_operators_own_dead_webhook_stops_others_but_not_its_install_or_rollback() {
    let t = Test::new();
    let settings =
        |mode: &str| object("v1", "ConfigMap", "settings", json!({"data": {"mode": mode}}));
    let v1 = t
        .bundle("app", "1.0.0")
        .ships(settings("old"))
        .deployment(json!({"strategy": {"type": "Recreate"}}));
    let rules = json!([{"apiGroups": ["", "apps"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps", "pods", "deployments", "replicasets"]}]);
    let hook = merged(
        webhook("ValidatingAdmissionWebhook", &v1, &t.crd("Widget")),
        json!({"rules": rules, "timeoutSeconds": 1}),
    );
    let v1 = v1.spec(json!({"webhookdefinitions": [hook]}));
    let v2 = v1.next("1.1.0").ships(settings("new"));
    t.install(&v1);
    let outsider = || {
        t.try_apply(object(
            "v1",
            "ConfigMap",
            "other",
            json!({"data": {"n": fastrand::u32(..).to_string()}}),
        ))
    };
    until("the webhook to be called", || outsider().is_err());
    t.crash_pods(&[&v2]);
    t.upgrade_policy(&v1, json!({"timeout": "1s"}));

    t.offer(&[&v1, &v2]);

    t.wait(SUBSCRIPTION, &v1.package, |it| {
        it.ready() && history(it).contains(&"Failed 1.1.0".into())
    });
    assert_eq!(t.get(CONFIG_MAP, "settings")["data"]["mode"], "old");
    assert_mentions(&outsider().expect_err("nothing answers"), &["failed calling webhook"]);
}
