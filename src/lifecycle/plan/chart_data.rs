//! The custom resources that a chart's move would delete, and the values that it would replace.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::foreign;
use super::proposal::Move;
use crate::api::{Hazard, kind};
use crate::compare::changes::Existing;
use crate::json::Json;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{Flow, Snapshot, edits, gather};
use crate::render::chart::data;
use crate::render::chart::hooks::{self, Event};
use crate::render::{Object, Part};

const SHORTEST_PASSWORD: usize = 8;

/// Returns hazards, and what stays although the new version does not ship it.
pub fn check(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
) -> Flow<(Vec<Hazard>, Vec<Existing>)> {
    let dropped = dropped(snapshot, before, &moving.rendered.objects)?;
    if moving.rollback {
        let detail = "no longer shipped, and a rollback deletes no data";
        let kept = |it: &Object| Existing { id: it.id.clone(), stays: true, detail: detail.into() };
        return Ok((Vec::new(), dropped.into_iter().map(kept).collect()));
    }
    let of_version = Hazards { version: moving.revision.version() };
    let mut hazards =
        Vec::from_iter(dropped.into_iter().map(|it| of_version.dropped_resource(&it.id)));
    for (secret, live) in gather(secrets(moving).map(|it| Ok((it, snapshot.object(&it.id)?))))? {
        let keys = live.map(|live| renewed_passwords(live, &secret.body)).unwrap_or_default();
        hazards.extend((!keys.is_empty()).then(|| of_version.renewed_passwords(&secret.id, &keys)));
    }
    for (hook, live) in gather(resource_hooks(moving).map(|it| {
        let is_served = foreign::is_served(snapshot, moving, &it.id);
        Ok((it, is_served.then(|| snapshot.object(&it.id)).transpose()?.flatten()))
    }))? {
        let is_undone = live.is_some_and(|it| {
            edits::has_others_values(it) && overrides(&hook.body["spec"], &it["spec"])
        });
        hazards.extend(is_undone.then(|| of_version.undone_edit(&hook.id)));
    }
    Ok((hazards, Vec::new()))
}

/// Those that exist, and that nothing else keeps.
fn dropped<'a>(
    snapshot: &Snapshot,
    before: &'a [Object],
    after: &[Object],
) -> Flow<Vec<&'a Object>> {
    let is_dropped = |old: &&Object| {
        (old.is_of_chart && data::is_resource(&old.id) && data::is_lasting(&old.body))
            && after.iter().all(|new| !new.id.is_same_object(&old.id))
    };
    let found = gather(before.iter().filter(is_dropped).map(|old| {
        snapshot.watch_kind_if_served(&old.id)?;
        let is_deletable =
            snapshot.live(&old.id).is_some_and(|it| !it.is_kept && !it.is_borrowed());
        let live = is_deletable.then(|| snapshot.object(&old.id)).transpose()?.flatten();
        Ok(live.filter(|live| !edits::has_others_values(live)).map(|_| old))
    }))?;
    Ok(found.into_iter().flatten().collect())
}

/// The chart's objects that the move writes, and that are then to stay.
fn written(moving: &Move) -> impl Iterator<Item = &Object> {
    let events = Event::around(moving.from().is_some(), false);
    let runs = move |hook: &Object| {
        !moving.adopts() && hooks::events(&hook.body).any(|it| events.contains(&it))
    };
    let objects =
        moving.rendered.objects.iter().filter(|it| it.is_of_chart && data::is_lasting(&it.body));
    objects.filter(move |it| it.part != Part::Hook || runs(it))
}

/// None unless there is data that one may unlock.
fn secrets(moving: &Move) -> impl Iterator<Item = &Object> {
    let has_data = moving.rendered.objects.iter().any(|it| data::may_be_locked(&it.id));
    written(moving).filter(move |it| has_data && it.id.is(kind::SECRET))
}

/// Nothing repairs a hook, so an edit of one has lasted and may be relied on.
fn resource_hooks(moving: &Move) -> impl Iterator<Item = &Object> {
    written(moving).filter(|it| it.part == Part::Hook && data::is_resource(&it.id))
}

/// Whether applying `new` would replace a value in `live`.
fn overrides(new: &Value, live: &Value) -> bool {
    match new.as_object() {
        Some(fields) => fields.iter().any(|(name, field)| overrides(field, &live[name])),
        None => !live.is_null() && new != live,
    }
}

/// The keys in which one word gives way to another of its length, as from `randAlphaNum`.
fn renewed_passwords(live: &Value, new: &Value) -> Vec<String> {
    let word = |value: &Value| {
        let bytes = BASE64_STANDARD.decode(value.text("")).ok()?;
        // A bcrypt hash has a new salt each time, and stands for the same password.
        let is_hash =
            bytes.windows(4).any(|it| [b"$2a$", b"$2b$", b"$2y$"].iter().any(|mark| it == *mark));
        let is_word =
            bytes.len() >= SHORTEST_PASSWORD && !bytes.iter().any(u8::is_ascii_whitespace);
        (is_word && !is_hash).then_some(bytes)
    };
    let is_renewed = |(key, value): &(&String, &Value)| {
        let words = word(&live["data"][key]).zip(word(value));
        words.is_some_and(|(old, new)| old != new && old.len() == new.len())
            && edits::edited(live).all(|entry| entry.key != *key)
    };
    let values = new["data"].as_object().into_iter().flatten();
    values.filter(is_renewed).map(|(key, _)| key.clone()).collect()
}
