//! Bundles reduced to what the resolver reads, which is all that a record keeps in memory.

use kube::ResourceExt;
use semver::Version;
use serde_json::{Value, json};

use crate::api::{ApiDescription, Csv, labels};
use crate::content::bundle::Bundle;
use crate::content::property::{self, Property};
use crate::content::version::parse_tolerant;
use crate::json::{Json, compact};

fn resolved_part(csv: &Csv) -> Value {
    let spec = &csv.spec;
    compact(json!({"spec": {
        "customresourcedefinitions": {"owned": spec.crds.owned},
        "apiservicedefinitions": {"owned": spec.api_services.owned},
        "minKubeVersion": spec.min_kube_version,
    }}))
}

/// `csv` is `bundle`'s own.
pub fn of_bundle(bundle: &Bundle, csv: &Csv) -> Bundle {
    Bundle {
        package: bundle.package.clone(),
        name: bundle.name.clone(),
        version: bundle.version.clone(),
        channels: Vec::new(),
        default_channel: None,
        csv: resolved_part(csv),
        objects: Vec::new(),
        properties: bundle.properties.clone(),
    }
}

fn declared(csv: &Csv) -> Vec<Property> {
    let text = csv.annotations().get(labels::PROPERTIES).map_or("", String::as_str);
    let annotation: Value = serde_json::from_str(text).unwrap_or_default();
    serde_json::from_value(annotation.at("/properties").clone()).unwrap_or_default()
}

/// The package that a CSV says it came from.
pub fn package_of(csv: &Csv) -> Option<String> {
    let package = declared(csv).into_iter().find(|property| property.kind == property::PACKAGE)?;
    package.value["packageName"].as_str().map(Into::into)
}

/// The outline of a CSV that Keelson did not install. `package` is empty if it is not known.
pub fn of_csv(csv: &Csv, package: &str) -> Bundle {
    let version = csv.spec.version.as_deref().and_then(parse_tolerant);
    let version = version.unwrap_or(Version::new(0, 0, 0));
    let mut properties = declared(csv);
    if properties.is_empty() {
        let api = |kind| move |api: &ApiDescription| Property::new(kind, json!(api.gvk()));
        let required = csv.spec.crds.required.iter().chain(&csv.spec.api_services.required);
        properties.extend(csv.spec.owned_apis().map(api(property::GVK)));
        properties.extend(required.map(api(property::GVK_REQUIRED)));
        if !package.is_empty() {
            properties.push(Property::package(package, &version.to_string(), ""));
        }
    }
    Bundle {
        package: package.into(),
        name: csv.name_any(),
        version,
        channels: Vec::new(),
        default_channel: None,
        csv: resolved_part(csv),
        objects: Vec::new(),
        properties,
    }
}
