//! OperatorGroups, and the tenants that they make.

use super::*;

stories! {
    a_first_install_that_its_group_turns_away_blocks_no_other,
    namespaces_that_a_selector_finds_are_marked,
    a_subscription_waits_for_exactly_one_operator_group,
    a_group_that_does_not_fit_fails_the_csv_until_it_is_mended,
    a_tenant_installs_only_what_its_account_could,
    a_static_group_admits_only_its_apis,
    copies_for_all_namespaces_are_made_only_on_request,
}

fn group(t: &mut Story, spec: Value) {
    t.apply(object(OPERATOR_GROUP, HERE, "group", json!({"spec": spec})));
}

fn a_subscription_waits_for_exactly_one_operator_group(t: &mut Story) {
    t.delete(OPERATOR_GROUP, "group");
    t.offer(&[&app()]);

    t.subscribe(&app(), json!({}));
    t.shows(&app(), "Ready", Reason::NoOperatorGroup);
    t.world.put(&object(OPERATOR_GROUP, HERE, "second", json!({"spec": {}}))).expect("it is valid");
    group(t, json!({}));
    t.shows(&app(), "Ready", Reason::TooManyOperatorGroups);
    t.gives(OPERATOR_GROUP, "group", Reason::MultipleOperatorGroupsFound);
    assert!(t.list(CSV).is_empty());

    t.delete(OPERATOR_GROUP, "second");
    t.installed(&app());
}

fn a_group_that_does_not_fit_fails_the_csv_until_it_is_mended(t: &mut Story) {
    let local = app().install_modes(&["OwnNamespace"]);
    t.install(&local);

    group(t, json!({}));
    t.gives(CSV, &local.name, Reason::UnsupportedOperatorGroup);
    group(t, json!({"selector": {"matchLabels": {"team": "a"}}}));
    t.gives(CSV, &local.name, Reason::NoTargetNamespaces);

    t.patch(NAMESPACE, HERE, json!({"metadata": {"labels": {"team": "a"}}}));
    t.installed(&local);
}

fn a_tenant_installs_only_what_its_account_could(t: &mut Story) {
    let greedy = app().next("1.1.0").permits_everywhere(rule("", "secrets", &["get"]));
    t.world.options.require_service_account = true;
    t.offer(&[&app()]);
    t.subscribe(&app(), json!({}));
    t.shows(&app(), "Ready", Reason::ServiceAccountRequired);
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"serviceAccountName": "installer"}}));
    t.shows(&app(), "Ready", Reason::ServiceAccountNotFound);
    site(HERE, Some("installer")).into_iter().for_each(|object| t.apply(object));
    t.installed(&app());

    t.offer(&[&app(), &greedy]);

    assert!(t.shows(&greedy, "UpgradeHeld", Reason::Forbidden).says(&["secrets"]));
    assert!(t.list(CLUSTER_ROLE_BINDING).is_empty());
}

fn a_static_group_admits_only_its_apis(t: &mut Story) {
    let owner = app().owns(crd("Widget"));
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"staticProvidedAPIs": true}}));
    t.offer(&[&owner]);

    t.subscribe(&owner, json!({}));

    t.gives(CSV, &owner.name, Reason::CannotModifyStaticOperatorGroupProvidedAPIs);
    let annotations = json!({"olm.providedAPIs": "Widget.v1.example.com"});
    t.patch(OPERATOR_GROUP, "group", json!({"metadata": {"annotations": annotations}}));
    t.installed(&owner);
}

fn copies_for_all_namespaces_are_made_only_on_request(t: &mut Story) {
    let copy = format!("olm/{}", app().name);
    let disabled = |is_so: bool| json!({"spec": {"features": {"disableCopiedCSVs": is_so}}});
    group(t, json!({}));
    t.install(&app());
    t.gives(OLM_CONFIG, "cluster", Reason::CopiedCSVsDisabled);
    assert!(!t.get(CSV, &copy).exists());

    t.patch(OLM_CONFIG, "cluster", disabled(false));
    t.gives(OLM_CONFIG, "cluster", Reason::CopiedCSVsEnabled);
    t.gives(CSV, &copy, Reason::Copied);

    t.patch(OLM_CONFIG, "cluster", disabled(true));
    assert!(!t.get(CSV, &copy).exists());
}

fn a_first_install_that_its_group_turns_away_blocks_no_other(t: &mut Story) {
    let bundle = app().owns(crd("Widget")).install_modes(&["OwnNamespace"]);
    site("wide", None).into_iter().for_each(|object| t.apply(object));
    t.patch(OPERATOR_GROUP, "wide/group", json!({"spec": {"targetNamespaces": null}}));
    t.offer(&[&bundle]);
    t.apply(subscription("wide", "app", json!({})));
    t.gives(CSV, &format!("wide/{}", bundle.name), Reason::UnsupportedOperatorGroup);

    t.subscribe(&bundle, json!({}));

    t.installed(&bundle);
}

fn namespaces_that_a_selector_finds_are_marked(t: &mut Story) {
    let selector = json!({"matchLabels": {"team": "a"}});
    t.patch(
        OPERATOR_GROUP,
        "group",
        json!({"spec": {"targetNamespaces": null, "selector": selector}}),
    );
    let marker = format!(
        "olm.operatorgroup.uid/{}",
        t.get(OPERATOR_GROUP, "group")["metadata"]["uid"].text()
    );

    for (team, is_marked) in [("a", true), ("b", false)] {
        t.apply(object(NAMESPACE, "", "found", json!({"metadata": {"labels": {"team": team}}})));
        assert_eq!(t.get(NAMESPACE, "found")["metadata"]["labels"][&marker].exists(), is_marked);
    }
}
