//! The hazards of writing one of a chart's objects. An id has a digest of what would be lost, so that
//! accepting it accepts no other loss to that object.

use std::ops::Range;

use serde_json::{Value, json};

use super::hazards::{Hazards, keys_named, short_name};
use crate::api::{Hazard, HazardKind, ObjectId, labels};
use crate::digest;
use crate::wording::some_of;

/// What would keep a password.
pub enum Remedy {
    Values,
    Annotation,
    Either,
    /// The Secret has it already.
    NotAnnotation,
    /// Likewise for a rollback, whose values are given.
    NextPlan,
}

pub struct Overwriting<'a> {
    pub of_version: Hazards<'a>,
    pub object: &'a ObjectId,
    /// Goes into the digest too.
    pub occasion: Value,
}

impl Overwriting<'_> {
    fn hazard(&self, extent: Value, message: String) -> Hazard {
        let extent = digest::short(json!([extent, self.occasion]).to_string());
        let part = format!("{}/{extent:.6}", short_name(self.object));
        self.of_version.hazard(HazardKind::DataLoss, &part, message)
    }

    pub fn dropped_pods(&self, numbers: &[Range<i64>]) -> Hazard {
        let pods = numbers.iter().map(|it| it.end.abs_diff(it.start)).fold(0, u64::saturating_add);
        let message = format!(
            "{} would lose {pods} of its pods, and its retention policy deletes their \
             PersistentVolumeClaims. To keep those, set whenScaled to Retain in the chart's values \
             or with spec.config.patches.",
            self.object
        );
        self.hazard(json!(numbers), message)
    }

    pub fn undone_edit(&self, fields: &[String]) -> Hazard {
        let message = format!(
            "Someone has set {} in {}, and the chart would write other values over that. Put the \
             present ones in the chart's values.",
            some_of(fields, 5),
            self.object
        );
        self.hazard(json!(fields), message)
    }

    /// `successors` tells one replacement from another.
    pub fn lost_passwords(&self, keys: &[String], successors: Value, remedy: Remedy) -> Hazard {
        let (give, keep) = ("Give that in the chart's values", labels::KEEP_VALUES);
        let cannot = format!(
            "{keep} cannot keep it, as its place is in doubt or the chart uses it elsewhere too"
        );
        let remedy = match remedy {
            Remedy::Values => give.into(),
            Remedy::Annotation => format!("To keep it, annotate the Secret with {keep}=true"),
            Remedy::Either => format!("{give}, or annotate the Secret with {keep}=true"),
            Remedy::NotAnnotation => format!("{cannot}. {give}"),
            Remedy::NextPlan => format!(
                "{cannot}. A rollback has its version's earlier values, and the plan after it brings yours"
            ),
        };
        let message = format!(
            "The chart would replace or drop a password in {} of {}, and its data may open only with \
             the present one. {remedy}.",
            keys_named(keys),
            self.object,
        );
        self.hazard(json!([keys, successors]), message)
    }

    pub fn missing_passwords(&self, keys: &[String]) -> Hazard {
        let message = format!(
            "The password in {} of {} is gone, and the chart would write another. Its data may open \
             only with the earlier one. Restore it, or give it in the chart's values.",
            keys_named(keys),
            self.object,
        );
        self.hazard(json!(["missing", keys]), message)
    }

    /// There are no `keys` if the Secret is gone. `given` tells one replacement from another.
    pub fn superseded_passwords(
        &self,
        keys: &[String],
        successor: &ObjectId,
        given: Value,
    ) -> Hazard {
        let place = match keys {
            [] => format!("that was in {}", self.object),
            _ => format!("in {} of {}", keys_named(keys), self.object),
        };
        let new_place = match successor == self.object {
            true => "the key that takes its place".into(),
            false => successor.to_string(),
        };
        let message = format!(
            "The chart would stop using the password {place}, and its data may open only with that. \
             Put it in {new_place} too, or give it in the chart's values."
        );
        self.hazard(json!([keys, successor.name, given]), message)
    }
}
