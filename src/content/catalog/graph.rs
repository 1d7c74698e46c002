//! The rules that a channel's upgrade graph must follow.

use std::collections::{HashMap, HashSet};

/// An entry of a channel, by name.
pub struct Node<'a> {
    pub name: &'a str,
    pub replaces: Option<&'a str>,
    pub skips: Vec<&'a str>,
}

/// The positions of the entries that no entry replaces or skips. A valid channel has one.
pub fn heads(nodes: &[Node<'_>]) -> Vec<usize> {
    let older: HashSet<_> =
        nodes.iter().flat_map(|node| node.skips.iter().chain(&node.replaces)).collect();
    let heads = nodes.iter().enumerate().filter(|(_, node)| !older.contains(&node.name));
    heads.map(|(position, _)| position).collect()
}

/// The entries that are neither skipped nor on the chain of `replaces` from `head`.
///
/// The chain ends before a skipped entry. If it runs into itself, the error is where it does.
pub fn stranded<'a>(nodes: &[Node<'a>], head: &'a str) -> Result<Vec<&'a str>, &'a str> {
    let replaces: HashMap<_, _> = nodes.iter().map(|node| (node.name, node.replaces)).collect();
    let skipped: HashSet<_> = nodes.iter().flat_map(|node| node.skips.iter().copied()).collect();
    let (mut chain, mut next) = (HashSet::new(), Some(head));
    while let Some(name) = next {
        if !chain.insert(name) {
            return Err(name);
        }
        next = replaces.get(name).copied().flatten().filter(|older| !skipped.contains(older));
    }
    let names = nodes.iter().map(|node| node.name);
    Ok(names.filter(|name| !chain.contains(name) && !skipped.contains(name)).collect())
}
