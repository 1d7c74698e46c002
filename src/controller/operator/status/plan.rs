//! What a Subscription's status says of its latest plan.

use kube::ResourceExt;

use super::super::Pass;
use super::super::advance::{Progress, REQUIRES_APPROVAL};
use super::super::gate::REJECTED;
use crate::api::{
    Condition, LegacyPlanReference, Parsed, PlanPhase, Reference, SubscriptionStatus, labels,
};
use crate::lifecycle::{Record, Revision};

pub fn describe(
    pass: &Pass,
    status: &mut SubscriptionStatus,
    record: &Record,
    progress: &Progress,
) {
    let plans = &pass.context.watched.plans;
    let waiting = record.plan.as_ref().filter(|plan| plan.started.is_none()).map(|plan| &plan.name);
    let moving = record.target.as_ref().and_then(|target| target.plan.as_ref());
    let last = record.history.iter().rev().find_map(|entry| entry.plan.as_ref());
    let own = waiting.or(moving).or(last).or(record.plan.as_ref().map(|plan| &plan.name));
    // What OLM last did stays on show until Keelson has a plan of its own.
    let inherited = pass.subscription.as_ref().and_then(|subscription| subscription.latest_plan());
    let is_complete = |plan: &std::sync::Arc<Parsed<crate::api::InstallPlan>>| {
        plan.status.as_ref().is_some_and(|s| s.phase == PlanPhase::Complete)
    };
    let is_undecided = record.active().is_none() && record.waited_under_olm.is_none();
    let plan = match own {
        Some(name) => plans.get(&pass.key.namespace, name),
        None => inherited.and_then(|name| plans.get(&pass.key.namespace, name)).filter(|plan| {
            is_complete(plan) || (is_undecided && !plan.labels().contains_key(labels::PACKAGE))
        }),
    };
    if let Some(plan) = &plan {
        let id = plan.id();
        status.install_plan_ref = Some(Reference::to(&plan.object));
        status.installplan = Some(LegacyPlanReference {
            api_version: id.api_version,
            kind: id.kind,
            name: id.name,
            uuid: plan.uid().unwrap_or_default(),
        });
        status.install_plan_generation = plan.spec.generation;
    }
    if let Some((_, problem)) = &progress.waiting {
        let approved = plan
            .as_ref()
            .and_then(|plan| plan.status.as_ref())
            .is_some_and(|s| s.phase == PlanPhase::Planning);
        let reason =
            if approved || problem.reason == REJECTED { problem.reason } else { REQUIRES_APPROVAL };
        status.conditions.push(Condition::new(
            "InstallPlanPending",
            true,
            reason,
            &problem.message,
        ));
    } else if let Some(name) = moving.filter(|name| record.outcome_of(name).is_none()) {
        status.conditions.push(Condition::new(
            "InstallPlanPending",
            true,
            "Installing",
            &format!("InstallPlan {name} is being carried out."),
        ));
    }
    status.conditions.extend(failure(pass, record));
}

/// A failure stops mattering once the spec asks for what runs and no longer for what failed.
fn failure(pass: &Pass, record: &Record) -> Option<Condition> {
    let running = record.current.as_ref().map(Revision::version);
    let demanded = pass.policy.as_ref().and_then(|policy| policy.demanded(record));
    let fits = |version| demanded.as_ref().is_none_or(|range| range.matches(version));
    let failure = record
        .failed
        .iter()
        .rfind(|failure| fits(&failure.version) || !running.is_some_and(fits))?;
    let outcome = match (&record.target, running) {
        (None, Some(version)) => format!(" Version {version} runs."),
        (Some(target), Some(version)) if target.rollback => format!(" Rolling back to {version}."),
        _ => String::new(),
    };
    let message =
        format!("{}{outcome} To try again, give spec.upgrade.retry a new value.", failure.message);
    Some(Condition::new("InstallPlanFailed", true, "InstallCheckFailed", &message))
}
