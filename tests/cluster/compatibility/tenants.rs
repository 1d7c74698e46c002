//! Installing as the ServiceAccount of a scoped OperatorGroup.

use super::*;

const ACCOUNT: &str = "installer";

fn scope(t: &Test) {
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"serviceAccountName": ACCOUNT}}));
}

/// Gives the account every right, but only in its own namespace.
fn make_local_admin(t: &Test) {
    t.apply(object("ServiceAccount", ACCOUNT, json!({})));
    t.apply(object("Role", ACCOUNT, json!({"rules": [rule("*", "*", &["*"])]})));
    t.apply(binding("Role", ACCOUNT, &t.name, ACCOUNT));
}

/// Applies the roles and bindings that a refusal lists, as the manual says to, and gives their text.
fn apply_grants(t: &Test, refused: &Value) -> String {
    let message = refused.condition("UpgradeHeld")["message"].text();
    let (_, grants) = message.split_once('\n').expect("they follow the first line");
    t.kubectl("apply --filename -").run_with(grants);
    grants.into()
}

#[test]
#[ignore = "needs a cluster"]
fn permissions_that_are_too_many_for_one_message_are_listed_in_whole_roles() {
    let t = Test::new();
    scope(&t);
    make_local_admin(&t);
    let app = (0..60).fold(t.bundle("app", "1.0.0"), |app, index| {
        app.permits_everywhere(rule("example.com", &format!("widgets{index}"), &["get"]))
    });
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));

    apply_grants(&t, &t.reports(&app, &["lacks permissions", "the rest is listed"]));
    apply_grants(&t, &t.reports(&app, &["lacks permissions", "widgets59"]));

    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn a_refusal_lists_the_missing_roles_and_with_just_those_the_install_goes_through() {
    let t = Test::new();
    scope(&t);
    let widget = t.crd("Widget");
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"part-of": t.id}}]});
    let gatherer =
        object("ClusterRole", &t.unique("gatherer"), json!({"aggregationRule": selectors}));
    let app = t.bundle("app", "1.0.0").owns(widget.clone()).ships(gatherer);
    let app = app.permits_everywhere(rule("", "nodes", &["list"]));
    let global = t.cluster.namespace("olm");
    let catalog = global.catalog(&t.unique("global"));
    catalog.offer(&[&app]);
    t.subscribe(&app, catalog.source(json!({"deletionPolicy": "Uninstall"})));
    t.reports(&app, &[ACCOUNT, "does not exist"]);
    t.wait(OPERATOR_GROUP, "group", |it| it.is("OperatorGroupServiceAccount"));
    t.apply(object("ServiceAccount", ACCOUNT, json!({})));

    let refused = t.reports(&app, &["lacks permissions", "deployments", "nodes"]);
    assert_eq!(t.installing_writes(), []);
    assert!(!apply_grants(&t, &refused).contains("customresourcedefinitions"));
    assert!(!may(&t, ACCOUNT, "patch clusterrolebindings/cluster-admin"));

    t.installed(&app);
    assert!(t.get(CRD, widget.name()).is("Established"));
    assert_eq!(t.plan(&app, "Complete")["status"]["attenuatedServiceAccountRef"]["name"], ACCOUNT);

    // Removal needs neither the catalog nor the account.
    global.delete(CATALOG_SOURCE, &catalog.name);
    t.delete(SERVICE_ACCOUNT, ACCOUNT);
    t.delete(SUBSCRIPTION, &app.package);
    t.gone(SUBSCRIPTION, &app.package);
    assert!(t.list(CSV).is_empty() && t.list(DEPLOYMENT).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn a_tenants_own_catalog_gets_nothing_that_the_account_could_not_do_itself() {
    let t = Test::new();
    scope(&t);
    make_local_admin(&t);
    let name = t.unique("victim");
    let victim = t.apply(object("ClusterRole", &name, json!({})));
    let plain = t.bundle("plain", "1.0.0");
    let refused = [
        (t.bundle("crd", "1.0.0").owns(t.crd("Widget")), "customresourcedefinitions"),
        (t.bundle("reader", "1.0.0").permits_everywhere(rule("", "secrets", &["get"])), "secrets"),
        (
            t.bundle("thief", "1.0.0").ships(object(
                "ClusterRole",
                &name,
                json!({"rules": [rule("", "pods", &["get"])]}),
            )),
            "clusterroles",
        ),
    ];
    t.offer(&[&plain, &refused[0].0, &refused[1].0, &refused[2].0]);

    for (bundle, lacking) in &refused {
        t.subscribe(bundle, json!({}));
        t.reports(bundle, &["lacks permissions", lacking]);
    }
    assert_eq!(t.installing_writes(), []);
    assert_eq!(t.get(CLUSTER_ROLE, &name).revision(), victim.revision());
    t.delete(CLUSTER_ROLE, &name);

    t.subscribe(&plain, json!({}));
    t.installed(&plain);
}

#[test]
#[ignore = "needs a cluster"]
fn a_tenants_purge_deletes_nothing_that_its_account_could_not() {
    let t = Test::new();
    let (other, widget) = (t.namespace("other"), t.crd("Widget"));
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    let global = t.cluster.namespace("olm");
    let catalog = global.catalog(&t.unique("global"));
    scope(&t);
    make_local_admin(&t);
    catalog.offer(&[&app]);
    t.subscribe(&app, catalog.source(json!({"deletionPolicy": "Purge"})));
    t.installed(&app);
    global.delete(CATALOG_SOURCE, &catalog.name);
    other.apply(widget.object("theirs", json!({})));

    t.delete(SUBSCRIPTION, &app.package);
    let asking = t.reports(&app, &["To confirm"]).messages();
    let (_, command) = asking.split_once("kubectl ").expect("it gives the command");
    t.kubectl(command.split_once(". To keep").expect("it gives the way out").0).run();

    let refused = t.reports(&app, &["may not delete 1", "forbidden", ACCOUNT]);
    assert!(!asking.contains("theirs") && !refused.says(&["theirs"]));
    assert!(other.get(widget.kind(), "theirs").exists() && t.get(CRD, widget.name()).exists());
    t.amend(&app, json!({"deletionPolicy": "Uninstall"}));
    t.gone(SUBSCRIPTION, &app.package);
}

#[test]
#[ignore = "needs a cluster"]
fn a_csv_that_is_named_like_an_admins_role_gains_none_of_its_rights() {
    let t = Test::new();
    scope(&t);
    t.apply(object("ServiceAccount", ACCOUNT, json!({})));
    let app = t.bundle("app", "1.0.0").edit(|csv| {
        let permissions = json!([{"serviceAccountName": ACCOUNT, "rules": []}]);
        csv["spec"]["install"]["spec"]["permissions"] = permissions;
    });
    let role =
        t.apply(object("Role", &app.name, json!({"rules": [rule("", "secrets", &["get"])]})));
    t.offer(&[&app]);

    t.subscribe(&app, json!({}));
    t.reports(&app, &[&format!("Role {}/{}", t.name, app.name), "cannot take it over"]);
    t.apply(app.csv());

    t.wait(CONDITION, &app.name, Object::exists);
    t.wait(CSV, &app.name, |csv| csv.says(&["forbidden"]));
    assert!(!t.get(ROLE_BINDING, &app.name).exists() && !may(&t, ACCOUNT, "get secrets"));
    assert_eq!(t.get(ROLE, &app.name).revision(), role.revision());
}

#[test]
#[ignore = "needs a cluster"]
fn a_tenants_edit_to_its_csv_is_carried_out_as_the_account() {
    let t = Test::new();
    scope(&t);
    make_local_admin(&t);
    let app = t.bundle("app", "1.0.0");
    t.install(&app);

    let hook = webhook("ValidatingAdmissionWebhook", &app, &t.crd("Widget"));
    t.patch(CSV, &app.name, json!({"spec": {"webhookdefinitions": [hook]}}));

    assert_mentions(
        &csv_with_reason(&t, &app, "InstallComponentFailed").messages(),
        &[ACCOUNT, "forbidden"],
    );
    assert!(t.select(VALIDATING, &format!("olm.owner={}", app.name)).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn another_namespaces_catalog_and_secrets_are_out_of_reach() {
    let t = Test::new();
    let other = t.namespace("other");
    let app = t.bundle("app", "1.0.0");
    other.offer(&[&app]);
    other.apply(object("Secret", "login", json!({"stringData": {".dockerconfigjson": "{}"}})));

    t.subscribe(&app, other.main_catalog().source(json!({})));
    t.main_catalog().create(json!({"secrets": ["login"]}));

    assert!(!t.reports(&app, &["sourceNamespace"]).is("Ready"));
    t.wait(CATALOG_SOURCE, "main", |it| it.says(&[&format!("{}/login does not exist", t.name)]));
}

#[test]
#[ignore = "needs a cluster"]
fn the_stock_admin_role_reads_but_cannot_write_what_installs_operators() {
    let t = Test::new();
    t.kubectl(&format!(
        "create rolebinding admin --clusterrole admin --serviceaccount {}:admin",
        t.name
    ))
    .run();

    until("reading to be allowed", || may(&t, "admin", "list subscriptions"));
    for kind in [SUBSCRIPTION, PLAN, CSV, CATALOG_SOURCE, OPERATOR_GROUP] {
        for verb in ["create", "patch"] {
            assert!(!may(&t, "admin", &format!("{verb} {}", kind.plural)));
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_account_can_be_made_mandatory_outside_trusted_namespaces() {
    let t = Test::private(&["--require-service-account", "--trusted-namespace", "operators"]);
    let (app, by_hand) = (t.bundle("app", "1.0.0"), t.bundle("by-hand", "1.0.0"));
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));
    t.apply(by_hand.csv());
    t.reports(&app, &["spec.serviceAccountName"]);
    csv_with_reason(&t, &by_hand, "ServiceAccountRequired");
    assert!(t.list(DEPLOYMENT).is_empty());

    t.cluster.namespace("operators").install(&app);

    scope(&t);
    make_local_admin(&t);
    t.installed(&app);
}
