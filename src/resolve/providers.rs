//! Finds the catalog bundles that meet a requirement, in OLM's order of preference.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::requirement::Test;
use super::terms::Candidate;
use super::{Budget, Problem, upgrades};
use crate::content::catalog::{Entry, Package};

#[derive(Default)]
pub struct Found<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// Packages with a match that their channels skip, which only a Subscription can ask for.
    pub skipping: Vec<&'a str>,
}

/// `home` is the catalog of the bundle that has the requirement.
pub fn find<'a>(
    problem: &Problem<'a>,
    test: &Test,
    home: Option<usize>,
    budget: &Budget,
) -> Found<'a> {
    let mut sources: Vec<_> = problem.sources.iter().enumerate().collect();
    sources.sort_by_key(|(position, source)| {
        let is_foreign = source.namespace != problem.namespace;
        (Some(*position) != home, Reverse(source.priority), is_foreign, source.name)
    });
    let mut found = Found::default();
    for (position, source) in sources {
        let packages = &source.catalog.packages;
        let mut candidates = Vec::new();
        let mut search = |package| {
            let skipped = in_package(package, position, test, budget, &mut candidates);
            found.skipping.extend(skipped.map(|entry| &*entry.package));
        };
        match test {
            Test::Package(name, _) => packages.get(name).into_iter().for_each(&mut search),
            Test::Api(api) => source.catalog.providers_of(api).for_each(&mut search),
            _ => packages.values().for_each(&mut search),
        }
        // The sort is stable, so packages and channels stay in order of name.
        candidates.sort_by_key(|(is_default, _)| !is_default);
        found.candidates.extend(candidates.into_iter().map(|(_, candidate)| candidate));
    }
    found
}

/// Adds each match once, with whether its channel is the default one. Returns one that no channel
/// offers, if there is any.
fn in_package<'a>(
    package: &'a Package,
    source: usize,
    test: &Test,
    budget: &Budget,
    found: &mut Vec<(bool, Candidate<'a>)>,
) -> Option<&'a Entry> {
    let matches = package.bundles.iter().filter(|entry| test.is_met_by(entry, budget));
    let mut matches: HashSet<&str> = matches.map(|entry| &*entry.name).collect();
    if matches.is_empty() {
        return None;
    }
    for upgrades in upgrades::channels(package) {
        budget.spend(20 * upgrades.size());
        let channel = upgrades.channel;
        for entry in upgrades.chain() {
            if matches.remove(&*entry.name) {
                let candidate = Candidate { entry, source, channel };
                found.push((channel == package.default_channel, candidate));
            }
        }
    }
    package.bundles.iter().find(|entry| matches.contains(&*entry.name))
}
