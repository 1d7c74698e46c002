//! Puts the cluster's state to the resolver.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::choice::{Choice, Pick, Question};
use super::neighbours;
use crate::api::kind;
use crate::content::catalog::Entry;
use crate::content::chart;
use crate::interrupt::Interrupt;
use crate::lifecycle::reliance::Neighbour;
use crate::lifecycle::{Awaited, Key, Policy, Record, View, interests};
use crate::resolve::upgrades::Upgrades;
use crate::resolve::{self, Budget, Installed, Request, Resolution, Source};

/// Answers [`Query::Resolve`](crate::lifecycle::Query). It is pure, but may take a good part of a
/// second. The error says why there is no choice.
pub fn resolve(
    view: &View,
    question: &Question,
    interrupt: &Interrupt,
) -> Result<Arc<Choice>, String> {
    let Question { key, scope, catalogs, from, .. } = question;
    let package = catalogs.first().and_then(|it| it.index.catalog.packages.get(&key.package));
    let own = from.as_ref().map(Entry::of);
    // Most packages need nothing and concern nobody, and should not pay for hundreds of neighbours.
    if package.is_some_and(|it| it.bundles.iter().chain(&own).all(|it| it.requires.is_empty()))
        && let Ok(choice) = among(view, question, None, interrupt)
        && choice
            .picks
            .iter()
            .all(|it| !neighbours::may_care(view, key, &it.entry, &choice.interests))
    {
        return Ok(choice);
    }
    among(view, question, Some(neighbours::near(view, key, scope)), interrupt)
}

/// With no `neighbours`, nothing else in the cluster counts either.
fn among(
    view: &View,
    question: &Question,
    neighbours: Option<Vec<Neighbour>>,
    interrupt: &Interrupt,
) -> Result<Arc<Choice>, String> {
    let Question { key, scope, request, catalogs, .. } = question;
    let (namespace, is_alone) = (key.namespace.as_str(), neighbours.is_none());
    let mut neighbours = neighbours.unwrap_or_default();
    let unadopted = question.unadopted.as_deref();
    neighbours.retain(|it| it.key.namespace != namespace || Some(&*it.entry.name) != unadopted);
    let mut requests = if is_alone { BTreeMap::new() } else { other_requests(view, question) };
    let mut installed = Vec::from_iter(neighbours.iter().map(|other| {
        let is_here = other.key.namespace == namespace;
        let subscription = is_here.then(|| requests.remove(&other.key.package)).flatten();
        Installed {
            entry: &other.entry,
            namespace: &other.key.namespace,
            subscription: subscription.filter(|_| other.install.is_some()),
            serves: other.serves(scope),
            overlaps: other.overlaps(scope),
            relies: other.relies_on(scope),
        }
    }));
    let own = question.from.as_ref().map(Entry::of);
    installed.extend(own.iter().map(|entry| {
        let subscription = Some(request.clone());
        Installed { entry, namespace, subscription, serves: true, overlaps: true, relies: true }
    }));
    let sources = catalogs.iter().map(|served| Source {
        name: &served.source.name,
        namespace: &served.source.namespace,
        priority: served.priority,
        catalog: &served.index.catalog,
    });
    let unowned =
        view.all_live(kind::CRD).take_while(|_| !is_alone).filter(|live| !live.is_managed());
    // No repository says which CRDs a chart's next version has, and none is ever deleted.
    let is_chart =
        |it: &&Installed| it.entry.properties.iter().any(|it| it.kind == chart::PROPERTY);
    let own_chart = installed.iter().filter(is_chart).filter(|it| it.namespace == namespace);
    let lasting = Vec::from_iter(own_chart.flat_map(|it| it.entry.ships.iter().cloned()));
    let served = unowned.filter_map(|live| live.as_crd()).flat_map(|crd| crd.apis());
    let problem = resolve::Problem {
        namespace,
        sources: sources.collect(),
        requests: vec![request.clone()],
        installed,
        pending: requests.into_values().collect(),
        served: served.chain(lasting).collect(),
        kube_version: view.kube_version().cloned(),
    };
    let resolution = resolve::resolve_within(&problem, &Budget::until(interrupt))
        .map_err(|refusal| refusal.to_string())?;
    let mut choice = into_choice(resolution, question, own.as_ref(), &neighbours);
    let entries = choice.picks.iter().map(|pick| &pick.entry).chain(&own);
    choice.interests = entries.flat_map(interests::of_entry).collect();
    choice.standing = neighbours::standing(view, key, scope, &choice.interests);
    Ok(Arc::new(choice))
}

/// What the other Subscriptions of the namespace ask for, by package, as far as they may be moved.
fn other_requests(
    view: &View,
    Question { key, catalogs, .. }: &Question,
) -> BTreeMap<String, Request> {
    let blank = Record::default();
    let all = view.subscriptions.within(&key.namespace);
    let free =
        all.filter(|it| it.spec.package != key.package && !it.spec.suspend && !it.is_deleting());
    let requests = free.filter_map(|subscription| {
        let spec = &subscription.spec;
        let source = catalogs.iter().map(|it| &it.source);
        let source = source
            .map(|id| (&id.namespace, &id.name))
            .position(|it| it == (&spec.source_namespace, &spec.source))?;
        let install = view.install(&Key::new(&key.namespace, &spec.package)).ok().flatten();
        let record = install.filter(|it| it.active().is_some()).map_or(&blank, |it| &it.record);
        let policy = Policy::read(subscription).ok().filter(|_| record.target.is_none())?;
        Some((spec.package.clone(), policy.request(record, source)))
    });
    requests.collect()
}

fn into_choice(
    resolution: Resolution,
    question: &Question,
    own: Option<&Entry>,
    neighbours: &[Neighbour],
) -> Choice {
    let is_under_way = |provider: &&Entry| {
        let mut here = neighbours.iter().filter(|it| it.key.namespace == question.key.namespace);
        here.any(|other| {
            other.entry.name == provider.name && other.install.iter().any(|it| it.target.is_some())
        })
    };
    let pick = |step: &resolve::Step| {
        let entries = resolution.steps.iter().map(|other| other.entry);
        let planned = entries.filter(|other| step.after.contains(&&*other.package));
        // A provider that another plan is still bringing in has to be healthy first too.
        let links = resolution.links.iter().filter(|link| link.dependant.name == step.entry.name);
        let under_way = links.filter_map(|link| link.provider).filter(is_under_way);
        let awaited =
            |it: &Entry| Awaited { package: it.package.to_string(), version: it.version.clone() };
        let catalog = question.catalogs.get(step.source)?;
        let package = catalog.index.catalog.packages.get(&*step.entry.package)?;
        let channel = Upgrades::new(package, step.channel, package.channels.get(step.channel)?);
        let mut installed = own.into_iter().chain(neighbours.iter().map(|it| &*it.entry));
        let from = installed.find(|entry| Some(&*entry.name) == step.replaces);
        Some(Pick {
            is_leap: from.is_some_and(|from| !channel.leads(from, &step.entry.name)),
            entry: step.entry.clone(),
            catalog: catalog.clone(),
            channel: step.channel.into(),
            after: planned.chain(under_way).map(awaited).collect(),
        })
    };
    let picks = resolution.steps.iter().filter_map(pick).collect();
    let held = resolution.outlooks.into_iter().next().and_then(|outlook| outlook.held);
    Choice { picks, held, notes: resolution.notes, ..Choice::default() }
}
