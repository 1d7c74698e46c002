//! Finds the catalog bundles that meet a requirement, in OLM's order of preference.

use std::cmp::Reverse;

use super::requirement::Test;
use super::terms::Offer;
use super::{Budget, Problem, upgrades};
use crate::catalog::{Entry, Package};

/// `home` is the catalog of the bundle that has the requirement.
pub fn find<'a>(
    problem: &Problem<'a>,
    test: &Test,
    home: Option<usize>,
    budget: &Budget,
) -> Vec<Offer<'a>> {
    let mut sources: Vec<_> = problem.sources.iter().enumerate().collect();
    sources.sort_by_key(|(position, source)| {
        (
            Some(*position) != home,
            Reverse(source.priority),
            source.namespace != problem.namespace,
            source.name,
        )
    });
    let mut offers = Vec::new();
    for (position, source) in sources {
        let packages = &source.catalog.packages;
        let mut found = Vec::new();
        let mut search = |package| in_package(package, position, test, budget, &mut found);
        match test {
            Test::Package(name, _) => packages.get(name).into_iter().for_each(&mut search),
            _ => packages.values().for_each(&mut search),
        }
        // The sort is stable, so packages and channels stay in order of name.
        found.sort_by_key(|(is_default, _)| !is_default);
        offers.extend(found.into_iter().map(|(_, offer)| offer));
    }
    offers
}

/// Adds each match once, with whether its channel is the default one.
fn in_package<'a>(
    package: &'a Package,
    source: usize,
    test: &Test,
    budget: &Budget,
    found: &mut Vec<(bool, Offer<'a>)>,
) {
    let matches = package.bundles.iter();
    let matches = matches.filter(|entry| test.is_met_by(entry, budget));
    let mut matches: std::collections::HashSet<*const Entry> =
        matches.map(std::ptr::from_ref).collect();
    if matches.is_empty() {
        return;
    }
    for upgrades in upgrades::channels(package) {
        budget.spend(20 * upgrades.len());
        let channel = upgrades.channel;
        for entry in upgrades.chain() {
            if matches.remove(&std::ptr::from_ref(entry)) {
                let offer = Offer {
                    entry,
                    source,
                    channel,
                };
                found.push((channel == package.default_channel, offer));
            }
        }
    }
}
