//! The [`Record`] of each install, one Secret each in the home namespace, out of tenants' reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::DynamicObject;
use kube::runtime::watcher;
use serde_json::{Value, json};

use super::encoding::{NEWER, compress, decompress, is_newer, secret_field};
use super::store::Sighting;
use super::{Api, Error, Result, Store, Task, Tasks, Topic};
use crate::api::{HOME_NAMESPACE, ObjectId, kind, labels};
use crate::content::catalog::Entry;
use crate::json::Json;
use crate::lifecycle::{Key, Record};
use crate::render::names;

const FORMAT: &str = "1";
const CLAIM: &str = "claim";
const INSTALLED: &str = "installed";

/// A record as it was read, with what is derived from it.
#[derive(Debug)]
pub struct Install {
    pub record: Record,
    /// The revision that runs or is about to, as the resolver sees it.
    pub entry: Option<Entry>,
    version: Option<String>,
}

impl PartialEq for Install {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl std::ops::Deref for Install {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

/// A record that cannot be read is kept as such, so that it is never written over.
type Slot = Result<Arc<Install>, String>;

pub struct Ledger {
    api: Api,
    tasks: Arc<Tasks>,
    store: Arc<Store<Slot>>,
}

pub(super) fn secret_id(key: &Key) -> ObjectId {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let readable = format!("keelson-install-{}", key.package.replace(|c| !legal(c), "-"));
    kind::SECRET.id(HOME_NAMESPACE, &names::hashed(&readable, &key.to_string()))
}

fn remedy(record_name: &str) -> String {
    format!(
        "Restore that Secret from a backup. Failing that, Keelson adopts the operator as it runs, \
         without its history, after: kubectl -n {HOME_NAMESPACE} delete secret {record_name}"
    )
}

fn selector() -> String {
    format!("{}=record", labels::STORE)
}

pub(super) fn read(secret: DynamicObject) -> Slot {
    let name = secret.metadata.name.unwrap_or_default();
    let id = format!("Secret {HOME_NAMESPACE}/{name}");
    if is_newer(&secret.data, FORMAT) {
        return Err(format!("{id} cannot be read: {NEWER}"));
    }
    let unreadable = |why: String| format!("{id} cannot be read: {why}. {}", remedy(&name));
    let json = decompress(&secret_field(&secret.data, "record"));
    let json = json.map_err(|error| unreadable(error.to_string()))?;
    let record: Record = serde_json::from_slice(&json).map_err(|e| unreadable(e.to_string()))?;
    let entry = record.active().map(|revision| Entry::of(&revision.outline));
    Ok(Arc::new(Install { record, entry, version: secret.metadata.resource_version }))
}

/// Tells those who depend on this install, but only of what concerns them: with hundreds of
/// operators, waking all for every change would cost the square of their number.
fn announce(tasks: &Tasks, before: Option<&Record>, after: Option<&Record>) {
    let Some(key) = before.or(after).map(|record| &record.key) else {
        return;
    };
    tasks.wake(Task::Operator(key.clone()));
    let contents = |record: Option<&Record>| -> Vec<String> {
        record.into_iter().flat_map(Record::in_force).map(|r| r.content.clone()).collect()
    };
    let failures = |record: Option<&Record>| record.map_or(0, |record| record.failed.len());
    if contents(before) == contents(after) && failures(before) == failures(after) {
        return;
    }
    tasks.announce(INSTALLED, &key.namespace, &key.package);
    let revisions = before.into_iter().chain(after).flat_map(Record::in_force);
    let mut claimed = BTreeSet::new();
    for revision in revisions {
        tasks.wake(Task::Csv(key.namespace.clone(), revision.csv().into()));
        claimed.extend(revision.claims.iter().map(|claim| claim.object.to_string()));
    }
    claimed.iter().for_each(|object| tasks.announce(CLAIM, "", object));
}

impl Ledger {
    pub async fn start(api: &Api, tasks: &Arc<Tasks>) -> Result<Self> {
        let waker = tasks.clone();
        let store = Store::new("record", tasks, move |before: Option<&Slot>, after| {
            let [before, after] = [before, after].map(|slot| Some(&slot?.as_ref().ok()?.record));
            announce(&waker, before, after);
            true
        });
        let config = watcher::Config::default().labels(&selector());
        let resource = api.resource(&kind::SECRET.id("", "")).await?;
        store.follow(api, &resource, HOME_NAMESPACE, config, read);
        store.listed().await?;
        Ok(Self { api: api.clone(), tasks: tasks.clone(), store })
    }

    /// Reads a record, and wakes the calling task when it changes.
    pub fn get(&self, key: &Key) -> Result<Option<Arc<Install>>> {
        let slot = self.store.get(HOME_NAMESPACE, &secret_id(key).name);
        slot.as_deref().cloned().transpose().map_err(Error::other)
    }

    pub fn peek_all(&self) -> Vec<Arc<Install>> {
        let slots = self.store.peek_list("");
        slots.iter().filter_map(|slot| slot.as_ref().clone().ok()).collect()
    }

    /// Whether [`Self::peek_all`] has every record.
    pub fn is_all_readable(&self) -> bool {
        self.store.peek_list("").iter().all(|slot| slot.is_ok())
    }

    /// The content that records name, as the API server has them now. Fails if one cannot be read.
    pub async fn contents_now(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let mut visit = |secret: Value| {
            let install = crate::json::typed("", &secret).and_then(read);
            found.push(install.map(|it| Vec::from_iter(it.contents().map(String::from))));
        };
        self.api.each(&kind::SECRET.id(HOME_NAMESPACE, ""), &selector(), &mut visit).await?;
        Ok(found.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::other)?.concat())
    }

    /// What to do when a Secret that `key`'s install needs is lost.
    pub fn remedy(key: &Key) -> String {
        remedy(&secret_id(key).name)
    }

    /// Changes whenever any install's revisions or failures do.
    pub fn installed_topic() -> Topic {
        Topic::new(INSTALLED, "", "")
    }

    /// Wakes the calling task when the holders of `object` change.
    pub fn listen_to_claim(&self, object: &ObjectId) {
        self.tasks.listen(Topic::new(CLAIM, "", &object.to_string()));
    }

    /// Edits a record, which is made if need be. `edit` runs again if another writer came first.
    pub async fn update(&self, key: &Key, edit: impl Fn(&mut Record)) -> Result<()> {
        let id = secret_id(key);
        let mut attempts = 0;
        loop {
            let stored = self.get(key)?;
            let before = stored.as_ref().map_or_else(|| Record::new(key), |s| s.record.clone());
            let mut record = before.clone();
            edit(&mut record);
            if record == before {
                return Ok(());
            }
            let mut secret = secret(&id, &record);
            let written = match stored.and_then(|stored| stored.version.clone()) {
                None => self.api.create(&secret).await,
                Some(version) => {
                    secret.set("/metadata/resourceVersion", version);
                    self.api.replace(&secret).await
                }
            };
            attempts += 1;
            match written {
                Ok(answer) => return self.absorb(answer),
                Err(error) if error.is_conflict() && attempts < 5 => {
                    self.api.get(&id).await?.map(|answer| self.absorb(answer)).transpose()?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn absorb(&self, answer: Value) -> Result<()> {
        let secret: DynamicObject = crate::json::typed("", &answer).map_err(Error::other)?;
        self.store.put(Sighting::of(&secret.metadata), read(secret));
        Ok(())
    }

    pub async fn delete(&self, key: &Key) -> Result<()> {
        let id = secret_id(key);
        if self.store.peek(HOME_NAMESPACE, &id.name).is_some() {
            self.api.delete(&id, None).await?;
            self.store.forget(HOME_NAMESPACE, &id.name);
        }
        Ok(())
    }
}

fn secret(id: &ObjectId, record: &Record) -> Value {
    let json = serde_json::to_vec(record).unwrap_or_default();
    json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": {
            "namespace": id.namespace,
            "name": id.name,
            "labels": {labels::STORE: "record"},
            "annotations": {labels::HOLDERS: record.key.to_string()},
        },
        "type": "keelson.dev/record",
        "data": {
            "format": BASE64_STANDARD.encode(FORMAT),
            "record": BASE64_STANDARD.encode(compress(&json)),
        },
    })
}
