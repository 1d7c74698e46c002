//! The fields that Keelson adds to `spec.config`.

use super::*;

const ROLE_ARN: &str = "eks.amazonaws.com/role-arn";

#[test]
#[ignore = "needs a cluster"]
fn an_iam_role_is_on_the_account_before_the_first_pod_and_a_change_rolls_the_pods() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let role = |arn: &str| json!({"config": {"serviceAccountAnnotations": {ROLE_ARN: arn}}});
    let (accounts, pods) = (t.record(SERVICE_ACCOUNT), t.record(POD));
    let annotated = |arn: &str| accounts.first(|it| it["metadata"]["annotations"][ROLE_ARN] == arn);
    t.offer(&[&app]);

    t.subscribe(&app, role("first"));
    t.installed(&app);
    let first = pods.first(Object::exists);
    assert!(annotated("first").revision() < first.revision());

    t.amend(&app, role("second"));
    let second = pods.first(|it| it.uid() != first.uid());
    assert!(annotated("second").revision() < second.revision());
}

#[test]
#[ignore = "needs a cluster"]
fn config_maps_and_pull_secrets_come_change_and_go_with_the_config() {
    let t = Test::new();
    let app = t
        .bundle("app", "1.0.0")
        .container(json!({"envFrom": [{"configMapRef": {"name": "required"}}]}));
    let config = |region: &str| {
        json!({"config": {
            "configMaps": [{"data": {"REGION": region}}, {"name": "extra", "data": {"key": "value"}}],
            "imagePullSecrets": [{"name": "login"}],
        }})
    };
    t.offer(&[&app]);

    t.subscribe(&app, config("north"));
    t.installed(&app);
    let pod = t.find(POD, Object::exists);
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "login"}]));
    assert_eq!(t.get(CONFIG_MAP, "required")["data"], json!({"REGION": "north"}));
    assert_eq!(t.get(CONFIG_MAP, "extra")["data"], json!({"key": "value"}));

    t.amend(&app, config("south"));
    t.find(POD, |it| it.uid() != pod.uid());
    assert_eq!(t.get(CONFIG_MAP, "required")["data"], json!({"REGION": "south"}));

    t.amend(&app, json!({"config": {"configMaps": [{"data": {"REGION": "south"}}]}}));
    t.gone(CONFIG_MAP, "extra");
}

#[test]
#[ignore = "needs a cluster"]
fn patches_change_only_their_target_survive_an_upgrade_and_revert_cleanly() {
    let t = Test::new();
    let memory = |amount: &str| json!({"limits": {"memory": amount}});
    let containers = json!([
        {"name": "operator", "args": ["--own"], "resources": memory("64Mi")},
        {"name": "proxy", "image": "registry.example/proxy:1", "resources": memory("32Mi")},
    ]);
    let v1 = t
        .bundle("app", "1.0.0")
        .deployment(json!({"template": {"spec": {"containers": containers}}}))
        .at("1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let spec = || t.get(DEPLOYMENT, &v1.package)["spec"].clone();
    let containers = |spec: &Value| spec["template"]["spec"]["containers"].items().to_vec();
    let original = containers(&spec());

    t.amend(&v1, json!({"config": {"patches": [
        {"deployment": v1.package, "merge": {"replicas": 2}},
        {"container": "operator", "merge": {"resources": memory("128Mi")}, "appendArgs": ["--extra"]},
        {"container": "misspelt", "appendArgs": ["--lost"]},
    ]}}));
    t.reports(&v1, &["container misspelt", "matches nothing"]);
    assert_eq!(containers(&spec())[1], original[1]);
    t.offer(&[&v1, &v2]);
    t.settled(&v2);
    let patched = spec();
    assert_eq!(patched["replicas"], 2);
    assert_eq!(containers(&patched)[0]["args"], json!(["--own", "--extra"]));
    assert_eq!(containers(&patched)[0]["resources"], memory("128Mi"));

    t.amend(&v1, json!({"config": null}));
    assert!(!t.settled(&v2).is("Warning"));
    let reverted = spec();
    assert_eq!(reverted["replicas"], 1);
    for field in ["args", "resources"] {
        assert_eq!(containers(&reverted)[0][field], original[0][field]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_change_of_config_that_takes_away_what_the_pods_need_is_held_and_no_upgrade_brings_it() {
    let t = Test::new();
    let reading =
        json!({"envFrom": [{"configMapRef": {"name": "required"}}], "args": ["$(REGION)"]});
    let v1 = t.bundle("app", "1.0.0").container(reading);
    let v2 = v1.next("1.1.0");
    let providing = |data: Value| json!({"config": {"configMaps": [{"data": data}]}});
    t.offer(&[&v1]);
    t.subscribe(&v1, providing(json!({"REGION": "north"})));
    t.installed(&v1);
    let pod = t.find(POD, Object::exists);

    t.amend(&v1, providing(json!({"OTHER": ""})));
    assert!(t.shows(&v1, "Ready", "ConfigHeld").says(&["missing-config:variable/REGION@1.0.0"]));
    let bare = [t.subscription(&v1, json!({}))];
    let failure = review(&t, &bare, &[]).expect_err("there is a hazard");
    assert_mentions(&failure, &["missing-config:configmap/required@1.0.0", "takes away"]);
    t.amend(&v1, json!({"config": null}));
    t.offer(&[&v1, &v2]);

    assert!(t.shows(&v1, "UpgradeHeld", "ConfigHeld").says(&["configmap/required@1.0.0"]));
    let status = t.cluster.keelson().args(["status", "-n", &t.name, &v1.package]).attempt();
    assert_mentions(&status.expect_err("it waits"), &["Resolution", "takes away"]);
    assert_eq!(t.get(CONFIG_MAP, "required")["data"], json!({"REGION": "north"}));
    assert_eq!(t.find(POD, Object::exists).uid(), pod.uid());
    let accepted =
        ["configmap/required", "variable/REGION"].map(|it| format!("missing-config:{it}@1.0.0"));
    t.amend(&v1, json!({"version": "1.0.0", "upgrade": {"acceptHazards": accepted}}));
    t.gone(CONFIG_MAP, "required");
}

#[test]
#[ignore = "needs a cluster"]
fn an_account_that_was_there_before_keeps_its_role_unasked_and_outlives_the_operator() {
    let t = Test::new();
    let account = |secret: &str| {
        let metadata = json!({"name": t.unique("app")});
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": [{"name": secret}]})
    };
    let app = t.bundle("app", "1.0.0").ships(account("theirs"));
    let made =
        t.apply(merged(account("mine"), json!({"metadata": {"annotations": {ROLE_ARN: "mine"}}})));
    t.offer(&[&app]);

    let config = json!({"serviceAccountAnnotations": {ROLE_ARN: "other"}});
    t.subscribe(&app, json!({"config": config, "deletionPolicy": "Uninstall"}));
    assert_mentions(t.hazards(&app)[0]["message"].text(), &[ROLE_ARN, "mine"]);
    t.amend(&app, json!({"config": null}));
    t.installed(&app);
    assert!(!t.get(SERVICE_ACCOUNT, &app.package)["metadata"]["ownerReferences"].exists());
    t.delete(SUBSCRIPTION, &app.package);
    t.gone(SUBSCRIPTION, &app.package);

    let left = t.get(SERVICE_ACCOUNT, &app.package);
    assert_eq!((left.uid(), &left["imagePullSecrets"]), (made.uid(), &made["imagePullSecrets"]));
    assert_eq!(left["metadata"]["annotations"], made["metadata"]["annotations"]);
    assert!(!left["metadata"]["labels"].exists(), "{left}");
}
