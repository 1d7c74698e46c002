//! All that a Subscription, an InstallPlan or a Kubernetes Event has to tell of an operator.
//!
//! Each event follows from one state of one object, so it comes out the same whenever and by
//! whomever that state is read. Objects are read as plain JSON, as a newer controller may write
//! values that this release has no name for.

use std::time::Duration;

use jiff::Timestamp;
use semver::Version;
use serde_json::Value;

use super::event::{Details, Event, Type, outline};
use crate::api::{Health, kind, labels};
use crate::json::Json;

/// How far the controller's clock may lag behind the API server's.
const CLOCK_SLACK: Duration = Duration::from_secs(10);

/// Its history, oldest first, and then what holds now.
pub fn of_subscription(subscription: &Value) -> Vec<Event> {
    // History outlives a Subscription, and a successor must not tell it again.
    let created = time(subscription, "/metadata/creationTimestamp");
    let born = created.and_then(|created| created.checked_sub(CLOCK_SLACK).ok());
    let history = subscription.items("/status/history").iter();
    let past = history.filter_map(|entry| happening(subscription, entry));
    let present = [upgrade_available, held, failing].map(|state| state(subscription));
    let events = past.filter(|event| event.time >= born).chain(present.into_iter().flatten());
    let mut events = Vec::from_iter(events);
    for event in &mut events {
        event.details.package = subscription.text("/spec/name").into();
        event.time = event.time.or_else(|| time(subscription, "/status/lastUpdated"));
    }
    events
}

fn happening(subscription: &Value, entry: &Value) -> Option<Event> {
    let [outcome, version, plan, when] =
        ["/event", "/version", "/plan", "/time"].map(|path| entry.text(path));
    let kind = match outcome {
        "Installed" | "Upgraded" => Type::Installed,
        "Failed" | "Untried" => Type::Failed,
        "RolledBack" => Type::RolledBack,
        "Verified" => Type::Verified,
        "Regressed" => Type::Regressed,
        _ => return None,
    };
    let mut event = Event::about(subscription, kind, &[outcome, version, plan, when]);
    event.details = Details { version: version.into(), ..cause(plan, outcome, entry) };
    // A stream that starts now must tell of a regression that still holds upgrades.
    let stands = kind == Type::Regressed
        && subscription.text("/status/installedVersion") == version
        && condition(subscription, "Verified", "False").is_some_and(|it| it["reason"] == outcome);
    Some(Event { time: when.parse().ok(), is_past: !stands, ..event })
}

/// `record` is a condition or an entry of the history.
fn cause(plan: &str, reason: &str, record: &Value) -> Details {
    let message = record.text("/message").into();
    Details { plan: plan.into(), reason: reason.into(), message, ..Details::default() }
}

fn upgrade_available(subscription: &Value) -> Option<Event> {
    let [installed, available] = ["/status/installedVersion", "/status/availableVersion"]
        .map(|path| subscription.text(path));
    if Version::parse(available).ok()? <= Version::parse(installed).ok()? {
        return None;
    }
    let mut event = Event::about(subscription, Type::UpgradeAvailable, &["available", available]);
    event.details.version = available.into();
    event.details.message =
        format!("Version {available} is available, and {installed} is installed.");
    Some(event)
}

fn held(subscription: &Value) -> Option<Event> {
    // The wait for a verdict is routine, and a regression has its own event.
    let hold = condition(subscription, "UpgradeHeld", "True");
    let hold = hold.filter(|it| !["Verifying", "Regressed"].contains(&it.text("/reason")))?;
    Some(of_condition(subscription, Type::Held, hold))
}

/// A failure that the history does not record: it has only the upgrades that ran out of time.
fn failing(subscription: &Value) -> Option<Event> {
    let holds = |kind| condition(subscription, kind, "True");
    let pending = holds("InstallPlanPending");
    let is_left_to_history = |ready: &Value| match ready.text("/reason") {
        _ if subscription.text("/status/installedVersion").is_empty() => false,
        "ComponentUnhealthy" => false,
        "Regressed" => true,
        "InstallCheckFailed" | "VersionNotReached" => {
            pending.or(holds("InstallPlanFailed")).is_some()
        }
        _ => pending.is_some_and(|plan| plan["reason"] == "Installing"),
    };
    let unready = condition(subscription, "Ready", "False").filter(|it| !is_left_to_history(it));
    // That reason stands for any cause, even one that only waits.
    let unresolved =
        holds("ResolutionFailed").filter(|it| it["reason"] != "ErrorPreventedResolution");
    let mut causes = [unready, holds("BundleUnpackFailed"), unresolved].into_iter().flatten();
    let cause = causes.find(|it| Health::of_unready(it.text("/reason")) == Health::Failing)?;
    Some(of_condition(subscription, Type::Failed, cause))
}

fn of_condition(subscription: &Value, kind: Type, condition: &Value) -> Event {
    let [name, reason, since] =
        ["/type", "/reason", "/lastTransitionTime"].map(|path| condition.text(path));
    let has_plan = self::condition(subscription, "InstallPlanPending", "True").is_some();
    let plan = if has_plan { subscription.text("/status/installPlanRef/name") } else { "" };
    let details = cause(plan, reason, condition);
    let occasion = [name, reason, since, subscription.text("/status/currentCSV")];
    Event { details, ..Event::about(subscription, kind, &occasion) }
}

pub fn of_plan(plan: &Value) -> Option<Event> {
    let is_open = plan.text("/status/phase") == "RequiresApproval"
        && plan.at("/spec/approved") != true
        && plan.at("/metadata/annotations")[labels::REJECTED].is_null();
    is_open.then(|| Event {
        details: Details {
            package: plan.at("/metadata/labels")[labels::PACKAGE].text("").into(),
            version: planned_version(plan).unwrap_or_default(),
            plan: plan.text("/metadata/name").into(),
            message: plan.text("/status/message").into(),
            ..Details::default()
        },
        time: time(plan, "/metadata/creationTimestamp"),
        ..Event::about(plan, Type::ApprovalNeeded, &["approval"])
    })
}

fn planned_version(plan: &Value) -> Option<String> {
    let package = &plan.at("/metadata/labels")[labels::PACKAGE];
    plan.items("/status/bundleLookups").iter().find_map(|bundle| {
        let properties: Value = serde_json::from_str(bundle.text("/properties")).ok()?;
        let own = properties.items("/properties").iter().find(|property| {
            property["type"] == "olm.package" && property.at("/value/packageName") == package
        })?;
        Some(own.text("/value/version").into())
    })
}

/// The event only names the Subscription, or the CSV that has none, and the stream then reads it.
pub fn of_repair(repair: &Value) -> Option<Event> {
    // Whoever may write an Event must not make the stream read and send just any object.
    let audience = repair.at("/involvedObject");
    let kind = [kind::SUBSCRIPTION, kind::CSV].into_iter().find(|it| audience["kind"] == it.1)?;
    let id = kind.id(repair.text("/metadata/namespace"), audience.text("/name"));
    Some(Event {
        details: Details { message: repair.text("/message").into(), ..Details::default() },
        time: time(repair, "/firstTimestamp"),
        is_past: true,
        object: outline(&id, audience.text("/uid"), &Value::Null),
        partial: true,
        ..Event::about(repair, Type::DriftRepaired, &["repair"])
    })
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object.items("/status/conditions").iter();
    conditions.find(|condition| condition["type"] == kind && condition["status"] == status)
}

fn time(object: &Value, path: &str) -> Option<Timestamp> {
    object.text(path).parse().ok()
}
