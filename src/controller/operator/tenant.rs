//! Checks before the first write that a scoped OperatorGroup's account may carry out a move.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::hazards::Foreign;
use super::propose::Move;
use crate::cluster::Result;
use crate::controller::writer::is_written_by_keelson;
use crate::controller::{Context, Problem, rbac};
use crate::json::Json;
use crate::plan::access::{ready_role, role_of};
use crate::render::{Object, Part, Scope, kind};

pub async fn check(
    context: &Context,
    one: &Move,
    scope: &Scope,
    foreign: &[Foreign],
) -> Result<Option<Problem>> {
    let Some(name) = &scope.service_account else {
        return Ok(None);
    };
    let csv =
        Object::new(kind::CSV.id(&scope.namespace, one.revision.csv()), Part::Shipped, json!({}));
    let objects: Vec<&Object> = one.rendered.objects.iter().chain([&csv]).collect();
    let (by_keelson, by_account): (Vec<&Object>, Vec<&Object>) = objects
        .iter()
        .partition(|object| is_written_by_keelson(object.part, one.revision.is_global()));
    // Accepting the hazard would turn Keelson's rights against someone else's object.
    if let Some((id, manager)) =
        foreign.iter().find(|(id, _)| by_keelson.iter().any(|object| object.id == *id))
    {
        let message = format!(
            "{id} is managed by {manager}, and an install under ServiceAccount {name} cannot take it over."
        );
        return Ok(Some(Problem::new("Forbidden", message)));
    }
    let mut account = rbac::Account::new(context, &scope.namespace, name, &|_| true);
    let mut lacking: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for object in by_account {
        let bound = match role_of(object) {
            None => Vec::new(),
            Some(role) => match objects.iter().find(|other| other.id == role) {
                Some(planned) => planned.body.items("/rules").to_vec(),
                None => rbac::rules_of(context, &role).await?,
            },
        };
        let plural = context.api.resource(&object.id).await?.plural;
        let rules =
            account.held_in(&object.id.namespace).await?.lacks_to_write(object, &plural, &bound);
        if !rules.is_empty() {
            lacking.entry(&object.id.namespace).or_default().extend(rules);
        }
    }
    if lacking.is_empty() {
        return Ok(None);
    }
    let role_name = format!("{name}-{}", one.key().package);
    let roles = lacking
        .iter()
        .map(|(namespace, rules)| ready_role(namespace, &role_name, rules).to_string());
    let message = format!(
        "ServiceAccount {name} lacks permissions to install {}. Bind these roles to it:\n---\n{}",
        one.revision.csv(),
        roles.collect::<Vec<_>>().join("\n---\n")
    );
    Ok(Some(Problem::new("Forbidden", message)))
}
