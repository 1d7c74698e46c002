//! What an uninstall does for a chart, besides deleting its objects: it runs the hooks.

use std::sync::Arc;

use super::hooks;
use crate::api::{ObjectId, Reason};
use crate::lifecycle::csv::retire;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::install::content;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Flow, HookProgress, Record, Revision, Transition, gather, scope};
use crate::render::Part;
use crate::render::chart::hooks::Event;

const OCCASION: &str = "uninstall";

/// One Subscription's deletion may be called off, and another's begin.
fn occasion(subject: &Subject, revision: &Revision) -> String {
    match subject.record.hooks.as_ref().filter(|_| subject.record.current.is_none()) {
        Some(begun) => begun.occasion.clone(),
        None => {
            let cause = subject.subscription.and_then(|it| it.metadata.uid.as_deref());
            format!("{OCCASION} {} {}", revision.content, cause.unwrap_or_default())
        }
    }
}

/// Whether hooks are taking the operator apart, so that nothing must be repaired.
pub fn has_begun(subject: &Subject) -> bool {
    let current = subject.record.current.as_ref().filter(|_| subject.is_leaving());
    current
        .zip(subject.record.hooks.as_ref())
        .is_some_and(|(it, hooks)| hooks.occasion == occasion(subject, it))
}

/// Before the record lets go of what runs. Waits if it is not done.
pub fn prepare(subject: &Subject) -> Flow<()> {
    let Some(revision) = subject.record.current.as_ref().filter(|it| it.is_chart()) else {
        return Ok(());
    };
    let occasion = occasion(subject, revision);
    if subject.record.hooks.as_ref().is_none_or(|known| known.occasion != occasion) {
        subject.transit(Transition::RunHooks(HookProgress { occasion, ..Default::default() }))?;
    }
    run_hooks(subject, revision, Event::PreDelete)
}

/// The revision that was running when the uninstall began.
fn leaving(record: &Record) -> Option<&Revision> {
    let occasion = record.hooks.as_ref()?.occasion.strip_prefix(OCCASION)?;
    record.abandoned.iter().find(|it| it.is_chart() && occasion.contains(&it.content))
}

/// Afterwards, while its CSV is still there. Waits if it is not done.
pub fn finish(subject: &Subject) -> Flow<()> {
    let namespace = &subject.key.namespace;
    let Some(revision) = leaving(&subject.record).filter(|_| subject.is_open(namespace)) else {
        return Ok(());
    };
    gather(revision.claims.iter().map(|claim| subject.watch_kind_if_served(&claim.object)))?;
    let is_hook = |id: &ObjectId| subject.live(id).is_some_and(|live| live.is_hook());
    // A write to a custom resource may need the operator's pods, to convert it.
    retire::prune(subject, namespace, revision.csv(), &|id| {
        !(id.is_custom() || (id.is_webhook() && !is_hook(id)))
    })?;
    retire::prune(subject, namespace, revision.csv(), &is_hook)?;
    run_hooks(subject, revision, Event::PostDelete)
}

/// Without its namespace, group, CSV or content, no hook can be run as it was approved.
fn run_hooks(subject: &Subject, revision: &Revision, event: Event) -> Flow<()> {
    let namespace = &subject.key.namespace;
    let csv =
        subject.view.csvs.get(namespace, revision.csv()).filter(|_| subject.is_open(namespace));
    let (Some(csv), Ok(scope)) = (csv, scope::of(subject, namespace)) else { return Ok(()) };
    let rendered =
        content::rendered(subject, Some(revision), &scope, subject.record.effective_config())?;
    let hooks = rendered.objects.iter().filter(|object| object.part == Part::Hook);
    let hooks = Vec::from_iter(hooks.cloned().map(Arc::new));
    let mut writer = Writer::new(subject.draft, &scope, csv, Some(&subject.record));
    match hooks::run(subject, &mut writer, &hooks, (&occasion(subject, revision), event))? {
        Some(_) if subject.is_suspended() => Err(Reason::Suspended
            .because(format!("spec.suspend keeps the {event} hooks from running."))
            .into()),
        problem => problem.map_or(Ok(()), |problem| Err(problem.into())),
    }
}
