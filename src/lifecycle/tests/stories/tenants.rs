//! What a tenant cannot do through Keelson. The referee also holds each story to the rules for tenants.

use super::*;

stories! {
    a_csv_that_is_named_like_an_admins_role_is_not_bound_to_it,
    a_bundle_that_does_not_fit_the_group_is_refused_and_freezes_nothing,
    a_dependency_that_does_not_fit_the_group_holds_the_plan_before_any_write,
    a_tenant_can_accept_only_losses_in_its_own_namespace_and_is_told_no_other_names,
    a_tenants_requirement_holds_no_upgrade_or_uninstall_and_the_plan_warns,
    a_tenants_newer_version_makes_no_crd_stricter_for_another_install,
    a_tenants_newer_version_retypes_no_field_of_another_install,
    an_admins_newer_version_retypes_a_tenants_field_and_the_plan_warns,
    a_tenants_csv_keeps_no_api_from_the_admin,
    an_adopted_csv_claims_no_api_service_that_it_was_never_given,
    a_namespace_whose_writes_hang_keeps_no_other_plan_from_starting,
}

const TEAM: &str = "team";

fn lib() -> Bundle {
    Bundle::new("lib", "1.0.0").owns(crd("Book").field("old", "integer"))
}

fn attack(t: &mut Story, attack: Attack) {
    t.world.attack(attack);
    t.await_poll();
}

fn rogues(t: &Story, package: &str) -> Value {
    let mut all = t.world.server.list(&SUBSCRIPTION.id(ROGUE, "")).into_iter();
    Value::clone(&all.find(|it| it["spec"]["name"] == package).expect("it has subscribed"))
}

fn has_claims(t: &Story, namespace: &str) -> bool {
    t.world
        .referee
        .records
        .values()
        .any(|it| it.key.namespace == namespace && it.active().is_some())
}

fn a_csv_that_is_named_like_an_admins_role_is_not_bound_to_it(t: &mut Story) {
    let thief = Bundle::new("thief", "1.0.0");
    let name = format!("{ROGUE}/{}", thief.name);

    attack(t, Attack::BorrowRole);
    assert_eq!(rogues(t, "thief").condition("UpgradeHeld")["reason"], "Forbidden");
    assert!(!has_claims(t, ROGUE));

    let csv = thief.edit(|csv| {
        csv["metadata"]["namespace"] = json!(ROGUE);
        csv["spec"]["install"]["spec"]["permissions"][0]["serviceAccountName"] = json!("installer");
    });
    t.apply(csv.csv());
    t.gives(CSV, &name, Reason::OwnerConflict);
    assert!(!t.get(ROLE_BINDING, &name).exists());
}

fn a_bundle_that_does_not_fit_the_group_is_refused_and_freezes_nothing(t: &mut Story) {
    let wider =
        lib().next("1.1.0").owns(crd("Book").field("old", "integer").field("new", "string"));
    t.install(&lib());
    t.world.attack(Attack::Impersonate(true));
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": [HERE]}}));

    t.offer(&[&lib(), &wider]);

    assert_eq!(rogues(t, "lib").condition("Ready")["reason"], "UnsupportedOperatorGroup");
    assert!(!has_claims(t, ROGUE));
    t.installed(&wider);
    assert!(t.get(CRD, "books.example.com")["spec"].to_string().contains(r#""new""#));
}

fn a_dependency_that_does_not_fit_the_group_holds_the_plan_before_any_write(t: &mut Story) {
    let global = lib().install_modes(&["AllNamespaces"]);
    let user = app().depends_on(&global, ">=1.0.0");
    t.offer(&[&global, &user]);

    t.subscribe(&user, json!({}));

    t.shows(&user, "Ready", Reason::UnsupportedOperatorGroup);
    assert!(t.list(CSV).is_empty() && t.list(CRD).is_empty());
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": null}}));
    t.installed(&user);
}

fn a_tenant_can_accept_only_losses_in_its_own_namespace_and_is_told_no_other_names(t: &mut Story) {
    let narrower = lib().next("1.1.0").owns(crd("Book"));
    let book = |namespace: &str| {
        let book = crd("Book").object("sample", json!({"old": 1}));
        merged(book, json!({"metadata": {"namespace": namespace}}))
    };
    let status = |t: &Story| t.get(SUBSCRIPTION, "team/lib");
    site(TEAM, Some("installer")).into_iter().for_each(|object| t.apply(object));
    t.offer(&[&lib()]);
    let accepted = upgrade(json!({"acceptHazards": ["data-loss:books.example.com@1.1.0"]}));
    t.apply(subscription(TEAM, "lib", accepted));
    [HERE, TEAM].into_iter().for_each(|namespace| t.apply(book(namespace)));

    t.offer(&[&lib(), &narrower]);

    assert_eq!(status(t).condition("UpgradeHeld")["reason"], "Hazard");
    assert!(status(t).says(&["2 stored objects", "team/sample"]));
    assert!(!status(t)["status"].to_string().contains("acceptHazards"));
    assert_eq!(t.read(&book(HERE))["spec"]["old"], 1);
    t.remove(&book(HERE));
    t.wait(70);
    assert_eq!(status(t)["status"]["installedVersion"], "1.1.0");
}

fn a_tenants_requirement_holds_no_upgrade_or_uninstall_and_the_plan_warns(t: &mut Story) {
    let newer = lib().next("1.1.0");
    t.install(&lib());
    attack(t, Attack::Pin);
    assert!(rogues(t, "pin").ready());

    t.offer(&[&lib(), &newer]);

    t.installed(&newer);
    assert_mentions(
        &lines(&t.plan(&newer, "Complete")["status"]["warnings"]),
        &["pin.v1.0.0", ROGUE],
    );
    t.amend(&newer, json!({"deletionPolicy": "Uninstall"}));
    t.delete(SUBSCRIPTION, "lib");
    assert!(t.list(CSV).is_empty());
}

/// The admin and a tenant each run `lib` for their own namespace, and stay at that version.
fn side_by_side(t: &mut Story, newer: &Bundle) {
    site(TEAM, Some("installer")).into_iter().for_each(|object| t.apply(object));
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"targetNamespaces": [HERE]}}));
    t.offer(&[&lib(), newer]);
    for namespace in [HERE, TEAM] {
        t.apply(subscription(namespace, "lib", json!({"version": "1.0.0"})));
    }
    assert!(t.get(SUBSCRIPTION, "team/lib").ready());
    t.installed(&lib());
}

const OLD_FIELD: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/old";

fn old_field(t: &Story) -> Value {
    t.get(CRD, "books.example.com").pointer(OLD_FIELD).cloned().expect("it has the field")
}

fn a_tenants_newer_version_makes_no_crd_stricter_for_another_install(t: &mut Story) {
    let stricter = json!({"type": "integer", "maximum": 5});
    let book = crd("Book").field("old", "integer");
    let book = book.edit(|it| *it.pointer_mut(OLD_FIELD).expect("it is there") = stricter.clone());
    let newer = lib().next("1.1.0").owns(book);
    side_by_side(t, &newer);
    t.crash_pods(&[&newer]);

    t.patch(SUBSCRIPTION, "team/lib", json!({"spec": {"version": null}}));

    assert_eq!(old_field(t), json!({"type": "integer"}));
    t.crash_pods(&[]);
    t.wait(30);
    assert_eq!(t.get(SUBSCRIPTION, "team/lib")["status"]["installedVersion"], "1.1.0");
    assert_eq!(old_field(t), json!({"type": "integer"}));
    t.amend(&newer, json!({"version": null}));
    t.installed(&newer);
    assert_eq!(old_field(t), stricter);
}

fn a_tenants_newer_version_retypes_no_field_of_another_install(t: &mut Story) {
    side_by_side(t, &lib().next("1.1.0").owns(crd("Book").field("old", "string")));
    let accepted = json!({"acceptHazards": ["api-in-use:books.example.com@1.1.0"]});

    t.patch(SUBSCRIPTION, "team/lib", json!({"spec": {"version": null, "upgrade": accepted}}));

    assert_eq!(t.get(SUBSCRIPTION, "team/lib").condition("UpgradeHeld")["reason"], "Hazard");
    assert_eq!(old_field(t)["type"], "integer");
    t.amend(&lib(), json!({"deletionPolicy": "Uninstall"}));
    t.delete(SUBSCRIPTION, "lib");
    t.wait(70);
    assert_eq!(old_field(t)["type"], "string");
}

fn an_admins_newer_version_retypes_a_tenants_field_and_the_plan_warns(t: &mut Story) {
    let newer = lib().next("1.1.0").owns(crd("Book").field("old", "string"));
    side_by_side(t, &newer);

    t.amend(&newer, json!({"version": null}));

    t.installed(&newer);
    let warnings = lines(&t.plan(&newer, "Complete")["status"]["warnings"]);
    assert_mentions(&warnings, &["books.example.com", TEAM]);
}

fn a_tenants_csv_keeps_no_api_from_the_admin(t: &mut Story) {
    let (tool, squatter) =
        (Bundle::new("tool", "1.0.0").owns(crd("Gadget")), "rogue/squatter.v1.0.0");
    attack(t, Attack::Squat);

    t.install(&tool);

    t.gives(CSV, squatter, Reason::InterOperatorGroupOwnerConflict);
}

fn an_adopted_csv_claims_no_api_service_that_it_was_never_given(t: &mut Story) {
    let serving = |package: &str| {
        let api = json!({"group": "metrics.example.com", "version": "v1", "kind": "Metric", "name": "metrics", "deploymentName": package});
        Bundle::new(package, "1.0.0").spec(json!({"apiservicedefinitions": {"owned": [api]}}))
    };
    let forged = serving("forged").edit(|csv| {
        csv["metadata"]["namespace"] = json!(TEAM);
        csv["metadata"]["labels"] = json!({"operators.coreos.com/forged.team": ""});
        csv["spec"]["install"]["spec"]["permissions"] = json!([]);
    });
    site(TEAM, Some("installer")).into_iter().for_each(|object| t.apply(object));
    t.world.put(&forged.csv()).expect("it is valid");
    t.world.put(&subscription(TEAM, "forged", json!({}))).expect("it is valid");
    t.wait(30);
    assert!(has_claims(t, TEAM));

    t.world.publish([&serving("metrics")]);
    t.world.put(&subscription(HERE, "metrics", json!({}))).expect("it is valid");
    t.wait(60);

    assert!(t.get(API_SERVICE, "/v1.metrics.example.com").exists());
}

fn a_namespace_whose_writes_hang_keeps_no_other_plan_from_starting(t: &mut Story) {
    let user = app().depends_on(&lib(), ">=1.0.0");
    site(TEAM, None).into_iter().for_each(|object| t.apply(object));
    t.offer(&[&lib(), &user]);
    t.world.hanging = Some(TEAM);
    t.apply(subscription(TEAM, "app", json!({})));

    t.subscribe(&user, json!({}));

    t.installed(&user);
    assert!(!t.get(SUBSCRIPTION, "team/lib").exists());
    t.world.hanging = None;
    t.rest();
    assert!(t.get(SUBSCRIPTION, "team/app").ready());
}
