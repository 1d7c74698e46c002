//! Values that others have written in ConfigMaps and Secrets, and that a change would write over.

use std::collections::BTreeMap;

use super::foreign::{self, Foreign};
use crate::api::{Hazard, ObjectId};
use crate::compare::changes::Existing;
use crate::json::Json;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{Flow, Overwrite, Revision, Snapshot, Undo, edits, gather};
use crate::render::{Object, Part};

/// What a change would do to values and data.
#[derive(Clone, Default)]
pub struct Losses {
    pub hazards: Vec<Hazard>,
    /// What accepting them all allows.
    pub overwrites: Vec<Overwrite>,
    pub undo: Vec<Undo>,
    /// What is no longer shipped, and stays.
    pub kept: Vec<Existing>,
}

impl Losses {
    pub fn and(mut self, other: Self) -> Self {
        self.kept.retain(|own| other.kept.iter().all(|it| it.id != own.id));
        self.kept.extend(other.kept);
        self.hazards.extend(other.hazards);
        self.overwrites.extend(other.overwrites);
        self.undo.extend(other.undo);
        self
    }
}

/// Of a shipped ConfigMap that the config adds to, the shipped one has both.
fn with_defaults(objects: &[Object]) -> BTreeMap<&ObjectId, &Object> {
    objects.iter().rev().filter(|it| edits::has_defaults(it)).map(|it| (&it.id, it)).collect()
}

/// For a change from the objects `before` to those `after`, which are `revision`'s. Others' values
/// simply stay unless it `insists` on its own; in a `foreign` object it always does.
pub fn of(
    snapshot: &Snapshot,
    revision: &Revision,
    [before, after]: [&[Object]; 2],
    foreign: &[Foreign],
    insists: bool,
) -> Flow<Losses> {
    let (before, after, mut losses) =
        (with_defaults(before), with_defaults(after), Losses::default());
    let is_foreign = |id: &ObjectId| foreign.iter().any(|(it, _)| it == id);
    let changed = after
        .values()
        .filter(|new| is_foreign(&new.id) || (insists && before.get(&new.id) != Some(new)));
    for (new, live) in gather(changed.map(|new| Ok((*new, snapshot.object(&new.id)?))))? {
        let Some(live) = live.filter(|live| !edits::keeps_values(live)) else { continue };
        let old = before.get(&new.id).filter(|_| !is_foreign(&new.id));
        let lost = edits::edited(live).filter(|entry| {
            let value = entry.value_in(&new.body);
            !value.is_null()
                && value != entry.value
                && old.is_none_or(|old| entry.value_in(&old.body) != value)
        });
        let keys = Vec::from_iter(lost.map(|entry| entry.key.to_owned()));
        if !keys.is_empty() {
            let hazard = Hazards { version: revision.version() }.edited_values(&new.id, &keys);
            losses.hazards.extend(Some(hazard).filter(|_| !is_foreign(&new.id)));
            let version = live.text("/metadata/resourceVersion").into();
            losses.overwrites.push(Overwrite { object: new.id.clone(), version, keys });
        }
    }
    let dropped = before.into_keys().filter(|id| !after.contains_key(id));
    for (id, live) in gather(dropped.map(|id| Ok((id, snapshot.object(id)?))))? {
        let why = match live {
            _ if snapshot.live(id).is_some_and(|it| it.is_borrowed()) => "someone else made it",
            Some(live) if edits::has_others_values(live) => "it has values that someone else wrote",
            _ => continue,
        };
        losses.kept.push(Existing::dropped(id, why));
    }
    Ok(losses)
}

/// Likewise for a change of config, which may also name another's ConfigMap.
pub fn of_config(
    snapshot: &Snapshot,
    revision: &Revision,
    [before, after]: [&[Object]; 2],
) -> Flow<Losses> {
    let added = after
        .iter()
        .filter(|new| new.part == Part::Config && before.iter().all(|old| old.id != new.id));
    let found = gather(
        added.map(|new| Ok(foreign::tool(snapshot, &new.id)?.map(|tool| (new.id.clone(), tool)))),
    )?;
    let foreign = Vec::from_iter(found.into_iter().flatten());
    let mut losses = of(snapshot, revision, [before, after], &foreign, true)?;
    let of_version = Hazards { version: revision.version() };
    losses.hazards.extend(foreign.iter().map(|(id, tool)| of_version.foreign_object(id, tool)));
    Ok(losses)
}
