//! Puts the cluster's state to the resolver.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;

use super::offers::{self, CATALOG_LOADING, Offer};
use super::{Pass, adopt, living_installs, policy_of};
use crate::api::{CsvPhase, kind};
use crate::cluster::Install;
use crate::content::catalog::Entry;
use crate::content::property::Gvk;
use crate::controller::{Context, Problem, csv, group};
use crate::lifecycle::{Awaited, Key, Policy, Record, Revision, outline};
use crate::render::Scope;
use crate::resolve::{self, Held, Installed, Request, Resolution, Source};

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

pub const UNSATISFIABLE: &str = "ConstraintsNotSatisfiable";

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
        let recorded = installs.iter().any(|install| install.accounts_for(&id.namespace, &id.name));
        if !recorded
            && !csv.is_deleting()
            && !csv::is_shut_out(&csv)
            && csv.phase() != CsvPhase::Replacing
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
    let (offers, loading) = offers::visible(context, scope, offers::own(context, policy)?);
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
        let listed = |own: &Offer| own.snapshot.entry(&pass.key.package, &csv.name_any()).is_some();
        if offers.first().is_some_and(listed) {
            request.starting_csv = Some(csv.name_any());
        }
    }
    let mut requests = other_requests(pass, &offers, &neighbours);
    let own = from.map(|revision| Entry::of(&revision.outline));
    let namespace = scope.namespace.as_str();
    let mut installed = as_installed(&neighbours, namespace, &mut requests);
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
        Ok(resolution) => Ok(into_choice(resolution, &offers, &neighbours, scope)),
        Err(refusal) => Err(Problem::new(UNSATISFIABLE, refusal.to_string())),
    }
}

/// `neighbours` as the resolver sees them. Each one in `namespace` takes its own out of `requests`.
fn as_installed<'a>(
    neighbours: &'a [Neighbour],
    namespace: &str,
    requests: &mut BTreeMap<String, Request>,
) -> Vec<Installed<'a>> {
    let mut installed = Vec::new();
    for Neighbour { key, entry, overlaps, serves, relies, install } in neighbours {
        let subscription = (key.namespace == namespace)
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
    installed
}

fn into_choice(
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
