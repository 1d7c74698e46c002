//! A Subscription's status, and the Events that go with it.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::conditions::{self, READY};
use super::{updates, verification};
use crate::api::{
    Condition, Outcome, Parsed, Problem, Reason, Reference, Subscription, SubscriptionStatus,
    VERIFIED,
};
use crate::lifecycle::install::rename;
use crate::lifecycle::install::subject::{Findings, Subject};
use crate::lifecycle::plan::catalogs;
use crate::lifecycle::{Operation, Record, Snapshot, Write};
use crate::render::names;

const QUIET_PULL: Duration = Duration::from_secs(10);

pub fn of_subscription(
    subject: &Subject,
    subscription: &Parsed<Subscription>,
    found: &Findings,
) -> Vec<Write> {
    let (key, record, blank) = (subject.key, &subject.record, SubscriptionStatus::default());
    let before = subscription.status.as_ref().unwrap_or(&blank);
    let catalog = subject.policy.as_ref().map(|policy| catalogs::own(subject, policy));
    let obstacle = found.obstacle.as_ref().map(|problem| problem.reason);
    let is_loading = obstacle == Some(Reason::CatalogLoading)
        || matches!(&catalog, Some(Err(problem)) if problem.reason == Reason::CatalogLoading);
    // A pull that ends in a moment is not worth a write of its own.
    let is_pulling = obstacle == Some(Reason::UnpackingInProgress);
    if is_pulling
        && subscription.status.is_none()
        && subject.is_younger(&subscription.metadata, QUIET_PULL)
    {
        subject.wake_in(Duration::from_secs(1));
        return Vec::new();
    }
    let ready = conditions::ready(subject, found);
    let was_ready = Condition::find(&before.conditions, READY).is_some_and(Condition::holds);
    let installed_version = record.current.as_ref().map(|current| current.version().to_string());
    // After a restart all is as it was, only not yet known.
    let was_known = !before.catalog_health.is_empty() && (!is_pulling || record.plan.is_some());
    if (is_pulling || is_loading)
        && ready.holds() == was_ready
        && (was_ready || was_known)
        && before.installed_version == installed_version
        && before.observed_generation == subscription.metadata.generation
    {
        return Vec::new();
    }
    let mut in_force = record.in_force().map(|revision| revision.csv());
    let waiting = found.waiting.as_ref().map(|(csv, _)| csv.as_str());
    let mut status = SubscriptionStatus {
        current_csv: waiting.or(record.active().map(|revision| revision.csv())).map(Into::into),
        installed_csv: in_force
            .find(|name| subject.csvs.get(&key.namespace, name).is_some())
            .map(Into::into),
        installed_version,
        kept_versions: record.kept.iter().map(|kept| kept.version().to_string()).collect(),
        previous_config: previous_config(record, subscription),
        config_hazards: found.config.hazards.clone(),
        history: record.history.clone(),
        purge: found.purge.clone(),
        conditions: vec![ready],
        ..Default::default()
    };
    let is_stranded = found.short_of_head.iter().any(|held| held.reason == Reason::NoUpgradePath);
    status.state = status.current_csv.as_ref().map(|_| match () {
        () if status.current_csv != status.installed_csv => "UpgradePending".into(),
        () if obstacle == Some(Reason::ConstraintsNotSatisfiable) => "UpgradeFailed".into(),
        () if is_stranded => "UpgradeAvailable".into(),
        () => "AtLatestKnown".into(),
    });
    if let (Some(policy), Some(catalog)) = (&subject.policy, &catalog) {
        updates::describe_catalog(subject, policy, catalog, before, &mut status);
    }
    updates::describe_plan(subject, found, &mut status);
    verification::describe(subject, &mut status);
    status.conditions.extend(conditions::troubles(subject, found));
    let report = report(subject, subscription, status);
    let report = report.map(|it| {
        it.announcing(Reference::to(&subscription.object), orphan(subject, subscription))
    });
    // The label that all of an operator's parts have.
    let label = names::operator_label(&key.package, &key.namespace);
    let lacks_label = record.current.is_some() && !subscription.labels().contains_key(&label);
    let patch = lacks_label.then(|| Operation::Patch(json!({"metadata": {"labels": {label: ""}}})));
    report.into_iter().chain(patch.map(|patch| patch.on(subscription.id()))).collect()
}

/// A Subscription whose package was changed leaves its operator running, as under OLM.
fn orphan(subject: &Subject, subscription: &Parsed<Subscription>) -> Option<Problem> {
    let before = subscription.status.as_ref().filter(|_| rename::awaited(subject).is_none());
    let before = before.filter(|it| it.observed_generation != subscription.metadata.generation)?;
    let csv = before.installed_csv.as_ref()?;
    let mut installs = subject.installs_in(subscription.home());
    installs.find(|install| {
        install.has_csv(csv) && subject.view.subscription(&install.key).is_none()
    })?;
    Some(Reason::OperatorOrphaned.because(format!(
        "spec.name has changed, and {csv} runs on with no Subscription. Subscribe to it again, or \
         delete that CSV."
    )))
}

/// For a second Subscription to a package that the namespace already has.
pub fn of_duplicate(
    snapshot: &Snapshot,
    extra: &Parsed<Subscription>,
    first: &Parsed<Subscription>,
) -> Option<Write> {
    let (id, package) = (first.id(), &first.spec.package);
    let message =
        format!("{id} already subscribes to {package} in this namespace. Delete one of the two.");
    let conditions = vec![
        Condition::new(READY, false, Reason::DuplicateSubscription, &message),
        Condition::new("ResolutionFailed", true, Reason::ConstraintsNotSatisfiable, &message),
    ];
    report(snapshot, extra, SubscriptionStatus { conditions, ..Default::default() })
}

fn report(
    snapshot: &Snapshot,
    subscription: &Parsed<Subscription>,
    mut status: SubscriptionStatus,
) -> Option<Write> {
    let (blank, generation) = (SubscriptionStatus::default(), subscription.metadata.generation);
    let before = subscription.status.as_ref().unwrap_or(&blank);
    (status.observed_generation, status.last_updated) = (generation, before.last_updated.clone());
    status.waits_for = Condition::find(&status.conditions, READY).map(Condition::waits_for);
    Condition::stamp(&mut status.conditions, &before.conditions, generation, &snapshot.now());
    if status == *before {
        return None;
    }
    status.last_updated = Some(snapshot.now());
    let about = Reference::to(&subscription.object);
    Some(Write::status(subscription, &status).announcing(about, news(before, &status)))
}

/// Each new entry of the history and each new trouble.
fn news(before: &SubscriptionStatus, status: &SubscriptionStatus) -> Vec<Problem> {
    let entries = status.history.iter().filter(|entry| !before.history.contains(entry));
    let mut news = Vec::from_iter(entries.map(|entry| {
        let reason = match entry.event {
            Outcome::Installed => Reason::Installed,
            Outcome::Upgraded => Reason::Upgraded,
            Outcome::RolledBack => Reason::RolledBack,
            Outcome::Failed => Reason::Failed,
            Outcome::Untried => Reason::Untried,
            Outcome::Rejected => Reason::Rejected,
            Outcome::Superseded => Reason::Superseded,
            Outcome::Adopted => Reason::Adopted,
            Outcome::Reconfigured => Reason::Reconfigured,
            Outcome::Verified => Reason::Verified,
            Outcome::Regressed => Reason::Regressed,
            Outcome::Waived => Reason::Waived,
        };
        let version = format!("Version {}", entry.version);
        reason.because(match entry.message.as_deref() {
            Some(detail) if detail.starts_with(&version) => detail.into(),
            Some(detail) => format!("{version}. {detail}"),
            None => format!("{version}."),
        })
    }));
    // A verdict has its entry in the history.
    let conditions = status.conditions.iter().filter(|it| it.kind != VERIFIED);
    for condition in conditions.filter(|it| it.holds() != (it.kind == READY)) {
        let old = Condition::find(&before.conditions, &condition.kind);
        let new =
            condition.problem().filter(|_| old.is_none_or(|old| old.reason != condition.reason));
        news.extend(new.filter(|new| news.iter().all(|said| said.message != new.message)));
    }
    news
}

fn previous_config(record: &Record, subscription: &Subscription) -> Option<serde_json::Value> {
    let is_in_force = subscription.spec.config.clone().unwrap_or_default() == record.config;
    let config = if is_in_force { record.previous_config.as_ref()? } else { &record.config };
    record.current.as_ref().map(|_| config.as_written())
}
