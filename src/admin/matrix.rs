//! Operators against clusters.

use std::collections::BTreeMap;

use super::Installed;
use crate::api::{Health, Reason};

/// One operator, as each cluster has it.
pub struct Across<'a> {
    pub namespace: &'a str,
    /// Its package, or its own name if it has none.
    pub name: &'a str,
    pub clusters: Vec<Option<&'a Installed>>,
}

pub fn matrix<'a>(clusters: &[&'a [Installed]]) -> Vec<Across<'a>> {
    let mut rows = BTreeMap::new();
    for (column, operators) in clusters.iter().enumerate() {
        for operator in *operators {
            let name = if operator.package.is_empty() { &operator.name } else { &operator.package };
            let row = rows.entry((&operator.namespace, name)).or_insert(vec![None; clusters.len()]);
            // A second Subscription to a package has no version.
            if row[column].is_none_or(|first: &Installed| first.version.is_none()) {
                row[column] = Some(operator);
            }
        }
    }
    let across = |((namespace, name), clusters): ((&'a String, &'a String), _)| Across {
        namespace,
        name,
        clusters,
    };
    rows.into_iter().map(across).collect()
}

impl Installed {
    /// In a word, for one cell of a table: its health if that is amiss, and else its verdict.
    pub fn standing(&self) -> String {
        match self.verification.as_ref().filter(|_| self.health == Health::Healthy) {
            _ if self.has_regressed() => Reason::Regressed.to_string(),
            Some(verdict) if verdict.is(Reason::Regressed) => Reason::RolledBack.to_string(),
            Some(verdict) => verdict.reason.clone(),
            None => self.health.to_string(),
        }
    }
}
