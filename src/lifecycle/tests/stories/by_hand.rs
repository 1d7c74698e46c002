//! CSVs that no Subscription has brought.

use super::*;

stories! {
    a_csv_runs_once_its_crd_exists_and_is_adopted_without_a_restart,
    one_that_replaces_an_installed_csv_takes_over_and_is_adopted_in_turn,
    the_last_of_a_chain_takes_over_from_all_before_it,
    the_first_owner_of_an_api_keeps_it,
    each_fault_in_a_csv_has_its_reason,
    a_plan_that_keelson_did_not_make_is_void,
    its_own_roles_are_extended_only_where_admins_alone_write_csvs,
}

/// `bundle`'s CSV, asking for no permission.
fn by_hand(bundle: &Bundle, namespace: &str) -> Value {
    let mut csv = merged(bundle.csv(), json!({"metadata": {"namespace": namespace}}));
    csv["spec"]["install"]["spec"]["permissions"] = json!([]);
    csv
}

fn a_csv_runs_once_its_crd_exists_and_is_adopted_without_a_restart(t: &mut Story) {
    let owner = app().owns(crd("Widget"));
    t.apply(by_hand(&owner, HERE));
    t.gives(CSV, &owner.name, Reason::RequirementsNotMet);
    t.apply(crd("Widget").0);
    t.gives(CSV, &owner.name, Reason::InstallSucceeded);
    let before = t.get(DEPLOYMENT, "app");

    t.install(&owner);

    assert_eq!(t.history(&owner), ["Adopted 1.0.0"]);
    assert_eq!(t.get(DEPLOYMENT, "app")["spec"], before["spec"]);
}

fn one_that_replaces_an_installed_csv_takes_over_and_is_adopted_in_turn(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);

    let marked = json!({"metadata": {"labels": {"operators.coreos.com/app.ops": ""}}});
    t.apply(merged(by_hand(&v2, HERE), marked));

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Adopted 1.1.0"]);
    t.installed(&v2);
    assert!(!t.get(CSV, &v1.name).exists());
}

fn the_last_of_a_chain_takes_over_from_all_before_it(t: &mut Story) {
    let v1 = app().owns(crd("Widget"));
    let v2 = v1.next("1.1.0");
    let v3 = v2.next("1.2.0");
    t.apply(crd("Widget").0);
    t.apply(by_hand(&v1, HERE));

    [&v3, &v2].into_iter().for_each(|it| drop(t.world.put(&by_hand(it, HERE))));
    // Their user has asked for them to be replaced.
    t.world.referee.users_objects.retain(|id| ![&v1.name, &v2.name].contains(&&id.name));
    t.rest();

    t.gives(CSV, &v3.name, Reason::InstallSucceeded);
    assert_eq!(Vec::from_iter(t.list(CSV).iter().map(Object::name)), [&v3.name]);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], v3.images()[0]);
}

fn the_first_owner_of_an_api_keeps_it(t: &mut Story) {
    let [first, second] =
        ["first", "second"].map(|it| Bundle::new(it, "1.0.0").owns(crd("Widget")));
    let elsewhere = format!("other/{}", second.name);
    site("other", None).into_iter().for_each(|object| t.apply(object));
    t.apply(crd("Widget").0);
    t.apply(by_hand(&first, HERE));
    t.apply(by_hand(&second, HERE));
    t.apply(by_hand(&second, "other"));
    t.gives(CSV, &second.name, Reason::OwnerConflict);
    assert_eq!(t.get(CSV, &second.name)["status"]["requirementStatus"][0]["status"], "Present");
    t.gives(CSV, &elsewhere, Reason::InstallSucceeded);

    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": [HERE, "other"]}}));
    t.gives(CSV, &elsewhere, Reason::InterOperatorGroupOwnerConflict);

    t.delete(CSV, &second.name);
    t.delete(CSV, &first.name);
    t.gives(CSV, &elsewhere, Reason::InstallSucceeded);
}

fn each_fault_in_a_csv_has_its_reason(t: &mut Story) {
    let hook = json!({
        "type": "ValidatingAdmissionWebhook",
        "generateName": "all.example.com",
        "deploymentName": "app",
        "rules": [{"apiGroups": ["*"], "resources": ["*"]}],
    });
    for (faulty, reason) in [
        (app().spec(json!({"install": {"strategy": "helm"}})), Reason::InvalidInstallStrategy),
        (app().install_modes(&["OwnNamespace", "OwnNamespace"]), Reason::InvalidInstallModes),
        (app().spec(json!({"webhookdefinitions": [hook]})), Reason::InvalidWebhookDescription),
    ] {
        t.apply(by_hand(&faulty, HERE));
        t.gives(CSV, &faulty.name, reason);
        assert!(t.list(DEPLOYMENT).is_empty());
    }
}

fn a_plan_that_keelson_did_not_make_is_void(t: &mut Story) {
    t.offer(&[&app()]);

    let spec = json!({"clusterServiceVersionNames": [app().name], "approved": true});
    t.apply(object(INSTALL_PLAN, HERE, "forged", json!({"spec": spec})));

    t.plan(&app(), "Failed");
    assert!(t.list(CSV).is_empty());
}

fn its_own_roles_are_extended_only_where_admins_alone_write_csvs(t: &mut Story) {
    let bind = |t: &mut Story, name: &str, rule: Value, labels: Value| {
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": HERE}]);
        let binding = json!({"roleRef": {"kind": "Role", "name": name}, "subjects": subjects});
        for (kind, rest) in [
            (SERVICE_ACCOUNT, json!({})),
            (ROLE, json!({"rules": [rule]})),
            (ROLE_BINDING, binding),
        ] {
            t.apply(object(
                kind,
                HERE,
                name,
                merged(rest, json!({"metadata": {"labels": labels}})),
            ));
        }
    };
    let owned =
        json!({"olm.owner": app().name, "olm.owner.kind": CSV.1, "olm.owner.namespace": HERE});
    let extended = |t: &Story| t.get(CLUSTER_ROLE, "/app")["rules"].take();
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": null}}));
    bind(t, "app", rule("", "configmaps", &["get", "delete"]), owned);
    bind(t, "deployer", rule("operators.coreos.com", "*", &["patch"]), json!({}));

    t.apply(merged(app().csv(), json!({"metadata": {"namespace": HERE}})));

    t.gives(CSV, &app().name, Reason::RequirementsNotMet);
    assert_eq!(extended(t), Value::Null);
    t.delete(ROLE_BINDING, "deployer");
    t.wait(60);
    t.gives(CSV, &app().name, Reason::InstallSucceeded);
    let watching = rule("", "namespaces", &["get", "list", "watch"]);
    assert_eq!(extended(t), json!([rule("", "configmaps", &["get"]), watching]));
    assert_eq!(t.get(CLUSTER_ROLE_BINDING, "app")["subjects"][0]["name"], "app");

    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": [HERE]}}));
    assert_eq!((extended(t), t.get(ROLE, "app").exists()), (Value::Null, true));
}
