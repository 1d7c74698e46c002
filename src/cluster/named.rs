//! Users' own objects, each watched by name for as long as a task waits on it. Nothing else of
//! theirs is ever listed, so the cost does not grow with the Secrets in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde_json::Value;

use super::watches::Watch;
use super::{Api, Picture};
use crate::api::{ObjectId, Result};
use crate::json::Json;
use crate::lifecycle::{Topic, Update};

pub struct Named {
    api: Api,
    picture: Arc<Picture>,
    /// Each with whether it has been asked for lately.
    watches: Mutex<HashMap<ObjectId, (Arc<NamedWatch>, bool)>>,
}

pub struct NamedWatch {
    watch: Watch,
    object: Arc<Mutex<Option<Arc<Value>>>>,
}

impl NamedWatch {
    /// With only `uid` of its metadata.
    pub fn object(&self) -> Option<Arc<Value>> {
        self.object.lock().clone()
    }
}

impl Named {
    pub fn new(api: &Api, picture: &Arc<Picture>) -> Self {
        Self { api: api.clone(), picture: picture.clone(), watches: Mutex::default() }
    }

    /// Changes are announced for as long as the watch is held, or a task waits for them. There is
    /// none for a name that no object can have.
    pub async fn watch(&self, id: &ObjectId) -> Result<Option<Arc<NamedWatch>>> {
        // Such a name would be read as part of the selector.
        if id.name.is_empty() || id.name.contains([',', '=', '\\', '!']) {
            return Ok(None);
        }
        let resource = self.api.resource(id).await?;
        let start = || {
            let (object, picture, topic) =
                (Arc::<Mutex<_>>::default(), self.picture.clone(), Topic::object(id));
            let (known, mut latest, mut is_listing, mut was_listed) =
                (object.clone(), None, true, false);
            let take_in = move |update: Update<DynamicObject>| {
                match update {
                    Update::Listing => (latest, is_listing) = (None, true),
                    Update::Listed => is_listing = false,
                    Update::Seen(DynamicObject { metadata, mut data, .. }) => {
                        data.set("/metadata/uid", metadata.uid);
                        latest = Some(Arc::new(data));
                    }
                    _ => latest = None,
                }
                if !is_listing {
                    let has_changed =
                        std::mem::replace(&mut *known.lock(), latest.clone()) != latest;
                    if std::mem::replace(&mut was_listed, true) && has_changed {
                        picture.change(|_, changes| changes.topics.push(topic));
                    }
                }
            };
            let config = watcher::Config::default().fields(&format!("metadata.name={}", id.name));
            let watch =
                Watch::start((&self.api, &resource, id, &self.picture, false), config, take_in);
            (Arc::new(NamedWatch { watch, object }), true)
        };
        let named = {
            let mut watches = self.watches.lock();
            let (named, is_recent) = watches.entry(id.clone()).or_insert_with(start);
            *is_recent = true;
            named.clone()
        };
        named.watch.listed().await.map(|()| Some(named))
    }

    /// Ends the watches that nobody holds or waits on, nor has asked for since the last call.
    pub fn end_unused(&self) {
        self.watches.lock().retain(|id, (named, is_recent)| {
            std::mem::take(is_recent)
                || Arc::strong_count(named) > 1
                || self.picture.with(|_, queue, _| queue.is_heard(Topic::object(id)))
        });
    }
}
