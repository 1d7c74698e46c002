//! Draws the upgrade graph of one channel.

use std::collections::{BTreeMap, BTreeSet};

use super::{ChannelEntry, Rank};
use crate::content::bundle::legacy;
use crate::content::catalog::graph::{self, Node};

/// Entries with their ranks, the lowest first.
pub type Ranked = Vec<(Rank, ChannelEntry)>;

/// The entries of `known` from which an upgrade leads to `head`.
pub fn leading_to(head: &str, known: &BTreeMap<String, ChannelEntry>) -> Vec<ChannelEntry> {
    let edges = known.values().map(|entry| {
        let older = entry.skips.iter().chain([&entry.replaces]);
        (entry.name.as_str(), older.map(String::as_str).collect())
    });
    let mut names = legacy::reach(head, &edges.collect());
    loop {
        let entries = || names.iter().filter_map(|name| known.get(*name));
        let nodes: Vec<_> = entries().map(node).collect();
        // A cycle is left for the check of the whole package to report.
        let stranded: BTreeSet<_> = graph::stranded(&nodes, head).into_iter().flatten().collect();
        if stranded.is_empty() {
            return entries().cloned().collect();
        }
        names.retain(|name| !stranded.contains(name));
    }
}

fn node(entry: &ChannelEntry) -> Node<'_> {
    Node {
        name: &entry.name,
        replaces: Some(entry.replaces.as_str()).filter(|name| !name.is_empty()),
        skips: entry.skips.iter().map(String::as_str).collect(),
    }
}

/// Which lower versions the top of an X.Y series skips.
#[derive(Clone, Copy, PartialEq)]
pub enum Skipping {
    /// None: every version is a hop.
    Nothing,
    OwnSeries,
    AllLower,
}

/// Replaces the edges of `entries` by ones that follow from their versions.
pub fn link_by_version(entries: &mut Ranked, skipping: Skipping) -> Result<(), String> {
    let mut pairs = entries.iter().zip(entries.iter().skip(1));
    if let Some(((rank, a), (_, b))) = pairs.find(|(a, b)| a.0 == b.0) {
        return Err(format!(
            "{} and {} are both version {} apart from build metadata, so neither is newer; give \
             one a higher version",
            a.name, b.name, rank.version
        ));
    }
    let (mut lower, mut previous_top) = (Vec::new(), String::new());
    let is_one_hop = |(a, _): &(Rank, _), (b, _): &(Rank, _)| {
        skipping != Skipping::Nothing && a.series() == b.series()
    };
    for series in entries.chunk_by_mut(is_one_hop) {
        let Some(((_, top), rest)) = series.split_last_mut() else { continue };
        for (_, entry) in rest {
            (entry.replaces, entry.skips) = Default::default();
            lower.push(entry.name.clone());
        }
        top.replaces = std::mem::replace(&mut previous_top, top.name.clone());
        top.skips = lower.clone();
        top.skips.sort();
        match skipping {
            Skipping::AllLower => {
                lower.extend(Some(top.replaces.clone()).filter(|n| !n.is_empty()))
            }
            _ => lower.clear(),
        }
    }
    Ok(())
}
