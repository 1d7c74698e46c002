//! CSVs that are applied with no Subscription.

use super::*;

/// Makes an account for the bundle's operator, with the permissions that it asks for.
fn grant(place: &Namespace, bundle: &Bundle) {
    let name = &bundle.package;
    let rules = &bundle.csv()["spec"]["install"]["spec"]["permissions"][0]["rules"];
    place.apply(object("ServiceAccount", name, json!({})));
    place.apply(object("Role", name, json!({"rules": rules})));
    place.apply(binding("Role", name, &place.name, name));
}

#[test]
#[ignore = "needs a cluster"]
fn it_runs_once_its_crd_and_permissions_exist_and_goes_when_deleted() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone());

    t.apply(app.csv());
    let waiting = csv_with_reason(&t, &app, "RequirementsNotMet");
    assert_eq!(waiting.phase(), "Pending");
    assert_mentions(&waiting.messages(), &[widget.name(), "ServiceAccount"]);
    assert_eq!(waiting["status"]["requirementStatus"][0]["status"], "NotPresent");
    t.apply(widget.0.clone());
    t.apply(object("ServiceAccount", &app.package, json!({})));
    t.wait(CSV, &app.name, |csv| csv["status"]["message"].text().contains("configmaps"));
    assert!(t.list(DEPLOYMENT).is_empty() && t.list(ROLE).is_empty());
    grant(&t, &app);

    let csv = t.succeeded(&app);
    assert_eq!(csv["metadata"]["annotations"]["olm.operatorGroup"], "group");
    let view = format!("{}-v1-view", widget.name());
    assert!(t.get(CLUSTER_ROLE, &view).exists());
    t.delete(CSV, &app.name);
    t.gone(CSV, &app.name);
    t.gone(DEPLOYMENT, &app.package);
    assert!(t.get(CRD, widget.name()).exists() && t.get(ROLE, &app.package).exists());
}

#[test]
#[ignore = "needs a cluster"]
fn one_that_replaces_another_takes_its_deployment_once_that_is_upgradeable() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    grant(&t, &v1);
    t.apply(v1.csv());
    t.succeeded(&v1);
    let uid = t.get(DEPLOYMENT, &v1.package).uid().to_owned();
    let busy = json!([{"type": "Upgradeable", "status": "False", "reason": "Busy", "message": "migrating"}]);
    t.patch(CONDITION, &v1.name, json!({"spec": {"conditions": busy}}));
    t.wait(CONDITION, &v1.name, |it| it.condition("Upgradeable").exists());

    t.apply(v2.csv());
    csv_with_reason(&t, &v2, "OperatorConditionNotUpgradeable");
    csv_with_reason(&t, &v1, "BeingReplaced");
    t.patch(CONDITION, &v1.name, json!({"spec": {"conditions": null}}));

    t.succeeded(&v2);
    t.gone(CSV, &v1.name);
    let deployment = t.get(DEPLOYMENT, &v1.package);
    assert!(deployment.runs(&v2) && deployment.uid() == uid);
}

#[test]
#[ignore = "needs a cluster"]
fn a_later_subscription_adopts_it_and_upgrades_it() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    grant(&t, &v1);
    t.apply(v1.csv());
    t.succeeded(&v1);
    let before = t.get(DEPLOYMENT, &v1.package);

    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"installPlanApproval": "Manual"}));
    t.installed(&v1);
    assert_eq!(template(&t.get(DEPLOYMENT, &v1.package)), template(&before));

    t.approve(&v2);
    t.installed(&v2);
    t.gone(CSV, &v1.name);
}

#[test]
#[ignore = "needs a cluster"]
fn an_edit_to_an_installed_csv_gains_no_permission() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);

    let greedy = app.permits(rule("", "secrets", &["get"])).csv();
    t.patch(CSV, &app.name, json!({"spec": greedy["spec"]}));

    assert_mentions(&csv_with_reason(&t, &app, "RequirementsNotMet").messages(), &["secrets"]);
    assert!(!may(&t, &app.package, "get secrets"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_second_owner_of_an_api_fails_until_the_first_is_gone() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let [first, second] = ["first", "second"].map(|it| t.bundle(it, "1.0.0").owns(widget.clone()));
    t.install(&first);
    let other = t.namespace("other");
    other.operator_group(&[&t.name]);

    for (place, reason) in [(&*t, "OwnerConflict"), (&other, "InterOperatorGroupOwnerConflict")] {
        grant(place, &second);
        place.apply(second.csv());
        assert_eq!(csv_with_reason(place, &second, reason).phase(), "Failed");
        assert!(!place.get(DEPLOYMENT, &second.package).exists());
    }
    t.installed(&first);

    t.delete(CSV, &second.name);
    uninstall(&t, &first);
    other.succeeded(&second);
}

#[test]
#[ignore = "needs a cluster"]
fn it_cannot_own_an_api_of_keelsons() {
    let t = Test::new();
    let name = format!("{}.operators.coreos.com", t.id);
    let api = json!({"name": name, "version": "v1", "kind": "Plan"});
    let app = t.bundle("app", "1.0.0").spec(json!({"customresourcedefinitions": {"owned": [api]}}));
    grant(&t, &app);

    t.apply(app.csv());

    let refused = t.wait(CSV, &app.name, |csv| csv.phase() == "Failed");
    assert_mentions(&refused.messages(), &["operators.coreos.com"]);
    assert!(!t.get(CLUSTER_ROLE, &format!("{name}-v1-edit")).exists());
}
