//! An install's objects, as far as an upgrade and a fresh install must agree on them.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const KINDS: [Kind; 16] = [
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    CSV,
    DEPLOYMENT,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    Kind::global(ADMISSION, "mutatingwebhookconfigurations"),
    Kind::global(ADMISSION, "validatingwebhookconfigurations"),
    Kind::global("scheduling.k8s.io/v1", "priorityclasses"),
    Kind::namespaced("networking.k8s.io/v1", "networkpolicies"),
    Kind::namespaced("policy/v1", "poddisruptionbudgets"),
];

/// What differs between any two installs: identities, addresses, certificates and their digests.
const INCIDENTAL: [&str; 19] = [
    "caBundle",
    "clusterIP",
    "clusterIPs",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "generation",
    "healthCheckNodePort",
    "keelson.dev/applied",
    "managedFields",
    "nodePort",
    "olm.deployment-spec-hash",
    "olmCAKey",
    "olmcahash",
    "olm.caCertExpiration",
    "resourceVersion",
    "tls.crt",
    "tls.key",
    "uid",
    "status",
];

pub type Objects = BTreeMap<String, Value>;

pub fn of(place: &Namespace, csv: &str) -> Objects {
    let labels = place.get(CSV, csv)["metadata"]["labels"].take();
    let mut keys = labels.as_object().into_iter().flat_map(|labels| labels.keys());
    let label = keys.find(|key| key.starts_with("operators.coreos.com/")).expect("it has one");
    let mut objects = Objects::new();
    for kind in KINDS {
        let path = Kind { namespaced: false, ..kind }.path("");
        for object in
            place.cluster.api.get(&format!("{path}?labelSelector={label}"))["items"].items()
        {
            let mut object = object.clone();
            strip(&mut object, 0);
            objects.insert(
                format!(
                    "{} {}/{}",
                    kind.plural,
                    object["metadata"]["namespace"].text(),
                    object.name()
                ),
                object,
            );
        }
    }
    objects
}

/// Within a CRD's schema, those names are those of fields.
fn strip(value: &mut Value, depth: usize) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| {
                !INCIDENTAL.contains(&name.as_str()) || (name == "status" && depth > 0)
            });
            let fields = fields.iter_mut().filter(|(name, _)| *name != "openAPIV3Schema");
            fields.for_each(|(_, field)| strip(field, depth + 1));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, depth + 1)),
        _ => {}
    }
}

/// The path of the first difference in each object, with both values.
pub fn differences(upgraded: &Objects, fresh: &Objects) -> Vec<(String, String)> {
    let names = BTreeSet::from_iter(upgraded.keys().chain(fresh.keys()));
    // A CRD is never removed.
    let compared =
        names.into_iter().filter(|name| fresh.contains_key(*name) || !name.starts_with(CRD.plural));
    let found = compared.filter_map(|name| {
        let [a, b] = [upgraded, fresh].map(|it| it.get(name).unwrap_or(&Value::Null));
        Some((name.clone(), difference(a, b)?))
    });
    found.collect()
}

fn difference(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Value::Object(left), Value::Object(right)) => left
            .keys()
            .chain(right.keys())
            .find_map(|key| Some(format!(".{key}{}", difference(&a[key], &b[key])?))),
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => (0..left.len())
            .find_map(|index| Some(format!("[{index}]{}", difference(&a[index], &b[index])?))),
        _ => Some(format!(
            " is {:.150} after the upgrade, and {:.150} if fresh",
            a.to_string(),
            b.to_string()
        )),
    }
}
