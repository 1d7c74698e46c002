//! Writes a bundle as the objects of a catalog.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{BUNDLE, CHANNEL, Catalog, Loader, PACKAGE};
use crate::content::bundle::Bundle;
use crate::content::document::{Fault, Location};
use crate::content::property::{self, Property};

/// The fields of `olm.csv.metadata`, each with the place in the CSV that it comes from.
const CSV_METADATA: [(&str, &str); 14] = [
    ("annotations", "/metadata/annotations"),
    ("labels", "/metadata/labels"),
    ("apiServiceDefinitions", "/spec/apiservicedefinitions"),
    ("crdDescriptions", "/spec/customresourcedefinitions"),
    ("description", "/spec/description"),
    ("displayName", "/spec/displayName"),
    ("installModes", "/spec/installModes"),
    ("keywords", "/spec/keywords"),
    ("links", "/spec/links"),
    ("maintainers", "/spec/maintainers"),
    ("maturity", "/spec/maturity"),
    ("minKubeVersion", "/spec/minKubeVersion"),
    ("nativeAPIs", "/spec/nativeAPIs"),
    ("provider", "/spec/provider"),
];

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChannelEntry {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replaces: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub skip_range: String,
}

impl ChannelEntry {
    /// With the CSV's own edges.
    pub fn of(bundle: &Bundle) -> Self {
        Self {
            name: bundle.name.clone(),
            replaces: bundle.replaces().to_owned(),
            skips: bundle.skips().map(str::to_owned).collect(),
            skip_range: bundle.skip_range().to_owned(),
        }
    }
}

pub fn package_object(name: &str, default_channel: impl Serialize) -> Value {
    json!({"schema": PACKAGE, "name": name, "defaultChannel": default_channel})
}

pub fn channel_object(package: &str, name: &str, entries: impl Serialize) -> Value {
    json!({"schema": CHANNEL, "package": package, "name": name, "entries": entries})
}

/// The object for `bundle`. Without an `image` it carries the manifests itself.
pub fn render(bundle: &Bundle, image: &str) -> Value {
    let mut properties = bundle.properties.clone();
    properties.sort_by_cached_key(|property| (property.kind.clone(), property.value.to_string()));
    if image.is_empty() {
        let manifests = [&bundle.csv].into_iter().chain(&bundle.objects);
        properties.extend(manifests.map(|manifest| Property::bundle_object(&manifest.to_string())));
    } else {
        properties.push(Property::new(property::CSV_METADATA, csv_metadata(&bundle.csv)));
    }
    let mut images = BTreeMap::new();
    for (image, name) in bundle.images().chain((!image.is_empty()).then_some((image, ""))) {
        images.entry(image).or_insert_with(|| json!({"name": name, "image": image}));
    }
    json!({
        "schema": BUNDLE,
        "name": bundle.name,
        "package": bundle.package,
        "image": image,
        "properties": properties,
        "relatedImages": images.into_values().collect::<Vec<_>>(),
    })
}

/// A catalog in which `bundle` stands alone, and upgrades every lower version.
pub fn of_bundle(bundle: &Bundle, image: &str) -> Result<Catalog, Fault> {
    let package = &bundle.package;
    let first = bundle.channels.first().map_or("stable", String::as_str);
    let others = bundle.channels.iter().skip(1).map(String::as_str);
    let entries = json!([{"name": bundle.name, "skipRange": format!("<{}", bundle.version)}]);
    let channel = |name| channel_object(package, name, &entries);
    let mut loader = Loader::default();
    let objects =
        [package_object(package, first), channel(first), render(bundle, image)].into_iter();
    for object in objects.chain(others.map(channel)) {
        loader.add_value(&object, Location::default());
    }
    loader.finish().0.serving()
}

pub fn csv_metadata(csv: &Value) -> Value {
    let field = |(key, place): (&str, &str)| Some((key.to_owned(), csv.pointer(place)?.clone()));
    Value::Object(CSV_METADATA.into_iter().filter_map(field).collect::<Map<_, _>>())
}
