//! Carries out a deleted Subscription's deletion policy.

use kube::ResourceExt;
use serde_json::json;

use super::choose::{Neighbour, neighbours};
use super::{Pass, install, living_installs, purge, subscriptions};
use crate::api::{DeletionPolicy, Parsed, Result, Subscription, labels};
use crate::cluster::Ledger;
use crate::content::catalog::Entry;
use crate::controller::{Context, Problem, group};
use crate::lifecycle::Record;
use crate::lifecycle::reliance::{is_sole_provider, may_need};
use crate::wording::some_of;

/// Only a Subscription with something to do on deletion has a finalizer.
pub fn is_wanted(subscription: &Subscription) -> bool {
    matches!(
        subscription.spec.deletion_policy,
        Some(DeletionPolicy::Uninstall | DeletionPolicy::Purge)
    )
}

pub async fn set_finalizer(
    context: &Context,
    subscription: &Parsed<Subscription>,
    on: bool,
) -> Result<()> {
    context
        .watched
        .subscriptions
        .set_finalizer(&context.api, subscription, labels::SUBSCRIPTION_FINALIZER, on)
        .await
}

/// Returns what it waits for, if it is not done.
pub async fn carry_out(
    pass: &Pass<'_>,
    subscription: &Parsed<Subscription>,
) -> Result<Option<Problem>> {
    let (context, record) = (pass.context, pass.record()?);
    if is_wanted(subscription)
        && subscription.finalizers().iter().any(|name| name == labels::SUBSCRIPTION_FINALIZER)
    {
        // Nobody can answer in a namespace that is going, so nothing waits and the data stays.
        if context.is_open(&pass.key.namespace) {
            let mut waiting = still_required(pass, &record);
            if waiting.is_none() && subscription.spec.deletion_policy == Some(DeletionPolicy::Purge)
            {
                waiting = purge::run(pass, subscription, &record).await?;
            }
            if waiting.is_some() {
                return Ok(waiting);
            }
        }
        release_dependencies(pass, &record).await?;
        install::uninstall(pass).await?;
    }
    set_finalizer(context, subscription, false).await?;
    Ok(None)
}

/// The problem, if the operator is all that meets another's requirement.
fn still_required(pass: &Pass, record: &Record) -> Option<Problem> {
    let (context, own) = (pass.context, Entry::of(&record.active()?.outline));
    context.tasks.listen(Ledger::installed_topic());
    let others = neighbours(pass, &group::scope(context, &pass.key.namespace).ok()?);
    let depends = |user: &Neighbour| {
        let stand_ins =
            others.iter().filter(|other| other.serves || other.key.namespace == user.key.namespace);
        is_sole_provider(&own, &user.entry, stand_ins.map(|other| &other.entry))
    };
    // In a cycle each would wait for the other.
    let goes_too = |user: &Neighbour| {
        let is_leaving = |found: &Parsed<Subscription>| {
            found.is_deleting() || found.annotation(labels::GENERATED_BY).is_some()
        };
        may_need(&own, &user.entry)
            && subscriptions(context, &user.key).first().is_some_and(|found| is_leaving(found))
    };
    let users = others.iter().filter(|user| user.relies && depends(user) && !goes_too(user));
    let users =
        some_of(users.map(|user| format!("{} in {}", user.entry.name, user.key.namespace)), 5);
    let message = format!(
        "It is not uninstalled while it is required by {users}. Uninstall those first, or set \
         spec.deletionPolicy to Orphan to leave it running."
    );
    (!users.is_empty()).then(|| Problem::new("StillRequired", message))
}

/// Uninstalls the dependencies that Keelson subscribed to and that nothing else needs.
async fn release_dependencies(pass: &Pass<'_>, record: &Record) -> Result<()> {
    let (context, store) = (pass.context, &pass.context.watched.subscriptions);
    let Some(own) = record.active().map(|revision| Entry::of(&revision.outline)) else {
        return Ok(());
    };
    let mut others = living_installs(context);
    others.retain(|other| other.key != *pass.key);
    for other in
        others.iter().filter(|other| other.key.namespace == pass.key.namespace).collect::<Vec<_>>()
    {
        let Some(entry) = other.entry.as_ref().filter(|entry| may_need(&own, entry)) else {
            continue;
        };
        let has_its_own = |user: &Record| {
            let theirs = crate::lifecycle::Key::new(&user.key.namespace, &other.key.package);
            theirs != other.key && others.iter().any(|install| install.key == theirs)
        };
        let is_needed = others
            .iter()
            .filter(|user| user.key != other.key && !has_its_own(user))
            .filter_map(|user| user.entry.as_ref())
            .any(|user| may_need(user, entry));
        let generated = subscriptions(context, &other.key)
            .into_iter()
            .next()
            .filter(|found| found.annotation(labels::GENERATED_BY).is_some());
        // An admin who has chosen a policy for it has made it their own.
        let Some(generated) = generated.filter(|found| {
            !is_needed && found.spec.deletion_policy.is_none_or(|p| p == DeletionPolicy::Uninstall)
        }) else {
            continue;
        };
        store
            .merge(
                &context.api,
                &generated,
                json!({"spec": {"deletionPolicy": DeletionPolicy::Uninstall}}),
            )
            .await?;
        set_finalizer(context, &generated, true).await?;
        context.api.delete(&generated.id(), generated.uid().as_deref()).await?;
    }
    Ok(())
}
