//! What stands between a plan and its start: approval, rejection, hazards and the time of day.

use std::time::Duration;

use super::assess::Assessment;
use super::configure::CONFIG_HELD;
use super::propose::{Move, Proposal};
use super::{Pass, offers, plans};
use crate::api::{Hazard, Result, labels};
use crate::controller::Problem;
use crate::lifecycle::{Hop, Revision};
use crate::wording::some_of;

/// Timers do not follow the wall clock through a suspend or a step.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub const REJECTED: &str = "Rejected";

pub enum Approval {
    /// By this user or setting.
    Given(String),
    /// With the reason, if it might be thought to be given.
    Missing(Option<String>),
}

/// Every Subscription that the plan moves has to agree, unless the plan itself is approved.
pub async fn approval(
    pass: &Pass<'_>,
    proposal: &Proposal,
    assessment: &Assessment,
) -> Result<Approval> {
    if let Some(plan) = plans::approved_by_hand(pass, proposal)? {
        let name = plan.annotation(labels::APPROVED_BY).filter(|name| !name.is_empty());
        return Ok(Approval::Given(name.unwrap_or("unattributed").into()));
    }
    let summary = &assessment.summary;
    let harmless = summary.hazards.is_empty() && summary.permission_changes.gained.is_empty();
    let moves_itself = proposal.moves.iter().any(|one| one.key() == pass.key);
    let mut settings = Vec::new();
    for one in &proposal.moves {
        // A new dependency is approved along with its dependant.
        if one.subscription.is_none() && moves_itself {
            continue;
        }
        let approved_bundle = approved_bundle(pass, one).await;
        let hop = Hop {
            from: one.from().map(Revision::version),
            to: one.revision.version(),
            approved_bundle: approved_bundle.as_ref().ok().map(String::as_str),
            harmless,
        };
        match one.policy.approves(&one.record, &hop) {
            Some(setting) => settings.push((one.key() == pass.key, setting)),
            None => return Ok(Approval::Missing(doubt(one, approved_bundle))),
        }
    }
    let own = settings.into_iter().max();
    Ok(own
        .map_or(Approval::Missing(None), |(_, setting)| Approval::Given(format!("spec.{setting}"))))
}

/// The digest of the bundle that `upgrade.approve` pins, or else why it is not known.
async fn approved_bundle(pass: &Pass<'_>, one: &Move) -> Result<String, String> {
    let version = one.policy.approved_digest().and(one.policy.approved.as_ref());
    let version = version.ok_or("None is pinned.")?;
    if version == one.revision.version() {
        return Ok(one.digest().into());
    }
    let offer = offers::own(pass.context, &one.policy).map_err(|problem| problem.message)?;
    let package = offer.snapshot.catalog.packages.get(&one.key().package);
    let entry =
        package.and_then(|package| package.bundles.iter().find(|entry| entry.version == *version));
    let entry = entry.ok_or_else(|| format!("The catalog has no version {version}."))?;
    let fetched = offer.fetch(pass.context, entry).await;
    fetched.map(|fetched| fetched.digest).map_err(|problem| problem.message)
}

/// Why `upgrade.approve` does not approve a move that lies within its version.
fn doubt(one: &Move, found: Result<String, String>) -> Option<String> {
    let (version, pinned) = one.policy.approved.as_ref().zip(one.policy.approved_digest())?;
    (one.revision.version() <= version).then(|| match found {
        Ok(digest) => {
            format!("spec.upgrade.approve.digest is {pinned}, but version {version} has {digest}.")
        }
        Err(why) => format!("spec.upgrade.approve.digest cannot be checked. {why}"),
    })
}

/// What keeps the plan from starting, besides approval. `config` is what is wrong with the config.
pub fn hold(
    pass: &Pass,
    proposal: &Proposal,
    assessment: &Assessment,
    config: Option<&Problem>,
) -> Option<Problem> {
    // The running version may have to come back, and would then need what the new config takes away.
    let config = config.filter(|problem| problem.reason == CONFIG_HELD).cloned();
    if let Some(problem) = rejection(pass, proposal).or(config) {
        return Some(problem);
    }
    let hazard = || open_hazards(&assessment.summary.hazards);
    if let Some(problem) = assessment.refusal.clone().or_else(hazard) {
        pass.context.tasks.again_in(assessment.shelf_life());
        return Some(problem);
    }
    bad_moment(pass, proposal)
}

pub fn rejection(pass: &Pass, proposal: &Proposal) -> Option<Problem> {
    let (namespace, name) = (&pass.key.namespace, &proposal.name);
    let why = plans::rejection(pass, name)?;
    let why = why.trim().trim_end_matches('.');
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    let message = format!(
        "InstallPlan {name} was rejected{why}. To lift that: kubectl -n {namespace} annotate \
         installplan {name} {}-",
        labels::REJECTED
    );
    Some(Problem::new(REJECTED, message))
}

pub fn open_hazards(hazards: &[Hazard]) -> Option<Problem> {
    let open = || hazards.iter().filter(|hazard| !hazard.accepted);
    let (first, ids) = (open().next()?, some_of(open().map(|hazard| &hazard.id), 5));
    let message = format!(
        "{} To go ahead regardless, add to spec.upgrade.acceptHazards: {ids}",
        first.message
    );
    Some(Problem::new("Hazard", message))
}

/// Why the plan may not start just now, though it may later with nothing changed in its spec.
pub fn bad_moment(pass: &Pass, proposal: &Proposal) -> Option<Problem> {
    let context = pass.context;
    proposal.moves.iter().find_map(|one| {
        let from = one.from()?;
        let condition = context.watched.conditions.get(&one.key().namespace, from.csv());
        if let Some(why) = condition.and_then(|condition| condition.forbids_upgrade()) {
            let message = format!("{} reports that it is not Upgradeable: {why}", from.csv());
            return Some(Problem::new("OperatorConditionNotUpgradeable", message));
        }
        let now = jiff::Timestamp::now();
        let (reason, until) = one.policy.delay(from.since.0, now).filter(|_| !one.rollback)?;
        context.tasks.again_in(until.duration_since(now).unsigned_abs().min(LONGEST_SLEEP));
        let message = format!("The upgrade of {} may start at {until}.", one.key().package);
        Some(Problem::new(reason, message))
    })
}
