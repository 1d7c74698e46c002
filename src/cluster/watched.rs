//! The watches of Keelson's own kinds and of namespaces, and writes to their status.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use kube::runtime::watcher;
use serde::Serialize;
use serde_json::{Value, json};

use super::live::Seen;
use super::store::Sighting;
use super::{Api, Result, Store, Task, Tasks, optional};
use crate::api::{
    CatalogSource, Csv, InstallPlan, OlmConfig, OperatorCondition, OperatorGroup, OwnResource,
    Parsed, Subscription, kind, labels,
};
use crate::json::{Json, compact};
use crate::lifecycle::Key;

impl<K: OwnResource> Store<Parsed<K>> {
    /// Takes in the answer to a write.
    pub fn absorb(&self, answer: Value) {
        let parsed = Parsed::<K>::read(answer);
        self.put(Sighting::of(parsed.meta()), parsed);
    }

    pub async fn set_status(
        &self,
        api: &Api,
        object: &Parsed<K>,
        status: &impl Serialize,
    ) -> Result<()> {
        let (id, uid) = (object.id(), object.uid().unwrap_or_default());
        let answer = optional(api.set_status(&id, &uid, compact(json!(status))).await)?;
        answer.into_iter().for_each(|answer| self.absorb(answer));
        Ok(())
    }

    pub async fn merge(&self, api: &Api, object: &Parsed<K>, patch: Value) -> Result<()> {
        let answer = optional(api.merge(&object.id(), &patch).await)?;
        answer.into_iter().for_each(|answer| self.absorb(answer));
        Ok(())
    }

    pub async fn set_finalizer(
        &self,
        api: &Api,
        object: &Parsed<K>,
        name: &str,
        on: bool,
    ) -> Result<()> {
        let latest = self.peek(&object.id().namespace, &object.name_any());
        let Some(latest) = latest.filter(|latest| latest.uid() == object.uid()) else {
            return Ok(());
        };
        let mut finalizers = latest.finalizers().to_vec();
        if finalizers.iter().any(|finalizer| finalizer == name) == on {
            return Ok(());
        }
        finalizers.retain(|finalizer| finalizer != name);
        finalizers.extend(on.then(|| name.to_owned()));
        // The list is replaced whole, so it must be the latest.
        let metadata =
            json!({"finalizers": finalizers, "resourceVersion": latest.resource_version()});
        self.merge(api, &latest, json!({"metadata": metadata})).await
    }
}

/// Kept small, since a cluster may have thousands.
#[derive(PartialEq)]
pub struct Namespace {
    pub name: String,
    pub labels: Box<[(String, String)]>,
    pub terminating: bool,
}

impl Namespace {
    fn of(seen: Seen<true>) -> Self {
        let ObjectMeta { name, labels, deletion_timestamp, .. } = seen.metadata;
        Self {
            name: name.unwrap_or_default(),
            labels: labels.into_iter().flatten().collect(),
            terminating: deletion_timestamp.is_some(),
        }
    }
}

pub struct Watched {
    pub subscriptions: Arc<Store<Parsed<Subscription>>>,
    pub plans: Arc<Store<Parsed<InstallPlan>>>,
    /// Without the copies.
    pub csvs: Arc<Store<Parsed<Csv>>>,
    pub catalogs: Arc<Store<Parsed<CatalogSource>>>,
    pub groups: Arc<Store<Parsed<OperatorGroup>>>,
    pub conditions: Arc<Store<Parsed<OperatorCondition>>>,
    pub settings: Arc<Store<Parsed<OlmConfig>>>,
    pub namespaces: Arc<Store<Namespace>>,
}

impl Watched {
    pub async fn start(api: &Api, tasks: &Arc<Tasks>) -> Result<Self> {
        let start = Starter { api, tasks };
        let originals = format!("!{}", labels::COPIED_FROM);
        let namespaces = Store::new(kind::NAMESPACE.1, tasks, |_, _| true);
        let resource = api.resource(&kind::NAMESPACE.id("", "")).await?;
        namespaces.follow(api, &resource, "", watcher::Config::default(), Namespace::of);
        namespaces.listed().await?;
        Ok(Self {
            subscriptions: (start.watch("", spec_changed, |namespace, s: &Subscription| {
                Task::Operator(Key::new(&namespace, &s.spec.package))
            }))
            .await?,
            plans: (start.watch("", always, |namespace, plan: &InstallPlan| {
                match plan.labels().get(labels::PACKAGE) {
                    Some(package) => Task::Operator(Key::new(&namespace, package)),
                    None => Task::Plan(namespace, plan.name_any()),
                }
            }))
            .await?,
            csvs: start
                .watch(&originals, always, |ns, o: &Csv| Task::Csv(ns, o.name_any()))
                .await?,
            catalogs: (start.watch("", spec_changed, |namespace, catalog: &CatalogSource| {
                Task::Catalog(namespace, catalog.name_any())
            }))
            .await?,
            groups: start.watch("", group_changed, |namespace, _| Task::Groups(namespace)).await?,
            conditions: (start.watch("", always, |namespace, condition: &OperatorCondition| {
                Task::Condition(namespace, condition.name_any())
            }))
            .await?,
            settings: start.watch("", spec_changed, |_, _| Task::Settings).await?,
            namespaces,
        })
    }
}

fn always<K>(_: &K, _: &K) -> bool {
    true
}

fn spec_changed<K: OwnResource>(before: &K, after: &K) -> bool {
    before.meta().generation != after.meta().generation || before.uid() != after.uid()
}

fn group_changed(before: &OperatorGroup, after: &OperatorGroup) -> bool {
    let differs = |key: &str| before.annotations().get(key) != after.annotations().get(key);
    spec_changed(before, after)
        || differs(labels::EXCLUDE_GLOBAL)
        || (after.spec.static_provided_apis && differs(labels::PROVIDED_APIS))
}

struct Starter<'a> {
    api: &'a Api,
    tasks: &'a Arc<Tasks>,
}

impl Starter<'_> {
    /// Any change wakes the object's own task. Other readers wake only for one that `matters`.
    async fn watch<K: OwnResource>(
        &self,
        selector: &str,
        matters: fn(&K, &K) -> bool,
        task_of: fn(String, &K) -> Task,
    ) -> Result<Arc<Store<Parsed<K>>>> {
        let tasks = self.tasks.clone();
        let on_change = move |before: Option<&Parsed<K>>, after: Option<&Parsed<K>>| {
            for object in before.into_iter().chain(after) {
                tasks.wake(task_of(object.namespace().unwrap_or_default(), object));
            }
            before.zip(after).is_none_or(|(before, after)| matters(before, after))
        };
        let store = Store::new(&K::kind(&()), self.tasks, on_change);
        let collection =
            Parsed { object: K::default(), fault: None, changed_by: None, held_by: None }.id();
        let resource = self.api.resource(&collection).await?;
        // CSVs carry icons and examples, so a large page would be the process's peak of memory.
        let config = watcher::Config::default().labels(selector).page_size(25);
        store.follow(self.api, &resource, "", config, |object: DynamicObject| {
            let mut value = object.data;
            value.set("/metadata", json!(object.metadata));
            Parsed::read(value)
        });
        store.listed().await?;
        Ok(store)
    }
}
