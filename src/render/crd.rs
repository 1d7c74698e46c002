//! CRDs, and the forms that they pass through during an upgrade.

use serde_json::{Value, json};

use super::serving::Certificates;
use super::{Object, closed_fields, leniency, namespace_of, webhook};
use crate::api::{Csv, CsvSpec, kind};
use crate::json::Json;

const SCHEMA: &str = "/schema/openAPIV3Schema";

const KEELSONS_GROUPS: [&str; 3] =
    ["operators.coreos.com", "packages.operators.coreos.com", "keelson.dev"];

pub fn check_owned_apis(csv: &CsvSpec) -> Result<(), String> {
    csv.owned_apis()
        .try_for_each(|api| check_group(&format!("The owned API {}", api.name), api.resource().1))
}

fn check_group(what: &str, group: &str) -> Result<(), String> {
    if kind::is_built_in(group) || KEELSONS_GROUPS.contains(&group) {
        return Err(format!(
            "{what} is in API group {group:?}, which belongs to Kubernetes or to Keelson. No \
             bundle may own it."
        ));
    }
    Ok(())
}

pub(super) fn check(crd: &Value) -> Result<(), String> {
    let what = format!("CRD {}", crd.text("/metadata/name"));
    match crd.text("/apiVersion") {
        "apiextensions.k8s.io/v1" => check_group(&what, crd.text("/spec/group")),
        other => Err(format!(
            "{what} is written in {other}, which Kubernetes has not served since 1.22. Use a \
             newer version of the operator, or ask its author for apiextensions.k8s.io/v1."
        )),
    }
}

/// Drops the placeholder CA that scaffolding leaves, which the API server refuses.
pub(super) fn tidy(crd: &mut Value) {
    const CA: &str = "/spec/conversion/webhook/clientConfig/caBundle";
    if crd.text(CA).len() < 16 {
        crd.unset(CA);
    }
}

/// Points `crd` at the conversion webhook that `csv` declares for it, if any.
pub fn add_conversion(crd: &mut Object, csv: &Csv, certs: &Certificates) {
    let mut hooks = csv.spec.webhooks.iter().filter(|hook| hook.converts());
    if let Some(hook) = hooks.find(|hook| hook.conversion_crds.contains(&crd.id.name)) {
        let webhook = json!({
            "clientConfig": webhook::client_config(hook, &namespace_of(csv), certs),
            "conversionReviewVersions": hook.admission_review_versions,
        });
        crd.body.set("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}));
    }
}

pub fn storage_version(crd: &Value) -> &str {
    let stored = crd.items("/spec/versions").iter().find(|v| v["storage"] == true);
    stored.map_or("", |version| version.text("/name"))
}

pub fn has_version(crd: &Value, name: &str) -> bool {
    crd.items("/spec/versions").iter().any(|version| version.text("/name") == name)
}

pub fn converts_by_webhook(crd: &Value) -> bool {
    crd.text("/spec/conversion/strategy") == "Webhook"
}

pub fn stored_versions(live: &Value) -> impl Iterator<Item = &str> {
    live.items("/status/storedVersions").iter().map(|version| version.text(""))
}

pub fn version_names(crd: &Value) -> impl Iterator<Item = &str> {
    crd.items("/spec/versions").iter().map(|version| version.text("/name"))
}

/// Whether objects may be stored in any other version than `version`.
pub fn stores_other_than(live: &Value, version: &str) -> bool {
    stored_versions(live).any(|stored| stored != version)
}

/// Gives `crd` the versions and fields that only `other` has.
pub fn cover(crd: &mut Value, other: &Value) {
    keep_versions(crd, other);
    for old in other.items("/spec/versions") {
        for new in
            crd.items_mut("/spec/versions").iter_mut().filter(|new| new["name"] == old["name"])
        {
            new.set("/served", new["served"] == true || old["served"] == true);
            new.pointer_mut(SCHEMA).into_iter().for_each(|it| keep_fields(old.at(SCHEMA), it));
        }
    }
}

/// Also makes it accept the values that `other` does, wherever the types agree.
pub fn share(crd: &mut Value, other: &Value) {
    for old in other.items("/spec/versions") {
        let same =
            crd.items_mut("/spec/versions").iter_mut().filter(|it| it["name"] == old["name"]);
        for schema in same.filter_map(|version| version.pointer_mut(SCHEMA)) {
            leniency::admit(schema, old.at(SCHEMA));
        }
    }
    cover(crd, other);
}

/// Gives `crd` the versions that only `other` has.
pub fn keep_versions(crd: &mut Value, other: &Value) {
    for version in other.items("/spec/versions") {
        if !has_version(crd, version.text("/name")) {
            let kept = crd.list_mut("/spec/versions").push_mut(version.clone());
            kept.set("/storage", false);
            kept.pointer_mut(SCHEMA).into_iter().for_each(closed_fields::open);
        }
    }
}

/// Gives `crd` the fields of `status` that objects of `live` may have.
pub fn keep_status(crd: &mut Value, live: &Value) {
    let is_converted = converts_by_webhook(crd);
    for new in crd.items_mut("/spec/versions") {
        for old in live.items("/spec/versions") {
            let status = old.at(SCHEMA).at("/properties/status");
            let moves = new["storage"] == true && !is_converted;
            let moves = moves && stored_versions(live).any(|it| old["name"] == it);
            if status.is_object() && (new["name"] == old["name"] || moves) {
                let old = json!({"type": "object", "properties": {"status": status}});
                new.pointer_mut(SCHEMA).into_iter().for_each(|it| keep_fields(&old, it));
            }
        }
    }
}

pub fn store_as(crd: &mut Value, name: &str) {
    for version in crd.items_mut("/spec/versions") {
        version.set("/storage", version["name"] == name);
    }
}

/// `wanted` as it stands while its operator rolls out: it has every version and field of both, and
/// stores as `live` does. Going back from there loses nothing.
///
/// A new conversion webhook is set at once, though its pod is not up: a request that fails loses
/// nothing, and one that is answered with no conversion is pruned.
pub fn staged(live: &Value, wanted: &Object) -> Object {
    let service = |crd: &Value| {
        let service = crd.at("/spec/conversion/webhook/clientConfig/service");
        (service.text("/namespace").to_owned(), service.text("/name").to_owned())
    };
    let (mut staged, new) = (wanted.clone(), &wanted.body);
    let is_needed =
        converts_by_webhook(new) && version_names(new).any(|name| !has_version(live, name));
    if converts_by_webhook(live) && service(live) != service(new) && !is_needed {
        staged.body.set("/spec/conversion", live.at("/spec/conversion").clone());
    }
    // With no webhook, a write in a version that is newly served is pruned to fit that.
    let is_converted = converts_by_webhook(&staged.body) || converts_by_webhook(live);
    let served = || live.items("/spec/versions").iter().filter(|it| it["served"] == true);
    let fullest = served().find(|it| it["storage"] == true).or(served().next());
    for version in staged.body.items_mut("/spec/versions") {
        if let Some(fullest) = fullest.filter(|_| !is_converted)
            && version["served"] == true
            && served().all(|it| it["name"] != version["name"])
            && let Some(schema) = version.pointer_mut(SCHEMA)
        {
            keep_fields(fullest.at(SCHEMA), schema);
        }
    }
    cover(&mut staged.body, live);
    store_as(&mut staged.body, storage_version(live));
    staged
}

/// The versions of `live`, with each field closed that `next` drops or retypes. None if no such field
/// is open. With `rewrites`, objects are to move to the storage version of `next`.
pub fn closed(live: &Value, next: &Value, rewrites: bool) -> Option<Value> {
    let storage = storage_version(next);
    let moves_as_it_is = rewrites
        && storage != storage_version(live)
        && !(converts_by_webhook(live) || converts_by_webhook(next));
    let mut versions = live.at("/spec/versions").clone();
    for version in versions.items_mut("").iter_mut().filter(|it| it["served"] == true) {
        let name = version["name"].clone();
        let comes_under =
            |it: &&Value| it["name"] == name || (moves_as_it_is && it["name"] == storage);
        for new in next.items("/spec/versions").iter().filter(comes_under) {
            if let Some(old) = version.pointer_mut(SCHEMA) {
                closed_fields::close(old, new.at(SCHEMA));
            }
        }
    }
    (versions != *live.at("/spec/versions")).then_some(versions)
}

/// The versions of `live`, with every field open.
pub fn reopened(live: &Value) -> Value {
    let mut versions = live.at("/spec/versions").clone();
    versions
        .items_mut("")
        .iter_mut()
        .filter_map(|it| it.pointer_mut(SCHEMA))
        .for_each(closed_fields::open);
    versions
}

/// Adds to `new` the fields that only `old` has, so that none is pruned from stored objects.
fn keep_fields(old: &Value, new: &mut Value) {
    const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
    if old["type"] != new["type"] {
        return;
    }
    for member in ["items", "additionalProperties"] {
        if let (Some(old), Some(new)) = (old.get(member), new.get_mut(member)) {
            keep_fields(old, new);
        }
    }
    if !new.is_object() || new.get("additionalProperties").is_some() {
        return;
    }
    if old[OPEN] == true || old.get("additionalProperties").is_some_and(|it| it != false) {
        new[OPEN] = json!(true);
    }
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        let fields = new.map_mut("/properties");
        match fields.get_mut(name) {
            Some(kept) => keep_fields(field, kept),
            None => closed_fields::open(fields.entry(name).or_insert(field.clone())),
        }
    }
}

/// `crd`'s spec without its prose, so that two copies that differ only in that count as equal.
pub fn substance(crd: &Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.retain(|key, value| key != "description" || !value.is_string());
                map.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut spec = crd.at("/spec").clone();
    strip(&mut spec);
    spec
}
