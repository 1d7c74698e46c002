//! The controller's process. All of it is lost at a kill.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::server::{Event, Server, Shared};
use crate::api::{ObjectId, Result};
use crate::json::Json;
use crate::lifecycle::guard::Permit;
use crate::lifecycle::{
    Changes, Feed, Packed, Pass, Query, Queue, Receipt, Sight, Summary, Task, Topic, Update, View,
};

pub struct Process {
    pub view: View,
    pub queue: Queue,
    pub workers: Vec<Worker>,
    pub watches: Vec<Watch>,
    /// Users' objects that are watched by name, and the changes to them that are on their way.
    pub named: BTreeMap<ObjectId, Option<Shared>>,
    pub named_backlog: VecDeque<(ObjectId, Option<Shared>)>,
    pub revisions: HashMap<String, Packed>,
    pub started: Duration,
}

pub struct Worker {
    pub pass: Pass,
    pub phase: Phase,
    pub locks: Vec<Topic>,
    /// The CRDs whose objects it has checked, for a write that is yet to come.
    pub checked: Vec<ObjectId>,
}

pub enum Phase {
    Deciding,
    /// With the view that they were asked in, and since when.
    Asking(Vec<Query>, Box<View>, Duration),
    /// Writes that are yet to be sent, and answers that are yet to arrive.
    Writing(Vec<Permit>, Vec<(Permit, Result<Receipt>)>),
}

pub struct Watch {
    feed: Feed,
    pub collection: ObjectId,
    selector: Selector,
    pub backlog: VecDeque<Update<Shared>>,
    /// It delivers nothing before this time.
    pub lags_until: Duration,
}

impl Watch {
    fn selects(&self, id: &ObjectId, object: &Value) -> bool {
        let ObjectId { api_version, kind, namespace, .. } = &self.collection;
        let labels = || Deserialize::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        (kind, api_version) == (&id.kind, &id.api_version)
            && (namespace.is_empty() || *namespace == id.namespace)
            && (self.selector.selects_all() || self.selector.matches(&labels()))
    }

    /// Starts over, as after a lost connection.
    pub fn list(&mut self, server: &Server) {
        let mut objects = server.list(&self.collection);
        objects.retain(|object| self.selects(&ObjectId::of(object), object));
        let listed = objects.into_iter().map(Update::Seen);
        self.backlog =
            [Update::Listing].into_iter().chain(listed).chain([Update::Listed]).collect();
    }
}

/// Of a user's object no more is kept than the real watch keeps.
pub fn as_named(object: &Shared) -> Shared {
    let mut kept = Value::clone(object);
    kept["metadata"] = json!({"uid": object["metadata"]["uid"]});
    kept.into()
}

pub fn sight(object: &Value, is_whole: bool) -> Sight {
    match is_whole {
        true => Sight::Whole(object.clone()),
        false => Sight::Summary(Summary::deserialize(object).expect("it has metadata").into()),
    }
}

impl Process {
    pub fn start(server: &Server, now: Duration) -> Self {
        let mut process = Self {
            view: View::default(),
            queue: Queue::default(),
            workers: Vec::new(),
            watches: Vec::new(),
            named: BTreeMap::new(),
            named_backlog: VecDeque::new(),
            revisions: HashMap::new(),
            started: now,
        };
        Feed::initial().for_each(|feed| process.follow(feed, server, now));
        process.change(now, |view, changes| {
            view.set_kube_version(Some(semver::Version::new(1, 33, 0)), changes);
            changes.tasks.extend([Task::Settings, Task::Sweep]);
        });
        process
    }

    pub fn change(&mut self, now: Duration, edit: impl FnOnce(&mut View, &mut Changes)) {
        let mut changes = Changes::default();
        edit(&mut self.view, &mut changes);
        self.queue.announce(changes, now - self.started);
    }

    /// Returns once the feed has listed what is there.
    pub fn follow(&mut self, feed: Feed, server: &Server, now: Duration) {
        if self.watches.iter().any(|watch| watch.feed == feed) {
            return;
        }
        let (collection, selector) = (feed.collection(), feed.selector());
        let watch = Watch { feed, collection, selector, backlog: VecDeque::new(), lags_until: now };
        self.watches.push_mut(watch).list(server);
        while self.deliver(self.watches.len() - 1, now) {}
    }

    pub fn notice(&mut self, Event { id, before, after, version }: &Event) {
        for watch in &mut self.watches {
            let [before, after] =
                [before, after].map(|it| it.as_ref().filter(|it| watch.selects(id, it)));
            watch.backlog.extend(after.cloned().map(Update::Seen).or_else(|| {
                let mut last = Value::clone(before?);
                last.set("/metadata/resourceVersion", version.to_string());
                Some(Update::Gone(last.into()))
            }));
        }
        if self.named.contains_key(id) {
            self.named_backlog.push_back((id.clone(), after.as_ref().map(as_named)));
        }
    }

    /// Returns whether the watch at `position` had anything.
    pub fn deliver(&mut self, position: usize, now: Duration) -> bool {
        let Watch { feed, backlog, .. } = &mut self.watches[position];
        let Some(update) = backlog.pop_front() else { return false };
        let mut changes = Changes::default();
        self.view.take_in(feed, update.map(|it| sight(&it, feed.reads_whole())), &mut changes);
        self.queue.announce(changes, now - self.started);
        true
    }

    pub fn deliver_named(&mut self, now: Duration) {
        if let Some((id, object)) = self.named_backlog.pop_front()
            && self.named.insert(id.clone(), object.clone()) != Some(object)
        {
            self.change(now, |_, changes| changes.topics.push(Topic::object(&id)));
        }
    }

    pub fn list_again(&mut self, server: &Server) {
        self.watches.iter_mut().for_each(|watch| watch.list(server));
        let latest = |id: &ObjectId| (id.clone(), server.get(id).as_ref().map(as_named));
        self.named_backlog = self.named.keys().map(latest).collect();
    }

    /// Whether it has seen all that has happened, and is doing nothing about it.
    pub fn is_calm(&self) -> bool {
        self.workers.is_empty()
            && self.named_backlog.is_empty()
            && self.watches.iter().all(|watch| watch.backlog.is_empty())
    }
}
