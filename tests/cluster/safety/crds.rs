//! CRDs on their way through an upgrade.

use super::*;

const WEBHOOKS: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

#[test]
#[ignore = "needs a cluster"]
fn objects_are_rewritten_and_stored_versions_trimmed_before_a_version_goes() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.versions(&["v1alpha1"]));
    let v2 = v1.next("2.0.0").owns(widget.versions(&["v1alpha1", "v1"]));
    let v3 = v2.next("3.0.0").owns(widget.clone());
    t.install(&v1);
    let stored = ["a", "b"]
        .map(|name| t.apply(widget.versions(&["v1alpha1"]).object(name, json!({"size": 7}))));
    let crds = t.record(CRD);

    t.offer(&[&v1, &v2, &v3]);

    t.settled(&v3);
    let first =
        |holds: &dyn Fn(&Value) -> bool| crds.first(|it| it.name() == widget.name() && holds(it));
    let trimmed = first(&|it| it["status"]["storedVersions"] == json!(["v1"]));
    let dropped = first(&|it| !it["spec"]["versions"].to_string().contains("v1alpha1"));
    assert!(trimmed.revision() < dropped.revision());
    for before in stored {
        let after = t.get(widget.kind(), before.name());
        assert_eq!((after.uid(), &after["spec"]), (before.uid(), &before["spec"]));
        assert!((before.revision() + 1..trimmed.revision()).contains(&after.revision()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_outlasts_a_client_that_keeps_annotating_and_a_server_that_drops_requests() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.versions(&["v1alpha1"]));
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string").versions(&["v1alpha1", "v1"]));
    t.install(&v1);
    let plans = t.record(PLAN);
    // Its Service does not exist, so the API server answers 500 to what it matches.
    let matched = format!(
        "object.metadata.name == '{}' && !request.dryRun && request.userInfo.username.endsWith(':keelson')",
        widget.name()
    );
    t.apply(json!({
        "apiVersion": WEBHOOKS.api_version,
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": t.name},
        "webhooks": [{
            "name": "outage.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": t.name, "name": "absent"}},
            "matchConditions": [{"name": "keelson", "expression": matched}],
            "rules": [{"apiGroups": [CRD.api_version.replace("/v1", "")], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [CRD.plural]}],
        }],
    }));

    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            t.offer(&[&v1, &v2]);
            t.reports(&v1, &["failed calling webhook"]);
            t.delete(WEBHOOKS, &t.name);
            t.settled(&v2);
        });
        let mut round = 0;
        until("the upgrade to end", || {
            round += 1;
            let note =
                json!({"metadata": {"annotations": {"example.com/round": round.to_string()}}});
            t.patch(CRD, widget.name(), note);
            upgrade.is_finished()
        });
    });

    let seen = plans.through(&t.plan(&v2, "Complete"));
    assert!(seen.iter().all(|plan| plan.phase() != "Failed"));
    let crd = t.get(CRD, widget.name());
    assert!(crd["metadata"]["annotations"]["example.com/round"].exists());
    assert_eq!(crd["status"]["storedVersions"], json!(["v1"]));
}
