//! The ownership graph: who claims which cluster-scoped object, once bundles are at hand.
//!
//! The resolver sees only the APIs that a catalog lists. This check sees every object, and runs
//! before a plan's first write.

use std::collections::BTreeSet;
use std::fmt;

use petgraph::graphmap::DiGraphMap;

use crate::content::document::printable;

/// One install's wish for one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// `namespace/package`.
    pub holder: String,
    pub package: String,
    /// Kind and name, such as `ClusterRole metrics-reader`.
    pub object: String,
    /// A digest of what the holder would write.
    pub content: String,
    /// A CRD or APIService that the CSV owns, or a webhook.
    pub owned: bool,
    /// Whether the holder's OperatorGroup overlaps the candidates'.
    pub overlaps: bool,
    /// A chart owns no CRD, and yet its operator would act on the objects of one that another owns.
    pub is_charts: bool,
    /// Whether the plan under check makes this claim. All candidates are in one namespace.
    pub candidate: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    pub object: String,
    /// The two holders.
    pub candidate: String,
    pub other: String,
    pub kind: ConflictKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConflictKind {
    TwoOwners,
    DifferentContent,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Vertex<'c> {
    Holder(&'c str),
    Object(&'c str),
}

/// The conflicts that involve a candidate, sorted, each once.
///
/// A holder's candidate claim stands in for its present claim on the same object.
pub fn conflicts(claims: &[Claim]) -> Vec<Conflict> {
    let mut graph: DiGraphMap<Vertex, &Claim> = DiGraphMap::new();
    let candidates = || claims.iter().filter(|claim| claim.candidate);
    for claim in candidates() {
        graph.add_edge(Vertex::Holder(&claim.holder), Vertex::Object(&claim.object), claim);
    }
    for claim in claims {
        let (holder, object) = (Vertex::Holder(&claim.holder), Vertex::Object(&claim.object));
        if graph.contains_node(object) && !graph.contains_edge(holder, object) {
            graph.add_edge(holder, object, claim);
        }
    }
    let mut conflicts = BTreeSet::new();
    for candidate in candidates() {
        let rivals = graph.edges_directed(Vertex::Object(&candidate.object), petgraph::Incoming);
        for (_, _, other) in rivals {
            let is_mirror = other.candidate && other.holder < candidate.holder;
            if let Some(kind) = clash(candidate, other).filter(|_| !is_mirror) {
                conflicts.insert(Conflict {
                    object: candidate.object.clone(),
                    candidate: candidate.holder.clone(),
                    other: other.holder.clone(),
                    kind,
                });
            }
        }
    }
    conflicts.into_iter().collect()
}

fn clash(candidate: &Claim, other: &Claim) -> Option<ConflictKind> {
    if candidate.holder == other.holder {
        None
    } else if (candidate.owned && other.owned && (other.overlaps || other.candidate))
        || (candidate.is_charts != other.is_charts && (candidate.owned || other.owned))
    {
        Some(ConflictKind::TwoOwners)
    } else if candidate.package != other.package && candidate.content != other.content {
        Some(ConflictKind::DifferentContent)
    } else {
        None
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { object, candidate, other, kind } = self;
        f.write_str(&printable(&match kind {
            ConflictKind::TwoOwners => {
                format!("{candidate} and {other} both own {object} for the same namespaces")
            }
            ConflictKind::DifferentContent => {
                format!("{candidate} and {other} ship {object} with different content")
            }
        }))
    }
}
