//! The task of one package in one namespace.
//!
//! Its Subscription, its plans and its install are all decided here, so they never race with each
//! other. The cluster is brought in line with the record ([`walk`]), then the record moves on if it
//! should ([`advance`]), and last comes the report.

pub mod adopt;
mod closing;
pub mod components;
pub mod configure;
pub mod content;
pub mod crds;
mod deploy;
mod forecast;
pub mod handover;
mod preset;
mod purge;
mod removal;
pub mod rename;
pub mod restore;
pub mod subject;
mod timeout;
mod uninstall;
mod walk;

use kube::ResourceExt;

use self::subject::{Findings, Readiness, Subject};
use crate::api::labels;
use crate::lifecycle::plan::{advance, commit, objects, rejection};
use crate::lifecycle::{Catch, Draft, Flow, Key, Notice, State, status};

pub fn decide(draft: &Draft, key: &Key) -> Flow<()> {
    let (subject, mut found) = Subject::of(draft, key);
    let outcome = work(&subject, &mut found).or_fail()?;
    let (obstacle, short_of_head) = (found.obstacle.clone(), found.short_of_head.clone());
    if draft.is_preview() {
        draft
            .notice(Notice::Stopped { obstacle: obstacle.or(found.config.problem), short_of_head });
        return Ok(outcome?);
    }
    // With its last finalizer off it is gone, and there is nothing left to report on.
    let reported = subject.subscription.filter(|it| {
        let is_released = it.finalizers().iter().all(|name| name == labels::SUBSCRIPTION_FINALIZER);
        let is_gone = it.is_deleting() && outcome.is_ok() && obstacle.is_none() && is_released;
        !is_gone && draft.is_open(&key.namespace)
    });
    found.error = outcome.as_ref().err().map(subject::problem_of);
    draft.close(outcome);
    draft.write(reported.into_iter().flat_map(|it| status::of_subscription(&subject, it, &found)))
}

fn work(subject: &Subject, found: &mut Findings) -> Flow<()> {
    // First of all, since plans with the same interests wait until each package has its part.
    let handed_out = commit::hand_out(subject, &subject.record).or_fail()?;
    if !forecast::examine(subject)? {
        return Ok(());
    }
    removal::turn_away_duplicates(subject)?;
    if rename::hand_on(subject)? {
        return Ok(());
    }
    if let Some(problem) = rename::awaited(subject) {
        found.readiness = Some(Readiness::waiting(problem));
        return Ok(());
    }
    rejection::follow(subject)?;
    if let Some(subscription) = subject.subscription {
        if subscription.is_deleting() {
            found.obstacle = removal::carry_out(subject, found).or_wait()?.err();
            found.readiness =
                found.obstacle.as_ref().map(|_| walk::run(subject)).transpose()?.flatten();
            return Ok(());
        }
        removal::keep_finalizer(subject, subscription)?;
    }
    let policy = subject.policy.as_ref().filter(|_| !subject.is_suspended());
    match (subject.state(), policy) {
        (State::Unreadable(error), _) => return Err(error.clone().into()),
        // Nothing can be made in a namespace that is going, so there is only the uninstall to see to.
        _ if !subject.is_open(&subject.key.namespace) && !subject.is_preview() => {
            return walk::run(subject).map(drop);
        }
        (_, None) => {}
        (State::Absent | State::Planned(None) | State::Removing, Some(policy)) => {
            if let Some(problem) = restore::awaited(subject) {
                found.readiness = Some(Readiness::waiting(problem));
                return Ok(());
            }
            adopt::run(subject, policy)?;
            configure::take_pin(subject, policy)?;
        }
        (_, Some(policy)) => found.config = configure::run(subject, policy)?,
    }
    // A preview supposes that each version becomes healthy.
    let walked = if subject.is_preview() { Ok(()) } else { follow_record(subject, found)? };
    if let Some(policy) = policy {
        handed_out?;
        // A version that cannot be installed must not keep a newer spec from replacing it.
        advance::run(subject, policy, found)?;
        if !subject.is_preview() {
            uninstall::clean_up(subject)?;
        }
    }
    walked?;
    objects::tidy(subject)?;
    components::report(subject, found.readiness.as_ref().filter(|_| !subject.is_preview()))
}

/// Walks, and shows on the plan how far that has come. Returns whether the walk has failed.
fn follow_record(subject: &Subject, found: &mut Findings) -> Flow<crate::api::Result<()>> {
    objects::show_started(subject)?;
    let walked = walk::run(subject).or_fail()?;
    found.readiness = walked.clone().unwrap_or_else(|error| Some(Readiness::erred(&error)));
    preset::conclude_trial(subject, found.readiness.as_ref())?;
    // First, so that whoever sees the plan complete finds the Operator too.
    components::report(subject, found.readiness.as_ref())?;
    objects::report_started(subject, found.problem())?;
    Ok(walked.map(drop))
}
