//! A new version is judged by what becomes of its objects.

use super::super::simulator::charts;
use super::*;

stories! {
    a_good_version_passes_beside_objects_that_were_broken_and_only_then_does_the_next_start,
    a_regression_holds_the_next_hop_and_all_that_cannot_be_undone_until_it_heals,
    blips_edits_and_deletions_are_no_evidence,
    a_verdict_does_not_count_what_was_no_evidence,
    an_edit_by_the_chart_itself_is_evidence,
    an_edit_that_the_operator_ignores_is_evidence,
    an_edit_does_not_clear_what_has_regressed,
    a_regression_is_rolled_back_unasked_and_not_tried_again,
    a_kill_at_any_write_changes_no_verdict,
    a_waiver_or_a_period_of_zero_ends_the_wait,
    with_nothing_to_watch_nothing_waits,
    an_operator_that_keeps_restarting_has_regressed,
    an_operator_with_no_pods_gets_no_verdict,
    a_rule_says_what_healthy_means,
    rules_that_no_object_meets_are_warned_of,
    a_job_from_a_cron_job_has_to_succeed,
    a_charts_tests_have_to_succeed_and_its_old_objects_stay_until_then,
    a_tenant_is_judged_only_by_what_it_may_read,
}

/// The default, and a second look.
const PERIOD: u64 = 150;

fn widgets() -> Crd {
    crd("Widget").reporting()
}

fn widget(name: &str, is_ready: bool) -> Value {
    merged(widgets().object(name, json!({"size": 1})), json!({"status": {"ready": is_ready}}))
}

fn verify(policy: Value) -> Value {
    upgrade(json!({"verify": policy}))
}

/// Installs the first of three versions with `spec`, and gives it a healthy object.
fn prepare(t: &mut Story, spec: Value) -> [Bundle; 3] {
    let v1 = app().owns(widgets().field("old", "integer"));
    let v2 = v1.next("1.1.0").owns(widgets().versions(&["v1", "v2"]));
    t.offer(&[&v1]);
    t.subscribe(&v1, spec);
    t.apply(widget("a", true));
    [v1, v2.clone(), v2.next("1.2.0")]
}

/// Offers all, and has the second version fail its objects.
fn regress(t: &mut Story, all: &[Bundle; 3]) {
    t.world.node.reconciles = true;
    t.world.node.failing.extend(all[1].images());
    t.offer(&all.each_ref());
    t.wait(PERIOD);
}

fn evidence(t: &Story) -> Value {
    t.subscription(&app())["status"]["verification"].clone()
}

fn is_finished(t: &Story) -> bool {
    let crd = t.get(CRD, "widgets.example.com");
    let has_field = crd["spec"].to_string().contains(r#""old""#);
    assert_eq!(crd["status"]["storedVersions"], json!([if has_field { "v1" } else { "v2" }]));
    !has_field
}

fn a_good_version_passes_beside_objects_that_were_broken_and_only_then_does_the_next_start(
    t: &mut Story,
) {
    let all @ [_, v2, v3] = &prepare(t, json!({}));
    t.apply(widget("broken", false));

    t.offer(&all.each_ref());

    assert_eq!(t.installed(v2).condition("Verified")["status"], "Unknown");
    t.plan(v2, "Complete");
    t.shows(v2, "UpgradeHeld", Reason::Verifying);
    assert!(!is_finished(t));
    t.wait(PERIOD);
    t.installed(v3);
    assert!(is_finished(t));
    t.wait(PERIOD);
    t.shows(v3, "Verified", Reason::Verified);
    assert_eq!([&evidence(t)["watched"], &evidence(t)["alreadyFailing"]], [1, 1]);
    assert_eq!(
        t.history(v3)[1..],
        ["Upgraded 1.1.0", "Verified 1.1.0", "Upgraded 1.2.0", "Verified 1.2.0"]
    );
}

fn a_regression_holds_the_next_hop_and_all_that_cannot_be_undone_until_it_heals(t: &mut Story) {
    let all @ [_, v2, v3] = &prepare(t, json!({}));

    regress(t, all);

    t.shows(v2, "Verified", Reason::Regressed);
    t.shows(v2, "UpgradeHeld", Reason::Regressed);
    assert_eq!(
        (&evidence(t)["regressed"], &evidence(t)["objects"][0]["name"]),
        (&json!(1), &json!("a"))
    );
    t.world.restart();
    let mut writes = t.world.writes_within(std::time::Duration::from_secs(3600));
    writes.retain(|id| !id.is(INSTALL_PLAN));
    assert_eq!(writes, []);
    t.installed(v2);
    assert!(!is_finished(t));

    t.world.node.failing.clear();
    t.crash_pods(&[]);
    t.wait(PERIOD);
    t.installed(v3);
    assert!(is_finished(t));
}

fn blips_edits_and_deletions_are_no_evidence(t: &mut Story) {
    let [v1, v2, _] = prepare(t, json!({}));
    ["edited", "deleted", "late"].into_iter().for_each(|name| t.apply(widget(name, true)));
    t.offer(&[&v1, &v2]);

    t.apply(widget("a", false));
    t.apply(merged(widget("edited", false), json!({"spec": {"size": 2}})));
    t.remove(&widget("deleted", true));
    t.apply(widget("deleted", false));
    t.apply(widget("a", true));
    t.apply(widget("late", false));
    let since: jiff::Timestamp = evidence(t)["since"].text().parse().expect("it is a time");
    t.wait(125 - t.world.clock().now.duration_since(since).as_secs() as u64);
    t.shows(&v2, "Verified", Reason::Verifying);
    t.apply(widget("late", true));
    t.wait(30);

    assert_eq!(t.history(&v2)[1..], ["Upgraded 1.1.0", "Verified 1.1.0"]);
}

fn a_verdict_does_not_count_what_was_no_evidence(t: &mut Story) {
    let [v1, v2, _] = prepare(t, json!({}));
    t.offer(&[&v1, &v2]);

    t.apply(merged(widget("a", false), json!({"spec": {"size": 2}})));
    t.wait(5);
    t.apply(widget("new", false));
    t.wait(PERIOD);

    let subscription = t.shows(&v2, "Verified", Reason::NothingToWatch);
    assert_eq!(subscription["status"]["history"][2]["verifiedObjects"], 0);
    assert_eq!([&evidence(t)["excluded"], &evidence(t)["alreadyFailing"]], [1, 0]);
}

fn an_edit_by_the_chart_itself_is_evidence(t: &mut Story) {
    let own = |size: u8| widgets().object("own", json!({"size": size}));
    let operator = object(DEPLOYMENT, "", "app", pods("registry.example/app:{{version}}"));
    let chart =
        |version, size| charts::chart("app", version, &[widgets().0, operator.clone(), own(size)]);
    let report = |t: &mut Story, size: u8, is_ready: bool| {
        t.apply(merged(own(size), json!({"status": {"ready": is_ready}})));
    };
    t.world.charts = vec![chart("1.0.0", 1)];
    t.apply(charts::source());
    t.subscribe(&app(), merged(json!({"source": "charts"}), verify(json!({"for": "24h"}))));
    report(t, 1, true);
    t.world.charts.push(chart("1.1.0", 2));
    t.await_poll();
    assert_eq!(t.read(&own(2))["spec"]["size"], 2);

    report(t, 2, false);
    t.amend(&app(), verify(json!({"for": "2m"})));
    t.wait(PERIOD);

    t.shows(&app(), "Verified", Reason::Regressed);
}

fn an_edit_that_the_operator_ignores_is_evidence(t: &mut Story) {
    let [v1, v2, _] = prepare(t, json!({}));
    let seen = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}});
    t.apply(merged(widget("a", true), seen.clone()));
    t.offer(&[&v1, &v2]);

    t.apply(merged(merged(widget("a", true), seen), json!({"spec": {"size": 2}})));
    t.wait(PERIOD);

    t.shows(&v2, "Verified", Reason::Regressed);
}

fn an_edit_does_not_clear_what_has_regressed(t: &mut Story) {
    let all = &prepare(t, json!({}));
    regress(t, all);

    t.apply(merged(widget("a", false), json!({"spec": {"size": 2}})));
    t.wait(PERIOD);

    t.shows(&all[1], "Verified", Reason::Regressed);
}

fn a_regression_is_rolled_back_unasked_and_not_tried_again(t: &mut Story) {
    let all @ [v1, v2, _] = &prepare(t, verify(json!({"onRegression": "Rollback"})));
    t.amend(
        v1,
        merged(
            merged(manual(), json!({"version": "1.1.0"})),
            upgrade(json!({"approve": {"version": "1.1.0", "digest": null}})),
        ),
    );
    t.world.node.reconciles = true;
    t.world.node.failing.extend(v2.images());
    t.offer(&all.each_ref());
    t.amend(v1, upgrade(json!({"approve": null})));

    t.wait(PERIOD + TIMEOUT);

    assert_eq!(t.history(v1)[1..], ["Upgraded 1.1.0", "Regressed 1.1.0", "RolledBack 1.0.0"]);
    assert_eq!(t.read(&widget("a", true))["status"]["ready"], true);
    assert!(t.shows(v1, "Verified", Reason::Regressed).is("InstallPlanFailed") && !is_finished(t));
    t.world.node.failing.clear();
    t.amend(v1, upgrade(json!({"retry": "1"})));
    t.approve(v2);
    t.wait(PERIOD);
    t.shows(v2, "Verified", Reason::Verified);
}

fn a_kill_at_any_write_changes_no_verdict(_: &mut Story) {
    for writes in (0..66).step_by(3) {
        let t = &mut Story::new();
        let [v1, v2, _] = &prepare(t, verify(json!({"onRegression": "Rollback"})));
        t.world.mishap = Some((writes, Mishap::Kill));
        t.world.node.reconciles = true;
        t.world.node.failing.extend(v2.images());

        t.offer(&[v1, v2]);
        t.wait(2 * PERIOD);

        assert_eq!(
            t.history(v1)[2..],
            ["Regressed 1.1.0", "RolledBack 1.0.0"],
            "after {writes} writes"
        );
    }
}

fn a_waiver_or_a_period_of_zero_ends_the_wait(t: &mut Story) {
    let [v1, v2, v3] = &prepare(t, json!({"version": "<=1.1.0"}));
    regress(t, &[v1, v2, v3].map(Clone::clone));

    t.amend(v1, verify(json!({"waive": "1.0.0"})));
    t.shows(v2, "Verified", Reason::Regressed);
    t.amend(v1, verify(json!({"waive": "v1.1.0"})));
    t.shows(v2, "Verified", Reason::Waived);
    assert_eq!(t.history(v2)[2..], ["Regressed 1.1.0", "Waived 1.1.0"]);
    assert!(is_finished(t));

    t.amend(v1, merged(verify(json!({"for": "0s"})), json!({"version": "1.x"})));
    assert!(!t.installed(v3).condition("Verified").exists());
}

fn with_nothing_to_watch_nothing_waits(t: &mut Story) {
    let all = prepare(t, json!({}));
    t.apply(widget("a", false));

    t.offer(&all.each_ref());

    t.installed(&all[2]);
    t.shows(&all[2], "Verified", Reason::NothingToWatch);
    assert!(is_finished(t));
}

fn an_operator_that_keeps_restarting_has_regressed(t: &mut Story) {
    let [v1, v2, _] = prepare(t, json!({}));
    t.world.node.restarting.extend(v2.images());

    t.offer(&[&v1, &v2]);
    t.wait(PERIOD);

    t.shows(&v2, "Verified", Reason::Regressed);
    assert_eq!(evidence(t)["regressed"], 0);
}

fn an_operator_with_no_pods_gets_no_verdict(t: &mut Story) {
    let [v1, v2, _] = prepare(t, verify(json!({"onRegression": "Rollback"})));
    t.offer(&[&v1, &v2]);

    t.scale(&v2, 0);
    t.wait(TIMEOUT);

    t.shows(&v2, "Verified", Reason::Verifying);
    t.scale(&v2, 1);
    t.wait(60);
    t.shows(&v2, "Verified", Reason::Verified);
}

fn a_rule_says_what_healthy_means(t: &mut Story) {
    let rule =
        |kind: &str, text: &str| verify(json!({"healthy": [{"kind": kind, "expression": text}]}));
    let [v1, v2, _] = prepare(t, json!({}));
    for text in ["self.status.ready ==", "status.ready"] {
        t.amend(&v1, rule("Widget", text));
        t.shows(&v1, "Ready", Reason::InvalidSpec);
    }
    t.amend(&v1, rule("Widgit", "self.status.ready"));
    t.shows(&v1, "Warning", Reason::NeedsAttention);
    t.amend(&v1, rule("Widget", "!self.status.ready"));
    t.apply(widget("odd", false));
    t.offer(&[&v1, &v2]);

    t.apply(widget("a", false));
    t.apply(widget("odd", true));
    t.wait(PERIOD);

    assert_eq!(
        Vec::from_iter(evidence(t)["objects"].items().iter().map(|it| &it["name"])),
        ["odd"]
    );
}

fn rules_that_no_object_meets_are_warned_of(t: &mut Story) {
    let rule = json!({"kind": "Widget", "expression": "self.status.raedy"});
    let [v1, v2, _] = prepare(t, verify(json!({"healthy": [rule]})));
    assert!(!t.installed(&v1).is("Warning"));

    t.offer(&[&v1, &v2]);

    assert!(t.shows(&v2, "Verified", Reason::NothingToWatch).is("Warning"));
}

fn pods(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}})
}

fn a_job_from_a_cron_job_has_to_succeed(t: &mut Story) {
    let (v1, v2) = two_versions();
    t.install(&v1);
    t.amend(&v1, verify(json!({"cronJob": "smoke"})));
    t.world.node.crashing.insert("smoke".into());
    t.offer(&[&v1, &v2]);
    t.wait(PERIOD);
    assert!(t.shows(&v2, "Verified", Reason::Verifying).is("Warning"));

    t.apply(object(CRON_JOB, HERE, "smoke", json!({"spec": {"jobTemplate": pods("smoke")}})));
    t.world.restart();
    t.wait(PERIOD);

    t.shows(&v2, "Verified", Reason::Regressed);
    assert_eq!((t.world.node.jobs_run.len(), t.list(JOB).len()), (1, 1));
    t.world.node.crashing.clear();
    t.amend(&v1, upgrade(json!({"retry": "1"})));
    t.wait(60);
    t.shows(&v2, "Verified", Reason::Verified);
    assert_eq!((t.world.node.jobs_run.len(), t.list(JOB).len()), (2, 0));
}

fn a_charts_tests_have_to_succeed_and_its_old_objects_stay_until_then(t: &mut Story) {
    let marked = json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}});
    let (test, own) = (
        object(JOB, "", "test", merged(pods("test"), marked)),
        widgets().object("own", json!({"size": 1})),
    );
    let operator = object(DEPLOYMENT, "", "app", pods("registry.example/app:{{version}}"));
    let v1 =
        charts::chart("app", "1.0.0", &[widgets().0, test.clone(), operator.clone(), own.clone()]);
    t.world.charts = vec![v1];
    t.apply(charts::source());
    let policy = verify(json!({"chartTests": true, "onRegression": "Rollback"}));
    t.subscribe(&app(), merged(json!({"source": "charts"}), policy));
    let before = t.read(&own);
    t.amend(&app(), upgrade(json!({"acceptHazards": ["data-loss:widget/own@1.1.0"]})));
    t.world.node.crashing.insert("test".into());

    t.world.charts.push(charts::chart("app", "1.1.0", &[widgets().0, test, operator]));
    t.await_poll();

    assert_eq!(t.history(&app())[1..], ["Upgraded 1.1.0", "Regressed 1.1.0", "RolledBack 1.0.0"]);
    assert_eq!(t.read(&own).uid(), before.uid());
    t.world.node.crashing.clear();
    t.amend(&app(), upgrade(json!({"retry": "1"})));
    assert!(t.read(&own).exists());
    t.wait(PERIOD);
    t.shows(&app(), "Verified", Reason::Verified);
    assert!(!t.read(&own).exists() && t.world.node.jobs_run.len() == 2);
}

fn a_tenant_is_judged_only_by_what_it_may_read(t: &mut Story) {
    let [v1, v2, _] = prepare(t, json!({"version": "1.0.0"}));
    site("team", Some("installer")).into_iter().for_each(|object| t.apply(object));
    t.apply(subscription("team", "app", json!({})));
    let own = merged(widget("own", true), json!({"metadata": {"namespace": "team"}}));
    t.apply(own);
    t.offer(&[&v1, &v2]);

    t.apply(widget("a", false));
    t.wait(PERIOD);

    t.gives(SUBSCRIPTION, "team/app", Reason::Verified);
    assert_eq!(t.get(SUBSCRIPTION, "team/app")["status"]["verification"]["watched"], 1);
}
