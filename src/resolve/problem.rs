//! What the resolver is asked, and what it answers.

use semver::Version;

use crate::content::catalog::{Catalog, Entry};
use crate::content::property::Gvk;
use crate::content::version::Range;

/// A catalog that the namespace can see.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub priority: i64,
    pub catalog: &'a Catalog,
}

/// What one Subscription asks for.
#[derive(Clone, Default, PartialEq)]
pub struct Request {
    pub package: String,
    /// A position in [`Problem::sources`].
    pub source: usize,
    pub channel: Option<String>,
    pub starting_csv: Option<String>,
    pub range: Option<Range>,
    /// Where the admin has set the range, for messages.
    pub range_setting: Option<&'static str>,
    /// Required packages that the admin supplies by other means.
    pub provided: Vec<String>,
    /// CSVs that failed here: never chosen, but their successors may be reached through them.
    pub failed: Vec<String>,
    /// Go to the end of the upgrade path in one step.
    pub direct: bool,
}

impl Request {
    /// The words "version range", and where that is set.
    pub(super) fn its_range(&self) -> String {
        let setting = self.range_setting.map(|setting| format!(" ({setting})"));
        format!("version range{}", setting.unwrap_or_default())
    }
}

/// An operator that runs, or that a started plan is about to run.
#[derive(Clone)]
pub struct Installed<'a> {
    pub entry: &'a Entry,
    pub namespace: &'a str,
    /// Its Subscription, along which it may be moved for another's sake. Without one it stays.
    pub subscription: Option<Request>,
    /// Whether it can meet this namespace's requirements. Always so in the namespace itself.
    pub serves: bool,
    /// Whether its OperatorGroup overlaps this namespace's, so that no API may have both as owner.
    pub overlaps: bool,
    /// Whether this namespace's operators meet its requirements, so that an upgrade here must keep
    /// meeting them.
    pub relies: bool,
}

#[derive(Default)]
pub struct Problem<'a> {
    pub namespace: &'a str,
    pub sources: Vec<Source<'a>>,
    /// Installed or moved as far as one hop allows. All else moves only where these need it.
    pub requests: Vec<Request>,
    pub installed: Vec<Installed<'a>>,
    /// Subscriptions in the namespace with nothing installed yet. One that is needed as a
    /// dependency is chosen on its own terms.
    pub pending: Vec<Request>,
    /// APIs served by CRDs that no operator owns.
    pub served: Vec<Gvk>,
    pub kube_version: Option<Version>,
}

#[derive(Debug)]
pub struct Resolution<'a> {
    /// What to add, dependencies first.
    pub steps: Vec<Step<'a>>,
    /// One for each of [`Problem::requests`].
    pub outlooks: Vec<Outlook<'a>>,
    /// Sentences for the plan, such as a requirement that is met from outside the namespace.
    pub notes: Vec<String>,
    /// How each requirement of the steps and of the requested operators is met.
    pub links: Vec<Link<'a>>,
}

#[derive(Debug)]
pub struct Link<'a> {
    pub dependant: &'a Entry,
    /// In words, such as `package cert-manager >=1.12.0`.
    pub requirement: String,
    /// None for a requirement that is met by other means than an operator.
    pub provider: Option<&'a Entry>,
}

#[derive(Debug)]
pub struct Step<'a> {
    pub entry: &'a Entry,
    pub source: usize,
    pub channel: &'a str,
    /// The installed CSV that it replaces.
    pub replaces: Option<&'a str>,
    /// Packages of other steps that must be healthy first. Members of a cycle omit each other.
    pub after: Vec<&'a str>,
    /// Why this bundle, in a phrase.
    pub why: String,
}

/// Where a request stands in its channel once the steps are taken.
#[derive(Debug)]
pub struct Outlook<'a> {
    /// The bundle that runs once the steps are taken.
    pub current: &'a Entry,
    pub channel: &'a str,
    pub head: &'a Entry,
    /// The hops that follow, as far as the request allows.
    pub path: Vec<&'a Entry>,
    /// Why the path ends short of the head, if it does.
    pub held: Option<Held>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub reason: HeldReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum HeldReason {
    VersionRange,
    KubeVersion,
    NoUpgradePath,
    FailedBefore,
    Conflict,
}

/// A bundle as messages name it. Admins know packages, and a CSV's name need not contain one.
pub fn label(entry: &Entry) -> String {
    if entry.package.is_empty() {
        return entry.name.to_string();
    }
    format!("{} {}", entry.package, entry.version)
}

/// An API by group and kind as messages name it: by its CRD, if one of its `owners` knows the name.
pub fn api_label<'e>(
    owners: impl IntoIterator<Item = &'e Entry>,
    (group, kind): (&str, &str),
) -> String {
    let mut owned = (owners.into_iter()).flat_map(|entry| entry.owns.iter().zip(&*entry.crd_names));
    match owned.find(|(api, name)| api.group == group && api.kind == kind && !name.is_empty()) {
        Some((_, name)) => format!("CRD {name}"),
        None => format!("API {kind}.{group}"),
    }
}
