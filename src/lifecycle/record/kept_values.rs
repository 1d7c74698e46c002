//! The values in which a chart's Secrets differ from its rendering on purpose. This is a stored format.

use serde::{Deserialize, Serialize};

use crate::api::ObjectId;
use crate::json::Json;
use crate::render::Object;

/// A record has several revisions, and has to fit in one Secret.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptValue {
    pub secret: ObjectId,
    pub key: String,
    /// In base64.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptValues(Vec<KeptValue>);

impl KeptValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &KeptValue> {
        self.0.iter()
    }

    /// Leaves it out if there is no room.
    pub fn set(&mut self, secret: &ObjectId, key: &str, value: &str) {
        let is_it = |it: &KeptValue| it.secret == *secret && it.key == key;
        let size = |key: &str, value: &str| key.len() + value.len() + secret.name.len();
        let others = self.iter().filter(|it| !is_it(it)).map(|it| size(&it.key, &it.value));
        if others.sum::<usize>() + size(key, value) > MAX_BYTES {
            return;
        }
        let new = KeptValue { secret: secret.clone(), key: key.into(), value: value.into() };
        match self.0.iter_mut().find(|it| is_it(it)) {
            Some(known) => *known = new,
            None => self.0.push(new),
        }
    }

    pub fn concern(&self, id: &ObjectId) -> bool {
        self.iter().any(|it| it.secret == *id)
    }

    pub fn put_on(&self, object: &mut Object) {
        for KeptValue { key, value, .. } in self.iter().filter(|it| it.secret == object.id) {
            object.body.map_mut("/data").insert(key.clone(), value.as_str().into());
        }
    }
}

/// What giving a move up has to do for one Secret, besides writing the earlier revision's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    pub secret: ObjectId,
    /// The keys with a password that the move adds, and that may lock data from then on.
    pub added: Vec<String>,
    /// What the move writes over, and the earlier revision does not have.
    pub replaced: KeptValues,
}
