//! The watches that fill a [`View`], and whom each change concerns.

use std::borrow::Cow;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::core::{Expression, Selector, SelectorExt};
use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::view::Filing;
use crate::api::kind::Kind;
use crate::api::{
    CatalogSource, Csv, HOME_NAMESPACE, InstallPlan, ObjectId, OlmConfig, OperatorCondition,
    OperatorGroup, OwnResource, Parsed, Subscription, kind, labels,
};
use crate::content::bundle::kinds;
use crate::lifecycle::{
    CatalogState, Install, Key, Live, Namespace, Packed, Sighting, StoredRecord, Summary, Table,
    Task, Topic, Update, View, interests, outline, ownership,
};
use crate::render::{Scope, names};

/// Watched from the start, so that what an operator leaves behind is found by its labels. Other
/// kinds are watched once a bundle ships one.
const USUAL_KINDS: [Kind; 15] = [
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

pub const OWN_KINDS: [Kind; 7] = [
    kind::CATALOG_SOURCE,
    kind::CSV,
    kind::INSTALL_PLAN,
    kind::OLM_CONFIG,
    kind::OPERATOR_CONDITION,
    kind::OPERATOR_GROUP,
    kind::SUBSCRIPTION,
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// One of [`OWN_KINDS`].
    Own(Kind),
    Namespaces,
    Records,
    /// What Keelson applies in this collection.
    Managed(ObjectId),
}

impl Feed {
    pub fn initial() -> impl Iterator<Item = Self> {
        let managed = USUAL_KINDS.map(|kind| Self::Managed(kind.id("", "")));
        [Self::Namespaces, Self::Records].into_iter().chain(OWN_KINDS.map(Self::Own)).chain(managed)
    }

    pub fn collection(&self) -> ObjectId {
        match self {
            Self::Own(kind) => kind.id("", ""),
            Self::Namespaces => kind::NAMESPACE.id("", ""),
            Self::Records => kind::SECRET.id(HOME_NAMESPACE, ""),
            Self::Managed(collection) => collection.clone(),
        }
    }

    pub fn selector(&self) -> Selector {
        let equal = |key: &str, value: &str| Some(Expression::Equal(key.into(), value.into()));
        Selector::from_iter(match self {
            Self::Own(kind::CSV) => Some(Expression::DoesNotExist(labels::COPIED_FROM.into())),
            Self::Own(_) | Self::Namespaces => None,
            Self::Records => equal(labels::STORE, "record"),
            // Requirements are also met by APIs that others installed.
            Self::Managed(id) if id.is(kind::CRD) || id.is(kind::API_SERVICE) => None,
            Self::Managed(_) => equal(labels::MANAGED, "true"),
        })
    }

    /// Whether more of each object is read than a [`Summary`].
    pub fn reads_whole(&self) -> bool {
        matches!(self, Self::Own(_) | Self::Records)
    }

    pub fn reads_only_metadata(&self) -> bool {
        let detailed = [kind::DEPLOYMENT, kind::CRD, kind::API_SERVICE];
        !self.reads_whole() && !detailed.iter().any(|kind| self.collection().is(*kind))
    }

    /// Those that may deliver `id`, if its labels are right.
    pub fn of(id: &ObjectId) -> impl Iterator<Item = Self> + use<> {
        let own = OWN_KINDS.into_iter().find(|kind| id.is(*kind)).map(Self::Own);
        let records =
            (id.is(kind::SECRET) && id.namespace == HOME_NAMESPACE).then_some(Self::Records);
        let namespaces = id.is(kind::NAMESPACE).then_some(Self::Namespaces);
        own.or(records).or(namespaces).into_iter().chain([Self::Managed(id.sibling("", ""))])
    }
}

/// An object as a watch or the answer to a write shows it.
#[derive(Clone)]
pub enum Sight {
    Whole(Value),
    Summary(Box<Summary>),
}

impl Sight {
    fn whole(self) -> Value {
        match self {
            Self::Whole(object) => object,
            Self::Summary(summary) => serde_json::json!({"metadata": summary.metadata}),
        }
    }

    fn summary(self) -> Summary {
        match self {
            Self::Whole(object) => Summary::deserialize(object).unwrap_or_default(),
            Self::Summary(summary) => *summary,
        }
    }

    fn metadata(&self) -> Cow<'_, ObjectMeta> {
        match self {
            Self::Whole(it) => {
                Cow::Owned(ObjectMeta::deserialize(&it["metadata"]).unwrap_or_default())
            }
            Self::Summary(summary) => Cow::Borrowed(&summary.metadata),
        }
    }

    /// As in [`Live::fields_fingerprint`].
    pub fn owned_fields(&self) -> u64 {
        ownership(&self.metadata())
    }
}

/// What has changed, and the tasks that it is the very business of.
#[derive(Default)]
pub struct Changes {
    pub topics: Vec<Topic>,
    pub tasks: Vec<Task>,
    /// The task that made the change, and need not hear of it.
    pub known_to: Option<Task>,
    /// An object's spec, annotations or health is not as it was. The answer to a write that changes
    /// none of those may bring this before the watch does.
    pub has_news: bool,
}

trait OwnKind: OwnResource {
    const KIND: Kind;

    fn task(&self, namespace: String) -> Task;

    /// Whether a change is of interest to other tasks than its own.
    fn concerns_others(&self, _before: &Self) -> bool {
        true
    }

    fn filed_under(&self) -> Vec<Topic> {
        Vec::new()
    }

    /// Whether it may keep its install's claims from counting.
    fn is_dormant(&self) -> bool {
        false
    }
}

fn has_new_spec<K: OwnResource>(after: &K, before: &K) -> bool {
    let (after, before) = (after.meta(), before.meta());
    after.generation != before.generation || after.uid != before.uid
}

impl OwnKind for Subscription {
    const KIND: Kind = kind::SUBSCRIPTION;

    fn task(&self, namespace: String) -> Task {
        Task::Operator(Key { namespace, package: self.spec.package.clone() })
    }

    fn filed_under(&self) -> Vec<Topic> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        vec![Topic::subscriptions_to(namespace, &self.spec.package)]
    }

    fn concerns_others(&self, before: &Self) -> bool {
        has_new_spec(self, before)
    }
}

impl OwnKind for InstallPlan {
    const KIND: Kind = kind::INSTALL_PLAN;

    fn task(&self, namespace: String) -> Task {
        match self.labels().get(labels::PACKAGE) {
            Some(package) => Task::Operator(Key { namespace, package: package.clone() }),
            None => Task::Plan(namespace, self.name_any()),
        }
    }
}

impl OwnKind for Csv {
    const KIND: Kind = kind::CSV;

    fn task(&self, namespace: String) -> Task {
        Task::Csv(namespace, self.name_any())
    }

    fn is_dormant(&self) -> bool {
        self.is_unfit()
    }

    fn filed_under(&self) -> Vec<Topic> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        let replaced = self.spec.replaces.iter().map(|name| Topic::successors(namespace, name));
        self.spec
            .owned_apis()
            .map(|api| Topic::api_owners(api.resource()))
            .chain(replaced)
            .chain(
                (!self.annotations().contains_key(labels::REVISION)).then_some(Topic::FOREIGN_CSVS),
            )
            .chain([Topic::csvs_of(namespace, &outline::package_of(self).unwrap_or_default())])
            .collect()
    }
}

impl OwnKind for CatalogSource {
    const KIND: Kind = kind::CATALOG_SOURCE;

    fn task(&self, namespace: String) -> Task {
        Task::Catalog(namespace, self.name_any())
    }

    /// They hear of a new spec through what is then served.
    fn concerns_others(&self, before: &Self) -> bool {
        self.metadata.uid != before.metadata.uid
    }
}

impl OwnKind for OperatorGroup {
    const KIND: Kind = kind::OPERATOR_GROUP;

    fn task(&self, namespace: String) -> Task {
        Task::Groups(namespace)
    }

    fn concerns_others(&self, before: &Self) -> bool {
        let differs = |key: &str| before.annotations().get(key) != self.annotations().get(key);
        has_new_spec(self, before)
            || differs(labels::EXCLUDE_GLOBAL)
            || (self.spec.static_provided_apis && differs(labels::PROVIDED_APIS))
    }

    fn filed_under(&self) -> Vec<Topic> {
        let (spec, mut topics) = (&self.spec, vec![Topic::marker(&Scope::marker(self))]);
        let is_wide = spec.target_namespaces.iter().all(String::is_empty);
        topics.extend(spec.target_namespaces.iter().map(|name| Topic::targeting(name)));
        topics.extend(spec.static_provided_apis.then_some(Topic::STATIC_GROUPS));
        topics.extend(is_wide.then_some(Topic::WIDE_GROUPS));
        topics.extend((is_wide && spec.selector.is_some()).then_some(Topic::SELECTING_GROUPS));
        topics
    }
}

impl OwnKind for OperatorCondition {
    const KIND: Kind = kind::OPERATOR_CONDITION;

    fn task(&self, namespace: String) -> Task {
        Task::Condition(namespace, self.name_any())
    }
}

impl OwnKind for OlmConfig {
    const KIND: Kind = kind::OLM_CONFIG;

    fn task(&self, _: String) -> Task {
        Task::Settings
    }

    fn concerns_others(&self, before: &Self) -> bool {
        has_new_spec(self, before)
    }
}

fn topics_of_live(live: &Live) -> Vec<Topic> {
    let operators = live.labels.keys().filter(|key| key.starts_with(labels::OPERATOR_PREFIX));
    let mut topics = Vec::from_iter(operators.map(Topic::labelled));
    let original = live.label(labels::COPIED_FROM);
    let owner = original.or(live.label(labels::OWNER_NAMESPACE)).zip(live.label(labels::OWNER));
    topics.extend(owner.map(|(namespace, name)| Topic::owned_by(namespace, name)));
    topics.extend(original.map(|from| Topic::owned_by(from, &names::label_value(&live.id.name))));
    topics.extend(live.group_namespace().map(Topic::group_roles));
    if let Some(key) = Packed::key_in(&live.id) {
        topics.extend([Topic::REVISIONS, Topic::revision(key)]);
    }
    let known = live.as_crd().and_then(|crd| kinds::lookup(&crd.group, &crd.kind));
    topics.extend(known.filter(|known| known.add_on).map(|_| Topic::ADD_ONS));
    topics
}

fn topics_of_install(install: &Install) -> Vec<Topic> {
    let csvs = install.present().map(|it| Topic::accounting_for(&install.key.namespace, it.csv()));
    let promises = install.plan.iter().filter(|plan| !plan.to_hand_out.is_empty());
    let topics = install.in_force().flat_map(interests::of_revision).chain(csvs);
    topics.chain(promises.map(|_| Topic::PROMISES)).collect()
}

/// Moves `item` from the first set of topics to the second, and returns both.
fn refile<T: Ord>(filing: &mut Filing<T>, item: Arc<T>, [old, new]: [Vec<Topic>; 2]) -> Vec<Topic> {
    if old == new {
        return new;
    }
    for (topic, is_new) in old.iter().map(|it| (it, false)).chain(new.iter().map(|it| (it, true))) {
        let mut items = filing.get(topic).cloned().unwrap_or_default();
        match is_new {
            true => items.insert_mut(item.clone()),
            false => drop(items.remove_mut(&item)),
        }
        match items.is_empty() {
            true => drop(filing.remove_mut(topic)),
            false => filing.insert_mut(*topic, items),
        }
    }
    [old, new].concat()
}

impl View {
    /// Takes in the answer to a write.
    pub fn absorb(&mut self, id: &ObjectId, sight: Sight, changes: &mut Changes) {
        let labels = sight.metadata().labels.clone().unwrap_or_default();
        let is_watched =
            |it: &Feed| !matches!(it, Feed::Managed(id) if self.table_of(id).is_none());
        let feeds =
            Feed::of(id).filter(|feed| is_watched(feed) && feed.selector().matches(&labels));
        let feeds = Vec::from_iter(feeds);
        for (feed, sight) in feeds.iter().zip(std::iter::repeat_n(sight, feeds.len())) {
            self.take_in(feed, Update::Written(sight), changes);
        }
    }

    /// Takes in that the object with this `uid` has been deleted, where it is sure to be gone.
    pub fn forget(&mut self, id: &ObjectId, uid: Option<&str>, changes: &mut Changes) {
        let (namespace, name) = (&id.namespace, &id.name);
        for feed in Feed::of(id).filter(|_| uid.is_some()) {
            let known = match &feed {
                Feed::Own(kind::CSV) => {
                    let csv =
                        self.csvs.get(namespace, name).filter(|it| it.finalizers().is_empty());
                    csv.and_then(|csv| csv.metadata.uid.as_deref())
                }
                Feed::Records => {
                    let record = self.records.get(namespace, name);
                    record.and_then(|it| it.install.as_ref().ok()?.uid.as_deref())
                }
                Feed::Managed(_) if !id.is(kind::CRD) => self.live(id).map(|it| it.uid.as_str()),
                _ => None,
            };
            if known == uid {
                self.take_in(&feed, Update::Deleted((namespace.clone(), name.clone())), changes);
            }
        }
    }

    /// Each change wakes the task of the object, and those that wait for one of its topics.
    pub fn take_in(&mut self, feed: &Feed, update: Update<Sight>, changes: &mut Changes) {
        let is_listed = matches!(update, Update::Listed);
        match feed {
            Feed::Own(kind::SUBSCRIPTION) => self.own(|it| &mut it.subscriptions, update, changes),
            Feed::Own(kind::INSTALL_PLAN) => self.own(|it| &mut it.plans, update, changes),
            Feed::Own(kind::CSV) => self.own(|it| &mut it.csvs, update, changes),
            Feed::Own(kind::CATALOG_SOURCE) => self.own(|it| &mut it.sources, update, changes),
            Feed::Own(kind::OPERATOR_GROUP) => self.own(|it| &mut it.groups, update, changes),
            Feed::Own(kind::OLM_CONFIG) => self.own(|it| &mut it.settings, update, changes),
            Feed::Own(_) => self.own(|it| &mut it.conditions, update, changes),
            Feed::Namespaces => self.take_in_namespace(update, changes),
            Feed::Records => self.take_in_record(update, changes),
            Feed::Managed(collection) => self.take_in_live(collection, update, changes),
        }
        if is_listed && self.has_gone_back() {
            self.era += 1;
            changes.topics.push(Topic::ERA);
        }
    }

    /// Whether a fresh list has shown that etcd has gone back to a backup.
    fn has_gone_back(&self) -> bool {
        self.managed.iter().any(|(_, table)| table.has_gone_back())
            || self.records.has_gone_back()
            || self.subscriptions.has_gone_back()
            || self.plans.has_gone_back()
            || self.csvs.has_gone_back()
            || self.sources.has_gone_back()
            || self.groups.has_gone_back()
    }

    fn own<K: OwnKind>(
        &mut self,
        table: fn(&mut Self) -> &mut Table<Parsed<K>>,
        update: Update<Sight>,
        changes: &mut Changes,
    ) {
        let update = update.map(|sight| {
            let parsed = Parsed::<K>::read(sight.whole());
            (Sighting::of(parsed.meta()), parsed)
        });
        for (before, after) in table(self).update(update) {
            let Some(id) = before.as_ref().or(after.as_ref()).map(|it| Arc::new(it.id())) else {
                continue;
            };
            let both = [before.as_deref(), after.as_deref()];
            changes.tasks.extend(both.iter().flatten().map(|it| it.task(id.namespace.clone())));
            let filed = both.map(|it| it.map(|it| it.filed_under()).unwrap_or_default());
            let filed = refile(&mut self.objects_by_topic, id.clone(), filed);
            if both[0].zip(both[1]).is_none_or(|(before, after)| after.concerns_others(before)) {
                let any = [Topic::any(K::KIND, &id.namespace), Topic::any(K::KIND, "")];
                changes.topics.extend(filed.into_iter().chain(any).chain([Topic::object(&id)]));
            }
            changes.has_news |= both[0].zip(both[1]).is_some_and(|(before, after)| {
                let (old, new) = (before.meta(), after.meta());
                (old.generation, &old.annotations) != (new.generation, &new.annotations)
            });
            let [was, is] = both.map(|it| it.map(|it| &it.meta().uid));
            if K::KIND == kind::CSV && was != is {
                changes.topics.push(Topic::presence(&id.namespace, &id.name));
            }
            let [was_dormant, is_dormant] = both.map(|it| it.is_some_and(|it| it.is_dormant()));
            if was_dormant != is_dormant {
                changes.topics.extend([Topic::INSTALLS, Topic::presence(&id.namespace, &id.name)]);
            }
            if K::KIND == kind::OPERATOR_GROUP && was.is_some() && was != is {
                changes.tasks.push(Task::Markers);
            }
        }
    }

    fn take_in_namespace(&mut self, update: Update<Sight>, changes: &mut Changes) {
        let update = update.map(|sight| {
            let metadata = sight.summary().metadata;
            let sighting = Sighting::of(&metadata);
            let ObjectMeta { name, labels, deletion_timestamp, .. } = metadata;
            let (name, labels) = (name.unwrap_or_default(), labels.into_iter().flatten().collect());
            (sighting, Namespace { name, labels, terminating: deletion_timestamp.is_some() })
        });
        for (before, after) in self.namespaces.update(update) {
            self.note_namespace([before.as_deref(), after.as_deref()], changes);
        }
    }

    /// A label concerns only the groups that it marks, or whose selection it changes.
    fn note_namespace(&mut self, both: [Option<&Namespace>; 2], changes: &mut Changes) {
        let Some(id) = both[0].or(both[1]).map(|it| kind::NAMESPACE.id("", &it.name)) else {
            return;
        };
        let [was_open, is_open] = both.map(|it| it.map(|it| !it.terminating));
        if was_open != is_open {
            changes.topics.extend([Topic::object(&id), Topic::any(kind::NAMESPACE, "")]);
        }
        let [listed, lists] = both.map(|it| it.is_some_and(Namespace::lists_global_packages));
        changes.tasks.extend((listed != lists).then(|| Task::Packages(id.name.clone())));
        let markers = both.map(|it| it.into_iter().flat_map(Namespace::markers));
        let markers = markers.map(|labels| Vec::from_iter(labels.map(|it| Topic::marker(it))));
        if markers[0] != markers[1] {
            let is_stray = markers[1].iter().any(|it| self.groups_under(*it).next().is_none());
            changes.tasks.extend(is_stray.then_some(Task::Markers));
            changes.topics.extend(refile(&mut self.objects_by_topic, Arc::new(id), markers));
        }
        // No task runs before the first list has ended.
        let groups = self.groups_under(Topic::SELECTING_GROUPS);
        for group in groups.take_while(|_| self.namespaces.is_listed()) {
            let selector = Scope::selector(group).ok().flatten().filter(|it| !it.selects_all());
            let [was, is] = both
                .map(|it| it.zip(selector.as_ref()).is_some_and(|(it, by)| it.is_selected_by(by)));
            changes.topics.extend((was != is).then(|| Topic::selection(group.home())));
        }
    }

    fn take_in_live(&mut self, collection: &ObjectId, update: Update<Sight>, out: &mut Changes) {
        let update = update.map(|sight| {
            let summary = sight.summary();
            (Sighting::of(&summary.metadata), Live::of(collection, summary))
        });
        let (_, table) = match self.table_of(collection) {
            Some(position) => &mut self.managed[position],
            None => self.managed.push_mut((Arc::new(collection.clone()), Table::default())),
        };
        for (before, after) in table.update(update) {
            let filed = [&before, &after].map(|it| it.as_deref().map(topics_of_live));
            out.has_news |= (before.as_ref().zip(after.as_ref())).is_some_and(|(old, new)| {
                old.generation == new.generation && old.detail != new.detail
            });
            let Some(live) = after.or(before) else { continue };
            let filed = filed.map(Option::unwrap_or_default);
            out.topics.extend(refile(&mut self.objects_by_topic, live.id.clone(), filed));
            out.topics.push(Topic::object(&live.id));
            out.topics.extend(collection.is(kind::CRD).then(|| Topic::any(kind::CRD, "")));
        }
    }

    fn take_in_record(&mut self, update: Update<Sight>, changes: &mut Changes) {
        let update = update.map(|sight| {
            let secret = sight.whole();
            let metadata = ObjectMeta::deserialize(&secret["metadata"]).unwrap_or_default();
            (Sighting::of(&metadata), StoredRecord::read(&secret))
        });
        for (before, after) in self.records.update(update) {
            let both = [before.as_deref(), after.as_deref()];
            let [was, is] = both.map(|it| usize::from(it.is_some_and(|it| it.install.is_err())));
            self.unreadable_records = self.unreadable_records + is - was;
            let [before, after] = both.map(|it| it.and_then(StoredRecord::in_place).cloned());
            changes.topics.extend(both.iter().flatten().map(|it| Topic::object(&it.id)));
            changes.topics.extend((was != is).then_some(Topic::UNREADABLE));
            if let Some(key) = before.as_ref().or(after.as_ref()).map(|it| it.key.clone()) {
                self.set_install(&key, after, changes);
            }
        }
    }

    /// Tells those who depend on this install, but only of what concerns them: with hundreds of
    /// operators, waking all for every change would cost the square of their number.
    fn set_install(&mut self, key: &Key, after: Option<Arc<Install>>, changes: &mut Changes) {
        let before = self.installs.get(key).cloned();
        match after.clone() {
            Some(install) => self.installs.insert_mut(key.clone(), install),
            None => drop(self.installs.remove_mut(key)),
        }
        changes.tasks.push(Task::Operator(key.clone()));
        changes.topics.push(Topic::install(key));
        let both = [before.as_deref(), after.as_deref()];
        let filed = both.map(|install| install.map(topics_of_install).unwrap_or_default());
        let claims = refile(&mut self.installs_by_topic, Arc::new(key.clone()), filed);
        let [was, is] = both.map(|install| {
            let revisions = install.into_iter().flat_map(|install| install.in_force());
            let contents = Vec::from_iter(revisions.map(|revision| &revision.content));
            (
                contents,
                install
                    .map(|it| (it.failed.len(), &it.rejections))
                    .filter(|it| it.0 + it.1.len() > 0),
            )
        });
        if was != is {
            changes.topics.extend(claims.into_iter().chain([Topic::INSTALLS]));
            let revisions = both.into_iter().flatten().flat_map(|install| install.in_force());
            changes
                .tasks
                .extend(revisions.map(|it| Task::Csv(key.namespace.clone(), it.csv().into())));
        }
    }

    pub fn set_catalog(&mut self, id: &ObjectId, state: Option<CatalogState>, out: &mut Changes) {
        let before = self.catalogs.get(id);
        match before.zip(state.as_ref()).and_then(|(old, new)| new.changed_packages(old)) {
            Some(names) => out.topics.extend(names.map(|it| Topic::package(&id.namespace, it))),
            None => out.topics.push(Topic::catalogs(&id.namespace)),
        }
        match state {
            Some(state) => self.catalogs.insert_mut(id.clone(), state),
            None => drop(self.catalogs.remove_mut(id)),
        }
        out.topics.push(Topic::catalog_contents(&id.namespace));
        out.tasks.push(Task::Packages(id.namespace.clone()));
    }

    pub fn set_kube_version(&mut self, version: Option<Version>, changes: &mut Changes) {
        if self.kube_version != version {
            self.kube_version = version;
            changes.topics.push(Topic::KUBE_VERSION);
        }
    }
}
