//! A Subscription that comes to name another package.

use super::*;

stories! {
    a_package_that_replaces_the_installed_csv_is_an_upgrade_with_its_history,
    a_kill_at_any_write_of_a_rename_loses_nothing,
    a_rename_waits_while_another_operator_requires_the_old_name,
    a_package_that_only_has_the_same_api_is_refused,
}

/// Installs `app`, and offers `tool`, which owns the same CRD and may replace it.
fn prepare(t: &mut Story, replaces: bool) -> (Bundle, Bundle) {
    let (old, new) = (app().owns(crd("Widget")), Bundle::new("tool", "2.0.0").owns(crd("Widget")));
    let new = new.spec(json!({"replaces": replaces.then_some(&old.name)}));
    t.install(&old);
    t.offer(&[&old, &new]);
    (old, new)
}

fn a_package_that_replaces_the_installed_csv_is_an_upgrade_with_its_history(t: &mut Story) {
    let (old, new) = prepare(t, true);
    let renamed = merged(subscription(HERE, "app", manual()), json!({"spec": {"name": "tool"}}));
    assert_eq!(json!(t.review(vec![renamed.clone()]))[0]["installedVersion"], "1.0.0");
    let before = t.get(DEPLOYMENT, "app");

    t.apply(renamed);

    t.installed(&old);
    assert_eq!(t.get(DEPLOYMENT, "app")["spec"], before["spec"]);
    t.approve(&new);
    assert_eq!(t.history(&old), ["Installed 1.0.0", "Reconfigured 1.0.0", "Upgraded 2.0.0"]);
    assert_eq!((t.list(CSV).len(), t.list(DEPLOYMENT).len(), t.list(OPERATOR).len()), (1, 1, 1));
    assert!(!t.get(SECRET, &record("app")).exists());

    t.amend(&old, json!({"version": "1.0.0", "installPlanApproval": "Automatic"}));
    t.installed(&old);
}

fn a_kill_at_any_write_of_a_rename_loses_nothing(_: &mut Story) {
    for writes in 0..8 {
        let t = &mut Story::new();
        let (old, new) = prepare(t, true);
        t.world.mishap = Some((writes, Mishap::Kill));

        t.amend(&old, json!({"name": "tool"}));

        assert_eq!(t.subscription(&old)["status"]["installedCSV"], new.name);
        assert_eq!(t.history(&old).len(), 3);
        assert!(!t.get(SECRET, &record("app")).exists());
    }
}

fn a_rename_waits_while_another_operator_requires_the_old_name(t: &mut Story) {
    let (old, new) = prepare(t, true);
    let user = Bundle::new("user", "1.0.0").depends_on(&old, ">=1.0.0");
    t.offer(&[&old, &new, &user]);
    t.subscribe(&user, json!({}));

    t.amend(&old, json!({"name": "tool"}));

    t.shows(&old, "Ready", Reason::StillRequired);
    assert!(!t.installed(&user).is("ResolutionFailed") && t.get(CSV, &old.name).exists());
    t.amend(&user, json!({"provided": ["app"]}));
    assert_eq!(t.subscription(&old)["status"]["installedCSV"], new.name);
    assert!(!t.installed(&user).is("ResolutionFailed"));
}

fn a_package_that_only_has_the_same_api_is_refused(t: &mut Story) {
    let (old, _) = prepare(t, false);

    t.amend(&old, json!({"name": "tool"}));

    t.shows(&old, "Ready", Reason::ConstraintsNotSatisfiable);
    t.gives(CSV, &old.name, Reason::InstallSucceeded);
}
