//! Single permissions, what includes them, and which of them deserve a second look.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::compare::strings;

const ANY: &str = "*";
const RBAC: &str = "rbac.authorization.k8s.io";
/// No Kubernetes name is longer, and each word is hashed many times.
const MAX_WORD_BYTES: usize = 512;

/// A flag, with the groups, resources and verb that raise it.
type Sensitive =
    (&'static str, &'static [&'static str], &'static [&'static str], Option<&'static str>);

const SENSITIVE: [Sensitive; 4] = [
    ("secrets", &[""], &["secrets"], None),
    ("escalate", &[RBAC], &["roles", "clusterroles"], Some("escalate")),
    ("bind", &[RBAC], &["roles", "clusterroles"], Some("bind")),
    (
        "impersonate",
        &["", "authentication.k8s.io"],
        &["users", "groups", "serviceaccounts", "uids"],
        Some("impersonate"),
    ),
];

#[derive(PartialEq, Eq, Hash)]
pub struct Rule<'g> {
    pub subject: &'g str,
    pub cluster_wide: bool,
    pub verbs: BTreeSet<&'g str>,
    pub groups: BTreeSet<&'g str>,
    pub resources: BTreeSet<&'g str>,
    pub names: BTreeSet<&'g str>,
    pub urls: BTreeSet<&'g str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Permit<'g> {
    pub subject: &'g str,
    pub cluster_wide: bool,
    pub verb: &'g str,
    pub target: Target<'g>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target<'g> {
    Resource {
        group: &'g str,
        resource: &'g str,
        subresource: Option<&'g str>,
        /// None for objects of any name.
        name: Option<&'g str>,
    },
    Url {
        path: &'g str,
        is_prefix: bool,
    },
}

impl<'g> Rule<'g> {
    pub fn read(subject: &'g str, cluster_wide: bool, rule: &'g Value) -> Self {
        let list = |key: &str| strings(&rule[key]).collect();
        Self {
            subject,
            cluster_wide,
            verbs: list("verbs"),
            groups: list("apiGroups"),
            resources: list("resources"),
            names: list("resourceNames"),
            // A URL is in no namespace, so a namespaced binding grants none.
            urls: if cluster_wide { list("nonResourceURLs") } else { BTreeSet::new() },
        }
    }

    /// How many permits it makes; None if it cannot be split at any size.
    pub fn size(&self) -> Option<usize> {
        let lists = [&self.verbs, &self.groups, &self.resources, &self.names, &self.urls];
        if lists.into_iter().flatten().any(|word| word.len() > MAX_WORD_BYTES) {
            return None;
        }
        let resources = self.groups.len().checked_mul(self.resources.len())?;
        let objects = resources.checked_mul(self.names.len().max(1))?;
        // Each prefix of a URL is a wider form to look up.
        let urls: usize = self.urls.iter().map(|url| 1 + url.len() / 8).sum();
        objects.checked_add(urls)?.checked_mul(self.verbs.len().max(1))
    }

    pub fn permits(&self) -> Vec<Permit<'g>> {
        let mut names: Vec<_> = self.names.iter().copied().map(Some).collect();
        if names.is_empty() {
            names.push(None);
        }
        let mut targets = Vec::new();
        for &group in &self.groups {
            for &written in &self.resources {
                let parts = written.split_once('/');
                targets.extend(names.iter().map(|&name| Target::Resource {
                    group,
                    resource: parts.map_or(written, |(resource, _)| resource),
                    subresource: parts.map(|(_, subresource)| subresource),
                    name,
                }));
            }
        }
        targets.extend(self.urls.iter().map(|url| Target::Url {
            path: url.trim_end_matches(ANY),
            is_prefix: url.ends_with(ANY),
        }));
        let Self { subject, cluster_wide, .. } = *self;
        let permit = |verb, target| Permit { subject, cluster_wide, verb, target };
        let verbs = self.verbs.iter().copied();
        (verbs.flat_map(|verb| targets.iter().map(move |target| permit(verb, *target)))).collect()
    }

    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let lists = [&self.verbs, &self.groups, &self.resources, &self.urls];
        let is_wild = lists.into_iter().flatten().any(|word| word.contains(ANY));
        flags(
            is_wild,
            |group| self.groups.contains(group),
            |resource| self.resources.contains(resource),
            |verb| self.verbs.contains(verb),
        )
    }
}

impl<'g> Permit<'g> {
    /// Every other permit that includes this one.
    pub fn wider(self) -> impl Iterator<Item = Self> {
        let targets = self.target.with_wider().into_iter();
        let forms = targets.flat_map(move |target| {
            let scopes = [self.cluster_wide, true];
            [self.verb, ANY].into_iter().flat_map(move |verb| {
                scopes.map(|cluster_wide| Self { cluster_wide, verb, target, ..self })
            })
        });
        forms.filter(move |form| *form != self)
    }

    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let (is_wild, group, resource) = match self.target {
            Target::Url { is_prefix, .. } => (is_prefix, None, None),
            Target::Resource { group, resource, subresource, .. } => (
                group == ANY || resource == ANY,
                Some(group),
                subresource.is_none().then_some(resource),
            ),
        };
        flags(
            is_wild || self.verb == ANY,
            move |wanted| group == Some(wanted),
            move |wanted| resource == Some(wanted),
            |wanted| self.verb == wanted,
        )
    }
}

/// A sensitive verb is flagged where it is spelt out, and where a wildcard grants it in effect.
fn flags(
    is_wild: bool,
    has_group: impl Fn(&str) -> bool,
    has_resource: impl Fn(&str) -> bool,
    has_verb: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &'static str> {
    let raised = SENSITIVE.into_iter().filter(move |(_, groups, resources, verb)| {
        let reaches = groups.iter().chain([&ANY]).any(|group| has_group(group))
            && resources.iter().chain([&ANY]).any(|resource| has_resource(resource));
        match verb {
            Some(verb) => has_verb(verb) || (reaches && has_verb(ANY)),
            None => reaches,
        }
    });
    (raised.map(|(flag, ..)| flag)).chain(is_wild.then_some("wildcard"))
}

impl Target<'_> {
    fn with_wider(self) -> Vec<Self> {
        let mut forms = vec![self];
        match self {
            Self::Url { path, .. } => {
                let prefixes = (0..=path.len()).filter_map(|end| path.get(..end));
                forms.extend(prefixes.map(|path| Self::Url { path, is_prefix: true }));
            }
            // RBAC knows `*` and `*/status`. It gives `pods/*` no meaning.
            Self::Resource { group, resource, subresource, name } => {
                let resources = [(resource, subresource), (ANY, subresource), (ANY, None)];
                for (resource, subresource) in resources {
                    for group in [group, ANY] {
                        let form = |name| Self::Resource { group, resource, subresource, name };
                        forms.extend([name, None].map(form));
                    }
                }
            }
        }
        forms.sort_unstable();
        forms.dedup();
        forms
    }
}

/// As a rule writes it, without group and name.
impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource { resource, subresource: Some(subresource), .. } => {
                write!(f, "{resource}/{subresource}")
            }
            Self::Resource { resource, .. } => f.write_str(resource),
            Self::Url { path, is_prefix } => {
                write!(f, "URL {path}{}", if *is_prefix { ANY } else { "" })
            }
        }
    }
}
