//! What a PackageManifest shows of a package.
//!
//! Descriptions and icons are most of a catalog, so they are not in the index. A second pass over
//! the files hands them over one package at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::ControlFlow;

use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::as_csv;
use super::render::csv_metadata;
use super::{BUNDLE, Catalog, Ignores, PACKAGE, Visit, inline, package_of};
use crate::content::document::{self, Object};
use crate::content::property;

/// What is longer than this, in bytes, would not fit a Kubernetes object and is not shown.
const MAX_PART: usize = 1 << 20;
/// In a catalog whose packages are interleaved, this many bytes may wait for their missing parts.
const MAX_WAITING: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The package's own, which few have. Each head has one too.
    pub description: String,
    pub icon: Option<Icon>,
    /// By CSV name, each channel head in the form of `olm.csv.metadata`. A head is absent if the
    /// catalog does not describe it.
    pub heads: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Icon {
    pub base64data: String,
    pub mediatype: String,
}

impl Icon {
    fn new(base64data: &str, mediatype: &str) -> Option<Self> {
        (1..=MAX_PART).contains(&base64data.len()).then(|| Self {
            base64data: base64data.to_owned(),
            mediatype: mediatype.chars().take(100).collect(),
        })
    }
}

impl Listing {
    /// Describes the head `name` by its whole CSV, whose icon stands in for the package's.
    pub fn add_csv(&mut self, name: &str, csv: &Value) {
        let icon = &csv["spec"]["icon"][0];
        let field = |key| icon[key].as_str().unwrap_or_default();
        self.icon = self.icon.take().or_else(|| Icon::new(field("base64data"), field("mediatype")));
        self.heads.insert(name.to_owned(), csv_metadata(csv));
    }

    /// Returns how many bytes it took in.
    fn add_header(&mut self, object: &Object<'_>) -> usize {
        let icon = object.object("icon").unwrap_or_default();
        let field = |key| icon.text(key).unwrap_or_default();
        self.icon = Icon::new(&field("base64data"), &field("mediatype")).or(self.icon.take());
        let description = object.text("description").ok().filter(|text| text.len() <= MAX_PART);
        self.description = description.unwrap_or_default().into();
        self.description.len() + self.icon.as_ref().map_or(0, |icon| icon.base64data.len())
    }

    /// Returns how many bytes it took in.
    fn add_head(&mut self, name: &str, object: &Object<'_>) -> usize {
        let properties = object.objects("properties").unwrap_or_default();
        let values = |kind: &'static str| {
            let is_of_kind = move |it: &&Object<'_>| it.text("type").is_ok_and(|own| own == kind);
            properties.iter().filter(is_of_kind).filter_map(|property| property.get("value"))
        };
        if let Some(json) = values(property::CSV_METADATA).next() {
            self.heads.extend(small(json).map(|metadata| (name.to_owned(), metadata)));
            return json.get().len();
        }
        let mut manifests = values(property::BUNDLE_OBJECT).flat_map(inline::decode).flatten();
        let json = manifests.find(|manifest| as_csv(manifest).is_some());
        if let Some(csv) = json.as_deref().and_then(small) {
            self.add_csv(name, &csv);
        }
        json.map_or(0, |json| json.get().len())
    }
}

fn small(json: &RawValue) -> Option<Value> {
    serde_json::from_str(Some(json.get()).filter(|json| json.len() <= MAX_PART)?).ok()
}

impl Catalog {
    /// Hands over each package's listing once. `walk` visits the files that were loaded.
    pub fn listings<E>(
        &self,
        walk: impl Fn(Visit<'_>) -> Result<(), E>,
        take: &mut dyn FnMut(&str, Listing),
    ) -> Result<(), E> {
        // What is handed over cannot be taken back, so the rules must be known before any file.
        let ignores = Ignores::gather(&walk)?;
        let waiting = self.packages.iter().map(|(name, package)| {
            let missing_heads = package.head_names().map(|(_, head)| head).collect();
            (name.as_str(), Waiting { missing_heads, ..Waiting::default() })
        });
        let mut lister = Lister { waiting: waiting.collect(), bytes: 0, take };
        let heads = self.packages.values().flat_map(|it| it.head_names().map(|(_, head)| head));
        let shown = BTreeSet::from_iter(heads.chain(self.packages.keys().map(String::as_str)));
        walk(&mut |path, reader| match ignores.covers(path) {
            true => Ok(()),
            false => lister.read(reader, &shown),
        })?;
        for (package, waiting) in lister.waiting {
            (lister.take)(package, waiting.listing);
        }
        Ok(())
    }
}

struct Lister<'a> {
    waiting: BTreeMap<&'a str, Waiting<'a>>,
    bytes: usize,
    take: &'a mut dyn FnMut(&str, Listing),
}

#[derive(Default)]
struct Waiting<'a> {
    listing: Listing,
    bytes: usize,
    has_header: bool,
    missing_heads: BTreeSet<&'a str>,
}

impl Lister<'_> {
    /// Reads one file. Its faults are passed over: loading the catalog has reported them.
    fn read(&mut self, reader: &mut dyn Read, shown: &BTreeSet<&str>) -> io::Result<()> {
        document::objects_named::<document::Lazy>(reader, &|name| shown.contains(name), |object| {
            if let Ok((object, _)) = object {
                self.add(object);
            }
            match self.waiting.is_empty() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })
    }

    fn add(&mut self, object: &Object<'_>) {
        let package = package_of(object);
        let Some(waiting) = self.waiting.get_mut(package.as_str()) else { return };
        let [schema, name] = ["schema", "name"].map(|key| object.text(key).unwrap_or_default());
        let bytes = match &*schema {
            PACKAGE => {
                waiting.has_header = true;
                waiting.listing.add_header(object)
            }
            BUNDLE if waiting.missing_heads.remove(&*name) => {
                waiting.listing.add_head(&name, object)
            }
            _ => return,
        };
        waiting.bytes += bytes;
        self.bytes += bytes;
        let is_whole = waiting.has_header && waiting.missing_heads.is_empty();
        if (is_whole || self.bytes > MAX_WAITING)
            && let Some(Waiting { listing, bytes, .. }) = self.waiting.remove(package.as_str())
        {
            self.bytes -= bytes;
            (self.take)(&package, listing);
        }
    }
}
