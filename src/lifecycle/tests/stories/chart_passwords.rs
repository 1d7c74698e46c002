//! A chart's passwords are replaced or dropped only by a plan that has seen them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::chart_data::{accept_all, harms, scaled, verbs};
use super::charts::{chart, crash, install, offer, pods, runs, subscribe, values};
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
    a_kept_password_outlasts_its_annotation_its_secret_and_a_failed_upgrade,
    a_failed_upgrade_gives_back_a_password_that_was_rotated_by_hand,
    a_failed_upgrade_gives_back_a_password_that_a_hook_has_replaced,
    an_annotation_keeps_only_what_is_made_up_and_does_so_in_every_value,
    a_password_that_is_made_up_under_another_name_is_a_hazard,
    a_password_that_is_made_up_outside_a_secret_is_a_hazard,
    a_secret_that_leaves_a_chart_stays_if_its_pods_still_need_it,
    an_annotation_holds_a_plan_whose_other_objects_would_get_another_password,
    an_annotation_takes_the_present_password_along_in_a_rollback,
    the_hazards_that_a_review_finds_along_a_path_are_those_that_its_hops_have,
    a_password_that_is_made_up_anew_inside_a_file_is_a_hazard,
    a_version_that_drops_its_data_and_replaces_the_password_is_a_hazard,
}

fn a_secret_that_leaves_a_chart_stays_beside_the_data_that_it_may_unlock(t: &mut Story) {
    let password = object(SECRET, "", "{{image}}-db", json!({"stringData": {"a": "{{random}}"}}));
    install(t, &chart("1.0.0", &[password, object(VOLUME_CLAIM, "", "{{image}}", json!({}))]));
    let before = t.get(SECRET, "app-db")["data"].clone();

    t.amend(&app(), values(json!({"image": "other"})));
    accept_all(t);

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

pub(super) fn stored(t: &Story) -> Value {
    t.get(SECRET, "db")["data"].take()
}

pub(super) fn keep_values(t: &mut Story, value: Option<&str>) {
    t.patch(SECRET, "db", json!({"metadata": {"annotations": {"keelson.dev/keep-values": value}}}));
    t.wait(70);
}

/// Has Keelson write the Secret anew.
pub(super) fn cause_a_repair(t: &mut Story) {
    t.patch(SECRET, "db", json!({"metadata": {"labels": {"keelson.dev/applied": null}}}));
    t.wait(10);
    assert!(t.get(SECRET, "db")["metadata"]["labels"]["keelson.dev/applied"].exists());
}

pub(super) fn roll_back(t: &mut Story) {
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
    t.patch(SECRET, "db", json!({"data": {"my-token": "bWluZQ=="}}));
    let before = stored(t);

    for image in ["first", "second"] {
        crash(t, &[&format!("registry.example/{image}:1.0.0"), "registry.example/app:1.0.0"]);
        t.amend(&app(), values(json!({"image": image, "password": image})));
        (image == "first").then(|| accept_all(t));
        assert!(stored(t)[format!("{image}-token")].exists());
    }
    roll_back(t);

    assert_eq!(stored(t), before);
}

fn a_kept_password_outlasts_its_annotation_its_secret_and_a_failed_upgrade(t: &mut Story) {
    let objects = [secret(json!({"password": "{{random}}"})), claim()];
    install(t, &chart("1.0.0", &objects));
    let before = stored(t);
    keep_values(t, Some("true"));
    t.amend(&app(), values(json!({"password": "rendered-anew"})));
    assert_eq!(t.history(&app())[1..], ["Reconfigured 1.0.0"]);
    assert!(verbs(t, "db").is_empty());

    keep_values(t, None);
    cause_a_repair(t);
    assert_eq!(stored(t), before);
    t.delete(SECRET, "db");
    t.wait(60);
    assert_eq!(stored(t), before);
    fail_an_upgrade(t, &objects);

    assert_eq!(stored(t), before);
}

/// To a version with these objects, whose hazards are accepted.
fn fail_an_upgrade(t: &mut Story, objects: &[Value]) {
    let before = stored(t);
    crash(t, &["registry.example/app:1.0.1"]);
    offer(t, &[&chart("1.0.1", objects)]);
    accept_all(t);
    assert_ne!(stored(t), before);
    roll_back(t);
}

fn a_failed_upgrade_gives_back_a_password_that_was_rotated_by_hand(t: &mut Story) {
    let objects = [secret(json!({"password": "{{random}}"})), claim()];
    install(t, &chart("1.0.0", &objects));
    t.patch(SECRET, "db", json!({"data": {"password": "bWluZQ=="}}));

    fail_an_upgrade(t, &objects);

    assert_eq!(stored(t), json!({"password": "bWluZQ=="}));
}

fn a_failed_upgrade_gives_back_a_password_that_a_hook_has_replaced(t: &mut Story) {
    let as_hook = |events| {
        let events = json!({"metadata": {"annotations": {"helm.sh/hook": events}}});
        [merged(secret(json!({"password": "{{random}}"})), events), claim()]
    };
    install(t, &chart("1.0.0", &as_hook("pre-install")));
    t.amend(&app(), values(json!({"password": "rendered-anew"})));
    let before = stored(t);

    fail_an_upgrade(t, &as_hook("pre-install,pre-upgrade"));

    assert_eq!(stored(t), before);
}

fn an_annotation_keeps_only_what_is_made_up_and_does_so_in_every_value(t: &mut Story) {
    let file = "host {{image}}\nlogin {{random}}\n";
    let usual = json!({"app.conf": file, "token": "{{password}}"});
    install(t, &chart("1.0.0", &[secret(usual.clone()), claim()]));
    let read = |t: &Story, key: &str| {
        let bytes = BASE64_STANDARD.decode(stored(t)[key].text()).expect("it is base64");
        String::from_utf8(bytes).expect("it is text")
    };
    let password = read(t, "app.conf").replace("host app\nlogin ", "").trim().to_owned();
    keep_values(t, Some("true"));

    let more = merged(usual, json!({"url": "pg://app:{{random}}@db"}));
    offer(t, &[&chart("1.0.1", &[secret(more), claim()])]);
    t.amend(&app(), values(json!({"image": "other"})));

    runs(t, "other:1.0.1");
    assert_eq!(read(t, "app.conf"), format!("host other\nlogin {password}\n"));
    assert_eq!(read(t, "url"), format!("pg://app:{password}@db"));
    t.amend(&app(), values(json!({"password": "asked-for"})));
    accept_all(t);
    assert_eq!(read(t, "token"), "asked-for");
}

fn an_annotation_holds_a_plan_whose_other_objects_would_get_another_password(t: &mut Story) {
    let password = secret(json!({"password": "{{random}}"}));
    install(t, &chart("1.0.0", std::slice::from_ref(&password)));
    keep_values(t, Some("true"));
    let script =
        object(CONFIG_MAP, "", "init", json!({"data": {"a": "SET PASSWORD\n{{random}};"}}));
    let hash = object(SECRET, "", "login", json!({"stringData": {"a": "a:$2a$10$abc"}}));

    for (version, other) in [("1.0.1", script), ("1.0.2", hash)] {
        offer(t, &[&chart(version, &[password.clone(), other])]);
        assert_eq!(harms(t), [format!("data-loss:secret/db@{version}")]);
    }
}

fn an_annotation_takes_the_present_password_along_in_a_rollback(t: &mut Story) {
    let file = "version = {{version}}\npassword = {{pw}}\n";
    let objects = [secret(json!({"password": "{{pw}}", "app.conf": file})), claim()];
    offer(t, &[&chart("1.0.0", &objects)]);
    subscribe(t, values(json!({"pw": "first"})));
    offer(t, &[&chart("1.0.0", &objects), &chart("1.0.1", &objects)]);
    t.amend(&app(), values(json!({"pw": "second"})));
    accept_all(t);
    t.amend(&app(), json!({"version": "1.0.0"}));
    assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);

    keep_values(t, Some("true"));

    runs(t, "app:1.0.0");
    let file = BASE64_STANDARD.encode("version = 1.0.0\npassword = second\n");
    assert_eq!(stored(t), json!({"password": "c2Vjb25k", "app.conf": file}));
}

fn a_password_that_is_made_up_outside_a_secret_is_a_hazard(t: &mut Story) {
    let env = json!([{"name": "DB_PASSWORD", "value": "{{random}}"}]);
    let pod = json!({"spec": {"containers": [{"name": "db", "image": "db", "env": env}]}});
    let map = |name, data| object(CONFIG_MAP, "", name, json!({"data": data}));
    let restarts = json!({"metadata": {"annotations": {"checksum/secret": "{{random}}"}}});
    let objects = [
        scaled(json!({"template": pod})),
        map("key", json!({"password": "{{random}}"})),
        map("file", json!({"app.ini": "[db]\npassword = {{random}}"})),
        merged(map("other", json!({"run": "{{random}}", "token": "{{image}}"})), restarts),
    ];
    install(t, &chart("1.0.0", &objects));

    t.amend(&app(), values(json!({"image": "other"})));

    let expected = ["statefulset/db", "configmap/key", "configmap/file"];
    assert_eq!(harms(t), expected.map(|it| format!("data-loss:{it}@1.0.0")));
    accept_all(t);
    runs(t, "other:1.0.0");
}

fn a_secret_that_leaves_a_chart_stays_if_its_pods_still_need_it(t: &mut Story) {
    let mut operator = object(DEPLOYMENT, "", "app", pods("registry.example/app:{{version}}"));
    operator["spec"]["template"]["spec"]["volumes"] = json!([
        {"name": "a", "secret": {"secretName": "db"}},
        {"name": "b", "configMap": {"name": "extra", "optional": true}},
    ]);
    let extra = object(CONFIG_MAP, "", "extra", json!({"data": {"a": "b"}}));
    install(t, &chart("1.0.0", &[operator.clone(), secret(json!({"a": "{{random}}"})), extra]));
    let before = stored(t);

    offer(t, &[&chart("1.0.1", &[operator])]);

    runs(t, "app:1.0.1");
    assert_eq!((stored(t), verbs(t, "db")), (before, vec!["keep".into()]));
    assert!(!t.get(CONFIG_MAP, "extra").exists());
}

fn a_password_that_is_made_up_under_another_name_is_a_hazard(t: &mut Story) {
    install(t, &chart("1.0.0", &[secret(json!({"password": "{{random}}"})), claim()]));
    keep_values(t, Some("true"));
    let renamed =
        merged(secret(json!({"password": "{{random}}"})), json!({"metadata": {"name": "new"}}));

    for (version, new) in [("1.0.1", renamed), ("1.0.2", secret(json!({"pw": "{{random}}"})))] {
        offer(t, &[&chart(version, &[new, claim()])]);
        assert_eq!(harms(t), [format!("data-loss:secret/db@{version}")]);
    }

    let password = stored(t)["password"].take();
    t.patch(SECRET, "db", json!({"data": {"pw": password}}));
    t.wait(70);
    runs(t, "app:1.0.2");
    assert_eq!(stored(t)["pw"], password);
}

fn the_hazards_that_a_review_finds_along_a_path_are_those_that_its_hops_have(t: &mut Story) {
    let password = || secret(json!({"password": "{{random}}"}));
    let set = |replicas: u8| scaled(json!({"replicas": replicas}));
    let all = [
        chart("1.0.0", &[set(2)]),
        chart("1.1.0", &[set(5), password()]),
        chart("1.2.0", &[set(4), password()]),
        chart("1.3.0", &[set(3), password()]),
    ];
    offer(t, &all.each_ref());
    subscribe(t, json!({"version": "1.0.0"}));

    let onwards = merged(t.subscription(&app()), json!({"spec": {"version": "1.3.0"}}));
    let ids = Vec::from_iter(t.review(vec![onwards]).remove(0).hazards.into_iter().map(|it| it.id));
    assert_eq!(ids.len(), 4);
    t.amend(&app(), merged(json!({"version": "1.3.0"}), upgrade(json!({"acceptHazards": ids}))));

    runs(t, "app:1.3.0");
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
