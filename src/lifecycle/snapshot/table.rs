//! The objects of one watch, and Keelson's own writes to them.
//!
//! Because writes go in at once, no decision rests on a picture older than the last write. Tables
//! are persistent maps, so a snapshot shares them with the watches at no cost.

use std::sync::Arc;

use kube::api::ObjectMeta;
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

/// A namespace and a name.
pub type Name = (String, String);

/// An object before and after a change.
pub type Change<T> = (Option<Arc<T>>, Option<Arc<T>>);

pub enum Update<T> {
    /// The watch starts over, and will show every object again.
    Listing,
    Listed,
    /// The cluster no longer serves the kind, and the watch has ended.
    Unserved,
    Seen(T),
    Gone(T),
    /// The answer to a write.
    Written(T),
    /// Keelson has deleted it, and the watch has yet to say so.
    Deleted(Name),
}

impl<T> Update<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Update<U> {
        match self {
            Self::Listing => Update::Listing,
            Self::Listed => Update::Listed,
            Self::Unserved => Update::Unserved,
            Self::Seen(object) => Update::Seen(convert(object)),
            Self::Gone(object) => Update::Gone(convert(object)),
            Self::Written(object) => Update::Written(convert(object)),
            Self::Deleted(name) => Update::Deleted(name),
        }
    }
}

/// Where an object is, and how recent this sight of it.
pub struct Sighting {
    name: Name,
    version: u64,
}

impl Sighting {
    pub fn of(meta: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let version = meta.resource_version.as_ref().and_then(|version| version.parse().ok());
        Self { name: (text(&meta.namespace), text(&meta.name)), version: version.unwrap_or(0) }
    }
}

pub struct Table<T> {
    rows: Map<String, Map<String, (u64, Arc<T>)>>,
    watch: WatchState,
}

#[derive(Clone, Default)]
struct WatchState {
    is_listed: bool,
    /// The newest resource version that the watch has delivered.
    seen: u64,
    /// While listing afresh: what was known before and has not turned up yet.
    unconfirmed: Option<Set<Name>>,
    buried: Set<Name>,
    /// Whether the latest list had an object as it was before.
    has_gone_back: bool,
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), watch: self.watch.clone() }
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: Map::default(), watch: WatchState::default() }
    }
}

impl<T> Table<T> {
    pub fn is_listed(&self) -> bool {
        self.watch.is_listed
    }

    pub fn has_gone_back(&self) -> bool {
        self.watch.has_gone_back
    }

    pub fn newest_version(&self) -> u64 {
        let versions = self.rows.values().flat_map(Map::values).map(|(version, _)| *version);
        versions.fold(self.watch.seen, u64::max)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.rows.get(namespace)?.get(name).map(|(_, object)| object)
    }

    pub fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.rows.get(namespace).into_iter().flat_map(Map::values).map(|(_, object)| object)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.rows.values().flat_map(Map::values).map(|(_, object)| object)
    }
}

impl<T: PartialEq> Table<T> {
    pub(super) fn update(&mut self, update: Update<(Sighting, T)>) -> Vec<Change<T>> {
        let change = match update {
            Update::Listing => {
                let names = self.rows.iter().flat_map(|(namespace, rows)| {
                    rows.keys().map(move |name| (namespace.clone(), name.clone()))
                });
                let unconfirmed = Some(names.collect());
                self.watch = WatchState {
                    unconfirmed,
                    is_listed: self.is_listed(),
                    ..WatchState::default()
                };
                None
            }
            Update::Listed => {
                self.watch.is_listed = true;
                let gone = self.watch.unconfirmed.take().unwrap_or_default();
                return gone.iter().filter_map(|name| self.set(name, None)).collect();
            }
            Update::Unserved => {
                self.update(Update::Listing);
                let gone = self.update(Update::Listed);
                self.watch = WatchState::default();
                return gone;
            }
            Update::Seen((sighting, object)) => self.record(sighting, Some(object), true),
            Update::Gone((sighting, _)) => self.record(sighting, None, true),
            Update::Written((sighting, object)) => self.record(sighting, Some(object), false),
            Update::Deleted(name) => {
                self.set(&name, None).inspect(|_| self.watch.buried.insert_mut(name))
            }
        };
        Vec::from_iter(change)
    }

    fn record(&mut self, at: Sighting, object: Option<T>, from_watch: bool) -> Option<Change<T>> {
        let (Sighting { name, version }, watch) = (at, &mut self.watch);
        let known = self.rows.get(&name.0).and_then(|rows| rows.get(&name.1));
        let is_lower = known.is_some_and(|(known, _)| version < *known);
        // An answer that is not taken in confirms nothing.
        let pending = watch.unconfirmed.as_mut().filter(|_| from_watch || !is_lower);
        let listing = pending.map(|pending| pending.remove_mut(&name));
        // The watch may have passed this write, and even the object's deletion, already.
        let overtaken = !from_watch && version <= watch.seen;
        if from_watch && listing.is_none() {
            watch.seen = watch.seen.max(version);
        }
        // A lower version in a fresh list means that etcd has gone back to a backup.
        let is_believed = from_watch && listing == Some(true);
        watch.has_gone_back |= is_believed && is_lower;
        let is_older = is_lower && !is_believed;
        if overtaken || is_older || (from_watch && object.is_some() && watch.buried.contains(&name))
        {
            return None;
        }
        watch.buried.remove_mut(&name);
        self.set(&name, object.map(|object| (version, object)))
    }

    fn set(&mut self, (namespace, name): &Name, row: Option<(u64, T)>) -> Option<Change<T>> {
        let before = self.get(namespace, name).cloned();
        // An object that has not changed keeps its address, and so what was derived from it.
        let same = before.clone().filter(|old| row.as_ref().is_some_and(|(_, new)| **old == *new));
        let is_change = same.is_none() && (before.is_some() || row.is_some());
        let row = row.map(|(version, object)| (version, same.unwrap_or_else(|| Arc::new(object))));
        let mut rows = self.rows.get(namespace).cloned().unwrap_or_default();
        match row.clone() {
            Some(row) => rows.insert_mut(name.clone(), row),
            None => drop(rows.remove_mut(name)),
        }
        match rows.is_empty() {
            true => drop(self.rows.remove_mut(namespace)),
            false => self.rows.insert_mut(namespace.clone(), rows),
        }
        is_change.then(|| (before, row.map(|(_, object)| object)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name() -> Name {
        ("ns".into(), "a".into())
    }

    fn at(version: u64, object: &str) -> (Sighting, &str) {
        (Sighting { name: name(), version }, object)
    }

    fn after(updates: Vec<Update<(Sighting, &str)>>) -> Option<&str> {
        let mut table = Table::default();
        updates.into_iter().for_each(|update| drop(table.update(update)));
        table.get("ns", "a").map(|object| **object)
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let lagging = [Update::Seen(at(5, "older")), Update::Gone(at(6, "older"))];
        let updates = [Update::Written(at(7, "written"))].into_iter().chain(lagging);
        assert_eq!(after(updates.collect()), Some("written"));
    }

    #[test]
    fn a_kind_that_is_no_longer_served_has_no_objects_and_needs_a_new_watch() {
        let mut table = Table::default();
        for update in [Update::Listing, Update::Seen(at(5, "known")), Update::Listed] {
            table.update(update);
        }

        assert_eq!(table.update(Update::Unserved), [(Some(Arc::new("known")), None)]);
        assert!(!table.is_listed() && table.all().next().is_none());
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        assert_eq!(after(vec![Update::Gone(at(8, "")), Update::Written(at(7, "written"))]), None);
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_deletion_nor_hide_what_follows_it() {
        let deleted = || {
            let late = Update::Seen(at(6, "without its finalizer"));
            vec![Update::Seen(at(5, "known")), Update::Deleted(name()), late]
        };
        assert_eq!(after(deleted()), None);
        let mut updates = deleted();
        updates.extend([Update::Gone(at(7, "")), Update::Seen(at(8, "made anew"))]);
        assert_eq!(after(updates), Some("made anew"));
    }

    #[test]
    fn a_fresh_list_is_believed_over_all_but_a_write_made_since_it_began() {
        let (known, past) = (|| Update::Seen(at(9, "known")), || Update::Seen(at(5, "past")));
        assert_eq!(after(vec![known(), Update::Listing, past(), Update::Listed]), Some("past"));
        let written = Update::Written(at(10, "written"));
        assert_eq!(after(vec![known(), Update::Listing, written, past()]), Some("written"));
        let after_a_restore = Update::Written(at(6, "written"));
        assert_eq!(after(vec![known(), Update::Listing, after_a_restore, past()]), Some("past"));
    }

    #[test]
    fn a_fresh_list_drops_what_was_deleted_unseen() {
        let known = || Update::Seen(at(5, "known"));
        assert_eq!(after(vec![known(), Update::Listing]), Some("known"));
        assert_eq!(after(vec![known(), Update::Listing, Update::Listed]), None);
    }
}
