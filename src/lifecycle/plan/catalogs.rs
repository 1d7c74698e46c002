//! The catalogs that a Subscription can draw on.

use std::sync::Arc;

use crate::api::{HOME_NAMESPACE, Problem, Reason, kind, labels};
use crate::lifecycle::{Catch, Fetched, Flow, Policy, Served, Snapshot, View};
use crate::render::Scope;
use crate::wording::some_of;

/// The catalog that `policy` names, or what is wrong with it.
pub fn own<'a>(view: &'a View, policy: &Policy) -> Result<&'a Arc<Served>, Problem> {
    let id = kind::CATALOG_SOURCE.id(&policy.spec.source_namespace, &policy.spec.source);
    if view.sources.get(&id.namespace, &id.name).is_none() {
        let others = some_of(view.sources.within(&id.namespace).map(|other| other.name()), 5);
        let hint = if others.is_empty() { others } else { format!(", or name one of {others}") };
        let message = format!("Waiting for {id}, which does not exist. Create it{hint}.");
        return Err(Reason::CatalogNotFound.because(message));
    }
    match view.catalog(&id).map(|state| (&state.served, &state.fault)) {
        Some((Some(served), _)) => Ok(served),
        Some((None, Some(Problem { message, .. }))) => {
            Err(Reason::CatalogUnavailable.because(format!("Waiting for {id}: {message}")))
        }
        _ => Err(Reason::CatalogLoading.because(format!("Waiting for {id} to be read."))),
    }
}

/// The bundle of `csv`, if the catalog that `policy` names has it and it can be had now.
pub fn own_bundle<'a>(
    snapshot: &Snapshot<'a>,
    policy: &Policy,
    csv: &str,
) -> Flow<Option<&'a Fetched>> {
    let package = &policy.spec.package;
    match own(snapshot, policy).ok().filter(|catalog| catalog.entry(package, csv).is_some()) {
        Some(catalog) => Ok(snapshot.pull(catalog, package, csv).or_wait()?.ok()),
        None => Ok(None),
    }
}

/// Whether a choice for the package could depend on what other packages offer.
pub fn has_requirements(view: &View, policy: &Policy) -> bool {
    let package =
        own(view, policy).ok().and_then(|it| it.index.catalog.packages.get(&policy.spec.package));
    package.is_none_or(|package| package.bundles.iter().any(|entry| !entry.requires.is_empty()))
}

/// The catalogs that `scope` sees, and whether one of them has yet to be read for the first time.
pub fn visible(view: &View, scope: &Scope, own: &Arc<Served>) -> (Vec<Arc<Served>>, bool) {
    let group = view.groups.get(&scope.namespace, &scope.group);
    let hides_global =
        group.is_some_and(|it| it.annotation(labels::EXCLUDE_GLOBAL) == Some("true"));
    let global = (!hides_global && scope.namespace != HOME_NAMESPACE).then_some(HOME_NAMESPACE);
    let sources =
        [&*scope.namespace].into_iter().chain(global).flat_map(|it| view.sources.within(it));
    let others = sources.map(|source| source.id()).filter(|id| *id != own.source);
    let states = Vec::from_iter(others.map(|id| view.catalog(&id)));
    let served = states.iter().flatten().filter_map(|state| state.served.as_ref());
    ([own].into_iter().chain(served).cloned().collect(), states.contains(&None))
}
