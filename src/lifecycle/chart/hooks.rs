//! Runs a chart's hooks for one event, one after another.
//!
//! Each hook is labelled with the occasion that it was made for, and stays until the record says how
//! the event has ended. So after a restart no hook runs twice, and none is left out.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{ObjectId, Problem, Reason, labels};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::csv::pods;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::pods::trouble;
use crate::lifecycle::{
    Flow, HookFailure, HookProgress, Operation, Policy, Record, Transition, View, WorkloadState,
    apply, gather, letting_go,
};
use crate::render::chart::hooks::{self, Event};
use crate::render::{Object, Part};

/// Pods are not watched.
const LOOK_AT_PODS: Duration = Duration::from_secs(10);

/// `job` without its time to live, so that it cannot go before its end has been seen.
pub fn lasting(job: &Arc<Object>) -> Arc<Object> {
    let mut job = job.clone();
    if job.id.is_run() {
        Arc::make_mut(&mut job).body.unset("/spec/ttlSecondsAfterFinished");
    }
    job
}

/// Whether a hook's pod is at work, which nothing should interrupt.
pub fn are_at_work(view: &View, record: &Record) -> bool {
    let claims = record.target.iter().flat_map(|target| &target.revision.claims);
    let hooks = claims.filter_map(|it| view.live(&it.object)).filter(|it| it.is_hook());
    hooks
        .filter(|it| it.id.is_run())
        .filter_map(|it| it.as_workload())
        .any(|it| it.has_pod && it.pending.is_some())
}

/// Returns what is awaited or has failed, until all the hooks among `objects` have succeeded.
pub fn run(
    subject: &Subject,
    writer: &mut Writer,
    objects: &[Arc<Object>],
    (occasion, event): (&str, Event),
) -> Flow<Option<Problem>> {
    let says_skip = |annotation: Option<&str>| annotation == Some("true");
    let due = hooks::of(objects, event);
    let is_skipped = letting_go::is_asked_for(subject, subject.key)
        || says_skip(writer.csv.annotation(labels::SKIP_HOOKS))
        || says_skip(subject.subscription.and_then(|it| it.annotation(labels::SKIP_HOOKS)));
    // A test that is left out has not passed.
    if due.is_empty() || (is_skipped && event != Event::Test) {
        return Ok(None);
    }
    let attempt = Policy::attempt(subject.policy.as_deref(), &subject.record);
    let known = subject.record.hooks.clone().filter(|known| known.occasion == occasion);
    let mut progress =
        known.unwrap_or(HookProgress { occasion: occasion.into(), ..Default::default() });
    if progress.failure.take_if(|failure| failure.attempt != attempt).is_some() {
        progress.retries += 1;
    }
    let run = digest::short(format!("{occasion} {} {event}", progress.retries));
    let due = Vec::from_iter(due.into_iter().map(|hook| {
        let mut hook = Object::clone(hook);
        hook.label(labels::HOOK_RUN, &run);
        Arc::new(hook)
    }));
    gather(due.iter().map(|hook| subject.watch_kind(&hook.id)))?;
    if !progress.done.contains(&event) && progress.failure.is_none() {
        subject.transit(Transition::RunHooks(progress.clone()))?;
        match advance(writer, &due, event, &run)? {
            None => progress.done.push(event),
            Some(Problem { reason: Reason::HookFailed, message }) => {
                progress.failure = Some(HookFailure { attempt, message });
            }
            waiting => return Ok(waiting),
        }
        subject.transit(Transition::RunHooks(progress.clone()))?;
    }
    clear_away(writer, &due, objects, &run)?;
    let failure = progress.failure.filter(|_| !progress.done.contains(&event));
    Ok(failure.map(|failure| Reason::HookFailed.because(failure.message)))
}

fn is_made(view: &View, id: &ObjectId, run: &str) -> bool {
    view.live(id).is_some_and(|live| live.label(labels::HOOK_RUN) == Some(run) && !live.deleting)
}

fn state<'a>(view: &'a View, id: &ObjectId) -> Option<&'a WorkloadState> {
    view.live(id).filter(|_| id.is_run())?.as_workload()
}

fn advance(
    writer: &mut Writer,
    due: &[Arc<Object>],
    event: Event,
    run: &str,
) -> Flow<Option<Problem>> {
    let draft = writer.draft;
    for hook in due {
        let id = &hook.id;
        if !is_made(draft, id, run) {
            writer.write(&[lasting(hook)])?;
        }
        let (why, has_failed) = match state(draft, id).filter(|_| is_made(draft, id, run)) {
            Some(WorkloadState { pending: Some(why), has_failed, .. }) => {
                (why.as_str(), *has_failed)
            }
            None if id.is_run() => ("it has yet to be made", false),
            _ => continue,
        };
        let cause = pods::all(draft, id)?.into_iter().find_map(trouble);
        let cause = cause.map(|(cause, _)| format!("; {cause}")).unwrap_or_default();
        let state = hook.concealed.hide_in(&format!("{why}{cause}"));
        draft.wake_in(LOOK_AT_PODS);
        return Ok(Some(match has_failed {
            false => Reason::InstallWaiting.because(format!("Waiting for the {event} hook {id}: {state}.")),
            true if event == Event::Test => Reason::HookFailed.because(format!(
                "Its check {id}: {state}. A new value in spec.upgrade.retry runs it again."
            )),
            true => Reason::HookFailed.because(format!(
                "The {event} hook {id}: {state}. A new value in spec.upgrade.retry runs it again, and \
                 the annotation {}=true on the Subscription leaves hooks out.",
                labels::SKIP_HOOKS
            )),
        }));
    }
    Ok(None)
}

/// Follows each hook's delete policy, the last hook first.
fn clear_away(
    writer: &mut Writer,
    due: &[Arc<Object>],
    objects: &[Arc<Object>],
    run: &str,
) -> Flow<()> {
    let draft = writer.draft;
    for hook in due.iter().rev().filter(|hook| is_made(draft, &hook.id, run)) {
        let (id, has_failed) = (&hook.id, state(draft, &hook.id).is_some_and(|it| it.has_failed));
        let is_also_ordinary = objects.iter().any(|it| it.id == *id && it.part != Part::Hook);
        if hooks::is_deleted_after(&hook.body, has_failed) && !is_also_ordinary {
            apply::release(draft, id);
            let uid = draft.live(id).map(|live| live.uid.clone());
            draft.write_for(Some(&writer.author), [Operation::Delete { uid }.on(id.clone())])?;
        } else if lasting(hook) != *hook {
            writer.write(std::slice::from_ref(hook))?;
        }
    }
    Ok(())
}
