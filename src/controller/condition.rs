//! Mirrors what an operator reports in its OperatorCondition into the status, where v1 clients read it.

use super::Context;
use crate::api::{OperatorConditionStatus, Result};

pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<()> {
    let store = &context.watched.conditions;
    let Some(object) = store.peek(namespace, name) else {
        return Ok(());
    };
    let mut conditions = object.spec.conditions.clone();
    conditions
        .iter_mut()
        .for_each(|condition| condition.observed_generation = object.metadata.generation);
    let before = object.status.clone().unwrap_or_default();
    // An operator written for v1 has no spec.conditions, and writes the status itself.
    let is_mirror =
        before.conditions.iter().all(|condition| condition.observed_generation.is_some());
    let status = OperatorConditionStatus { conditions };
    if status != before && (is_mirror || !status.conditions.is_empty()) {
        store.set_status(&context.api, &object, &status).await?;
    }
    Ok(())
}
