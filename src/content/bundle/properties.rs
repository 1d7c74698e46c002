//! Derives a bundle's properties from its manifests, as `opm` does.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::manifests::{Manifest, Part, crd_apis, is_crd};
use super::metadata::Metadata;
use super::{items, names, text};
use crate::content::document::{Fault, Location, slip_for};
use crate::content::property::{self, Gvk, Meaning, Property, Requirement};
use crate::content::version::Range;

/// The derived and the declared properties, each once.
pub fn gather(
    metadata: &Metadata,
    csv: &Manifest,
    objects: &[Value],
    faults: &mut Vec<Fault>,
) -> Vec<Property> {
    let spec = &csv.value["spec"];
    let package =
        Property::package(&metadata.package, text(&spec["version"]), text(&spec["release"]));
    let mut properties = apis(spec, objects);
    properties.push(package.clone());

    let annotation = csv.get("metadata.annotations").key("olm.properties");
    let annotated = annotated(&annotation, faults);
    let declared = metadata.declared.iter().map(|(place, property)| (place, property));
    let annotated = annotated.iter().map(|property| (&annotation.place, property));
    for (place, property) in declared.chain(annotated) {
        if !is_derived_only(property) {
            faults.extend(check(property, place));
            properties.push(property.clone());
        } else if *property != package {
            let kind = &property.kind;
            let message = format!("property {kind} comes from the CSV; this one is left out");
            faults.push(place.warning(message));
        }
    }
    property::dedup(&mut properties);
    properties
}

pub fn is_derived_only(property: &Property) -> bool {
    [property::PACKAGE, property::BUNDLE_OBJECT, property::CSV_METADATA].contains(&&*property.kind)
}

fn apis(spec: &Value, objects: &[Value]) -> Vec<Property> {
    let (crds, services) = (&spec["customresourcedefinitions"], &spec["apiservicedefinitions"]);
    let shipped: Vec<_> = objects.iter().filter(|object| is_crd(object)).collect();
    let names: HashSet<_> = shipped.iter().map(|crd| &crd["metadata"]["name"]).collect();
    let provided = (shipped.iter().flat_map(|crd| crd_apis(crd)))
        .chain(items(&crds["owned"]).filter(|owned| !names.contains(&owned["name"])).map(crd))
        .chain(items(&services["owned"]).map(service));
    let required =
        items(&crds["required"]).map(crd).chain(items(&services["required"]).map(service));
    provided
        .map(|api| Property::new(property::GVK, json!(api)))
        .chain(required.map(|api| Requirement::Api(api).to_property()))
        .collect()
}

fn crd(description: &Value) -> Gvk {
    let group = text(&description["name"]).split_once('.').map_or("", |(_, group)| group);
    Gvk { group: group.to_owned(), ..service(description) }
}

fn service(description: &Value) -> Gvk {
    Gvk::from_fields(|key| text(&description[key]).to_owned())
}

/// The properties in the CSV's annotation `olm.properties`.
fn annotated(annotation: &Part<'_>, faults: &mut Vec<Fault>) -> Vec<Property> {
    let json = annotation.text();
    if json.trim().is_empty() {
        return Vec::new();
    }
    serde_json::from_str(json).unwrap_or_else(|error| {
        faults.push(annotation.place.fatal(format!(
            "annotation olm.properties must be a JSON list of objects with type and value: {error}"
        )));
        Vec::new()
    })
}

/// The usable properties that OLM noted on an installed CSV.
pub fn noted(csv: &Value) -> Vec<Property> {
    let json = text(&csv["metadata"]["annotations"]["operatorframework.io/properties"]);
    let noted: Value = serde_json::from_str(json).unwrap_or_default();
    items(&noted["properties"])
        .map(|item| Property::new(text(&item["type"]), item["value"].clone()))
        .filter(|property| check(property, &Location::default()).is_none())
        .collect()
}

fn check(property: &Property, place: &Location) -> Option<Fault> {
    if property.kind.is_empty() {
        return Some(place.fatal("a property or dependency has no type"));
    }
    let known = [
        property::PACKAGE,
        property::PACKAGE_REQUIRED,
        property::GVK,
        property::GVK_REQUIRED,
        property::LABEL,
        property::LABEL_REQUIRED,
        property::CONSTRAINT,
    ];
    if let Some(meant) = slip_for(&property.kind, known) {
        let message = format!("the type {} means nothing; did you mean {meant}?", property.kind);
        return Some(place.at(".type").invalid(message));
    }
    let place = place.at(".value");
    let requirement = match property.meaning() {
        Err(cause) => return Some(place.fatal(cause)),
        Ok(Meaning::Requires(requirement)) => requirement,
        Ok(_) => return None,
    };
    let (field, message) = match requirement {
        Requirement::Package { name, .. } if !names::is_package(&name) => {
            let rule = names::PACKAGE_RULE;
            (".packageName", format!("the dependency's packageName is {name:?}; {rule}"))
        }
        Requirement::Package { name, range } => {
            let error = Range::parse_olm(&range).err()?;
            (".version", format!("the dependency on package {name} can never be met: {error}"))
        }
        Requirement::Api(api) if api.kind.is_empty() || api.version.is_empty() => {
            ("", format!("the dependency on API {api} needs a kind and a version"))
        }
        _ => return None,
    };
    Some(place.at(field).invalid(message))
}
