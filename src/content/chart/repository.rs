//! Makes a catalog of the versions that a chart repository offers.
//!
//! A chart is a package with the channel `stable`. Pre-releases are in `preview`, beside the rest.
//! The way leads through the newest patch of each minor version in turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::content::bundle::names;
use crate::content::catalog::{Catalog, Channel, Edge, Entry, Package};
use crate::content::document::printable;
use crate::content::reference::is_digest;
use crate::content::version::parse_tolerant;
use crate::json::{Json, compact};

pub const OCI: &str = "oci://";
const STABLE: &str = "stable";
const PREVIEW: &str = "preview";
/// Helm's own indexes have a value for each 30 bytes or so.
const MAX_INDEX_VALUES: usize = 8_000_000;
const ENTRY_BYTES: usize = 500;

/// One version of a chart.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub version: String,
    /// Where its archive is. Only the first counts, as for Helm.
    pub urls: Vec<String>,
    pub digest: Option<String>,
    pub description: Option<String>,
    pub home: Option<String>,
    pub deprecated: Option<bool>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

/// By chart.
pub type Offers = BTreeMap<String, Vec<Offer>>;

/// Helm takes `v1.2` for 1.2.0, and writes the `+` of a version as `_` in a tag.
pub fn parse_version(text: &str) -> Option<Version> {
    text.contains('.').then(|| parse_tolerant(&text.replace('_', "+")))?
}

pub fn csv_name(chart: &str, version: &Version) -> String {
    let name = format!("{chart}.v{version}").to_lowercase();
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

/// Whether the step may break what worked. On 0.x, a minor step counts as major.
pub fn is_major_step(from: &Version, to: &Version) -> bool {
    from.major != to.major || (from.major == 0 && from.minor != to.minor)
}

/// Reads an `index.yaml`.
pub fn parse_index(text: &[u8]) -> Result<Offers, String> {
    #[derive(Deserialize)]
    struct Index {
        entries: BTreeMap<String, Option<Vec<Option<Offer>>>>,
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: MAX_INDEX_VALUES, max_nodes: MAX_INDEX_VALUES },
        with_snippet: false,
    };
    let index: Index = serde_saphyr::from_slice_with_options(text, options)
        .map_err(|error| printable(&format!("it is no index of charts: {error}")))?;
    let listed = |all: Option<Vec<_>>| all.into_iter().flatten().flatten().collect();
    Ok(index.entries.into_iter().map(|(name, all)| (name, listed(all))).collect())
}

/// The addresses in `offers` are complete.
pub fn catalog(offers: &Offers) -> Catalog {
    let mut catalog = Catalog::default();
    for (name, offers) in offers {
        match package(name, offers) {
            Ok(package) => {
                let sizes = package.bundles.iter().map(|entry| ENTRY_BYTES + entry.image.len());
                catalog.weight += sizes.sum::<usize>();
                catalog.packages.insert(name.clone(), package);
            }
            Err(_) if offers.iter().any(is_library) => {}
            Err(why) => drop(catalog.skipped.insert(printable(name), why.into())),
        }
    }
    catalog
}

fn is_library(offer: &Offer) -> bool {
    offer.kind.as_deref() == Some("library")
}

fn package(name: &str, offers: &[Offer]) -> Result<Package, &'static str> {
    if name.is_empty() || !names::is_label_value(name) {
        return Err("its name could not be a label's value");
    }
    let usable = offers.iter().filter(|it| !is_library(it));
    let usable = usable.filter_map(|it| Some((parse_version(&it.version)?, it.urls.first()?, it)));
    let mut all = Vec::from_iter(usable);
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup_by_key(|(version, ..)| csv_name(name, version));
    let (.., newest) = all.last().ok_or("it has no version such as 1.2.3")?;
    let deprecation = (newest.deprecated == Some(true)).then(|| "The chart is deprecated.".into());
    let package: Arc<str> = name.into();
    let bundles = Vec::from_iter(all.into_iter().map(|(version, url, offer)| {
        let digest =
            offer.digest.iter().map(|it| format!("sha256:{}", it.trim_start_matches("sha256:")));
        // In a registry it is the manifest that has a digest, and an index gives the archive's.
        let pin =
            digest.filter(|it| is_digest(it) && !url.starts_with(OCI)).map(|it| format!("@{it}"));
        Entry {
            name: csv_name(name, &version).into(),
            package: package.clone(),
            version,
            image: format!("{url}{}", String::from_iter(pin)).into(),
            owns: Arc::default(),
            crd_names: Arc::default(),
            ships: Arc::default(),
            requires: Vec::new(),
            min_kube_version: None,
            properties: Vec::new(),
            deprecation: None,
            inline: None,
        }
    }));
    let stable = channel(&bundles, |version| version.pre.is_empty());
    let preview =
        Channel { is_only_by_name: !stable.edges.is_empty(), ..channel(&bundles, |_| true) };
    let default_channel = if stable.edges.is_empty() { PREVIEW } else { STABLE }.into();
    let preview = (preview.edges.len() > stable.edges.len()).then(|| (PREVIEW.into(), preview));
    let stable = (!stable.edges.is_empty()).then(|| (STABLE.into(), stable));
    let channels = stable.into_iter().chain(preview).collect();
    Ok(Package { default_channel, channels, bundles, deprecation })
}

/// `bundles` are in the order of their versions.
fn channel(bundles: &[Entry], has: fn(&Version) -> bool) -> Channel {
    let (mut edges, mut floor) = (Vec::new(), Version::new(0, 0, 0));
    let mut before = None::<&Entry>;
    for (position, entry) in bundles.iter().enumerate().filter(|(_, it)| has(&it.version)) {
        let minor = |it: &Entry| (it.version.major, it.version.minor);
        if let Some(newest_patch) = before.filter(|before| minor(before) != minor(entry)) {
            floor = newest_patch.version.clone();
        }
        edges.push(Edge {
            bundle: position,
            replaces: before.map(|it| it.name.clone()),
            skips: Vec::new(),
            skip_range: Some(format!(">={floor} <{}", entry.version).into()),
        });
        before = Some(entry);
    }
    Channel { head: edges.len().saturating_sub(1), edges, ..Channel::default() }
}

/// The CSV that describes a chart with this `Chart.yaml`. It drives nothing.
pub fn describing_csv(chart: &str, version: &Version, metadata: &Value) -> Value {
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let links = [("Home", metadata.text("/home")), ("Source", metadata.text("/sources/0"))];
    let links = links.iter().filter(|(_, url)| !url.is_empty());
    let description = format!("{:.2000}", metadata.text("/description"));
    compact(json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": csv_name(chart, version), "annotations": {"description": description}},
        "spec": {
            "displayName": chart,
            "description": description,
            "version": version,
            "keywords": Vec::from_iter(metadata.items("/keywords").iter().filter(|it| it.is_string())),
            "links": Vec::from_iter(links.map(|(name, url)| json!({"name": name, "url": url}))),
            "installModes": modes.map(|mode| json!({"type": mode, "supported": true})),
            "install": {"strategy": "helm"},
        },
    }))
}
