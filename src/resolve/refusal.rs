//! Why there is no solution, in at most five lines: what was asked, the facts, and what to do.

use std::fmt;

use super::{Problem, Request, Source};
use crate::content::catalog::Package;
use crate::content::document::printable;

pub(super) const MAX_FACTS: usize = 3;
const MAX_NAMES: usize = 4;

/// Why there is no solution. It displays as at most five lines.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub(super) asked: String,
    /// All that it takes to leave no solution, the ones about the most preferred bundles first.
    pub facts: Vec<Fact>,
    pub(super) remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The catalog, package, channel, starting CSV or version does not exist.
    NotFound,
    /// They exist, but requirements, ownership or the cluster rule them out.
    Clash,
    /// The limit on work was reached.
    TooComplex,
}

/// Bundles are given by their [`label`](super::label).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Requires {
        bundle: String,
        requirement: String,
        /// The best bundle that would meet it.
        provider: Option<String>,
        /// The rest of the sentence, with its leading punctuation.
        detail: String,
    },
    TwoOwners {
        api: String,
        owners: [String; 2],
    },
    Other(String),
}

impl Refusal {
    pub(super) fn of(kind: RefusalKind, request: &Request, fact: String, remedy: String) -> Self {
        Self { kind, asked: asked([request]), facts: vec![Fact::Other(fact)], remedy }
    }

    pub(super) fn no_catalog(request: &Request) -> Self {
        let fact = "its catalog is not available".to_owned();
        let remedy = "Check spec.source and spec.sourceNamespace.".to_owned();
        Self::of(RefusalKind::NotFound, request, fact, remedy)
    }

    pub(super) fn no_package(request: &Request, source: &Source, problem: &Problem) -> Self {
        let (package, catalog) = (&request.package, source.name);
        if let Some(fault) = source.catalog.skipped.get(package) {
            let fact = format!("package {package} in catalog {catalog} is invalid: {fault}");
            let remedy = "Have the catalog mended; `keelson catalog validate` lists every fault.";
            return Self::of(RefusalKind::NotFound, request, fact, remedy.to_owned());
        }
        let mut others = problem.sources.iter();
        let other = others.find(|other| other.catalog.packages.contains_key(package));
        let remedy = match (other, nearest(package, source.catalog.packages.keys())) {
            (Some(other), _) => format!("Catalog {} has it: use that one.", other.name),
            (None, Some(name)) => format!("Did you mean {name}?"),
            (None, None) => "Check the package's name and its catalog.".to_owned(),
        };
        let fact = format!("catalog {catalog} has no package {package}");
        Self::of(RefusalKind::NotFound, request, fact, remedy)
    }

    pub(super) fn no_channel(request: &Request, channel: &str, package: &Package) -> Self {
        let names = package.channels.keys();
        let known = in_prose(names.clone());
        let fact = format!("package {} has no channel {channel}, only {known}", request.package);
        let remedy = match nearest(channel, names) {
            Some(name) => format!("Did you mean {name}?"),
            None => format!("The default channel is {}.", package.default_channel),
        };
        Self::of(RefusalKind::NotFound, request, fact, remedy)
    }

    pub(super) fn too_complex(asked: String) -> Self {
        let fact = "the bundles involved take more work to resolve than the limit allows";
        Self {
            kind: RefusalKind::TooComplex,
            asked,
            facts: vec![Fact::Other(fact.to_owned())],
            remedy: "Pin a version, or have the catalog's constraints simplified.".to_owned(),
        }
    }

    /// The facts and the remedy as one line.
    pub(super) fn reasons(&self) -> String {
        format!("{}. {}", self.fact_lines().join("; "), printable(&self.remedy))
    }

    fn fact_lines(&self) -> Vec<String> {
        let shown = self.facts.iter().take(MAX_FACTS);
        let mut lines: Vec<String> = shown.map(|fact| printable(&fact.to_string())).collect();
        let hidden = self.facts.len() - lines.len();
        if let Some(last) = lines.last_mut().filter(|_| hidden > 0) {
            last.push_str(&format!(" (and {hidden} more facts)"));
        }
        lines
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cannot resolve {}:", printable(&self.asked))?;
        for line in self.fact_lines() {
            writeln!(f, "- {line}")?;
        }
        f.write_str(&printable(&self.remedy))
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requires { bundle, requirement, detail, .. } => {
                write!(f, "{bundle} requires {requirement}{detail}")
            }
            Self::TwoOwners { api, owners: [first, second] } => {
                write!(f, "{first} and {second} both own {api}")
            }
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// Requests with their terms, such as `etcd (channel stable, version 1.x)`.
pub(super) fn asked<'r>(requests: impl IntoIterator<Item = &'r Request>) -> String {
    in_prose(requests.into_iter().map(|request| {
        let channel = request.channel.iter().map(|channel| format!("channel {channel}"));
        let version = request.range.iter().map(|range| format!("version {range}"));
        let terms: Vec<String> = channel.chain(version).collect();
        if terms.is_empty() {
            return request.package.clone();
        }
        format!("{} ({})", request.package, terms.join(", "))
    }))
}

/// `a, b and c`, or the first few and a count.
fn in_prose(names: impl Iterator<Item = impl ToString>) -> String {
    let mut names: Vec<String> = names.map(|name| name.to_string()).collect();
    if names.len() > MAX_NAMES + 1 {
        let more = format!("{} more", names.len() - MAX_NAMES);
        names.truncate(MAX_NAMES);
        names.push(more);
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// The name that `wanted` is most likely a slip for: a few edits away, or else a longer form of it.
pub fn nearest<'n, N>(wanted: &str, names: impl Iterator<Item = &'n N>) -> Option<&'n str>
where
    N: AsRef<str> + ?Sized + 'n,
{
    // Edit distance is quadratic, and no Kubernetes name is longer.
    const MAX_NAME_BYTES: usize = 253;
    if wanted.is_empty() || wanted.len() > MAX_NAME_BYTES {
        return None;
    }
    let wanted = wanted.trim().to_lowercase();
    let names = names.map(AsRef::as_ref);
    let scored = names.filter(|name| name.len() <= MAX_NAME_BYTES).filter_map(|name| {
        let lower = name.to_lowercase();
        let edits = strsim::osa_distance(&wanted, &lower);
        let is_part = lower.contains(&wanted) || (lower.len() > 3 && wanted.contains(&lower));
        let is_slip = edits <= 2.min(wanted.len() / 2);
        let is_close = edits <= wanted.len().div_ceil(3);
        (is_part || is_close).then_some((!is_slip, !is_part && !is_slip, edits, name))
    });
    scored.min().map(|(.., name)| name)
}
