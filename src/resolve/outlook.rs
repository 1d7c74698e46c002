//! Where each request goes after this plan, and what keeps it from the head of its channel.

use std::collections::HashSet;

use super::model::{Model, NodeId, Origin};
use super::solver::{Selection, Solver};
use super::terms::{Bar, Candidate, Terms};
use super::upgrades::Upgrades;
use super::{Held, HeldReason, Outlook, Problem, explain, label};
use crate::content::catalog::Entry;
use crate::content::document::printable;

pub fn of_requests<'a>(
    model: &Model<'_, 'a>,
    solver: &mut Solver<'_, 'a>,
    selection: &Selection,
) -> Vec<Outlook<'a>> {
    let mut outlooks = Vec::new();
    let chosen = model.requests.iter().zip(&selection.requested);
    for (position, ((terms, goal), &id)) in chosen.enumerate() {
        let node = &model.nodes[id];
        let mut path = path(terms, node.entry);
        // A later hop that was a candidate this time too is known to be possible or not.
        let better = &goal.moves[..goal.moves.iter().take_while(|other| **other != id).count()];
        let mut conflict = None;
        if !better.is_empty() {
            let blocked = path.iter().enumerate().find_map(|(hops, candidate)| {
                let is_it =
                    |other: &&NodeId| std::ptr::eq(model.nodes[**other].entry, candidate.entry);
                let mut assumed = vec![*better.iter().find(is_it)?];
                assumed.extend(selection.requested.iter().take(position));
                (!solver.allows(&assumed)).then_some((hops, assumed))
            });
            if let Some((hops, assumed)) = blocked {
                let reasons = explain::refusal(model, &solver.core(&assumed), &assumed).reasons();
                let bundle = printable(&label(path[hops].entry));
                conflict = Some(Held {
                    reason: HeldReason::Conflict,
                    message: format!("{bundle} cannot be installed: {reasons}"),
                });
                path.truncate(hops);
            }
        }
        let end = path.last().map_or(node.entry, |candidate| candidate.entry);
        let channel = match (path.last(), node.origin) {
            (Some(&Candidate { channel, .. }), _) | (None, Origin::Catalog { channel, .. }) => {
                terms.channels().find(|upgrades| upgrades.channel == channel)
            }
            (None, _) => terms.channels().find(|all| all.rank(&end.name).is_some()),
        };
        let channel = channel.or(terms.channels().next());
        outlooks.push(Outlook {
            current: node.entry,
            channel: channel.map_or("", |upgrades| upgrades.channel),
            head: channel.and_then(Upgrades::head).unwrap_or(end),
            path: path.iter().map(|candidate| candidate.entry).collect(),
            held: conflict.or_else(|| held(terms, channel?, end, model.problem)),
        });
    }
    outlooks
}

/// The hops that the Subscription's own terms allow from `start`.
fn path<'a>(terms: &Terms<'_, 'a>, start: &'a Entry) -> Vec<Candidate<'a>> {
    let mut path: Vec<Candidate> = Vec::new();
    // Two channels can order the same bundles in opposite ways.
    let mut seen = HashSet::from([&start.name]);
    let mut at = start;
    while let Some((next, _)) =
        (terms.candidates(Some(at)).into_iter()).find(|(_, bar)| bar.is_none())
        && seen.insert(&next.entry.name)
    {
        path.push(next);
        at = next.entry;
    }
    path
}

fn held(terms: &Terms, channel: &Upgrades, end: &Entry, problem: &Problem) -> Option<Held> {
    let head = channel.head()?;
    if head.name == end.name && terms.in_range(end) {
        return None;
    }
    let candidates = terms.candidates(Some(end));
    let barred =
        (candidates.iter()).filter_map(|(candidate, bar)| Some((candidate.entry, (*bar)?)));
    // The admin knows of the range, so any other cause is the news.
    let barred = barred.min_by_key(|(_, bar)| *bar == Bar::Range);
    let range = terms.request.range.as_ref().map(ToString::to_string).unwrap_or_default();
    let setting = terms.request.range_setting.map(|setting| format!(" ({setting})"));
    let range = format!("{range}{}", setting.unwrap_or_default());
    let (here, channel) = (label(end), channel.channel);
    let message = match barred {
        Some((entry, bar)) if bar != Bar::Range => {
            format!("{}. {}", bar.describe(entry, problem.kube_version.as_ref()), bar.remedy())
        }
        _ if !terms.in_range(end) => format!(
            "{here} is outside the version range {range}, and no upgrade in channel {channel} leads into it. {}",
            Bar::Range.remedy()
        ),
        Some((next, _)) if terms.in_range(head) => format!(
            "The way to {} leads through {}, which is outside the version range {range}.",
            label(head),
            next.version
        ),
        Some(_) => format!("{} is available, but outside the version range {range}.", label(head)),
        None => format!(
            "Channel {channel} has no upgrade path from {here} to its head, {}. Choose a channel that has one, or reinstall.",
            head.version
        ),
    };
    let reason = match barred.map(|(_, bar)| bar) {
        Some(Bar::KubeVersion) => HeldReason::KubeVersion,
        Some(Bar::Failed) => HeldReason::FailedBefore,
        Some(Bar::Deprecated) => HeldReason::NoUpgradePath,
        None if terms.in_range(end) => HeldReason::NoUpgradePath,
        Some(Bar::Range) | None => HeldReason::VersionRange,
    };
    Some(Held { reason, message: printable(&message) })
}
