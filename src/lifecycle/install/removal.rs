//! Carries out a deleted Subscription's deletion policy.

use kube::ResourceExt;
use serde_json::json;

use super::subject::{Findings, Subject};
use super::{purge, uninstall};
use crate::api::{DeletionPolicy, Parsed, Reason, Subscription, kind, labels};
use crate::content::catalog::Entry;
use crate::lifecycle::plan::neighbours;
use crate::lifecycle::reliance::{self, Neighbour};
use crate::lifecycle::{
    Catch, Flow, Intent, Key, Operation, State, Topic, Write, intent, letting_go, scope, status,
};
use crate::render::Scope;
use crate::wording::some_of;

fn finalizer(subscription: &Parsed<Subscription>, on: bool) -> Option<Write> {
    Write::finalizer(subscription, labels::SUBSCRIPTION_FINALIZER, on)
}

fn uninstalls(subscription: &Subscription) -> bool {
    subscription.spec.deletion_policy.is_some_and(|policy| policy != DeletionPolicy::Orphan)
}

/// Only a Subscription with something to do on deletion has a finalizer.
pub fn keep_finalizer(subject: &Subject, subscription: &Parsed<Subscription>) -> Flow<()> {
    subject.write(finalizer(subscription, uninstalls(subscription)))
}

/// Further Subscriptions to the same package remove nothing, and say that they do not count.
pub fn turn_away_duplicates(subject: &Subject) -> Flow<()> {
    let all = subject.subscriptions_to(subject.key);
    let Some((first, extras)) = all.split_first() else { return Ok(()) };
    for extra in extras {
        subject.write(finalizer(extra, false))?;
        subject
            .write(status::of_duplicate(subject, extra, first).filter(|_| !extra.is_deleting()))?;
    }
    Ok(())
}

/// Waits if it is not done.
pub fn carry_out(subject: &Subject, found: &mut Findings) -> Flow<()> {
    let Some(subscription) = subject.subscription else { return Ok(()) };
    if let State::Unreadable(error) = subject.state() {
        return Err(error.clone().into());
    }
    let is_held = subscription.finalizers().iter().any(|it| it == labels::SUBSCRIPTION_FINALIZER);
    if letting_go::is_asked_for(subject, subject.key) {
        // A bundle's operator needs its CSV, and so is only orphaned.
        if is_held && subject.record.present().all(|revision| revision.is_chart()) {
            uninstall::run(subject)?;
        }
    } else if is_held && uninstalls(subscription) {
        // Nobody can answer in a namespace that is going, so nothing waits and the data stays.
        if subject.is_open(&subject.key.namespace) {
            let (purge, outcome) = subject.conclude("removal", || {
                let (mut pending, policy) = (None, subscription.spec.deletion_policy);
                let outcome = await_users(subject).and_then(|()| match policy {
                    Some(DeletionPolicy::Purge) => purge::run(subject, subscription, &mut pending),
                    _ => Ok(()),
                });
                Ok((pending, outcome.or_wait()?))
            })?;
            found.purge = purge;
            outcome?;
        }
        release_dependencies(subject)?;
        uninstall::run(subject)?;
    }
    subject.write(finalizer(subscription, false))
}

/// Waits while the operator is all that meets another's requirement.
fn await_users(subject: &Subject) -> Flow<()> {
    let namespace = &subject.key.namespace;
    // Its group may have been deleted along with its Subscription.
    let mut csvs = subject.record.in_force().filter_map(|it| subject.csvs.get(namespace, it.csv()));
    let scope =
        scope::of(subject, namespace).ok().or_else(|| csvs.next().map(|it| Scope::last_of(it)));
    let (Some(own), Some(scope)) = (&subject.record.entry, scope) else {
        return Ok(());
    };
    let others = neighbours::of(subject, subject.key);
    let subscription = |key: &Key| subject.view.subscription(key).cloned();
    let mut users = reliance::required_by((own, &scope), &Vec::from_iter(&others), &subscription);
    users.retain(|user| !is_turning_away(subject, user, own));
    if users.is_empty() {
        return Ok(());
    }
    subject.until(users.iter().map(|user| Topic::any(kind::SUBSCRIPTION, &user.key.namespace)));
    subject.until(neighbours::topics(subject));
    let message = format!(
        "It is not uninstalled while it is required by {}. Uninstall those first, or set \
         spec.deletionPolicy to Orphan to leave it running.",
        some_of(users.into_iter().map(Neighbour::describe), 5)
    );
    Err(Reason::StillRequired.because(message).into())
}

/// Whether `user` is to go back to a version that does without `provider`. After a handover, it can
/// only once that is gone.
fn is_turning_away(subject: &Subject, user: &Neighbour, provider: &Entry) -> bool {
    let subscription = subject.view.subscription(&user.key).filter(|it| !it.spec.suspend);
    let policy = subscription.and_then(|it| subject.draft.policy(it).ok());
    user.install.as_ref().zip(policy).is_some_and(|(install, policy)| {
        match intent(install, &policy) {
            Intent::Restore(kept) => !reliance::may_need(&Entry::of(&kept.outline), provider),
            _ => false,
        }
    })
}

/// Uninstalls the dependencies that Keelson subscribed to and that nothing else needs.
fn release_dependencies(subject: &Subject) -> Flow<()> {
    let Some(own) = &subject.record.entry else { return Ok(()) };
    let others = neighbours::of(subject, subject.key);
    let subscription = |key: &Key| subject.view.subscription(key).cloned();
    let released =
        reliance::released((own, &subject.key.namespace), &Vec::from_iter(&others), &subscription);
    for (_, generated) in released.iter().filter(|(_, generated)| !generated.is_deleting()) {
        let patch = json!({"spec": {"deletionPolicy": DeletionPolicy::Uninstall}});
        subject.write([Operation::Patch(patch).on(generated.id())])?;
        subject.write(finalizer(generated, true).into_iter().chain([Write::delete(generated)]))?;
    }
    Ok(())
}
