//! The compact index of a catalog: what resolving needs, and nothing that is only for display.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use semver::Version;

use crate::content::property::{Gvk, Property, Requirement};
use crate::content::reference::is_chart_address;

/// The valid packages of a catalog, by name.
#[derive(Debug, Default)]
pub struct Catalog {
    pub packages: BTreeMap<String, Package>,
    /// Packages that were left out as invalid, each with its first fault.
    pub skipped: BTreeMap<String, String>,
    /// Packages that serve although they break a rule, each with its first fault.
    pub flawed: BTreeMap<String, String>,
    /// The memory that it takes, by estimate, in bytes.
    pub weight: usize,
    /// Package names by API. Made on first use, after which `packages` must not change.
    providers: OnceLock<HashMap<Gvk, Vec<Arc<str>>>>,
}

impl Catalog {
    /// The packages of which some bundle owns or ships `api`, in order of name.
    pub fn providers_of<'a>(&'a self, api: &Gvk) -> impl Iterator<Item = &'a Package> + use<'a> {
        let names = self.providers.get_or_init(|| self.index_apis()).get(api);
        names.into_iter().flatten().filter_map(|name| self.packages.get(&**name))
    }

    fn index_apis(&self) -> HashMap<Gvk, Vec<Arc<str>>> {
        let mut index = HashMap::<&Gvk, Vec<Arc<str>>>::new();
        for package in self.packages.values() {
            // Successive versions mostly have the same APIs.
            let runs = package.bundles.chunk_by(|a, b| a.owns == b.owns && a.ships == b.ships);
            for entry in runs.filter_map(<[Entry]>::first) {
                for api in entry.owns.iter().chain(&*entry.ships) {
                    let names = index.entry(api).or_default();
                    if names.last() != Some(&entry.package) {
                        names.push(Arc::clone(&entry.package));
                    }
                }
            }
        }
        index.into_iter().map(|(api, names)| (api.clone(), names)).collect()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Package {
    pub default_channel: String,
    pub channels: BTreeMap<String, Channel>,
    pub bundles: Vec<Entry>,
    pub deprecation: Option<String>,
}

impl Package {
    /// The default channel, then the others by name.
    pub fn channels_by_preference(&self) -> impl Iterator<Item = (&String, &Channel)> {
        let others = self.channels.iter().filter(|(name, _)| **name != self.default_channel);
        self.channels.get_key_value(&self.default_channel).into_iter().chain(others)
    }

    pub fn head_of(&self, channel: &Channel) -> Option<&Entry> {
        self.bundles.get(channel.edges.get(channel.head)?.bundle)
    }

    pub fn members<'a>(&'a self, channel: &'a Channel) -> impl Iterator<Item = &'a Entry> {
        channel.edges.iter().filter_map(|edge| self.bundles.get(edge.bundle))
    }

    /// Each channel with the name of its head, the default channel first.
    pub fn head_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let channels = self.channels_by_preference();
        channels.filter_map(|(name, channel)| Some((name.as_str(), &*self.head_of(channel)?.name)))
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Channel {
    /// In the catalog's own order.
    pub edges: Vec<Edge>,
    /// The head's position in `edges`.
    pub head: usize,
    /// Whether it is only for those who name it.
    pub is_only_by_name: bool,
    pub deprecation: Option<String>,
}

/// A bundle's place in one channel. The bundles that it names need not exist.
#[derive(Debug, Default, PartialEq)]
pub struct Edge {
    /// A position in [`Package::bundles`].
    pub bundle: usize,
    pub replaces: Option<Arc<str>>,
    pub skips: Vec<Arc<str>>,
    pub skip_range: Option<Box<str>>,
}

/// One bundle, as far as the resolver cares.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The CSV's name.
    pub name: Arc<str>,
    pub package: Arc<str>,
    pub version: Version,
    /// Empty for a bundle whose manifests are inline.
    pub image: Box<str>,
    /// APIs that the CSV owns. Where the catalog does not say, every `olm.gvk`.
    pub owns: Arc<[Gvk]>,
    /// For each of `owns`, its CRD's name. Empty for an APIService, or where the catalog does not say.
    pub crd_names: Arc<[String]>,
    /// The other `olm.gvk`s: CRDs that the bundle ships but its CSV does not own.
    pub ships: Arc<[Gvk]>,
    pub requires: Vec<Requirement>,
    pub min_kube_version: Option<Version>,
    /// Properties that no other field stands for, without the two that hold manifests.
    pub properties: Vec<Property>,
    pub deprecation: Option<Box<str>>,
    /// `olm.bundle.object` manifests as a gzipped JSON array, kept only where there is no image.
    pub inline: Option<Arc<[u8]>>,
}

impl Entry {
    /// Whether `image` is the address of a Helm chart.
    pub fn is_chart(&self) -> bool {
        is_chart_address(&self.image)
    }

    /// Whether its image can change while the catalog does not.
    pub fn is_named_by_tag(&self) -> bool {
        !self.image.is_empty() && !self.image.contains('@')
    }
}
