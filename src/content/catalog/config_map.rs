//! Catalogs that are kept in a ConfigMap, as lists of packages, CSVs and CRDs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::render::{ChannelEntry, channel_object, package_object};
use super::{Catalog, Listing, Loader, render};
use crate::content::bundle::legacy::{self, PackageFile};
use crate::content::bundle::{self, Bundle, kinds};
use crate::content::document::{self, Document, Fault, Location};
use crate::json::Json;

const PACKAGES: &str = "packages";
const CSVS: &str = "clusterServiceVersions";
const CRDS: &str = "customResourceDefinitions";

/// The catalog in a ConfigMap's `data`, with each valid package's listing.
///
/// Its bundles have no images. A bad package is skipped; a key that cannot be read is an error.
pub fn from_config_map(
    data: &BTreeMap<String, String>,
) -> Result<(Catalog, BTreeMap<String, Listing>), Fault> {
    if !data.contains_key(PACKAGES) {
        let message =
            format!("the key {PACKAGES} is missing; a catalog has {PACKAGES}, {CSVS} and {CRDS}");
        return Err(Location::default().fatal(message));
    }
    let mut contents = Contents {
        csvs: named(list(data, CSVS)?, kinds::CSV).collect(),
        crds: named(list(data, CRDS)?, kinds::CRD).collect(),
        loader: Loader::default(),
        bytes: 0,
    };
    let mut listings = BTreeMap::new();
    for document in list(data, PACKAGES)? {
        let file = PackageFile::read(document, &Location::file(PACKAGES));
        match file.and_then(|file| Ok((contents.add(&file)?, file.name))) {
            Ok((listing, name)) => drop(listings.insert(name, listing)),
            Err(fault) => contents.loader.report(fault),
        }
    }
    let catalog = contents.loader.finish().0.serving()?;
    listings.retain(|name, _| catalog.packages.contains_key(name));
    Ok((catalog, listings))
}

/// The items under `key`, which holds a list or several documents.
fn list(data: &BTreeMap<String, String>, key: &str) -> Result<Vec<Document>, Fault> {
    let text = data.get(key).map_or("", String::as_str);
    let documents = document::documents(text.as_bytes()).map_err(|error| error.in_file(key))?;
    let items = |document: Document| {
        if document.value.is_array() { document.into_items("") } else { vec![document] }
    };
    Ok(documents.into_iter().flat_map(items).collect())
}

/// The key that an object is under gives its kind, so its author may have left that out.
fn named(documents: Vec<Document>, kind: &str) -> impl Iterator<Item = (String, Value)> {
    documents.into_iter().filter_map(move |Document { mut value, .. }| {
        value.as_object_mut()?.entry("kind").or_insert(json!(kind));
        Some((value["metadata"]["name"].as_str()?.to_owned(), value))
    })
}

struct Contents {
    csvs: BTreeMap<String, Value>,
    /// Several may have one name, each for the CSVs that own its versions.
    crds: Vec<(String, Value)>,
    loader: Loader,
    /// Each bundle gets its own copy of its CRDs, so a small ConfigMap can make a large catalog.
    bytes: usize,
}

impl Contents {
    fn add(&mut self, file: &PackageFile) -> Result<Listing, Fault> {
        let package = file.name.as_str();
        let edges = self.csvs.iter().map(|(name, csv)| {
            let older = csv.items("/spec/skips").iter().chain([csv.at("/spec/replaces")]);
            (name.as_str(), older.filter_map(Value::as_str).collect())
        });
        let edges = edges.collect();
        file.check_heads(&edges)?;

        let mut objects = vec![package_object(package, &file.default_channel)];
        let mut bundles = BTreeMap::new();
        for (channel, head) in &file.heads {
            let mut entries = Vec::new();
            for name in legacy::reach(head, &edges) {
                if !bundles.contains_key(name) {
                    let bundle = self.bundle(package, name)?;
                    let object = render(&bundle, "");
                    self.bytes += object.to_string().len();
                    objects.push(object);
                    bundles.insert(name, Bundle { objects: Vec::new(), ..bundle });
                }
                entries.extend(bundles.get(name).map(ChannelEntry::of));
                self.bytes += 100;
                if self.bytes > bundle::MAX_BYTES {
                    let message =
                        format!("the bundles pass the limit of {} MiB", bundle::MAX_BYTES >> 20);
                    return Err(file.place.fatal(message).of_package(package));
                }
            }
            objects.push(channel_object(package, channel, entries));
        }
        objects.iter().for_each(|object| self.loader.add_value(object, Location::file(PACKAGES)));

        let mut listing = Listing::default();
        let heads = file.heads.get(&file.default_channel).into_iter().chain(file.heads.values());
        for head in heads.filter_map(|head| bundles.get(head.as_str())) {
            listing.add_csv(&head.name, &head.csv);
        }
        Ok(listing)
    }

    fn bundle(&self, package: &str, name: &str) -> Result<Bundle, Fault> {
        let csv = self.csvs.get(name).cloned().unwrap_or_default();
        let owned = csv.items("/spec/customresourcedefinitions/owned").iter();
        let best = |name: &str| {
            let wanted =
                owned.clone().filter(|it| it["name"] == name).map(|it| it.text("/version"));
            let fit = |(_, crd): &&(String, Value)| {
                let has = |version: &&str| bundle::crd_apis(crd).any(|api| api.version == *version);
                (wanted.clone().filter(has).count(), Reverse(bundle::crd_apis(crd).count()))
            };
            self.crds
                .iter()
                .filter(|(own, _)| own == name)
                .max_by_key(fit)
                .map(|(name, crd)| (name, crd))
        };
        let crds = BTreeMap::from_iter(owned.clone().filter_map(|it| best(it.text("/name"))));
        let objects = [csv].into_iter().chain(crds.into_values().cloned()).collect();
        Bundle::from_objects(package, objects).map_err(|error| {
            Location::file(CSVS).fatal(format!("{name}: {error}")).of_package(package)
        })
    }
}
