//! Takes changes into a [`View`], and says whom each concerns.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::core::SelectorExt;
use semver::Version;
use serde::Deserialize;

use super::feed::{Feed, Sight};
use super::filing::{OwnKind, topics_of_install, topics_of_live};
use super::view::Filing;
use crate::api::{ObjectId, Parsed, kind};
use crate::lifecycle::{
    CatalogState, Install, Key, Live, Namespace, Sighting, StoredRecord, Table, Task, Topic,
    Update, View,
};
use crate::render::Scope;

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
        let is_new = matches!(feed, Feed::Managed(id) if !self.watches_kind_of(id));
        if matches!(update, Update::Listing) && !is_new {
            self.relistings += 1;
            self.relisted.insert_mut(feed.clone(), self.relistings);
        }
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
            let ObjectMeta {
                name, labels, deletion_timestamp, creation_timestamp: created, ..
            } = metadata;
            let (name, labels) = (name.unwrap_or_default(), labels.into_iter().flatten().collect());
            (
                sighting,
                Namespace { name, labels, terminating: deletion_timestamp.is_some(), created },
            )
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
        // Its Subscription has a say in its neighbours' plans, with its pin, once it has arrived.
        let [had_a_say, has_a_say] =
            both.map(|it| it.filter(|it| it.target.is_none()).map(|it| &it.pin));
        if had_a_say != has_a_say {
            changes.topics.push(Topic::any(kind::SUBSCRIPTION, &key.namespace));
        }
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
