//! A rejection is of a bundle's content. It is kept in the record of the install whose plan was
//! rejected, holds every plan of the namespace that would bring that content, and shows on each as
//! an annotation. Removing that from any of them lifts it, and nothing else does. A waiting plan has
//! a finalizer, so that it cannot go with an annotation that has not been read.

use kube::ResourceExt;
use serde_json::json;

use super::proposal::Proposal;
use crate::api::{InstallPlan, Parsed, Problem, Reason, labels};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Flow, Plan, Record, Rejection, Release, State, Topic, Transition, Write};

fn is_among(release: &Release, releases: &[Release]) -> bool {
    releases.iter().any(|other| other.content == release.content)
}

/// A rejection that is on record for one of `releases`.
pub fn standing<'a>(subject: &'a Subject, releases: &[Release]) -> Option<&'a Rejection> {
    let mut all = subject.view.rejecting(&subject.key.namespace).flat_map(|it| &it.rejections);
    all.find(|rejection| is_among(&rejection.release, releases))
}

/// Takes into the records what people have written on the waiting plan, and the reverse. This comes
/// before anything that could withdraw the plan.
pub fn follow(subject: &Subject) -> Flow<()> {
    let can_record = !matches!(subject.state(), State::Unreadable(_));
    can_record.then(|| follow_annotation(subject)).transpose()?;
    let own = subject.plans_of(subject.key);
    let is_read = |plan: &Parsed<InstallPlan>| {
        can_record
            || plan.annotation(labels::REJECTED).is_none()
            || !subject.is_open(&subject.key.namespace)
    };
    let done = own.filter(|plan| (plan.is_deleting() || plan.has_started()) && is_read(plan));
    subject.write(done.filter_map(|plan| release(plan)))
}

/// Lets the plan be deleted. It fails if someone has just written a rejection on it.
pub fn release(plan: &Parsed<InstallPlan>) -> Option<Write> {
    Write::finalizer(plan, labels::REJECTION_FINALIZER, false)
}

fn follow_annotation(subject: &Subject) -> Flow<()> {
    let Some(plan) = subject.record.waiting_plan().filter(|plan| !plan.releases.is_empty()) else {
        return Ok(());
    };
    let Some(object) = subject.plan_named(&plan.name).filter(|it| it.uid() == plan.uid) else {
        return Ok(());
    };
    let (written, noted) = (object.annotation(labels::REJECTED), plan.rejected.as_deref());
    let standing = standing(subject, &plan.releases).map(|rejection| rejection.why.as_str());
    subject.until([Topic::rejections(&subject.key.namespace)]);
    let note = |why: Option<&str>| {
        subject.transit(Transition::Propose(Box::new(Plan {
            rejected: why.map(Into::into),
            ..plan.clone()
        })))
    };
    match (written, noted) {
        (Some(why), _) if written != noted && written != standing => {
            subject.transit(Transition::Reject(why.into()))
        }
        _ if object.is_deleting() => Ok(()),
        (None, Some(why)) => {
            for install in subject.rejecting(&subject.key.namespace) {
                let shown = install
                    .rejections
                    .iter()
                    .filter(|it| it.why == why && is_among(&it.release, &plan.releases));
                let lifted = shown.map(|rejection| rejection.release.clone()).collect();
                subject.draft.transit(&install.key, Transition::Lift(lifted))?;
            }
            note(None)
        }
        _ if written != noted => note(written),
        _ if written.is_some() != standing.is_some() => {
            let patch = json!({"metadata": {"annotations": {labels::REJECTED: standing}}});
            subject.write([Write::patch_as_seen(object, patch)])
        }
        _ => Ok(()),
    }
}

/// Why the plan is rejected, if it is. An annotation counts before it is on record.
pub fn of(subject: &Subject, proposal: &Proposal) -> Option<String> {
    let recorded = standing(subject, &proposal.releases()).map(|rejection| rejection.why.clone());
    let written =
        |name: &str| subject.plan_named(name)?.annotation(labels::REJECTED).map(String::from);
    // A record of format 1 has the rejection only here.
    let plan = subject
        .record
        .waiting_plan()
        .filter(|it| it.name == proposal.name && it.releases.is_empty());
    let unlisted =
        plan.filter(|plan| subject.shown(plan).is_none()).and_then(|it| it.rejected.clone());
    written(&proposal.name).or(recorded).or(unlisted)
}

/// The waiting plan of a package that another's plan moves too, if that is to the same bundle and
/// no rejection of it is on record yet.
pub fn twin_plan<'a>(record: &'a Record, release: &Release) -> Option<&'a Plan> {
    record
        .waiting_plan()
        .filter(|plan| plan.rejected.is_none() && is_among(release, &plan.releases))
}

pub fn hold(subject: &Subject, proposal: &Proposal) -> Option<Problem> {
    let (namespace, name, why) = (&subject.key.namespace, &proposal.name, of(subject, proposal)?);
    let why = why.trim().trim_end_matches('.');
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    let what = match standing(subject, &proposal.releases()).map(|it| &it.release) {
        Some(Release { package, version, .. }) if *package != subject.key.package => {
            format!("would install {package} {version}, which was rejected")
        }
        _ => "was rejected".into(),
    };
    Some(Reason::Rejected.because(format!(
        "InstallPlan {name} {what}{why}. To lift that: kubectl -n {namespace} annotate installplan {name} {}-",
        labels::REJECTED
    )))
}
