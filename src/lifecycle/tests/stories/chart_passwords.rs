//! A chart's passwords are replaced or dropped only by a plan that has seen them.

use super::chart_data::{accept_all, harms, scaled, verbs};
use super::charts::{chart, crash, install, offer, runs, subscribe, values};
use super::*;

stories! {
    a_secret_that_leaves_a_chart_stays_beside_the_data_that_it_may_unlock,
    a_password_that_is_made_up_anew_beside_data_is_a_hazard_in_a_change_and_a_reinstall,
    a_password_of_another_length_is_a_hazard_in_a_rollback_and_for_a_claim_that_is_only_mounted,
    an_annotation_keeps_a_password_that_the_chart_replaces_or_drops,
    a_review_lists_a_password_at_each_hop_that_replaces_it,
    secrets_stay_beside_a_claim_that_is_not_the_charts,
    a_failed_version_leaves_the_password_that_it_has_added_beside_data,
    failed_changes_are_undone_whole_where_there_is_no_data,
    a_password_that_was_kept_outlasts_its_annotation_a_repair_and_a_failed_change,
    a_password_that_is_made_up_anew_inside_a_file_is_a_hazard,
    a_version_that_drops_its_data_and_replaces_the_password_is_a_hazard,
}

fn a_secret_that_leaves_a_chart_stays_beside_the_data_that_it_may_unlock(t: &mut Story) {
    let password = object(SECRET, "", "{{image}}-db", json!({"stringData": {"a": "{{random}}"}}));
    install(t, &chart("1.0.0", &[password, object(VOLUME_CLAIM, "", "{{image}}", json!({}))]));
    let before = t.get(SECRET, "app-db")["data"].clone();

    t.amend(&app(), values(json!({"image": "other"})));

    runs(t, "other:1.0.0");
    assert!(before.exists() && t.get(SECRET, "app-db")["data"] == before);
}

fn a_password_that_is_made_up_anew_beside_data_is_a_hazard_in_a_change_and_a_reinstall(
    t: &mut Story,
) {
    let password = json!({"stringData": {"password": "{{password}}"}});
    let once = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}});
    let objects = [
        object(SECRET, "", "db", password.clone()),
        object(SECRET, "", "once", merged(password, once)),
        object(VOLUME_CLAIM, "", "data", json!({"spec": {"accessModes": ["ReadWriteOnce"]}})),
    ];
    let passwords = |t: &Story| ["db", "once"].map(|it| t.get(SECRET, it)["data"].take());
    let made_up = |text: &str| values(json!({"password": text}));
    offer(t, &[&chart("1.0.0", &objects)]);
    subscribe(t, merged(made_up("first-aaaa"), json!({"deletionPolicy": "Uninstall"})));
    let before = passwords(t);

    t.amend(&app(), made_up("second-bbb"));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    t.delete(SUBSCRIPTION, "app");
    subscribe(t, made_up("third-cccc"));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0", "data-loss:secret/once@1.0.0"]);

    assert_eq!(["db", "data"].map(|name| verbs(t, name)), [["change"]; 2]);
    assert!(before.iter().all(Object::exists) && passwords(t) == before);
    t.amend(&app(), made_up("first-aaaa"));
    runs(t, "app:1.0.0");
}

fn a_password_of_another_length_is_a_hazard_in_a_rollback_and_for_a_claim_that_is_only_mounted(
    t: &mut Story,
) {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "mine"}}]);
    let pod = json!({"containers": [{"name": "backup", "image": "backup"}], "volumes": volumes});
    let job = json!({"spec": {"template": {"spec": pod}}});
    let version = |version, password: &str| {
        let secret = object(SECRET, "", "db", json!({"stringData": {"password": password}}));
        chart(version, &[secret, object(JOB, "", "backup", job.clone())])
    };
    let (v1, v2) = (version("1.0.0", "short"), version("1.0.1", "a-longer-one"));
    install(t, &v1);

    offer(t, &[&v1, &v2]);
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.1"]);
    accept_all(t);
    runs(t, "app:1.0.1");
    let present = t.get(SECRET, "db")["data"].take();
    t.amend(&app(), json!({"version": "1.0.0"}));

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    assert_eq!(t.get(SECRET, "db")["data"], present);
    accept_all(t);
    runs(t, "app:1.0.0");
    assert_ne!(t.get(SECRET, "db")["data"], present);
}

fn an_annotation_keeps_a_password_that_the_chart_replaces_or_drops(t: &mut Story) {
    let version = |version, data: Value| {
        let secret = object(SECRET, "", "db", json!({"stringData": data}));
        chart(version, &[secret, object(VOLUME_CLAIM, "", "data", json!({}))])
    };
    install(
        t,
        &version("1.0.0", json!({"password": "{{random}}", "token": "{{random}}", "level": "a"})),
    );
    let before = t.get(SECRET, "db")["data"].take();
    offer(t, &[&version("1.0.1", json!({"password": "{{random}}", "level": "b"}))]);
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.1"]);

    t.patch(
        SECRET,
        "db",
        json!({"metadata": {"annotations": {"keelson.dev/keep-values": "true"}}}),
    );
    t.wait(70);

    runs(t, "app:1.0.1");
    assert_eq!(t.get(SECRET, "db")["data"], merged(before, json!({"level": "Yg=="})));
}

fn a_review_lists_a_password_at_each_hop_that_replaces_it(t: &mut Story) {
    let all = [("1.0.0", "a"), ("1.1.0", "b"), ("1.2.0", "b"), ("1.3.0", "c")].map(
        |(version, password)| {
            let secret = object(SECRET, "", "db", json!({"stringData": {"password": password}}));
            chart(version, &[secret, object(VOLUME_CLAIM, "", "data", json!({}))])
        },
    );
    offer(t, &all.each_ref());
    subscribe(t, json!({"version": "1.0.0"}));

    let onwards = merged(t.subscription(&app()), json!({"spec": {"version": "1.3.0"}}));
    let hazards = t.review(vec![onwards]).remove(0).hazards;

    let versions = Vec::from_iter(hazards.iter().map(|it| it.id.version.to_string()));
    assert_eq!(versions, ["1.1.0", "1.3.0"]);
}

fn secrets_stay_beside_a_claim_that_is_not_the_charts(t: &mut Story) {
    t.apply(object(VOLUME_CLAIM, HERE, "mine", json!({})));
    install(t, &chart("1.0.0", &[object(SECRET, "", "db", json!({"stringData": {"a": "b"}}))]));

    offer(t, &[&chart("1.0.1", &[])]);
    runs(t, "app:1.0.1");
    assert_eq!(verbs(t, "db"), ["keep"]);
    t.delete(SUBSCRIPTION, "app");

    assert!(t.get(SECRET, "db").exists() && t.get(SECRET, "app").exists());
}

pub(super) fn secret(values: Value) -> Value {
    object(SECRET, "", "db", json!({"stringData": values}))
}

pub(super) fn claim() -> Value {
    object(VOLUME_CLAIM, "", "data", json!({"spec": {"accessModes": ["ReadWriteOnce"]}}))
}

fn stored(t: &Story) -> Value {
    t.get(SECRET, "db")["data"].take()
}

fn keep_values(t: &mut Story, value: Option<&str>) {
    t.patch(SECRET, "db", json!({"metadata": {"annotations": {"keelson.dev/keep-values": value}}}));
    t.wait(70);
}

/// Has Keelson write the Secret anew.
fn cause_a_repair(t: &mut Story) {
    t.patch(SECRET, "db", json!({"metadata": {"labels": {"keelson.dev/applied": null}}}));
    t.wait(10);
    assert!(t.get(SECRET, "db")["metadata"]["labels"]["keelson.dev/applied"].exists());
}

fn roll_back(t: &mut Story) {
    t.wait(700);
    assert_eq!(t.history(&app()).last().map(String::as_str), Some("RolledBack 1.0.0"));
}

fn a_failed_version_leaves_the_password_that_it_has_added_beside_data(t: &mut Story) {
    install(t, &chart("1.0.0", &[secret(json!({"password": "first", "token": "first"}))]));
    let before = stored(t);
    crash(t, &["registry.example/app:1.0.1"]);
    let added = json!({"password": "second", "token": "first", "db-password": "a", "level": "b"});
    offer(t, &[&chart("1.0.1", &[secret(added), scaled(json!({}))])]);
    accept_all(t);
    t.apply(object(VOLUME_CLAIM, HERE, "data-db-0", json!({})));

    roll_back(t);
    cause_a_repair(t);

    assert_eq!(stored(t), merged(before, json!({"db-password": "YQ=="})));
    t.amend(&app(), merged(values(json!({"image": "other"})), json!({"version": "1.0.0"})));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    accept_all(t);
    assert!(!stored(t)["db-password"].exists());
}

fn failed_changes_are_undone_whole_where_there_is_no_data(t: &mut Story) {
    let values_of =
        json!({"token": "{{password}}", "{{image}}-token": "a", "my-token": "{{image}}"});
    offer(t, &[&chart("1.0.0", &[secret(values_of)])]);
    subscribe(t, values(json!({"image": "good"})));
    let before = stored(t);
    t.patch(SECRET, "db", json!({"data": {"my-token": "bWluZQ=="}}));

    for image in ["first", "second"] {
        crash(t, &[&format!("registry.example/{image}:1.0.0"), "registry.example/app:1.0.0"]);
        t.amend(&app(), values(json!({"image": image, "password": image})));
        (image == "first").then(|| accept_all(t));
        assert!(stored(t)[format!("{image}-token")].exists());
    }
    roll_back(t);

    assert_eq!(stored(t), before);
}

fn a_password_that_was_kept_outlasts_its_annotation_a_repair_and_a_failed_change(t: &mut Story) {
    let objects = [secret(json!({"password": "{{password}}"})), claim()];
    offer(t, &[&chart("1.0.0", &objects)]);
    subscribe(t, values(json!({"password": "first", "image": "good"})));
    let before = stored(t);
    keep_values(t, Some("true"));
    t.amend(&app(), values(json!({"password": "second"})));

    keep_values(t, None);
    cause_a_repair(t);
    assert_eq!(stored(t), before);
    crash(t, &["registry.example/other:1.0.0", "registry.example/app:1.0.0"]);
    t.amend(&app(), values(json!({"password": "first", "image": "other"})));
    roll_back(t);

    assert_eq!(stored(t), before);
    t.patch(SECRET, "db", json!({"data": {"password": null}}));
    t.wait(60);
    assert_eq!(stored(t)["password"], "c2Vjb25k");
}

fn a_password_that_is_made_up_anew_inside_a_file_is_a_hazard(t: &mut Story) {
    let file = json!({"app.conf": "level = {{image}}\npassword = {{random}}\n"});
    install(t, &chart("1.0.0", &[secret(file), claim()]));

    t.amend(&app(), values(json!({"image": "other"})));

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
}

fn a_version_that_drops_its_data_and_replaces_the_password_is_a_hazard(t: &mut Story) {
    let password = secret(json!({"password": "{{random}}"}));
    install(t, &chart("1.0.0", &[password.clone(), claim()]));

    offer(t, &[&chart("1.0.1", &[password])]);

    assert_eq!(harms(t), ["data-loss:secret/db@1.0.1"]);
}
