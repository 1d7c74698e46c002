//! Chooses the part of a catalog that a mirror needs: the versions that were asked for, the
//! upgrades between them, and what each of those depends on.
//!
//! No edge is made up or changed. Where two chosen versions are joined only through others, the
//! others are chosen too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::content::catalog::{Catalog, Channel, Entry, Package, Requirement};
use crate::content::property::Gvk;
use crate::resolve::upgrades::{self, Upgrades};
use crate::resolve::{self, Problem, Request, Source, label};

/// CSV names by channel.
pub type Channels = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
pub struct Selection {
    pub packages: BTreeMap<String, Channels>,
    /// What the chosen bundles need and the catalog does not have.
    pub warnings: BTreeSet<String>,
}

impl Selection {
    pub fn all(catalog: &Catalog) -> Self {
        let mut selection = Self::default();
        for package in catalog.packages.values() {
            for (name, channel) in &package.channels {
                package.members(channel).for_each(|entry| selection.add(entry, name));
            }
        }
        selection
    }

    /// `name` is what messages call the catalog.
    pub fn of(name: &str, catalog: &Catalog, requests: &[Request]) -> Result<Self, String> {
        let (provided, served) = absent_from(catalog);
        let mut problem = Problem {
            sources: vec![Source { name, namespace: "", priority: 0, catalog }],
            served,
            ..Problem::default()
        };
        let mut selection = Self::default();
        for request in requests {
            selection.ask(&problem, request)?;
        }
        let mut resolved = HashSet::new();
        loop {
            selection.join(catalog);
            let mut open = selection.entries(catalog);
            open.retain(|(entry, _)| {
                !entry.requires.is_empty() && resolved.insert((&entry.package, &entry.name))
            });
            if open.is_empty() {
                return Ok(selection);
            }
            for (entry, channel) in open {
                problem.requests = vec![Request {
                    package: entry.package.to_string(),
                    channel: Some(channel.to_owned()),
                    starting_csv: Some(entry.name.to_string()),
                    provided: provided.clone(),
                    ..Request::default()
                }];
                selection.add_dependencies(&problem, entry);
            }
        }
    }

    /// Each chosen bundle once, with one of its channels.
    pub fn entries<'a>(&self, catalog: &'a Catalog) -> Vec<(&'a Entry, &'a str)> {
        let mut entries = Vec::new();
        for (name, chosen) in &self.packages {
            let Some(package) = catalog.packages.get(name) else { continue };
            entries.extend(package.bundles.iter().filter_map(|entry| {
                let holds = |channel: &&String| {
                    chosen.get(*channel).is_some_and(|it| it.contains(&*entry.name))
                };
                Some((entry, package.channels.keys().find(holds)?.as_str()))
            }));
        }
        entries
    }

    fn add(&mut self, entry: &Entry, channel: &str) {
        let channels = self.packages.entry(entry.package.to_string()).or_default();
        channels.entry(channel.to_owned()).or_default().insert(entry.name.to_string());
    }

    fn ask(&mut self, problem: &Problem<'_>, request: &Request) -> Result<(), String> {
        let channels = upgrades::requested(problem, request).map_err(|why| why.to_string())?;
        let mut found = false;
        for channel in channels {
            for entry in (0..channel.size()).map(|rank| channel.entry(rank)) {
                if (request.range.iter()).all(|range| range.matches(&entry.version)) {
                    self.add(entry, channel.channel);
                    found = true;
                }
            }
        }
        match &request.range {
            Some(range) if !found => Err(format!(
                "no version of {} is in the range {range}; `keelson graph upgrades` shows them",
                request.package
            )),
            _ => Ok(()),
        }
    }

    /// Adds what an install of `entry` would bring.
    fn add_dependencies(&mut self, problem: &Problem<'_>, entry: &Entry) {
        match resolve::resolve(problem) {
            Ok(resolution) => {
                for step in &resolution.steps {
                    self.add(step.entry, step.channel);
                }
                let unmet = resolution.links.iter().filter(|it| it.provider.is_none());
                self.warnings.extend(unmet.map(|link| {
                    let (package, needed) = (&link.dependant.package, &link.requirement);
                    format!("{package} requires {needed}, which this catalog does not have")
                }));
            }
            Err(refusal) => {
                let entry = label(entry);
                let warning = format!("{entry} goes without its dependencies: {refusal}");
                self.warnings.insert(warning);
            }
        }
    }

    fn join(&mut self, catalog: &Catalog) {
        for (name, channels) in &mut self.packages {
            let Some(package) = catalog.packages.get(name) else { continue };
            for (name, channel) in &package.channels {
                if let Some(chosen) = channels.get_mut(name) {
                    join(package, name, channel, chosen);
                }
            }
        }
    }
}

/// Adds to `chosen` until an upgrade leads from each of them to the newest.
fn join(package: &Package, name: &str, channel: &Channel, chosen: &mut BTreeSet<String>) {
    let ranked = Upgrades::new(package, name, channel);
    let edges = || package.members(channel).zip(&channel.edges);
    let is_offered = |csv: &str| ranked.rank(csv).is_some_and(|it| ranked.is_on_chain(it));
    // The only way on from a skipped version is one that skips it.
    let mut open: Vec<String> = chosen.iter().cloned().collect();
    while let Some(csv) = open.pop() {
        let skipping = edges().filter(|(_, edge)| edge.skips.iter().any(|it| **it == *csv));
        let best = skipping.map(|(entry, _)| &*entry.name).min_by_key(|newer| {
            let nearness = std::cmp::Reverse(ranked.rank(newer));
            (!is_offered(newer), !chosen.contains(*newer), nearness)
        });
        open.extend(best.map(str::to_owned).filter(|it| chosen.insert(it.clone())));
    }
    let offered = chosen.iter().filter(|csv| is_offered(csv));
    let ranks: BTreeSet<usize> = offered.filter_map(|csv| ranked.rank(csv)).collect();
    let (Some(mut newest), Some(oldest)) = (ranks.first().copied(), ranks.last().copied()) else {
        return chosen.extend(ranked.head().map(|head| head.name.to_string()));
    };
    // A channel's head is what nothing replaces, and a skipped version may replace the newest.
    let is_replaced = |rank: usize| {
        edges().any(|(entry, edge)| {
            chosen.contains(&*entry.name)
                && edge.replaces.as_ref() == Some(&ranked.entry(rank).name)
        })
    };
    while newest > 0 && is_replaced(newest) {
        newest -= 1;
    }
    chosen.extend((newest..=oldest).map(|rank| ranked.entry(rank).name.to_string()));
}

/// The packages and APIs that bundles require and that must come from another catalog.
fn absent_from(catalog: &Catalog) -> (Vec<String>, Vec<Gvk>) {
    let entries = || catalog.packages.values().flat_map(|it| &it.bundles);
    let apis = entries().flat_map(|entry| entry.owns.iter().chain(&*entry.ships));
    let apis: HashSet<&Gvk> = apis.collect();
    let (mut packages, mut served) = (BTreeSet::new(), BTreeSet::new());
    for requirement in entries().flat_map(|entry| &entry.requires) {
        match requirement {
            Requirement::Package { name, .. } if !catalog.packages.contains_key(name) => {
                packages.insert(name.clone());
            }
            Requirement::Api(api) if !apis.contains(api) => drop(served.insert(api.clone())),
            _ => {}
        }
    }
    (Vec::from_iter(packages), Vec::from_iter(served))
}

#[cfg(test)]
mod tests;
