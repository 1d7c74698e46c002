//! Decides whether an install should move on, and starts the plan once nothing holds it.

use std::sync::Arc;
use std::time::Duration;

use super::assess::{self, Assessment};
use super::choose::{self, Choice, UNSATISFIABLE};
use super::propose::{self, Move, Proposal};
use super::{Pass, commit, plans};
use crate::api::labels;
use crate::cluster::{Ledger, Result};
use crate::controller::{Problem, catalog, group, now};
use crate::plan::{Hop, Intent, Policy, Record, Revision, intent, some_of};
use crate::render::{Scope, kind};
use crate::resolve::HeldReason;

/// Stored objects and roles are not watched, so a plan that they hold is checked at intervals.
const RECHECK: Duration = Duration::from_secs(5);
pub const REQUIRES_APPROVAL: &str = "RequiresApproval";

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
    let refused = outcome
        .as_ref()
        .is_some_and(|problem| problem.reason == UNSATISFIABLE);
    if refused {
        context.managed.listen_to_all(kind::CRD);
    } else if progress
        .short_of_head
        .as_ref()
        .is_none_or(|held| held.reason != "Conflict")
    {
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
    let offer = choose::own_offer(pass.context, policy).ok();
    for failure in &record.failed {
        let mut is_due = failure.attempt != attempt;
        if let Some(offer) = offer.as_ref().filter(|_| !is_due)
            && let Some(package) = offer.snapshot.catalog.packages.get(&pass.key.package)
            && let Some(entry) = package
                .bundles
                .iter()
                .find(|entry| *entry.name == failure.csv)
        {
            let fetched = catalog::fetch(pass.context, &offer.state, &offer.snapshot, entry).await;
            is_due = fetched.is_ok_and(|fetched| {
                failure
                    .digest
                    .as_ref()
                    .is_some_and(|digest| *digest != fetched.digest)
            });
        }
        if is_due {
            pass.edit(|record| record.failed.retain(|other| other != failure))
                .await?;
        }
    }
    Ok(())
}

async fn find(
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
            progress.short_of_head = choice
                .held
                .take()
                .map(|held| Problem::new(held_reason(held.reason), held.message));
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
    let choice = choose::choose(pass, policy, scope, record, from);
    let is_outside = from
        .zip(policy.demanded(record))
        .is_some_and(|(from, range)| !range.matches(from.version()));
    if is_outside
        && policy.upgrade.allow_downgrade
        && choice
            .as_ref()
            .map_or(true, |choice| choice.picks.is_empty())
    {
        return choose::choose(pass, policy, scope, record, None).map(Next::Choice);
    }
    choice.map(Next::Choice)
}

fn held_reason(reason: HeldReason) -> &'static str {
    match reason {
        HeldReason::VersionRange => "VersionRange",
        HeldReason::KubeVersion => "KubernetesVersion",
        HeldReason::NoUpgradePath => "NoUpgradePath",
        HeldReason::FailedBefore => "FailedBefore",
        HeldReason::Conflict => "Conflict",
    }
}

async fn pursue(
    pass: &Pass<'_>,
    policy: &Policy,
    mut proposal: Proposal,
    scope: &Scope,
    progress: &mut Progress,
) -> Result<bool> {
    let settled = match assess::settle_conflicts(pass, &mut proposal, scope).await? {
        Ok(settled) => settled,
        Err(problem) => {
            plans::withdraw(pass).await?;
            progress.obstacle = Some(problem);
            return Ok(false);
        }
    };
    let subject = assess::subject(&proposal, scope);
    let is_recent = |earlier: &Arc<Assessment>| {
        let is_clear = earlier.refusal.is_none() && earlier.summary.hazards.is_empty();
        earlier.subject == subject && (is_clear || earlier.made.elapsed() < pause_after(earlier))
    };
    let mut earlier = pass
        .remember(|memory| memory.assessment.clone())
        .filter(is_recent);
    loop {
        let is_fresh = earlier.is_none();
        let assessment = match earlier.take() {
            Some(earlier) => earlier,
            None => Arc::new(assess::run(pass, &proposal, scope).await?),
        };
        let approver = approver(pass, &proposal, &assessment).await?;
        let hold = hold(pass, &proposal, &assessment);
        match (approver, hold) {
            // What was true when the plan was shown need not be true now that it is to start.
            (Some(_), None) if !is_fresh => {}
            (Some(approver), None) => {
                pass.remember(|memory| memory.assessment = None);
                commit::start(
                    pass,
                    policy,
                    scope,
                    &proposal,
                    (&assessment, &settled),
                    &approver,
                )
                .await?;
                return Ok(true);
            }
            (approver, hold) => {
                pass.remember(|memory| memory.assessment = Some(assessment.clone()));
                let problem =
                    plans::offer(pass, &proposal, &assessment, approver.is_some(), hold).await?;
                progress.waiting = proposal
                    .csv_names(pass.key)
                    .into_iter()
                    .next()
                    .map(|csv| (csv, problem));
                return Ok(false);
            }
        }
    }
}

/// A check that reads many objects must not take up more than a small share of the time.
fn pause_after(assessment: &Assessment) -> Duration {
    RECHECK.max(assessment.took * 10)
}

/// Who or what approves the whole plan. Every Subscription that it moves has to agree.
async fn approver(
    pass: &Pass<'_>,
    proposal: &Proposal,
    assessment: &Assessment,
) -> Result<Option<String>> {
    if let Some(plan) = plans::approved_by_hand(pass, proposal)? {
        return Ok(Some(
            plan.annotation(labels::APPROVED_BY)
                .unwrap_or("unattributed")
                .into(),
        ));
    }
    let summary = &assessment.summary;
    let harmless = summary.hazards.is_empty() && summary.permission_changes.gained.is_empty();
    let mut settings = Vec::new();
    for one in &proposal.moves {
        // A new dependency is approved along with its dependant.
        if one.subscription.is_none() && proposal.moves.iter().any(|other| other.key() == pass.key)
        {
            continue;
        }
        let approved_bundle = approved_bundle(pass, one).await;
        let hop = Hop {
            from: one.from().map(Revision::version),
            to: one.revision.version(),
            approved_bundle: approved_bundle.as_deref(),
            harmless,
        };
        match one.policy.approves(&one.record, &hop) {
            Some(setting) => settings.push((one.key() == pass.key, setting)),
            None => return Ok(None),
        }
    }
    Ok(settings
        .into_iter()
        .max()
        .map(|(_, setting)| format!("spec.{setting}")))
}

/// The digest of the bundle that `upgrade.approve` names, if that pins one.
async fn approved_bundle(pass: &Pass<'_>, one: &Move) -> Option<String> {
    let version = one.policy.approved.as_ref().filter(|_| {
        one.policy
            .upgrade
            .approve
            .as_ref()
            .is_some_and(|a| a.digest.is_some())
    })?;
    if version == one.revision.version() {
        return one.revision.digest().map(Into::into);
    }
    let offer = choose::own_offer(pass.context, &one.policy).ok()?;
    let entry = offer
        .snapshot
        .catalog
        .packages
        .get(&one.key().package)?
        .bundles
        .iter()
        .find(|entry| entry.version == *version)?;
    Some(
        catalog::fetch(pass.context, &offer.state, &offer.snapshot, entry)
            .await
            .ok()?
            .digest,
    )
}

/// What keeps the plan from starting, besides approval.
fn hold(pass: &Pass, proposal: &Proposal, assessment: &Assessment) -> Option<Problem> {
    let context = pass.context;
    let open: Vec<_> = assessment
        .summary
        .hazards
        .iter()
        .filter(|hazard| !hazard.accepted)
        .collect();
    let hazard = open.first().map(|first| {
        let ids = some_of(open.iter().map(|hazard| &hazard.id), 5);
        Problem::new(
            "Hazard",
            format!(
                "{} To go ahead regardless, add to spec.upgrade.acceptHazards: {ids}",
                first.message
            ),
        )
    });
    if let Some(problem) = assessment.refusal.clone().or(hazard) {
        context
            .tasks
            .again_in(pause_after(assessment).saturating_sub(assessment.made.elapsed()));
        return Some(problem);
    }
    proposal.moves.iter().find_map(|one| {
        let from = one.from()?;
        let condition = context
            .watched
            .conditions
            .get(&one.key().namespace, from.csv());
        if let Some(why) = condition.and_then(|condition| condition.forbids_upgrade()) {
            let message = format!("{} reports that it is not Upgradeable: {why}", from.csv());
            return Some(Problem::new("OperatorConditionNotUpgradeable", message));
        }
        let now = jiff::Timestamp::now();
        let (reason, until) = one
            .policy
            .delay(from.since.0, now)
            .filter(|_| !one.rollback)?;
        // Capped, because timers do not follow the wall clock through a suspend or a step.
        context.tasks.again_in(
            until
                .duration_since(now)
                .unsigned_abs()
                .min(Duration::from_secs(600)),
        );
        Some(Problem::new(
            reason,
            format!(
                "The upgrade of {} may start at {}.",
                one.key().package,
                until
            ),
        ))
    })
}
