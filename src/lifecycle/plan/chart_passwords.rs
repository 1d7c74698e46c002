//! The passwords that a chart's move would take from its Secrets, and what undoing it would have to keep.

use serde_json::{Value, json};

use super::foreign::Foreign;
use super::proposal::Move;
use super::values::Losses;
use crate::api::{Hazard, ObjectId, labels};
use crate::json::Json;
use crate::lifecycle::chart::keeping::secrets;
use crate::lifecycle::overwriting::{Overwriting, Remedy};
use crate::lifecycle::{Flow, KeptValues, Revision, Snapshot, Undo, edits};
use crate::render::chart::{data, passwords};
use crate::render::{Object, Part, Rendered};
use crate::wording::some_of;

pub struct Secrets<'a> {
    snapshot: &'a Snapshot<'a>,
    moving: &'a Move,
    before: &'a Rendered,
    foreign: &'a [Foreign],
    has_data: bool,
}

impl<'a> Secrets<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        moving: &'a Move,
        before: &'a Rendered,
        foreign: &'a [Foreign],
    ) -> Self {
        Self { snapshot, moving, before, foreign, has_data: has_data(moving, before) }
    }

    /// For writing `new` over `live`.
    pub fn writing(&self, writing: &Overwriting, live: &Value, new: &Object) -> Flow<Losses> {
        let old = own(self.before, &new.id);
        let side = (&new.body, &self.moving.rendered.made_up);
        let mut lost = self.lost(live, new);
        let mut added = passwords::lost(side, (live, &self.before.made_up), &[]);
        added.retain(|key| is_unset(live, key) && old.is_some_and(|old| is_unset(&old.body, key)));
        if !self.has_data && !edits::keeps_values(live) {
            // A volume may be left of a version or of values that did have data.
            lost.retain(|key| is_unset(&new.body, key));
            if (lost.is_empty() && added.is_empty()) || !self.snapshot.has_volume_beside(&new.id)? {
                (lost, added) = (Vec::new(), Vec::new());
            }
        }
        let hazard = (!lost.is_empty()).then(|| {
            let (made_up, given) = (passwords::made_up(side), passwords::given(side, &lost));
            let is_open = |key: &String| made_up.contains(key) || is_unset(&new.body, key);
            let remedy = match () {
                () if edits::keeps_values(live) && self.moving.rollback => Remedy::NextPlan,
                () if edits::keeps_values(live) && lost.iter().any(is_open) => {
                    Remedy::NotAnnotation
                }
                () if edits::keeps_values(live) => Remedy::Values,
                () if self.moving.rollback => Remedy::Annotation,
                () if lost.iter().all(is_open) => Remedy::Either,
                () => Remedy::Values,
            };
            // Without the uid, whoever reads the plan could test guesses against its id.
            let salt = (!given.is_empty()).then_some(&live["metadata"]["uid"]);
            writing.lost_passwords(&lost, json!([given, salt]), remedy)
        });
        let replaced = old.map(|old| self.replaced(old, live, new)).unwrap_or_default();
        let is_hook = new.part == Part::Hook && old.is_some() && live["data"] != new.body["data"];
        let undo = (is_hook || !added.is_empty() || !replaced.is_empty()).then(|| Undo {
            secret: new.id.clone(),
            added,
            replaced,
        });
        Ok(Losses {
            hazards: Vec::from_iter(hazard),
            undo: Vec::from_iter(undo),
            ..Losses::default()
        })
    }

    /// For an object that is no Secret.
    pub fn in_the_open(&self, writing: &Overwriting, new: &Object) -> Option<Hazard> {
        let made_up = &self.moving.rendered.made_up;
        let old = self.before.objects.iter().find(|old| old.id == new.id && *old != new);
        let old = old.filter(|_| self.has_data && !made_up.is_empty())?;
        let names = passwords::made_up_anew(&old.body, (&new.body, made_up));
        (!names.is_empty()).then(|| writing.lost_passwords(&names, Value::Null, Remedy::Values))
    }

    /// Edited keys stay, and so a password that someone has copied to one is not lost. But taking a
    /// Secret over from another tool writes all of the chart's keys.
    fn lost(&self, live: &Value, new: &Object) -> Vec<String> {
        let is_taken =
            self.foreign.iter().any(|(id, _)| *id == new.id) && !edits::keeps_values(live);
        let mut edited = edits::edited_keys(live);
        edited.retain(|key| !is_taken || new.body["data"][key].is_null());
        let staying = json!({"data": Value::from_iter(edited.iter().map(|key| (*key, live["data"][key].clone())))});
        let after = &self.moving.rendered;
        let others = Vec::from_iter(secrets(&after.objects).map(|it| &it.body).chain([&staying]));
        let mut keys =
            passwords::lost((live, &self.before.made_up), (&new.body, &after.made_up), &others);
        keys.retain(|key| !edited.contains(key.as_str()));
        keys
    }

    /// The values of `live` that `old` does not have: edits, and those of a hook that ran earlier.
    fn replaced(&self, old: &Object, live: &Value, new: &Object) -> KeptValues {
        let is_untouched = self.moving.record.undo().iter().all(|undo| undo.secret != new.id);
        let (mut values, edited) = (KeptValues::default(), edits::edited_keys(live));
        for (key, value) in live["data"].as_object().into_iter().flatten() {
            let next = &new.body["data"][key];
            let counts = match edited.contains(key.as_str()) {
                true => !next.is_null() && next != value,
                false => new.part == Part::Hook && is_untouched,
            };
            if counts && *value != old.body["data"][key] {
                values.set(&new.id, key, value.text(""));
            }
        }
        values
    }
}

/// Whether the chart has data on either side of the move.
pub fn has_data(moving: &Move, before: &Rendered) -> bool {
    [before, &moving.rendered].iter().any(|it| data::has_locked(&it.objects))
}

pub fn own<'a>(rendered: &'a Rendered, secret: &ObjectId) -> Option<&'a Object> {
    secrets(&rendered.objects).find(|it| it.id == *secret)
}

pub fn is_unset(secret: &Value, key: &str) -> bool {
    secret["data"][key].text("").is_empty()
}

/// A plan's warning that its Secrets are not as the chart renders them.
pub fn kept(revision: &Revision) -> Option<String> {
    let values = &revision.kept_values;
    let keys = some_of(values.iter().map(|it| format!("{} of {}", it.key, it.secret)), 5);
    (!values.is_empty()).then(|| {
        format!(
            "In place of the chart's, these keys keep a password that is in use, through {}, a \
             repair or a rollback: {keys}.",
            labels::KEEP_VALUES
        )
    })
}
