//! Neither approval nor rejection can be reached round.

use super::*;

stories! {
    a_rejection_outlasts_a_catalog_that_slips_back,
    a_rejected_dependency_holds_its_dependant_on_whose_plan_it_can_be_lifted,
    a_rejection_that_the_watch_has_yet_to_bring_stops_an_approved_plan,
    a_rejection_outlasts_its_subscription_and_an_uninstall_but_not_its_namespace,
    a_rejection_outlasts_a_plan_that_is_deleted_before_the_controller_has_read_it,
    a_dependant_waits_for_a_subscription_that_is_invalid_or_suspended,
}

fn annotate(t: &mut Story, bundle: &Bundle, why: Option<&str>) {
    let is_its = |plan: &Value| {
        plan["spec"]["clusterServiceVersionNames"][0] == bundle.name
            && !plan["status"]["startTime"].exists()
    };
    let plan = t.list(INSTALL_PLAN).into_iter().find(is_its).expect("it waits");
    t.patch(
        INSTALL_PLAN,
        plan.name(),
        json!({"metadata": {"annotations": {"keelson.dev/rejected": why}}}),
    );
}

fn a_rejection_outlasts_a_catalog_that_slips_back(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    annotate(t, &v2, Some("not now"));
    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));

    t.offer(&[&v1]);
    t.offer(&[&v1, &v2]);

    assert!(t.shows(&v1, "UpgradeHeld", Reason::Rejected).says(&["not now"]));
    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Rejected 1.1.0"]);
    annotate(t, &v2, None);
    t.installed(&v2);
}

fn a_rejected_dependency_holds_its_dependant_on_whose_plan_it_can_be_lifted(t: &mut Story) {
    let lib1 = Bundle::new("lib", "1.0.0");
    let (lib2, v2) = (lib1.next("1.1.0"), app().next("1.1.0").depends_on(&lib1, ">=1.1.0"));
    t.install(&app());
    t.offer(&[&app(), &lib1]);
    t.subscribe(&lib1, json!({}));
    t.amend(&lib1, manual());
    t.offer(&[&app(), &lib1, &lib2]);
    annotate(t, &lib2, Some("too new"));
    t.amend(&lib1, json!({"installPlanApproval": "Automatic"}));

    t.offer(&[&app(), &v2, &lib1, &lib2]);

    assert!(t.shows(&v2, "UpgradeHeld", Reason::Rejected).says(&["lib 1.1.0", "too new"]));
    assert_eq!(t.history(&lib1), ["Installed 1.0.0", "Rejected 1.1.0"]);
    annotate(t, &v2, None);
    t.installed(&v2);
    assert_eq!(t.history(&lib1), ["Installed 1.0.0", "Rejected 1.1.0", "Upgraded 1.1.0"]);
}

fn a_rejection_that_the_watch_has_yet_to_bring_stops_an_approved_plan(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    t.lag(INSTALL_PLAN, 30);
    annotate(t, &v2, Some("no"));

    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));
    t.wait(60);

    t.shows(&v1, "UpgradeHeld", Reason::Rejected);
    t.installed(&v1);
}

fn a_rejection_outlasts_its_subscription_and_an_uninstall_but_not_its_namespace(t: &mut Story) {
    let (v1, v2) = two_versions();
    let has_record = |t: &Story| t.get(SECRET, &record("app")).exists();
    behind(t, &[&v1, &v2]);
    annotate(t, &v2, Some("never"));
    t.amend(&v1, json!({"deletionPolicy": "Uninstall"}));

    for _ in ["an uninstall", "a first install that never starts"] {
        t.delete(SUBSCRIPTION, "app");
        assert!(t.list(CSV).is_empty() && t.list(OPERATOR).is_empty() && has_record(t));
        t.subscribe(&v2, json!({}));
        t.shows(&v2, "Ready", Reason::Rejected);
        assert_eq!(t.history(&v2), ["Rejected 1.1.0"]);
    }

    t.delete(SUBSCRIPTION, "app");
    t.delete(NAMESPACE, HERE);
    assert!(!has_record(t));
}

fn a_rejection_outlasts_a_plan_that_is_deleted_before_the_controller_has_read_it(t: &mut Story) {
    let (v1, v2) = two_versions();
    behind(t, &[&v1, &v2]);
    let plan = crate::api::ObjectId::of(&t.plan(&v2, "RequiresApproval"));
    let rejection = json!({"metadata": {"annotations": {"keelson.dev/rejected": "no"}}});

    t.world.server.patch(&plan, &rejection, USER).expect("it is there");
    t.world.server.delete(&plan, None);
    t.world.restart();
    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));

    t.shows(&v1, "UpgradeHeld", Reason::Rejected);
    annotate(t, &v2, None);
    assert!(!t.plan(&v2, "Complete")["metadata"]["finalizers"][0].exists());
}

fn a_dependant_waits_for_a_subscription_that_is_invalid_or_suspended(t: &mut Story) {
    let lib = Bundle::new("lib", "1.0.0");
    let user = app().depends_on(&lib, ">=1.0.0");
    t.offer(&[&lib, &lib.next("2.0.0"), &user]);
    t.subscribe(&lib, json!({"version": "1.0.0", "upgrade": {"soak": "a while"}}));

    t.subscribe(&user, json!({}));

    t.shows(&user, "Ready", Reason::WaitingForDependency);
    t.amend(&lib, json!({"upgrade": null, "suspend": true}));
    assert!(t.list(CSV).is_empty());
    t.amend(&lib, json!({"suspend": false}));
    t.installed(&lib);
    t.installed(&user);
}
