//! Users' own objects, each watched by name for as long as a task reads it. Nothing else of theirs
//! is ever listed, so the cost does not grow with the Secrets in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::AbortHandle;

use super::{Api, Result, Store, Tasks};
use crate::api::ObjectId;
use crate::json::Json;

pub struct Named {
    api: Api,
    tasks: Arc<Tasks>,
    watches: Mutex<HashMap<ObjectId, Watch>>,
}

struct Watch {
    store: Arc<Store<Value>>,
    follower: AbortHandle,
    read_lately: bool,
}

impl Named {
    pub fn new(api: &Api, tasks: &Arc<Tasks>) -> Self {
        Self { api: api.clone(), tasks: tasks.clone(), watches: Mutex::default() }
    }

    /// Reads an object, with only `uid` of its metadata, and wakes the calling task when it changes.
    pub async fn get(&self, id: &ObjectId) -> Result<Option<Arc<Value>>> {
        // Such a name would be read as part of the selector, and no object has it.
        if id.name.is_empty() || id.name.contains([',', '=', '\\', '!']) {
            return Ok(None);
        }
        let resource = self.api.resource(id).await?;
        let start = || {
            let store = Store::new(&format!("named {}", id.kind), &self.tasks, |_, _| true);
            let config = watcher::Config::default().fields(&format!("metadata.name={}", id.name));
            let follower = store.follow(
                &self.api,
                &resource,
                &id.namespace,
                config,
                |mut object: DynamicObject| {
                    object.data.set("/metadata/uid", object.metadata.uid);
                    object.data
                },
            );
            Watch { store, follower, read_lately: true }
        };
        let store = {
            let mut watches = self.watches.lock();
            let watch = watches.entry(id.clone()).or_insert_with(start);
            watch.read_lately = true;
            watch.store.clone()
        };
        store.listed().await?;
        Ok(store.get(&id.namespace, &id.name))
    }

    /// Ends the watches that nobody listens to and nobody has read since the last call.
    pub fn end_unused(&self) {
        self.watches.lock().retain(|id, watch| {
            let heard = self.tasks.is_heard(&watch.store.topic(&id.namespace, &id.name));
            let used = std::mem::take(&mut watch.read_lately) || heard;
            if !used {
                watch.follower.abort();
            }
            used
        });
    }
}
