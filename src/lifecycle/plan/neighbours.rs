//! The other operators in the cluster.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::api::{Csv, CsvPhase, Parsed, kind};
use crate::content::catalog::Entry;
use crate::lifecycle::reliance::Neighbour;
use crate::lifecycle::{Install, Key, Topic, View, authority, fingerprint, outline, scope};
use crate::render::{Scope, Targets};

type Csvs<'a> = dyn Iterator<Item = &'a Arc<Parsed<Csv>>> + 'a;

fn is_unrecorded(view: &View, csv: &Parsed<Csv>) -> bool {
    view.install_of(csv.home(), csv.name()).is_none_or(|install| !view.is_living(install))
}

/// Those of `installs`, and those of `csvs` that have none, but for `own`.
pub fn among<'a>(
    view: &'a View,
    own: &Key,
    installs: &mut dyn Iterator<Item = &'a Arc<Install>>,
    csvs: &mut Csvs<'a>,
) -> Vec<Neighbour> {
    let runs = |csv: &&Arc<Parsed<Csv>>| {
        !csv.is_deleting() && !csv.is_shut_out() && csv.phase() != CsvPhase::Replacing
    };
    let by_hand = csvs.filter(|csv| is_unrecorded(view, csv)).filter(runs).map(|csv| {
        let package = outline::package_of(csv).unwrap_or_default();
        (Key::new(csv.home(), &package), Arc::new(Entry::of(&outline::of_csv(csv, &package))), None)
    });
    let living = installs.filter(|install| view.is_living(install));
    let recorded =
        living.filter_map(|it| Some((it.key.clone(), it.entry.clone()?, Some(it.clone()))));
    let mut scopes = HashMap::new();
    let neighbour = |(key, entry, install): (Key, Arc<Entry>, Option<Arc<Install>>)| {
        let read = || scope::of(view, &key.namespace).ok().map(Arc::new);
        let scope = scopes.entry(key.namespace.clone()).or_insert_with(read).clone();
        let active = install.as_ref().and_then(|it| it.active());
        let is_trusted = match active.filter(|it| it.origin.is_some()) {
            Some(revision) => revision.is_global(),
            None => authority::is_vouched_for(view, &key.namespace, None),
        };
        let is_tenants = !authority::is_vouched_for(view, &key.namespace, active);
        Neighbour { is_trusted, is_tenants, key, entry, scope, install }
    };
    by_hand.chain(recorded).filter(|(key, ..)| key != own).map(neighbour).collect()
}

/// All but `own`.
pub fn of(view: &View, own: &Key) -> Vec<Neighbour> {
    among(view, own, &mut view.installs(), &mut view.csvs.all())
}

/// Likewise, without those whose OperatorGroup keeps them from running.
pub fn running(view: &View, own: &Key) -> Vec<Neighbour> {
    of(view, own).into_iter().filter(|other| other.scope.is_some()).collect()
}

/// Of those, at least all whose group shares a namespace with `scope`.
pub fn near(view: &View, own: &Key, scope: &Scope) -> Vec<Neighbour> {
    let Targets::Only(targets) = &scope.targets else { return running(view, own) };
    let names = targets.iter().chain([&scope.namespace]).map(String::as_str);
    let topics = names.clone().map(Topic::targeting).chain([Topic::WIDE_GROUPS]);
    let groups = topics.flat_map(|topic| view.groups_under(topic));
    let homes = BTreeSet::from_iter(names.chain(groups.map(|group| group.home())));
    let mut installs = homes.iter().flat_map(|home| view.installs_in(home));
    let mut csvs = homes.iter().flat_map(|home| view.csvs.within(home));
    let mut found = among(view, own, &mut installs, &mut csvs);
    found.retain(|other| other.scope.is_some());
    found
}

/// Whether another operator than `own` may have a say in a move to `entry`, which has these `interests`.
pub fn may_care(view: &View, own: &Key, entry: &Entry, interests: &[Topic]) -> bool {
    let mut installs =
        interests.iter().chain([&Topic::CONSTRAINED]).flat_map(|it| view.ever_claimants(*it));
    let owners =
        entry.crd_names.iter().filter_map(|name| name.split_once('.')).map(Topic::api_owners);
    let mut csvs = owners.chain([Topic::FOREIGN_CSVS]).flat_map(|topic| view.csvs_under(topic));
    installs.any(|other| other.key != *own) || csvs.any(|csv| is_unrecorded(view, csv))
}

/// What ends a wait that any of them may be the cause of.
pub fn topics(view: &View) -> impl Iterator<Item = Topic> {
    let by_hand = view.csvs.all().filter(|csv| is_unrecorded(view, csv));
    let by_hand = by_hand.map(|csv| Topic::object(&csv.id()));
    by_hand.chain([Topic::INSTALLS, Topic::any(kind::OPERATOR_GROUP, "")])
}

/// Changes whenever an install that has one of `interests` and shares a namespace with `scope` moves.
pub fn standing(view: &View, own: &Key, scope: &Scope, interests: &[Topic]) -> u64 {
    let all = interests.iter().chain([&Topic::CONSTRAINED]).flat_map(|it| view.claimants(*it));
    let near = all.filter(|other| {
        other.key != *own
            && scope::of(view, &other.key.namespace).is_ok_and(|theirs| theirs.overlaps(scope))
    });
    fingerprint(BTreeSet::from_iter(near.map(|it| (&it.key, it.active().map(|it| &it.content)))))
}
