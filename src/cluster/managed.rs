//! Applies objects, and watches what was applied so that at rest nothing is written.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::watcher;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::live::{Live, Seen};
use super::store::Sighting;
use super::{Api, Result, Store, Tasks, fields};
use crate::api::{ObjectId, kind, labels};
use crate::digest;
use crate::json::Json;
use crate::render::{Object, Part};

/// Watched from the start, so that what an operator leaves behind is found by its labels. Other
/// kinds are watched once a bundle ships one.
const USUAL_KINDS: [kind::Kind; 15] = [
    kind::API_SERVICE,
    kind::CLUSTER_ROLE,
    kind::CLUSTER_ROLE_BINDING,
    kind::CONFIG_MAP,
    kind::CRD,
    kind::CSV,
    kind::DEPLOYMENT,
    kind::MUTATING_WEBHOOK,
    kind::OPERATOR_CONDITION,
    kind::ROLE,
    kind::ROLE_BINDING,
    kind::SECRET,
    kind::SERVICE,
    kind::SERVICE_ACCOUNT,
    kind::VALIDATING_WEBHOOK,
];

/// So many repairs in quick succession are taken for a fight with another tool.
const PROMPT_REPAIRS: u32 = 5;

/// What [`Managed::ensure`] did.
#[derive(Debug, PartialEq)]
pub enum Written {
    Unchanged,
    /// With the paths of fields that the cluster does not know, which were left out.
    Applied(Vec<String>),
    /// Someone had changed or deleted it. Says who or what.
    Repaired(String),
    /// Someone keeps doing so, and the next repair has to wait.
    Contested(String),
}

/// What this process knows of an object beyond what the cluster says.
#[derive(Default)]
struct Memo {
    /// The digest with which it was last known to be in order.
    settled: String,
    /// Its owned fields at that time, if they did not cover all that was applied.
    partial_fields: Option<Box<str>>,
    repairs: u32,
    last_repair: Option<Instant>,
}

impl Memo {
    /// Counts a repair, or says how long it must wait.
    fn permit_repair(&mut self) -> Result<(), Duration> {
        let pause = match self.repairs.checked_sub(PROMPT_REPAIRS) {
            None => Duration::ZERO,
            Some(excess) => Duration::from_secs(5 << excess.min(6)),
        };
        let since = self.last_repair.map_or(Duration::MAX, |last| last.elapsed());
        if since < pause {
            return Err(pause - since);
        }
        self.repairs = if since > pause + Duration::from_secs(30) { 1 } else { self.repairs + 1 };
        self.last_repair = Some(Instant::now());
        Ok(())
    }
}

pub struct Managed {
    api: Api,
    tasks: Arc<Tasks>,
    /// By collection.
    stores: Mutex<BTreeMap<ObjectId, Arc<Store<Live>>>>,
    memos: Mutex<HashMap<ObjectId, Memo>>,
}

/// Kinds whose status is read, and how.
fn detailed(id: &ObjectId) -> Option<fn(Seen<false>) -> Live> {
    match id {
        id if id.is(kind::DEPLOYMENT) => Some(Live::deployment),
        id if id.is(kind::CRD) => Some(Live::crd),
        id if id.is(kind::API_SERVICE) => Some(Live::api_service),
        _ => None,
    }
}

impl Managed {
    pub async fn start(api: &Api, tasks: &Arc<Tasks>) -> Result<Self> {
        let (stores, memos) = Default::default();
        let managed = Self { api: api.clone(), tasks: tasks.clone(), stores, memos };
        let collections = USUAL_KINDS.map(|kind| kind.id("", ""));
        futures::future::try_join_all(collections.iter().map(|id| managed.store(id))).await?;
        Ok(managed)
    }

    /// The store of `id`'s kind, which is watched from now on.
    pub async fn store(&self, id: &ObjectId) -> Result<Arc<Store<Live>>> {
        let resource = self.api.resource(id).await?;
        let start = || {
            let store = Store::new(&format!("managed {}", id.kind), &self.tasks, |_, _| true);
            let ours = watcher::Config::default().labels(&format!("{}=true", labels::MANAGED));
            // Requirements are also met by APIs that others installed.
            let every = watcher::Config::default().page_size(20);
            match detailed(id) {
                Some(read) if id.is(kind::DEPLOYMENT) => {
                    store.follow(&self.api, &resource, "", ours.page_size(50), read)
                }
                Some(read) => store.follow(&self.api, &resource, "", every, read),
                None => {
                    store.follow(&self.api, &resource, "", ours.page_size(100), Live::plain::<true>)
                }
            };
            store
        };
        let store = self.stores.lock().entry(id.sibling("", "")).or_insert_with(start).clone();
        store.listed().await?;
        Ok(store)
    }

    fn known_store(&self, id: &ObjectId) -> Option<Arc<Store<Live>>> {
        self.stores.lock().get(&id.sibling("", "")).cloned()
    }

    /// Reads an object of a kind that is watched, and wakes the calling task when it changes.
    pub fn get(&self, id: &ObjectId) -> Option<Arc<Live>> {
        self.known_store(id)?.get(&id.namespace, &id.name)
    }

    pub fn peek(&self, id: &ObjectId) -> Option<Arc<Live>> {
        self.known_store(id)?.peek(&id.namespace, &id.name)
    }

    pub fn peek_all(&self, kind: kind::Kind) -> Vec<Arc<Live>> {
        self.known_store(&kind.id("", "")).map(|store| store.peek_list("")).unwrap_or_default()
    }

    /// Wakes the calling task when any object of `kind` changes.
    pub fn listen_to_all(&self, kind: kind::Kind) {
        self.known_store(&kind.id("", "")).inspect(|store| self.tasks.listen(store.topic("", "")));
    }

    /// The watched objects of every kind that `wanted` picks.
    pub fn find(&self, wanted: impl Fn(&Live) -> bool) -> Vec<(ObjectId, Arc<Live>)> {
        let stores = self.stores.lock().clone();
        let mut found = Vec::new();
        for (collection, store) in stores {
            let picked = store.peek_list("").into_iter().filter(|live| wanted(live));
            found
                .extend(picked.map(|live| (collection.sibling(&live.namespace, &live.name), live)));
        }
        found
    }

    /// Whether `object` is in the cluster just as given.
    pub fn is_in_order(&self, object: &Object) -> bool {
        let digest = digest::short(object.body.to_string());
        self.get(&object.id).is_some_and(|live| self.matches(object, &digest, &live))
    }

    fn matches(&self, object: &Object, digest: &str, live: &Live) -> bool {
        let Some(owned) =
            live.fields.as_ref().filter(|_| live.label(labels::APPLIED) == Some(digest))
        else {
            return false;
        };
        serde_json::from_str(owned).is_ok_and(|owned| fields::all_owned(&owned, &object.body))
            || (self.memos.lock().get(&object.id))
                .is_some_and(|memo| memo.settled == digest && memo.partial_fields == live.fields)
    }

    /// Makes the cluster hold `object`, writing through `actor` and only if it does not already.
    pub async fn ensure(&self, actor: &Api, mut object: Object) -> Result<Written> {
        let id = &object.id.clone();
        let store = self.store(id).await?;
        let digest = digest::short(object.body.to_string());
        let live = store.get(&id.namespace, &id.name);
        if live.as_ref().is_some_and(|live| self.matches(&object, &digest, live)) {
            self.memos.lock().entry(id.clone()).or_default().settled = digest;
            return Ok(Written::Unchanged);
        }
        let culprit = match live.as_ref().map(|live| &live.other_writer) {
            None => "deleted".into(),
            Some(None) => "changed".into(),
            Some(Some(manager)) => format!("changed by field manager {manager}"),
        };
        let was_settled = match self.memos.lock().get_mut(id).filter(|memo| memo.settled == digest)
        {
            Some(memo) => match memo.permit_repair() {
                Ok(()) => true,
                Err(pause) => {
                    self.tasks.again_in(pause);
                    return Ok(Written::Contested(culprit));
                }
            },
            None => false,
        };
        if live.as_ref().is_some_and(|live| live.written_by_olm) {
            self.take_over_from_olm(id).await?;
        }
        object.label(labels::APPLIED, &digest);
        let (answer, dropped) = match apply::<Seen<false>>(actor, &object.body, false).await {
            Err(error) if error.is_immutable() && !id.holds_data() => {
                tracing::info!(object = %id, "replacing, as an immutable field changes");
                actor.delete(id, None).await?;
                apply(actor, &object.body, false).await?
            }
            other => other?,
        };
        let sighting = Sighting::of(&answer.metadata);
        let live = detailed(id).unwrap_or(Live::plain)(answer);
        let partial_fields = live.fields.clone().filter(|_| !self.matches(&object, &digest, &live));
        {
            let mut memos = self.memos.lock();
            let memo = memos.entry(id.clone()).or_default();
            (memo.settled, memo.partial_fields) = (digest, partial_fields);
        }
        store.put(sighting, live);
        tracing::debug!(object = %id, "applied");
        Ok(if was_settled { Written::Repaired(culprit) } else { Written::Applied(dropped) })
    }

    /// What the server would store for `object`, and the unknown fields that would be left out.
    pub async fn try_out<T: serde::de::DeserializeOwned>(
        &self,
        actor: &Api,
        object: &Object,
    ) -> Result<(T, Vec<String>)> {
        apply(actor, &object.body, true).await
    }

    pub async fn take_over_from_olm(&self, id: &ObjectId) -> Result<()> {
        let Some(object) = self.api.get_metadata(id).await? else {
            return Ok(());
        };
        let patch = json!({"metadata": {
            "resourceVersion": object.at("/metadata/resourceVersion"),
            "managedFields": fields::taken_over(&object, &id.api_version),
        }});
        self.api.merge(id, &patch).await.map(drop)
    }

    /// An object that was only borrowed is handed back instead, without Keelson's fields.
    pub async fn delete(&self, id: &ObjectId, live: &Live) -> Result<()> {
        if live.is_borrowed() {
            let mut bare = Object::new(id.clone(), Part::Account, json!({})).body;
            bare.set("/metadata/uid", live.uid.as_str());
            match self.api.apply::<serde::de::IgnoredAny>(&bare, false).await {
                Err(error) if !error.is_conflict() && !error.is_not_found() => return Err(error),
                _ => {}
            }
        } else {
            self.api.delete(id, Some(&live.uid)).await?;
        }
        tracing::debug!(object = %id, "deleted");
        self.release(id);
        self.known_store(id).inspect(|store| store.forget(&id.namespace, &id.name));
        Ok(())
    }

    /// Stops expecting `id` to exist, so that its next writing is not taken for a repair.
    pub fn release(&self, id: &ObjectId) {
        self.memos.lock().remove(id);
    }
}

async fn apply<T: serde::de::DeserializeOwned>(
    actor: &Api,
    body: &Value,
    dry_run: bool,
) -> Result<(T, Vec<String>)> {
    let (mut body, mut dropped) = (Cow::Borrowed(body), Vec::new());
    loop {
        match actor.apply(&body, dry_run).await {
            Ok(answer) => return Ok((answer, dropped)),
            Err(error) => match fields::drop_unknown(body.to_mut(), &error.message) {
                unknown if unknown.is_empty() => return Err(error),
                unknown => dropped.extend(unknown),
            },
        }
    }
}
