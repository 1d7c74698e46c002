//! Reports the OLMConfig. On a new cluster, makes it and the stock OperatorGroup, which cannot be
//! in the same `kubectl apply` as their CRDs.

use serde_json::json;

use super::{Context, now};
use crate::api::{Condition, ObjectId, OlmConfig, OlmConfigStatus, Result, kind, labels};
use crate::cluster::Task;
use crate::render::{Object, Part};

pub async fn reconcile(context: &Context) -> Result<()> {
    // Groups that were deleted while Keelson was down have left their roles.
    for role in context.managed.peek_all(kind::CLUSTER_ROLE) {
        if role.label(labels::OWNER_KIND) == Some(kind::OPERATOR_GROUP.1)
            && let Some(namespace) = role.label(labels::OWNER_NAMESPACE)
        {
            context.tasks.wake(Task::Groups(namespace.into()));
        }
    }
    let store = &context.watched.settings;
    let Some(config) = store.peek("", OlmConfig::NAME) else {
        let create = async |id: ObjectId| {
            let object = Object::new(id, Part::Config, json!({"spec": {}}));
            match context.api.create(&object.body).await {
                Err(error) if !error.is_conflict() => Err(error),
                _ => Ok(()),
            }
        };
        if context.is_open("operators") && context.watched.groups.peek_list("operators").is_empty()
        {
            create(kind::OPERATOR_GROUP.id("operators", "global-operators")).await?;
        }
        return create(kind::OLM_CONFIG.id("", OlmConfig::NAME)).await;
    };
    let (reason, message) = match config.copies_everywhere() {
        true => ("CopiedCSVsEnabled", "Operators that watch all namespaces show a CSV in each."),
        false => (
            "CopiedCSVsDisabled",
            "Operators that watch all namespaces show a CSV only in their own.",
        ),
    };
    let before = config.status.clone().unwrap_or_default();
    let mut conditions =
        vec![Condition::new("DisabledCopiedCSVs", !config.copies_everywhere(), reason, message)];
    Condition::stamp(&mut conditions, &before.conditions, config.metadata.generation, &now());
    if conditions != before.conditions {
        store.set_status(&context.api, &config, &OlmConfigStatus { conditions }).await?;
    }
    Ok(())
}
