//! The InstallPlan objects of one package: how its plans are shown, and where approval is read.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::assessment::Assessment;
use super::proposal::{Approval, Move, Proposal};
use super::rejection;
use crate::api::{
    Error, InstallPlan, InstallPlanStatus, Parsed, PlanPhase, Problem, Reason, Reference, kind,
    labels,
};
use crate::json::Json;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::status::plan::{self as status, Ending};
use crate::lifecycle::{
    Catch, Flow, Key, Notice, Operation, Plan, Transition, Write, owner_reference,
};
use crate::render::{Object, Part, names};

const KEPT_PLANS: usize = 5;
const CHECK_NOTICE: Duration = Duration::from_secs(600);

type Shown<'a> = &'a Arc<Parsed<InstallPlan>>;

pub fn approved_by_hand<'a>(subject: &Subject<'a>, proposal: &Proposal) -> Option<Shown<'a>> {
    let plan =
        subject.record.plan.as_ref().filter(|it| it.name == proposal.name && !it.automatic)?;
    subject.shown(plan).filter(|found| found.spec.approved)
}

/// Deletes the object of the waiting plan, unless that is `next`. It fails if someone has just
/// written a rejection on it, which would otherwise be lost.
pub fn retract(subject: &Subject, next: &str) -> Flow<()> {
    let plan = subject.record.waiting_plan().filter(|plan| plan.name != next);
    subject.write(plan.and_then(|plan| subject.shown(plan)).and_then(|object| removal(object)))
}

/// The next of the writes that delete `plan`.
fn removal(plan: &Parsed<InstallPlan>) -> Option<Write> {
    rejection::release(plan).or_else(|| (!plan.is_deleting()).then(|| Write::delete(plan)))
}

/// Says on a waiting plan's object that it starts. It fails if the object has changed, so that a
/// rejection either comes before the start or finds the plan started.
pub fn announce_start(subject: &Subject, name: &str, summary: &InstallPlanStatus) -> Flow<()> {
    let Some(object) = subject.plan_named(name) else { return Ok(()) };
    let mut write = Write::status(object, &status::under_way(summary.clone(), None));
    if let Operation::Status { version, .. } = &mut write.operation {
        version.clone_from(&object.metadata.resource_version);
    }
    let news = Reason::Installing.because(format!("InstallPlan {name} has started."));
    subject.write([write.announcing(Reference::to(&object.object), [news])])
}

/// Makes the object for `plan` in place of any of that name.
fn create<'a>(subject: &Subject<'a>, plan: &Plan) -> Flow<Shown<'a>> {
    let Key { namespace, package } = subject.key;
    let id = kind::INSTALL_PLAN.id(namespace, &plan.name);
    let spec = json!({"spec": {
        "clusterServiceVersionNames": plan.csvs,
        "approval": if plan.automatic { "Automatic" } else { "Manual" },
        "approved": plan.automatic || plan.started.is_some(),
        "generation": plan.generation,
    }});
    let mut object = Object::new(id.clone(), Part::Config, spec);
    object.label(labels::PACKAGE, package);
    object.label(&names::operator_label(package, namespace), "");
    plan.rejected.iter().for_each(|why| object.annotate(labels::REJECTED, why));
    let owners = subject.subscription.map(|owner| owner_reference(owner));
    object.body.list_mut("/metadata/ownerReferences").extend(owners);
    if plan.started.is_none() {
        object.body.list_mut("/metadata/finalizers").push(labels::REJECTION_FINALIZER.into());
    }
    let create = Write::create(object);
    let replaced =
        subject.plan_named(&plan.name).filter(|_| subject.facts.outcome_of(&create).is_none());
    subject.write(replaced.and_then(|old| rejection::release(old)))?;
    subject.write([create])?;
    Ok(subject.plan_named(&plan.name).ok_or(Error::other(format!("{id} has just been deleted")))?)
}

fn attach_diff(subject: &Subject, object: &Parsed<InstallPlan>, diff: &str) -> Flow<()> {
    let id = kind::CONFIG_MAP.id(&subject.key.namespace, object.name());
    let mut map = Object::new(id, Part::Config, json!({"data": {"diff": diff}}));
    map.label(labels::PACKAGE, &subject.key.package);
    map.body.list_mut("/metadata/ownerReferences").push(owner_reference(object));
    // A quota on ConfigMaps is no reason not to install.
    if let Err(error) = subject.write([Write::apply(map)]).or_fail()? {
        subject.notice(Notice::Trouble(format!("the plan has no diff beside it: {error}")));
    }
    Ok(())
}

/// Shows a plan that cannot start yet, and returns what it waits for.
pub fn offer(
    subject: &Subject,
    proposal: &Proposal,
    assessment: &Assessment,
    approval: &Approval,
    hold: Option<Problem>,
) -> Flow<Problem> {
    let is_rejected = hold.as_ref().is_some_and(|hold| hold.reason == Reason::Rejected);
    let is_approved = matches!(approval, Approval::Given(_)) && !is_rejected;
    let mut plan = Plan {
        name: proposal.name.clone(),
        automatic: proposal.is_automatic(),
        generation: proposal.generation,
        csvs: proposal.csv_names(subject.key),
        rejected: rejection::of(subject, proposal),
        releases: proposal.releases(),
        ..Plan::default()
    };
    let recorded = subject.record.plan.as_ref();
    let recorded = recorded.filter(|it| it.name == plan.name && it.automatic == plan.automatic);
    let object = match recorded.and_then(|recorded| subject.shown(recorded)) {
        Some(object) => object,
        None => {
            retract(subject, &plan.name)?;
            let object = create(subject, &plan)?;
            attach_diff(subject, object, &assessment.diff).map(|()| object)?
        }
    };
    plan.uid = object.uid();
    // One that is not on record yet is taken up from the annotation.
    let is_on_record = rejection::standing(subject, &plan.releases).is_some();
    plan.rejected = match recorded.filter(|it| it.uid == plan.uid && !it.releases.is_empty()) {
        Some(recorded) => recorded.rejected.clone(),
        None => object.annotation(labels::REJECTED).filter(|_| is_on_record).map(Into::into),
    };
    let approved_at = recorded.and_then(|recorded| recorded.approved_at.clone());
    plan.approved_at = approved_at.or(Some(subject.now())).filter(|_| is_approved);
    if recorded != Some(&plan) {
        subject.transit(Transition::Propose(Box::new(plan)))?;
    }
    let finalizer = Write::finalizer(object, labels::REJECTION_FINALIZER, true);
    subject.write(finalizer.filter(|_| !object.is_deleting() && !object.has_started()))?;
    let problem = hold.clone().unwrap_or_else(|| ask_for_approval(subject, proposal, approval));
    let mut waiting = status::waiting(&assessment.summary, is_approved, &problem, hold.as_ref());
    // A check that finds nothing new is seldom worth a write.
    if let Some(before) = object.status.as_ref().filter(|it| it.hazards == waiting.hazards)
        && let Some(time) = &before.checked_at
        && (!assessment.is_perishable || subject.age(time) < CHECK_NOTICE)
    {
        waiting.checked_at = Some(time.clone());
    }
    subject.write(status::report(subject, object, waiting)).map(|()| problem)
}

fn ask_for_approval(subject: &Subject, proposal: &Proposal, approval: &Approval) -> Problem {
    let (name, namespace) = (&proposal.name, &subject.key.namespace);
    let what = proposal.move_of(subject.key).map_or("install dependencies".into(), Move::headline);
    let doubt = match approval {
        Approval::Missing(Some(doubt)) => format!("{doubt} "),
        _ if proposal.moves.iter().any(|it| it.passes_over) => {
            "This passes over a version that has failed, which the catalog does not provide for. "
                .into()
        }
        _ if proposal.moves.iter().any(Move::is_major_step) => {
            "A chart's major step always needs approval. ".into()
        }
        _ => String::new(),
    };
    let patch = r#"--type merge -p '{"spec":{"approved":true}}'"#;
    Reason::RequiresApproval.because(format!(
        "{doubt}InstallPlan {name} would {what}. To approve it: `keelson approve -n {namespace} \
         {name}`, or kubectl -n {namespace} patch installplan {name} {patch}"
    ))
}

/// Drops a waiting plan that is no longer called for.
pub fn withdraw(subject: &Subject) -> Flow<()> {
    subject.memory().assessment = None;
    retract(subject, "")?;
    subject.record.waiting_plan().map_or(Ok(()), |_| subject.transit(Transition::Withdraw))
}

/// The started plan and how it has ended, if it has, for as long as its object has to follow it.
fn started<'a>(subject: &'a Subject) -> Flow<Option<(&'a Plan, Option<Ending>)>> {
    let plan = subject.record.plan.as_ref().filter(|plan| {
        let status = subject.plan_named(&plan.name).and_then(|object| object.status.as_ref());
        let is_complete = status.is_some_and(|status| status.phase == PlanPhase::Complete);
        plan.started.is_some() && plan.to_hand_out.is_empty() && !is_complete
    });
    let Some(plan) = plan.filter(|_| subject.subscription.is_some()) else { return Ok(None) };
    let keys = plan.moves.iter().map(|it| Key::new(&subject.key.namespace, &it.package));
    let records = keys.map(|key| subject.view.record(&key)).collect::<Result<Vec<_>, _>>()?;
    Ok(Some((plan, status::ending(&plan.name, &records))))
}

/// Makes sure that a plan under way has an object which says that it is approved, and its diff.
/// This comes before the first write for it, as one pass may see the move to its end.
pub fn show_started(subject: &Subject) -> Flow<()> {
    let Some((plan, None)) = started(subject)? else { return Ok(()) };
    let object = subject.plan_named(&plan.name).map_or_else(|| create(subject, plan), Ok)?;
    if let Some(diff) = plan.diff.as_ref().filter(|_| object.status.is_none()) {
        subject.conclude("diff", || attach_diff(subject, object, diff))?;
    }
    let approval = if plan.automatic { "Automatic" } else { "Manual" };
    let patch =
        (!object.spec.approved).then(|| json!({"spec": {"approved": true, "approval": approval}}));
    subject.write(patch.map(|patch| Operation::Patch(patch).on(object.id())))
}

/// Follows a started plan to its end. `problem` is what its install waits for.
pub fn report_started(subject: &Subject, problem: Option<&Problem>) -> Flow<()> {
    let Some((plan, ending)) = started(subject)? else { return Ok(()) };
    let found = subject.plan_named(&plan.name).zip(plan.started.clone());
    subject.write(found.and_then(|(object, summary)| match ending {
        Some(ending) => status::report(subject, object, status::ended(summary, ending)),
        None => status::report(subject, object, status::under_way(summary, problem)),
    }))
}

/// Ends the plans that a newer one has overtaken, deletes those that never started, and keeps the
/// last few of the rest.
pub fn tidy(subject: &Subject) -> Flow<()> {
    let (record, key) = (&subject.record, subject.key);
    let is_latest =
        |name| record.plan.iter().any(|it| it.name == name) || record.is_moving_for(name);
    // Plans go with their Subscription, or else have been restored ahead of it.
    let own = subject.plans_of(key).filter(|_| subject.subscription.is_some());
    let mut older =
        Vec::from_iter(own.filter(|plan| !is_latest(plan.name()) && !plan.is_deleting()));
    older.sort_by_key(|plan| std::cmp::Reverse((plan.creation_timestamp(), plan.spec.generation)));
    subject.write(older.into_iter().enumerate().filter_map(|(age, plan)| {
        let is_over = plan.status.as_ref().is_some_and(|status| status.phase.is_over());
        // A restored plan has lost its status, but the history knows how it ended.
        let known = record.outcome_of(plan.name());
        let known = known.and_then(|_| status::ending(plan.name(), std::slice::from_ref(record)));
        let has_started = is_over || known.is_some() || plan.has_started();
        if age + 1 >= KEPT_PLANS || !has_started {
            return removal(plan);
        }
        let ending = known.unwrap_or(Err("A newer plan took its place.".into()));
        let summary = (!is_over).then(|| plan.status.clone().unwrap_or_default())?;
        status::report(subject, plan, status::ended(summary, ending))
    }))
}
