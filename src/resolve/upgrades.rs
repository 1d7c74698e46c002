//! The upgrade graph of one channel.
//!
//! Edges decide both order and succession. Versions matter only to `skipRange`.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use petgraph::graphmap::DiGraphMap;

use super::{Budget, Problem, Refusal, Request};
use crate::content::catalog::{Channel, Edge, Entry, Package};
use crate::content::version::Range;

/// What lets one bundle follow another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Replaces,
    Skips,
    SkipRange,
}

/// A channel's bundles by rank: first the chain, from the head down, then the others, newest first.
pub struct Upgrades<'a> {
    pub channel: &'a str,
    ranked: Vec<(&'a Entry, &'a Edge)>,
    chain_length: usize,
    ranks: HashMap<&'a str, usize>,
    /// Built on first use: a fresh install of the head needs none.
    edges: OnceCell<Edges<'a>>,
}

struct Edges<'a> {
    /// From older CSV names, which the channel need not hold, to newer ones.
    named: DiGraphMap<&'a str, Via>,
    /// By rank. Matched on demand, because as edges they would be quadratic in number.
    ranges: Vec<(usize, Range)>,
    ranges_cost: usize,
}

impl<'a> Upgrades<'a> {
    pub fn new(package: &'a Package, name: &'a str, channel: &'a Channel) -> Self {
        let member = |edge: &'a Edge| Some((package.bundles.get(edge.bundle)?, edge));
        let mut unranked: HashMap<&str, _> = (channel.edges.iter().filter_map(member))
            .map(|member| (&*member.0.name, member))
            .collect();
        let skipped: HashSet<&str> =
            (channel.edges.iter().flat_map(|edge| &edge.skips)).map(AsRef::as_ref).collect();

        let mut ranked = Vec::with_capacity(unranked.len());
        let mut others = Vec::new();
        let head = channel.edges.get(channel.head).and_then(member);
        let mut next = head.map(|(entry, _)| &*entry.name);
        while let Some((entry, edge)) = next.and_then(|name| unranked.remove(name)) {
            if skipped.contains(&*entry.name) {
                others.push((entry, edge));
            } else {
                ranked.push((entry, edge));
            }
            next = edge.replaces.as_deref();
        }
        let chain_length = ranked.len();
        others.extend(unranked.into_values());
        others.sort_by(|(a, _), (b, _)| (&b.version, &b.name).cmp(&(&a.version, &a.name)));
        ranked.append(&mut others);

        let ranks = ranked.iter().map(|(entry, _)| &*entry.name).zip(0..).collect();
        Self { channel: name, ranks, ranked, chain_length, edges: OnceCell::new() }
    }

    pub fn size(&self) -> usize {
        self.ranked.len()
    }

    pub fn entry(&self, rank: usize) -> &'a Entry {
        self.ranked[rank].0
    }

    pub fn head(&self) -> Option<&'a Entry> {
        self.chain().next()
    }

    /// What the channel offers, best first: along `replaces` from the head, without skipped entries.
    pub fn chain(&self) -> impl Iterator<Item = &'a Entry> {
        (0..self.chain_length).map(|rank| self.entry(rank))
    }

    pub fn is_on_chain(&self, rank: usize) -> bool {
        rank < self.chain_length
    }

    pub fn rank(&self, csv: &str) -> Option<usize> {
        self.ranks.get(csv).copied()
    }

    /// The ranks of the entries that name `csv` in `replaces` or `skips`.
    pub(super) fn naming(&self, csv: &str) -> impl Iterator<Item = (usize, Via)> {
        let edges = self.edges().named.edges(csv);
        let found: Vec<_> =
            edges.filter_map(|(_, newer, via)| Some((self.rank(newer)?, *via))).collect();
        found.into_iter()
    }

    /// The ranks of the entries that may directly follow `from`, best first.
    pub(super) fn successors(&self, from: &Entry, budget: &Budget) -> Vec<(usize, Via)> {
        let edges = self.edges();
        if !budget.spend(edges.ranges_cost + 10) {
            return Vec::new();
        }
        let covering = edges.ranges.iter().filter(|(_, range)| range.matches(&from.version));
        let covering = covering.map(|(rank, _)| (*rank, Via::SkipRange));
        let mut found: Vec<_> = self.naming(&from.name).chain(covering).collect();
        budget.spend(5 * found.len());
        let own = self.rank(&from.name);
        found.retain(|(rank, _)| self.is_ahead(*rank, from, own));
        found.sort_by_key(|(rank, _)| *rank);
        found.dedup_by_key(|(rank, _)| *rank);
        found
    }

    /// Whether an edge leads from `from` straight to `csv`.
    pub fn leads(&self, from: &Entry, csv: &str) -> bool {
        let successors = self.successors(from, &Budget::default());
        successors.iter().any(|(rank, _)| *self.entry(*rank).name == *csv)
    }

    /// By rank, the upgrades that the channel offers from each entry, best first. Of the many that
    /// a `skipRange` makes, only one that would be taken is listed.
    pub fn hops(&self) -> Result<Vec<Vec<(usize, Via)>>, Refusal> {
        let budget = Budget::default();
        let from = |rank| {
            let successors = self.successors(self.entry(rank), &budget).into_iter();
            let offered = successors.filter(|(rank, _)| self.is_on_chain(*rank)).enumerate();
            let listed = offered.filter(|(place, (_, via))| *place == 0 || *via != Via::SkipRange);
            listed.map(|(_, hop)| hop).collect()
        };
        let hops = (0..self.size()).map(from).collect();
        match self.head() {
            Some(head) if budget.is_spent() => Err(Refusal::too_complex(head.package.to_string())),
            _ => Ok(hops),
        }
    }

    /// An open-ended `skipRange` on an old entry covers the head too. Following it would upgrade
    /// in circles.
    fn is_ahead(&self, rank: usize, from: &Entry, from_rank: Option<usize>) -> bool {
        if self.is_on_chain(rank) {
            from_rank.is_none_or(|own| rank < own)
        } else {
            self.entry(rank).version > from.version
        }
    }

    fn edges(&self) -> &Edges<'a> {
        self.edges.get_or_init(|| {
            let mut named = DiGraphMap::with_capacity(self.size(), self.size());
            let mut ranges = Vec::new();
            let mut ranges_cost = 0;
            for (rank, (entry, edge)) in self.ranked.iter().enumerate() {
                for older in &edge.skips {
                    named.add_edge(&**older, &*entry.name, Via::Skips);
                }
                if let Some(older) = &edge.replaces {
                    named.add_edge(&**older, &*entry.name, Via::Replaces);
                }
                // OLM ignores a `skipRange` that it cannot read.
                if let Some(text) = &edge.skip_range
                    && let Ok(range) = Range::parse_olm(text)
                {
                    ranges.push((rank, range));
                    ranges_cost += 1 + text.len() / 16;
                }
            }
            Edges { named, ranges, ranges_cost }
        })
    }
}

/// A package's channels in order of preference: the default one, then the others by name.
pub(super) fn channels(package: &Package) -> impl Iterator<Item = Upgrades<'_>> {
    let open = package.channels_by_preference().filter(|(_, channel)| !channel.is_only_by_name);
    open.map(|(name, channel)| Upgrades::new(package, name, channel))
}

/// The channel that a request names, or else all of its package's in order of preference.
pub fn requested<'a>(
    problem: &Problem<'a>,
    request: &Request,
) -> Result<Vec<Upgrades<'a>>, Refusal> {
    let source = problem.sources.get(request.source);
    let source = source.ok_or_else(|| Refusal::no_catalog(request))?;
    let package = source.catalog.packages.get(&request.package);
    let package = package.ok_or_else(|| Refusal::no_package(request, source, problem))?;
    let Some(name) = request.channel.as_deref().filter(|name| !name.is_empty()) else {
        return Ok(channels(package).collect());
    };
    match package.channels.get_key_value(name) {
        Some((name, channel)) => Ok(vec![Upgrades::new(package, name, channel)]),
        None => Err(Refusal::no_channel(request, name, package)),
    }
}
