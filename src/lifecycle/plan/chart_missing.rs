//! The passwords that a chart's move would write where someone has deleted the ones that were there.

use std::sync::Arc;

use serde_json::Value;

use super::chart_objects::{is_supposed, present, written};
use super::chart_passwords::{has_data, is_unset, own};
use super::chart_switching::Reads;
use super::proposal::Move;
use crate::api::Hazard;
use crate::lifecycle::chart::keeping::secrets;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::overwriting::Overwriting;
use crate::lifecycle::{Flow, Snapshot, gather};
use crate::render::chart::hooks::{self, Event};
use crate::render::chart::{data, passwords};
use crate::render::{Object, Part, Rendered};

pub fn hazards(snapshot: &Snapshot, moving: &Move, before: &Rendered) -> Flow<Vec<Hazard>> {
    if !has_data(moving, before) || is_supposed(snapshot, moving) {
        return Ok(Vec::new());
    }
    let found = gather(secrets(written(moving)).map(|new| {
        let live = snapshot.object(&new.id)?.map_or(&Value::Null, |live| live);
        let keys = missing_keys(moving, before, live, new);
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

/// `live` may be null. An install cannot know whether there was a password, and takes that for granted.
fn missing_keys(moving: &Move, before: &Rendered, live: &Value, new: &Object) -> Vec<String> {
    let side = (&new.body, &moving.rendered.made_up);
    // Any other hook may never have run.
    let was_written = |old: &&Object| {
        old.part != Part::Hook
            || hooks::events(&old.body).any(|it| Event::around(false, false).contains(&it))
    };
    let was_used = || before.found_secrets.contains(&new.id) || Reads::of(before).concern(&new.id);
    let mut keys = match own(before, &new.id).filter(was_written) {
        Some(old) => passwords::lost((&old.body, &before.made_up), side, &[]),
        None if live.is_null() && (moving.from().is_none() || was_used()) => {
            passwords::made_up(side)
        }
        None => Vec::new(),
    };
    keys.retain(|key| is_unset(live, key) && !is_unset(&new.body, key));
    keys
}

/// Some of the chart's data that is there before its install.
fn earlier_data(snapshot: &Snapshot, moving: &Move) -> Flow<Option<Arc<Value>>> {
    let traces = written(moving).flat_map(data::traces);
    Ok(gather(traces.map(|id| present(snapshot, moving, &[], &id)))?.into_iter().flatten().next())
}
