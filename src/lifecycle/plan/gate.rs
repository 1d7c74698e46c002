//! What stands between a plan and its start: approval, rejection, hazards and the time of day.

use std::time::Duration;

use super::assessment::Assessment;
use super::proposal::{Approval, Move, Proposal};
use super::{catalogs, objects, rejection};
use crate::api::{ObjectId, Problem, Reason, kind, labels};
use crate::lifecycle::csv::rollout;
use crate::lifecycle::hazards::open_hazards;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Catch, Flow, Hop, Policy, Revision, Snapshot, Topic, verify};
use crate::render::Part;

/// Timers do not follow the wall clock through a suspend or a step.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(6 * 3600);

/// Every Subscription that the plan moves has to agree, unless the plan itself is approved.
pub fn approval(subject: &Subject, proposal: &Proposal, assessment: &Assessment) -> Flow<Approval> {
    if subject.options.forecast.is_some() {
        return Ok(Approval::Given("supposition".into()));
    }
    if let Some(plan) = objects::approved_by_hand(subject, proposal) {
        let name = plan.annotation(labels::APPROVED_BY).filter(|name| !name.is_empty());
        return Ok(Approval::Given(name.unwrap_or("unattributed").into()));
    }
    let earlier = |it: &Move| it.postponement()?.approved_by.clone();
    if let Some(approver) = proposal.moves.iter().map(earlier).reduce(Option::and).flatten() {
        return Ok(Approval::Given(approver));
    }
    let summary = &assessment.summary;
    let harmless = summary.hazards.is_empty() && summary.permission_changes.gained.is_empty();
    // A new dependency is approved along with its dependant.
    let has_a_say =
        |it: &&Move| it.subscription.is_some() || proposal.move_of(subject.key).is_none();
    let mut settings = Vec::new();
    for moving in proposal.moves.iter().filter(has_a_say) {
        let bundle = approved_bundle(subject, moving)?;
        let (from, to) = (moving.from().map(Revision::version), moving.revision.version());
        let hop = Hop {
            from,
            to,
            approved_bundle: bundle.as_deref().ok(),
            harmless,
            is_unvouched: moving.is_unvouched(),
            reconfigures: moving.reconfigures(),
        };
        match moving.policy.approves(&moving.record, &hop) {
            Some(setting) => settings.push((moving.key() == subject.key, setting)),
            None => return Ok(Approval::Missing(doubt(moving, bundle))),
        }
    }
    let own = settings.into_iter().max().map(|(_, setting)| format!("spec.{setting}"));
    Ok(own.map_or(Approval::Missing(None), Approval::Given))
}

/// The digest of the bundle that `upgrade.approve` pins, or else why it is not known.
fn approved_bundle(snapshot: &Snapshot, moving: &Move) -> Flow<Result<String, String>> {
    let (policy, package) = (&moving.policy, &moving.key().package);
    let Some(version) = policy.approved_digest().and(policy.approved.as_ref()) else {
        return Ok(Err("None is pinned.".into()));
    };
    if version == moving.revision.version() {
        return Ok(Ok(moving.digest().into()));
    }
    let pull = || -> Flow<String> {
        let catalog = catalogs::own(snapshot, policy)?;
        let mut bundles =
            catalog.index.catalog.packages.get(package).into_iter().flat_map(|it| &it.bundles);
        let missing =
            || Reason::RequiresApproval.because(format!("The catalog has no version {version}."));
        let entry = bundles.find(|entry| entry.version == *version).ok_or_else(missing)?;
        Ok(snapshot.pull(catalog, package, &entry.name)?.digest.clone())
    };
    Ok(pull().or_wait()?.map_err(|problem| problem.message))
}

/// Why `upgrade.approve` does not approve a move that lies within its version.
fn doubt(moving: &Move, found: Result<String, String>) -> Option<String> {
    let (version, pinned) = moving.policy.approved.as_ref().zip(moving.policy.approved_digest())?;
    (moving.revision.version() <= version && !moving.reconfigures()).then(|| match found {
        Ok(digest) => {
            format!("spec.upgrade.approve.digest is {pinned}, but version {version} has {digest}.")
        }
        Err(why) => format!("spec.upgrade.approve.digest cannot be checked. {why}"),
    })
}

/// What keeps the plan from starting, besides approval. `config` is what is wrong with the config.
pub fn hold(
    subject: &Subject,
    proposal: &Proposal,
    assessment: &Assessment,
    config: Option<&Problem>,
) -> Option<Problem> {
    // The running version may have to come back, and would then need what the new config takes away.
    let config = config.filter(|problem| problem.reason == Reason::ConfigHeld).cloned();
    let refusal = assessment.refusal.as_ref().or(assessment.out_of_reach.as_ref());
    let finding = || refusal.cloned().or_else(|| open_hazards(&assessment.summary.hazards));
    rejection::hold(subject, proposal)
        .or(config)
        .or_else(finding)
        .or_else(|| delay(subject, proposal))
}

/// Why the plan may not start just now, though it may later with nothing changed in its spec.
pub fn delay(subject: &Subject, proposal: &Proposal) -> Option<Problem> {
    proposal.moves.iter().find_map(|moving| {
        let waits = [lack_of_proof, refusal_to_be_replaced, lack_of_pods, backoff, schedule];
        waits.into_iter().find_map(|wait| wait(subject, moving))
    })
}

/// A way back or other values may be the cure.
fn lack_of_proof(subject: &Subject, moving: &Move) -> Option<Problem> {
    let is_upgrade = !moving.rollback && !moving.reconfigures();
    let record = subject.view.install(moving.key()).ok()?.filter(|_| is_upgrade)?;
    verify::hold(subject, record, moving.policy.timeout)
}

fn refusal_to_be_replaced(subject: &Subject, moving: &Move) -> Option<Problem> {
    let namespace = &moving.key().namespace;
    moving.record.in_force().map(Revision::csv).find_map(|csv| {
        let why = subject.conditions.get(namespace, csv)?.forbids_upgrade()?;
        subject.until([Topic::named(kind::OPERATOR_CONDITION, namespace, csv)]);
        let message = format!("{csv} reports that it is not Upgradeable: {why}");
        Some(Reason::OperatorConditionNotUpgradeable.because(message))
    })
}

/// With no pods, nothing could show that the new version works.
fn lack_of_pods(subject: &Subject, moving: &Move) -> Option<Problem> {
    moving.from()?;
    let wants_pods = |id: &ObjectId| match subject.live(id).filter(|live| live.is_scaled) {
        Some(live) => live.as_workload().is_none_or(|it| it.wants_pods),
        None => moving
            .objects_of(Part::Deployment)
            .all(|it| it.id != *id || it.body["spec"]["replicas"] != 0),
    };
    let is_idle =
        |id: &&ObjectId| subject.live(id).is_some_and(|it| it.is_scaled) && !wants_pods(id);
    let id = match moving.revision.is_chart() {
        true => moving.revision.workloads().find(is_idle)?.clone(),
        false => rollout::without_pods(&moving.csv, wants_pods)?,
    };
    subject.until([Topic::object(&id)]);
    Some(Reason::NoPods.because(format!(
        "{id} is scaled to no pods, so no other version could be tried. Scale it up."
    )))
}

fn backoff(subject: &Subject, moving: &Move) -> Option<Problem> {
    let attempt = Policy::attempt(Some(&moving.policy), &moving.record);
    let postponed = moving.postponement().filter(|it| it.attempt == attempt)?;
    let pause =
        moving.policy.timeout.saturating_mul(1 << postponed.tries.saturating_sub(1).min(16));
    let pause = pause.min(LONGEST_POSTPONEMENT);
    let left = pause.checked_sub(subject.age(&postponed.since)).filter(|left| !left.is_zero())?;
    subject.wake_in(left.min(LONGEST_SLEEP));
    let (why, until) = (&postponed.message, postponed.since.0.checked_add(pause).ok()?);
    Some(Reason::Untried.because(format!(
        "{why} It is tried again at {until}, or once spec.upgrade.retry has a new value."
    )))
}

fn schedule(subject: &Subject, moving: &Move) -> Option<Problem> {
    let is_upgrade = !moving.rollback && !moving.reconfigures();
    let (from, now) = (moving.from().filter(|_| is_upgrade)?, subject.clock.now);
    let (reason, until) = moving.policy.delay(from.since.0, now)?;
    subject.wake_in(until.duration_since(now).unsigned_abs().min(LONGEST_SLEEP));
    Some(reason.because(format!("The upgrade of {} may start at {until}.", moving.key().package)))
}
