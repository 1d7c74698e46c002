//! The passwords that a chart's move would bring in place of ones that it does not write over: those
//! that are gone, and those in a Secret that it stops using.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::chart_objects::{is_supposed, present, written};
use super::chart_passwords::{has_data, is_unset};
use super::proposal::Move;
use crate::api::{Hazard, ObjectId, kind};
use crate::lifecycle::chart::keeping::secrets;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::overwriting::Overwriting;
use crate::lifecycle::{Flow, Snapshot, gather, needs};
use crate::render::chart::hooks::{self, Event};
use crate::render::chart::{data, passwords};
use crate::render::{Object, Part, Rendered};

/// For the Secrets that the chart drops or its pods stop reading. They stay, but open no data then.
pub fn superseding(snapshot: &Snapshot, moving: &Move, before: &Rendered) -> Flow<Vec<Hazard>> {
    let after = &*moving.rendered;
    let [old_reads, new_reads] = [before, after].map(read_by);
    let dropped =
        secrets(&before.objects).filter(|it| it.part != Part::Hook && own(after, &it.id).is_none());
    let unread = &old_reads - &new_reads;
    let left = BTreeSet::from_iter(dropped.map(|it| &it.id).chain(&unread));
    if left.is_empty() || !has_data(moving, before) {
        return Ok(Vec::new());
    }
    let find = |id| Ok((id, present(snapshot, moving, &before.objects, id)?));
    let borrowed = gather(new_reads.iter().filter(|id| own(after, id).is_none()).map(find))?;
    let borrowed = borrowed.iter().filter_map(|(id, live)| Some((*id, &**live.as_ref()?)));
    let all = Vec::from_iter(secrets(&after.objects).map(|it| (&it.id, &it.body)).chain(borrowed));
    let passwords_in = |secret, made_up, others: &[&Value]| {
        passwords::lost((secret, made_up), (&Value::Null, &after.made_up), others)
    };
    let is_made_up = |id, secret| {
        let keys = passwords::made_up((secret, &after.made_up));
        keys.iter().any(|key| own(before, id).is_none_or(|old| is_unset(&old.body, key)))
    };
    let is_newly_read = |id, secret| {
        new_reads.contains(id)
            && !old_reads.contains(id)
            && !passwords_in(secret, &after.made_up, &[]).is_empty()
    };
    let of_version = Hazards { version: moving.revision.version() };
    let found = gather(left.into_iter().map(find))?;
    let hazards = found.iter().filter_map(|(object, live)| {
        let others = all.iter().filter(|(id, _)| id != object);
        let (successor, _) = others.clone().find(|(id, secret)| {
            is_made_up(id, secret) || (unread.contains(object) && is_newly_read(id, secret))
        })?;
        let keys = match live {
            Some(live) => {
                let others = Vec::from_iter(others.map(|(_, secret)| *secret));
                Some(passwords_in(live, &before.made_up, &others))
                    .filter(|keys| !keys.is_empty())?
            }
            // Nothing tells what it had, but the admin may have put that in a Secret of their own.
            None => own(after, successor).map(|_| Vec::new())?,
        };
        let writing = Overwriting { of_version, object, occasion: Value::Null };
        Some(writing.superseded_passwords(&keys, successor))
    });
    Ok(hazards.collect())
}

/// For the passwords that the move writes where someone has deleted the Secret or its key.
pub fn for_missing(snapshot: &Snapshot, moving: &Move, before: &Rendered) -> Flow<Vec<Hazard>> {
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
    let was_used = || before.found_secrets.contains(&new.id) || read_by(before).contains(&new.id);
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

fn own<'a>(rendered: &'a Rendered, id: &ObjectId) -> Option<&'a Object> {
    secrets(&rendered.objects).find(|it| it.id == *id)
}

/// The Secrets that its pods cannot start without.
fn read_by(rendered: &Rendered) -> BTreeSet<ObjectId> {
    let workloads =
        rendered.objects.iter().filter(|it| it.is_of_chart && it.id.is_service_workload());
    workloads.flat_map(needs::required).filter(|id| id.is(kind::SECRET)).collect()
}
