//! An InstallPlan's status.

use std::sync::Arc;

use crate::api::{
    Condition, InstallPlan, InstallPlanStatus, Outcome, Parsed, PlanPhase, Problem, Reason,
    Reference, cap_message,
};
use crate::lifecycle::{Install, Snapshot, Write};

const HELD: &str = "Held";
const INSTALLED: &str = "Installed";

/// The error says why a plan has failed.
pub type Ending = Result<(), String>;

/// How the plan called `name` has ended for `records`, if it has.
pub fn ending(name: &str, records: &[Arc<Install>]) -> Option<Ending> {
    let mut outcomes = records.iter().filter_map(|record| record.outcome_of(name));
    match outcomes.find(|entry| {
        matches!(entry.event, Outcome::Failed | Outcome::Untried | Outcome::Superseded)
    }) {
        Some(failure) => Some(Err(failure.message.clone().unwrap_or_default())),
        None => (!records.iter().any(|record| record.is_moving_for(name))).then_some(Ok(())),
    }
}

pub fn waiting(
    summary: &InstallPlanStatus,
    is_approved: bool,
    problem: &Problem,
    hold: Option<&Problem>,
) -> InstallPlanStatus {
    let mut summary = summary.clone();
    // As under OLM. What the plan changes is in other fields.
    let steps = summary.plan.iter_mut().filter(|step| !is_approved && step.optional.is_none());
    steps.for_each(|step| step.status = "Unknown".into());
    let lead = if hold.is_some() { "Held, and checked again until it can start. " } else { "" };
    InstallPlanStatus {
        phase: if is_approved { PlanPhase::Planning } else { PlanPhase::RequiresApproval },
        message: Some(format!("{lead}{}", problem.message)),
        conditions: Vec::from_iter(hold.map(|hold| Condition::of(HELD, true, hold))),
        ..summary
    }
}

pub fn under_way(summary: InstallPlanStatus, problem: Option<&Problem>) -> InstallPlanStatus {
    let message = problem.map(|problem| problem.message.clone());
    InstallPlanStatus { phase: PlanPhase::Installing, message, ..summary }
}

pub fn ended(mut summary: InstallPlanStatus, ending: Ending) -> InstallPlanStatus {
    let (phase, cause) = match &ending {
        Err(why) => (PlanPhase::Failed, Reason::InstallCheckFailed.because(why)),
        Ok(()) => {
            (PlanPhase::Complete, Reason::InstallSucceeded.because("The operator is healthy."))
        }
    };
    let new = summary.plan.iter_mut().filter(|step| ending.is_ok() && step.status == "NotPresent");
    new.for_each(|step| step.status = "Created".into());
    let conditions = vec![Condition::of(INSTALLED, ending.is_ok(), &cause)];
    InstallPlanStatus { phase, message: Some(cause.message), conditions, ..summary }
}

pub fn of_void_plan(snapshot: &Snapshot, plan: &Parsed<InstallPlan>) -> Write {
    let message =
        "Keelson has no record of this plan, so it is void. Plans come from Subscriptions.";
    let mut conditions =
        vec![Condition::new(INSTALLED, false, Reason::InstallComponentFailed, message)];
    Condition::stamp(&mut conditions, &[], None, &snapshot.now());
    let (phase, message) = (PlanPhase::Failed, Some(message.into()));
    Write::status(plan, &InstallPlanStatus { phase, message, conditions, ..Default::default() })
}

pub fn report(
    snapshot: &Snapshot,
    plan: &Parsed<InstallPlan>,
    mut status: InstallPlanStatus,
) -> Option<Write> {
    let blank = InstallPlanStatus::default();
    let before = plan.status.as_ref().unwrap_or(&blank);
    status.message = status.message.as_deref().map(cap_message);
    Condition::stamp(&mut status.conditions, &before.conditions, None, &snapshot.now());
    let reason = headline(&status).filter(|reason| Some(*reason) != headline(before));
    let news = reason.map(|reason| reason.because(status.message.as_deref().unwrap_or_default()));
    (status != *before)
        .then(|| Write::status(plan, &status).announcing(Reference::to(&plan.object), news))
}

/// A held plan has one of OLM's phases, but the hold is the news.
fn headline(status: &InstallPlanStatus) -> Option<Reason> {
    match (Condition::find(&status.conditions, HELD), status.phase) {
        (Some(held), _) => Some(held.problem()?.reason),
        (None, PlanPhase::RequiresApproval) => Some(Reason::RequiresApproval),
        (None, PlanPhase::Installing) => Some(Reason::Installing),
        (None, PlanPhase::Complete) => Some(Reason::Complete),
        (None, PlanPhase::Failed) => Some(Reason::Failed),
        (None, PlanPhase::Planning) => None,
    }
}
