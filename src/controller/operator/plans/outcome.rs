//! Follows a started plan to its end, and clears away old ones.

use kube::ResourceExt;

use super::super::Pass;
use super::super::standing::Standing;
use super::{report, show_started};
use crate::api::{Condition, InstallPlanStatus, Outcome, PlanPhase, Result, labels};
use crate::lifecycle::{Key, Record};

const KEPT_PLANS: usize = 5;

/// How the plan called `name` has ended for `records`, if it has: with nothing, or with why it failed.
fn ending(name: &str, records: &[Record]) -> Option<Option<String>> {
    let outcomes: Vec<_> = records.iter().map(|record| record.outcome_of(name)).collect();
    if let Some(failure) = outcomes
        .iter()
        .flatten()
        .find(|entry| matches!(entry.event, Outcome::Failed | Outcome::Superseded))
    {
        return Some(Some(failure.message.clone().unwrap_or_default()));
    }
    (!records.iter().any(|record| record.is_moving_for(name))).then_some(None)
}

fn ended(mut status: InstallPlanStatus, failure: Option<String>) -> InstallPlanStatus {
    let (phase, reason, message) = match &failure {
        Some(why) => (PlanPhase::Failed, "InstallCheckFailed", why.as_str()),
        None => (PlanPhase::Complete, "InstallSucceeded", "The operator is healthy."),
    };
    for step in
        status.plan.iter_mut().filter(|step| failure.is_none() && step.status == "NotPresent")
    {
        step.status = "Created".into();
    }
    let conditions = vec![Condition::new("Installed", failure.is_none(), reason, message)];
    InstallPlanStatus { phase, message: Some(message.into()), conditions, ..status }
}

pub async fn report_started(pass: &Pass<'_>, standing: Option<&Standing>) -> Result<()> {
    let Some(plan) = pass.record()?.plan.filter(|plan| plan.to_hand_out.is_empty()) else {
        return Ok(());
    };
    let Some(summary) = plan.started.filter(|_| pass.subscription.is_some()) else {
        return Ok(());
    };
    let existing = pass.context.watched.plans.get(&pass.key.namespace, &plan.name);
    if existing
        .as_ref()
        .and_then(|plan| plan.status.as_ref())
        .is_some_and(|status| status.phase == PlanPhase::Complete)
    {
        return Ok(());
    }
    let mut records = Vec::new();
    for step in &plan.moves {
        records.extend(
            pass.context
                .ledger
                .get(&Key::new(&pass.key.namespace, &step.package))?
                .map(|install| install.record.clone()),
        );
    }
    let (object, status) = match ending(&plan.name, &records) {
        Some(failure) => (existing, ended(summary, failure)),
        None => {
            let message = standing
                .and_then(|standing| standing.problem.as_ref())
                .map(|problem| problem.message.clone());
            (
                show_started(pass).await?,
                InstallPlanStatus { phase: PlanPhase::Installing, message, ..summary },
            )
        }
    };
    match object {
        Some(object) => report(pass, &object, status).await,
        None => Ok(()),
    }
}

/// Ends the plans that a newer one has overtaken, deletes those that never started, and keeps the
/// last few of the rest.
pub async fn tidy(pass: &Pass<'_>) -> Result<()> {
    let (context, record) = (pass.context, pass.record()?);
    // Plans go with their Subscription, or else have been restored ahead of it.
    if pass.subscription.is_none() {
        return Ok(());
    }
    let mut plans = context.watched.plans.peek_list(&pass.key.namespace);
    let is_latest = |name: &str| {
        record.plan.as_ref().is_some_and(|plan| plan.name == name) || record.is_moving_for(name)
    };
    plans.retain(|plan| {
        plan.labels().get(labels::PACKAGE) == Some(&pass.key.package)
            && !is_latest(&plan.name_any())
            && !plan.is_deleting()
    });
    plans.sort_by_key(|plan| std::cmp::Reverse((plan.creation_timestamp(), plan.spec.generation)));
    for (age, plan) in plans.iter().enumerate() {
        let status = plan.status.clone().unwrap_or_default();
        let is_over = status.phase.is_over();
        // A restored plan has lost its status, but the history knows how it ended.
        let name = plan.name_any();
        let known =
            record.outcome_of(&name).and_then(|_| ending(&name, std::slice::from_ref(&record)));
        let has_started = is_over || known.is_some() || status.start_time.is_some();
        if age + 1 >= KEPT_PLANS || !has_started {
            context.api.delete(&plan.id(), plan.uid().as_deref()).await?;
        } else if !is_over {
            let failure = known.unwrap_or(Some("A newer plan took its place.".into()));
            report(pass, plan, ended(status, failure)).await?;
        }
    }
    Ok(())
}
