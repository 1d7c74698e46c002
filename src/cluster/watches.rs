//! The watches that keep a [`Picture`] up to date.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::pacing::paced;
use super::picture::Continuity;
use super::{Api, Picture};
use crate::api::{ErrorKind, ObjectId, Result, kind, optional};
use crate::json::Json;
use crate::lifecycle::{Feed, OWN_KINDS, Sight, Summary, Update};

const LIST_TIMEOUT: Duration = Duration::from_secs(120);
const PROBE: Duration = Duration::from_secs(10);

pub struct Watches {
    api: Api,
    picture: Arc<Picture>,
    running: Mutex<HashMap<Feed, Arc<Watch>>>,
}

impl Watches {
    /// Returns once each has listed what is there.
    pub async fn start(api: &Api, picture: &Arc<Picture>) -> Result<Self> {
        await_crds(api).await?;
        let watches =
            Self { api: api.clone(), picture: picture.clone(), running: Mutex::default() };
        futures::future::try_join_all(Feed::initial().map(|feed| watches.follow(feed))).await?;
        Ok(watches)
    }

    pub async fn follow(&self, feed: Feed) -> Result<()> {
        let collection = feed.collection();
        let resource = self.api.resource(&collection).await?;
        let start = || {
            // CSVs and CRDs are large, so a long page would be the process's peak of memory.
            let page = match feed.reads_only_metadata() {
                true => 100,
                false if collection.is_service_workload() || feed == Feed::Records => 50,
                false => 20,
            };
            let mut config = watcher::Config::default().page_size(page);
            config.label_selector = Some(feed.selector().to_string()).filter(|it| !it.is_empty());
            let (picture, own) = (self.picture.clone(), feed.clone());
            let take_in =
                move |update| picture.change(|view, changes| view.take_in(&own, update, changes));
            let may_end = Feed::initial().all(|initial| initial != feed);
            let source = (&self.api, &resource, &collection, &*self.picture, may_end);
            Arc::new(if feed.reads_whole() {
                Watch::start(source, config, move |update| take_in(update.map(whole)))
            } else if feed.reads_only_metadata() {
                Watch::start(source, config, move |update| take_in(update.map(Seen::<true>::sight)))
            } else {
                Watch::start(source, config, move |update| {
                    take_in(update.map(Seen::<false>::sight))
                })
            })
        };
        let watch = {
            let mut running = self.running.lock();
            running.retain(|_, watch| *watch.listed.borrow() != Progress::Unserved);
            running.entry(feed.clone()).or_insert_with(start).clone()
        };
        watch.listed().await
    }
}

/// Looks out for a restore of etcd, after which a watch would wait in silence for a version that
/// lies in the future. Those are soon reached again, so any outage counts as one.
pub async fn watch_for_restores(api: &Api, picture: &Picture) {
    let Continuity { was_away, relist } = &*picture.continuity;
    loop {
        tokio::time::sleep(if was_away.load(Relaxed) { PROBE / 5 } else { PROBE }).await;
        let (known, probe) = (picture.view().newest_version(), kind::OLM_CONFIG.id("", ""));
        let list = api.list(&probe, ["", ""], 1, None).await;
        let present =
            list.ok().and_then(|it| it.text("/metadata/resourceVersion").parse::<u64>().ok());
        let has_lapsed = was_away.swap(present.is_none(), Relaxed);
        if present.is_some_and(|present| has_lapsed || present < known) {
            tracing::info!("listing everything again, as the cluster may have been restored");
            relist.notify_waiters();
        }
    }
}

/// The controller's pod may start before the CRDs of the same `kubectl apply` are served.
async fn await_crds(api: &Api) -> Result<()> {
    for kind in OWN_KINDS.into_iter().chain([kind::OPERATOR]) {
        while optional(api.resource(&kind.id("", "")).await)?.is_none() {
            tracing::warn!(
                "kind {} is not served; apply the output of `keelson manifests`",
                kind.1
            );
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
    Ok(())
}

fn whole(DynamicObject { metadata, mut data, .. }: DynamicObject) -> Sight {
    data.set("/metadata", json!(metadata));
    Sight::Whole(data)
}

/// Of a watch's first list.
#[derive(Clone, PartialEq)]
enum Progress {
    Listing,
    Listed,
    Refused(String),
    /// The watch has ended, as the cluster no longer serves its kind.
    Unserved,
}

/// It ends when it is dropped.
pub(super) struct Watch {
    kind: String,
    listed: watch::Receiver<Progress>,
    follower: AbortHandle,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl Watch {
    /// Unless it `may_end`, it waits for a kind that is not served to come back.
    pub fn start<W>(
        (api, resource, collection, picture, may_end): (
            &Api,
            &ApiResource,
            &ObjectId,
            &Picture,
            bool,
        ),
        config: watcher::Config,
        mut take_in: impl FnMut(Update<W>) + Send + 'static,
    ) -> Self
    where
        W: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        W: Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let source = match collection.namespace.as_str() {
            "" => kube::Api::<W>::all_with(api.client(), resource),
            namespace => kube::Api::namespaced_with(api.client(), namespace, resource),
        };
        let ((progress, listed), kind) = (watch::channel(Progress::Listing), resource.kind.clone());
        let continuity = picture.continuity.clone();
        let follow = async move {
            let start = || paced(watcher::watcher(source.clone(), config.clone())).boxed();
            let mut events = start();
            loop {
                let event = tokio::select! {
                    Some(event) = events.next() => event,
                    () = continuity.relist.notified() => {
                        events = start();
                        continue;
                    }
                };
                match event {
                    Ok(Event::Init) => take_in(Update::Listing),
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        take_in(Update::Seen(object))
                    }
                    Ok(Event::Delete(object)) => take_in(Update::Gone(object)),
                    Ok(Event::InitDone) => {
                        take_in(Update::Listed);
                        progress.send_modify(|listed| *listed = Progress::Listed);
                    }
                    // Whoever needs the kind once it is back starts another watch.
                    Err(error) if may_end && status_of(&error) == Some(404) => {
                        // At once, so that nobody takes this watch for a running one.
                        return progress.send_modify(|listed| {
                            *listed = Progress::Unserved;
                            take_in(Update::Unserved);
                        });
                    }
                    Err(error) => {
                        tracing::warn!(kind, %error, "watch failed; trying again");
                        let is_away = matches!(
                            error,
                            watcher::Error::WatchStartFailed(kube::Error::Service(_))
                        );
                        continuity.was_away.fetch_or(is_away, Relaxed);
                        let is_hopeless = matches!(status_of(&error), Some(401 | 403 | 404));
                        if is_hopeless && *progress.borrow() != Progress::Listed {
                            progress.send_modify(|listed| {
                                *listed = Progress::Refused(error.to_string())
                            });
                        }
                    }
                }
            }
        };
        Self { kind: resource.kind.clone(), listed, follower: tokio::spawn(follow).abort_handle() }
    }

    pub async fn listed(&self) -> Result<()> {
        let mut listed = self.listed.clone();
        let settled =
            tokio::time::timeout(LIST_TIMEOUT, listed.wait_for(|it| *it != Progress::Listing))
                .await;
        let (kind, cause) = match settled.ok().and_then(Result::ok).as_deref() {
            Some(Progress::Listed) => return Ok(()),
            Some(Progress::Unserved) => (ErrorKind::NotFound, "it is not served".into()),
            Some(Progress::Refused(why)) => (ErrorKind::Unavailable, why.clone()),
            _ => (ErrorKind::Unavailable, "the API server did not answer in time".into()),
        };
        Err(kind.because(format!("cannot watch kind {}: {cause}", self.kind)))
    }
}

fn status_of(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

#[derive(Clone, Debug, Deserialize)]
struct Seen<const METADATA_ONLY: bool>(Summary);

impl<const METADATA_ONLY: bool> Seen<METADATA_ONLY> {
    fn sight(self) -> Sight {
        Sight::Summary(Box::new(self.0))
    }
}

impl<const METADATA_ONLY: bool> Resource for Seen<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn metadata_api() -> bool {
        METADATA_ONLY
    }
    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}
