//! Helm charts: values, one rendering, hooks, and taking over a release.

use std::io::Write;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;

use super::super::simulator::charts;
use super::*;
use crate::content::chart::Chart;

stories! {
    a_rendering_is_made_once_and_outlasts_restarts_approval_and_rollback,
    a_change_of_values_is_a_plan_that_waits_for_no_upgrade,
    bad_values_leave_what_runs_alone_and_show_nowhere_if_secret,
    values_that_fail_are_undone_and_not_tried_again_until_they_change,
    a_version_that_is_tried_again_with_the_same_pods_fails_again,
    an_approval_of_versions_covers_no_change_of_values,
    a_release_keeps_its_name,
    a_major_step_needs_approval,
    a_rejected_version_is_not_brought_by_other_values,
    hooks_run_once_and_in_order_whenever_the_controller_is_killed,
    a_hook_that_fails_ends_the_upgrade_before_it_changes_anything,
    a_hook_that_fails_holds_an_uninstall_until_hooks_are_left_out,
    a_chart_that_is_let_go_runs_no_hook_and_loses_nothing_whenever_the_controller_is_killed,
    two_charts_share_a_crd_that_no_bundle_may_then_own,
    a_kind_that_the_cluster_lacks_is_a_dependency,
    a_release_is_taken_over_as_it_is_and_out_of_helms_reach,
    a_tenants_values_are_read_only_as_far_as_its_account_may,
}

pub(super) fn pods(image: &str) -> Value {
    let container =
        json!({"name": "operator", "image": image, "args": ["--password={{password}}"]});
    let template =
        json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [container]}});
    json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": template}})
}

pub(super) fn chart(version: &str, more: &[Value]) -> Arc<Chart> {
    let certificate = "-----BEGIN CERTIFICATE----- {{random}} -----END CERTIFICATE-----";
    let key = object(SECRET, "", "app", json!({"stringData": {"key": certificate}}));
    let deployment = object(DEPLOYMENT, "", "app", pods("registry.example/{{image}}:{{version}}"));
    charts::chart("app", version, &[&[key, deployment], more].concat())
}

pub(super) fn hook(name: &str, events: &str, more: Value) -> Value {
    let annotations = merged(json!({"helm.sh/hook": events}), more);
    object(JOB, "", name, merged(pods(name), json!({"metadata": {"annotations": annotations}})))
}

pub(super) fn offer(t: &mut Story, charts: &[&Arc<Chart>]) {
    t.world.charts = charts.iter().copied().cloned().collect();
    t.apply(charts::source());
    t.await_poll();
}

pub(super) fn values(values: Value) -> Value {
    json!({"config": {"values": values}})
}

pub(super) fn subscribe(t: &mut Story, spec: Value) {
    let usual = merged(json!({"source": "charts"}), values(json!({"image": "app"})));
    t.subscribe(&app(), merged(usual, spec));
}

pub(super) fn install(t: &mut Story, chart: &Arc<Chart>) {
    offer(t, &[chart]);
    subscribe(t, json!({"deletionPolicy": "Uninstall"}));
    runs(t, "app:1.0.0");
}

#[track_caller]
pub(super) fn runs(t: &Story, image: &str) {
    t.shows(&app(), "Ready", Reason::InstallSucceeded);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], format!("registry.example/{image}"));
}

pub(super) fn crash(t: &mut Story, images: &[&str]) {
    t.world.node.crashing = images.iter().map(ToString::to_string).collect();
}

fn values_secret(namespace: &str, text: &str) -> Value {
    object(
        SECRET,
        namespace,
        "values",
        json!({"data": {"values.yaml": BASE64_STANDARD.encode(text)}}),
    )
}

fn from_secret() -> Value {
    json!({"config": {"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}})
}

fn a_rendering_is_made_once_and_outlasts_restarts_approval_and_rollback(t: &mut Story) {
    let (v1, v2, next) = (chart("1.0.0", &[]), chart("1.1.0", &[]), app().next("1.1.0"));
    install(t, &v1);
    let key = t.get(SECRET, "app")["data"].clone();
    t.amend(&app(), manual());
    offer(t, &[&v1, &v2]);
    let plan = t.plan(&next, "RequiresApproval");

    t.world.restart();
    t.await_poll();
    t.approve(&next);
    runs(t, "app:1.1.0");
    assert_eq!(t.plan(&next, "Complete").uid(), plan.uid());
    assert_ne!(t.get(SECRET, "app")["data"], key);

    offer(t, &[]);
    t.amend(&app(), json!({"version": "1.0.0"}));
    t.approve(&app());
    runs(t, "app:1.0.0");
    t.delete(SECRET, "app");
    assert_eq!((&t.get(SECRET, "app")["data"], t.world.renderings.len()), (&key, 2));
}

fn a_change_of_values_is_a_plan_that_waits_for_no_upgrade(t: &mut Story) {
    let (v1, v2) = (chart("1.0.0", &[]), chart("1.1.0", &[]));
    install(t, &v1);
    t.amend(&app(), manual());
    offer(t, &[&v2]);

    t.amend(&app(), values(json!({"image": "other"})));
    t.shows(&app(), "Ready", Reason::RequiresApproval);
    assert_eq!(t.plan(&app(), "RequiresApproval")["status"]["moves"][0]["verb"], "reconfigure");
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], "registry.example/app:1.0.0");
    t.approve(&app());

    runs(t, "other:1.0.0");
    assert_eq!(t.history(&app()), ["Installed 1.0.0", "Reconfigured 1.0.0"]);
    assert!(t.subscription(&app())["status"]["history"][1]["message"].text().contains("values."));
    t.plan(&app().next("1.1.0"), "RequiresApproval");
}

fn bad_values_leave_what_runs_alone_and_show_nowhere_if_secret(t: &mut Story) {
    install(t, &chart("1.0.0", &[]));
    let running = t.get(DEPLOYMENT, "app");
    let is_secret = |t: &Story| {
        let shown = [SUBSCRIPTION, INSTALL_PLAN, CONFIG_MAP, CSV].map(|kind| t.list(kind));
        !json!(shown).to_string().contains("hunter2")
    };

    t.amend(&app(), from_secret());
    t.shows(&app(), "Ready", Reason::ValuesNotFound);
    for (text, reason) in [
        ("password: \"hunter2", Reason::ValuesInvalid),
        ("password: [hunter2]", Reason::RenderFailed),
    ] {
        t.apply(values_secret(HERE, text));
        t.shows(&app(), "Ready", reason);
        assert!(is_secret(t));
    }
    assert_eq!(t.get(DEPLOYMENT, "app"), running);

    t.apply(values_secret(HERE, "password: hunter2"));
    assert_eq!(t.get(DEPLOYMENT, "app").container()["args"][0], "--password=hunter2");
    assert!(is_secret(t));
}

fn values_that_fail_are_undone_and_not_tried_again_until_they_change(t: &mut Story) {
    install(t, &chart("1.0.0", &[]));
    t.amend(&app(), json!({"config": {"values": null}, "upgrade": {"timeout": "60s"}}));
    t.apply(values_secret(HERE, "image: good"));
    t.amend(&app(), from_secret());
    let (key, before) = (t.get(SECRET, "app")["data"].clone(), t.history(&app()).len());
    crash(t, &["registry.example/bad:1.0.0", "registry.example/app:1.0.0"]);

    t.apply(values_secret(HERE, "image: bad"));
    t.wait(TIMEOUT);

    assert_eq!(t.history(&app())[before..], ["Failed 1.0.0", "RolledBack 1.0.0"]);
    t.shows(&app(), "Ready", Reason::ConfigHeld);
    assert_eq!(t.get(SECRET, "app")["data"], key);
    t.apply(values_secret(HERE, "image: better"));
    runs(t, "better:1.0.0");
}

fn a_version_that_is_tried_again_with_the_same_pods_fails_again(t: &mut Story) {
    let (v1, v2) = (chart("1.0.0", &[]), chart("1.1.0", &[]));
    install(t, &v1);
    t.amend(&app(), upgrade(json!({"onFailure": "Stay", "timeout": "60s"})));
    crash(t, &["registry.example/app:1.1.0"]);
    offer(t, &[&v1, &v2]);
    t.wait(90);

    t.amend(&app(), upgrade(json!({"retry": "1"})));
    t.wait(90);

    assert_eq!(t.history(&app())[1..], ["Failed 1.1.0"; 2]);
}

fn an_approval_of_versions_covers_no_change_of_values(t: &mut Story) {
    install(t, &chart("1.0.0", &[]));
    let from_git = upgrade(json!({"approve": {"version": "1.0.0"}, "autoApprove": "Minor"}));

    t.amend(&app(), merged(merged(manual(), from_git), values(json!({"image": "other"}))));

    t.shows(&app(), "Ready", Reason::RequiresApproval);
}

fn a_release_keeps_its_name(t: &mut Story) {
    install(t, &chart("1.0.0", &[]));

    t.amend(&app(), json!({"releaseName": "other"}));

    t.shows(&app(), "Ready", Reason::InvalidSpec);
    assert_eq!(t.history(&app()), ["Installed 1.0.0"]);
    t.amend(&app(), json!({"releaseName": "app"}));
    runs(t, "app:1.0.0");
}

fn a_major_step_needs_approval(t: &mut Story) {
    let all = ["1.0.0", "1.1.0", "2.0.0"].map(|version| chart(version, &[]));
    install(t, &all[0]);

    offer(t, &all.each_ref());

    runs(t, "app:1.1.0");
    t.approve(&app().next("2.0.0"));
    runs(t, "app:2.0.0");
}

fn a_rejected_version_is_not_brought_by_other_values(t: &mut Story) {
    let (v1, v2, next) = (chart("1.0.0", &[]), chart("1.1.0", &[]), app().next("1.1.0"));
    install(t, &v1);
    t.amend(&app(), manual());
    offer(t, &[&v1, &v2]);
    let rejection = json!({"metadata": {"annotations": {"keelson.dev/rejected": "no"}}});
    t.patch(INSTALL_PLAN, t.plan(&next, "RequiresApproval").name(), rejection);

    t.amend(
        &app(),
        merged(values(json!({"image": "other"})), json!({"installPlanApproval": "Automatic"})),
    );

    runs(t, "other:1.0.0");
    t.shows(&app(), "UpgradeHeld", Reason::Rejected);
}

fn hooks_run_once_and_in_order_whenever_the_controller_is_killed(_: &mut Story) {
    let hooks = [
        hook("a", "pre-install", json!({"helm.sh/hook-weight": "5"})),
        hook(
            "b",
            "pre-install, post-install",
            json!({"helm.sh/hook-delete-policy": "hook-succeeded"}),
        ),
        hook("c", "pre-upgrade,test", json!({})),
    ];
    let chart = chart("1.0.0", &hooks);
    for writes in 0..30 {
        let t = &mut Story::new();
        offer(t, &[&chart]);
        t.world.mishap = Some((writes, Mishap::Kill));

        subscribe(t, json!({}));
        t.await_poll();

        runs(t, "app:1.0.0");
        assert_eq!(t.world.node.jobs_run, ["b", "a", "b"], "killed after {writes} writes");
        assert_eq!(Vec::from_iter(t.list(JOB).iter().map(Object::name)), ["a"]);
    }
}

fn a_hook_that_fails_ends_the_upgrade_before_it_changes_anything(t: &mut Story) {
    let (v1, v2) =
        (chart("1.0.0", &[]), chart("1.1.0", &[hook("migrate", "pre-upgrade", json!({}))]));
    install(t, &v1);
    let template = t.get(DEPLOYMENT, "app")["metadata"]["generation"].clone();
    crash(t, &["migrate", "registry.example/app:1.1.0"]);

    offer(t, &[&v1, &v2]);

    assert_eq!(t.history(&app())[1..], ["Failed 1.1.0", "RolledBack 1.0.0"]);
    assert_eq!(t.get(DEPLOYMENT, "app")["metadata"]["generation"], template);
    let changes = &t.plan(&app().next("1.1.0"), "Failed")["status"]["changeDetails"];
    assert_eq!([&changes[1]["verb"], &changes[1]["name"]], ["run", "migrate"]);
    crash(t, &[]);
    t.amend(&app(), upgrade(json!({"retry": "1"})));
    runs(t, "app:1.1.0");
    assert_eq!(t.world.node.jobs_run, ["migrate"; 2]);
}

fn a_hook_that_fails_holds_an_uninstall_until_hooks_are_left_out(t: &mut Story) {
    install(t, &chart("1.0.0", &[hook("guard", "pre-delete", json!({}))]));
    crash(t, &["guard"]);

    t.delete(SUBSCRIPTION, "app");
    t.shows(&app(), "Ready", Reason::HookFailed);
    assert!(t.get(DEPLOYMENT, "app").exists());

    let skip = json!({"metadata": {"annotations": {"keelson.dev/skip-hooks": "true"}}});
    t.patch(SUBSCRIPTION, "app", skip);
    assert!([SUBSCRIPTION, DEPLOYMENT, JOB].iter().all(|kind| t.list(*kind).is_empty()));
}

fn a_chart_that_is_let_go_runs_no_hook_and_loses_nothing_whenever_the_controller_is_killed(
    _: &mut Story,
) {
    let chart = chart("1.0.0", &[hook("farewell", "pre-delete", json!({}))]);
    for writes in 0..12 {
        let t = &mut Story::new();
        install(t, &chart);
        t.amend(&app(), json!({"deletionPolicy": "LetGo"}));
        let running = t.get(DEPLOYMENT, "app");
        t.world.mishap = Some((writes, Mishap::Kill));

        t.delete(SUBSCRIPTION, "app");
        t.await_poll();

        let left = t.get(DEPLOYMENT, "app");
        assert_eq!((left.uid(), &left["spec"]), (running.uid(), &running["spec"]));
        assert!(
            !left["metadata"]["labels"]["olm.managed"].exists() && t.get(SECRET, "app").exists()
        );
        assert!([SUBSCRIPTION, CSV, JOB].iter().all(|kind| t.list(*kind).is_empty()));
    }
}

fn two_charts_share_a_crd_that_no_bundle_may_then_own(t: &mut Story) {
    let [ours, theirs] = ["ours", "theirs"].map(|field| crd("Widget").field(field, "integer").0);
    let (first, second) = (chart("1.0.0", &[ours]), charts::chart("other", "1.0.0", &[theirs]));
    install(t, &first);
    offer(t, &[&first, &second]);
    let (other, owner) =
        (Bundle::new("other", "1.0.0"), Bundle::new("owner", "1.0.0").owns(crd("Widget")));

    t.subscribe(&other, json!({"source": "charts"}));
    t.offer(&[&owner]);
    t.subscribe(&owner, json!({}));

    t.shows(&other, "Ready", Reason::InstallSucceeded);
    assert_mentions(&t.get(CRD, "widgets.example.com")["spec"].to_string(), &["ours", "theirs"]);
    t.shows(&owner, "Ready", Reason::ConstraintsNotSatisfiable);
}

fn a_kind_that_the_cluster_lacks_is_a_dependency(t: &mut Story) {
    let widget = crd("Widget").object("own", json!({"size": 1}));
    offer(t, &[&chart("1.0.0", std::slice::from_ref(&widget))]);
    subscribe(t, json!({}));
    t.shows(&app(), "Ready", Reason::WaitingForDependency);
    assert!(t.list(DEPLOYMENT).is_empty());

    t.offer(&[&Bundle::new("lib", "1.0.0").owns(crd("Widget"))]);

    runs(t, "app:1.0.0");
    assert!(t.read(&widget).exists() && t.get(DEPLOYMENT, "lib").exists());
}

fn a_release_is_taken_over_as_it_is_and_out_of_helms_reach(t: &mut Story) {
    let marks = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": HERE});
    let objects = [
        object(SECRET, HERE, "app", json!({"data": {"key": "b2xk"}})),
        object(DEPLOYMENT, HERE, "app", pods("registry.example/app:1.0.0")),
    ];
    for object in &objects {
        let marked = merged(object.clone(), json!({"metadata": {"annotations": marks}}));
        t.world.server.apply(&marked, "helm").expect("it is valid");
    }
    let release = json!({
        "chart": {"metadata": {"name": "app", "version": "1.0.0"}},
        "config": {"image": "app"},
        "manifest": objects.each_ref().map(Value::to_string).join("\n---\n"),
    });
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(release.to_string().as_bytes()).expect("it is in memory");
    let data = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().expect("likewise")));
    let stored = |status: &str| {
        let labels = json!({"owner": "helm", "name": "app", "version": "1", "status": status});
        object(
            SECRET,
            HERE,
            "release",
            json!({"metadata": {"labels": labels}, "data": {"release": data}}),
        )
    };
    let install_hook = [hook("seed", "pre-install", json!({}))];
    offer(t, &[&chart("1.0.0", &install_hook), &chart("2.0.0", &install_hook)]);
    t.apply(stored("pending-upgrade"));
    let spec = merged(json!({"source": "charts"}), values(json!({"image": "app"})));
    let adopt = json!({"metadata": {"annotations": {"keelson.dev/adopt": "true"}}});

    t.apply(merged(subscription(HERE, "app", spec), adopt));
    t.shows(&app(), "Ready", Reason::CannotAdopt);
    t.apply(stored("deployed"));
    t.wait(60);

    runs(t, "app:1.0.0");
    assert_eq!(t.history(&app()), ["Adopted 1.0.0"]);
    assert_eq!(
        (&t.get(SECRET, "app")["data"]["key"], t.world.node.jobs_run.len()),
        (&json!("b2xk"), 0)
    );
    assert_eq!(t.get(SECRET, "release")["metadata"]["labels"]["owner"], "keelson");
    t.approve(&app().next("2.0.0"));
    runs(t, "app:2.0.0");
}

fn a_tenants_values_are_read_only_as_far_as_its_account_may(t: &mut Story) {
    site("team", Some("installer")).into_iter().for_each(|object| t.apply(object));
    offer(t, &[&chart("1.0.0", &[])]);
    t.apply(values_secret("team", "image: good"));
    let allow = |verbs: &[&str]| json!({"rules": [rule("*", "*", verbs)]});
    t.patch(ROLE, "team/installer", allow(&["create", "patch"]));

    t.apply(subscription("team", "app", merged(json!({"source": "charts"}), from_secret())));
    t.gives(SUBSCRIPTION, "team/app", Reason::Forbidden);

    t.patch(ROLE, "team/installer", allow(&["create", "patch", "get"]));
    t.await_poll();
    t.gives(SUBSCRIPTION, "team/app", Reason::InstallSucceeded);
}
