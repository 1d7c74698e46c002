//! Drift, damage and failures of the machinery.

use super::*;
use crate::lifecycle::{Key, record_id};

stories! {
    drift_is_repaired_unless_the_subscription_is_suspended,
    an_operator_that_breaks_is_reported_and_nothing_is_rolled_back,
    a_record_that_cannot_be_read_is_never_written_over,
    objects_that_are_restored_ahead_of_their_record_wait_for_it,
    an_install_comes_through_a_mishap_after_any_write,
    an_edit_that_first_shows_in_the_answer_to_a_report_is_acted_on,
}

fn drift_is_repaired_unless_the_subscription_is_suspended(t: &mut Story) {
    t.install(&app());
    t.amend(&app(), json!({"suspend": true}));

    t.delete(DEPLOYMENT, "app");

    t.shows(&app(), "Ready", Reason::Suspended);
    t.amend(&app(), json!({"suspend": false}));
    t.installed(&app());
    assert!(t.world.seen.reasons.contains(&Reason::DriftRepaired));
}

fn an_operator_that_breaks_is_reported_and_nothing_is_rolled_back(t: &mut Story) {
    t.install(&app());

    t.crash_pods(&[&app()]);
    t.wait(700);

    assert!(t.shows(&app(), "Ready", Reason::ComponentUnhealthy).says(&["exits with code 1"]));
    t.crash_pods(&[]);
    t.installed(&app());
    assert_eq!(t.history(&app()), ["Installed 1.0.0"]);
}

fn a_record_that_cannot_be_read_is_never_written_over(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);
    let name = format!("olm/{}", record_id(&Key::new(HERE, "app")).name);
    let intact = t.get(SECRET, &name)["data"].clone();

    t.patch(SECRET, &name, json!({"data": {"record": "AAAA"}}));
    t.offer(&[&v1, &v2]);

    assert!(t.shows(&v1, "Ready", Reason::Retrying).says(&["cannot be read", "backup"]));
    assert_eq!(t.get(SECRET, &name)["data"]["record"], "AAAA");
    t.patch(SECRET, &name, json!({"data": intact}));
    t.installed(&v2);
}

fn objects_that_are_restored_ahead_of_their_record_wait_for_it(t: &mut Story) {
    let marked = json!({"metadata": {"labels": {"operators.coreos.com/app.ops": ""}}});
    t.offer(&[&app()]);

    t.apply(merged(subscription(HERE, "app", json!({})), marked));

    t.shows(&app(), "Ready", Reason::WaitingForRestore);
    t.wait(30);
    t.installed(&app());
}

fn an_install_comes_through_a_mishap_after_any_write(_: &mut Story) {
    let lib = Bundle::new("lib", "1.0.0");
    let user = app().depends_on(&lib, ">=1.0.0");
    let mishaps = [Mishap::Kill, Mishap::FailWrite, Mishap::LoseAnswer].into_iter().cycle();
    for (writes, mishap) in (0..).zip(mishaps) {
        let mut t = Story::new();
        t.offer(&[&lib, &user]);
        t.world.mishap = Some((writes, mishap));

        t.subscribe(&user, json!({}));

        t.installed(&user);
        t.plan(&user, "Complete");
        assert_eq!(
            (t.history(&user).len(), t.list(INSTALL_PLAN).len()),
            (1, 1),
            "{mishap:?} at {writes}"
        );
        if t.world.mishap.is_some() {
            return assert!(writes > 20);
        }
    }
}

fn an_edit_that_first_shows_in_the_answer_to_a_report_is_acted_on(t: &mut Story) {
    t.install(&app());
    t.lag(SUBSCRIPTION, 60);

    t.amend(&app(), json!({"config": {"env": [{"name": "MODE", "value": "new"}]}}));
    t.offer(&[]);

    t.wait(60);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["env"][0]["value"], "new");
}
