//! The operator's accounts, and the roles and bindings that give them their permissions.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Object, ObjectId, Part, Scope, Site, Targets, kind, names, namespace_of};
use crate::api::Csv;
use crate::json::Json;

/// One role, bound to one of the operator's accounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The name of the role and of its binding.
    pub name: String,
    pub account: String,
    pub rules: Vec<Value>,
    /// Otherwise it holds in the operator's namespace and in those it watches.
    pub cluster_wide: bool,
}

impl Grant {
    /// Names differ from CSV to CSV, so the old version keeps its permissions during an upgrade.
    pub fn requested_by(csv: &Csv) -> Vec<Self> {
        let (name, namespace) = (csv.name_any(), namespace_of(csv));
        let install = &csv.spec.install.spec;
        let local = install.permissions.iter().map(|permission| (permission, false));
        let global = install.cluster_permissions.iter().map(|permission| (permission, true));
        let grants = local.chain(global).enumerate().map(|(index, (permission, cluster_wide))| {
            let account = match permission.service_account_name.as_str() {
                "" => "default",
                named => named,
            };
            let prefix = if cluster_wide { name.clone() } else { format!("{name}-{account}") };
            Self {
                name: names::hashed(&prefix, &format!("{namespace}/{name}/{account}/{index}")),
                account: account.into(),
                rules: permission.rules.clone(),
                cluster_wide,
            }
        });
        grants.collect()
    }

    pub fn objects(&self, scope: &Scope) -> Vec<Object> {
        let bound = |namespace: &str, rules: &[Value]| {
            let accounts = [self.account.as_str()];
            bound_role(namespace, &self.name, rules, &scope.namespace, &accounts, Part::Grant)
        };
        if self.cluster_wide {
            return bound("", &self.rules).into();
        }
        let namespaces = [&scope.namespace].into_iter().chain(scope.other_targets());
        let mut objects: Vec<_> = namespaces.flat_map(|name| bound(name, &self.rules)).collect();
        if scope.targets == Targets::All {
            let mut rules = self.rules.clone();
            rules.push(rule("", "namespaces", &["get", "list", "watch"]));
            objects.extend(bound("", &rules));
        }
        objects
    }
}

pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

pub fn named_rule(group: &str, resource: &str, name: &str, verbs: &[&str]) -> Value {
    let mut rule = rule(group, resource, verbs);
    rule.set("/resourceNames", json!([name]));
    rule
}

/// A role and its binding in `namespace`, or across the cluster if that is empty.
pub fn bound_role(
    namespace: &str,
    name: &str,
    rules: &[Value],
    account_namespace: &str,
    accounts: &[&str],
    part: Part,
) -> [Object; 2] {
    let (role, binding) = match namespace {
        "" => (kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING),
        _ => (kind::ROLE, kind::ROLE_BINDING),
    };
    let role = Object::new(role.id(namespace, name), part, json!({"rules": rules}));
    let binding = bind(binding.id(namespace, name), &role.id, account_namespace, accounts, part);
    [role, binding]
}

pub(super) fn bind(
    id: ObjectId,
    role: &ObjectId,
    account_namespace: &str,
    accounts: &[&str],
    part: Part,
) -> Object {
    let subject =
        |name| json!({"kind": "ServiceAccount", "name": name, "namespace": account_namespace});
    let body = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role.kind, "name": role.name},
        "subjects": accounts.iter().map(subject).collect::<Vec<_>>(),
    });
    Object::new(id, part, body)
}

/// Adds the accounts that `grants` name and the bundle does not ship.
pub(super) fn add_accounts(objects: &mut Vec<Object>, grants: &[Grant], site: Site) {
    for grant in grants {
        let id = kind::SERVICE_ACCOUNT.id(&site.scope.namespace, &grant.account);
        if !objects.iter().any(|object| object.id == id) {
            objects.push(Object::new(id, Part::Account, json!({})));
        }
    }
    // The default account is the namespace's, and must not be removed with an operator.
    objects.retain(|object| object.part != Part::Account || object.id.name != "default");
}

/// The OperatorCondition of `csv`, and its accounts' right to write it.
pub(super) fn for_condition(csv: &Csv) -> Vec<Object> {
    let (name, namespace) = (csv.name_any(), namespace_of(csv));
    let grants = Grant::requested_by(csv);
    let accounts: BTreeSet<&str> = grants.iter().map(|grant| grant.account.as_str()).collect();
    let accounts: Vec<&str> = accounts.into_iter().collect();
    let deployments: Vec<_> = csv.spec.install.spec.deployments.iter().map(|d| &d.name).collect();
    let spec = json!({"spec": {"serviceAccounts": accounts, "deployments": deployments}});
    let id = kind::OPERATOR_CONDITION.id(&namespace, &name);
    let verbs = ["get", "update", "patch"];
    let rules = [named_rule("operators.coreos.com", "operatorconditions", &name, &verbs)];
    let mut objects = vec![Object::new(id, Part::Condition, spec)];
    objects.extend(bound_role(&namespace, &name, &rules, &namespace, &accounts, Part::Condition));
    objects
}

/// The role that `binding` refers to.
pub fn role_of(binding: &Object) -> Option<ObjectId> {
    role_in(&binding.body)
}

pub fn role_in(binding: &Value) -> Option<ObjectId> {
    let name = binding.text("/roleRef/name");
    match binding.text("/roleRef/kind") {
        "Role" => Some(kind::ROLE.id(binding.text("/metadata/namespace"), name)),
        "ClusterRole" => Some(kind::CLUSTER_ROLE.id("", name)),
        _ => None,
    }
}
