//! What an approval and a rejection cover.

use super::*;

fn digest(plan: &Value) -> &str {
    plan["status"]["bundleLookups"][0]["digest"].text()
}

#[test]
#[ignore = "needs a cluster"]
fn when_a_bundles_tag_moves_a_new_plan_asks_again_and_what_it_shows_is_installed() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let first = t.waiting_upgrade(&v1, &v2);

    let swapped = v2.container(json!({"args": ["--swapped"]}));
    t.main_catalog().push_bundle(&swapped);

    t.gone(PLAN, first.name());
    let second = t.approve(&v2);
    assert_ne!(digest(&second), digest(&first));
    assert_mentions(&lines(&second["status"]["changes"]), &["--swapped"]);
    let entry = &t.settled(&v2)["status"]["history"][1];
    assert_eq!(entry["digest"], digest(&second));
}

#[test]
#[ignore = "needs a cluster"]
fn a_newer_catalog_supersedes_a_plan_and_its_approval_with_it() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let swapped = v2.container(json!({"args": ["--swapped"]}));
    let first = t.waiting_upgrade(&v1, &v2);
    t.upgrade_policy(&v1, json!({"soak": "1h"}));
    t.approve(&v2);
    t.plan(&v2, "Planning");
    t.shows(&v1, "InstallPlanPending", "Soaking");
    let plans = t.record(PLAN);

    t.offer(&[&v1, &swapped, &t.bundle("other", "1.0.0")]);

    t.gone(PLAN, first.name());
    t.upgrade_policy(&v1, json!({"soak": "0s"}));
    t.wait(SUBSCRIPTION, &v1.package, |it| it.ready() && !it.is("UpgradeHeld"));
    let second = t.plan(&v2, "RequiresApproval");
    assert_ne!(digest(&second), digest(&first));
    assert_eq!(second["spec"]["approved"], false);
    let mut earlier = plans.through(&second);
    earlier.retain(|it| it.name() == first.name());
    assert!(earlier.iter().all(|it| digest(it) == digest(&first)));
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));
}

#[test]
#[ignore = "needs a cluster"]
fn a_rejected_plan_stays_held_whatever_approves_it_until_the_rejection_is_lifted() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let plan = t.waiting_upgrade(&v1, &v2);
    let annotations = json!({"keelson.dev/rejected": "not this week"});

    t.patch(PLAN, plan.name(), json!({"metadata": {"annotations": annotations}}));
    t.shows(&v1, "UpgradeHeld", "Rejected");
    let failure = review(&t, &[t.subscription(&v1, json!({}))], &[]).expect_err("it is rejected");
    assert_mentions(&failure, &["not this week"]);
    t.approve(&v2);
    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));
    let remade = t.wait(PLAN, plan.name(), |it| it.exists() && it.uid() != plan.uid());
    t.delete(PLAN, plan.name());

    t.wait(PLAN, plan.name(), |it| {
        it.exists() && it.uid() != remade.uid() && it.says(&["not this week"])
    });
    let held = t.shows(&v1, "UpgradeHeld", "Rejected");
    assert!(held.ready() && !t.get(CSV, &v2.name).exists());
    let message = held.condition("UpgradeHeld")["message"].text();
    t.kubectl(message.split_once("kubectl ").expect("it gives the command").1).run();
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn a_rejection_holds_although_its_plan_is_deleted_while_the_controller_is_down() {
    let t = Test::private(&[]);
    let v1 = t.bundle("app", "1.0.0");
    let plan = t.waiting_upgrade(&v1, &v1.next("1.1.0"));
    t.cluster.stop_controller("KILL");

    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));
    t.cluster.keelson().args(["reject", plan.name(), "-n", &t.name]).run();
    t.delete(PLAN, plan.name());
    t.cluster.start_controller(&[]);

    t.shows(&v1, "UpgradeHeld", "Rejected");
    t.wait(PLAN, plan.name(), |it| it.exists() && it.uid() != plan.uid());
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));
}
