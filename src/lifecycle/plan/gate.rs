//! What stands between a plan and its start: approval, rejection, hazards and the time of day.

use std::time::Duration;

use super::proposal::{Approval, Assessment, Move, Proposal};
use super::{catalogs, objects};
use crate::api::{Hazard, Problem, Reason, kind, labels};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Catch, Flow, Hop, Revision, Snapshot, Topic};
use crate::wording::some_of;

/// Timers do not follow the wall clock through a suspend or a step.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// Every Subscription that the plan moves has to agree, unless the plan itself is approved.
pub fn approval(subject: &Subject, proposal: &Proposal, assessment: &Assessment) -> Flow<Approval> {
    if let Some(plan) = objects::approved_by_hand(subject, proposal) {
        let name = plan.annotation(labels::APPROVED_BY).filter(|name| !name.is_empty());
        return Ok(Approval::Given(name.unwrap_or("unattributed").into()));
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
        let hop = Hop { from, to, approved_bundle: bundle.as_deref().ok(), harmless };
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
    (moving.revision.version() <= version).then(|| match found {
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
    let finding = || {
        let problem =
            assessment.refusal.clone().or_else(|| open_hazards(&assessment.summary.hazards));
        problem.inspect(|_| subject.wake_in(assessment.shelf_life(subject.clock.elapsed)))
    };
    rejection(subject, proposal).or(config).or_else(finding).or_else(|| delay(subject, proposal))
}

pub fn rejection(subject: &Subject, Proposal { name, .. }: &Proposal) -> Option<Problem> {
    let (namespace, why) = (&subject.key.namespace, objects::rejection(subject, name)?);
    let why = why.trim().trim_end_matches('.');
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    Some(Reason::Rejected.because(format!(
        "InstallPlan {name} was rejected{why}. To lift that: kubectl -n {namespace} annotate \
         installplan {name} {}-",
        labels::REJECTED
    )))
}

pub fn open_hazards(hazards: &[Hazard]) -> Option<Problem> {
    let open = || hazards.iter().filter(|hazard| !hazard.accepted);
    let (first, ids) = (&open().next()?.message, some_of(open().map(|hazard| &hazard.id), 5));
    let message =
        format!("{first} To go ahead regardless, add to spec.upgrade.acceptHazards: {ids}");
    Some(Reason::Hazard.because(message))
}

/// Why the plan may not start just now, though it may later with nothing changed in its spec.
pub fn delay(subject: &Subject, proposal: &Proposal) -> Option<Problem> {
    proposal.moves.iter().find_map(|moving| {
        let (from, key, now) = (moving.from()?, moving.key(), subject.clock.now);
        let condition = subject.conditions.get(&key.namespace, from.csv());
        if let Some(why) = condition.and_then(|condition| condition.forbids_upgrade()) {
            subject.until([Topic::named(kind::OPERATOR_CONDITION, &key.namespace, from.csv())]);
            let message = format!("{} reports that it is not Upgradeable: {why}", from.csv());
            return Some(Reason::OperatorConditionNotUpgradeable.because(message));
        }
        let (reason, until) =
            moving.policy.delay(from.since.0, now).filter(|_| !moving.rollback)?;
        subject.wake_in(until.duration_since(now).unsigned_abs().min(LONGEST_SLEEP));
        Some(reason.because(format!("The upgrade of {} may start at {until}.", key.package)))
    })
}
