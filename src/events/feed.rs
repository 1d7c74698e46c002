//! Follows one collection: lists it, watches it, and lists it again when the watch has expired.

use std::time::Duration;

use futures::TryStreamExt;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::Note;
use crate::api::{Error, ErrorKind, Result, kind};
use crate::backoff;
use crate::cluster::{Api, Collection, Update};
use crate::json::Json;

const PAGE_SIZE: u32 = 100;
/// Keeps a proxy that closes every watch at once from being asked without pause.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Subscriptions,
    Plans,
    Repairs,
    Objects,
}

#[derive(Clone, Debug)]
pub struct Feed {
    pub role: Role,
    pub collection: Collection,
}

impl Feed {
    /// An empty `namespace` stands for all.
    pub fn lifecycle(namespace: &str) -> [Self; 3] {
        let all = |kind: kind::Kind| Collection::all(kind.id(namespace, ""));
        let fields = "reason=DriftRepaired,source=keelson".into();
        [
            Self { role: Role::Subscriptions, collection: all(kind::SUBSCRIPTION) },
            Self { role: Role::Plans, collection: all(kind::INSTALL_PLAN) },
            Self { role: Role::Repairs, collection: Collection { fields, ..all(kind::EVENT) } },
        ]
    }

    pub fn objects(collection: Collection) -> Self {
        Self { role: Role::Objects, collection }
    }

    /// Its name in a checkpoint. The API's version is no part of it, as that moves with upgrades.
    pub fn name(&self) -> String {
        let Collection { id, labels, .. } = &self.collection;
        let purpose = if self.role == Role::Objects { "objects" } else { "lifecycle" };
        let kind = format!("{}.{}", id.kind, id.group_and_version().0);
        let namespace = if id.namespace.is_empty() { "*" } else { &id.namespace };
        format!("{purpose} {} {namespace} {labels}", kind.trim_end_matches('.')).trim_end().into()
    }
}

/// What a feed has found, in order.
pub enum Progress {
    /// Every object follows, and then [`Progress::Listed`], unless the list has to start again.
    Listing,
    Present(Value),
    Deleted(Value),
    Listed,
    /// All up to this resource version has been handed over.
    Reached(String),
    /// The first watch is open.
    Watching,
    Failed(Error),
}

pub struct Follower {
    pub api: Api,
    pub feed: Feed,
    /// Marks its reports.
    pub index: usize,
    pub reports: mpsc::Sender<(usize, Progress)>,
    pub resource_version: Option<String>,
    pub note: Note,
}

impl Follower {
    pub async fn list_once(mut self) {
        let mut outcome = self.list().await;
        while outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Expired) {
            outcome = self.list().await;
        }
        if let Err(error) = outcome {
            self.hand_over(Progress::Failed(error)).await;
        }
    }

    /// A fault before the first watch is likely one of the set-up, and ends the stream. Later ones
    /// are waited out: an API server that is starting even refuses those who have the right.
    pub async fn follow(mut self) {
        let (mut has_watched, mut failures) = (false, 0);
        loop {
            let started = Instant::now();
            let outcome = match self.resource_version.clone() {
                None => self.list().await,
                Some(version) => {
                    let outcome = self.watch(&version, &mut has_watched).await;
                    if self.resource_version != Some(version) {
                        failures = 0;
                    }
                    if outcome.is_ok() {
                        sleep_until(started + SHORTEST_WATCH).await;
                    }
                    outcome
                }
            };
            let Err(error) = outcome else { continue };
            let pause = backoff::pause(failures);
            if error.kind == ErrorKind::Expired {
                self.resource_version = None;
                let kind = &self.feed.collection.id.kind;
                let text = format!("The watch on {kind} has expired; comparing with a new list.");
                (self.note)(&text);
            } else if has_watched {
                (self.note)(&format!("{error}; trying again in {pause:.1?}"));
            } else {
                return self.hand_over(Progress::Failed(error)).await;
            }
            failures = failures.saturating_add(1);
            sleep(pause).await;
        }
    }

    async fn list(&mut self) -> Result<()> {
        self.hand_over(Progress::Listing).await;
        let mut token = None;
        loop {
            let mut page = self.feed.collection.page(&self.api, PAGE_SIZE, token).await?;
            for object in std::mem::take(page.list_mut("/items")) {
                self.hand_over(Progress::Present(object)).await;
            }
            token = Some(page.text("/metadata/continue").to_owned()).filter(|it| !it.is_empty());
            if token.is_none() {
                self.hand_over(Progress::Listed).await;
                self.reach(page.text("/metadata/resourceVersion").into()).await;
                return Ok(());
            }
        }
    }

    async fn watch(&mut self, version: &str, has_watched: &mut bool) -> Result<()> {
        let mut updates = self.feed.collection.watch(&self.api, version).await?;
        if !std::mem::replace(has_watched, true) {
            self.hand_over(Progress::Watching).await;
        }
        let version_of = |object: &Value| object.text("/metadata/resourceVersion").to_owned();
        while let Some(update) = updates.try_next().await? {
            let (version, progress) = match update {
                Update::Present(object) => (version_of(&object), Some(Progress::Present(object))),
                Update::Deleted(object) => (version_of(&object), Some(Progress::Deleted(object))),
                Update::Bookmark(version) => (version, None),
            };
            if let Some(progress) = progress {
                self.hand_over(progress).await;
            }
            self.reach(version).await;
        }
        Ok(())
    }

    async fn reach(&mut self, version: String) {
        self.hand_over(Progress::Reached(version.clone())).await;
        self.resource_version = Some(version);
    }

    /// Waits for as long as the stream is busy. A stream that has ended also ends this task.
    async fn hand_over(&self, progress: Progress) {
        let _ = self.reports.send((self.index, progress)).await;
    }
}
