//! Chooses the values that a revision keeps in place of its rendering's. They become part of the
//! revision, so that a plan shows them, and a repair or a later rollback restores them.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{Reason, kind, labels};
use crate::json::Json;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::edits::Entry;
use crate::lifecycle::hazards::keys_named;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Flow, KeptValues, Revision, Snapshot, Transition, Undo, edits, gather};
use crate::render::chart::hooks::{self, Event};
use crate::render::chart::{MadeUp, Replacements, data, passwords};
use crate::render::{Object, Part, Rendered, Scope};

pub fn secrets<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
) -> impl Iterator<Item = &'a Object> {
    objects
        .into_iter()
        .filter(|it| it.is_of_chart && it.id.is(kind::SECRET) && data::is_lasting(&it.body))
}

/// Adds the passwords that annotated Secrets have now, where `rendered` makes up others or drops them.
/// If it `is_past`, it has values that cannot be changed, and so its other passwords give way too.
pub fn annotated(
    snapshot: &Snapshot,
    scope: &Scope,
    (rendered, is_past): (&Rendered, bool),
    mut kept: KeptValues,
) -> Flow<KeptValues> {
    // Nothing has checked yet what a tenant may touch.
    let may_read =
        |it: &&Object| scope.service_account.is_none() || it.id.namespace == scope.namespace;
    let found = secrets(&rendered.objects).filter(may_read);
    let found = gather(found.map(|new| Ok(snapshot.object(&new.id)?.map(|live| (new, live)))))?;
    let mut replacements = Replacements::default();
    for (new, live) in found.into_iter().flatten().filter(|(_, live)| edits::keeps_values(live)) {
        let side = (&new.body, &rendered.made_up);
        let lost = passwords::lost((live, &MadeUp::default()), side, &[]);
        let outdated = rendered.made_up.and_passwords(&new.body, if is_past { &lost } else { &[] });
        replacements.learn(live, (&new.body, &outdated), &lost);
        // The key may have been renamed, and then keeping it would only hide that its password is replaced.
        let has_new = passwords::made_up(side).iter().any(|key| live["data"][key].is_null());
        let edited = edits::edited_keys(live);
        let is_dropped =
            |key: &&String| new.body["data"][key].is_null() && !edited.contains(key.as_str());
        for key in lost.iter().filter(|key| is_dropped(key) && !has_new) {
            kept.set(&new.id, key, live["data"][key].text(""));
        }
    }
    if replacements.would_split(&rendered.objects) {
        return Ok(kept);
    }
    for secret in secrets(&rendered.objects) {
        for (key, value) in replacements.in_secret(&secret.body) {
            kept.set(&secret.id, &key, &value);
        }
    }
    Ok(kept)
}

/// The active revision's `objects` with its kept values.
pub fn objects(subject: &Subject, objects: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let mut objects = objects.to_vec();
    if let Some(Revision { kept_values, .. }) = subject.record.active() {
        for object in objects.iter_mut().filter(|object| kept_values.concern(&object.id)) {
            kept_values.put_on(Arc::make_mut(object));
        }
    }
    objects
}

/// Notes what others set in the Secrets of a chart with data, and keeps that once its Secret is deleted.
/// A repair would else bring back a password that someone has since replaced.
pub fn edited<'a>(subject: &Subject, all: impl Iterator<Item = &'a Object> + Clone) -> Flow<()> {
    let noted = &subject.record.edited_values;
    let may_be_edited = |it: &&Object| {
        let has_writer = subject.live(&it.id).is_some_and(|live| live.other_writer.is_some());
        it.part != Part::Hook && (has_writer || noted.concern(&it.id))
    };
    let found =
        secrets(all.clone()).filter(may_be_edited).filter(|_| data::has_locked(all.clone()));
    let mut values = Vec::new();
    for (secret, live) in gather(found.map(|it| Ok((it, subject.object(&it.id)?))))? {
        let Some(live) = live else {
            subject.transit(Transition::KeepEdits(secret.id.clone()))?;
            continue;
        };
        // Where the chart has no value, none can be out of date.
        let has_default = |it: &Entry| !it.value_in(&secret.body).text("").is_empty();
        let edits = edits::edited(live).filter(has_default);
        values.extend(edits.map(|it| (&secret.id, it.key, it.value.text(""))));
    }
    // Room is limited, and passwords are short.
    values.sort_by_key(|(.., value)| value.len());
    let mut now = KeptValues::default();
    values.into_iter().for_each(|(secret, key, value)| now.set(secret, key, value));
    if now == *noted { Ok(()) } else { subject.transit(Transition::NoteEdits(now)) }
}

/// On the way back from a move that was given up, keeps the values that the move has made necessary.
pub fn undone(subject: &Subject) -> Flow<()> {
    let Some(revision) = subject.record.active() else { return Ok(()) };
    let (mut kept, mut news) = (revision.kept_values.clone(), Vec::new());
    let found = undoing(subject).iter().rev().map(|it| Ok((it, subject.object(&it.secret)?)));
    for (Undo { secret, added, replaced }, live) in gather(found)? {
        let live = live.map_or(&Value::Null, |live| live);
        let edited = edits::edited_keys(live);
        for old in replaced.iter().filter(|it| !edited.contains(it.key.as_str())) {
            kept.set(secret, &old.key, &old.value);
        }
        let is_written = |key: &&String| !live["data"][key].text("").is_empty();
        let added = Vec::from_iter(added.iter().filter(is_written).cloned());
        added.iter().for_each(|key| kept.set(secret, key, live["data"][key].text("")));
        news.extend((!added.is_empty()).then(|| {
            let keys = keys_named(&added);
            format!("{secret} keeps {keys} of the version that was given up, which may have set up data with that.")
        }));
    }
    if kept != revision.kept_values {
        for (audience, news) in subject.audience().iter().cycle().zip(news) {
            subject.event(audience, Reason::PasswordKept.because(news));
        }
        subject.transit(Transition::KeepValues(kept))?;
    }
    Ok(())
}

/// Puts back the Secrets that the given-up move has written as hooks, unless the rollback runs those too.
pub fn restore_hooks(subject: &Subject, writer: &mut Writer, objects: &[Arc<Object>]) -> Flow<()> {
    let events = Event::around(true, true);
    let due = objects.iter().filter(|it| {
        undoing(subject).iter().any(|undo| undo.secret == it.id)
            && objects.iter().all(|other| other.id != it.id || other.part == Part::Hook)
            && !hooks::events(&it.body).any(|event| events.contains(&event))
    });
    writer.write(&Vec::from_iter(due.map(|hook| {
        let mut hook = Object::clone(hook);
        hook.label(labels::HOOK_RUN, "undone");
        Arc::new(hook)
    })))
}

fn undoing<'a>(subject: &'a Subject) -> &'a [Undo] {
    subject.record.target.as_ref().filter(|it| it.plan.is_none()).map_or(&[], |it| &it.undo)
}
