//! A version has failed only if its pods ran and did not become healthy, and then it has.

use super::*;

stories! {
    a_version_whose_image_comes_late_is_not_passed_over,
    an_untried_version_gives_way_to_one_that_may_skip_it,
    an_untried_rollback_gives_way_to_an_upgrade,
    a_version_that_is_down_comes_back_and_the_hop_is_tried_again_on_the_same_approval,
    passing_over_a_failed_version_needs_a_person_unless_the_catalog_allows_it,
    the_clock_stands_still_while_the_api_server_is_away,
    the_clock_runs_on_through_restarts,
    a_new_version_that_is_not_upgradeable_is_left_to_run,
    an_operator_with_no_pods_is_not_healthy_and_is_not_upgraded,
}

fn a_version_whose_image_comes_late_is_not_passed_over(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    t.install(&v1);
    t.cut_off_images(true);

    t.offer(&[&v1, &v2, &v3]);
    t.wait(3 * TIMEOUT);

    assert_eq!(t.history(&v1), ["Installed 1.0.0"]);
    t.cut_off_images(false);
    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Upgraded 1.1.0", "Upgraded 1.2.0"]);
}

fn an_untried_version_gives_way_to_one_that_may_skip_it(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v1.next("1.2.0").spec(json!({"skips": [v2.name]}));
    t.install(&v1);
    t.cut_off_images(true);
    t.offer(&[&v1, &v2]);
    t.wait(TIMEOUT + 30);

    t.offer(&[&v1, &v2, &v3]);
    t.cut_off_images(false);

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Superseded 1.1.0", "Upgraded 1.2.0"]);
}

fn an_untried_rollback_gives_way_to_an_upgrade(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"startingCSV": v1.name}));
    t.cut_off_images(true);
    t.amend(&v1, json!({"version": "1.0.0"}));
    t.wait(TIMEOUT + 30);

    t.amend(&v1, json!({"version": null}));
    t.offer(&[&v1, &v2, &v3]);
    t.cut_off_images(false);

    t.installed(&v3);
}

fn a_version_that_is_down_comes_back_and_the_hop_is_tried_again_on_the_same_approval(
    t: &mut Story,
) {
    let v1 = app().deployment(json!({"strategy": {"type": "Recreate"}}));
    let v2 = v1.next("1.1.0");
    behind(t, &[&v1, &v2]);
    t.cut_off_images(true);
    t.approve(&v2);

    t.wait(TIMEOUT + 30);
    t.cut_off_images(false);

    t.installed(&v1);
    t.shows(&v1, "UpgradeHeld", Reason::Untried);
    t.wait(TIMEOUT);
    assert_eq!(t.history(&v1)[1..], ["Untried 1.1.0", "RolledBack 1.0.0", "Upgraded 1.1.0"]);
}

fn passing_over_a_failed_version_needs_a_person_unless_the_catalog_allows_it(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    t.install(&v1);
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2, &v3]);

    t.wait(TIMEOUT + 30);

    t.installed(&v1);
    t.plan(&v3, "RequiresApproval");
    t.world.referee.allows_leaps = true;
    let skipping =
        v3.edit(|csv| csv["metadata"]["annotations"] = json!({"olm.skipRange": "<1.2.0"}));
    t.offer(&[&v1, &v2, &skipping]);
    t.installed(&v3);
}

fn the_clock_stands_still_while_the_api_server_is_away(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2]);

    t.world.is_away = true;
    t.wait(2 * TIMEOUT);
    t.world.is_away = false;
    t.wait(60);
    t.crash_pods(&[]);

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Upgraded 1.1.0"]);
}

fn the_clock_runs_on_through_restarts(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2]);

    for _ in 0..TIMEOUT / 10 {
        t.world.restart();
        t.wait(20);
    }

    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Failed 1.1.0", "RolledBack 1.0.0"]);
}

fn a_new_version_that_is_not_upgradeable_is_left_to_run(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);
    t.crash_pods(&[&v2]);
    t.offer(&[&v1, &v2]);

    let conditions = json!([{"type": "Upgradeable", "status": "False", "message": "migrating"}]);
    t.patch(OPERATOR_CONDITION, &v2.name, json!({"spec": {"conditions": conditions}}));
    t.wait(2 * TIMEOUT);

    assert!(t.shows(&v1, "Ready", Reason::OperatorConditionNotUpgradeable).says(&["migrating"]));
    t.crash_pods(&[]);
    t.installed(&v2);
}

fn an_operator_with_no_pods_is_not_healthy_and_is_not_upgraded(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);

    t.amend(&v1, json!({"config": {"patches": [{"merge": {"replicas": 0}}]}}));
    t.offer(&[&v1, &v2]);

    assert!(!t.shows(&v1, "UpgradeHeld", Reason::NoPods).ready());
    t.scale(&v1, 1);
    t.installed(&v2);
    t.scale(&v1, 0);
    t.shows(&v1, "Ready", Reason::ComponentUnhealthy);
}
