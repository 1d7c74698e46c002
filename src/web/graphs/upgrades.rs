//! A channel's upgrade graph: a row for each version, the newest on top.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{figure, fitted};
use crate::admin::{Channel, Entry};

const WIDTH: usize = 290;
const ROW: usize = 36;
const RADIUS: usize = 6;
/// The most room that lanes take, on the left of the versions.
const GUTTER: usize = 72;

type Point = (usize, usize);

fn middle(row: usize) -> usize {
    row * ROW + ROW / 2
}

/// `installed` has the names of CSVs.
pub fn draw(channel: &Channel, installed: &[&str]) -> Markup {
    let entries = &channel.entries;
    let mut hops = Vec::new();
    for (to, entry) in entries.iter().enumerate() {
        let row_of = |name: &String| entries.iter().position(|it| it.name == *name);
        hops.extend(entry.upgrades_from.iter().filter_map(row_of).map(|from| (from, to)));
    }
    let lanes = lanes(&hops);
    let lane_count = lanes.values().max().map_or(0, |last| last + 1);
    let gutter = GUTTER.min(14 * lane_count);
    let x = gutter + if lane_count == 0 { 10 } else { 22 };
    let content = html! {
        @for &(from, to) in &hops {
            @if from == to + 1 {
                @let (start, end) = (middle(from) - RADIUS, middle(to) + RADIUS + 2);
                path.arrow d=(format!("M{x} {start}V{end}")) {}
            } @else {
                @let lane = 2 + gutter * (lane_count - 1 - lanes[&to]) / lane_count;
                path.arrow.jump d=(detour(x - RADIUS - 1, lane, (middle(from), middle(to)))) {}
            }
        }
        @for (row, entry) in entries.iter().enumerate() {
            @let next = hops.iter().filter(|(from, _)| *from == row);
            @let next = Vec::from_iter(next.map(|(_, to)| &*entries[*to].version));
            @let is_installed = installed.contains(&entry.name.as_str());
            (version(entry, (x, middle(row)), channel, is_installed, &next))
        }
    };
    figure(&format!("Upgrades in channel {}", channel.name), (WIDTH, entries.len() * ROW), content)
}

/// Hops that do not lead to the next row go round in a lane, by the row that they lead to. A lane
/// never holds two rows' hops at one height.
fn lanes(hops: &[(usize, usize)]) -> BTreeMap<usize, usize> {
    let mut spans = BTreeMap::new();
    for &(from, to) in hops.iter().filter(|(from, to)| *from != to + 1) {
        let (top, bottom) = spans.entry(to).or_insert((to, to));
        (*top, *bottom) = (from.min(*top), from.max(*bottom));
    }
    let mut taken_down_to: Vec<usize> = Vec::new();
    let place = |(to, (top, bottom))| {
        let free = taken_down_to.iter().position(|row| *row < top);
        match free {
            Some(lane) => taken_down_to[lane] = bottom,
            None => taken_down_to.push(bottom),
        }
        (to, free.unwrap_or(taken_down_to.len() - 1))
    };
    spans.into_iter().map(place).collect()
}

/// From `x` out to the lane, along it, and back, with round corners.
fn detour(x: usize, lane: usize, (from, to): (usize, usize)) -> String {
    let side = lane + 10;
    let (start, end) = if from > to { (from - 10, to + 10) } else { (from + 10, to - 10) };
    format!("M{x} {from}H{side}Q{lane} {from} {lane} {start}V{end}Q{lane} {to} {side} {to}H{x}")
}

/// `next` has the versions that it upgrades to.
fn version(entry: &Entry, at: Point, of: &Channel, is_installed: bool, next: &[&str]) -> Markup {
    let ((x, y), is_head) = (at, entry.name == of.head);
    let remarks = [
        (is_installed, "installed"),
        (is_head, "head"),
        (entry.deprecation.is_some(), "deprecated"),
    ];
    let remarks: Vec<_> = remarks.into_iter().filter(|it| it.0).map(|it| it.1).collect();
    html! {
        g.version.head[is_head].installed[is_installed] role="img" {
            title {
                (entry.version) @for remark in &remarks { ", " (remark) }
                @if !next.is_empty() { ", upgrades to " (next.join(" or ")) }
                @if let Some(message) = &entry.deprecation { ". " (message) }
            }
            circle cx=(x) cy=(y) r=(RADIUS) {}
            text x=(x + 16) y=(y + 5) {
                (fitted(&entry.version, 22)) tspan.remark dx="8" { (remarks.join(", ")) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn hops_share_a_lane_only_if_they_have_one_target_or_do_not_meet() {
        let hops = [(1, 0), (2, 0), (3, 0), (4, 1), (5, 4), (7, 5)];
        assert_eq!(Vec::from_iter(super::lanes(&hops)), [(0, 0), (1, 1), (5, 0)]);
    }
}
