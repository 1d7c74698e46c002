//! Reads stored revisions, and keeps them at hand so that a deleted one can be written again.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Api;
use crate::api::{ObjectId, Result};
use crate::lifecycle::Packed;

/// Larger content is read from the cluster each time it is needed.
const MAX_CACHED_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Revisions(Mutex<HashMap<String, Packed>>);

impl Revisions {
    pub async fn get(&self, api: &Api, digest: &str) -> Result<Packed> {
        if let Some(packed) = self.0.lock().get(Packed::key(digest)) {
            return Ok(packed.clone());
        }
        let packed = Packed::assemble(digest, |id| async move { api.get(&id).await }).await?;
        self.remember(&packed);
        Ok(packed)
    }

    pub fn remember(&self, packed: &Packed) {
        if packed.size() <= MAX_CACHED_BYTES {
            self.0.lock().insert(Packed::key(&packed.digest).into(), packed.clone());
        }
    }

    /// Forgets the revision that `deleted` was a part of, if any.
    pub fn forget(&self, deleted: &ObjectId) {
        Packed::key_in(deleted).map(|key| self.0.lock().remove(key));
    }
}
