//! Compares what RBAC rules allow, not how they are written.
//!
//! Rules are split into single permissions, and one counts as held if it or any wider form of it
//! is. That is the test by which the API server prevents escalation.

mod permit;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use serde_json::Value;

use crate::content::document::printable;
use permit::{Permit, Rule, Target};

/// Ten times what the largest real operators have. Rules past it are compared as text.
const MAX_PERMITS: usize = 50_000;
const MAX_RESOURCES_PER_LINE: usize = 6;

/// Rules that are bound to one subject, in the operator's namespaces or in all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub subject: String,
    pub cluster_wide: bool,
    pub rules: Vec<Value>,
}

/// Permissions that one side has and the other lacks. It displays as one line, without its flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    line: String,
    /// Any of `wildcard`, `secrets`, `escalate`, `bind` and `impersonate`.
    pub flags: Vec<&'static str>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}

/// What `new` allows and `old` does not, flagged changes first.
pub fn gained(old: &[Grant], new: &[Grant]) -> Vec<Change> {
    let (old, new) = (Allowed::by(old), Allowed::by(new));
    // A permit that a wider one of its own side includes would only repeat it.
    let is_news = |permit: &&Permit| {
        !old.permits.contains(*permit)
            && !(permit.wider())
                .any(|wider| old.permits.contains(&wider) || new.permits.contains(&wider))
    };
    let mut changes = lines(new.permits.iter().filter(is_news));
    let known: HashSet<&Rule> = old.oversized.iter().collect();
    let oversized = new.oversized.iter().filter(|rule| !known.contains(rule));
    changes.extend(oversized.map(Change::oversized));
    changes.sort_by(|a, b| (a.flags.is_empty(), &a.line).cmp(&(b.flags.is_empty(), &b.line)));
    changes.dedup();
    changes
}

/// What `old` allows and `new` does not.
pub fn lost(old: &[Grant], new: &[Grant]) -> Vec<Change> {
    gained(new, old)
}

#[derive(Default)]
struct Allowed<'g> {
    permits: HashSet<Permit<'g>>,
    /// Rules too large to split. They cover nothing, so no gain can hide behind one.
    oversized: Vec<Rule<'g>>,
}

impl<'g> Allowed<'g> {
    fn by(grants: &'g [Grant]) -> Self {
        let mut allowed = Self::default();
        let mut room = MAX_PERMITS;
        for grant in grants {
            for rule in &grant.rules {
                let rule = Rule::read(&grant.subject, grant.cluster_wide, rule);
                match rule.size().and_then(|size| room.checked_sub(size)) {
                    Some(left) => {
                        room = left;
                        allowed.permits.extend(rule.permits());
                    }
                    None => allowed.oversized.push(rule),
                }
            }
        }
        allowed
    }
}

/// Folds permits back into few lines: first their verbs, then names, then resources.
fn lines<'g>(permits: impl Iterator<Item = &'g Permit<'g>>) -> Vec<Change> {
    let mut verbs: BTreeMap<_, (BTreeSet<&str>, BTreeSet<&'static str>)> = BTreeMap::new();
    for permit in permits {
        let entry = verbs.entry((permit.subject, permit.cluster_wide, permit.target));
        let (verbs, flags) = entry.or_default();
        verbs.insert(permit.verb);
        flags.extend(permit.flags());
    }
    let mut names: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for ((subject, cluster_wide, target), (verbs, flags)) in verbs {
        let (group, name) = match target {
            Target::Resource { group, name, .. } => (Some(group), name),
            Target::Url { .. } => (None, None),
        };
        let key = ((subject, cluster_wide, group, verbs, flags), target.to_string());
        names.entry(key).or_default().extend(name);
    }
    let mut resources: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for ((common, resource), names) in names {
        resources.entry((common, names)).or_default().push(resource);
    }
    let mut changes = Vec::new();
    for (((subject, cluster_wide, group, verbs, flags), names), resources) in resources {
        let (verbs, names) = (Vec::from_iter(verbs).join(", "), Vec::from_iter(names).join(", "));
        for resources in resources.chunks(MAX_RESOURCES_PER_LINE) {
            let mut text = format!("{verbs} on {}", resources.join(", "));
            match group {
                Some("*") => text.push_str(" in every API group"),
                Some(group) if !group.is_empty() => text.push_str(&format!(" in {group}")),
                _ => {}
            }
            if !names.is_empty() {
                text.push_str(&format!(" named {names}"));
            }
            changes.push(Change::new(subject, cluster_wide, &text, flags.iter().copied()));
        }
    }
    changes
}

impl Change {
    /// The scope comes before the lists, where no cut can hide it.
    fn new(
        subject: &str,
        cluster_wide: bool,
        text: &str,
        flags: impl Iterator<Item = &'static str>,
    ) -> Self {
        let scope = if cluster_wide { " (cluster-wide)" } else { "" };
        Self { line: printable(&format!("{subject:.253}{scope}: {text}")), flags: flags.collect() }
    }

    fn oversized(rule: &Rule) -> Self {
        let text = format!(
            "a rule too large to compare, with {} verbs on {} resources and {} URLs",
            rule.verbs.len(),
            rule.resources.len(),
            rule.urls.len()
        );
        Self::new(rule.subject, rule.cluster_wide, &text, rule.flags())
    }
}
