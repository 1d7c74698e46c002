//! An API that moves from one package to another.

use super::*;

stories! {
    both_packages_upgrade_in_one_plan,
    if_the_taker_fails_the_giver_goes_back_too,
    if_the_giver_fails_the_taker_goes_back_too,
    a_new_taker_that_fails_is_removed_again,
    a_requested_rollback_of_either_takes_the_other_along,
    a_taker_that_drops_a_field_in_use_is_held_and_the_plan_shows_the_change,
    a_taker_that_the_handover_installed_can_be_uninstalled_for_a_rollback,
    both_go_back_though_the_failing_taker_has_lost_its_subscription,
    a_giver_that_is_held_gets_its_plan_once_the_taker_is_free_to_move,
}

/// The giver and the taker, before and after.
fn versions() -> [Bundle; 4] {
    let (giver, taker) = (Bundle::new("giver", "1.0.0"), Bundle::new("taker", "1.0.0"));
    let (needy, owning) = (giver.next("2.0.0").requires(&crd("Widget")), taker.next("2.0.0"));
    [giver.owns(crd("Widget")), taker, needy, owning.owns(crd("Widget").field("extra", "integer"))]
}

fn widget() -> Value {
    crd("Widget").object("precious", json!({"size": 3}))
}

/// Installs the first versions, and then offers all while the pods of `crashing` exit.
fn hand_over(t: &mut Story, crashing: Option<usize>) -> [Bundle; 4] {
    let all = versions();
    t.offer(&[&all[0], &all[1]]);
    all[..2].iter().for_each(|it| t.subscribe(it, json!({})));
    t.apply(widget());
    t.crash_pods(&Vec::from_iter(crashing.map(|it| &all[it])));
    t.offer(&all.each_ref());
    all
}

#[track_caller]
fn only_these_run(t: &Story, bundles: &[&Bundle]) {
    bundles.iter().for_each(|it| drop(t.installed(it)));
    assert_eq!((t.list(CSV).len(), t.list(DEPLOYMENT).len()), (bundles.len(), bundles.len()));
    assert_eq!(t.read(&widget())["spec"]["size"], 3);
}

fn both_packages_upgrade_in_one_plan(t: &mut Story) {
    let [_, _, giver, taker] = hand_over(t, None);

    only_these_run(t, &[&giver, &taker]);
    assert_eq!(t.plan(&giver, "Complete"), t.plan(&taker, "Complete"));
    let crd = t.get(CRD, "widgets.example.com");
    assert_eq!(crd["metadata"]["annotations"]["keelson.dev/source"], "taker@2.0.0");
}

fn if_the_taker_fails_the_giver_goes_back_too(t: &mut Story) {
    let [giver, taker, ..] = hand_over(t, Some(3));
    t.shows(&giver, "Ready", Reason::WaitingForDependency);

    t.wait(3 * TIMEOUT);

    only_these_run(t, &[&giver, &taker]);
    assert_eq!(t.history(&giver)[1..], ["Superseded 2.0.0", "RolledBack 1.0.0"]);
    assert_eq!(t.history(&taker)[1..], ["Failed 2.0.0", "RolledBack 1.0.0"]);
}

fn if_the_giver_fails_the_taker_goes_back_too(t: &mut Story) {
    let [giver, taker, ..] = hand_over(t, Some(2));

    t.wait(3 * TIMEOUT);

    only_these_run(t, &[&giver, &taker]);
    assert_eq!(t.history(&taker)[1..], ["Superseded 2.0.0", "RolledBack 1.0.0"]);
    t.shows(&taker, "UpgradeHeld", Reason::Conflict);
}

fn a_new_taker_that_fails_is_removed_again(t: &mut Story) {
    let [giver, _, needy, taker] = versions();
    t.install(&giver);
    t.apply(widget());
    t.crash_pods(&[&taker]);

    t.offer(&[&giver, &needy, &taker]);
    t.wait(3 * TIMEOUT);

    only_these_run(t, &[&giver]);
    assert_eq!(t.history(&giver)[1..], ["Failed 2.0.0", "RolledBack 1.0.0"]);
}

fn a_requested_rollback_of_either_takes_the_other_along(t: &mut Story) {
    let [giver, taker, needy, owning] = hand_over(t, None);
    for pinned in [&giver, &taker] {
        let pin = |value| json!({"metadata": {"annotations": {"keelson.dev/hold": value}}});
        t.patch(SUBSCRIPTION, &pinned.package, pin("1.0.0"));
        only_these_run(t, &[&giver, &taker]);

        t.patch(SUBSCRIPTION, &pinned.package, pin("released"));
        only_these_run(t, &[&needy, &owning]);
    }
}

fn a_taker_that_drops_a_field_in_use_is_held_and_the_plan_shows_the_change(t: &mut Story) {
    let [_, _, needy, taker] = versions();
    let wide = crd("Widget").field("old", "integer");
    let (giver, stored) =
        (Bundle::new("giver", "1.0.0").owns(wide.clone()), wide.object("a", json!({"old": 1})));
    t.install(&giver);
    t.apply(stored.clone());

    t.offer(&[&giver, &needy, &taker]);

    t.shows(&giver, "UpgradeHeld", Reason::Hazard);
    let status = t.plan(&needy, "Planning")["status"].clone();
    let of_crd = status["changeDetails"].items().iter().filter(|it| it["kind"] == CRD.1);
    assert_eq!(Vec::from_iter(of_crd.map(|it| &it["verb"])), ["change"; 2]);
    assert_eq!(status["hazards"].items().len(), 1);
    t.world.referee.accept_loss("widgets.example.com", None);
    t.amend(&giver, upgrade(json!({"acceptHazards": ["data-loss:widgets.example.com@2.0.0"]})));
    t.installed(&needy);
    assert!(!t.get(CRD, "widgets.example.com")["spec"].to_string().contains(r#""old""#));
}

fn a_taker_that_the_handover_installed_can_be_uninstalled_for_a_rollback(t: &mut Story) {
    let [giver, _, needy, taker] = versions();
    t.install(&giver);
    t.apply(widget());
    t.offer(&[&giver, &needy, &taker]);
    let generated = t.list(SUBSCRIPTION).into_iter().find(|it| it["spec"]["name"] == "taker");
    let name = generated.expect("it has one").name().to_owned();
    t.patch(SUBSCRIPTION, &name, json!({"spec": {"deletionPolicy": "Uninstall"}}));
    t.delete(SUBSCRIPTION, &name);
    t.gives(SUBSCRIPTION, &name, Reason::StillRequired);

    t.amend(&giver, json!({"version": "1.0.0"}));

    only_these_run(t, &[&giver]);
}

fn both_go_back_though_the_failing_taker_has_lost_its_subscription(t: &mut Story) {
    let [giver, taker, ..] = hand_over(t, Some(3));

    t.delete(SUBSCRIPTION, "taker");
    t.wait(3 * TIMEOUT);

    t.installed(&giver);
    t.gives(CSV, &taker.name, Reason::InstallSucceeded);
}

fn a_giver_that_is_held_gets_its_plan_once_the_taker_is_free_to_move(t: &mut Story) {
    let all = versions();
    let [giver, taker, ..] = &all;
    t.offer(&[giver, taker]);
    t.subscribe(giver, json!({"installPlanApproval": "Manual"}));
    t.approve(giver);
    t.subscribe(taker, json!({}));
    t.amend(taker, json!({"suspend": true}));
    t.offer(&all.each_ref());
    t.shows(giver, "UpgradeHeld", Reason::Conflict);

    t.amend(taker, json!({"suspend": false}));

    t.shows(giver, "InstallPlanPending", Reason::RequiresApproval);
}
