//! What others have made or set stays, through repair, upgrade and removal.

use super::*;

stories! {
    a_copy_with_all_the_labels_is_not_deleted,
    an_edited_value_stays_and_a_missing_one_is_restored,
    a_new_default_for_an_edited_key_is_a_hazard_whose_acceptance_counts_once,
    an_annotation_keeps_an_edited_key_and_lets_the_upgrade_go_on,
    an_edit_that_a_new_version_ships_too_outlasts_its_rollback,
    an_object_with_anothers_key_is_let_go_and_taken_up_again_with_it,
    config_that_names_a_hand_made_config_map_is_held_and_leaves_its_keys,
    replicas_that_are_set_through_scale_stay,
    a_provider_waits_for_its_users_though_its_group_is_gone,
}

fn with_settings(bundle: &Bundle, data: Value) -> Bundle {
    bundle.ships(object(CONFIG_MAP, "", "settings", json!({"data": data})))
}

fn settings(t: &Story) -> Value {
    t.get(CONFIG_MAP, "settings")["data"].take()
}

fn a_copy_with_all_the_labels_is_not_deleted(t: &mut Story) {
    let v1 = with_settings(&app(), json!({"mode": "usual"}));
    t.install(&v1);
    t.amend(&v1, json!({"deletionPolicy": "Uninstall"}));
    let original = t.get(CONFIG_MAP, "settings");
    let marks = json!({"labels": original["metadata"]["labels"], "managedFields": original["metadata"]["managedFields"]});

    t.apply(object(CONFIG_MAP, "olm", "copy", json!({"metadata": marks})));
    t.delete(SUBSCRIPTION, "app");

    assert!(t.get(CONFIG_MAP, "olm/copy").exists() && !t.get(CONFIG_MAP, "settings").exists());
}

fn an_edited_value_stays_and_a_missing_one_is_restored(t: &mut Story) {
    let v1 = with_settings(&app(), json!({"mode": "usual", "level": "1"}));
    let v2 = with_settings(&v1.next("1.1.0"), json!({"mode": "usual", "level": "2"}));
    t.install(&v1);

    t.patch(CONFIG_MAP, "settings", json!({"data": {"mode": "mine"}}));
    t.delete(CSV, &v1.name);
    t.offer(&[&v1, &v2]);

    t.installed(&v2);
    assert_eq!(settings(t), json!({"mode": "mine", "level": "2"}));
    t.patch(CONFIG_MAP, "settings", json!({"data": {"mode": null}}));
    assert_eq!(settings(t)["mode"], "usual");
}

fn edited_and_changed(t: &mut Story) -> Bundle {
    let v1 = with_settings(&app(), json!({"mode": "usual"}));
    let v2 = with_settings(&v1.next("1.1.0"), json!({"mode": "better"}));
    t.install(&v1);
    t.patch(CONFIG_MAP, "settings", json!({"data": {"mode": "mine"}}));
    t.offer(&[&v1, &v2]);
    assert_eq!(hazards(t, &v2), ["data-loss:configmap/settings@1.1.0"]);
    v2
}

fn a_new_default_for_an_edited_key_is_a_hazard_whose_acceptance_counts_once(t: &mut Story) {
    let v2 = edited_and_changed(t);

    t.amend(&v2, upgrade(json!({"acceptHazards": hazards(t, &v2)})));

    assert_eq!(settings(t)["mode"], "better");
    t.patch(CONFIG_MAP, "settings", json!({"data": {"mode": "mine"}}));
    assert_eq!(settings(t)["mode"], "mine");
}

/// A chart does so when it looks up a password that has been rotated.
fn an_edit_that_a_new_version_ships_too_outlasts_its_rollback(t: &mut Story) {
    let v1 = with_settings(&app(), json!({"mode": "usual"}));
    let v2 = with_settings(&v1.next("1.1.0"), json!({"mode": "mine"}));
    t.install(&v1);
    t.patch(CONFIG_MAP, "settings", json!({"data": {"mode": "mine"}}));
    t.offer(&[&v1, &v2]);
    t.installed(&v2);

    t.amend(&v1, json!({"version": "1.0.0"}));

    t.installed(&v1);
    assert_eq!(settings(t)["mode"], "mine");
}

fn an_annotation_keeps_an_edited_key_and_lets_the_upgrade_go_on(t: &mut Story) {
    let v2 = edited_and_changed(t);

    t.patch(
        CONFIG_MAP,
        "settings",
        json!({"metadata": {"annotations": {"keelson.dev/keep-values": "true"}}}),
    );
    t.wait(10);

    t.installed(&v2);
    assert_eq!(settings(t)["mode"], "mine");
}

fn an_object_with_anothers_key_is_let_go_and_taken_up_again_with_it(t: &mut Story) {
    let (v1, v2) = (with_settings(&app(), json!({"mode": "usual"})), app().next("1.1.0"));
    let v3 = with_settings(&v2.next("1.2.0"), json!({"mode": "better"}));
    t.install(&v1);
    t.patch(CONFIG_MAP, "settings", json!({"data": {"mine": "1"}}));

    t.offer(&[&v1, &v2]);

    assert_eq!(settings(t)["mine"], "1");
    assert!(!t.get(CONFIG_MAP, "settings")["metadata"]["labels"]["olm.managed"].exists());
    assert!(t.world.seen.reasons.contains(&Reason::LetGo));
    t.offer(&[&v1, &v2, &v3]);
    assert_eq!(settings(t), json!({"mode": "better", "mine": "1"}));
}

fn config_that_names_a_hand_made_config_map_is_held_and_leaves_its_keys(t: &mut Story) {
    let config = |maps: Value| json!({"config": {"configMaps": maps}});
    t.install(&app());
    t.config_map("settings", json!({"mode": "mine", "other": "1"}));

    t.amend(&app(), config(json!([{"name": "settings", "data": {"mode": "given"}}])));

    let id = "foreign-object:configmap/settings@1.0.0";
    assert!(t.shows(&app(), "Ready", Reason::ConfigHeld).says(&[id]));
    assert_eq!(settings(t)["mode"], "mine");
    t.amend(&app(), upgrade(json!({"acceptHazards": [id]})));
    assert_eq!(settings(t), json!({"mode": "given", "other": "1"}));
    t.amend(&app(), config(Value::Null));
    assert_eq!(settings(t)["other"], "1");

    // The acceptance that is still in the spec has been used.
    t.delete(CONFIG_MAP, "settings");
    t.config_map("settings", json!({"mode": "new"}));
    t.amend(&app(), config(json!([{"name": "settings", "data": {"mode": "given"}}])));
    assert!(t.shows(&app(), "Ready", Reason::ConfigHeld).says(&[&format!("{id}+2")]));
    assert_eq!(settings(t)["mode"], "new");
    t.amend(&app(), upgrade(json!({"acceptHazards": [format!("{id}+2")]})));
    assert_eq!(settings(t)["mode"], "given");

    // It stays, though all its keys are now Keelson's.
    t.amend(&app(), config(Value::Null));
    assert_eq!(settings(t), json!({"mode": "given"}));
}

fn replicas_that_are_set_through_scale_stay(t: &mut Story) {
    let v1 = app().deployment(json!({"replicas": 1}));
    let v2 = v1.next("1.1.0");
    t.install(&v1);

    t.scale(&v1, 3);
    t.offer(&[&v1, &v2]);

    t.installed(&v2);
    assert_eq!(t.get(DEPLOYMENT, "app")["spec"]["replicas"], 3);
}

fn a_provider_waits_for_its_users_though_its_group_is_gone(t: &mut Story) {
    let lib = Bundle::new("lib", "1.0.0");
    let user = app().depends_on(&lib, ">=1.0.0");
    t.offer(&[&lib, &user]);
    t.subscribe(&lib, json!({"deletionPolicy": "Uninstall"}));
    t.subscribe(&user, json!({}));

    t.delete(OPERATOR_GROUP, "group");
    t.delete(SUBSCRIPTION, "lib");

    t.shows(&lib, "Ready", Reason::StillRequired);
    assert!(t.get(DEPLOYMENT, "lib").exists());
}
