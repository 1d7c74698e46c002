//! An acceptance covers the loss that was shown, once.

use super::chart_data::{accept_all, database, harms, open_hazards, scaled};
use super::chart_passwords::{claim, secret};
use super::charts::{chart, hook, install, offer, pods, runs, subscribe, values};
use super::*;
use crate::api::kind::STATEFUL_SET;

stories! {
    an_acceptance_covers_one_change_of_values,
    an_acceptance_that_was_never_used_covers_no_other_loss,
    accepting_one_new_password_accepts_no_other,
    an_acceptance_stays_used_through_a_rollback,
    a_deletion_that_is_accepted_while_a_verdict_is_open_follows_the_verdict,
    each_of_more_acceptances_than_a_plan_lists_is_used_up,
    an_acceptance_in_git_does_not_cover_a_reinstall,
    an_acceptance_from_before_the_install_covers_no_change_at_that_version,
    an_acceptance_stays_used_through_an_uninstall,
    a_plan_whose_pods_could_not_start_is_tried_again_on_the_same_acceptance,
}

fn an_acceptance_covers_one_change_of_values(t: &mut Story) {
    let password = object(SECRET, "", "db", json!({"stringData": {"password": "{{random}}"}}));
    let brief = database("{{image}}");
    install(t, &chart("1.0.0", &[crd("Widget").0, password, brief]));

    for (image, dropped, used) in
        [("other", "app", ""), ("app", "other", "+2"), ("other", "app", "+3")]
    {
        let before = t.get(SECRET, "db")["data"].take();
        t.amend(&app(), values(json!({"image": image})));
        let hazards = harms(t);
        assert!(hazards.contains(&format!("data-loss:secret/db@1.0.0{used}")), "{hazards:?}");
        assert_eq!(t.get(SECRET, "db")["data"], before);
        accept_all(t);
        runs(t, &format!("{image}:1.0.0"));
        assert!(!t.read(&database(dropped)).exists());
    }
}

fn an_acceptance_that_was_never_used_covers_no_other_loss(t: &mut Story) {
    let passwords = secret(json!({"password": "{{password}}", "token": "{{image}}"}));
    offer(t, &[&chart("1.0.0", &[scaled(json!({"replicas": "{{replicas}}"})), passwords])]);
    subscribe(t, values(json!({"replicas": 5})));
    t.amend(&app(), json!({"installPlanApproval": "Manual"}));
    t.amend(&app(), values(json!({"replicas": 4, "image": "other"})));
    let plans = t.list(INSTALL_PLAN);
    let hazards = plans.iter().flat_map(|it| it["status"]["hazards"].items());
    let ids = Vec::from_iter(hazards.map(|it| &it["id"]));
    assert_eq!(ids.len(), 2);
    t.amend(&app(), upgrade(json!({"acceptHazards": ids})));

    t.amend(&app(), values(json!({"replicas": 1, "password": "other"})));
    t.amend(&app(), json!({"installPlanApproval": "Automatic"}));

    assert_eq!(harms(t), ["data-loss:statefulset/db@1.0.0", "data-loss:secret/db@1.0.0"]);
    assert_eq!(t.get(STATEFUL_SET, "db")["spec"]["replicas"], 5);
}

fn accepting_one_new_password_accepts_no_other(t: &mut Story) {
    install(t, &chart("1.0.0", &[secret(json!({"password": "{{password}}"})), claim()]));
    t.amend(&app(), values(json!({"password": "given"})));
    let hazards = open_hazards(t);
    t.amend(&app(), values(json!({"password": null})));
    t.amend(&app(), upgrade(json!({"acceptHazards": hazards})));

    for other in ["{{random}}", "mistyped"] {
        t.amend(&app(), values(json!({"password": other})));
        assert!(hazards.len() == 1 && harms(t) == ["data-loss:secret/db@1.0.0"]);
    }
}

fn an_acceptance_stays_used_through_a_rollback(t: &mut Story) {
    let v1 = chart("1.0.0", &[crd("Widget").0, database("orders")]);
    install(t, &v1);
    offer(t, &[&v1, &chart("1.0.1", &[crd("Widget").0])]);
    accept_all(t);
    t.amend(&app(), json!({"version": "1.0.0"}));
    runs(t, "app:1.0.0");

    t.amend(&app(), json!({"version": "1.0.1"}));

    assert_eq!(harms(t), ["data-loss:widget/orders@1.0.1+2"]);
    assert!(t.read(&database("orders")).exists());
}

fn a_deletion_that_is_accepted_while_a_verdict_is_open_follows_the_verdict(t: &mut Story) {
    let test = hook("test", "test", json!({}));
    let objects = [crd("Widget").0, database("{{image}}"), test];
    install(t, &chart("1.0.0", &objects));
    t.amend(&app(), upgrade(json!({"verify": {"chartTests": true, "period": "5m"}})));
    offer(t, &[&chart("1.0.1", &objects)]);
    t.shows(&app(), "Verified", Reason::Verifying);

    t.amend(&app(), values(json!({"image": "other"})));
    accept_all(t);
    t.wait(400);

    t.shows(&app(), "Verified", Reason::Verified);
    assert_eq!(["app", "other"].map(|it| t.read(&database(it)).exists()), [false, true]);
}

fn each_of_more_acceptances_than_a_plan_lists_is_used_up(t: &mut Story) {
    let many = (0..52).map(|number| database(&format!("{{{{image}}}}-{number}")));
    install(t, &chart("1.0.0", &Vec::from_iter(many.chain([crd("Widget").0]))));
    let ids =
        ["app", "other"].map(|it| (0..52).map(move |n| format!("data-loss:widget/{it}-{n}@1.0.0")));
    t.amend(&app(), upgrade(json!({"acceptHazards": Vec::from_iter(ids.into_iter().flatten())})));
    for image in ["other", "app"] {
        t.amend(&app(), values(json!({"image": image})));
        runs(t, &format!("{image}:1.0.0"));
    }

    t.amend(&app(), values(json!({"image": "other"})));
    accept_all(t);

    let plans = t.list(INSTALL_PLAN);
    let hazards = plans.iter().flat_map(|it| it["status"]["hazards"].items());
    assert_eq!(hazards.filter(|it| it["accepted"] == false).count(), 2);
}

fn an_acceptance_in_git_does_not_cover_a_reinstall(t: &mut Story) {
    install(t, &chart("1.0.0", &[secret(json!({"password": "{{random}}"})), claim()]));
    t.amend(&app(), values(json!({"image": "other"})));

    for _ in 0..2 {
        accept_all(t);
        runs(t, "other:1.0.0");
        let spec = t.subscription(&app())["spec"].take();
        t.delete(SUBSCRIPTION, "app");
        subscribe(t, spec);
        assert_eq!(harms(t), ["data-loss:secret/db@1.0.0"]);
    }
}

fn an_acceptance_from_before_the_install_covers_no_change_at_that_version(t: &mut Story) {
    let objects = [crd("Widget").0, database("{{image}}")];
    let (v1, v2) = (chart("1.0.0", &objects), chart("1.0.1", &objects[..1]));
    let in_git = ["data-loss:widget/app@1.0.0", "data-loss:widget/app@1.0.1"];
    offer(t, &[&v1]);
    subscribe(t, upgrade(json!({"acceptHazards": in_git})));

    t.amend(&app(), values(json!({"image": "other"})));

    assert_eq!(harms(t), ["data-loss:widget/app@1.0.0+2"]);
    t.amend(&app(), values(json!({"image": "app"})));
    offer(t, &[&v1, &v2]);
    runs(t, "app:1.0.1");
}

fn an_acceptance_stays_used_through_an_uninstall(t: &mut Story) {
    let v1 = chart("1.0.0", &[crd("Widget").0, database("orders")]);
    install(t, &v1);
    offer(t, &[&v1, &chart("1.0.1", &[crd("Widget").0])]);
    accept_all(t);
    let spec = t.subscription(&app())["spec"].take();
    t.delete(SUBSCRIPTION, "app");
    subscribe(t, merged(spec, json!({"version": "1.0.0"})));
    runs(t, "app:1.0.0");

    t.amend(&app(), json!({"version": "1.0.1"}));

    assert_eq!(harms(t), ["data-loss:widget/orders@1.0.1+2"]);
    assert!(t.read(&database("orders")).exists());
}

fn a_plan_whose_pods_could_not_start_is_tried_again_on_the_same_acceptance(t: &mut Story) {
    let recreated = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let pods = merged(pods("registry.example/app:{{version}}"), recreated);
    let password = secret(json!({"password": "{{random}}"}));
    let usual = [crd("Widget").0, object(DEPLOYMENT, "", "app", pods), password];
    let v1 = chart("1.0.0", &[&usual[..], &[database("orders")]].concat());
    install(t, &v1);
    offer(t, &[&v1, &chart("1.0.1", &usual)]);
    t.cut_off_images(true);
    accept_all(t);

    t.wait(TIMEOUT + 30);
    t.cut_off_images(false);
    t.wait(TIMEOUT + 30);

    assert_eq!(t.history(&app())[1..], ["Untried 1.0.1", "RolledBack 1.0.0", "Upgraded 1.0.1"]);
    assert!(!t.read(&database("orders")).exists());
}
