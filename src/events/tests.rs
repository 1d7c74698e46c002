//! The cases that a cluster does not readily produce.

use serde_json::{Value, json};

use super::event::Type;
use super::lifecycle::{of_plan, of_repair, of_subscription};
use super::position::{Position, key};
use super::*;
use crate::api::kind;
use crate::cluster::Collection;

fn subscription(status: Value) -> Value {
    let metadata = json!({"name": "app", "uid": "u", "creationTimestamp": "2026-01-02T00:00:00Z"});
    json!({"metadata": metadata, "spec": {"name": "app"}, "status": status})
}

fn types(status: Value) -> Vec<Type> {
    of_subscription(&subscription(status)).iter().map(|event| event.kind).collect()
}

fn entry(event: &str, time: &str) -> Value {
    json!({"event": event, "version": "1.0.0", "plan": "install-a", "time": time})
}

#[test]
fn an_id_is_the_same_in_every_release() {
    let status = json!({"history": [entry("Installed", "2026-01-02T00:00:01Z")]});
    assert_eq!(of_subscription(&subscription(status))[0].id, "16de4c5f012e101a3b3f");
}

#[test]
fn a_predecessors_history_and_unknown_entries_are_not_told() {
    let history = [
        entry("Failed", "2026-01-01T00:00:00Z"),
        entry("Teleported", "2026-01-03T00:00:00Z"),
        entry("Upgraded", "2026-01-04T00:00:00Z"),
    ];
    assert_eq!(types(json!({"history": history})), [Type::Installed]);
}

#[test]
fn a_regression_is_not_past_while_it_stands() {
    for (reason, is_past) in [("Regressed", false), ("Waived", true)] {
        let status = json!({
            "installedVersion": "1.0.0",
            "history": [entry("Regressed", "2026-01-03T00:00:00Z")],
            "conditions": [{"type": "Verified", "status": "False", "reason": reason}],
        });
        assert_eq!(of_subscription(&subscription(status))[0].is_past, is_past);
    }
}

#[test]
fn a_channel_whose_head_is_older_offers_no_upgrade() {
    let offer = |head| types(json!({"installedVersion": "1.10.0", "availableVersion": head}));
    assert_eq!(offer("1.9.0"), []);
    assert_eq!(offer("1.11.0"), [Type::UpgradeAvailable]);
}

#[test]
fn a_stalled_first_install_fails_and_a_stalled_upgrade_is_left_to_the_history() {
    let conditions = json!([
        {"type": "Ready", "status": "False", "reason": "InstallCheckFailed"},
        {"type": "InstallPlanPending", "status": "True", "reason": "Installing"},
    ]);
    assert_eq!(types(json!({"conditions": conditions})), [Type::Failed]);
    assert_eq!(types(json!({"conditions": conditions, "installedVersion": "1.0.0"})), []);
}

#[test]
fn any_reason_that_is_not_known_to_wait_is_a_failure_even_while_a_plan_waits() {
    let unready = |reason| {
        let conditions = json!([
            {"type": "Ready", "status": "False", "reason": reason},
            {"type": "InstallPlanPending", "status": "True", "reason": "RequiresApproval"},
            {"type": "ResolutionFailed", "status": "True", "reason": "ErrorPreventedResolution"},
        ]);
        types(json!({"conditions": conditions, "installedVersion": "1.0.0"}))
    };
    for reason in ["PresetInvalid", "PresetNotFound", "Forbidden", "DryRunFailed", "Unheard"] {
        assert_eq!(unready(reason), [Type::Failed], "{reason}");
    }
    for reason in ["CatalogNotFound", "RequiresApproval", "Retrying"] {
        assert_eq!(unready(reason), [], "{reason}");
    }
}

#[test]
fn a_plan_that_has_been_decided_needs_no_approval() {
    let plan = |approved, annotations| {
        let (metadata, status) =
            (json!({"annotations": annotations}), json!({"phase": "RequiresApproval"}));
        of_plan(&json!({"metadata": metadata, "spec": {"approved": approved}, "status": status}))
    };
    assert!(plan(false, json!({})).is_some());
    assert!(plan(true, json!({})).is_none());
    assert!(plan(false, json!({"keelson.dev/rejected": "not now"})).is_none());
}

#[test]
fn a_kubernetes_event_cannot_point_the_stream_at_another_kind_or_namespace() {
    let repair = |kind| {
        let audience = json!({"kind": kind, "namespace": "olm", "name": "app"});
        of_repair(&json!({"metadata": {"namespace": "tenant"}, "involvedObject": audience}))
    };
    assert!(repair("Secret").is_none());
    assert_eq!(repair("Subscription").unwrap().object["metadata"]["namespace"], "tenant");
}

#[test]
fn a_deletion_has_one_id_however_it_is_found_and_each_exit_from_a_selector_has_its_own() {
    let deletion = |labels: &str, version: &str| {
        let all = Collection::all(kind::POD.id("a", ""));
        let feed = Feed::objects(Collection { labels: labels.into(), ..all });
        let pod = json!({"metadata": {"namespace": "a", "name": "p", "uid": "u", "resourceVersion": version}});
        let mut position = Position::default();
        position.objects.insert(key(&pod), position.present(&feed, &pod).1);
        let watched = position.deleted(&feed, &pod).unwrap().id;
        assert_eq!(position.missing(&feed, &key(&pod)).unwrap().id, watched);
        watched
    };
    assert_eq!(deletion("", "5"), deletion("", "9"));
    assert_ne!(deletion("app=a", "5"), deletion("app=a", "9"));
}
