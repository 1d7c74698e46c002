//! The question that `resolve` and `graph` put to the resolver, from their arguments.

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use crate::content::catalog::{Catalog, Entry, Package};
use crate::content::document::printable;
use crate::content::version::{self, Range};
use crate::resolve::{self, Installed, Problem, Request, Source};
use crate::sources::{fetch, registry};

#[derive(clap::Args)]
pub struct Catalogs {
    /// A catalog's folder or image (repeatable; earlier ones have the higher priority)
    #[arg(long = "catalog", required = true, value_name = "DIR|REF")]
    locations: Vec<String>,
}

/// Catalogs with the names that messages give them.
pub struct Loaded(Vec<(String, Catalog)>);

#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    pub catalogs: Catalogs,
    /// A CSV that is installed already (repeatable). It stays unless its package is asked for
    #[arg(long, value_name = "CSV")]
    installed: Vec<String>,
    /// A package that is installed by other means, as in spec.provided (repeatable)
    #[arg(long, value_name = "PACKAGE")]
    provided: Vec<String>,
    /// The cluster's Kubernetes version. Without it, minKubeVersion is ignored
    #[arg(long, value_name = "VERSION", value_parser = kube_version)]
    kube_version: Option<Version>,
    /// What to install or upgrade, as a Subscription would ask for it
    #[arg(required = true, value_name = "PACKAGE[/CHANNEL][@RANGE]", value_parser = request)]
    requests: Vec<Request>,
}

fn kube_version(text: &str) -> Result<Version, &'static str> {
    version::parse_kubernetes(text).ok_or("expected a version such as 1.33 or v1.33.4-eks-1a2b3c")
}

pub fn request(text: &str) -> Result<Request> {
    let split = |text: &'_ str, at| match text.split_once(at) {
        Some((before, after)) => (before.trim().to_owned(), Some(after.trim().to_owned())),
        None => (text.trim().to_owned(), None),
    };
    let (name, range) = split(text, '@');
    let (package, channel) = split(&name, '/');
    ensure!(!package.is_empty(), "the package is missing");
    ensure!(channel.as_deref() != Some(""), "the channel is missing after the \"/\"");
    let range = range.as_deref().map(Range::parse).transpose()?;
    Ok(Request { package, channel, range, ..Request::default() })
}

impl Catalogs {
    pub async fn load(&self, options: &registry::Options) -> Result<Loaded> {
        let mut catalogs = Vec::new();
        for location in &self.locations {
            let catalog = fetch::catalog_at(location, options).await;
            let catalog = catalog.with_context(|| format!("catalog {}", printable(location)))?;
            catalogs.push((location.clone(), catalog));
        }
        Ok(Loaded(catalogs))
    }
}

impl Loaded {
    /// Each request goes to the first catalog that has its package.
    pub fn problem(&self, requests: &[Request]) -> Problem<'_> {
        let sources = self.0.iter().zip(0..).map(|((name, catalog), place)| Source {
            name,
            namespace: "",
            priority: -place,
            catalog,
        });
        let placed = |request: &Request| {
            let first = |has: fn(&Catalog, &str) -> bool| {
                (self.0.iter()).position(|(_, catalog)| has(catalog, &request.package))
            };
            let source = first(|catalog, name| catalog.packages.contains_key(name))
                .or_else(|| first(|catalog, name| catalog.skipped.contains_key(name)));
            Request { source: source.unwrap_or_default(), ..request.clone() }
        };
        Problem {
            sources: sources.collect(),
            requests: requests.iter().map(placed).collect(),
            ..Problem::default()
        }
    }

    fn packages(&self) -> impl Iterator<Item = (&String, &Package)> {
        self.0.iter().flat_map(|(_, catalog)| &catalog.packages)
    }
}

impl Query {
    /// The bundles that `--installed` names.
    pub fn installed(&self, catalogs: &Loaded) -> Result<Vec<Entry>> {
        // CSV names are unique only within a package, so the packages asked for come first.
        let mut packages: Vec<_> = catalogs.packages().collect();
        packages
            .sort_by_key(|(name, _)| !self.requests.iter().any(|asked| asked.package == **name));
        let mut entries: Vec<Entry> = Vec::new();
        for csv in &self.installed {
            let entry = installed_entry(csv.trim(), &packages)?;
            match entries.iter().find(|other| other.package == entry.package) {
                None => entries.push(entry),
                Some(other) if other.name == entry.name => {}
                Some(other) => bail!(printable(&format!(
                    "{} and {csv} cannot both be installed: they are versions of package {}",
                    other.name, other.package
                ))),
            }
        }
        Ok(entries)
    }

    pub fn problem<'a>(&self, catalogs: &'a Loaded, installed: &'a [Entry]) -> Problem<'a> {
        let installed = installed.iter().map(|entry| Installed {
            entry,
            namespace: "",
            subscription: None,
            serves: true,
            overlaps: true,
            relies: true,
        });
        let request = |it: &Request| Request { provided: self.provided.clone(), ..it.clone() };
        Problem {
            installed: installed.collect(),
            kube_version: self.kube_version.clone(),
            ..catalogs.problem(&Vec::from_iter(self.requests.iter().map(request)))
        }
    }
}

/// Catalogs drop old bundles that still run, so a CSV may be known only by the form of its name.
fn installed_entry(csv: &str, packages: &[(&String, &Package)]) -> Result<Entry> {
    let entries = || packages.iter().flat_map(|(_, package)| &package.bundles);
    if let Some(entry) = entries().find(|entry| *entry.name == *csv) {
        return Ok(entry.clone());
    }
    if let Some((prefix, version)) = split_version(csv)
        && let Some(sibling) = entries().find(|entry| {
            *entry.package == *prefix
                || split_version(&entry.name).is_some_and(|(own, _)| own == prefix)
        })
    {
        return Ok(Entry {
            name: csv.into(),
            version,
            ships: [].into(),
            requires: Vec::new(),
            properties: Vec::new(),
            ..sibling.clone()
        });
    }
    let hint = match resolve::nearest(csv, entries().map(|entry| &*entry.name)) {
        Some(name) => &format!("did you mean {name}?"),
        None => "give the whole name, such as etcd.v1.2.0, of a package that a catalog has",
    };
    bail!(printable(&format!("no catalog knows the installed CSV {csv}; {hint}")))
}

/// `etcd.v1.2.0` is version 1.2.0 of `etcd`.
fn split_version(csv: &str) -> Option<(&str, Version)> {
    csv.match_indices(['.', '-']).find_map(|(at, _)| {
        let (prefix, rest) = csv.split_at(at);
        let version = rest.trim_start_matches(['.', '-', 'v']).parse().ok()?;
        Some((prefix, version))
    })
}
