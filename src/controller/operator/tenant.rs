//! Checks before the first write that a scoped OperatorGroup's account may carry out a move.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::hazards::Foreign;
use super::propose::Move;
use crate::api::{Result, kind};
use crate::controller::writer::is_written_by_keelson;
use crate::controller::{Context, Problem, rbac};
use crate::json::Json;
use crate::lifecycle::access::{add_rule, ready_grants};
use crate::render::rbac::role_of;
use crate::render::{Object, Part, Scope};

/// Leaves room for the words around them in a condition's message.
const MAX_GRANTS_BYTES: usize = 3400;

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
        let rules = account.held_in(&object.id.namespace).await?.lacks_to_write(
            &scope.namespace,
            object,
            &plural,
            &bound,
        );
        for rule in rules {
            add_rule(lacking.entry(&object.id.namespace).or_default(), rule);
        }
    }
    if lacking.is_empty() {
        return Ok(None);
    }
    // A role that was cut off could not be applied, so a long list comes in several rounds.
    let mut lead = "A cluster admin can apply these";
    let mut grants = ready_grants(&scope.namespace, name, &lacking);
    while grants.len() > MAX_GRANTS_BYTES && drop_last_rule(&mut lacking) {
        lead = "A cluster admin can apply these, and then the rest is listed";
        grants = ready_grants(&scope.namespace, name, &lacking);
    }
    let csv = one.revision.csv();
    let message =
        format!("ServiceAccount {name} lacks permissions to install {csv}. {lead}:\n{grants}");
    Ok(Some(Problem::new("Forbidden", message)))
}

/// Returns false, and drops nothing, if only one rule is left.
fn drop_last_rule(lacking: &mut BTreeMap<&str, Vec<Value>>) -> bool {
    let can = lacking.values().map(Vec::len).sum::<usize>() > 1;
    if let Some(mut last) = lacking.last_entry().filter(|_| can) {
        last.get_mut().pop();
        if last.get().is_empty() {
            last.remove();
        }
    }
    can
}
