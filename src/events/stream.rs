//! Turns the feeds' progress into delivered events, and moves the checkpoint behind them.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::event::{Event, Type};
use super::feed::{Follower, Progress};
use super::position::{Position, key};
use super::{Checkpoint, Feed, Settings, Sink};
use crate::api::{ObjectId, kind};
use crate::cluster::Api;
use crate::json::Json;

const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Stream {
    courier: Courier,
    checkpoint: Checkpoint,
    feeds: Vec<Followed>,
    /// When the checkpoint is to be written, if it has moved.
    save_at: Option<Instant>,
    save_interval: Duration,
}

struct Followed {
    feed: Feed,
    name: String,
    /// The known objects that the list under way has not yet shown.
    unlisted: BTreeSet<String>,
    is_watching: bool,
}

struct Courier {
    api: Api,
    sink: Sink,
    settings: Settings,
}

impl Stream {
    /// Tries every feed and the checkpoint, so that a faulty set-up fails before the first event.
    pub async fn open(
        api: Api,
        feeds: Vec<Feed>,
        mut checkpoint: Checkpoint,
        sink: Sink,
        settings: Settings,
    ) -> Result<Self> {
        match api.get_metadata(&kind::NAMESPACE.id("", "kube-system")).await {
            Ok(Some(namespace)) => checkpoint.belongs_to(namespace.text("/metadata/uid"))?,
            Err(error) if !error.is_forbidden() => return Err(error.into()),
            _ => {}
        }
        let mut followed: Vec<Followed> = Vec::new();
        for feed in feeds {
            let name = feed.name();
            if followed.iter().any(|other| other.name == name) {
                continue;
            }
            let latest = feed.collection.page(&api, 1, None).await?;
            let first_start = || Position { since: Some(settings.since), ..Position::default() };
            let position = checkpoint.positions().entry(name.clone()).or_insert_with(first_start);
            let latest = latest.text("/metadata/resourceVersion");
            position.resource_version.take_if(|version| !can_resume(version, latest));
            followed.push(Followed { feed, name, unlisted: BTreeSet::new(), is_watching: false });
        }
        checkpoint.save()?;
        let courier = Courier { api, sink, settings };
        let (save_at, save_interval) = (None, SAVE_INTERVAL);
        Ok(Self { courier, checkpoint, feeds: followed, save_at, save_interval })
    }

    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = self.follow() => outcome,
            () = stop => Ok(()),
        };
        self.checkpoint.save()?;
        // A reader that stops early, as `head` does, is no failure. What it missed comes next time.
        let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        match outcome {
            Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
            outcome => outcome,
        }
    }

    async fn follow(&mut self) -> Result<()> {
        let (mut reports, _followers) = self.start_followers();
        loop {
            let due = self.save_at;
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.save()?,
                progress = reports.recv() => match progress {
                    Some((index, progress)) => self.take(index, progress).await?,
                    None => return Ok(()),
                },
            }
        }
    }

    /// The followers end when the set is dropped.
    fn start_followers(&mut self) -> (mpsc::Receiver<(usize, Progress)>, JoinSet<()>) {
        let ((sender, reports), mut tasks) = (mpsc::channel(1), JoinSet::new());
        for (index, Followed { feed, name, .. }) in self.feeds.iter().enumerate() {
            let position = self.checkpoint.positions().get(name);
            let follower = Follower {
                api: self.courier.api.clone(),
                feed: feed.clone(),
                index,
                reports: sender.clone(),
                resource_version: position.and_then(|it| it.resource_version.clone()),
                note: self.courier.settings.note,
            };
            match self.courier.settings.once {
                true => tasks.spawn(follower.list_once()),
                false => tasks.spawn(follower.follow()),
            };
        }
        (reports, tasks)
    }

    /// It may be dropped at any wait, so each change of the position follows its delivery.
    async fn take(&mut self, index: usize, progress: Progress) -> Result<()> {
        let Followed { feed, name, unlisted, is_watching } = &mut self.feeds[index];
        let position = self.checkpoint.positions().entry(name.clone()).or_default();
        match progress {
            Progress::Listing => {
                position.resource_version = None;
                *unlisted = position.objects.keys().cloned().collect();
            }
            Progress::Present(object) => {
                let (events, seen) = position.present(feed, &object);
                self.courier.deliver(events).await?;
                unlisted.remove(&key(&object));
                position.objects.insert(key(&object), seen);
            }
            Progress::Deleted(object) => {
                self.courier.deliver(position.deleted(feed, &object)).await?;
                position.objects.remove(&key(&object));
            }
            Progress::Listed => {
                while let Some(key) = unlisted.pop_first() {
                    self.courier.deliver(position.missing(feed, &key)).await?;
                    position.objects.remove(&key);
                }
                position.since = None;
            }
            Progress::Reached(version) => position.resource_version = Some(version),
            Progress::Watching => {
                *is_watching = true;
                if self.feeds.iter().all(|followed| followed.is_watching) {
                    (self.courier.settings.note)("Watching for events.");
                }
            }
            Progress::Failed(error) => return Err(error.into()),
        }
        self.save_at.get_or_insert(Instant::now() + self.save_interval);
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        self.checkpoint.save()?;
        // However large it grows, writing it takes a tenth of the time at most.
        (self.save_at, self.save_interval) = (None, SAVE_INTERVAL.max(started.elapsed() * 10));
        Ok(())
    }
}

/// After etcd has been restored, a watch from a version that is yet to come would wait in silence.
fn can_resume(version: &str, latest: &str) -> bool {
    matches!([version, latest].map(str::parse::<u128>), [Ok(version), Ok(latest)] if 0 < version && version <= latest)
}

impl Courier {
    async fn deliver(&self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let wanted = &self.settings.types;
        for mut event in
            events.into_iter().filter(|it| wanted.is_empty() || wanted.contains(&it.kind))
        {
            if event.kind == Type::DriftRepaired {
                self.complete(&mut event).await;
            }
            if !self.settings.show_secrets {
                event.hide_secret_values();
            }
            self.sink.deliver(event, &self.settings).await?;
        }
        Ok(())
    }

    /// Reads the object that `event` names. If that fails, the event is still worth sending.
    async fn complete(&self, event: &mut Event) {
        match self.api.get(&ObjectId::of(&event.object)).await {
            Ok(Some(object)) => {
                event.details.package = object.text("/spec/name").into();
                (event.object, event.partial) = (object, false);
            }
            Ok(None) => {}
            Err(error) => (self.settings.note)(&format!("{error}; the event only names it")),
        }
    }
}
