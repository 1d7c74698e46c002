//! Which version is chosen, and what the status says of the others.

use super::*;

stories! {
    a_version_range_holds_back_what_lies_outside_it,
    a_version_with_no_path_to_the_head_is_never_called_up_to_date,
    a_version_for_a_later_kubernetes_waits_for_it,
    an_upgrade_that_a_dependant_rules_out_waits_until_that_is_gone,
    a_second_owner_is_refused_from_another_namespace_with_the_same_target,
    of_two_owners_subscribed_at_once_exactly_one_installs,
    an_incompatible_copy_of_a_helper_crd_is_refused,
    a_dependant_waits_for_its_dependency_and_is_dropped_with_it,
    a_starting_csv_that_never_runs_gives_way_to_its_successors,
    only_the_older_of_two_subscriptions_counts_and_an_invalid_one_does_nothing,
}

fn a_version_range_holds_back_what_lies_outside_it(t: &mut Story) {
    let (v1, v1_1) = two_versions();
    t.offer(&[&v1, &v1_1, &v1_1.next("2.0.0")]);

    t.subscribe(&v1, json!({"version": "1.0.0"}));
    assert_eq!(t.installed(&v1)["status"]["availableVersion"], "2.0.0");
    assert_eq!(t.list(INSTALL_PLAN).len(), 1);

    t.amend(&v1, json!({"version": "1.x"}));
    t.installed(&v1_1);
    t.shows(&v1, "UpgradeHeld", Reason::VersionRange);
    t.plan(&v1_1, "Complete");
    assert_eq!(t.list(INSTALL_PLAN).len(), 2);
}

fn a_version_with_no_path_to_the_head_is_never_called_up_to_date(t: &mut Story) {
    let v2 = app().at("2.0.0");
    t.install(&app());

    t.offer(&[&v2, &v2.next("3.0.0")]);

    let stranded = t.shows(&app(), "UpgradeHeld", Reason::NoUpgradePath);
    assert_eq!(stranded["status"]["state"], "UpgradeAvailable");
    assert_eq!(t.installed(&app())["status"]["availableVersion"], "3.0.0");
}

fn a_version_for_a_later_kubernetes_waits_for_it(t: &mut Story) {
    let v2 = app().next("2.0.0").spec(json!({"minKubeVersion": "1.34.0"}));
    t.offer(&[&app(), &v2]);
    t.subscribe(&app(), json!({}));
    t.shows(&app(), "UpgradeHeld", Reason::KubernetesVersion);

    let version = Some(semver::Version::new(1, 34, 0));
    t.world.process.change(t.world.now, |view, changes| view.set_kube_version(version, changes));

    t.rest();
    t.installed(&v2);
}

fn an_upgrade_that_a_dependant_rules_out_waits_until_that_is_gone(t: &mut Story) {
    let lib = Bundle::new("lib", "1.0.0");
    let (newer, user) = (lib.next("2.0.0"), app().depends_on(&lib, "<2.0.0"));
    t.offer(&[&lib, &user]);
    t.subscribe(&lib, json!({}));
    t.subscribe(&user, json!({"deletionPolicy": "Uninstall"}));

    t.offer(&[&lib, &newer, &user]);

    t.shows(&lib, "UpgradeHeld", Reason::Conflict);
    t.delete(SUBSCRIPTION, "app");
    t.installed(&newer);
}

/// A Subscription to `second` in `namespace` is refused for `crd`, and nothing is installed for it.
#[track_caller]
fn assert_refused(t: &mut Story, namespace: &str, second: &Bundle, crd: &Crd) {
    let before = t.get(CRD, crd.name());
    t.apply(subscription(namespace, &second.package, json!({})));

    let name = format!("{namespace}/{}", second.package);
    t.gives(SUBSCRIPTION, &name, Reason::ConstraintsNotSatisfiable);
    assert!(t.get(SUBSCRIPTION, &name).says(&["first", "second", crd.name()]));
    assert_eq!(t.get(CRD, crd.name()), before);
    assert!(!t.world.writes.iter().any(|id| id.name.contains("second") && !id.is(SUBSCRIPTION)));
}

fn a_second_owner_is_refused_from_another_namespace_with_the_same_target(t: &mut Story) {
    let [first, second] =
        ["first", "second"].map(|it| Bundle::new(it, "1.0.0").owns(crd("Widget")));
    t.offer(&[&first, &second]);
    t.subscribe(&first, json!({}));
    site("other", None).into_iter().for_each(|object| t.apply(object));
    t.patch(OPERATOR_GROUP, "other/group", json!({"spec": {"targetNamespaces": [HERE]}}));

    assert_refused(t, "other", &second, &crd("Widget"));
}

fn of_two_owners_subscribed_at_once_exactly_one_installs(t: &mut Story) {
    let [a, b] = ["a", "b"].map(|it| Bundle::new(it, "1.0.0").owns(crd("Widget")));
    t.subscribe(&a, json!({}));
    t.subscribe(&b, json!({}));

    t.offer(&[&a, &b]);

    let (winner, loser) = if t.subscription(&a).ready() { (a, b) } else { (b, a) };
    t.installed(&winner);
    t.shows(&loser, "Ready", Reason::ConstraintsNotSatisfiable);
    assert_eq!((t.list(CSV).len(), t.list(DEPLOYMENT).len()), (1, 1));
}

fn an_incompatible_copy_of_a_helper_crd_is_refused(t: &mut Story) {
    let first = Bundle::new("first", "1.0.0").ships(crd("Helper").0);
    let second = Bundle::new("second", "1.0.0").ships(crd("Helper").field("size", "string").0);
    t.offer(&[&first, &second]);
    t.subscribe(&first, json!({}));

    assert_refused(t, HERE, &second, &crd("Helper"));
}

fn a_dependant_waits_for_its_dependency_and_is_dropped_with_it(t: &mut Story) {
    let lib = Bundle::new("lib", "1.0.0");
    let newer = lib.next("2.0.0");
    let v2 = app().next("1.1.0").depends_on(&lib, ">=2.0.0");
    t.offer(&[&lib, &app()]);
    t.subscribe(&lib, json!({"installPlanApproval": "Manual", "upgrade": {"timeout": "1m"}}));
    t.approve(&lib);
    t.subscribe(&app(), json!({}));
    t.crash_pods(&[&newer]);
    t.offer(&[&lib, &newer, &app(), &v2]);

    t.approve(&v2);

    t.shows(&v2, "Ready", Reason::WaitingForDependency);
    assert!(!t.get(CSV, &v2.name).exists());
    t.wait(70);
    assert_eq!(t.history(&app()), ["Installed 1.0.0", "Superseded 1.1.0"]);
    t.installed(&app());
    t.installed(&lib);
}

fn a_starting_csv_that_never_runs_gives_way_to_its_successors(t: &mut Story) {
    let (v1, v2) = two_versions();
    let v3 = v2.next("1.2.0");
    t.crash_pods(&[&v1, &v2]);
    t.offer(&[&v1, &v2, &v3]);

    t.subscribe(&v1, json!({"startingCSV": v1.name, "upgrade": {"timeout": "1m"}}));

    t.wait(130);
    t.installed(&v3);
    assert_eq!(t.list(CSV).len(), 1);
}

fn only_the_older_of_two_subscriptions_counts_and_an_invalid_one_does_nothing(t: &mut Story) {
    t.offer(&[&app()]);
    t.subscribe(&app(), json!({"version": "one"}));
    t.apply(merged(subscription(HERE, "app", json!({})), json!({"metadata": {"name": "again"}})));

    t.shows(&app(), "Ready", Reason::InvalidSpec);
    t.gives(SUBSCRIPTION, "again", Reason::DuplicateSubscription);
    assert!(t.list(CSV).is_empty());

    t.delete(SUBSCRIPTION, "app");
    t.gives(SUBSCRIPTION, "again", Reason::InstallSucceeded);
}
