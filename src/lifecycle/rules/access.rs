//! What an account may do, set against what a CSV or a plan needs of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::compare::permissions::{Grant, gained};
use crate::json::Json;
use crate::render::rbac::{bound_role, named_rule, role_of, rule};
use crate::render::{Object, Part, names};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The rules that an account holds in one namespace, or across the cluster.
#[derive(Clone, Default)]
pub struct Held(pub Vec<Value>);

impl Held {
    /// Those of `wanted` that are not fully held.
    pub fn lacks(&self, wanted: &[Value]) -> Vec<Value> {
        let grant = |rules: &[Value]| {
            [Grant { subject: String::new(), cluster_wide: true, rules: rules.to_vec() }]
        };
        let held = grant(&self.0);
        let lacks = |rules: &[Value]| !gained(&held, &grant(rules)).is_empty();
        if !lacks(wanted) {
            return Vec::new();
        }
        wanted.iter().filter(|rule| lacks(std::slice::from_ref(rule))).cloned().collect()
    }

    /// What an account of namespace `home` lacks to write `object`, whose resource is `plural`. For a
    /// binding, `bound` has the rules of its role.
    pub fn lacks_to_write(
        &self,
        home: &str,
        object: &Object,
        plural: &str,
        bound: &[Value],
    ) -> Vec<Value> {
        let (group, _) = object.id.group_and_version();
        let name = &object.id.name;
        let mut lacking = self.lacks(&[rule(group, plural, &["create"])]);
        let patch = named_rule(group, plural, name, &["patch"]);
        if !self.lacks(std::slice::from_ref(&patch)).is_empty() {
            // Outside its own namespace, the account must not get at what is others'.
            let is_home = object.id.namespace == home;
            lacking.push(if is_home { rule(group, plural, &["patch"]) } else { patch });
        }
        // Nobody can tell what such a role will come to allow.
        if object.body.get("aggregationRule").is_some() {
            lacking.extend(self.lacks(&[named_rule(group, plural, name, &["bind", "escalate"])]));
        }
        // The API server lets nobody hand out what they do not hold, short of these two verbs.
        let (shortcut, handed_out) = match role_of(object) {
            Some(role) => {
                let roles = format!("{}s", role.kind.to_lowercase());
                (named_rule(RBAC_GROUP, &roles, &role.name, &["bind"]), bound)
            }
            None => (rule(RBAC_GROUP, plural, &["escalate"]), object.body.items("/rules")),
        };
        if group == RBAC_GROUP && !self.lacks(&[shortcut]).is_empty() {
            lacking.extend(self.lacks(handed_out));
        }
        lacking
    }
}

/// Whether `binding` applies to a ServiceAccount, by name or through one of its groups.
pub fn binds(binding: &Value, namespace: &str, account: &str) -> bool {
    binding.items("/subjects").iter().any(|subject| {
        let name = subject.text("/name");
        match subject.text("/kind") {
            "ServiceAccount" => {
                let home =
                    subject["namespace"].as_str().unwrap_or(binding.text("/metadata/namespace"));
                name == account && home == namespace
            }
            "User" => name == format!("system:serviceaccount:{namespace}:{account}"),
            _ => {
                ["system:authenticated", "system:serviceaccounts"].contains(&name)
                    || name == format!("system:serviceaccounts:{namespace}")
            }
        }
    })
}

/// Adds `rule` to `rules`, as further names of one that is alike if there is one.
pub fn add_rule(rules: &mut Vec<Value>, rule: Value) {
    let names = rule.items("/resourceNames");
    let is_alike = |other: &&mut Value| {
        ["apiGroups", "resources", "verbs", "nonResourceURLs"]
            .iter()
            .all(|it| other[it] == rule[it])
            && other.items("/resourceNames").is_empty() == names.is_empty()
    };
    let Some(alike) = rules.iter_mut().find(is_alike) else {
        return rules.push(rule);
    };
    for name in names {
        if !alike.items("/resourceNames").contains(name) {
            alike.list_mut("/resourceNames").push(name.clone());
        }
    }
}

/// Roles with the `rules` of each namespace, bound to an account, as a stream for `kubectl apply`.
/// The empty namespace stands for the whole cluster.
pub fn ready_grants(home: &str, account: &str, rules: &BTreeMap<&str, Vec<Value>>) -> String {
    let objects = rules.iter().flat_map(|(namespace, rules)| {
        // Named after its rules, so that it never takes the place of one that was applied before.
        let name = names::hashed(account, &json!([home, rules]).to_string());
        bound_role(namespace, &name, rules, home, &[account], Part::Grant)
    });
    Vec::from_iter(objects.map(|object| format!("---\n{}", object.body))).join("\n")
}
