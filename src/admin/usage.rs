//! What each operator takes of the cluster, and who uses it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::installed::{self, Sources};
use super::quantity::requested;
use super::read::Shared;
use super::workloads::Workloads;
use crate::api::{ApiDescription, Csv, Error, ObjectId, Result, Subscription, kind, labels};
use crate::cluster::Api;
use crate::json::Json;
use crate::lifecycle::pods;
use crate::render::names;

const REQUESTS_AT_ONCE: usize = 8;
/// With operators in more namespaces than this, all pods are listed in one go.
const MAX_POD_LISTS: usize = 16;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Usage {
    pub operators: Vec<OperatorUsage>,
    /// What could not be counted, and so is missing from the figures.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorUsage {
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub pods: u64,
    pub cpu_millicores: u64,
    pub memory_bytes: u64,
    /// The objects of its CRDs, in the namespaces that it watches.
    pub resources: Vec<ResourceCount>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ResourceCount {
    /// The CRD's name.
    pub resource: String,
    /// Empty for cluster-scoped objects.
    pub namespace: String,
    pub count: u64,
}

impl OperatorUsage {
    /// How many custom resources it has.
    pub fn total(&self) -> u64 {
        self.resources.iter().map(|it| it.count).sum()
    }

    /// Its custom resources in groups, the largest first.
    pub fn count_by<'a>(&'a self, group: fn(&'a ResourceCount) -> &'a str) -> Vec<(&'a str, u64)> {
        let mut counts = BTreeMap::<_, u64>::new();
        for it in &self.resources {
            *counts.entry(group(it)).or_default() += it.count;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }
}

pub async fn usage(api: &Api, scope: Option<&str>) -> Result<Usage> {
    Ok(measure(api, &installed::gather(api, scope).await?).await)
}

/// As [`usage`], for the one operator `name`.
pub async fn operator_usage(api: &Api, namespace: &str, name: &str) -> Result<Usage> {
    Ok(measure(api, &[installed::find(api, namespace, name).await?]).await)
}

/// As [`usage`], for a caller that has the objects already.
pub async fn usage_of(
    api: &Api,
    subscriptions: Vec<Shared<Subscription>>,
    csvs: Vec<Shared<Csv>>,
) -> Usage {
    measure(api, &installed::join(subscriptions, csvs)).await
}

async fn measure(api: &Api, operators: &[Sources]) -> Usage {
    let blank = |Sources { summary, .. }: &Sources| OperatorUsage {
        namespace: summary.namespace.clone(),
        name: summary.name.clone(),
        package: summary.package.clone(),
        ..OperatorUsage::default()
    };
    let mut usage = Usage { operators: operators.iter().map(blank).collect(), gaps: Vec::new() };
    add_pods(api, operators, &mut usage).await;
    add_resources(api, operators, &mut usage).await;
    usage
}

async fn add_pods(api: &Api, operators: &[Sources], usage: &mut Usage) {
    let (mut rows, mut charts) = (BTreeMap::new(), Vec::new());
    for (row, operator) in operators.iter().enumerate() {
        rows.extend(operator.csvs.iter().map(|csv| (csv.id(), row)));
        for csv in &operator.csvs {
            match Workloads::of(api, csv).await {
                Ok(found) => charts.extend((!found.of_chart.is_empty()).then_some(found)),
                Err(error) => usage.gaps.push(error.message),
            }
        }
    }
    let mut namespaces = BTreeSet::from_iter(rows.keys().map(|csv| csv.namespace.as_str()));
    if namespaces.len() > MAX_POD_LISTS {
        namespaces = [""].into();
    }
    for namespace in namespaces {
        let mut add = |pod: Value| {
            let csv = pods::csv_of(&pod).unwrap_or_default();
            let row = rows.get(&kind::CSV.id(pod.text("/metadata/namespace"), csv));
            let row = row.or_else(|| rows.get(&charts.iter().find(|it| it.has(&pod))?.csv));
            let has_ended = ["Succeeded", "Failed"].contains(&pod.text("/status/phase"));
            if let Some(row) = row.filter(|_| !has_ended).map(|row| &mut usage.operators[*row]) {
                let whole = |amount: f64| amount.round() as u64;
                let (cpu, memory) = (requested(&pod, "cpu") * 1000.0, requested(&pod, "memory"));
                row.pods += 1;
                row.cpu_millicores = row.cpu_millicores.saturating_add(whole(cpu));
                row.memory_bytes = row.memory_bytes.saturating_add(whole(memory));
            }
        };
        let listed = api.each(&kind::POD.id(namespace, ""), "", &mut add).await;
        usage.gaps.extend(listed.err().map(|error| error.message));
    }
}

/// A CRD, and the operators that own it.
#[derive(Default)]
struct Owned<'a> {
    versions: Vec<&'a ApiDescription>,
    /// By row, the namespaces that each watches. None stands for all.
    owners: BTreeMap<usize, Option<BTreeSet<&'a str>>>,
    /// Where to look if the caller may not look everywhere.
    fallback: BTreeSet<&'a str>,
}

impl<'a> Owned<'a> {
    fn add(
        &mut self,
        row: usize,
        api: &'a ApiDescription,
        home: &'a str,
        targets: Option<BTreeSet<&'a str>>,
    ) {
        self.versions.push(api);
        self.fallback.extend(targets.clone().unwrap_or_else(|| [home].into()));
        self.owners.insert(row, targets);
    }
}

/// A chart's CSV names no CRDs, so they are found by the install's label.
async fn apis_of_chart(api: &Api, operator: &Sources) -> Result<Vec<ApiDescription>> {
    let mut apis = Vec::new();
    if operator.csvs.iter().any(|csv| csv.spec.install.strategy == "helm") {
        let label = names::operator_label(&operator.summary.package, &operator.summary.namespace);
        let mut add = |crd: Value| {
            let served = crd.items("/spec/versions").iter().filter(|it| it["served"] == true);
            apis.extend(served.map(|version| ApiDescription {
                name: crd.text("/metadata/name").into(),
                kind: crd.text("/spec/names/kind").into(),
                version: version.text("/name").into(),
                ..Default::default()
            }));
        };
        api.each(&kind::CRD.id("", ""), &label, &mut add).await?;
    }
    Ok(apis)
}

async fn add_resources(api: &Api, operators: &[Sources], usage: &mut Usage) {
    let mut shipped = Vec::new();
    for operator in operators {
        let apis = apis_of_chart(api, operator).await;
        shipped.push(apis.map_err(|error| usage.gaps.push(error.message)).unwrap_or_default());
    }
    let mut crds = BTreeMap::<&str, Owned>::new();
    for (row, operator) in operators.iter().enumerate() {
        let home = operator.summary.namespace.as_str();
        for described in &shipped[row] {
            crds.entry(&described.name).or_default().add(row, described, home, None);
        }
        for csv in &operator.csvs {
            // A CSV that no OperatorGroup has admitted serves nobody.
            let Some(targets) = csv.annotation(labels::TARGET_NAMESPACES) else {
                continue;
            };
            let targets = (!targets.is_empty()).then(|| BTreeSet::from_iter(targets.split(',')));
            for described in &csv.spec.crds.owned {
                crds.entry(&described.name).or_default().add(row, described, home, targets.clone());
            }
        }
    }
    let counting = Vec::from_iter(crds.values().map(|owned| count(api, owned).boxed()));
    let counted: Vec<_> = stream::iter(counting).buffered(REQUESTS_AT_ONCE).collect().await;
    for ((name, owned), (counts, faults)) in crds.iter().zip(counted) {
        usage.gaps.extend(faults.into_iter().map(|error| error.message));
        for (row, targets) in &owned.owners {
            let is_watched = |namespace: &str| {
                namespace.is_empty() || targets.as_ref().is_none_or(|it| it.contains(namespace))
            };
            for (namespace, &count) in counts.iter().filter(|(it, _)| is_watched(it)) {
                let (resource, namespace) = ((*name).into(), namespace.clone());
                usage.operators[*row].resources.push(ResourceCount { resource, namespace, count });
            }
        }
    }
}

/// A CRD's objects by namespace, and why some are not among them.
type Counted = (BTreeMap<String, u64>, Vec<Error>);

async fn count(api: &Api, owned: &Owned<'_>) -> Counted {
    for described in &owned.versions {
        let collection = ObjectId {
            api_version: format!("{}/{}", described.resource().1, described.version),
            kind: described.kind.clone(),
            namespace: String::new(),
            name: String::new(),
        };
        match api.count(&collection).await {
            Ok(counts) => return (counts, Vec::new()),
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_forbidden() => {
                return count_as_tenant(api, owned, &collection, error).await;
            }
            Err(error) => return (BTreeMap::new(), vec![error]),
        }
    }
    Default::default()
}

async fn count_as_tenant(api: &Api, owned: &Owned<'_>, all: &ObjectId, refusal: Error) -> Counted {
    let (mut counts, mut faults) = (BTreeMap::new(), Vec::new());
    for namespace in &owned.fallback {
        match api.count(&all.sibling(namespace, "")).await {
            Ok(found) => counts.extend(found),
            // The kind is cluster-scoped.
            Err(error) if error.is_not_found() => return (counts, vec![refusal]),
            Err(error) => faults.push(error),
        }
    }
    faults.extend(owned.owners.values().any(Option::is_none).then_some(refusal));
    (counts, faults)
}
