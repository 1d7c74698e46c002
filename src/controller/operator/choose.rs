//! Puts the cluster's state to the resolver.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;

use super::{Pass, adopt, living_installs, policy_of};
use crate::api::{CatalogSource, HOME_NAMESPACE, labels};
use crate::catalog::Entry;
use crate::cluster::{Install, Parsed};
use crate::controller::catalog::{self, Snapshot, State};
use crate::controller::{Context, Problem, csv, group};
use crate::plan::{Awaited, Key, Policy, Record, Revision, outline, some_of};
use crate::property::Gvk;
use crate::render::{Scope, kind};
use crate::resolve::{self, Held, Installed, Request, Resolution, Source};

/// A catalog that can serve this namespace.
#[derive(Clone)]
pub struct Offer {
    pub source: Arc<Parsed<CatalogSource>>,
    pub state: State,
    pub snapshot: Arc<Snapshot>,
}

/// A bundle that the next plan adds.
pub struct Pick {
    pub entry: Entry,
    pub offer: Offer,
    pub channel: String,
    pub after: Vec<Awaited>,
}

#[derive(Default)]
pub struct Choice {
    /// Dependencies first.
    pub picks: Vec<Pick>,
    pub held: Option<Held>,
    pub notes: Vec<String>,
}

pub const CATALOG_LOADING: &str = "CatalogLoading";
pub const UNSATISFIABLE: &str = "ConstraintsNotSatisfiable";

/// The catalog that `policy` names, or what is wrong with it.
pub fn own_offer(context: &Context, policy: &Policy) -> Result<Offer, Problem> {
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
            "CatalogNotFound",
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
fn offers(context: &Context, scope: &Scope, own: Offer) -> (Vec<Offer>, bool) {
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

/// Another operator in the cluster, whoever installed it.
pub struct Neighbour {
    pub key: Key,
    pub install: Option<Arc<Install>>,
    pub entry: Entry,
    pub overlaps: bool,
    pub serves: bool,
    pub relies: bool,
}

pub fn neighbours(pass: &Pass, scope: &Scope) -> Vec<Neighbour> {
    let context = pass.context;
    let installs = living_installs(context);
    let mut found = Vec::new();
    for csv in context.watched.csvs.peek_list("") {
        let id = csv.id();
        let recorded = installs
            .iter()
            .any(|install| install.key.namespace == id.namespace && install.has_csv(&id.name));
        if !recorded
            && !csv.is_deleting()
            && !csv::is_shut_out(&csv)
            && csv.phase() != crate::api::CsvPhase::Replacing
        {
            let package = outline::package_of(&csv).unwrap_or_default();
            context.watched.csvs.get(&id.namespace, &id.name);
            found.push((
                Key::new(&id.namespace, &package),
                None,
                Entry::of(&outline::of_csv(&csv, &package)),
            ));
        }
    }
    found.extend(installs.iter().filter_map(|install| {
        Some((install.key.clone(), Some(install.clone()), install.entry.clone()?))
    }));
    let mut scopes = HashMap::new();
    let neighbour = |(key, install, entry): (Key, Option<Arc<Install>>, Entry)| {
        let theirs: &Option<Scope> = scopes
            .entry(key.namespace.clone())
            .or_insert_with(|| group::scope(context, &key.namespace).ok());
        let (theirs, here) = (theirs.as_ref()?, key.namespace == scope.namespace);
        let active = install
            .as_ref()
            .and_then(|install| install.active())
            .filter(|revision| revision.origin.is_some());
        let trusted = active.map_or(theirs.service_account.is_none(), Revision::is_global);
        Some(Neighbour {
            overlaps: here || theirs.overlaps(scope),
            serves: here || (trusted && theirs.covers(scope)),
            relies: here || scope.covers(theirs),
            key,
            install,
            entry,
        })
    };
    found.into_iter().filter(|(key, ..)| key != pass.key).filter_map(neighbour).collect()
}

/// APIs of CRDs that no operator installed.
fn unowned_apis(context: &Context) -> Vec<Gvk> {
    let crds = context.managed.peek_all(kind::CRD);
    crds.iter()
        .filter(|live| !live.is_managed())
        .filter_map(|live| live.as_crd())
        .flat_map(|crd| crd.apis())
        .collect()
}

/// What the other Subscriptions of the namespace ask for, by package, as far as they may be moved.
fn other_requests(
    pass: &Pass,
    offers: &[Offer],
    installs: &[Neighbour],
) -> BTreeMap<String, Request> {
    let mut requests = BTreeMap::new();
    for subscription in pass.context.watched.subscriptions.peek_list(&pass.key.namespace) {
        let spec = &subscription.spec;
        let source = offers.iter().position(|offer| {
            offer.source.id() == kind::CATALOG_SOURCE.id(&spec.source_namespace, &spec.source)
        });
        let key = Key::new(&pass.key.namespace, &spec.package);
        let install = installs
            .iter()
            .find(|other| other.key == key)
            .and_then(|other| other.install.as_deref());
        let is_free = !spec.suspend
            && !subscription.is_deleting()
            && install.is_none_or(|install| install.target.is_none());
        if let (Some(source), Ok(policy), true) =
            (source, policy_of(&subscription), is_free && key != *pass.key)
        {
            let blank = Record::default();
            requests.insert(
                key.package,
                policy.request(install.map_or(&blank, |install| &install.record), source),
            );
        }
    }
    requests
}

/// What should follow `from`, or come first if that is nothing.
pub fn choose(
    pass: &Pass,
    policy: &Policy,
    scope: &Scope,
    record: &Record,
    from: Option<&Revision>,
) -> Result<Choice, Problem> {
    let context = pass.context;
    let (offers, loading) = offers(context, scope, own_offer(context, policy)?);
    let ids: Vec<_> = offers.iter().map(|offer| offer.source.id()).collect();
    let sources = offers.iter().zip(&ids).map(|(offer, id)| Source {
        name: &id.name,
        namespace: &id.namespace,
        priority: offer.source.spec.priority.unwrap_or_default(),
        catalog: &offer.snapshot.catalog,
    });
    let mut request = policy.request(record, 0);
    let mut neighbours = neighbours(pass, scope);
    // A CSV of this package that could not be adopted is installed properly, at its version if possible.
    if let Some(csv) = adopt::candidate(pass).filter(|_| from.is_none()) {
        neighbours.retain(|other| {
            other.key.namespace != scope.namespace || *other.entry.name != csv.name_any()
        });
        let package =
            offers.first().and_then(|own| own.snapshot.catalog.packages.get(&pass.key.package));
        if package.is_some_and(|package| {
            package.bundles.iter().any(|entry| *entry.name == csv.name_any())
        }) {
            request.starting_csv = Some(csv.name_any());
        }
    }
    let mut requests = other_requests(pass, &offers, &neighbours);
    let own = from.map(|revision| Entry::of(&revision.outline));
    let mut installed = Vec::new();
    for Neighbour { key, entry, overlaps, serves, relies, install } in &neighbours {
        let subscription = (key.namespace == scope.namespace)
            .then(|| requests.remove(&key.package))
            .flatten()
            .filter(|_| install.is_some());
        installed.push(Installed {
            entry,
            namespace: &key.namespace,
            subscription,
            serves: *serves,
            overlaps: *overlaps,
            relies: *relies,
        });
    }
    let namespace = scope.namespace.as_str();
    installed.extend(own.iter().map(|entry| Installed {
        entry,
        namespace,
        subscription: Some(request.clone()),
        serves: true,
        overlaps: true,
        relies: true,
    }));
    let problem = resolve::Problem {
        namespace,
        sources: sources.collect(),
        requests: vec![request],
        installed,
        pending: requests.into_values().collect(),
        served: unowned_apis(context),
        kube_version: context.kube_version(),
    };
    let started = Instant::now();
    // CEL constraints can take a good part of a second.
    let outcome = tokio::task::block_in_place(|| resolve::resolve(&problem));
    context.counters.count_resolution(outcome.is_ok(), started.elapsed());
    // A dependency might be better met, or only met, by the catalog that is still being read.
    if loading
        && outcome.as_ref().map_or(true, |found| {
            found.steps.iter().any(|step| *step.entry.package != pass.key.package)
        })
    {
        return Err(Problem::new(CATALOG_LOADING, "Waiting for the other catalogs to be read."));
    }
    match outcome {
        Ok(resolution) => Ok(owned(resolution, &offers, &neighbours, scope)),
        Err(refusal) => Err(Problem::new(UNSATISFIABLE, refusal.to_string())),
    }
}

fn owned(
    resolution: Resolution,
    offers: &[Offer],
    neighbours: &[Neighbour],
    scope: &Scope,
) -> Choice {
    let awaited = |entry: &Entry| Awaited {
        package: entry.package.to_string(),
        version: entry.version.clone(),
    };
    let pick = |step: &resolve::Step| {
        let planned = resolution
            .steps
            .iter()
            .map(|other| other.entry)
            .filter(|other| step.after.contains(&&*other.package));
        // A provider that another plan is still bringing in has to be healthy first too.
        let providers = resolution
            .links
            .iter()
            .filter(|link| link.dependant.name == step.entry.name)
            .filter_map(|link| link.provider);
        let under_way = providers.filter(|provider| {
            let mut here = neighbours.iter().filter(|other| {
                other.key.namespace == scope.namespace && other.entry.name == provider.name
            });
            here.any(|other| other.install.as_ref().is_some_and(|install| install.target.is_some()))
        });
        let after = planned.chain(under_way).map(awaited).collect();
        Some(Pick {
            entry: step.entry.clone(),
            offer: offers.get(step.source)?.clone(),
            channel: step.channel.into(),
            after,
        })
    };
    let picks = resolution.steps.iter().filter_map(pick).collect();
    Choice {
        picks,
        held: resolution.outlooks.into_iter().next().and_then(|outlook| outlook.held),
        notes: resolution.notes,
    }
}
