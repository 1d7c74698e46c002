//! The volumes and custom resources that a chart brings are not lost.

use regex::Regex;

use super::super::simulator::support::Crd;
use super::charts::{chart, hook, install, offer, pods, runs, subscribe, values};
use super::*;
use crate::api::ObjectId;
use crate::api::kind::STATEFUL_SET;

stories! {
    an_uninstall_runs_its_hooks_and_deletes_nothing_that_may_hold_data,
    an_uninstall_deletes_secrets_and_monitors_where_no_data_stays,
    a_chart_that_is_restored_without_its_record_keeps_its_version_and_runs_no_hook,
    a_custom_resource_that_leaves_a_chart_is_deleted_only_once_that_is_accepted,
    a_rollback_deletes_no_custom_resource,
    a_hook_that_would_undo_an_edit_of_a_custom_resource_is_a_hazard,
    a_chart_that_comes_to_set_an_admins_field_in_a_custom_resource_is_a_hazard,
    an_edited_custom_resource_that_leaves_a_chart_is_listed_as_kept,
    a_stateful_set_takes_its_claims_along_only_once_that_is_accepted,
    replicas_that_are_left_out_and_other_ordinals_are_a_hazard,
    a_failed_version_leaves_the_claims_and_the_secret_that_it_has_brought,
    a_stateful_set_that_has_stayed_loses_no_pod_to_a_reinstall,
    undoing_a_scale_up_that_is_under_way_is_a_hazard,
    a_plan_warns_of_replicas_that_give_way_to_an_admins,
    what_a_restore_has_yet_to_bring_is_not_made_anew,
}

fn restored(object: Value) -> Value {
    let lost = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "managedFields": null});
    merged(object, json!({"metadata": lost, "status": null}))
}

pub(super) fn database(name: &str) -> Value {
    crd("Widget").object(name, json!({"size": 1}))
}

pub(super) fn open_hazards(t: &Story) -> Vec<String> {
    let plans = t.list(INSTALL_PLAN).into_iter().filter(|it| it["status"]["phase"] == "Planning");
    let hazards = plans.flat_map(|it| it["status"]["hazards"].items().to_vec());
    hazards.map(|it| it["id"].text().to_owned()).collect()
}

/// Their ids, without the digest of what would be lost.
pub(super) fn harms(t: &Story) -> Vec<String> {
    let digest = Regex::new("/[0-9a-f]{6}@").expect("it is valid");
    open_hazards(t).iter().map(|id| digest.replace(id, "@").into()).collect()
}

pub(super) fn accept_all(t: &mut Story) {
    let hazards = open_hazards(t);
    assert!(!hazards.is_empty());
    let accepted = t.subscription(&app())["spec"]["upgrade"]["acceptHazards"].take();
    let all = accepted.items().iter().map(|it| it.text().to_owned()).chain(hazards);
    t.amend(&app(), upgrade(json!({"acceptHazards": Vec::from_iter(all)})));
}

/// What the latest plan does to the objects of that name.
pub(super) fn verbs(t: &Story, name: &str) -> Vec<String> {
    let plans = t.list(INSTALL_PLAN).into_iter();
    let plan = plans.max_by_key(|it| it["spec"]["generation"].as_i64()).unwrap_or_default();
    let changes = plan["status"]["changeDetails"].items().iter().filter(|it| it["name"] == name);
    changes.map(|it| it["verb"].text().to_owned()).collect()
}

fn an_uninstall_runs_its_hooks_and_deletes_nothing_that_may_hold_data(t: &mut Story) {
    let kept = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let late = json!({"metadata": {"annotations": {"helm.sh/hook": "post-install"}}});
    let widget = |name| crd("Widget").object(name, json!({"size": 1}));
    let widgets = [widget("plain"), widget("edited"), merged(widget("late"), late)];
    let others = [
        crd("Widget").field("extra", "integer").0,
        object(VOLUME_CLAIM, "", "data", json!({})),
        object(SERVICE, "", "kept", kept),
        hook("before", "pre-delete", json!({})),
        hook("after", "post-delete", json!({})),
    ];
    install(t, &chart("1.0.0", &[&others[..], &widgets].concat()));
    let edited = ObjectId::of(&widgets[1]).sibling(HERE, "edited");
    t.world.server.patch(&edited, &json!({"spec": {"extra": 2}}), USER).expect("it exists");

    t.delete(SUBSCRIPTION, "app");

    assert_eq!(t.world.node.jobs_run, ["before", "after"]);
    assert!([SUBSCRIPTION, CSV, DEPLOYMENT, JOB].iter().all(|kind| t.list(*kind).is_empty()));
    assert!(t.get(VOLUME_CLAIM, "data").exists() && t.get(SERVICE, "kept").exists());
    assert_eq!(widgets.map(|widget| t.read(&widget).exists()), [true; 3]);
    assert!(t.get(SECRET, "app").exists());
}

fn an_uninstall_deletes_secrets_and_monitors_where_no_data_stays(t: &mut Story) {
    let monitors = Crd::new("monitoring.coreos.com", "PodMonitor");
    let monitor = monitors.object("app", json!({}));
    t.apply(monitors.0);
    install(t, &chart("1.0.0", std::slice::from_ref(&monitor)));
    assert!(t.read(&monitor).exists());

    t.delete(SUBSCRIPTION, "app");

    assert!(t.list(SECRET).is_empty() && !t.read(&monitor).exists());
}

fn a_chart_that_is_restored_without_its_record_keeps_its_version_and_runs_no_hook(t: &mut Story) {
    let more = [hook("initialise", "post-install", json!({}))];
    let (mut origin, v1, v2) = (Story::new(), chart("1.0.0", &more), chart("2.0.0", &more));
    install(&mut origin, &v1);
    offer(t, &[&v1, &v2]);

    for object in [CSV, DEPLOYMENT, SECRET, SUBSCRIPTION].iter().flat_map(|it| origin.list(*it)) {
        t.world.server.create(&restored(object), "velero").expect("its name is free");
    }
    t.wait(60);

    runs(t, "app:1.0.0");
    assert_eq!(t.history(&app()), ["Adopted 1.0.0"]);
    assert!(t.world.node.jobs_run.is_empty());
    assert_eq!(t.get(SECRET, "app")["data"], origin.get(SECRET, "app")["data"]);
}

fn a_custom_resource_that_leaves_a_chart_is_deleted_only_once_that_is_accepted(t: &mut Story) {
    let v1 = chart("1.0.0", &[crd("Widget").0, database("orders")]);
    install(t, &v1);

    offer(t, &[&v1, &chart("1.0.1", &[crd("Widget").0])]);

    assert_eq!(open_hazards(t), ["data-loss:widget/orders@1.0.1"]);
    assert!(t.read(&database("orders")).exists());
    accept_all(t);
    runs(t, "app:1.0.1");
    assert!(!t.read(&database("orders")).exists());
}

fn a_rollback_deletes_no_custom_resource(t: &mut Story) {
    let v1 = chart("1.0.0", &[crd("Widget").0]);
    install(t, &v1);
    offer(t, &[&v1, &chart("1.0.1", &[crd("Widget").0, database("orders")])]);
    runs(t, "app:1.0.1");
    let back = merged(t.subscription(&app()), json!({"spec": {"version": "1.0.0"}}));
    let foreseen = t.review(vec![back]).remove(0).changes;
    let foreseen = Vec::from_iter(foreseen.iter().filter(|line| line.contains("orders")));
    assert!(matches!(foreseen[..], [line] if line.starts_with("keep ")), "{foreseen:?}");

    t.amend(&app(), json!({"version": "1.0.0"}));

    runs(t, "app:1.0.0");
    assert!(t.read(&database("orders")).exists());
    assert_eq!(verbs(t, "orders"), ["keep"]);
}

fn a_hook_that_would_undo_an_edit_of_a_custom_resource_is_a_hazard(t: &mut Story) {
    let events =
        json!({"metadata": {"annotations": {"helm.sh/hook": "post-install,post-upgrade"}}});
    let definition = crd("Widget").field("extra", "integer").0;
    install(t, &chart("1.0.0", &[definition, merged(database("orders"), events)]));
    let id = ObjectId::of(&database("orders")).sibling(HERE, "orders");

    for (spec, image) in [(json!({"extra": 2}), "other"), (json!({"size": 9}), "third")] {
        t.world.server.patch(&id, &json!({"spec": spec}), USER).expect("it exists");
        t.amend(&app(), values(json!({"image": image})));
    }

    assert_eq!(harms(t), ["data-loss:widget/orders@1.0.0"]);
    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], "registry.example/other:1.0.0");
    assert_eq!(t.read(&database("orders"))["spec"], json!({"size": 9, "extra": 2}));
}

/// Installs a chart with the custom resource `orders`, in which an admin then sets `extra`.
fn install_and_edit(t: &mut Story) -> Value {
    let definition = crd("Widget").field("extra", "integer").0;
    install(t, &chart("1.0.0", &[definition.clone(), database("orders")]));
    let id = ObjectId::of(&database("orders")).sibling(HERE, "orders");
    t.world.server.patch(&id, &json!({"spec": {"extra": 2}}), USER).expect("it exists");
    definition
}

fn a_chart_that_comes_to_set_an_admins_field_in_a_custom_resource_is_a_hazard(t: &mut Story) {
    let definition = install_and_edit(t);
    let with = |version, spec| {
        chart(version, &[definition.clone(), merged(database("orders"), json!({"spec": spec}))])
    };

    offer(t, &[&with("1.0.1", json!({"size": 5}))]);
    runs(t, "app:1.0.1");
    offer(t, &[&with("1.0.2", json!({"size": 5, "extra": 3}))]);

    assert_eq!(harms(t), ["data-loss:widget/orders@1.0.2"]);
    assert_eq!(t.read(&database("orders"))["spec"], json!({"size": 5, "extra": 2}));
}

fn an_edited_custom_resource_that_leaves_a_chart_is_listed_as_kept(t: &mut Story) {
    let definition = install_and_edit(t);

    offer(t, &[&chart("1.0.1", &[definition])]);

    runs(t, "app:1.0.1");
    assert!(t.read(&database("orders")).exists());
    assert_eq!(verbs(t, "orders"), ["keep"]);
}

fn a_stateful_set_takes_its_claims_along_only_once_that_is_accepted(t: &mut Story) {
    let set = |name: &str, replicas: u8, policy: Value| {
        let spec = json!({
            "replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        });
        merged(object(STATEFUL_SET, "", name, pods("database")), json!({"spec": spec}))
    };
    let doomed = |name| set(name, 1, json!({"whenDeleted": "Delete"}));
    let scaled = |replicas| set("scaled", replicas, json!({"whenScaled": "Delete"}));
    let v1 = [doomed("dropped"), doomed("left"), scaled(2), set("plain", 1, json!({}))];
    install(t, &chart("1.0.0", &v1));

    offer(t, &[&chart("1.0.1", &[doomed("left"), scaled(1)])]);

    assert_eq!(
        harms(t),
        ["dropped", "scaled"].map(|it| format!("data-loss:statefulset/{it}@1.0.1"))
    );
    accept_all(t);
    runs(t, "app:1.0.1");
    t.delete(SUBSCRIPTION, "app");
    assert_eq!(Vec::from_iter(t.list(STATEFUL_SET).iter().map(|it| it.name())), ["left"]);
}

/// A StatefulSet whose claims go with its pods.
pub(super) fn scaled(spec: Value) -> Value {
    let usual = json!({
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    });
    merged(object(STATEFUL_SET, "", "db", pods("database")), json!({"spec": merged(usual, spec)}))
}

fn replicas_that_are_left_out_and_other_ordinals_are_a_hazard(t: &mut Story) {
    install(t, &chart("1.0.0", &[scaled(json!({"replicas": 3}))]));

    let shifted = json!({"replicas": 3, "ordinals": {"start": 1}});
    for (version, spec) in [("1.0.1", json!({})), ("1.0.2", shifted)] {
        offer(t, &[&chart(version, &[scaled(spec)])]);
        assert_eq!(harms(t), [format!("data-loss:statefulset/db@{version}")]);
    }

    accept_all(t);
    runs(t, "app:1.0.2");
    assert_eq!(t.get(STATEFUL_SET, "db")["spec"]["ordinals"]["start"], 1);
}

fn a_failed_version_leaves_the_claims_and_the_secret_that_it_has_brought(t: &mut Story) {
    let password = object(SECRET, "", "new", json!({"stringData": {"password": "{{random}}"}}));
    install(t, &chart("1.0.0", &[scaled(json!({"replicas": 1}))]));
    t.apply(object(VOLUME_CLAIM, HERE, "data-db-0", json!({})));
    t.world.node.crashing.insert("registry.example/app:1.0.1".into());

    offer(t, &[&chart("1.0.1", &[scaled(json!({"replicas": 3})), password])]);
    t.wait(700);

    assert_eq!(t.get(DEPLOYMENT, "app").container()["image"], "registry.example/app:1.0.0");
    let spec = t.get(STATEFUL_SET, "db")["spec"].take();
    assert_eq!(spec["replicas"], 1);
    assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
    assert!(t.get(SECRET, "new").exists());
    t.shows(&app(), "Ready", Reason::InstallSucceeded);
}

fn a_stateful_set_that_has_stayed_loses_no_pod_to_a_reinstall(t: &mut Story) {
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let set = |replicas: u8| [scaled(merged(policy.clone(), json!({"replicas": replicas})))];
    install(t, &chart("1.0.0", &set(3)));
    t.delete(SUBSCRIPTION, "app");

    offer(t, &[&chart("1.0.1", &set(1))]);
    subscribe(t, json!({}));

    assert_eq!(harms(t), ["data-loss:statefulset/db@1.0.1"]);
    assert_eq!(verbs(t, "db"), ["change"]);
    accept_all(t);
    let spec = t.get(STATEFUL_SET, "db")["spec"].take();
    assert_eq!(spec["replicas"], 1);
    assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Delete");
}

fn undoing_a_scale_up_that_is_under_way_is_a_hazard(t: &mut Story) {
    offer(t, &[&chart("1.0.0", &[scaled(json!({"replicas": "{{replicas}}"}))])]);
    subscribe(t, values(json!({"replicas": 1})));
    t.world.node.crashing.insert("registry.example/slow:1.0.0".into());
    t.amend(&app(), values(json!({"image": "slow", "replicas": 3})));
    assert_eq!(t.get(STATEFUL_SET, "db")["spec"]["replicas"], 3);

    t.amend(&app(), values(json!({"image": "other", "replicas": 1})));

    assert_eq!(harms(t), ["data-loss:statefulset/db@1.0.0"]);
}

fn a_plan_warns_of_replicas_that_give_way_to_an_admins(t: &mut Story) {
    let with = |version, replicas: u8| {
        let spec = json!({"spec": {"replicas": replicas}});
        chart(
            version,
            &[object(
                DEPLOYMENT,
                "",
                "app",
                merged(pods("registry.example/app:{{version}}"), spec),
            )],
        )
    };
    install(t, &with("1.0.0", 1));
    t.scale(&app(), 5);

    offer(t, &[&with("1.0.1", 2)]);

    runs(t, "app:1.0.1");
    assert_eq!(t.get(DEPLOYMENT, "app")["spec"]["replicas"], 5);
    let plans = t.list(INSTALL_PLAN);
    let warnings = Vec::from_iter(plans.iter().flat_map(|it| it["status"]["warnings"].items()));
    assert!(
        matches!(warnings[..], [only] if only.text().contains("Deployment ops/app")),
        "{warnings:?}"
    );
}

fn what_a_restore_has_yet_to_bring_is_not_made_anew(_: &mut Story) {
    let mut origin = Story::new();
    install(&mut origin, &chart("1.0.0", &[object(VOLUME_CLAIM, "", "data", json!({}))]));
    let late = [origin.get(VOLUME_CLAIM, "data"), origin.get(SECRET, "app")];
    let is_early = |id: &ObjectId| id.name.starts_with("keelson-") && id.is(SECRET);
    for has_data in [true, false] {
        let t = &mut Story::new();
        t.wait(3600);
        t.delete(NAMESPACE, HERE);
        let stored = origin
            .world
            .server
            .all()
            .filter(|(id, _)| is_early(id))
            .map(|(_, it)| Value::clone(it));
        let others = [CSV, DEPLOYMENT, SUBSCRIPTION].into_iter().flat_map(|it| origin.list(it));
        for object in [origin.get(NAMESPACE, HERE)].into_iter().chain(stored).chain(others) {
            t.world.server.create(&restored(object), "velero").expect("its name is free");
        }
        offer(t, &[&origin.world.charts[0]]);

        t.shows(&app(), "Ready", Reason::WaitingForRestore);
        for object in late.iter().filter(|_| has_data) {
            t.world.server.create(&restored(object.clone()), "velero").expect("its name is free");
        }
        t.wait(if has_data { 1 } else { 300 });

        runs(t, "app:1.0.0");
        assert!(t.get(VOLUME_CLAIM, "data").exists());
    }
}
