//! Which bundles one Subscription allows, whatever else is installed.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};

use semver::Version;

use super::upgrades::{self, Upgrades};
use super::{Budget, Problem, Refusal, RefusalKind, Request, label, nearest};
use crate::content::catalog::Entry;
use crate::content::property;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub entry: &'a Entry,
    pub source: usize,
    pub channel: &'a str,
}

/// What rules a bundle out by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    Range,
    KubeVersion,
    Failed,
    Deprecated,
}

impl Bar {
    /// The bars that hold for everyone, a dependency without a Subscription too.
    pub fn of(entry: &Entry, kube_version: Option<&Version>) -> Option<Self> {
        let mut kinds = entry.properties.iter().map(|property| &property.kind);
        if kinds.any(|kind| kind == property::DEPRECATED) {
            return Some(Self::Deprecated);
        }
        let needed = entry.min_kube_version.as_ref()?;
        (needed.cmp_precedence(kube_version?).is_gt()).then_some(Self::KubeVersion)
    }

    pub fn describe(self, entry: &Entry, kube_version: Option<&Version>) -> String {
        let text = |version: Option<&Version>| version.map(Version::to_string).unwrap_or_default();
        let bundle = label(entry);
        match self {
            Self::Range => format!("{bundle} is outside the version range"),
            Self::KubeVersion => format!(
                "{bundle} needs Kubernetes {} or later, and the cluster runs {}",
                text(entry.min_kube_version.as_ref()),
                text(kube_version)
            ),
            Self::Failed => format!("{bundle} failed here before"),
            Self::Deprecated => format!("{bundle} was withdrawn by its catalog (olm.deprecated)"),
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Range => "Change the version range or the channel.",
            Self::KubeVersion => "Upgrade Kubernetes, or choose a channel with older versions.",
            Self::Failed => "Wait for a newer version, or set spec.upgrade.retry to try it again.",
            Self::Deprecated => "Choose another channel, or wait for a newer version.",
        }
    }
}

pub struct Terms<'p, 'a> {
    pub request: &'p Request,
    kube_version: Option<&'p Version>,
    budget: &'p Budget,
    lanes: Vec<Lane<'a>>,
}

/// A channel as one Subscription sees it.
struct Lane<'a> {
    upgrades: Upgrades<'a>,
    /// Skipped entries are offered only to a range that nothing else would meet.
    offers_skipped: bool,
    /// By rank: whether an entry is in the range, or has an upgrade path into it.
    leads_into_range: OnceCell<Vec<bool>>,
}

impl Lane<'_> {
    fn offers(&self, rank: usize) -> bool {
        self.offers_skipped || self.upgrades.is_on_chain(rank)
    }
}

impl<'p, 'a> Terms<'p, 'a> {
    /// Fails if the catalog, package or channel does not exist.
    pub fn new(
        problem: &'p Problem<'a>,
        request: &'p Request,
        budget: &'p Budget,
    ) -> Result<Self, Refusal> {
        let channels = upgrades::requested(problem, request)?;
        let lane = |upgrades: Upgrades<'a>| Lane {
            offers_skipped: (request.range.as_ref())
                .is_some_and(|range| !upgrades.chain().any(|entry| range.matches(&entry.version))),
            upgrades,
            leads_into_range: OnceCell::new(),
        };
        let lanes = channels.into_iter().map(lane).collect();
        Ok(Self { request, kube_version: problem.kube_version.as_ref(), budget, lanes })
    }

    pub fn channels(&self) -> impl Iterator<Item = &Upgrades<'a>> {
        self.lanes.iter().map(|lane| &lane.upgrades)
    }

    pub fn starting_csv(&self) -> Option<&'p str> {
        self.request.starting_csv.as_deref().filter(|name| !name.is_empty())
    }

    pub fn in_range(&self, entry: &Entry) -> bool {
        self.request.range.as_ref().is_none_or(|range| range.matches(&entry.version))
    }

    /// What may be installed next, best first, given what is installed.
    pub fn allowed(&self, installed: Option<&Entry>) -> Vec<Candidate<'a>> {
        let mut seen = HashSet::new();
        (self.candidates(installed).into_iter())
            .filter(|(candidate, bar)| bar.is_none() && seen.insert(&*candidate.entry.name))
            .map(|(candidate, _)| candidate)
            .collect()
    }

    /// What the edges allow next, best first, each with what rules it out.
    pub fn candidates(&self, installed: Option<&Entry>) -> Vec<(Candidate<'a>, Option<Bar>)> {
        // The way into the range may lead through versions outside it. The way out never does.
        let may_approach = match installed {
            Some(entry) => !self.in_range(entry),
            None => self.starting_csv().is_some(),
        };
        let mut candidates = Vec::new();
        for lane in &self.lanes {
            let (source, channel) = (self.request.source, lane.upgrades.channel);
            for rank in self.ranks(lane, installed) {
                let entry = lane.upgrades.entry(rank);
                let wanted =
                    self.in_range(entry) || (may_approach && self.leads_into_range(lane)[rank]);
                let bar = if !wanted {
                    Some(Bar::Range)
                } else if self.has_failed(entry) {
                    Some(Bar::Failed)
                } else {
                    Bar::of(entry, self.kube_version)
                };
                candidates.push((Candidate { entry, source, channel }, bar));
            }
        }
        self.budget.spend(candidates.len());
        candidates
    }

    fn ranks(&self, lane: &Lane<'a>, installed: Option<&Entry>) -> Vec<usize> {
        let offered = |rank: &usize| lane.offers(*rank);
        let after = |entry| self.reachable(lane, entry).into_iter().filter(offered);
        match (installed, self.starting_csv()) {
            (Some(entry), _) => after(entry).collect(),
            (None, None) => (0..lane.upgrades.size()).filter(offered).collect(),
            (None, Some(csv)) => match lane.upgrades.rank(csv) {
                Some(rank) if self.has_failed(lane.upgrades.entry(rank)) => {
                    after(lane.upgrades.entry(rank)).chain([rank]).collect()
                }
                rank => rank.into_iter().collect(),
            },
        }
    }

    /// The successors of `from`, and theirs where a version may be passed over.
    fn reachable(&self, lane: &Lane<'a>, from: &Entry) -> BTreeSet<usize> {
        let upgrades = &lane.upgrades;
        let mut queue = upgrades.successors(from, self.budget);
        // A catalog may drop a failed version and still name it as the one that the fix replaces.
        let failed = self.request.failed.iter();
        for dropped in failed.filter(|csv| upgrades.rank(csv).is_none()) {
            let is_newer = |rank| upgrades.entry(rank).version > from.version;
            queue.extend(upgrades.naming(dropped).filter(|(rank, _)| is_newer(*rank)));
        }
        let mut reached = BTreeSet::new();
        while let Some((rank, _)) = queue.pop() {
            let entry = upgrades.entry(rank);
            let passable = self.has_failed(entry) || (self.request.direct && lane.offers(rank));
            if entry.name != from.name && reached.insert(rank) && passable {
                queue.extend(upgrades.successors(entry, self.budget));
            }
        }
        reached
    }

    fn has_failed(&self, entry: &Entry) -> bool {
        self.request.failed.iter().any(|csv| **csv == *entry.name)
    }

    fn leads_into_range<'l>(&self, lane: &'l Lane<'a>) -> &'l [bool] {
        lane.leads_into_range.get_or_init(|| {
            let upgrades = &lane.upgrades;
            let mut leads = vec![false; upgrades.size()];
            // Nearly all edges point to a lower rank, so this settles in a pass or two.
            let mut changed = true;
            while std::mem::take(&mut changed) && self.budget.spend(leads.len()) {
                for rank in 0..leads.len() {
                    let entry = upgrades.entry(rank);
                    let leads_on = || {
                        let successors = upgrades.successors(entry, self.budget);
                        successors.iter().any(|(next, _)| {
                            leads[*next]
                                && (lane.offers(*next) || self.has_failed(upgrades.entry(*next)))
                        })
                    };
                    if !leads[rank] && (self.in_range(entry) || leads_on()) {
                        leads[rank] = true;
                        changed = true;
                    }
                }
            }
            leads
        })
    }
}

/// Why a Subscription with nothing installed allows no bundle at all.
pub fn no_candidate(terms: &Terms, problem: &Problem) -> Refusal {
    let request = terms.request;
    let candidates = terms.candidates(None);
    let in_range = candidates.iter().find(|(_, bar)| *bar != Some(Bar::Range));
    if let Some((candidate, Some(bar))) = in_range {
        let mut fact = bar.describe(candidate.entry, problem.kube_version.as_ref());
        if candidates.len() > 1 {
            fact.push_str("; no other version fits either");
        }
        return Refusal::of(RefusalKind::Clash, request, fact, bar.remedy().to_owned());
    }
    let entries = || (terms.channels()).flat_map(|all| (0..all.size()).map(|rank| all.entry(rank)));
    let (fact, remedy) = match terms.starting_csv() {
        Some(csv) if candidates.is_empty() => (
            format!("startingCSV {csv} is not in the channel"),
            match nearest(csv, entries().map(|entry| &*entry.name)) {
                Some(name) => format!("Did you mean {name}?"),
                None => "Correct or remove startingCSV.".to_owned(),
            },
        ),
        Some(csv) => (
            format!("startingCSV {csv} is outside the version range, and no upgrade leads into it"),
            format!("Remove startingCSV, or change the {}.", request.its_range()),
        ),
        None => {
            let versions = || entries().map(|entry| &entry.version);
            let fact = match versions().min().zip(versions().max()) {
                Some((low, high)) if low != high => {
                    format!("no version is in that range; they run from {low} to {high}")
                }
                Some((only, _)) => format!("the only version is {only}"),
                None => "the channel is empty".to_owned(),
            };
            (fact, format!("Change the {} or the channel.", request.its_range()))
        }
    };
    Refusal::of(RefusalKind::NotFound, request, fact, remedy)
}
