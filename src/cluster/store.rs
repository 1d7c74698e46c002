//! A cache of one kind, fed by a watch and by Keelson's own writes.
//!
//! Because writes go in at once, a reconcile never acts on a picture older than its own last write.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::{Api, Error, Result, Tasks, Topic};

const LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// A namespace and a name.
type Name = (String, String);

/// Called with an object before and after a change. Returns whether its readers should be woken.
type OnChange<T> = Box<dyn Fn(Option<&T>, Option<&T>) -> bool + Send + Sync>;

pub struct Store<T> {
    kind: String,
    tasks: Arc<Tasks>,
    state: RwLock<State<T>>,
    on_change: OnChange<T>,
    /// Sent to at each change. It holds whether the first list is complete, or why not.
    listed: watch::Sender<Result<bool, String>>,
}

struct State<T> {
    objects: BTreeMap<Name, (u64, Arc<T>)>,
    /// The newest resource version that the watch has delivered.
    seen: u64,
    /// While listing afresh: what was known before and has not turned up yet.
    unconfirmed: Option<BTreeSet<Name>>,
    /// Deleted by Keelson, though the watch has yet to say so.
    buried: BTreeSet<Name>,
}

/// Where an object is, and how recent this sight of it.
pub struct Sighting {
    name: Name,
    version: u64,
}

impl Sighting {
    pub fn of(meta: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Self {
            name: (text(&meta.namespace), text(&meta.name)),
            version: text(&meta.resource_version).parse().unwrap_or_default(),
        }
    }
}

impl<T: PartialEq + Send + Sync + 'static> Store<T> {
    pub fn new(
        kind: &str,
        tasks: &Arc<Tasks>,
        on_change: impl Fn(Option<&T>, Option<&T>) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let state =
            State { objects: BTreeMap::new(), seen: 0, unconfirmed: None, buried: BTreeSet::new() };
        Arc::new(Self {
            kind: kind.into(),
            tasks: tasks.clone(),
            state: RwLock::new(state),
            on_change: Box::new(on_change),
            listed: watch::Sender::new(Ok(false)),
        })
    }

    /// Keeps this store filled from a watch of `namespace`, or of all if that is empty.
    pub fn follow<W>(
        self: &Arc<Self>,
        api: &Api,
        resource: &ApiResource,
        namespace: &str,
        config: watcher::Config,
        convert: fn(W) -> T,
    ) -> AbortHandle
    where
        W: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
        W: Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let source = match namespace {
            "" => kube::Api::<W>::all_with(api.client(), resource),
            _ => kube::Api::namespaced_with(api.client(), namespace, resource),
        };
        let store = self.clone();
        let follow = async move {
            let mut events = watcher::watcher(source, config).default_backoff().boxed();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => store.begin_list(),
                    Ok(Event::InitDone) => store.end_list(),
                    Ok(Event::InitApply(object) | Event::Apply(object)) => {
                        store.record(Sighting::of(object.meta()), Some(convert(object)), true);
                    }
                    Ok(Event::Delete(object)) => {
                        store.record(Sighting::of(object.meta()), None, true)
                    }
                    Err(error) => store.note_failure(&error),
                }
            }
        };
        tokio::spawn(follow).abort_handle()
    }

    fn begin_list(&self) {
        let mut state = self.state.write();
        state.buried.clear();
        state.unconfirmed = Some(state.objects.keys().cloned().collect());
    }

    fn end_list(&self) {
        let gone = self.state.write().unconfirmed.take().unwrap_or_default();
        for name in gone {
            self.record(Sighting { name, version: 0 }, None, true);
        }
        self.listed.send_modify(|listed| *listed = Ok(true));
    }

    fn note_failure(&self, error: &watcher::Error) {
        tracing::warn!(kind = self.kind, %error, "watch failed; trying again");
        let hopeless = matches!(
            error,
            watcher::Error::InitialListFailed(kube::Error::Api(status)) if matches!(status.code, 401 | 403 | 404)
        );
        if hopeless && *self.listed.borrow() != Ok(true) {
            self.listed.send_modify(|listed| *listed = Err(error.to_string()));
        }
    }

    fn record(&self, sighting: Sighting, object: Option<T>, from_watch: bool) {
        let Sighting { name, version } = sighting;
        let after = object.map(Arc::new);
        let before = {
            let mut state = self.state.write();
            let known = state.objects.get(&name).map_or(0, |(version, _)| *version);
            let listing = state.unconfirmed.as_mut().map(|pending| pending.remove(&name));
            // The watch may have passed this write, and even the object's deletion, already.
            let overtaken = !from_watch && version <= state.seen;
            if from_watch && listing.is_none() {
                state.seen = state.seen.max(version);
            }
            if version != 0 && (overtaken || version < known) {
                return;
            }
            if from_watch && after.is_some() && state.buried.contains(&name) {
                return;
            }
            state.buried.remove(&name);
            match &after {
                Some(object) => state.objects.insert(name.clone(), (version, object.clone())),
                None => state.objects.remove(&name),
            }
        };
        self.changed(&name, before.map(|(_, object)| object), after);
    }

    fn changed(&self, (namespace, name): &Name, before: Option<Arc<T>>, after: Option<Arc<T>>) {
        if before != after {
            if (self.on_change)(before.as_deref(), after.as_deref()) {
                self.tasks.announce(&self.kind, namespace, name);
            }
            self.listed.send_modify(|_| {});
        }
    }

    /// Takes in the answer to a write.
    pub fn put(&self, sighting: Sighting, object: T) {
        self.record(sighting, Some(object), false);
    }

    /// Takes in a deletion.
    pub fn forget(&self, namespace: &str, name: &str) {
        let name = (namespace.into(), name.into());
        let before = {
            let mut state = self.state.write();
            let before = state.objects.remove(&name);
            state.buried.extend(before.is_some().then(|| name.clone()));
            before
        };
        self.changed(&name, before.map(|(_, object)| object), None);
    }

    pub async fn listed(&self) -> Result<()> {
        let mut listed = self.listed.subscribe();
        let settled = listed.wait_for(|listed| *listed != Ok(false));
        let cause = match tokio::time::timeout(LIST_TIMEOUT, settled).await {
            Ok(Ok(listed)) => match &*listed {
                Ok(_) => return Ok(()),
                Err(cause) => cause.clone(),
            },
            _ => "the API server did not answer in time".into(),
        };
        Err(Error::other(format!("cannot watch kind {}: {cause}", self.kind)))
    }

    /// Waits up to `limit` for `holds`, which is asked again at each change to this store.
    pub async fn wait_until(&self, limit: Duration, holds: impl Fn() -> bool) {
        let mut changes = self.listed.subscribe();
        let wait = async { while !holds() && changes.changed().await.is_ok() {} };
        drop(tokio::time::timeout(limit, wait).await);
    }

    pub fn topic(&self, namespace: &str, name: &str) -> Topic {
        Topic::new(&self.kind, namespace, name)
    }

    /// Reads an object, and wakes the calling task when it changes.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.tasks.listen(self.topic(namespace, name));
        self.peek(namespace, name)
    }

    pub fn peek(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        let state = self.state.read();
        state.objects.get(&(namespace.into(), name.into())).map(|(_, object)| object.clone())
    }

    /// Reads a namespace, or all if that is empty, and wakes the calling task when it changes.
    pub fn list(&self, namespace: &str) -> Vec<Arc<T>> {
        self.tasks.listen(self.topic(namespace, ""));
        self.peek_list(namespace)
    }

    pub fn peek_list(&self, namespace: &str) -> Vec<Arc<T>> {
        let state = self.state.read();
        let from = state.objects.range((namespace.to_owned(), String::new())..);
        let inside =
            from.take_while(|((within, _), _)| namespace.is_empty() || within == namespace);
        inside.map(|(_, (_, object))| object.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(version: u64) -> Sighting {
        Sighting { name: ("ns".into(), "a".into()), version }
    }

    fn store() -> Arc<Store<&'static str>> {
        Store::new("Thing", &Arc::default(), |_, _| true)
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let store = store();
        store.put(at(7), "written");
        store.record(at(5), Some("older"), true);
        store.record(at(6), None, true);
        assert_eq!(store.peek("ns", "a").as_deref(), Some(&"written"));
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let store = store();
        store.record(at(8), None, true);
        store.put(at(7), "written");
        assert_eq!(store.peek("ns", "a"), None);
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_deletion_nor_hide_what_follows_it() {
        let store = store();
        store.record(at(5), Some("known"), true);
        store.forget("ns", "a");
        store.record(at(6), Some("without its finalizer"), true);
        assert_eq!(store.peek("ns", "a"), None);
        store.record(at(7), None, true);
        store.record(at(8), Some("made anew"), true);
        assert_eq!(store.peek("ns", "a").as_deref(), Some(&"made anew"));
    }

    #[test]
    fn a_fresh_list_drops_what_was_deleted_unseen() {
        let store = store();
        store.record(at(5), Some("known"), true);
        store.begin_list();
        assert!(store.peek("ns", "a").is_some());
        store.end_list();
        assert_eq!(store.peek("ns", "a"), None);
    }
}
