//! Decides whether an install should move on, and starts the plan once nothing holds it.

use std::sync::Arc;

use super::assess::{self, Assessment};
use super::choose::{self, Choice, UNSATISFIABLE};
use super::gate::{self, Approval};
use super::propose::{self, Move, Proposal};
use super::{Pass, commit, conflicts, offers, plans};
use crate::api::{Result, kind};
use crate::cluster::Ledger;
use crate::controller::{Problem, group, now};
use crate::lifecycle::{Intent, Policy, Record, Revision, Target, intent};
use crate::render::Scope;
use crate::resolve::HeldReason;

pub const REQUIRES_APPROVAL: &str = "RequiresApproval";
pub const VERSION_RANGE: &str = "VersionRange";
pub const NO_UPGRADE_PATH: &str = "NoUpgradePath";
const CONFLICT: &str = "Conflict";

/// What a pass found out about moving on.
#[derive(Default)]
pub struct Progress {
    /// Why there can be no plan.
    pub obstacle: Option<Problem>,
    /// The CSV that a waiting plan would install, and what it waits for.
    pub waiting: Option<(String, Problem)>,
    /// Why the install stays short of its channel's head.
    pub short_of_head: Option<Problem>,
    /// Why part of the config has not taken effect.
    pub config: Option<Problem>,
    pub error: Option<Problem>,
}

/// Returns whether the record has moved.
pub async fn run(pass: &Pass<'_>, policy: &Policy, progress: &mut Progress) -> Result<bool> {
    let context = pass.context;
    (progress.obstacle, progress.waiting, progress.short_of_head) = (None, None, None);
    commit::finish_handing_out(pass).await?;
    forgive_failures(pass, policy).await?;
    let record = pass.record()?;
    match intent(&record, policy) {
        Intent::Continue => return Ok(false),
        Intent::TurnBack => {
            pass.edit(|record| {
                record.turn_back(&now(), "The spec no longer asks for this version.")
            })
            .await?;
            return Ok(true);
        }
        Intent::Restore(_) | Intent::Resolve(_) => {}
    }
    context.tasks.listen(Ledger::installed_topic());
    let outcome = match find(pass, policy, &record, progress).await? {
        Ok(Some((proposal, scope))) => {
            return pursue(pass, policy, proposal, &scope, progress).await;
        }
        Ok(None) => None,
        Err(problem) => Some(problem),
    };
    let refused = outcome.as_ref().is_some_and(|problem| problem.reason == UNSATISFIABLE);
    if refused {
        context.managed.listen_to_all(kind::CRD);
    } else if progress.short_of_head.as_ref().is_none_or(|held| held.reason != CONFLICT) {
        context.tasks.ignore(&Ledger::installed_topic());
    }
    // A catalog or registry that is away for a moment is no reason to drop a plan.
    if refused || outcome.is_none() {
        plans::withdraw(pass).await?;
    }
    progress.obstacle = outcome;
    Ok(false)
}

/// A failed version is tried again when its config, the retry token or its bundle changes.
async fn forgive_failures(pass: &Pass<'_>, policy: &Policy) -> Result<()> {
    let record = pass.record()?;
    let attempt = Policy::attempt(Some(policy), &record);
    let offer = offers::own(pass.context, policy).ok();
    for failure in &record.failed {
        let mut is_due = failure.attempt != attempt;
        if let Some(offer) = offer.as_ref().filter(|_| !is_due)
            && let Some(entry) = offer.snapshot.entry(&pass.key.package, &failure.csv)
        {
            let fetched = offer.fetch(pass.context, entry).await;
            is_due = fetched.is_ok_and(|fetched| {
                failure.digest.as_ref().is_some_and(|digest| *digest != fetched.digest)
            });
        }
        if is_due {
            pass.edit(|record| record.failed.retain(|other| other != failure)).await?;
        }
    }
    Ok(())
}

/// The next plan's content, if there is anything to do.
pub async fn find(
    pass: &Pass<'_>,
    policy: &Policy,
    record: &Record,
    progress: &mut Progress,
) -> Result<Result<Option<(Proposal, Scope)>, Problem>> {
    let scope = match group::scope(pass.context, &pass.key.namespace) {
        Ok(scope) => scope,
        Err(problem) => return Ok(Err(problem)),
    };
    if let Err(problem) = group::check_account(pass.context, &scope).await? {
        return Ok(Err(problem));
    }
    let proposal = match next_choice(pass, policy, &scope, record) {
        Err(problem) => return Ok(Err(problem)),
        Ok(Next::Restore(kept)) => propose::of_rollback(pass, policy, &scope, kept).await?,
        Ok(Next::Choice(mut choice)) => {
            progress.short_of_head =
                choice.held.take().map(|held| Problem::new(held_reason(held.reason), held.message));
            if choice.picks.is_empty() {
                return Ok(Ok(None));
            }
            propose::of_choice(pass, policy, &scope, choice).await?
        }
    };
    // A first install that has stalled needs no second plan for the very same thing.
    let is_under_way = |one: &Move| {
        one.from().is_none()
            && one
                .record
                .target
                .as_ref()
                .is_some_and(|target| target.revision.content == one.revision.content)
    };
    Ok(proposal
        .map(|proposal| (!proposal.moves.iter().all(is_under_way)).then_some((proposal, scope))))
}

pub enum Next<'a> {
    Restore(&'a Revision),
    Choice(Choice),
}

/// What takes the place of a first install that has stalled, or whose Subscription was edited.
fn instead_of_first(
    pass: &Pass,
    policy: &Policy,
    scope: &Scope,
    record: &Record,
    target: &Target,
) -> Result<Choice, Problem> {
    let revision = &target.revision;
    let moves_off = |choice: &Result<Choice, Problem>| {
        let mut picks = choice.iter().flat_map(|choice| &choice.picks);
        picks.any(|pick| {
            *pick.entry.package == pass.key.package && *pick.entry.name != *revision.csv()
        })
    };
    let afresh = choose::choose(pass, policy, scope, record, None);
    let edited =
        target.request.as_ref().is_some_and(|asked| *asked != policy.request_digest(record));
    // An unchanged startingCSV would lead back to a version that has been left behind.
    if moves_off(&afresh) && (edited || policy.spec.starting_csv.is_none()) {
        return afresh;
    }
    let is_outside =
        policy.demanded(record).is_some_and(|range| !range.matches(revision.version()));
    if target.stalled || is_outside {
        let onward = choose::choose(pass, policy, scope, record, Some(revision));
        if moves_off(&onward) {
            return onward;
        }
    }
    if moves_off(&afresh) { Ok(Choice::default()) } else { afresh }
}

pub fn next_choice<'a>(
    pass: &Pass,
    policy: &Policy,
    scope: &Scope,
    record: &'a Record,
) -> Result<Next<'a>, Problem> {
    let from = match intent(record, policy) {
        Intent::Restore(kept) => return Ok(Next::Restore(kept)),
        Intent::Resolve(from) => from,
        Intent::Continue | Intent::TurnBack => return Ok(Next::Choice(Choice::default())),
    };
    if let (None, Some(target)) = (from, &record.target) {
        return instead_of_first(pass, policy, scope, record, target).map(Next::Choice);
    }
    let choice = choose::choose(pass, policy, scope, record, from);
    let is_outside = from
        .zip(policy.demanded(record))
        .is_some_and(|(from, range)| !range.matches(from.version()));
    if is_outside
        && policy.upgrade.allow_downgrade
        && choice.as_ref().map_or(true, |choice| choice.picks.is_empty())
    {
        return choose::choose(pass, policy, scope, record, None).map(Next::Choice);
    }
    choice.map(Next::Choice)
}

fn held_reason(reason: HeldReason) -> &'static str {
    match reason {
        HeldReason::VersionRange => VERSION_RANGE,
        HeldReason::KubeVersion => "KubernetesVersion",
        HeldReason::NoUpgradePath => NO_UPGRADE_PATH,
        HeldReason::FailedBefore => "FailedBefore",
        HeldReason::Conflict => CONFLICT,
    }
}

async fn pursue(
    pass: &Pass<'_>,
    policy: &Policy,
    mut proposal: Proposal,
    scope: &Scope,
    progress: &mut Progress,
) -> Result<bool> {
    let settled = match conflicts::settle(pass, &mut proposal, scope).await? {
        Ok(settled) => settled,
        Err(problem) => {
            plans::withdraw(pass).await?;
            progress.obstacle = Some(problem);
            return Ok(false);
        }
    };
    let subject = assess::subject(&proposal, scope);
    let earlier = pass.remember(|memory| memory.assessment.clone());
    let earlier = earlier.filter(|earlier| earlier.subject == subject);
    let mut usable =
        earlier.clone().filter(|earlier| earlier.is_clear() || !earlier.shelf_life().is_zero());
    loop {
        let is_fresh = usable.is_none();
        let assessment = match usable.take() {
            Some(earlier) => earlier,
            None => {
                let fresh = assess::run(pass, &proposal, scope).await?;
                let since = earlier.as_ref().map_or(fresh.since, |earlier| earlier.since);
                Arc::new(Assessment { since, ..fresh })
            }
        };
        let approval = gate::approval(pass, &proposal, &assessment).await?;
        match (approval, gate::hold(pass, &proposal, &assessment, progress.config.as_ref())) {
            // What was true when the plan was shown need not be true now that it is to start.
            (Approval::Given(_), None) if !is_fresh => {}
            (Approval::Given(approver), None) => {
                if !commit::is_up_to_date(pass, &proposal).await? {
                    return Ok(false);
                }
                pass.remember(|memory| memory.assessment = None);
                let findings = (&*assessment, &*settled);
                commit::start(pass, policy, scope, &proposal, findings, &approver).await?;
                return Ok(true);
            }
            (approval, hold) => {
                // What woke this pass may have ended a finding that is still on show.
                if !is_fresh && !assessment.is_clear() {
                    pass.context.tasks.again_in(assessment.shelf_life());
                }
                pass.remember(|memory| memory.assessment = Some(assessment.clone()));
                let problem = plans::offer(pass, &proposal, &assessment, approval, hold).await?;
                let csv = proposal.csv_names(pass.key).into_iter().next();
                progress.waiting = csv.map(|csv| (csv, problem));
                return Ok(false);
            }
        }
    }
}
