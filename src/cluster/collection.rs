//! Lists and watches for a caller that keeps its own place in a collection.
//!
//! kube's watcher always starts with a list, so it cannot go on where another process left off.

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Resource;
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use kube::core::Request;
use serde_json::Value;

use super::Api;
use super::api::{failed, within_time};
use crate::api::{ErrorKind, ObjectId, Result};

/// The objects of one kind that match two selectors, either of which may be empty.
#[derive(Clone, Debug)]
pub struct Collection {
    pub id: ObjectId,
    pub labels: String,
    pub fields: String,
}

pub enum Update {
    Present(Value),
    Deleted(Value),
    /// Nothing has happened up to this resource version.
    Bookmark(String),
}

impl Collection {
    /// The objects that `name` stands for, as kubectl reads it: `deploy`, `Deployment`,
    /// `deployments.apps` or `deployments.v1.apps`. `namespace` is ignored for a cluster-scoped kind.
    pub async fn named(api: &Api, name: &str, namespace: &str) -> Result<Self> {
        let lowercase = name.trim().to_lowercase();
        let (word, suffix) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
        let groups = within_time("discover the APIs", api.client().list_api_groups()).await?;
        // The server gives groups, and their versions, in the order of preference.
        let versions = groups.groups.into_iter().flat_map(|group| group.versions);
        let mut outage = None;
        for api_version in ["v1".into()].into_iter().chain(versions.map(|it| it.group_version)) {
            let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
            if !["", group, format!("{version}.{group}").trim_end_matches('.')].contains(&suffix) {
                continue;
            }
            let served = api.discover(&api_version).await.unwrap_or_else(|error| {
                outage = Some(error);
                Vec::new()
            });
            let found = served.into_iter().find(|it| {
                let mut names =
                    [&it.name, &it.kind].into_iter().chain(it.short_names.iter().flatten());
                names.any(|name| name.eq_ignore_ascii_case(word))
            });
            if let Some(found) = found {
                let namespace = if found.namespaced { namespace } else { "" }.into();
                let id = ObjectId { api_version, kind: found.kind, namespace, name: String::new() };
                return Ok(Self::all(id));
            }
        }
        let doubt =
            outage.map(|error| format!(", unless this hides it: {error}")).unwrap_or_default();
        let message =
            format!("the cluster has no resource {name:?} (see `kubectl api-resources`){doubt}");
        Err(ErrorKind::NotFound.because(message))
    }

    pub fn all(id: ObjectId) -> Self {
        Self { id, labels: String::new(), fields: String::new() }
    }

    /// One page as the server gives it, but with each item's `apiVersion` and `kind`.
    pub async fn page(&self, api: &Api, limit: u32, token: Option<String>) -> Result<Value> {
        api.list(&self.id, [&self.labels, &self.fields], limit, token).await
    }

    /// What changes after `version`, for some minutes. A version that is too old fails with 410.
    pub async fn watch(
        &self,
        api: &Api,
        version: &str,
    ) -> Result<BoxStream<'static, Result<Update>>> {
        let what = format!("watch {}", self.id.to_string().trim_end_matches([' ', '/']));
        let namespace = Some(self.id.namespace.as_str()).filter(|name| !name.is_empty());
        let path = DynamicObject::url_path(&api.resource(&self.id).await?, namespace);
        let params = WatchParams::default().labels(&self.labels).fields(&self.fields);
        let request = Request::new(path).watch(&params, version);
        let request = request.map_err(|error| failed(&what, kube::Error::BuildRequest(error)))?;
        let events = within_time(&what, api.client().request_events::<Value>(request)).await?;
        let updates = events.map(move |event| match event {
            Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                Ok(Update::Present(object))
            }
            Ok(WatchEvent::Deleted(object)) => Ok(Update::Deleted(object)),
            Ok(WatchEvent::Bookmark(mark)) => Ok(Update::Bookmark(mark.metadata.resource_version)),
            Ok(WatchEvent::Error(status)) => Err(failed(&what, kube::Error::Api(status))),
            Err(error) => Err(failed(&what, error)),
        });
        Ok(updates.boxed())
    }
}
