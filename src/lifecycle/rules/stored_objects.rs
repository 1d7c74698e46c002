//! The objects of a CRD: where they are listed, and what a purge finds of them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::ObjectId;
use crate::json::Json;
use crate::wording::some_of;

pub const NAMED_OBJECTS: usize = 3;

/// The namespaces whose objects an install's status may name. Whoever can read it learns no more of
/// the rest than their number. The empty name stands for cluster-scoped objects.
#[derive(Clone, Default, PartialEq)]
pub enum Reach {
    #[default]
    All,
    Only(BTreeSet<String>),
}

impl Reach {
    pub fn includes(&self, object: &Value) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(object.text("/metadata/namespace")),
        }
    }
}

/// The collection of `crd`'s objects at `version`.
pub fn at_version(crd: &Value, version: &str) -> ObjectId {
    ObjectId {
        api_version: format!("{}/{version}", crd.text("/spec/group")),
        kind: crd.text("/spec/names/kind").into(),
        namespace: String::new(),
        name: String::new(),
    }
}

/// The collection of `crd`'s objects at a version that is served, if possible with no conversion.
pub fn served(crd: &Value) -> Option<ObjectId> {
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    let best = served.max_by_key(|version| version["storage"] == true)?;
    Some(at_version(crd, best.text("/name")))
}

/// The second in which `object` was created, unless it is being deleted already.
pub fn deletable_since(object: &Value) -> Option<i64> {
    object.at("/metadata/deletionTimestamp").is_null().then(|| created(object))
}

fn created(object: &Value) -> i64 {
    let time = object.text("/metadata/creationTimestamp").parse::<jiff::Timestamp>();
    time.map_or(i64::MAX, |time| time.as_second())
}

/// A count of a collection, in bounded memory.
#[derive(Clone, Default)]
pub struct Census {
    pub total: usize,
    /// The seconds in which the newest was created, and the oldest that is not being deleted.
    pub newest: i64,
    pub oldest_left: Option<i64>,
    pub examples: Vec<String>,
}

impl Census {
    pub fn add(&mut self, object: &Value, reach: &Reach) {
        self.total += 1;
        self.newest = self.newest.max(created(object));
        self.oldest_left = self.oldest_left.into_iter().chain(deletable_since(object)).min();
        if self.examples.len() < NAMED_OBJECTS && reach.includes(object) {
            let (id, finalizers) = (ObjectId::of(object), object.items("/metadata/finalizers"));
            let holders = some_of(finalizers.iter().map(|name| name.text("")), 3);
            self.examples.push(match finalizers.is_empty() || deletable_since(object).is_some() {
                true => id.to_string(),
                false => format!("{id}, held by finalizer {holders}"),
            });
        }
    }
}
