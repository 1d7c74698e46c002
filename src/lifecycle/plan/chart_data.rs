//! The data that a chart's move would delete or write over, and the data that it leaves behind.

use serde_json::{Value, json};

use super::chart_objects::{present, written};
use super::chart_passwords::Secrets;
use super::foreign::Foreign;
use super::proposal::Move;
use super::values::Losses;
use super::{chart_missing, chart_switching};
use crate::api::kind;
use crate::compare::changes::Existing;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::overwriting::Overwriting;
use crate::lifecycle::{Flow, Snapshot, edits, fields, gather, needs, scaling};
use crate::render::chart::data;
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
    let (mut losses, secrets) =
        (Losses::default(), Secrets::new(snapshot, moving, running, foreign));
    let dropped = before.iter().filter(|old| {
        (old.is_of_chart && old.part != Part::Hook)
            && after.iter().all(|new| !new.id.is_same_object(&old.id))
    });
    for (old, fate) in gather(dropped.map(|old| Ok((old, fate(snapshot, moving, old)?))))? {
        match fate {
            Fate::Plain => {}
            Fate::Stays(why) => losses.kept.push(Existing::dropped(&old.id, why)),
            Fate::GoesWithData => losses.hazards.push(of_version.dropped_data(&old.id)),
        }
    }
    losses.hazards.extend(chart_switching::hazards(snapshot, moving, running)?);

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
    losses.hazards.extend(chart_missing::hazards(snapshot, moving, running)?);
    Ok(losses)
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
