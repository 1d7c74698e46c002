//! CRDs, and the forms that they pass through during an upgrade.

use serde_json::{Value, json};

use super::serving::Certificates;
use super::{Object, namespace_of, webhook};
use crate::api::{Csv, CsvSpec};
use crate::json::Json;

const SCHEMA: &str = "/schema/openAPIV3Schema";

/// Groups that the API server implements, besides those without a dot, and Keelson's own.
const RESERVED_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
    "operators.coreos.com",
    "packages.operators.coreos.com",
    "keelson.dev",
];

pub fn check_owned_apis(csv: &CsvSpec) -> Result<(), String> {
    csv.owned_apis()
        .try_for_each(|api| check_group(&format!("The owned API {}", api.name), api.resource().1))
}

fn check_group(what: &str, group: &str) -> Result<(), String> {
    if !group.contains('.') || RESERVED_GROUPS.contains(&group) {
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

/// `wanted` as it stands while its operator rolls out: it has every version and field of both, and
/// stores and converts as `live` does. Going back from there loses nothing.
pub fn staged(live: Option<&Value>, wanted: &Object) -> Object {
    const CLIENT: &str = "/spec/conversion/webhook/clientConfig";
    let mut staged = wanted.clone();
    let Some(live) = live else {
        staged.body.unset("/spec/conversion");
        return staged;
    };
    let service = |crd: &Value| {
        let service = crd.at(CLIENT).at("/service");
        (service.text("/namespace").to_owned(), service.text("/name").to_owned())
    };
    if !converts_by_webhook(live) {
        staged.body.unset("/spec/conversion");
    } else if service(live) != service(&wanted.body) {
        staged.body.set("/spec/conversion", live.at("/spec/conversion").clone());
    }
    let versions = staged.body.list_mut("/spec/versions");
    for old in live.items("/spec/versions") {
        match versions.iter_mut().find(|new| new["name"] == old["name"]) {
            None => versions.push(old.clone()),
            Some(new) => {
                new.set("/served", new["served"] == true || old["served"] == true);
                if let Some(schema) = new.pointer_mut(SCHEMA) {
                    keep_fields(old.at(SCHEMA), schema);
                }
            }
        }
    }
    for version in versions {
        version.set("/storage", version.text("/name") == storage_version(live));
    }
    staged
}

/// `wanted` with the versions that `live` still has objects in, which can go only after migration.
pub fn with_stored_versions(live: &Value, wanted: &Object) -> Object {
    let mut bridge = wanted.clone();
    for version in live.items("/spec/versions") {
        let stored = live.items("/status/storedVersions").contains(&version["name"]);
        if stored && !has_version(&wanted.body, version.text("/name")) {
            let mut kept = version.clone();
            kept.set("/storage", false);
            bridge.body.list_mut("/spec/versions").push(kept);
        }
    }
    bridge
}

/// Adds to `new` the fields that only `old` has, so that none is pruned from stored objects yet.
fn keep_fields(old: &Value, new: &mut Value) {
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
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        let fields = new.map_mut("/properties");
        match fields.get_mut(name) {
            Some(kept) => keep_fields(field, kept),
            None => drop(fields.insert(name.clone(), field.clone())),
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
