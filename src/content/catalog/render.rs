//! Writes a bundle as the `olm.bundle` object of a catalog.

use std::collections::BTreeMap;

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

/// The object for `bundle`. Without an `image` it carries the manifests itself.
pub fn render(bundle: &Bundle, image: &str) -> Value {
    let mut properties = bundle.properties.clone();
    properties.sort_by_cached_key(|property| (property.kind.clone(), property.value.to_string()));
    match image {
        "" => properties.extend(
            [&bundle.csv]
                .into_iter()
                .chain(&bundle.objects)
                .map(|manifest| Property::bundle_object(&manifest.to_string())),
        ),
        _ => properties.push(Property::new(property::CSV_METADATA, csv_metadata(&bundle.csv))),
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
    let channel =
        |name| json!({"schema": CHANNEL, "package": package, "name": name, "entries": entries});
    let header = json!({"schema": PACKAGE, "name": package, "defaultChannel": first});
    let mut loader = Loader::default();
    let objects = [header, channel(first), render(bundle, image)].into_iter();
    for object in objects.chain(others.map(channel)) {
        loader.add_value(&object, Location::default());
    }
    loader.finish().0.serving()
}

pub fn csv_metadata(csv: &Value) -> Value {
    let field = |(key, place): (&str, &str)| Some((key.to_owned(), csv.pointer(place)?.clone()));
    Value::Object(CSV_METADATA.into_iter().filter_map(field).collect::<Map<_, _>>())
}
