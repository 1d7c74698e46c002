//! The status of an OperatorGroup, an OperatorCondition and the OLMConfig.

use crate::api::{
    Condition, OlmConfig, OlmConfigStatus, OperatorCondition, OperatorConditionStatus,
    OperatorGroup, OperatorGroupStatus, Parsed, Reason, Reference, kind,
};
use crate::json::Json;
use crate::lifecycle::{Flow, Snapshot, Write, scope};

/// `count` is the number of groups in its namespace.
pub fn of_group(
    snapshot: &Snapshot,
    group: &Parsed<OperatorGroup>,
    count: usize,
) -> Flow<Option<Write>> {
    let before = group.status.clone().unwrap_or_default();
    let mut status =
        OperatorGroupStatus { last_updated: before.last_updated.clone(), ..Default::default() };
    let mut raise = |kind, reason, message: &str| {
        status.conditions.push(Condition::new(kind, true, reason, message))
    };
    match scope::of_group(snapshot, group) {
        Ok(scope) => status.namespaces = scope.target_names(),
        Err(fault) => raise("InvalidSpec", Reason::InvalidSpec, &fault),
    }
    if count > 1 {
        let message = "This namespace has several OperatorGroups. Delete all but one.";
        raise("MultipleOperatorGroup", Reason::MultipleOperatorGroupsFound, message);
    }
    if let Some(id) = group.account().map(|name| kind::SERVICE_ACCOUNT.id(group.home(), name)) {
        let uid = snapshot.watch(&id)?.map(|account| account.text("/metadata/uid").to_owned());
        if uid.is_none() {
            let message = format!("{id} does not exist.");
            raise("OperatorGroupServiceAccount", Reason::ServiceAccountNotFound, &message);
        }
        status.service_account_ref =
            uid.map(|uid| Reference { uid: Some(uid), ..Reference::from(&id) });
    }
    Condition::stamp(&mut status.conditions, &before.conditions, None, &snapshot.now());
    let is_news = status != before || before.last_updated.is_none();
    status.last_updated = Some(snapshot.now());
    Ok(is_news.then(|| Write::status(group, &status)))
}

/// Mirrors what an operator reports into the status, where v1 clients read it.
pub fn of_condition(object: &Parsed<OperatorCondition>) -> Option<Write> {
    let observed_generation = object.metadata.generation;
    let conditions =
        object.spec.conditions.iter().map(|it| Condition { observed_generation, ..it.clone() });
    let status = OperatorConditionStatus { conditions: conditions.collect() };
    let before = object.status.clone().unwrap_or_default();
    // An operator written for v1 has no spec.conditions, and writes the status itself.
    let is_mirror = before.conditions.iter().all(|it| it.observed_generation.is_some());
    (status != before && (is_mirror || !status.conditions.is_empty()))
        .then(|| Write::status(object, &status))
}

pub fn of_settings(snapshot: &Snapshot, config: &Parsed<OlmConfig>) -> Option<Write> {
    let (reason, extent) = match config.copies_everywhere() {
        true => (Reason::CopiedCSVsEnabled, "in each"),
        false => (Reason::CopiedCSVsDisabled, "only in their own"),
    };
    let message = format!("Operators that watch all namespaces show a CSV {extent}.");
    let mut conditions =
        vec![Condition::new("DisabledCopiedCSVs", !config.copies_everywhere(), reason, &message)];
    let before = config.status.clone().unwrap_or_default().conditions;
    Condition::stamp(&mut conditions, &before, config.metadata.generation, &snapshot.now());
    (conditions != before).then(|| Write::status(config, &OlmConfigStatus { conditions }))
}
