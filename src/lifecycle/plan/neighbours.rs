//! The other operators in the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use crate::api::{Csv, CsvPhase, Parsed, kind};
use crate::content::catalog::Entry;
use crate::lifecycle::csv::verdict::is_shut_out;
use crate::lifecycle::reliance::Neighbour;
use crate::lifecycle::{Install, Key, Revision, Topic, View, outline, scope};

fn unrecorded(view: &View) -> impl Iterator<Item = &Arc<Parsed<Csv>>> {
    view.csvs.all().filter(|csv| {
        // Most are found under their package's key, which spares a search of their namespace.
        let mut installs =
            view.ever_claimants(Topic::claim(&csv.id())).chain(view.installs_in(csv.home()));
        !installs.any(|it| it.accounts_for(csv.home(), csv.name()) && view.is_living(it))
    })
}

/// All but `own`.
pub fn of(view: &View, own: &Key) -> Vec<Neighbour> {
    let runs = |csv: &&Arc<Parsed<Csv>>| {
        !csv.is_deleting() && !is_shut_out(csv) && csv.phase() != CsvPhase::Replacing
    };
    let by_hand = unrecorded(view).filter(runs).map(|csv| {
        let package = outline::package_of(csv).unwrap_or_default();
        (Key::new(csv.home(), &package), Arc::new(Entry::of(&outline::of_csv(csv, &package))), None)
    });
    let installs = view.living_installs();
    let recorded =
        installs.filter_map(|it| Some((it.key.clone(), it.entry.clone()?, Some(it.clone()))));
    let mut scopes = HashMap::new();
    let neighbour = |(key, entry, install): (Key, Arc<Entry>, Option<Arc<Install>>)| {
        let read = || scope::of(view, &key.namespace).ok().map(Arc::new);
        let scope = scopes.entry(key.namespace.clone()).or_insert_with(read).clone();
        let active = install.as_ref().and_then(|it| it.active()).filter(|it| it.origin.is_some());
        let is_admins = scope.as_ref().is_some_and(|scope| scope.service_account.is_none());
        Neighbour {
            is_trusted: active.map_or(is_admins, Revision::is_global),
            key,
            entry,
            scope,
            install,
        }
    };
    by_hand.chain(recorded).filter(|(key, ..)| key != own).map(neighbour).collect()
}

/// Likewise, without those whose OperatorGroup keeps them from running.
pub fn running(view: &View, own: &Key) -> Vec<Neighbour> {
    of(view, own).into_iter().filter(|other| other.scope.is_some()).collect()
}

/// What ends a wait that they are the cause of.
pub fn topics(view: &View) -> impl Iterator<Item = Topic> {
    let by_hand = unrecorded(view).map(|csv| Topic::object(&csv.id()));
    by_hand.chain([Topic::INSTALLS, Topic::any(kind::OPERATOR_GROUP, "")])
}
