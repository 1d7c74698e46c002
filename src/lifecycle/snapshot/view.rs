//! The picture of a cluster that the watches keep. Reading it has no effect of any kind.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use rpds::{HashTrieMapSync, RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};
use semver::Version;

use crate::api::kind::Kind;
use crate::api::{
    CatalogSource, Csv, ErrorKind, HOME_NAMESPACE, InstallPlan, LabelSet, ObjectId, OlmConfig,
    OperatorCondition, OperatorGroup, Parsed, Result, Subscription, Time, kind, labels,
};
use crate::content::property::Gvk;
use crate::lifecycle::claims::{self, Holder};
use crate::lifecycle::{
    CatalogState, Feed, Install, Key, Live, Packed, Record, Revision, StoredRecord, Table, Topic,
    record_id,
};
use crate::render::{Owner, names};

/// Of CSVs that replace one another and are all in the cluster.
pub const LONGEST_CHAIN: usize = 20;

/// Kept small, since a cluster may have thousands.
#[derive(PartialEq)]
pub struct Namespace {
    pub name: String,
    pub labels: Box<[(String, String)]>,
    pub terminating: bool,
    pub created: Option<Time>,
}

impl Namespace {
    /// The labels by which OperatorGroups mark their targets.
    pub fn markers(&self) -> impl Iterator<Item = &String> {
        self.labels
            .iter()
            .map(|(key, _)| key)
            .filter(|key| key.starts_with(labels::GROUP_UID_PREFIX))
    }

    pub fn lists_global_packages(&self) -> bool {
        let asked = self.labels.iter().find(|(key, _)| key == labels::GLOBAL_PACKAGES);
        let is_stock = self.name == labels::STOCK_NAMESPACE;
        self.name != HOME_NAMESPACE && asked.map_or(is_stock, |(_, value)| value == "true")
    }

    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        !self.terminating && selector.matches(&self.labels.iter().cloned().collect())
    }
}

/// What is filed under each topic, so that no lookup grows with the cluster.
pub(super) type Filing<T> = HashTrieMapSync<Topic, Set<Arc<T>>>;

#[derive(Clone, Default)]
pub struct View {
    pub subscriptions: Table<Parsed<Subscription>>,
    pub plans: Table<Parsed<InstallPlan>>,
    /// Without the copies.
    pub csvs: Table<Parsed<Csv>>,
    pub sources: Table<Parsed<CatalogSource>>,
    pub groups: Table<Parsed<OperatorGroup>>,
    pub conditions: Table<Parsed<OperatorCondition>>,
    pub settings: Table<Parsed<OlmConfig>>,
    pub namespaces: Table<Namespace>,
    pub(super) records: Table<StoredRecord>,
    /// The records that can be read.
    pub(super) installs: Map<Key, Arc<Install>>,
    pub(super) unreadable_records: usize,
    /// By collection.
    pub(super) managed: Vec<(Arc<ObjectId>, Table<Live>)>,
    pub(super) objects_by_topic: Filing<ObjectId>,
    pub(super) installs_by_topic: Filing<Key>,
    pub(super) catalogs: Map<ObjectId, CatalogState>,
    pub(super) kube_version: Option<Version>,
    /// It changes when etcd has gone back to a backup.
    pub era: u64,
    /// How often a watch has started over.
    pub relistings: u64,
    /// That count at each watch's latest new start.
    pub(super) relisted: HashTrieMapSync<Feed, u64>,
}

impl View {
    pub fn kube_version(&self) -> Option<&Version> {
        self.kube_version.as_ref()
    }

    /// Whether a watch that may deliver `id` has started over since [`Self::relistings`] was `then`.
    pub fn has_relisted(&self, id: &ObjectId, then: u64) -> bool {
        Feed::of(id).any(|feed| self.relisted.get(&feed).is_some_and(|count| *count > then))
    }

    /// Whether `namespace` exists and is not being deleted, so that objects can be made in it.
    pub fn is_open(&self, namespace: &str) -> bool {
        self.namespaces.get("", namespace).is_some_and(|found| !found.terminating)
    }

    /// None until the first attempt to read the catalog has ended.
    pub fn catalog(&self, source: &ObjectId) -> Option<&CatalogState> {
        self.catalogs.get(source)
    }

    /// The Subscriptions to `key`'s package. The first is the one that counts: the oldest, unless it
    /// is being deleted.
    pub fn subscriptions_to(&self, key: &Key) -> Vec<&Arc<Parsed<Subscription>>> {
        let ids = self.ids_under(Topic::subscriptions_to(&key.namespace, &key.package));
        let all = ids.filter_map(|id| self.subscriptions.get(&key.namespace, &id.name));
        let mut all = Vec::from_iter(all.filter(|found| found.spec.package == key.package));
        all.sort_by_key(|found| (found.is_deleting(), found.creation_timestamp()));
        all
    }

    pub fn subscription(&self, key: &Key) -> Option<&Arc<Parsed<Subscription>>> {
        self.subscriptions_to(key).first().copied()
    }

    /// The InstallPlans that Keelson has made for `key`.
    pub fn plans_of<'a>(
        &'a self,
        key: &'a Key,
    ) -> impl Iterator<Item = &'a Arc<Parsed<InstallPlan>>> {
        let ids = self.ids_under(Topic::plans_of(&key.namespace, &key.package));
        let all = ids.filter_map(|id| self.plans.get(&key.namespace, &id.name));
        all.filter(|plan| plan.labels().get(labels::PACKAGE) == Some(&key.package))
    }

    /// The installs of `namespace` that have rejections on record.
    pub fn rejecting<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Install>> {
        let filed = self.ever_claimants(Topic::rejections(namespace));
        filed.filter(move |install| install.key.namespace == namespace)
    }

    /// Fails if the record cannot be read, so that it is never written over.
    pub fn install(&self, key: &Key) -> Result<Option<&Arc<Install>>> {
        if self.unreadable_records > 0
            && let Some(stored) = self.records.get(HOME_NAMESPACE, &record_id(key).name)
            && let Err(fault) = &stored.install
        {
            return Err(ErrorKind::Unreadable.because(fault));
        }
        Ok(self.installs.get(key))
    }

    /// The record of `key`, or a blank one.
    pub fn record(&self, key: &Key) -> Result<Arc<Install>> {
        let blank = || Arc::new(Install::unsaved(Record::new(key)));
        Ok(self.install(key)?.cloned().unwrap_or_else(blank))
    }

    pub fn has_record(&self, secret: &ObjectId) -> bool {
        self.records.get(&secret.namespace, &secret.name).is_some()
    }

    pub fn installs(&self) -> impl Iterator<Item = &Arc<Install>> {
        self.installs.values()
    }

    pub fn installs_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Install>> {
        let from = self.installs.range(Key::new(namespace, "")..).map(|(_, install)| install);
        from.take_while(move |install| install.key.namespace == namespace)
    }

    /// Whether [`Self::installs`] has every record.
    pub fn is_every_record_readable(&self) -> bool {
        self.unreadable_records == 0
    }

    /// Whether some install accounts for the CSV `name`.
    pub fn is_recorded(&self, namespace: &str, name: &str) -> bool {
        self.install_of(namespace, name).is_some()
    }

    pub fn install_of(&self, namespace: &str, csv: &str) -> Option<&Arc<Install>> {
        let mut filed = self.ever_claimants(Topic::accounting_for(namespace, csv));
        filed.find(|install| install.accounts_for(namespace, csv))
    }

    /// Whether an install's claims count. A record with neither a CSV nor a Subscription may be
    /// waiting for the rest of a restore, so it is kept, but it must not stand in anyone's way.
    /// Nor must a first install that its OperatorGroup has turned away.
    pub fn is_living(&self, install: &Install) -> bool {
        let csv = |it: &Revision| self.csvs.get(&install.key.namespace, it.csv());
        if install.current.is_none()
            && install.active().and_then(csv).is_some_and(|it| it.is_unfit())
        {
            return false;
        }
        install.in_force().any(|it| csv(it).is_some())
            || (install.active().is_some() && self.subscription(&install.key).is_some())
    }

    pub fn living_installs(&self) -> impl Iterator<Item = &Arc<Install>> {
        self.installs().filter(|install| self.is_living(install))
    }

    /// The living installs that are filed under a topic of claims.
    pub fn claimants(&self, topic: Topic) -> impl Iterator<Item = &Arc<Install>> {
        self.ever_claimants(topic).filter(|install| self.is_living(install))
    }

    /// Likewise, with those that may come to life.
    pub fn ever_claimants(&self, topic: Topic) -> impl Iterator<Item = &Arc<Install>> {
        let keys = self.installs_by_topic.get(&topic).into_iter().flatten();
        keys.filter_map(|key| self.installs.get(&**key))
    }

    /// Whether an install claims `id` that does not account for the CSV `name`.
    pub fn is_claimed_by_another(&self, id: &ObjectId, namespace: &str, name: &str) -> bool {
        let mut all = self.claimants(Topic::claim(id));
        all.any(|install| install.claims(id) && !install.accounts_for(namespace, name))
            || !self.unreadable_holders(id).is_empty()
    }

    /// The installs whose record cannot be read and whose label is on `id`. They still claim it.
    pub fn unreadable_holders(&self, id: &ObjectId) -> Vec<&Key> {
        let Some(live) = self.live(id).filter(|_| self.unreadable_records > 0) else {
            return Vec::new();
        };
        let keys = self.records.all().filter(|it| it.install.is_err()).flat_map(|it| &it.key);
        keys.filter(|it| {
            live.labels.contains_key(&names::operator_label(&it.package, &it.namespace))
        })
        .collect()
    }

    /// The highest resource version of the records and Subscriptions.
    pub fn newest_version(&self) -> u64 {
        self.records.newest_version().max(self.subscriptions.newest_version())
    }

    /// The installs that claim `id`. The first is the one that writes it.
    pub fn holders(&self, id: &ObjectId) -> Vec<Holder<'_>> {
        claims::holders(id, self.claimants(Topic::claim(id)).map(|install| &install.record))
    }

    pub(super) fn table_of(&self, id: &ObjectId) -> Option<usize> {
        let is_it = |kind: &ObjectId| kind.kind == id.kind && kind.api_version == id.api_version;
        self.managed.iter().position(|(collection, _)| is_it(collection))
    }

    fn managed(&self, id: &ObjectId) -> Option<&Table<Live>> {
        self.managed.get(self.table_of(id)?).map(|(_, table)| table)
    }

    pub fn watches_kind_of(&self, id: &ObjectId) -> bool {
        self.managed(id).is_some_and(Table::is_listed)
    }

    /// An object that Keelson or OLM installed, or any CRD or APIService.
    pub fn live(&self, id: &ObjectId) -> Option<&Arc<Live>> {
        self.managed(id)?.get(&id.namespace, &id.name)
    }

    pub fn all_live(&self, kind: Kind) -> impl Iterator<Item = &Arc<Live>> {
        self.all_live_like(&kind.id("", ""))
    }

    /// The objects of `id`'s kind.
    pub fn all_live_like(&self, id: &ObjectId) -> impl Iterator<Item = &Arc<Live>> + use<'_> {
        self.managed(id).into_iter().flat_map(Table::all)
    }

    fn ids_under(&self, topic: Topic) -> impl Iterator<Item = &Arc<ObjectId>> {
        self.objects_by_topic.get(&topic).into_iter().flatten()
    }

    /// Takes from `newer` the kinds that this view does not watch.
    pub fn watch_like(&mut self, newer: &Self) {
        let lacking = newer.managed.iter().filter(|(kind, _)| !self.watches_kind_of(kind));
        let lacking = Vec::from_iter(lacking.cloned());
        self.managed.splice(..0, lacking);
    }

    pub fn live_under(&self, topic: Topic) -> impl Iterator<Item = &Arc<Live>> {
        self.ids_under(topic).filter_map(|id| self.live(id))
    }

    pub fn csvs_under(&self, topic: Topic) -> impl Iterator<Item = &Arc<Parsed<Csv>>> {
        self.ids_under(topic).filter_map(|id| self.csvs.get(&id.namespace, &id.name))
    }

    pub fn groups_under(&self, topic: Topic) -> impl Iterator<Item = &Arc<Parsed<OperatorGroup>>> {
        self.ids_under(topic).filter_map(|id| self.groups.get(&id.namespace, &id.name))
    }

    pub fn static_groups(&self) -> impl Iterator<Item = &Arc<Parsed<OperatorGroup>>> {
        self.groups_under(Topic::STATIC_GROUPS)
    }

    /// The names of the namespaces that have a group's `marker`.
    pub fn marked_with(&self, marker: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.ids_under(Topic::marker(marker)).filter(|id| id.is(kind::NAMESPACE)).map(|id| &id.name)
    }

    /// The objects that are labelled as those of the CSV `name`, and its copies.
    pub fn owned_by(&self, namespace: &str, name: &str) -> Vec<&Arc<Live>> {
        let owner = Owner::new(kind::CSV, namespace, name);
        let found = self.live_under(Topic::owned_by(namespace, &names::label_value(name)));
        found.filter(|live| owner.owns(&live.labels) || live.is_copy_of(namespace, name)).collect()
    }

    /// The objects that have an operator's `label`.
    pub fn labelled<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Arc<Live>> {
        self.live_under(Topic::labelled(label)).filter(move |live| live.labels.contains_key(label))
    }

    /// The CSV that the owner labels among `marks` name, if it exists.
    pub fn owner_of(&self, marks: &impl LabelSet) -> Option<&Arc<Parsed<Csv>>> {
        let namespace = marks.value(labels::COPIED_FROM).or(marks.value(labels::OWNER_NAMESPACE))?;
        // The label has the name, unless that is too long.
        let named = marks.value(labels::OWNER).and_then(|name| self.csvs.get(namespace, name));
        named
            .into_iter()
            .chain(self.csvs.within(namespace))
            .find(|csv| Owner::new(kind::CSV, namespace, csv.name()).owns(marks))
    }

    /// The CSV that `name` replaces, the one that this replaces, and so on, as far as they exist.
    pub fn predecessors<'a>(
        &'a self,
        namespace: &'a str,
        name: &str,
    ) -> impl Iterator<Item = &'a Arc<Parsed<Csv>>> + use<'a> {
        let replaced = move |csv: &&'a Arc<Parsed<Csv>>| {
            self.csvs.get(namespace, csv.spec.replaces.as_deref()?)
        };
        // They may name each other in a circle.
        std::iter::successors(self.csvs.get(namespace, name), replaced).skip(1).take(LONGEST_CHAIN)
    }

    /// The Secrets that hold the revision with this digest or key.
    pub fn revision_parts<'a>(&'a self, digest: &'a str) -> impl Iterator<Item = &'a Arc<Live>> {
        let key = Packed::key(digest);
        let found = self.live_under(Topic::revision(key));
        found.filter(move |part| Packed::key_in(&part.id) == Some(key))
    }

    /// The APIs that CRDs serve.
    pub fn custom_apis(&self) -> impl Iterator<Item = Gvk> {
        self.all_live(kind::CRD).filter_map(|live| live.as_crd()).flat_map(|crd| crd.apis())
    }

    /// The served APIs of kinds that a bundle may ship only if the cluster has them.
    pub fn add_ons(&self) -> Vec<Gvk> {
        let crds = self.live_under(Topic::ADD_ONS).filter_map(|live| live.as_crd());
        crds.flat_map(|crd| crd.apis()).collect()
    }
}
