//! `Subscription.spec.config`, and the OperatorCondition by which an operator holds an upgrade.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn every_field_of_the_config_reaches_the_deployment_and_leaves_it_again() {
    let t = Test::new();
    let app =
        t.bundle("app", "1.0.0").container(json!({"env": [{"name": "LEVEL", "value": "info"}]}));
    t.install(&app);
    let plain = t.get(DEPLOYMENT, &app.package);
    let term = json!({"topologyKey": "kubernetes.io/hostname"});
    let config = json!({
        "env": [{"name": "LEVEL", "value": "debug"}],
        "envFrom": [{"configMapRef": {"name": "extra", "optional": true}}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "resources": {"limits": {"memory": "64Mi"}},
        "nodeSelector": {"pool": "infra"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "annotations": {"team": "a"},
        "selector": {"matchLabels": {"un": "used"}},
    });

    t.amend(&app, json!({"config": config}));
    t.installed(&app);
    let deployment = t.get(DEPLOYMENT, &app.package);
    let condition = json!({"name": "OPERATOR_CONDITION_NAME", "value": app.name});
    assert_eq!(deployment.container()["env"], json!([config["env"][0], condition]));
    for field in ["envFrom", "volumeMounts", "resources"] {
        assert_eq!(deployment.container()[field], config[field]);
    }
    for field in ["volumes", "tolerations", "nodeSelector", "affinity"] {
        assert_eq!(template(&deployment)["spec"][field], config[field]);
    }
    for holder in [&deployment, template(&deployment)] {
        assert_eq!(holder["metadata"]["annotations"]["team"], "a");
    }

    t.amend(&app, json!({"config": null}));
    t.installed(&app);
    assert_eq!(template(&t.get(DEPLOYMENT, &app.package)), template(&plain));
}

#[test]
#[ignore = "needs a cluster"]
fn an_operator_that_is_not_upgradeable_holds_the_whole_plan_until_overridden() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string"));
    t.install(&v1);
    let upgradeable = |status| json!([{"type": "Upgradeable", "status": status, "reason": "Migrating", "message": "half way", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
    let patch = json!({"spec": {"conditions": upgradeable("False")}}).to_string();
    let account = format!("system:serviceaccount:{}:{}", t.name, v1.package);
    let as_operator =
        format!("patch operatorcondition {} --type merge --as {account} --patch", v1.name);
    t.kubectl(&as_operator).arg(patch).run();
    t.wait(CONDITION, &v1.name, |it| {
        it.condition("Upgradeable")["observedGeneration"] == it["metadata"]["generation"]
    });
    let definition = t.get(CRD, widget.name());

    t.offer(&[&v1, &v2]);
    assert!(t.reports(&v1, &["Upgradeable", "half way"]).is("Ready"));
    assert_eq!(t.get(CRD, widget.name()).revision(), definition.revision());
    assert!(!t.get(CSV, &v2.name).exists());

    t.patch(CONDITION, &v1.name, json!({"spec": {"overrides": upgradeable("True")}}));
    t.installed(&v2);
    t.gone(CONDITION, &v1.name);
}
