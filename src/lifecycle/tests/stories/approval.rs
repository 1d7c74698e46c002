//! Who and what may start an upgrade, and when.

use super::*;

stories! {
    approval_from_git_covers_every_hop_up_to_its_version_and_takes_no_shortcut_past_it,
    approval_from_git_with_another_digest_approves_no_hop_and_says_so,
    auto_approval_passes_small_steps_that_gain_no_permission,
    an_upgrade_waits_for_its_window_and_a_first_install_does_not,
    each_version_soaks_before_the_next_hop_which_then_starts_by_itself,
    a_waiting_plan_proceeds_when_its_subscription_turns_automatic,
    manual_and_automatic_neighbours_move_independently,
    a_rejection_outlasts_its_plans_object_and_an_approval,
    an_operator_that_is_not_upgradeable_holds_its_upgrade,
    a_plan_that_is_no_longer_called_for_is_withdrawn,
}

fn approval_from_git_covers_every_hop_up_to_its_version_and_takes_no_shortcut_past_it(
    t: &mut Story,
) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    let v4 = v3
        .next("2.0.0")
        .edit(|csv| csv["metadata"]["annotations"] = json!({"olm.skipRange": "<2.0.0"}));
    behind(t, &[&v1, &v2, &v3, &v4]);

    t.amend(&v1, upgrade(json!({"approve": {"version": "1.2.0"}})));

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Upgraded 1.1.0", "Upgraded 1.2.0"]);
    assert_eq!(t.installed(&v3)["status"]["history"][2]["approvedBy"], "spec.upgrade.approve");
    t.plan(&v4, "RequiresApproval");
}

fn approval_from_git_with_another_digest_approves_no_hop_and_says_so(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    behind(t, &[&v1, &v2, &v3]);
    let right = t.world.registry.offered[2].fetched.digest.clone();
    let approve =
        |digest: &str| upgrade(json!({"approve": {"version": "1.2.0", "digest": digest}}));

    t.amend(&v1, approve(&format!("sha256:{}", "0".repeat(64))));
    assert!(t.installed(&v1).says(&["spec.upgrade.approve.digest", &right]));

    t.amend(&v1, approve(&right));
    t.installed(&v3);
}

fn auto_approval_passes_small_steps_that_gain_no_permission(t: &mut Story) {
    let patch = app().next("1.0.1");
    let minor = patch.next("1.1.0");
    let greedy = minor.next("1.1.1").permits(rule("", "pods", &["delete"]));
    behind(t, &[&app(), &patch, &minor, &greedy]);

    t.amend(&app(), upgrade(json!({"autoApprove": "Patch"})));
    t.plan(&minor, "RequiresApproval");
    t.installed(&patch);

    t.amend(&app(), upgrade(json!({"autoApprove": "Minor"})));
    t.plan(&greedy, "RequiresApproval");
    assert_eq!(
        t.installed(&minor)["status"]["history"][2]["approvedBy"],
        "spec.upgrade.autoApprove"
    );
}

fn an_upgrade_waits_for_its_window_and_a_first_install_does_not(t: &mut Story) {
    let (v1, v2) = two_versions();
    // It is noon, and Kolkata is five and a half hours ahead all year.
    let windows = json!([{"start": "18:00", "duration": "2h", "timeZone": "Asia/Kolkata"}]);
    t.offer(&[&v1, &v2]);

    t.subscribe(&v1, json!({"startingCSV": v1.name, "upgrade": {"windows": windows}}));

    t.wait(25 * 60);
    assert!(t.shows(&v1, "UpgradeHeld", Reason::OutsideWindow).says(&["12:30:00Z"]));
    t.installed(&v1);
    t.wait(5 * 60);
    t.installed(&v2);
}

fn each_version_soaks_before_the_next_hop_which_then_starts_by_itself(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.offer(&[&v1, &v2]);

    t.subscribe(&v1, json!({"startingCSV": v1.name, "upgrade": {"soak": "5m"}}));

    t.wait(4 * 60);
    t.shows(&v1, "UpgradeHeld", Reason::Soaking);
    t.wait(60);
    t.installed(&v2);
}

fn a_waiting_plan_proceeds_when_its_subscription_turns_automatic(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    t.shows(&v1, "InstallPlanPending", Reason::RequiresApproval);

    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));

    t.installed(&v2);
}

fn manual_and_automatic_neighbours_move_independently(t: &mut Story) {
    let [a1, b1, c1, helper] = ["a", "b", "c", "helper"].map(|name| Bundle::new(name, "1.0.0"));
    let a2 = a1.next("2.0.0").depends_on(&helper, ">=1.0.0");
    let (b2, c2) = (b1.next("2.0.0"), c1.next("2.0.0"));
    t.offer(&[&a1, &b1, &c1]);
    t.subscribe(&b1, json!({}));
    for bundle in [&a1, &c1] {
        t.subscribe(bundle, manual());
        t.approve(bundle);
    }

    t.offer(&[&a1, &a2, &b1, &b2, &c1, &c2, &helper]);

    t.installed(&b2);
    t.installed(&a1);
    let moved = &t.plan(&a2, "RequiresApproval")["spec"]["clusterServiceVersionNames"];
    assert_eq!(*moved, json!([a2.name, helper.name]));
    assert!(!t.get(CSV, &helper.name).exists());

    t.approve(&a2);

    t.installed(&a2);
    t.gives(CSV, &helper.name, Reason::InstallSucceeded);
    t.plan(&c2, "RequiresApproval");
    t.installed(&c1);
}

fn a_rejection_outlasts_its_plans_object_and_an_approval(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    let name = t.plan(&v2, "RequiresApproval").name().to_owned();
    let rejection =
        |why: Value| json!({"metadata": {"annotations": {"keelson.dev/rejected": why}}});

    t.patch(INSTALL_PLAN, &name, rejection(json!("not this week")));
    t.delete(INSTALL_PLAN, &name);
    t.approve(&v2);

    assert!(t.shows(&v1, "UpgradeHeld", Reason::Rejected).says(&["not this week"]));
    t.installed(&v1);
    t.patch(INSTALL_PLAN, &name, rejection(Value::Null));
    t.installed(&v2);
}

fn an_operator_that_is_not_upgradeable_holds_its_upgrade(t: &mut Story) {
    let (v1, v2) = two_versions();
    let upgradeable =
        |status: &str| json!({"spec": {"conditions": [{"type": "Upgradeable", "status": status}]}});
    t.install(&v1);
    t.patch(OPERATOR_CONDITION, &v1.name, upgradeable("False"));

    t.offer(&[&v1, &v2]);

    t.shows(&v1, "UpgradeHeld", Reason::OperatorConditionNotUpgradeable);
    assert_eq!(t.get(OPERATOR_CONDITION, &v1.name).condition("Upgradeable")["status"], "False");
    t.patch(OPERATOR_CONDITION, &v1.name, upgradeable("True"));
    t.installed(&v2);
}

fn a_plan_that_is_no_longer_called_for_is_withdrawn(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    let plan = t.plan(&v2, "RequiresApproval");

    t.offer(&[&v1]);

    assert!(!t.get(INSTALL_PLAN, plan.name()).exists() && !t.get(CONFIG_MAP, plan.name()).exists());
    assert!(!t.installed(&v1).is("InstallPlanPending"));
}
