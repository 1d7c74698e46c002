//! The passwords that a chart's move would stop using in favour of others. They stay in their Secret,
//! but open no data from there.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::chart_objects::present;
use super::chart_passwords::{has_data, is_unset, own};
use super::proposal::Move;
use crate::api::{Hazard, ObjectId, kind};
use crate::json::Json;
use crate::lifecycle::chart::keeping::secrets;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::overwriting::Overwriting;
use crate::lifecycle::{Flow, Snapshot, edits, gather, needs};
use crate::render::chart::{MadeUp, passwords};
use crate::render::{Part, Rendered};

/// The Secrets that a chart's pods cannot start without, each with the key that they read, if only one.
pub struct Reads(BTreeSet<(ObjectId, Option<String>)>);

impl Reads {
    pub fn of(rendered: &Rendered) -> Self {
        let workloads =
            rendered.objects.iter().filter(|it| it.is_of_chart && it.id.is_service_workload());
        Self(
            workloads
                .flat_map(needs::required_keys)
                .filter(|(id, _)| id.is(kind::SECRET))
                .collect(),
        )
    }

    pub fn concern(&self, secret: &ObjectId) -> bool {
        self.secrets().any(|id| id == secret)
    }

    fn secrets(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.iter().map(|(id, _)| id)
    }

    fn cover(&self, secret: &ObjectId, key: Option<&String>) -> bool {
        self.0.iter().any(|(id, read)| id == secret && (read.is_none() || read.as_ref() == key))
    }

    fn without(&self, others: &Self) -> Self {
        Self(self.0.iter().filter(|(id, key)| !others.cover(id, key.as_ref())).cloned().collect())
    }

    /// What they read of `body`, or all of it if they read none.
    fn part_of(&self, secret: &ObjectId, body: &Value) -> Value {
        let mut part = body.clone();
        part.map_mut("/data")
            .retain(|key, _| !self.concern(secret) || self.cover(secret, Some(key)));
        part
    }
}

/// A Secret as the chart would find it after the move.
struct Successor<'a> {
    id: &'a ObjectId,
    /// What is read of it.
    body: Value,
    has_made_up: bool,
    /// The pods start to read a password from it, or may do so once it exists.
    is_newly_read: bool,
}

pub fn hazards(snapshot: &Snapshot, moving: &Move, before: &Rendered) -> Flow<Vec<Hazard>> {
    let after = &*moving.rendered;
    let reads = [before, after].map(Reads::of);
    let unread = reads[0].without(&reads[1]);
    let is_dropped = |id: &ObjectId| {
        own(after, id).is_none() && own(before, id).is_some_and(|it| it.part != Part::Hook)
    };
    let dropped = secrets(&before.objects).map(|it| &it.id).filter(|id| is_dropped(id));
    let left = BTreeSet::from_iter(dropped.chain(unread.secrets()));
    if left.is_empty() || !has_data(moving, before) {
        return Ok(Vec::new());
    }
    let all = successors(snapshot, moving, before, &reads)?;
    let found =
        left.into_iter().map(|id| Ok((id, present(snapshot, moving, &before.objects, id)?)));
    let hazards = gather(found)?.into_iter().filter_map(|(object, live)| {
        let in_use = all.iter().filter(|it| it.id != object || reads[1].concern(object));
        let is_heir = |it: &&Successor| {
            (it.has_made_up && it.id != object) || (it.is_newly_read && unread.concern(object))
        };
        let (heirs, in_use) = (
            Vec::from_iter(in_use.clone().filter(is_heir)),
            Vec::from_iter(in_use.map(|it| &it.body)),
        );
        let of_version = Hazards { version: moving.revision.version() };
        let writing = Overwriting { of_version, object, occasion: Value::Null };
        let Some(live) = live else {
            // Nothing tells what it had, but the admin may have put that in a Secret of their own.
            let heir = heirs.iter().find(|it| own(after, it.id).is_some())?;
            return Some(writing.superseded_passwords(&[], heir.id, Value::Null));
        };
        let old =
            if is_dropped(object) { Value::clone(&live) } else { unread.part_of(object, &live) };
        let lost_to = |heir: &&Successor| {
            passwords::lost((&old, &before.made_up), (&heir.body, &after.made_up), &in_use)
        };
        let mut keys = BTreeSet::from_iter(heirs.iter().flat_map(lost_to));
        keys.retain(|key| heirs.iter().all(|it| it.body["data"][key] != old["data"][key]));
        // Dropping a key from a Secret that stays is a hazard of its own.
        keys.retain(|key| own(after, object).is_none_or(|new| !is_unset(&new.body, key)));
        let heir = heirs.first().filter(|_| !keys.is_empty())?;
        let given = passwords::given(
            (&heir.body, &after.made_up),
            &passwords_in(&heir.body, &after.made_up),
        );
        // Without the uid, whoever reads the plan could test guesses against its id.
        let salt = (!given.is_empty()).then_some(&live["metadata"]["uid"]);
        Some(writing.superseded_passwords(&Vec::from_iter(keys), heir.id, json!([given, salt])))
    });
    Ok(hazards.collect())
}

/// The chart's Secrets after the move, and the others that its pods then read.
fn successors<'a>(
    snapshot: &Snapshot,
    moving: &'a Move,
    before: &Rendered,
    [old_reads, reads]: &'a [Reads; 2],
) -> Flow<Vec<Successor<'a>>> {
    let (after, new_reads) = (&*moving.rendered, reads.without(old_reads));
    let ids = BTreeSet::from_iter(secrets(&after.objects).map(|it| &it.id).chain(reads.secrets()));
    gather(ids.into_iter().map(|id| {
        let (new, live) = (own(after, id), present(snapshot, moving, &before.objects, id)?);
        let mut body = new.map(|it| &it.body).or(live.as_deref()).cloned().unwrap_or(json!({}));
        for edit in live.iter().flat_map(|live| edits::edited(live)) {
            body.map_mut("/data").insert(edit.key.into(), edit.value.clone());
        }
        let made_up = passwords::made_up((&body, &after.made_up));
        let has_made_up =
            made_up.iter().any(|key| own(before, id).is_none_or(|old| is_unset(&old.body, key)));
        let part = new_reads.part_of(id, &body);
        let is_to_come = new.is_none() && part["data"].as_object().is_none_or(|it| it.is_empty());
        let is_newly_read = new_reads.concern(id)
            && (is_to_come || !passwords_in(&part, &after.made_up).is_empty());
        Ok(Successor { id, body: reads.part_of(id, &body), has_made_up, is_newly_read })
    }))
}

fn passwords_in(secret: &Value, made_up: &MadeUp) -> Vec<String> {
    passwords::lost((secret, made_up), (&Value::Null, made_up), &[])
}
