//! Writes a chart's objects in Helm's order, between its hooks, and judges their health.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{adoption, hooks, keeping};
use crate::api::{CsvPhase, ObjectId, Problem, Reason, kind};
use crate::json::Json;
use crate::lifecycle::csv::rollout::{awaited, judge};
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Catch, Flow, Policy, Snapshot, gather};
use crate::render::chart::hooks::Event;
use crate::render::{Object, Part};

const WEBHOOK_RETRY: Duration = Duration::from_secs(2);

/// `objects` are all but the CRDs, which are served by now.
pub fn run(subject: &Subject, writer: &mut Writer, objects: &[Arc<Object>]) -> Flow<Verdict> {
    let (record, target) = (&subject.record, subject.record.target.as_ref());
    writer.tally.wanted.extend(objects.iter().map(|object| object.id.clone()));
    let objects = &keeping::objects(subject, objects);
    writer.conclude("undoing", |writer| {
        keeping::undone(subject)?;
        keeping::restore_hooks(subject, writer, objects)
    })?;
    // Not concluded, as a Secret may be deleted at any step.
    keeping::edited(subject, objects.iter().map(|it| &**it))?;
    let occasion = target.map(|it| format!("{} {:?}", record.plans_started, it.plan));
    let events = target.map(|it| Event::around(record.current.is_some(), it.rollback));
    let run_hooks = |writer: &mut Writer, position: usize| match occasion
        .as_deref()
        .zip(events)
        .filter(|_| !record.is_adopting())
    {
        Some((occasion, events)) => {
            hooks::run(subject, writer, objects, (occasion, events[position]))
        }
        None => Ok(None),
    };
    if let Some(problem) = writer.conclude("hooks before", |writer| run_hooks(writer, 0))? {
        return Ok(held_by(problem));
    }

    let ordinary = ordinary(subject, objects)?;
    if record.is_adopting() {
        let hooks = objects.iter().filter(|it| it.part == Part::Hook);
        adoption::take_fields(writer, ordinary.iter().chain(hooks))?;
    }
    // Pods may need what comes after them in order to become healthy.
    let patience = Policy::timeout_of(subject.policy.as_deref()) / 2;
    let left = target.map(|it| patience.saturating_sub(subject.age(&it.revision.since)));
    let is_patient = left.is_none_or(|left| !left.is_zero()) && !record.is_adopting();
    let refused = write(writer, &ordinary, is_patient)?;
    if record.is_adopting() && refused.is_none() {
        return Ok(Verdict::succeeded());
    }
    let counts =
        |it: &&Arc<Object>| it.part == Part::Deployment && (target.is_some() || !it.id.is_run());
    let verdict = judge(writer, &Vec::from_iter(ordinary.iter().filter(counts).cloned()))?;
    if !verdict.is_healthy() && is_patient {
        left.inspect(|left| subject.wake_in(*left));
        return Ok(verdict);
    }
    let problem = refused.map_or_else(|| run_hooks(writer, 1), |refused| Ok(Some(refused)))?;
    Ok(problem.map_or(verdict, held_by))
}

fn held_by(problem: Problem) -> Verdict {
    match problem.reason {
        Reason::HookFailed => Verdict::failed(problem),
        _ => Verdict::new(CsvPhase::Installing, problem),
    }
}

/// What is to be in the cluster now, besides hooks.
fn ordinary(subject: &Subject, objects: &[Arc<Object>]) -> Flow<Vec<Arc<Object>>> {
    let is_moving = subject.record.target.is_some() && !subject.record.is_adopting();
    let due = gather(objects.iter().filter(|it| it.part != Part::Hook).map(|object| {
        Ok(match &object.id {
            // A purge deletes these, and waits until they are gone.
            id if id.is_custom() && subject.is_leaving() => None,
            id if id.is(kind::JOB) && is_moving => Some(hooks::lasting(object)),
            // One that has run is not run again for being gone.
            id if id.is(kind::JOB) && subject.record.is_adopting() => {
                (!subject.metadata(id)?.is_null()).then(|| object.clone())
            }
            id if id.is(kind::JOB) => {
                subject.watch_kind(id).map(|()| subject.live(id).map(|_| object.clone()))?
            }
            _ => Some(object.clone()),
        })
    }))?;
    Ok(due.into_iter().flatten().collect())
}

/// One kind after another. What the chart's own webhooks intercept waits for their pods while it
/// `is_patient`. Returns the problem if those webhooks do not answer.
fn write(writer: &mut Writer, objects: &[Arc<Object>], is_patient: bool) -> Flow<Option<Problem>> {
    let (draft, mut written, mut refused) = (writer.draft, 0, None);
    for kind in
        objects.chunk_by(|a, b| a.id.kind == b.id.kind && a.id.api_version == b.id.api_version)
    {
        let earlier = &objects[..written];
        written += kind.len();
        let servers = servers(draft, earlier, &kind[0].id)?;
        if is_patient && servers.iter().flatten().any(|id| awaited(draft, id).is_some()) {
            continue;
        }
        match writer.conclude(&format!("objects up to {written}"), |it| it.write(kind)).or_fail()? {
            // It counts against the new version, as its pods' health would.
            Err(error) if servers.is_some() && error.message.contains("failed calling webhook") => {
                draft.wake_in(WEBHOOK_RETRY);
                refused = Some(Reason::InstallWaiting.because(format!("{error}; trying again.")));
            }
            outcome => outcome?,
        }
    }
    Ok(refused)
}

/// The workloads behind the webhooks among `objects` that intercept `id`'s kind, if any do.
fn servers<'a>(
    snapshot: &Snapshot,
    objects: &'a [Arc<Object>],
    id: &ObjectId,
) -> Flow<Option<Vec<&'a ObjectId>>> {
    let configurations = objects.iter().filter(|object| object.id.is_webhook());
    let hooks = Vec::from_iter(configurations.flat_map(|it| it.body.items("/webhooks")));
    if hooks.is_empty() || id.is_webhook() {
        return Ok(None);
    }
    let (group, plural) = (id.group_and_version().0, snapshot.plural(id)?);
    let has =
        |rule: &Value, list, name: &str| rule.items(list).iter().any(|it| it == name || it == "*");
    let matches = |rule: &Value| has(rule, "/apiGroups", group) && has(rule, "/resources", plural);
    let mut hooks =
        hooks.into_iter().filter(|hook| hook.items("/rules").iter().any(matches)).peekable();
    let is_intercepted = hooks.peek().is_some();
    let services = hooks.filter_map(|hook| {
        let service = hook.at("/clientConfig/service");
        let id = kind::SERVICE.id(service.text("/namespace"), service.text("/name"));
        objects.iter().find(|object| object.id == id)
    });
    let workloads = services.flat_map(|service| {
        objects
            .iter()
            .filter(|it| it.id.is_service_workload() && selects(service, it))
            .map(|it| &it.id)
    });
    Ok(is_intercepted.then(|| workloads.collect()))
}

fn selects(service: &Object, workload: &Object) -> bool {
    let labels = workload.body.at("/spec/template/metadata/labels");
    let selector = service.body.at("/spec/selector").as_object();
    service.id.namespace == workload.id.namespace
        && selector
            .is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
}
