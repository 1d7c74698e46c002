//! What installed operators own and require, read from their CSVs as the resolver reads them.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;

use crate::api::{Csv, CsvPhase, Parsed, Result, kind, labels};
use crate::cluster::Api;
use crate::content::catalog::Entry;
use crate::content::chart;
use crate::lifecycle::outline;
use crate::resolve::{Budget, Test, label};

pub struct Operator {
    pub namespace: String,
    pub csv: String,
    /// Its package and version.
    pub label: String,
    /// The kinds that it owns, or as a chart ships, by API group.
    pub owns: BTreeMap<String, BTreeSet<String>>,
    pub needs: Vec<Need>,
    /// Then its requirements are met, if only by a CRD that nobody here owns.
    pub is_running: bool,
}

impl Operator {
    pub fn is_wanting(&self) -> bool {
        !self.is_running && self.needs.iter().any(|need| need.provider.is_none())
    }
}

pub struct Need {
    pub requirement: String,
    /// A position among the operators.
    pub provider: Option<usize>,
}

pub async fn read(api: &Api, scope: Option<&str>) -> Result<Vec<Operator>> {
    let mut csvs = Vec::new();
    let collection = kind::CSV.id(scope.unwrap_or_default(), "");
    let mut keep = |csv| csvs.push(Parsed::<Csv>::read(csv).object);
    api.each(&collection, &format!("!{}", labels::COPIED_FROM), &mut keep).await?;
    Ok(relate(&csvs))
}

fn relate(csvs: &[Csv]) -> Vec<Operator> {
    let entry =
        |csv| Entry::of(&outline::of_csv(csv, &outline::package_of(csv).unwrap_or_default()));
    let entries: Vec<Entry> = csvs.iter().map(entry).collect();
    let operator = |(csv, entry): (&Csv, &Entry)| {
        let budget = Budget::of_bystander();
        let need = |requirement| {
            let test = Test::new(requirement, &budget);
            let able = (0..csvs.len())
                .filter(|&it| serves(&csvs[it], csv) && test.is_met_by(&entries[it], &budget));
            let provider = able.min_by_key(|&it| csvs[it].namespace() != csv.namespace());
            Need { requirement: test.to_string(), provider }
        };
        let mut owns = BTreeMap::<_, BTreeSet<_>>::new();
        let is_chart = entry.properties.iter().any(|it| it.kind == chart::PROPERTY);
        for api in entry.owns.iter().chain(entry.ships.iter().filter(|_| is_chart)) {
            owns.entry(api.group.clone()).or_default().insert(api.kind.clone());
        }
        Operator {
            namespace: csv.namespace().unwrap_or_default(),
            csv: csv.name_any(),
            label: label(entry),
            owns,
            is_running: csv.phase() == CsvPhase::Succeeded,
            needs: entry.requires.iter().map(need).collect(),
        }
    };
    csvs.iter().zip(&entries).map(operator).collect()
}

/// Whether `provider` is in the dependant's namespace, or watches all that the dependant does.
fn serves(provider: &Csv, dependant: &Csv) -> bool {
    let targets = |csv: &Csv| {
        let names = csv.annotations().get(labels::TARGET_NAMESPACES)?;
        Some(names.split(',').map(String::from).collect::<BTreeSet<_>>())
    };
    let covers = targets(provider).zip(targets(dependant));
    provider.namespace() == dependant.namespace()
        || covers.is_some_and(|(ours, theirs)| ours.contains("") || theirs.is_subset(&ours))
}
