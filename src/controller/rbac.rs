//! Reads what a ServiceAccount is allowed, straight from the cluster's roles and bindings.
//!
//! These are not watched, so a task that finds something lacking looks again after [`RECHECK`].

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::Context;
use crate::api::{ObjectId, Result, kind};
use crate::json::{Json, typed};
use crate::lifecycle::access::{Held, binds};
use crate::render::rbac::role_in;

pub const RECHECK: Duration = Duration::from_secs(5);

pub struct Account<'a> {
    context: &'a Context,
    namespace: &'a str,
    name: &'a str,
    /// Takes a binding's labels.
    counts: &'a (dyn Fn(&BTreeMap<String, String>) -> bool + Sync),
    /// What bindings give, by their namespace.
    granted: BTreeMap<String, Vec<Value>>,
}

impl<'a> Account<'a> {
    pub fn new(
        context: &'a Context,
        namespace: &'a str,
        name: &'a str,
        counts: &'a (dyn Fn(&BTreeMap<String, String>) -> bool + Sync),
    ) -> Self {
        Self { context, namespace, name, counts, granted: BTreeMap::new() }
    }

    /// What the account holds in `namespace`, or across the cluster if that is empty.
    pub async fn held_in(&mut self, namespace: &str) -> Result<Held> {
        let mut rules = self.granted_in("").await?;
        if !namespace.is_empty() {
            rules.extend(self.granted_in(namespace).await?);
        }
        Ok(Held(rules))
    }

    async fn granted_in(&mut self, namespace: &str) -> Result<Vec<Value>> {
        if let Some(rules) = self.granted.get(namespace) {
            return Ok(rules.clone());
        }
        let bindings =
            if namespace.is_empty() { kind::CLUSTER_ROLE_BINDING } else { kind::ROLE_BINDING };
        let mut roles = Vec::new();
        let mut visit = |binding: Value| {
            let labels = typed("", binding.at("/metadata/labels")).unwrap_or_default();
            if binds(&binding, self.namespace, self.name) && (self.counts)(&labels) {
                roles.extend(role_in(&binding));
            }
        };
        self.context.api.each(&bindings.id(namespace, ""), "", &mut visit).await?;
        let mut rules = Vec::new();
        for role in &roles {
            rules.extend(rules_of(self.context, role).await?);
        }
        self.granted.insert(namespace.into(), rules.clone());
        Ok(rules)
    }
}

pub async fn rules_of(context: &Context, role: &ObjectId) -> Result<Vec<Value>> {
    Ok(context.api.get(role).await?.unwrap_or_default().items("/rules").to_vec())
}
