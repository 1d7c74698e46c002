//! The data that a chart's move would delete or write over, and the data that it leaves behind.

use serde_json::Value;

use super::foreign::{self, Foreign};
use super::proposal::Move;
use super::values::Losses;
use crate::api::{Hazard, kind};
use crate::compare::changes::Existing;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{Flow, Snapshot, edits, fields, gather, scaling};
use crate::render::chart::data;
use crate::render::chart::hooks::{self, Event};
use crate::render::{Object, Part};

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
    before: &[Object],
    foreign: &[Foreign],
) -> Flow<Losses> {
    let (of_version, after) =
        (Hazards { version: moving.revision.version() }, &moving.rendered.objects);
    let Losses { mut hazards, mut overwrites, mut kept } = Losses::default();
    let dropped = before.iter().filter(|old| {
        (old.is_of_chart && old.part != Part::Hook)
            && after.iter().all(|new| !new.id.is_same_object(&old.id))
    });
    for (old, fate) in gather(dropped.map(|old| Ok((old, fate(snapshot, moving, old)?))))? {
        match fate {
            Fate::Plain => {}
            Fate::Stays(why) => kept.push(Existing::dropped(&old.id, why)),
            Fate::GoesWithData => hazards.push(of_version.dropped_data(&old.id)),
        }
    }

    let has_data = data::has_locked(after);
    let may_harm = |new: &&Object| {
        // Nothing repairs a hook, so an edit of one lasts though the chart sets that field.
        let is_news = || new.part == Part::Hook || !before.contains(new);
        let is_own = || foreign.iter().all(|(id, _)| *id != new.id);
        (has_data && new.id.is(kind::SECRET))
            || scaling::deletes_claims(new)
            || (data::is_resource(&new.id) && is_news() && is_own())
    };
    let found = gather(written(moving).filter(may_harm).map(|new| {
        let is_served = foreign::is_served(snapshot, moving, &new.id);
        let live = is_served.then(|| snapshot.object(&new.id)).transpose()?.flatten();
        Ok(live
            .and_then(|live| Some((new, live, harm_of_writing(snapshot, of_version, new, live)?))))
    }))?;
    for (new, live, hazard) in found.into_iter().flatten() {
        hazards.push(hazard);
        overwrites.extend(scaling::deletes_claims(new).then(|| scaling::leave(new, live)));
    }
    Ok(Losses { hazards, overwrites, kept })
}

/// Foretells the guard's ruling on the deletion of `old`.
fn fate(snapshot: &Snapshot, moving: &Move, old: &Object) -> Flow<Fate> {
    if old.id.is(kind::SECRET) && snapshot.has_volume_beside(&old.id)? {
        return Ok(Fate::Stays("it may unlock data"));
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

fn harm_of_writing(
    snapshot: &Snapshot,
    of_version: Hazards,
    new: &Object,
    live: &Value,
) -> Option<Hazard> {
    let id = &new.id;
    if id.is(kind::SECRET) {
        let keys = edits::lost_passwords(live, &new.body);
        (!keys.is_empty() && !edits::keeps_values(live))
            .then(|| of_version.lost_passwords(id, &keys))
    } else if id.is(kind::STATEFUL_SET) {
        let pods = scaling::dropped_pods(snapshot, new, live);
        (pods > 0).then(|| of_version.dropped_pods(id, pods))
    } else {
        let fields = fields::overridden(&new.body, live);
        (!fields.is_empty()).then(|| of_version.undone_edit(id, &fields))
    }
}
