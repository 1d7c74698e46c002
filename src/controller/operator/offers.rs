//! The catalogs that a Subscription can draw on.

use std::sync::Arc;

use kube::ResourceExt;

use crate::api::{CatalogSource, HOME_NAMESPACE, Parsed, kind, labels};
use crate::content::catalog::Entry;
use crate::controller::catalog::{self, Fetched, Snapshot, State};
use crate::controller::{Context, Problem};
use crate::lifecycle::Policy;
use crate::render::Scope;
use crate::wording::some_of;

pub const CATALOG_LOADING: &str = "CatalogLoading";
pub const CATALOG_NOT_FOUND: &str = "CatalogNotFound";

/// A catalog that can serve this namespace.
#[derive(Clone)]
pub struct Offer {
    pub source: Arc<Parsed<CatalogSource>>,
    pub state: State,
    pub snapshot: Arc<Snapshot>,
}

impl Offer {
    /// The bundle, or why it is not there yet. The calling task is woken when that changes.
    pub async fn fetch(&self, context: &Context, entry: &Entry) -> Result<Fetched, Problem> {
        catalog::fetch(context, &self.state, &self.snapshot, entry).await
    }
}

/// The catalog that `policy` names, or what is wrong with it.
pub fn own(context: &Context, policy: &Policy) -> Result<Offer, Problem> {
    let (namespace, name) = (&policy.spec.source_namespace, &policy.spec.source);
    context.tasks.listen(catalog::topic(namespace));
    let id = kind::CATALOG_SOURCE.id(namespace, name);
    let Some(source) = context.watched.catalogs.get(namespace, name) else {
        let others = some_of(
            context.watched.catalogs.peek_list(namespace).iter().map(|other| other.name_any()),
            5,
        );
        let hint =
            if others.is_empty() { String::new() } else { format!(", or name one of {others}") };
        return Err(Problem::new(
            CATALOG_NOT_FOUND,
            format!("Waiting for {id}, which does not exist. Create it{hint}."),
        ));
    };
    let state = context.catalogs.peek(namespace, name).unwrap_or_default();
    match (state.snapshot.clone(), &state.fault) {
        (Some(snapshot), _) => Ok(Offer { source, state, snapshot }),
        (None, Some(fault)) => {
            Err(Problem::new("CatalogUnavailable", format!("Waiting for {id}: {}", fault.message)))
        }
        (None, None) => Err(Problem::new(CATALOG_LOADING, format!("Waiting for {id} to be read."))),
    }
}

/// The catalogs that `scope` sees, and whether one of them has yet to be read for the first time.
pub fn visible(context: &Context, scope: &Scope, own: Offer) -> (Vec<Offer>, bool) {
    let group = context.watched.groups.peek(&scope.namespace, &scope.group);
    let hides_global =
        group.is_some_and(|group| group.annotation(labels::EXCLUDE_GLOBAL) == Some("true"));
    let global = (!hides_global && scope.namespace != HOME_NAMESPACE).then_some(HOME_NAMESPACE);
    let (mut offers, mut loading) = (Vec::new(), false);
    for namespace in [scope.namespace.as_str()].into_iter().chain(global) {
        context.tasks.listen(catalog::topic(namespace));
        for source in context
            .watched
            .catalogs
            .list(namespace)
            .into_iter()
            .filter(|source| source.uid() != own.source.uid())
        {
            let state = context.catalogs.peek(namespace, &source.name_any());
            loading |= state.is_none();
            offers.extend(state.and_then(|state| {
                Some(Offer { snapshot: state.snapshot.clone()?, source, state })
            }));
        }
    }
    offers.insert(0, own);
    (offers, loading)
}
