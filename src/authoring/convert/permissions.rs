//! Turns the roles that are bound to the operator's accounts into the CSV's permissions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pool::{Item, Pool, entries, is_home};
use crate::api::kind;
use crate::json::Json;
use crate::wording::some_of;

/// The CSV's `permissions` and `clusterPermissions`.
pub fn derive(pool: &mut Pool, deployments: &[Item], home: &str) -> [Vec<Value>; 2] {
    let running =
        deployments.iter().map(|it| it.value.text("/spec/template/spec/serviceAccountName"));
    let running = running.map(|name| if name.is_empty() { "default" } else { name });
    let is_account = |item: &&Item| item.is(kind::SERVICE_ACCOUNT) && item.is_at(home);
    let defined = pool.items.iter().filter(is_account).map(Item::name);
    let accounts: BTreeSet<String> = running.chain(defined).map(str::to_owned).collect();
    let is_ours = |subject: &Value| {
        subject["kind"] == "ServiceAccount"
            && accounts.contains(subject.text("/name"))
            && is_home(subject.text("/namespace"), home)
    };

    let (mut local, mut global) = (Rules::new(), Rules::new());
    let mut folded = BTreeSet::new();
    for mut binding in pool.take(|item| is_binding(item) && item.is_at(home)) {
        let role = role_of(&binding);
        let mut roles = pool.items.iter().filter(|item| can_fold(item, home));
        let rules = roles.find(|item| identity(item) == role);
        let rules = rules.map(|role| role.value.items("/rules"));
        let granted = if binding.is(kind::ROLE_BINDING) { &mut local } else { &mut global };
        let subjects = binding.value.list_mut("/subjects");
        for subject in subjects.iter_mut().filter(|subject| is_ours(subject)) {
            // The namespace that the operator is installed in takes its place.
            subject.unset("/namespace");
            if let Some(rules) = rules {
                let held = granted.entry(subject.text("/name").into()).or_default();
                let new: Vec<_> = rules.iter().filter(|it| !held.contains(it)).cloned().collect();
                held.extend(new);
                folded.insert(role.clone());
            }
        }
        subjects.retain(|subject| rules.is_none() || !is_ours(subject));
        let is_stray = |it: &Value| it["kind"] == "ServiceAccount" && !it["namespace"].is_null();
        let strays = subjects.iter().filter(|it| is_stray(it));
        let strays =
            some_of(strays.map(|it| format!("{}/{}", it.text("/namespace"), it.text("/name"))), 3);
        if !subjects.is_empty() {
            if !strays.is_empty() {
                pool.warn(
                    &binding,
                    &format!("gives rights to {strays}, an account outside the bundle"),
                );
            }
            pool.items.push(binding);
        }
    }

    let bindings = pool.items.iter().filter(|item| is_binding(item));
    let bound: BTreeSet<_> = bindings.map(role_of).collect();
    pool.items.retain(|item| {
        let role = identity(item);
        let is_spent = can_fold(item, home) && folded.contains(&role) && !bound.contains(&role);
        let is_granted = local.contains_key(item.name()) || global.contains_key(item.name());
        let is_implied = is_account(&item) && is_granted && is_bare(item);
        !is_implied && (!is_spent || is_aggregated(item))
    });
    [local, global].map(|rules| {
        let entry = |(account, rules)| json!({"serviceAccountName": account, "rules": rules});
        rules.into_iter().map(entry).collect()
    })
}

/// By account.
type Rules = BTreeMap<String, Vec<Value>>;

fn is_binding(item: &Item) -> bool {
    item.is(kind::ROLE_BINDING) || item.is(kind::CLUSTER_ROLE_BINDING)
}

/// The rules of a role that aggregates others are not known until it is in a cluster.
fn can_fold(item: &Item, home: &str) -> bool {
    let is_role = item.is(kind::CLUSTER_ROLE) || (item.is(kind::ROLE) && item.is_at(home));
    is_role && item.value.get("aggregationRule").is_none()
}

fn is_aggregated(role: &Item) -> bool {
    entries(role.value.at("/metadata/labels")).any(|(key, _)| key.contains("aggregate-to-"))
}

fn identity(item: &Item) -> (String, String) {
    (item.kind().into(), item.name().into())
}

fn role_of(binding: &Item) -> (String, String) {
    let role = binding.value.at("/roleRef");
    (role.text("/kind").into(), role.text("/name").into())
}

/// Whether the account that an install creates by itself would do as well.
fn is_bare(account: &Item) -> bool {
    let mut keys = entries(&account.value).map(|(key, _)| key.as_str());
    account.value.at("/metadata/annotations").is_null()
        && keys.all(|key| ["apiVersion", "kind", "metadata"].contains(&key))
}
