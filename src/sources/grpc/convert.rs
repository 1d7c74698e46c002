//! Turns a gRPC catalog's messages into the objects of a file-based one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::messages::{Api, Bundle, Deprecation, MAX_FIELDS, Package, Typed};
use crate::content::catalog::{self, BUNDLE, CHANNEL, DEPRECATIONS, PACKAGE};
use crate::content::document;
use crate::content::property::{self, Property};

/// What has been heard of one package, apart from its bundles' objects.
#[derive(Default)]
pub struct Outline {
    bundles: BTreeSet<String>,
    /// Entries by channel and name.
    channels: BTreeMap<String, BTreeMap<String, Edges>>,
    deprecations: Vec<Value>,
}

#[derive(Default)]
struct Edges {
    replaces: String,
    skips: BTreeSet<String>,
    skip_range: String,
}

impl Outline {
    /// Notes a channel entry, and tells whether its bundle is new.
    pub fn add(&mut self, bundle: &Bundle) -> bool {
        let channel = self.channels.entry(bundle.channel.clone()).or_default();
        let edges = channel.entry(bundle.csv_name.clone()).or_default();
        // Servers with a SQLite index may send an entry once for each of its edges.
        if edges.replaces.is_empty() {
            edges.replaces.clone_from(&bundle.replaces);
        } else if edges.replaces != bundle.replaces {
            edges.skips.insert(bundle.replaces.clone());
        }
        edges.skips.extend(bundle.skips.iter().cloned());
        edges.skip_range.clone_from(&bundle.skip_range);

        let is_new = self.bundles.insert(bundle.csv_name.clone());
        if is_new {
            self.deprecations.extend(deprecation(BUNDLE, &bundle.csv_name, &bundle.deprecation));
        }
        is_new
    }

    /// The package's objects, other than its bundles.
    pub fn objects(mut self, name: &str, package: &Package) -> Vec<Value> {
        self.deprecations.extend(deprecation(PACKAGE, "", &package.deprecation));
        for channel in &package.channels {
            self.deprecations.extend(deprecation(CHANNEL, &channel.name, &channel.deprecation));
        }
        let default = match (package.default_channel.as_str(), self.channels.keys().next()) {
            ("", Some(only)) if self.channels.len() == 1 => only,
            _ => &package.default_channel,
        };
        let mut objects = vec![
            catalog::package_object(name, default),
            json!({"schema": DEPRECATIONS, "package": name, "entries": self.deprecations}),
        ];
        for (channel, entries) in &self.channels {
            let entries = entries.iter().map(|(name, Edges { replaces, skips, skip_range })| {
                json!({"name": name, "replaces": replaces, "skips": skips, "skipRange": skip_range})
            });
            objects.push(catalog::channel_object(name, channel, Vec::from_iter(entries)));
        }
        objects
    }
}

/// An estimate of the memory that [`Outline::add`] takes, in bytes.
pub fn outline_size(bundle: &Bundle) -> usize {
    let message = bundle.deprecation.iter().map(|deprecation| &deprecation.message);
    let names = [&bundle.package, &bundle.channel, &bundle.csv_name, &bundle.replaces];
    let texts = names.into_iter().chain([&bundle.skip_range]).chain(&bundle.skips).chain(message);
    texts.map(|text| 100 + text.len()).sum()
}

fn deprecation(schema: &str, name: &str, deprecation: &Option<Deprecation>) -> Option<Value> {
    let message = &deprecation.as_ref()?.message;
    Some(json!({"reference": {"schema": schema, "name": name}, "message": message}))
}

/// The `olm.bundle` object. As in OLM, the lists of APIs count only where nothing else is said.
pub fn bundle_object(bundle: &Bundle) -> Value {
    let all = bundle.properties.iter().chain(&bundle.dependencies);
    let values: usize = all.map(|typed| document::count_values(&typed.json)).sum();
    // Text that is no JSON, or too much of it, is kept as a string for the loader to judge.
    let property = |Typed { kind, json }: &Typed| {
        let value = (values <= MAX_FIELDS).then(|| serde_json::from_str(json).ok()).flatten();
        Property::new(kind, value.unwrap_or_else(|| json.as_str().into()))
    };
    let mut properties: Vec<_> = bundle.properties.iter().map(property).collect();
    if !properties.iter().any(|property| property.kind == property::GVK) {
        properties.extend(apis(property::GVK, &bundle.provided_apis));
    }
    if !properties.iter().any(|property| property.kind == property::PACKAGE) {
        properties.push(Property::package(&bundle.package, &bundle.version, ""));
    }
    let requirement = |dependency: Property| match dependency.kind.as_str() {
        property::LABEL => Property::new(property::LABEL_REQUIRED, dependency.value),
        _ => dependency.into_requirement(),
    };
    properties.extend(bundle.dependencies.iter().map(property).map(requirement));
    if bundle.dependencies.is_empty() {
        properties.extend(apis(property::GVK_REQUIRED, &bundle.required_apis));
    }
    property::dedup(&mut properties);

    if bundle.image.is_empty() {
        let is_csv =
            |json: &String| serde_json::from_str(json).ok().and_then(catalog::as_csv).is_some();
        let lacks_csv = !bundle.csv_json.is_empty() && !bundle.objects.iter().any(is_csv);
        let manifests = lacks_csv.then_some(&bundle.csv_json).into_iter().chain(&bundle.objects);
        properties.extend(manifests.map(|json| Property::bundle_object(json)));
    }
    json!({
        "schema": BUNDLE,
        "name": bundle.csv_name,
        "package": bundle.package,
        "image": bundle.image,
        "properties": properties,
    })
}

fn apis<'a>(kind: &'a str, apis: &'a [Api]) -> impl Iterator<Item = Property> + 'a {
    let value = |api: &Api| json!({"group": api.group, "kind": api.kind, "version": api.version});
    apis.iter().map(move |api| Property::new(kind, value(api)))
}
