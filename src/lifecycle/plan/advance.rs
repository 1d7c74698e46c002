//! Decides whether an install should move on, and starts the plan once nothing holds it.

use std::sync::Arc;

use super::assessment::Assessment;
use super::next::{Destination, destination};
use super::proposal::{Approval, Move, Proposal};
use super::{
    assess, catalogs, commit, conflicts, gate, neighbours, objects, propose, rejection, tenant,
};
use crate::api::{HOME_NAMESPACE, Problem, Reason, kind};
use crate::lifecycle::chart::{hooks, settings};
use crate::lifecycle::install::handover;
use crate::lifecycle::install::subject::{Findings, Subject};
use crate::lifecycle::{
    Catch, Considered, Flow, Intent, Notice, Policy, Same, Topic, Transition, intent, scope,
};
use crate::resolve::ownership::Conflict;
use crate::resolve::{Held, HeldReason};

/// A proposal, and the clashes with other installs that it has settled.
type Settled = Arc<(Arc<Proposal>, Vec<Conflict>)>;

pub fn run(subject: &Subject, policy: &Arc<Policy>, found: &mut Findings) -> Flow<()> {
    forgive_failures(subject, policy)?;
    let outdated = settings::outdated(subject, policy).or_wait()?.map(|it| it.is_some());
    found.has_other_values = outdated != Ok(false);
    match intent(&subject.record, policy) {
        Intent::Continue
            if outdated == Ok(true) && !hooks::are_at_work(subject, &subject.record) => {}
        Intent::Continue if subject.record.active().is_some_and(|it| it.is_chart()) => {
            return objects::withdraw(subject);
        }
        Intent::Continue => return Ok(()),
        Intent::TurnBack if !handover::may_turn_back(subject) => return Ok(()),
        Intent::TurnBack => {
            let why = "The spec no longer asks for this version.".into();
            return handover::alone(subject, || subject.transit(Transition::TurnBack(why)));
        }
        Intent::Restore(_) | Intent::Resolve(_) => {}
    }
    let (short_of_head, outcome) = subject.conclude("proposal", || {
        let mut short_of_head = None;
        let outcome = find(subject, policy, &mut short_of_head).or_wait()?;
        let reasons =
            [outcome.as_ref().err(), short_of_head.as_ref()].map(|it| it.map(|it| it.reason));
        let is_refused = reasons[0] == Some(Reason::ConstraintsNotSatisfiable);
        subject.until(is_refused.then(|| Topic::any(kind::CRD, "")));
        let waiting = outcome.iter().flatten().map(|settled| &settled.0);
        let has_needs = waiting.clone().any(|_| catalogs::has_requirements(subject, policy));
        if is_refused || has_needs || reasons[1] == Some(Reason::Conflict) {
            let requests = Topic::any(kind::SUBSCRIPTION, &subject.key.namespace);
            subject.until(neighbours::topics(subject).chain([requests]));
        }
        subject.until(waiting.flat_map(|proposal| proposal.interests()));
        // Otherwise only its own package matters, which it always subscribes to.
        if has_needs || outcome.is_err() || reasons[1] == Some(Reason::Conflict) {
            subject.until([&*subject.key.namespace, HOME_NAMESPACE].map(Topic::catalog_contents));
        }
        Ok((short_of_head, outcome))
    })?;
    found.short_of_head = short_of_head;
    match outcome {
        Ok(Some(settled)) => pursue(subject, policy, &settled, found),
        Ok(None) => objects::withdraw(subject),
        Err(problem) => {
            // A catalog or registry that is away for a moment is no reason to drop a plan.
            let is_refused = matches!(
                problem.reason,
                Reason::ConstraintsNotSatisfiable
                    | Reason::WaitingForDependency
                    | Reason::RenderFailed
                    | Reason::ValuesInvalid
                    | Reason::InvalidSpec
                    | Reason::CannotAdopt
            );
            found.obstacle = Some(problem);
            if is_refused { objects::withdraw(subject) } else { Ok(()) }
        }
    }
}

/// A failed version is tried again when its config, its values, the retry token or its bundle changes.
fn forgive_failures(subject: &Subject, policy: &Policy) -> Flow<()> {
    for failure in &subject.record.failed {
        let wanted = failure.settings.as_ref().map(|_| settings::wanted(subject, policy).or_wait());
        let has_other_values =
            wanted.transpose()?.is_some_and(|it| it.is_ok_and(|it| Some(it) != failure.settings));
        let is_due = failure.attempt != Policy::attempt(Some(policy), &subject.record)
            || has_other_values
            || {
                let now = catalogs::own_bundle(subject, policy, &failure.csv)?;
                now.zip(failure.digest.as_ref()).is_some_and(|(now, then)| now.digest != *then)
            };
        if is_due {
            subject.transit(Transition::Forgive(failure.clone()))?;
        }
    }
    Ok(())
}

/// The next plan's content, if there is anything to do.
fn find(
    subject: &Subject,
    policy: &Arc<Policy>,
    short_of_head: &mut Option<Problem>,
) -> Flow<Option<Settled>> {
    let scope = scope::of(subject, &subject.key.namespace)?;
    scope::check_account(subject, &scope)?;
    let to = destination(subject, policy, &scope, false)?;
    if let Destination::Chosen(choice) = &to {
        *short_of_head = choice.held.as_ref().map(held_back);
    }
    let mut proposal = propose::of(subject, policy, scope, to)?;
    // A version that has yet to start needs no second plan for the very same thing.
    let is_under_way = |Move { record, revision, .. }: &Move| {
        let target = record.target.as_ref().filter(|it| record.current.is_none() || !it.stalled);
        target.is_some_and(|it| it.revision.content == revision.content)
    };
    if proposal.moves.iter().all(is_under_way) {
        return Ok(None);
    }
    let settled = conflicts::settle(subject, subject.key, &mut proposal)?;
    Ok(Some(Arc::new((Arc::new(proposal), settled))))
}

fn held_back(held: &Held) -> Problem {
    let reason = match held.reason {
        HeldReason::VersionRange => Reason::VersionRange,
        HeldReason::KubeVersion => Reason::KubernetesVersion,
        HeldReason::NoUpgradePath => Reason::NoUpgradePath,
        HeldReason::FailedBefore => Reason::FailedBefore,
        HeldReason::Conflict => Reason::Conflict,
    };
    reason.because(&held.message)
}

fn pursue(subject: &Subject, policy: &Policy, settled: &Settled, found: &mut Findings) -> Flow<()> {
    let ((proposal, conflicts), now) = (&**settled, subject.clock.elapsed);
    let earlier =
        subject.memory().assessment.clone().filter(|it| it.subject == proposal.subject(subject));
    let decide = |assessment: &Assessment| -> Flow<_> {
        let hold = gate::hold(subject, proposal, assessment, found.config.problem.as_ref());
        Ok((gate::approval(subject, proposal, assessment)?, hold))
    };
    let is_stale = subject.conclusion::<Arc<Assessment>>("assessment").is_none();
    let usable = earlier.clone().filter(|it| is_stale && !it.shelf_life(now).is_zero());
    let (assessment, (approval, mut hold)) = match usable.map(|it| (decide(&it), it)) {
        // What was true when the plan was shown need not be true now that it is to start.
        Some((decision, earlier)) if !matches!(decision, Ok((Approval::Given(_), None))) => {
            (earlier, decision?)
        }
        _ => {
            let assess = || assess::run(subject, proposal, earlier.as_deref()).map(Arc::new);
            let fresh = subject.conclude("assessment", assess)?;
            (fresh.clone(), decide(&fresh)?)
        }
    };
    if subject.is_preview() {
        hold = subject.conclude("review", || review(subject, proposal, &assessment, &approval))?;
    }
    if let (Approval::Given(by), None) = (&approval, &hold) {
        let cleared = &tenant::clear(subject, proposal)?;
        let start =
            || commit::start(subject, policy, (proposal, conflicts), &assessment, (by, cleared));
        return subject.conclude("start", start);
    }
    subject.memory().assessment = Some(assessment.clone());
    subject.wake_in(assessment.shelf_life(now));
    subject.until(proposal.crds().map(Topic::object));
    let problem = objects::offer(subject, proposal, &assessment, &approval, hold)?;
    found.waiting = proposal.csv_names(subject.key).into_iter().next().map(|csv| (csv, problem));
    Ok(())
}

/// A preview lists hazards and delays, and supposes that they pass. Returns what would not.
fn review(
    subject: &Subject,
    proposal: &Arc<Proposal>,
    assessment: &Arc<Assessment>,
    approval: &Approval,
) -> Flow<Option<Problem>> {
    let rejection =
        rejection::hold(subject, proposal).filter(|_| matches!(approval, Approval::Given(_)));
    let refusal = rejection.or(assessment.refusal.clone());
    subject.notice(Notice::Considered(Considered {
        proposal: Same::of(proposal),
        assessment: Same::of(assessment),
        running: assess::running(subject, proposal)?.into_iter().map(Same).collect(),
        approval: approval.clone(),
        refusal: refusal.clone(),
        delay: gate::delay(subject, proposal),
    }));
    Ok(refusal)
}
