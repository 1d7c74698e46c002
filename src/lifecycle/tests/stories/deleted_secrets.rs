//! What becomes of a chart's passwords when someone deletes or restores their Secret.

use std::sync::Arc;

use super::chart_data::{accept_all, database, harms, scaled};
use super::chart_passwords::{cause_a_repair, claim, keep_values, roll_back, secret, stored};
use super::charts::{chart, crash, install, offer, runs, subscribe, values};
use super::*;
use crate::content::chart::Chart;

stories! {
    a_repair_restores_the_password_that_was_last_set_by_hand,
    a_password_that_was_set_by_hand_is_restored_after_a_rollback,
    a_password_that_is_restored_during_an_upgrade_outlasts_its_failure,
    an_edit_is_not_restored_once_it_is_withdrawn_or_where_there_is_no_data,
    a_password_that_is_made_up_for_a_secret_that_nothing_repairs_is_a_hazard,
    a_plan_is_rendered_anew_once_the_secret_is_restored,
    a_password_that_is_made_up_for_a_key_that_a_hook_has_lost_is_a_hazard,
    a_password_that_is_made_up_for_the_data_of_an_earlier_install_is_a_hazard,
    a_password_that_is_set_by_hand_is_noted_while_the_subscription_is_suspended,
    a_rollback_over_a_secret_that_was_restored_by_hand_is_a_hazard,
    an_install_takes_up_a_secret_that_was_restored_and_corrected_by_hand,
    a_secret_that_is_new_to_the_chart_is_no_hazard,
}

pub(super) const MINE: &str = "bWluZQ==";

pub(super) fn with_random_password() -> Value {
    secret(json!({"password": "{{random}}"}))
}

pub(super) fn set_by_hand(t: &mut Story, value: Option<&str>) {
    t.patch(SECRET, "db", json!({"data": {"password": value}}));
    t.wait(10);
}

fn delete_secret(t: &mut Story) {
    t.delete(SECRET, "db");
    t.wait(60);
}

fn a_repair_restores_the_password_that_was_last_set_by_hand(t: &mut Story) {
    install(t, &chart("1.0.0", &[with_random_password(), claim()]));
    set_by_hand(t, Some("Zmlyc3Q="));
    set_by_hand(t, Some(MINE));

    delete_secret(t);
    cause_a_repair(t);

    assert_eq!(stored(t), json!({"password": MINE}));
    t.amend(&app(), values(json!({"image": "other"})));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
}

/// As a chart that looks its password up would be rendered before and after a change by hand.
fn first_and_mine() -> [Arc<Chart>; 2] {
    [("1.0.0", "first"), ("1.0.1", "mine")]
        .map(|(version, it)| chart(version, &[secret(json!({"password": it})), claim()]))
}

fn a_password_that_was_set_by_hand_is_restored_after_a_rollback(t: &mut Story) {
    let [v1, v2] = first_and_mine();
    install(t, &v1);
    set_by_hand(t, Some(MINE));
    offer(t, &[&v1, &v2]);
    runs(t, "app:1.0.1");
    t.amend(&app(), json!({"version": "1.0.0"}));
    runs(t, "app:1.0.0");

    delete_secret(t);

    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_password_that_is_restored_during_an_upgrade_outlasts_its_failure(t: &mut Story) {
    let [v1, v2] = first_and_mine();
    install(t, &v1);
    set_by_hand(t, Some(MINE));
    crash(t, &["registry.example/app:1.0.1"]);
    offer(t, &[&v1, &v2]);

    delete_secret(t);
    roll_back(t);

    assert_eq!(stored(t), json!({"password": MINE}));
}

fn an_edit_is_not_restored_once_it_is_withdrawn_or_where_there_is_no_data(t: &mut Story) {
    let password = secret(json!({"password": "first"}));
    install(t, &chart("1.0.0", std::slice::from_ref(&password)));
    let of_chart = stored(t);
    set_by_hand(t, Some(MINE));
    delete_secret(t);
    assert_eq!(stored(t), of_chart);

    offer(t, &[&chart("1.0.1", &[password, claim()])]);
    runs(t, "app:1.0.1");
    set_by_hand(t, Some(MINE));
    set_by_hand(t, None);
    delete_secret(t);

    assert_eq!(stored(t), of_chart);
}

/// Leaves a plan that would make the Secret anew.
fn lose_a_secret_that_is_only_looked_up(t: &mut Story) {
    install(t, &chart("1.0.0", &[looking_up("skip"), claim()]));
    for image in ["a", "b", "c", "d", "e"] {
        t.amend(&app(), values(json!({"image": image})));
    }
    runs(t, "e:1.0.0");
    delete_secret(t);

    t.amend(&app(), values(json!({"image": "other"})));
}

fn a_password_that_is_made_up_for_a_secret_that_nothing_repairs_is_a_hazard(t: &mut Story) {
    lose_a_secret_that_is_only_looked_up(t);

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    assert!(!stored(t).exists());
    accept_all(t);
    assert!(stored(t)["password"].exists());
}

fn a_plan_is_rendered_anew_once_the_secret_is_restored(t: &mut Story) {
    lose_a_secret_that_is_only_looked_up(t);

    restore_by_hand(t, "db", MINE);

    runs(t, "other:1.0.0");
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_password_that_is_made_up_for_a_key_that_a_hook_has_lost_is_a_hazard(t: &mut Story) {
    let events = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}});
    install(t, &chart("1.0.0", &[merged(with_random_password(), events), claim()]));
    set_by_hand(t, None);

    t.amend(&app(), values(json!({"image": "other"})));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    delete_secret(t);
    t.wait(70);

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    assert!(!stored(t).exists());
}

fn a_password_that_is_made_up_for_the_data_of_an_earlier_install_is_a_hazard(t: &mut Story) {
    t.apply(crd("Widget").0);
    let of_set = object(VOLUME_CLAIM, HERE, "data-db-0", json!({}));
    let in_place = |it: Value| merged(it, json!({"metadata": {"namespace": HERE}}));
    let all = [
        ("1.0.0", claim(), in_place(claim())),
        ("1.0.1", scaled(json!({})), of_set),
        ("1.0.2", database("orders"), in_place(database("orders"))),
    ];

    for (version, of_chart, left) in all {
        t.apply(left);
        offer(t, &[&chart(version, &[with_random_password(), of_chart])]);
        subscribe(t, json!({}));
        assert!(harms(t).contains(&format!("data-loss:secret/db@{version}")), "{version}");
    }

    assert!(!stored(t).exists());
}

fn a_password_that_is_set_by_hand_is_noted_while_the_subscription_is_suspended(t: &mut Story) {
    install(t, &chart("1.0.0", &[with_random_password(), claim()]));
    t.amend(&app(), json!({"suspend": true}));
    set_by_hand(t, Some(MINE));
    delete_secret(t);
    assert!(!stored(t).exists());

    t.amend(&app(), json!({"suspend": false}));

    assert_eq!(stored(t), json!({"password": MINE}));
}

pub(super) fn restore_by_hand(t: &mut Story, name: &str, password: &str) {
    t.apply(object(SECRET, HERE, name, json!({"data": {"password": password}})));
    t.wait(70);
}

pub(super) fn looking_up(if_found: &str) -> Value {
    merged(with_random_password(), json!({"ifFound": if_found}))
}

fn a_rollback_over_a_secret_that_was_restored_by_hand_is_a_hazard(t: &mut Story) {
    let [v1, v2] = ["1.0.0", "1.0.1"].map(|it| chart(it, &[looking_up("skip"), claim()]));
    install(t, &v1);
    offer(t, &[&v1, &v2]);
    delete_secret(t);
    restore_by_hand(t, "db", MINE);

    t.amend(&app(), json!({"version": "1.0.0"}));
    assert_eq!(harms(t), ["foreign-object:secret/db@1.0.0", "data-loss:secret/db@1.0.0"]);
    keep_values(t, Some("true"));

    runs(t, "app:1.0.0");
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn an_install_takes_up_a_secret_that_was_restored_and_corrected_by_hand(t: &mut Story) {
    install(t, &chart("1.0.0", &[looking_up("copy"), claim()]));
    t.delete(SUBSCRIPTION, "app");
    delete_secret(t);
    subscribe(t, json!({}));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    t.amend(&app(), json!({"installPlanApproval": "Manual"}));

    restore_by_hand(t, "db", "dHlwbw==");
    set_by_hand(t, Some(MINE));
    t.amend(&app(), json!({"installPlanApproval": "Automatic"}));

    runs(t, "app:1.0.0");
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_secret_that_is_new_to_the_chart_is_no_hazard(t: &mut Story) {
    let events = json!({"name": "late", "annotations": {"helm.sh/hook": "pre-upgrade"}});
    let late = merged(with_random_password(), json!({"metadata": events}));
    t.apply(object(VOLUME_CLAIM, HERE, "unrelated", json!({})));
    install(t, &chart("1.0.0", &[late.clone(), claim()]));

    offer(t, &[&chart("1.0.1", &[late, with_random_password(), claim()])]);

    runs(t, "app:1.0.1");
    assert!(stored(t).exists() && t.get(SECRET, "late").exists());
}
