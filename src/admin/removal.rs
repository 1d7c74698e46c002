//! What the controller will make of an uninstall, by its own rules and as far as the CSVs tell.

use std::sync::Arc;

use super::installed::{self, Sources};
use super::read::Shared;
use super::{Installed, read};
use crate::api::{HOME_NAMESPACE, OperatorGroup, Result, kind};
use crate::cluster::Api;
use crate::content::catalog::Entry;
use crate::lifecycle::reliance::{self, Neighbour};
use crate::lifecycle::{Key, outline};
use crate::render::Scope;

#[derive(Debug, Default)]
pub struct Removal {
    /// It is subscribed to, and its first install has not begun.
    pub is_absent: bool,
    /// The operators that keep it from going, as `CSV in NAMESPACE`.
    pub required_by: Vec<String>,
    /// The Subscriptions that Keelson made for its dependencies, and that go with it.
    pub dependencies: Vec<String>,
    pub gaps: Vec<String>,
}

pub async fn removal(api: &Api, operator: &Installed) -> Result<Removal> {
    let mut removal = Removal::default();
    // A CSV is simply deleted.
    if !operator.subscribed {
        return Ok(removal);
    }
    let namespace = &operator.namespace;
    let sources = match read::permitted(installed::gather(api, None).await, &mut removal.gaps)? {
        Some(everywhere) => everywhere,
        None => installed::gather(api, Some(namespace)).await?,
    };
    let is_it =
        |it: &&Sources| (&it.summary.namespace, &it.summary.name) == (namespace, &operator.name);
    removal.is_absent = sources.iter().find(is_it).is_some_and(|it| it.csvs.is_empty());
    let groups = read::list(api, kind::OPERATOR_GROUP, None, "").await;
    let groups = read::permitted(groups, &mut Vec::new())?.unwrap_or_default();
    for gap in &mut removal.gaps {
        *gap = format!("operators in other namespaces may require it, or its dependencies: {gap}");
    }
    let all = Vec::from_iter(sources.iter().filter_map(|it| neighbour(it, &groups)));
    let subscription = |key: &Key| {
        let mut all = sources.iter().filter_map(|it| it.subscription.as_ref());
        all.find(|it| it.home() == key.namespace && it.spec.package == key.package).cloned()
    };
    let own = Key::new(namespace, &operator.package);
    let (mut going, mut staying): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.key == own);
    if let Some((own, scope)) = going.first().and_then(|it| Some((&it.entry, it.scope.as_ref()?))) {
        let users = reliance::required_by((own, scope), &staying, &subscription);
        removal.required_by = users.into_iter().map(Neighbour::describe).collect();
    }
    // Each dependency that goes releases its own in turn.
    while let Some(gone) = going.pop() {
        for (next, its) in reliance::released((&gone.entry, namespace), &staying, &subscription) {
            staying.retain(|other| other.key != next.key);
            removal.dependencies.push(its.name().into());
            going.push(next);
        }
    }
    Ok(removal)
}

/// Users cannot read the records, so the catalog is taken from the Subscription.
fn neighbour(sources: &Sources, groups: &[Shared<OperatorGroup>]) -> Option<Neighbour> {
    let (csv, Installed { namespace, package, .. }) = (sources.csv()?, &sources.summary);
    let account = groups.iter().filter(|it| it.home() == namespace).find_map(|it| it.account());
    let source = sources.subscription.as_ref().map(|it| &it.spec.source_namespace);
    Some(Neighbour {
        key: Key::new(namespace, package),
        entry: Arc::new(Entry::of(&outline::of_csv(csv, package))),
        scope: Some(Arc::new(Scope {
            service_account: account.map(Into::into),
            ..Scope::last_of(csv)
        })),
        is_trusted: source.map_or(account.is_none(), |source| source == HOME_NAMESPACE),
        is_tenants: account.is_some() && source.is_none_or(|source| source != HOME_NAMESPACE),
        install: None,
    })
}
