//! Drift, damage and failures of the machinery.

use std::time::Duration;

use super::*;
use crate::api::{ObjectId, kind};
use crate::lifecycle::{Feed, Update};

stories! {
    drift_is_repaired_unless_the_subscription_is_suspended,
    an_operator_that_breaks_is_reported_and_nothing_is_rolled_back,
    a_record_that_cannot_be_read_is_never_written_over,
    a_revision_that_is_lost_with_its_bundle_needs_a_person,
    a_watch_that_keeps_starting_over_holds_up_no_write_of_another_kind,
    objects_that_are_restored_ahead_of_their_record_wait_for_it,
    a_record_that_is_restored_long_after_its_revision_is_waited_for,
    a_backup_that_lacks_the_record_is_adopted_on_request,
    an_install_comes_through_a_mishap_after_any_write,
    an_edit_that_first_shows_in_the_answer_to_a_report_is_acted_on,
    after_a_restore_of_etcd_it_settles_on_what_is_there,
    a_revision_that_no_record_names_is_kept_for_a_week,
    a_pin_that_is_restored_with_no_record_keeps_the_newer_version_from_running,
    a_mistyped_channel_is_said_to_bring_no_upgrades,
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
    let name = record("app");
    let intact = t.get(SECRET, &name)["data"].clone();

    t.patch(SECRET, &name, json!({"data": {"record": "AAAA"}}));
    t.offer(&[&v1, &v2]);

    assert!(t.shows(&v1, "Ready", Reason::RecordUnreadable).says(&["cannot be read", "backup"]));
    assert_eq!(t.subscription(&v1)["status"]["waitsFor"], "Remedy");
    assert_eq!(t.get(SECRET, &name)["data"]["record"], "AAAA");
    t.patch(SECRET, &name, json!({"data": intact}));
    t.installed(&v2);
}

fn a_revision_that_is_lost_with_its_bundle_needs_a_person(t: &mut Story) {
    t.install(&app());
    let packed = t.world.registry.offered[0].fetched.packed().expect("it is a bundle");
    let secret = packed.secrets().next().expect("it has one");
    t.offer(&[&Bundle::new("other", "1.0.0")]);

    t.world.server.delete(&ObjectId::of(&secret), None);
    t.world.restart();
    t.rest();

    t.shows(&app(), "Ready", Reason::RecordUnreadable);
    t.world.server.apply(&secret, "velero").expect("it is valid");
    t.wait(60);
    t.installed(&app());
}

/// So does the watch of a kind whose CRD is gone, or whose conversion webhook is down.
fn a_watch_that_keeps_starting_over_holds_up_no_write_of_another_kind(t: &mut Story) {
    let feed = Feed::Managed(kind::API_SERVICE.id("", ""));
    t.offer(&[&app()]);

    t.world.put(&subscription(HERE, "app", json!({}))).expect("it is valid");
    for _ in 0..1000 {
        let world = &mut t.world;
        world.process.change(world.now, |view, out| view.take_in(&feed, Update::Listing, out));
        world.end_step();
        world.run(Duration::from_millis(100), 1);
    }

    t.installed(&app());
    assert!(!t.world.seen.reasons.contains(&Reason::Retrying));
}

fn objects_that_are_restored_ahead_of_their_record_wait_for_it(t: &mut Story) {
    let marked = json!({"metadata": {"labels": {"operators.coreos.com/app.ops": ""}}});
    t.offer(&[&app()]);

    t.apply(merged(subscription(HERE, "app", json!({})), marked));

    t.shows(&app(), "Ready", Reason::WaitingForRestore);
    t.wait(30);
    t.installed(&app());
}

/// Restores a backup of an upgraded install into `t`, and returns the record that it has left out.
fn restore_all_but_the_record(t: &mut Story) -> Value {
    let (mut origin, (v1, v2)) = (Story::new(), two_versions());
    origin.install(&v1);
    origin.offer(&[&v1, &v2]);
    let lost = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "managedFields": null});
    let restored = |it: &Value| merged(it.clone(), json!({"metadata": lost, "status": null}));
    let is_wanted = |id: &crate::api::ObjectId| {
        id.name.starts_with("keelson-revision-") || id.is(CSV) || id.is(SUBSCRIPTION)
    };
    t.offer(&[&v1, &v2]);
    for (_, object) in origin.world.server.all().filter(|(id, _)| is_wanted(id)) {
        t.world.server.apply(&restored(object), "velero").expect("it is valid");
    }
    t.wait(3600);
    t.shows(&v2, "Ready", Reason::WaitingForRestore);
    restored(&origin.get(SECRET, &record("app")))
}

fn a_record_that_is_restored_long_after_its_revision_is_waited_for(t: &mut Story) {
    let (record, (_, v2)) = (restore_all_but_the_record(t), two_versions());

    t.world.server.create(&record, "velero").expect("its name is free");
    t.rest();

    t.installed(&v2);
    assert_eq!(t.history(&v2), ["Installed 1.0.0", "Upgraded 1.1.0"]);
}

fn a_backup_that_lacks_the_record_is_adopted_on_request(t: &mut Story) {
    let (_, (_, v2)) = (restore_all_but_the_record(t), two_versions());

    t.patch(CSV, &v2.name, json!({"metadata": {"annotations": {"keelson.dev/revision": null}}}));

    t.installed(&v2);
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

fn after_a_restore_of_etcd_it_settles_on_what_is_there(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    let backup = (t.world.server.etcd.clone(), t.world.node.clone(), t.world.referee.clone());
    t.approve(&v2);
    t.installed(&v2);

    (t.world.server.etcd, t.world.node, t.world.referee) = backup;
    t.world.process.list_again(&t.world.server);
    t.rest();

    t.installed(&v1);
    assert_eq!(t.list(CSV).len(), 1);
    t.approve(&v2);
    t.installed(&v2);
}

fn a_revision_that_no_record_names_is_kept_for_a_week(t: &mut Story) {
    const DAY: u64 = 24 * 3600;
    t.offer(&[&app()]);
    let secret = t.world.registry.offered[0]
        .fetched
        .packed()
        .expect("it is a bundle")
        .secrets()
        .next()
        .expect("it has one");
    let name = format!("olm/{}", secret.name());
    t.delete(CATALOG_SOURCE, "olm/main");

    t.world.server.apply(&secret, "velero").expect("it is valid");

    t.wait(6 * DAY);
    t.world.restart();
    assert!(t.get(SECRET, &name).exists());
    t.wait(DAY + 100);
    assert!(!t.get(SECRET, &name).exists());
}

fn a_pin_that_is_restored_with_no_record_keeps_the_newer_version_from_running(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.offer(&[&v1, &v2]);
    let pin = json!({"metadata": {"annotations": {"keelson.dev/hold": "1.0.0"}}});

    t.apply(merged(subscription(HERE, "app", json!({})), pin));

    assert_eq!(t.history(&v1), ["Installed 1.0.0"]);
    assert!(t.world.writes.iter().all(|id| id.name != v2.name));
}

fn a_mistyped_channel_is_said_to_bring_no_upgrades(t: &mut Story) {
    t.install(&app());

    t.amend(&app(), json!({"channel": "stabel"}));

    t.shows(&app(), "UpgradeHeld", Reason::ConstraintsNotSatisfiable);
    assert_eq!(t.installed(&app())["status"]["state"], "UpgradeFailed");
}
