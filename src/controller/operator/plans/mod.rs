//! The InstallPlan objects of one package: how its plans are shown, and where approval is read.

mod outcome;

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

pub use self::outcome::{report_started, tidy};
use super::Pass;
use super::advance::REQUIRES_APPROVAL;
use super::assess::Assessment;
use super::gate::{Approval, REJECTED};
use super::propose::{Move, Proposal};
use crate::api::{
    Condition, Error, InstallPlan, InstallPlanStatus, Parsed, PlanPhase, Reference, Result,
    Severity, cap_message, kind, labels,
};
use crate::controller::writer::owner_reference;
use crate::controller::{Problem, now};
use crate::json::Json;
use crate::lifecycle::Plan;
use crate::render::{Object, Part, names};

const HELD: &str = "Held";

type Shown = Arc<Parsed<InstallPlan>>;

/// Whether no Subscription that the plan moves wants a say.
pub fn is_automatic(proposal: &Proposal) -> bool {
    proposal
        .moves
        .iter()
        .all(|one| !one.policy.spec.is_manual() && one.record.waited_under_olm != Some(false))
}

/// The object of the recorded plan. One of the same name with another UID is not it.
fn shown(pass: &Pass, plan: &Plan) -> Option<Shown> {
    let found = pass.context.watched.plans.get(&pass.key.namespace, &plan.name)?;
    (found.uid() == plan.uid && !found.is_deleting()).then_some(found)
}

pub fn approved_by_hand(pass: &Pass, proposal: &Proposal) -> Result<Option<Shown>> {
    let plan = pass.record()?.plan.filter(|plan| plan.name == proposal.name && !plan.automatic);
    Ok(plan.and_then(|plan| shown(pass, &plan)).filter(|found| found.spec.approved))
}

/// Why the plan called `name` was rejected. Only an edit to its own object lifts that: one that was
/// deleted, or restored from a backup, does not.
pub fn rejection(pass: &Pass, name: &str) -> Option<String> {
    let object = pass.context.watched.plans.get(&pass.key.namespace, name);
    let annotated = object.and_then(|object| Some(object.annotation(labels::REJECTED)?.into()));
    let recorded = pass.record().ok()?.plan.filter(|plan| plan.name == name);
    annotated.or(recorded.filter(|plan| shown(pass, plan).is_none()).and_then(|plan| plan.rejected))
}

/// Makes the object for `plan` in place of any of that name, and the diff beside it.
async fn create(pass: &Pass<'_>, plan: &Plan, diff: Option<&str>) -> Result<Shown> {
    let (context, key) = (pass.context, pass.key);
    let store = &context.watched.plans;
    let id = kind::INSTALL_PLAN.id(&key.namespace, &plan.name);
    let spec = json!({"spec": {
        "clusterServiceVersionNames": plan.csvs,
        "approval": if plan.automatic { "Automatic" } else { "Manual" },
        "approved": plan.automatic || plan.started.is_some(),
        "generation": plan.generation,
    }});
    let mut object = Object::new(id.clone(), Part::Config, spec);
    object.label(labels::PACKAGE, &key.package);
    if let Some(why) = &plan.rejected {
        object.annotate(labels::REJECTED, why);
    }
    object.label(&names::operator_label(&key.package, &key.namespace), "");
    object
        .body
        .list_mut("/metadata/ownerReferences")
        .extend(pass.subscription.iter().map(|owner| owner_reference(owner)));
    let created = match context.api.create(&object.body).await {
        Err(error) if error.is_conflict() => {
            context.api.delete(&id, None).await?;
            context.api.create(&object.body).await?
        }
        other => other?,
    };
    store.absorb(created);
    let created = store
        .peek(&id.namespace, &id.name)
        .ok_or_else(|| Error::other(format!("{id} has just been deleted")))?;
    if let Some(diff) = diff {
        attach_diff(pass, &created, diff).await;
    }
    Ok(created)
}

async fn attach_diff(pass: &Pass<'_>, object: &Parsed<InstallPlan>, diff: &str) {
    let id = kind::CONFIG_MAP.id(&pass.key.namespace, &object.name_any());
    let mut map = Object::new(id, Part::Config, json!({"data": {"diff": diff}}));
    map.label(labels::PACKAGE, &pass.key.package);
    map.body.list_mut("/metadata/ownerReferences").push(owner_reference(object));
    // A quota on ConfigMaps is no reason not to install.
    if let Err(error) = pass.context.api.apply::<serde::de::IgnoredAny>(&map.body, false).await {
        tracing::warn!(%error, "the plan has no diff beside it");
    }
}

/// Shows a plan that cannot start yet, and returns what it waits for.
pub async fn offer(
    pass: &Pass<'_>,
    proposal: &Proposal,
    assessment: &Assessment,
    approval: Approval,
    hold: Option<Problem>,
) -> Result<Problem> {
    let rejected = hold.as_ref().is_some_and(|hold| hold.reason == REJECTED);
    let approved = matches!(approval, Approval::Given(_)) && !rejected;
    let object = record_waiting(pass, proposal, &assessment.diff, approved).await?;
    let held = hold.iter().map(|hold| Condition::new(HELD, true, hold.reason, &hold.message));
    let conditions = held.collect();
    let problem = hold.unwrap_or_else(|| ask_for_approval(pass, proposal, approval));
    let status = InstallPlanStatus {
        phase: if approved { PlanPhase::Planning } else { PlanPhase::RequiresApproval },
        message: Some(problem.message.clone()),
        conditions,
        ..assessment.summary.clone()
    };
    report(pass, &object, status).await?;
    Ok(problem)
}

/// Makes `proposal` the recorded plan, with an object of its own.
async fn record_waiting(
    pass: &Pass<'_>,
    proposal: &Proposal,
    diff: &str,
    approved: bool,
) -> Result<Shown> {
    let mut plan = Plan {
        name: proposal.name.clone(),
        automatic: is_automatic(proposal),
        generation: proposal.generation,
        csvs: proposal.csv_names(pass.key),
        rejected: rejection(pass, &proposal.name),
        ..Plan::default()
    };
    let recorded = pass.record()?.plan;
    let recorded = recorded
        .filter(|recorded| recorded.name == plan.name && recorded.automatic == plan.automatic);
    let object = match recorded.as_ref().and_then(|recorded| shown(pass, recorded)) {
        Some(object) => object,
        None => create(pass, &plan, Some(diff)).await?,
    };
    plan.uid = object.uid();
    plan.approved_at =
        approved.then(|| recorded.and_then(|recorded| recorded.approved_at).unwrap_or_else(now));
    pass.edit(|record| record.plan = Some(plan.clone())).await?;
    Ok(object)
}

fn ask_for_approval(pass: &Pass, proposal: &Proposal, approval: Approval) -> Problem {
    let (name, namespace) = (&proposal.name, &pass.key.namespace);
    let own = proposal.moves.iter().find(|one| one.key() == pass.key);
    let what = own.map_or("install dependencies".into(), Move::headline);
    let doubt = match approval {
        Approval::Missing(Some(doubt)) => format!("{doubt} "),
        _ => String::new(),
    };
    let patch = r#"--type merge -p '{"spec":{"approved":true}}'"#;
    let message = format!(
        "{doubt}InstallPlan {name} would {what}. To approve it: `keelson approve -n {namespace} {name}`, or kubectl -n {namespace} patch installplan {name} {patch}"
    );
    Problem::new(REQUIRES_APPROVAL, message)
}

/// Drops a waiting plan that is no longer called for.
pub async fn withdraw(pass: &Pass<'_>) -> Result<()> {
    pass.remember(|memory| memory.assessment = None);
    pass.edit(|record| drop(record.plan.take_if(|plan| plan.started.is_none()))).await
}

/// A start that was cut short lacks its object or diff, and this pass may see the move to its end.
pub async fn finish_showing(pass: &Pass<'_>) -> Result<()> {
    let record = pass.record()?;
    let Some(plan) = record.plan.as_ref().filter(|_| pass.subscription.is_some()) else {
        return Ok(());
    };
    let object = pass.context.watched.plans.peek(&pass.key.namespace, &plan.name);
    if let Some((object, diff)) = object.filter(|it| it.status.is_none()).zip(plan.diff.as_ref()) {
        attach_diff(pass, &object, diff).await;
    }
    if record.is_moving_for(&plan.name) {
        show_started(pass).await?;
    }
    Ok(())
}

/// Makes sure that the started plan has an object which says that it is approved.
pub async fn show_started(pass: &Pass<'_>) -> Result<Option<Shown>> {
    let Some(plan) = pass.record()?.plan.filter(|plan| plan.started.is_some()) else {
        return Ok(None);
    };
    let store = &pass.context.watched.plans;
    let Some(object) = store.get(&pass.key.namespace, &plan.name) else {
        return create(pass, &plan, plan.diff.as_deref()).await.map(Some);
    };
    if !object.spec.approved {
        let approval = if plan.automatic { "Automatic" } else { "Manual" };
        store
            .merge(
                &pass.context.api,
                &object,
                json!({"spec": {"approved": true, "approval": approval}}),
            )
            .await?;
    }
    Ok(store.peek(&pass.key.namespace, &plan.name))
}

async fn report(
    pass: &Pass<'_>,
    object: &Parsed<InstallPlan>,
    mut status: InstallPlanStatus,
) -> Result<()> {
    let (context, before) = (pass.context, object.status.clone().unwrap_or_default());
    status.message = status.message.as_deref().map(cap_message);
    Condition::stamp(&mut status.conditions, &before.conditions, None, &now());
    if status == before {
        return Ok(());
    }
    context.watched.plans.set_status(&context.api, object, &status).await?;
    // A held plan has one of OLM's phases, but the hold is the news.
    let news = |status: &InstallPlanStatus| match Condition::find(&status.conditions, HELD) {
        Some(held) => held.reason.clone().unwrap_or_default(),
        None => format!("{:?}", status.phase),
    };
    let reason = news(&status);
    if reason != news(&before) {
        let routine =
            ["RequiresApproval", "Installing", "Complete", "Soaking", "OutsideWindow", REJECTED];
        let severity =
            if routine.contains(&reason.as_str()) { Severity::Normal } else { Severity::Warning };
        let (about, message) = (Reference::to(&object.object), status.message.unwrap_or_default());
        context.events.publish(about, severity, &reason, &message);
    }
    Ok(())
}
