//! The ClusterRoles through which users get at operators' APIs, named exactly as OLM names them.

use kube::ResourceExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha224};

use super::rbac::{named_rule, rule};
use super::{Object, Part, kind, names};
use crate::api::{Csv, OperatorGroup};

const LEVELS: [(&str, &[&str]); 3] = [
    ("admin", &["*"]),
    ("edit", &["create", "update", "patch", "delete"]),
    ("view", &["get", "list", "watch"]),
];

fn group_label(api: &str, level: &str) -> String {
    format!("olm.opgroup.permissions/aggregate-to-{}-{level}", names::fnv(api))
}

pub fn for_apis(csv: &Csv) -> Vec<Object> {
    let mut roles: Vec<Object> = Vec::new();
    for api in csv.spec.owned_apis() {
        let (plural, group) = api.resource();
        let mut add = |suffix: &str, level: &str, rule: Value| {
            let name = format!("{plural}.{group}-{}-{suffix}", api.version);
            let id = kind::CLUSTER_ROLE.id("", &name);
            let mut role = Object::new(id, Part::Aggregated, json!({"rules": [rule]}));
            role.label(&format!("rbac.authorization.k8s.io/aggregate-to-{level}"), "true");
            role.label(&group_label(&api.gvk().to_string(), level), "true");
            if !roles.iter().any(|other| other.id == role.id) {
                roles.push(role);
            }
        };
        for (level, verbs) in LEVELS {
            add(level, level, rule(group, plural, verbs));
        }
        if csv.spec.crds.owned.contains(api) {
            let resource = "customresourcedefinitions";
            let rule = named_rule("apiextensions.k8s.io", resource, &api.name, &["get"]);
            add("crdview", "view", rule);
        }
    }
    roles
}

/// The roles that gather those of `apis`, which are written as `Kind.version.group`.
pub fn for_group(group: &OperatorGroup, apis: &[String]) -> Vec<Object> {
    let (name, namespace) = (group.name_any(), group.namespace().unwrap_or_default());
    let role = |(level, _): (&str, _)| {
        let hash = base62(&Sha224::digest(format!("{namespace}/{name}/{level}")));
        let id = kind::CLUSTER_ROLE.id("", &format!("olm.og.{name}.{level}-{hash}"));
        let selector = |api: &String| json!({"matchLabels": {group_label(api, level): "true"}});
        let selectors: Vec<_> = apis.iter().map(selector).collect();
        let body = if selectors.is_empty() {
            json!({"rules": []})
        } else {
            json!({"aggregationRule": {"clusterRoleSelectors": selectors}})
        };
        Object::new(id, Part::Aggregated, body)
    };
    LEVELS.map(role).into()
}

/// A big-endian number in the digits of Go's `big.Int`.
fn base62(number: &[u8]) -> String {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let mut number = number.to_vec();
    let mut digits = Vec::new();
    while number.iter().any(|byte| *byte != 0) {
        let mut rest = 0;
        for byte in &mut number {
            let value = rest * 256 + usize::from(*byte);
            *byte = (value / 62) as u8;
            rest = value % 62;
        }
        digits.push(char::from(DIGITS[rest]));
    }
    digits.iter().rev().collect()
}
