//! Finds slips that the format allows, and that show only on a cluster or in a mirror.

use std::collections::BTreeSet;

use serde_json::Value;

use super::csv::{self, DEPLOYMENTS};
use super::manifests::{Manifest, Part, is_crd};
use super::{NAMESPACE_PLACEHOLDER, items, mentions, operands, text};
use crate::content::document::Fault;

const SCHEMA_TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

pub fn in_object(object: &Manifest) -> Vec<Fault> {
    let (kind, name) = (object.get("kind").text(), object.get("metadata.name").text());
    let mut faults = Vec::new();
    if holds_placeholder(&object.value) {
        faults.push(object.place.warning(format!(
            "{kind} {name} holds {NAMESPACE_PLACEHOLDER}, which stands for a chart's namespace \
             and is never filled in; let the operator find its namespace"
        )));
    }
    for version in object.get("spec.versions").items().filter(|_| is_crd(&object.value)) {
        let schema = version.get("schema.openAPIV3Schema");
        unknown_types(schema.value, &mut String::new(), &mut |path, written| {
            faults.push(schema.place.at(&format!("{path}.type")).invalid(format!(
                "CRD {name} has the type {written}, which Kubernetes refuses; use one of {}",
                SCHEMA_TYPES.join(", ")
            )));
        });
    }
    faults
}

fn holds_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(NAMESPACE_PLACEHOLDER),
        Value::Array(list) => list.iter().any(holds_placeholder),
        Value::Object(map) => map.values().any(holds_placeholder),
        _ => false,
    }
}

/// Follows only the keywords that hold schemas: a default or an example may have any `type`.
fn unknown_types(schema: &Value, path: &mut String, found: &mut dyn FnMut(&str, &Value)) {
    let written = &schema["type"];
    if !written.is_null() && written != "" && !SCHEMA_TYPES.contains(&text(written)) {
        found(path, written);
    }
    let mut descend = |step: &[&str], inner: &Value| {
        let length = path.len();
        path.extend(step.iter().copied());
        unknown_types(inner, path, found);
        path.truncate(length);
    };
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        descend(&[".properties.", name], inner);
    }
    for key in ["items", "additionalProperties", "not", "allOf", "anyOf", "oneOf"] {
        if schema[key].is_object() {
            descend(&[".", key], &schema[key]);
        }
        for (position, inner) in items(&schema[key]).enumerate() {
            descend(&[".", key, &format!("[{position}]")], inner);
        }
    }
}

pub fn versions_for_names(csv: &Manifest) -> Vec<Fault> {
    let is_version = |name: &str| semver::Version::parse(name.trim_start_matches('v')).is_ok();
    let own = csv.get("metadata.name").text();
    let older = csv.get("spec.skips").items().chain([csv.get("spec.replaces")]);
    let warn = |older: Part<'_>| {
        older.place.warning(format!(
            "{} is a version, but spec.replaces and spec.skips take a CSV's name, such as {own}",
            older.text()
        ))
    };
    older.filter(|older| is_version(older.text()) && !is_version(own)).map(warn).collect()
}

pub fn unknown_accounts(csv: &Manifest, objects: &[Manifest]) -> Vec<Fault> {
    let install = csv.get("spec.install.spec");
    let granted =
        install.get("permissions").items().chain(install.get("clusterPermissions").items());
    let mut known = BTreeSet::from(["", "default"]);
    known.extend(granted.map(|it| it.get("serviceAccountName").text()));
    for Manifest { value, .. } in objects {
        let is_account = |it: &&Value| it["kind"] == "ServiceAccount";
        known.extend(Some(value).filter(is_account).map(|it| text(&it["metadata"]["name"])));
        known.extend(items(&value["subjects"]).filter(is_account).map(|it| text(&it["name"])));
    }
    let check = |deployment: Part<'_>| {
        let account = deployment.get("spec.template.spec.serviceAccountName");
        (!known.contains(account.text())).then(|| {
            account.place.warning(format!(
                "Deployment {} runs as the ServiceAccount {}, which the bundle neither ships nor \
                 grants anything to",
                deployment.get("name").text(),
                account.text()
            ))
        })
    };
    csv.get(DEPLOYMENTS).items().filter_map(check).collect()
}

pub fn unlisted_images(csv: &Manifest) -> Vec<Fault> {
    let containers = || csv::containers(&csv.value);
    let listed = csv::images(&csv.value).chain(containers().flat_map(operands));
    let mut seen: BTreeSet<_> = listed.map(|(image, _)| image).collect();
    let unlisted =
        containers().flat_map(mentions).filter(|it| it.is_clear && seen.insert(it.image));
    let place = csv.get("spec.relatedImages").place;
    let advice = "is named only in a container's arguments or variables; list it in \
                  spec.relatedImages, so that every mirroring tool copies it";
    unlisted.map(|it| place.warning(format!("the image {} {advice}", it.image))).collect()
}
