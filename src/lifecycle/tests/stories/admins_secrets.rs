//! Secrets that an admin has made or changed, and that a chart reads, looks up or ships too.

use super::chart_data::{accept_all, harms, open_hazards};
use super::chart_passwords::{claim, secret, stored};
use super::charts::{chart, install, offer, pods, runs, subscribe, values};
use super::deleted_secrets::{
    MINE, looking_up, restore_by_hand, set_by_hand, with_random_password,
};
use super::*;

stories! {
    a_password_that_is_made_up_in_place_of_the_admins_secret_is_a_hazard,
    a_waiting_plan_follows_the_password_that_it_looks_up,
    a_switch_to_a_secret_with_another_password_is_a_hazard,
    a_switch_waits_for_a_secret_that_has_yet_to_be_made,
    a_switch_goes_by_the_keys_that_the_pods_read,
    accepting_a_switch_to_one_password_accepts_no_other,
    a_held_switch_goes_on_once_the_password_is_copied_to_the_charts_secret,
    a_waiting_plan_follows_an_admins_secret_that_is_made_and_corrected,
    a_value_stays_the_admins_though_the_chart_has_had_the_same,
}

const FIRST: &str = "Zmlyc3Q=";

/// Whose pods read the Secret of that name.
fn reading(name: &str) -> Value {
    let volumes = json!([{"name": "password", "secret": {"secretName": name}}]);
    let reader = object(DEPLOYMENT, "", "app", pods("registry.example/app:{{version}}"));
    merged(reader, json!({"spec": {"template": {"spec": {"volumes": volumes}}}}))
}

fn a_password_that_is_made_up_in_place_of_the_admins_secret_is_a_hazard(t: &mut Story) {
    t.apply(object(SECRET, HERE, "mine", json!({"data": {"password": MINE}})));
    install(t, &chart("1.0.0", &[reading("mine"), claim()]));

    offer(t, &[&chart("1.0.1", &[reading("db"), with_random_password(), claim()])]);
    assert_eq!(harms(t), ["data-loss:secret/mine@1.0.1"]);
    t.delete(SECRET, "mine");
    t.wait(70);
    assert_eq!(harms(t), ["data-loss:secret/mine@1.0.1"]);
    let same_name = merged(with_random_password(), json!({"metadata": {"name": "mine"}}));
    offer(t, &[&chart("1.0.2", &[reading("mine"), same_name, claim()])]);

    assert_eq!(harms(t), ["data-loss:secret/mine@1.0.2"]);
}

fn a_waiting_plan_follows_the_password_that_it_looks_up(t: &mut Story) {
    let [v1, v2] = ["1.0.0", "1.0.1"].map(|it| chart(it, &[looking_up("copy"), claim()]));
    install(t, &v1);
    t.amend(&app(), json!({"installPlanApproval": "Manual"}));
    set_by_hand(t, Some(FIRST));
    offer(t, &[&v1, &v2]);

    set_by_hand(t, Some(MINE));
    t.amend(&app(), json!({"installPlanApproval": "Automatic"}));

    runs(t, "app:1.0.1");
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_switch_to_a_secret_with_another_password_is_a_hazard(t: &mut Story) {
    install_reader(t);
    restore_by_hand(t, "mine", "dHlwbw==");

    read(t, "mine");
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    restore_by_hand(t, "mine", FIRST);
    assert_eq!(t.history(&app())[1..], ["Reconfigured 1.0.0"]);
    restore_by_hand(t, "mine", MINE);
    read(t, "db");

    assert_eq!(harms(t), ["data-loss:secret/mine@1.0.0"]);
}

fn read(t: &mut Story, name: &str) {
    t.amend(&app(), values(json!({"password": name})));
}

/// With pods that read all of the chart's own Secret, until the values name another.
fn install_reader(t: &mut Story) {
    let objects = [reading("{{password}}"), secret(json!({"password": "first"})), claim()];
    offer(t, &[&chart("1.0.0", &objects)]);
    subscribe(t, values(json!({"password": "db"})));
}

fn a_switch_waits_for_a_secret_that_has_yet_to_be_made(t: &mut Story) {
    install_reader(t);

    read(t, "mine");
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    restore_by_hand(t, "mine", FIRST);

    assert_eq!(t.history(&app())[1..], ["Reconfigured 1.0.0"]);
}

fn a_switch_goes_by_the_keys_that_the_pods_read(t: &mut Story) {
    let data = json!({"password": MINE, "old-password": FIRST, "same-password": FIRST});
    t.apply(object(SECRET, HERE, "mine", json!({"data": data})));
    install_reader(t);
    read(t, "mine");
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);

    let from = json!({"secretKeyRef": {"name": "mine", "key": "{{password}}"}});
    let mut reader = object(DEPLOYMENT, "", "app", pods("registry.example/app:{{version}}"));
    reader["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "valueFrom": from}]);
    t.amend(
        &app(),
        merged(values(json!({"password": "old-password"})), json!({"version": "1.0.1"})),
    );
    offer(t, &[&chart("1.0.1", &[reader, claim()])]);
    runs(t, "app:1.0.1");
    read(t, "same-password");
    assert!(harms(t).is_empty());
    read(t, "password");

    assert_eq!(harms(t), ["data-loss:secret/mine@1.0.1"]);
}

fn accepting_a_switch_to_one_password_accepts_no_other(t: &mut Story) {
    install_reader(t);
    restore_by_hand(t, "mine", MINE);
    read(t, "mine");
    let hazards = open_hazards(t);

    restore_by_hand(t, "mine", "dHlwbw==");
    t.amend(&app(), upgrade(json!({"acceptHazards": hazards})));

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    accept_all(t);
    assert_eq!(t.history(&app())[1..], ["Reconfigured 1.0.0"]);
}

fn a_held_switch_goes_on_once_the_password_is_copied_to_the_charts_secret(t: &mut Story) {
    install_reader(t);
    restore_by_hand(t, "mine", FIRST);
    read(t, "mine");
    restore_by_hand(t, "mine", MINE);
    read(t, "db");

    set_by_hand(t, Some(MINE));
    t.wait(70);

    assert_eq!(t.history(&app())[1..], ["Reconfigured 1.0.0"; 2]);
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_waiting_plan_follows_an_admins_secret_that_is_made_and_corrected(t: &mut Story) {
    offer(t, &[&chart("1.0.0", &[merged(looking_up("copy"), json!({"from": "mine"}))])]);
    subscribe(t, json!({"installPlanApproval": "Manual"}));

    restore_by_hand(t, "mine", "dHlwbw==");
    restore_by_hand(t, "mine", MINE);
    t.amend(&app(), json!({"installPlanApproval": "Automatic"}));

    runs(t, "app:1.0.0");
    assert_eq!(stored(t), json!({"password": MINE}));
}

fn a_value_stays_the_admins_though_the_chart_has_had_the_same(t: &mut Story) {
    restore_by_hand(t, "db", MINE);
    let [v1, v2] = [("1.0.0", "mine"), ("1.0.1", "other")]
        .map(|(version, it)| chart(version, &[secret(json!({"password": it}))]));
    install(t, &v1);

    offer(t, &[&v1, &v2]);
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.1"]);
    t.delete(SUBSCRIPTION, "app");
    subscribe(t, json!({}));

    runs(t, "app:1.0.1");
    assert_eq!(stored(t), json!({"password": MINE}));
}
