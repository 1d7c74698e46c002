//! The data that a chart's move would delete or write over, and the data that it leaves behind.

use std::sync::Arc;

use serde_json::{Value, json};

use super::chart_passwords::Secrets;
use super::foreign::{self, Foreign};
use super::proposal::Move;
use super::values::Losses;
use crate::api::{Hazard, ObjectId, kind};
use crate::compare::changes::Existing;
use crate::json::Json;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::overwriting::Overwriting;
use crate::lifecycle::{Flow, Snapshot, edits, fields, gather, needs, scaling};
use crate::render::chart::data;
use crate::render::chart::hooks::{self, Event};
use crate::render::{Object, Part, Rendered};

/// What becomes of an object that the chart no longer has.
enum Fate {
    /// The two revisions are enough to tell.
    Plain,
    Stays(&'static str),
    GoesWithData,
}

pub fn check(
    snapshot: &Snapshot,
    moving: &Move,
    running: &Rendered,
    foreign: &[Foreign],
) -> Flow<Losses> {
    let (before, after) = (&running.objects, &moving.rendered.objects);
    let of_version = Hazards { version: moving.revision.version() };
    let (mut losses, secrets) = (Losses::default(), Secrets::new(snapshot, moving, running));
    let dropped = before.iter().filter(|old| {
        (old.is_of_chart && old.part != Part::Hook)
            && after.iter().all(|new| !new.id.is_same_object(&old.id))
    });
    let fates = gather(dropped.map(|old| {
        let secret = old.id.is(kind::SECRET).then(|| present(snapshot, moving, before, &old.id));
        Ok((old, fate(snapshot, moving, old)?, secret.transpose()?.flatten()))
    }))?;
    for (old, fate, secret) in fates {
        match fate {
            Fate::Plain => {}
            Fate::Stays(why) => losses.kept.push(Existing::dropped(&old.id, why)),
            Fate::GoesWithData => losses.hazards.push(of_version.dropped_data(&old.id)),
        }
        let writing = Overwriting { of_version, object: &old.id, occasion: Value::Null };
        losses.hazards.extend(secret.and_then(|live| secrets.leaving(&writing, Some(&live))));
    }
    let unread = secrets.unread();
    for (object, live) in gather(unread.iter().map(|id| Ok((id, snapshot.object(id)?))))? {
        let writing = Overwriting { of_version, object, occasion: Value::Null };
        losses.hazards.extend(secrets.leaving(&writing, live.map(|it| &**it)));
    }

    let may_harm = |new: &&Object| {
        // Nothing repairs a hook, so an edit of one lasts though the chart sets that field.
        let is_news = || new.part == Part::Hook || !before.contains(new);
        let is_own = || foreign.iter().all(|(id, _)| *id != new.id);
        new.id.is(kind::SECRET)
            || scaling::deletes_claims(new)
            || (data::is_resource(&new.id) && is_news() && is_own())
    };
    let found = gather(written(moving).filter(may_harm).map(|new| {
        let Some(live) = present(snapshot, moving, before, &new.id)? else {
            return Ok(Losses::default());
        };
        let writing =
            Overwriting { of_version, object: &new.id, occasion: occasion(moving, &live) };
        match new.id.is(kind::SECRET) {
            true => secrets.writing(&writing, &live, new),
            false => Ok(losses_of_writing(snapshot, &writing, new, &live)),
        }
    }))?;
    let mut losses = found.into_iter().fold(losses, Losses::and);
    for new in written(moving).filter(|it| !it.id.is_run()) {
        let writing = Overwriting { of_version, object: &new.id, occasion: Value::Null };
        losses.hazards.extend(secrets.in_the_open(&writing, new));
    }
    losses.hazards.extend(missing_passwords(snapshot, moving, &secrets)?);
    Ok(losses)
}

fn missing_passwords(snapshot: &Snapshot, moving: &Move, secrets: &Secrets) -> Flow<Vec<Hazard>> {
    let due = written(moving).filter(|it| it.id.is(kind::SECRET) && !is_supposed(snapshot, moving));
    let found = gather(due.map(|new| {
        let live = snapshot.object(&new.id)?.map_or(&Value::Null, |live| live);
        let keys = secrets.missing(live, new);
        Ok((!keys.is_empty()).then_some((&new.id, keys)))
    }))?;
    let (found, mut occasion) = (Vec::from_iter(found.into_iter().flatten()), Value::Null);
    if moving.from().is_none() && !found.is_empty() {
        let Some(left) = earlier_data(snapshot, moving)? else { return Ok(Vec::new()) };
        occasion = left["metadata"]["uid"].clone();
    }
    let of_version = Hazards { version: moving.revision.version() };
    let writing = |object| Overwriting { of_version, object, occasion: occasion.clone() };
    Ok(found.into_iter().map(|(id, keys)| writing(id).missing_passwords(&keys)).collect())
}

/// Some of the chart's data that is there before its install.
fn earlier_data(snapshot: &Snapshot, moving: &Move) -> Flow<Option<Arc<Value>>> {
    let traces = written(moving).flat_map(data::traces);
    Ok(gather(traces.map(|id| present(snapshot, moving, &[], &id)))?.into_iter().flatten().next())
}

/// Whether the move starts from a version that a preview has only supposed.
fn is_supposed(snapshot: &Snapshot, moving: &Move) -> bool {
    let is_absent = |csv| snapshot.csvs.get(&moving.key().namespace, csv).is_none();
    snapshot.is_preview() && moving.from().is_some_and(|from| is_absent(from.csv()))
}

/// The object as the move would find it. A preview has only supposed the hops `before`.
fn present(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
    id: &ObjectId,
) -> Flow<Option<Arc<Value>>> {
    let is_served = foreign::is_served(snapshot, moving, id);
    let live = is_served.then(|| snapshot.object(id)).transpose()?.flatten().cloned();
    let is_supposed = is_supposed(snapshot, moving);
    let old = before.iter().find(|old| is_supposed && old.id == *id && !id.is_custom());
    let on_upgrade = |hook: &Object| {
        hooks::events(&hook.body).any(|it| Event::around(true, false).contains(&it))
    };
    let Some(old) = old.filter(|old| old.part != Part::Hook || on_upgrade(old)) else {
        return Ok(live);
    };
    let mut supposed = old.body.clone();
    let keys = old.body["data"].as_object().into_iter().flat_map(|data| data.keys());
    let own = Value::from_iter(keys.map(|key| (format!("f:{key}"), json!({}))));
    let own = json!({"manager": fields::FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:data": own}});
    supposed.set("/metadata/managedFields", json!([own]));
    if let Some(live) = &live {
        for field in ["annotations", "uid"] {
            supposed["metadata"][field] = live["metadata"][field].clone();
        }
        for entry in edits::edited(live) {
            supposed.map_mut("/data").remove(entry.key);
        }
    }
    Ok(Some(supposed.into()))
}

/// Foretells the guard's ruling on the deletion of `old`.
fn fate(snapshot: &Snapshot, moving: &Move, old: &Object) -> Flow<Fate> {
    if old.id.is(kind::SECRET) && snapshot.has_volume_beside(&old.id)? {
        return Ok(Fate::Stays("it may unlock data"));
    }
    let mut workloads = moving.rendered.objects.iter().filter(|it| it.id.is_service_workload());
    if workloads.any(|it| it.part != Part::Hook && needs::required(it).contains(&old.id)) {
        return Ok(Fate::Stays("the operator's pods still read it"));
    }
    if !old.id.holds_data() || old.id.is(kind::CRD) || old.id.is_storage() {
        return Ok(Fate::Plain);
    }
    snapshot.watch_kind_if_served(&old.id)?;
    let Some(known) = snapshot.live(&old.id) else { return Ok(Fate::Plain) };
    let Some(live) = snapshot.object(&old.id)? else { return Ok(Fate::Plain) };
    Ok(match () {
        () if known.is_borrowed() => Fate::Stays("someone else made it"),
        () if known.is_kept => Fate::Stays("its resource policy says so"),
        () if edits::has_others_values(live) => {
            Fate::Stays("it has values that someone else wrote")
        }
        () if !data::takes_data_along(&old.id, live) => Fate::Plain,
        () if moving.rollback => Fate::Stays("a rollback deletes no data"),
        () => Fate::GoesWithData,
    })
}

/// The chart's objects that the move writes, and that are then to stay.
fn written(moving: &Move) -> impl Iterator<Item = &Object> {
    let events = Event::around(moving.from().is_some(), moving.rollback);
    let runs = move |hook: &Object| {
        !moving.adopts() && hooks::events(&hook.body).any(|it| events.contains(&it))
    };
    let objects =
        moving.rendered.objects.iter().filter(|it| it.is_of_chart && data::is_lasting(&it.body));
    objects.filter(move |it| it.part != Part::Hook || runs(it))
}

/// The acceptances that an earlier install has used may be lost with its record, and so each needs its own.
fn occasion(moving: &Move, live: &Value) -> Value {
    let metadata = &live["metadata"];
    let state = metadata.get("generation").unwrap_or(&metadata["resourceVersion"]);
    json!(moving.from().is_none().then_some([&metadata["uid"], state]))
}

/// For a StatefulSet or a custom resource.
fn losses_of_writing(
    snapshot: &Snapshot,
    writing: &Overwriting,
    new: &Object,
    live: &Value,
) -> Losses {
    let mut losses = Losses::default();
    if new.id.is(kind::STATEFUL_SET) {
        let pods = scaling::dropped_pods(snapshot, new, live);
        if !pods.is_empty() {
            losses.hazards.push(writing.dropped_pods(&pods));
            losses.overwrites.push(scaling::leave(new, live));
        }
    } else {
        let fields = fields::overridden(&new.body, live);
        losses.hazards.extend((!fields.is_empty()).then(|| writing.undone_edit(&fields)));
    }
    losses
}
