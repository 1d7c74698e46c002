//! A Subscription's status, written in this one place and only when it has changed.

mod catalog;
mod conditions;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::advance::{NO_UPGRADE_PATH, Progress, REQUIRES_APPROVAL, VERSION_RANGE};
use super::choose::UNSATISFIABLE;
use super::offers::{self, CATALOG_LOADING};
use super::standing::Standing;
use super::{Pass, subscriptions};
use crate::api::{
    Condition, Outcome, Parsed, Reference, Result, Severity, Subscription, SubscriptionStatus,
};
use crate::cluster::Install;
use crate::controller::catalog::PULLING;
use crate::controller::{Context, is_younger, now};
use crate::render::names;

const READY: &str = "Ready";
const QUIET_PULL: Duration = Duration::from_secs(10);

pub async fn report(
    pass: &Pass<'_>,
    standing: Option<&Standing>,
    progress: &Progress,
) -> Result<()> {
    let (context, key) = (pass.context, pass.key);
    let Some(subscription) = &pass.subscription else {
        return Ok(());
    };
    // A record that cannot be read is the error that is being reported.
    let record = pass.record().unwrap_or_default();
    let before = subscription.status.clone().unwrap_or_default();
    let offer = pass.policy.as_ref().map(|policy| offers::own(context, policy));
    let loading =
        [offer.as_ref().and_then(|offer| offer.as_ref().err()), progress.obstacle.as_ref()];
    let is_loading = loading.into_iter().flatten().any(|problem| problem.reason == CATALOG_LOADING);
    // A pull that ends in a moment is not worth a write of its own.
    let is_pulling = progress.obstacle.as_ref().is_some_and(|problem| problem.reason == PULLING);
    if is_pulling && subscription.status.is_none() && is_younger(&subscription.metadata, QUIET_PULL)
    {
        context.tasks.again_in(Duration::from_secs(1));
        return Ok(());
    }
    let ready = conditions::ready(pass, &record, standing, progress);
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
        return Ok(());
    }
    let mut present = record
        .in_force()
        .map(|revision| revision.csv())
        .filter(|name| context.watched.csvs.peek(&key.namespace, name).is_some());
    let mut status = SubscriptionStatus {
        observed_generation: subscription.metadata.generation,
        current_csv: progress
            .waiting
            .as_ref()
            .map(|(csv, _)| csv.as_str())
            .or(record.active().map(|revision| revision.csv()))
            .map(Into::into),
        installed_csv: present.next().map(Into::into),
        installed_version,
        kept_versions: record.kept.iter().map(|kept| kept.version().to_string()).collect(),
        history: record.history.clone(),
        purge: pass.remember(|memory| memory.purge.take()),
        conditions: vec![ready],
        last_updated: before.last_updated.clone(),
        ..Default::default()
    };
    let is_stranded =
        progress.short_of_head.as_ref().is_some_and(|held| held.reason == NO_UPGRADE_PATH);
    status.state = status.current_csv.as_ref().map(|_| match () {
        () if status.current_csv != status.installed_csv => "UpgradePending".into(),
        () if is_stranded => "UpgradeAvailable".into(),
        () => "AtLatestKnown".into(),
    });
    if let (Some(policy), Some(offer)) = (&pass.policy, &offer) {
        catalog::describe(&mut status, &before, (policy, &record), offer);
    }
    plan::describe(pass, &mut status, &record, progress);
    conditions::describe_troubles(pass, &mut status, &record, standing, progress);
    write(context, subscription, status).await?;
    warn_of_orphan(pass, subscription, &before);
    if record.current.is_some() {
        mark_as_installed(pass, subscription).await?;
    }
    Ok(())
}

/// Gives the Subscription the label that all of an operator's parts have.
async fn mark_as_installed(pass: &Pass<'_>, subscription: &Parsed<Subscription>) -> Result<()> {
    let (context, key) = (pass.context, pass.key);
    let label = names::operator_label(&key.package, &key.namespace);
    if !subscription.labels().contains_key(&label) {
        context
            .watched
            .subscriptions
            .merge(&context.api, subscription, json!({"metadata": {"labels": {label: ""}}}))
            .await?;
    }
    Ok(())
}

/// A Subscription whose package was changed leaves its operator running, as under OLM.
fn warn_of_orphan(pass: &Pass, subscription: &Parsed<Subscription>, before: &SubscriptionStatus) {
    let Some(csv) = &before.installed_csv else {
        return;
    };
    let is_orphan = |install: &Arc<Install>| {
        install.accounts_for(&pass.key.namespace, csv)
            && subscriptions(pass.context, &install.key).is_empty()
    };
    if before.observed_generation != subscription.metadata.generation
        && pass.context.ledger.peek_all().iter().any(is_orphan)
    {
        let message = format!(
            "spec.name has changed, and {csv} runs on with no Subscription. Subscribe to it \
             again, or delete that CSV."
        );
        let about = Reference::to(&subscription.object);
        pass.context.events.publish(about, Severity::Warning, "OperatorOrphaned", &message);
    }
}

/// For a second Subscription to a package that the namespace already has.
pub async fn report_duplicate(
    context: &Context,
    extra: &Parsed<Subscription>,
    first: &Parsed<Subscription>,
) -> Result<()> {
    let message = format!(
        "{} already subscribes to {} in this namespace. Delete one of the two.",
        first.id(),
        first.spec.package
    );
    let status = SubscriptionStatus {
        observed_generation: extra.metadata.generation,
        conditions: vec![
            Condition::new(READY, false, "DuplicateSubscription", &message),
            Condition::new("ResolutionFailed", true, UNSATISFIABLE, &message),
        ],
        last_updated: extra.status.as_ref().and_then(|status| status.last_updated.clone()),
        ..Default::default()
    };
    write(context, extra, status).await
}

async fn write(
    context: &Context,
    subscription: &Parsed<Subscription>,
    mut status: SubscriptionStatus,
) -> Result<()> {
    let before = subscription.status.clone().unwrap_or_default();
    Condition::stamp(
        &mut status.conditions,
        &before.conditions,
        subscription.metadata.generation,
        &now(),
    );
    if status == before {
        return Ok(());
    }
    status.last_updated = Some(now());
    context.watched.subscriptions.set_status(&context.api, subscription, &status).await?;
    announce(context, subscription, &before, &status);
    Ok(())
}

/// An Event for each new entry of the history and each new trouble.
fn announce(
    context: &Context,
    subscription: &Parsed<Subscription>,
    before: &SubscriptionStatus,
    status: &SubscriptionStatus,
) {
    let publish = |severity, reason: &str, message: &str| {
        context.events.publish(Reference::to(&subscription.object), severity, reason, message)
    };
    for entry in status.history.iter().filter(|entry| !before.history.contains(entry)) {
        let severity =
            if entry.event == Outcome::Failed { Severity::Warning } else { Severity::Normal };
        let (version, detail) = (format!("Version {}", entry.version), entry.message.as_deref());
        let message = match detail {
            Some(detail) if detail.starts_with(&version) => detail.into(),
            Some(detail) => format!("{version}. {detail}"),
            None => format!("{version}."),
        };
        publish(severity, &format!("{:?}", entry.event), &message);
    }
    let mut said = Vec::new();
    for condition in
        status.conditions.iter().filter(|condition| condition.holds() != (condition.kind == READY))
    {
        let is_new = Condition::find(&before.conditions, &condition.kind)
            .is_none_or(|old| old.reason != condition.reason);
        let (reason, message) = (
            condition.reason.as_deref().unwrap_or_default(),
            condition.message.as_deref().unwrap_or_default(),
        );
        if is_new && !said.contains(&message) {
            let routine = [
                "InstallWaiting",
                "Installing",
                REQUIRES_APPROVAL,
                CATALOG_LOADING,
                PULLING,
                "WaitingForDependency",
                VERSION_RANGE,
            ];
            publish(
                if routine.contains(&reason) { Severity::Normal } else { Severity::Warning },
                reason,
                message,
            );
            said.push(message);
        }
    }
}
