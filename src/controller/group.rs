//! OperatorGroups: the scope that they give a namespace, their status, and their roles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{Context, Problem, is_younger, now};
use crate::api::{
    Condition, CsvPhase, OperatorGroup, OperatorGroupStatus, Parsed, Reference, Result, kind,
    labels, optional,
};
use crate::cluster::Topic;
use crate::json::Json;
use crate::render::{Owner, Scope, aggregated};

const STATIC_GROUP: &str = "static group";
const LONGEST_BURST: Duration = Duration::from_secs(60);

/// The scope of the operators in `namespace`.
pub fn scope(context: &Context, namespace: &str) -> Result<Scope, Problem> {
    match context.watched.groups.list(namespace).as_slice() {
        [group] => scope_of(context, group).map_err(|fault| {
            Problem::new("UnsupportedOperatorGroup", format!("{} is invalid: {fault}", group.id()))
        }),
        [] => Err(Problem::new(
            "NoOperatorGroup",
            format!(
                "Namespace {namespace} has no OperatorGroup. Create one; with an empty spec, its operators watch all namespaces."
            ),
        )),
        several => {
            let names = crate::wording::some_of(several.iter().map(|group| group.name_any()), 5);
            let message = format!(
                "Namespace {namespace} has several OperatorGroups: {names}. Delete all but one."
            );
            Err(Problem::new("TooManyOperatorGroups", message))
        }
    }
}

fn scope_of(context: &Context, group: &Parsed<OperatorGroup>) -> Result<Scope, String> {
    if let Some(fault) = &group.fault {
        return Err(fault.clone());
    }
    let select = |selector: &Selector| {
        let namespaces = context.watched.namespaces.list("");
        let matching = namespaces.iter().filter(|namespace| {
            !namespace.terminating
                && selector.matches(&namespace.labels.iter().cloned().collect::<BTreeMap<_, _>>())
        });
        matching.map(|namespace| namespace.name.clone()).collect()
    };
    Scope::of(group, &select, &|name| context.is_open(name))
}

/// Whether operators may be installed under `scope` at present.
pub async fn check_account(context: &Context, scope: &Scope) -> Result<Result<(), Problem>> {
    let (settings, namespace) = (&context.settings, &scope.namespace);
    let group = kind::OPERATOR_GROUP.id(namespace, &scope.group);
    Ok(match &scope.service_account {
        Some(name) => match context.named.get(&kind::SERVICE_ACCOUNT.id(namespace, name)).await? {
            Some(_) => Ok(()),
            None => Err(Problem::new(
                "ServiceAccountNotFound",
                format!(
                    "{group} installs as ServiceAccount {name}, which does not exist. Create it."
                ),
            )),
        },
        None if settings.require_service_account
            && !settings.trusted_namespace.contains(namespace) =>
        {
            let message = format!(
                "This cluster requires spec.serviceAccountName in {group}. Ask its admin for an account."
            );
            Err(Problem::new("ServiceAccountRequired", message))
        }
        None => Ok(()),
    })
}

/// The groups whose APIs are fixed. The calling task is woken by those alone, and by new ones.
pub fn static_groups(context: &Context) -> Vec<Arc<Parsed<OperatorGroup>>> {
    context.tasks.listen(Topic::new(STATIC_GROUP, "", ""));
    let store = &context.watched.groups;
    let mut groups = store.peek_list("");
    groups.retain(|group| group.spec.static_provided_apis);
    let listen =
        |group: &Arc<Parsed<OperatorGroup>>| store.get(&group.id().namespace, &group.id().name);
    groups.iter().filter_map(listen).collect()
}

pub async fn reconcile(context: &Context, namespace: &str) -> Result<()> {
    let groups = context.watched.groups.peek_list(namespace);
    if groups.iter().any(|group| group.spec.static_provided_apis) {
        context.tasks.announce(STATIC_GROUP, "", "");
    }
    let mut roles = BTreeSet::new();
    for group in &groups {
        let scope = scope_of(context, group);
        report(context, group, &scope, groups.len()).await?;
        let apis = provided_apis(context, group).await?;
        for mut role in aggregated::for_group(group, &apis) {
            Owner::new(kind::OPERATOR_GROUP, namespace, &group.name_any()).mark(&mut role);
            roles.insert(role.id.clone());
            context.managed.ensure(&context.api, role).await?;
        }
    }
    let left_over = context.managed.find(|live| {
        live.label(labels::OWNER_KIND) == Some(kind::OPERATOR_GROUP.1)
            && live.label(labels::OWNER_NAMESPACE) == Some(namespace)
    });
    for (id, live) in
        left_over.iter().filter(|(id, _)| id.is(kind::CLUSTER_ROLE) && !roles.contains(id))
    {
        context.managed.delete(id, live).await?;
    }
    mark_targets(context, &groups).await
}

async fn report(
    context: &Context,
    group: &Parsed<OperatorGroup>,
    scope: &Result<Scope, String>,
    count: usize,
) -> Result<()> {
    let before = group.status.clone().unwrap_or_default();
    let mut status =
        OperatorGroupStatus { last_updated: before.last_updated.clone(), ..Default::default() };
    match scope {
        Ok(scope) => status.namespaces = scope.target_names(),
        Err(fault) => {
            status.conditions.push(Condition::new("InvalidSpec", true, "InvalidSpec", fault))
        }
    }
    if count > 1 {
        let message = "This namespace has several OperatorGroups. Delete all but one.";
        status.conditions.push(Condition::new(
            "MultipleOperatorGroup",
            true,
            "MultipleOperatorGroupsFound",
            message,
        ));
    }
    if let Some(name) = group.account() {
        let id = kind::SERVICE_ACCOUNT.id(&group.id().namespace, name);
        match context.named.get(&id).await? {
            Some(account) => {
                status.service_account_ref = Some(Reference {
                    uid: Some(account.text("/metadata/uid").into()),
                    ..Reference::from(&id)
                });
            }
            None => {
                let message = format!("{id} does not exist.");
                status.conditions.push(Condition::new(
                    "OperatorGroupServiceAccount",
                    true,
                    "ServiceAccountNotFound",
                    &message,
                ));
            }
        }
    }
    Condition::stamp(&mut status.conditions, &before.conditions, None, &now());
    if status == before && before.last_updated.is_some() {
        return Ok(());
    }
    status.last_updated = Some(now());
    context.watched.groups.set_status(&context.api, group, &status).await
}

pub fn listed_apis(group: &Parsed<OperatorGroup>) -> Vec<String> {
    let listed = group.annotation(labels::PROVIDED_APIS).unwrap_or_default().split(',');
    listed.map(str::trim).filter(|api| !api.is_empty()).map(Into::into).collect()
}

/// Brings the annotation that lists the group's APIs up to date, unless that is the admin's.
async fn provided_apis(context: &Context, group: &Parsed<OperatorGroup>) -> Result<Vec<String>> {
    if group.spec.static_provided_apis {
        return Ok(listed_apis(group));
    }
    let csvs = context.watched.csvs.list(&group.id().namespace);
    let members =
        csvs.iter().filter(|csv| csv.phase() != CsvPhase::Unknown && !super::csv::is_shut_out(csv));
    let apis: BTreeSet<String> =
        members.flat_map(|csv| csv.spec.owned_apis()).map(|api| api.gvk().to_string()).collect();
    let apis = Vec::from_iter(apis);
    if apis != listed_apis(group) {
        if is_in_burst(context, &group.id().namespace) {
            context.tasks.again_in(Duration::from_secs(1));
            return Ok(listed_apis(group));
        }
        let patch = json!({"metadata": {"annotations": {labels::PROVIDED_APIS: apis.join(",")}}});
        context.watched.groups.merge(&context.api, group, patch).await?;
    }
    Ok(apis)
}

/// Whether new Subscriptions still await their first pass, so that one write can cover them all.
fn is_in_burst(context: &Context, namespace: &str) -> bool {
    context.watched.subscriptions.peek_list(namespace).iter().any(|subscription| {
        subscription.status.is_none() && is_younger(&subscription.metadata, LONGEST_BURST)
    })
}

/// Labels the named targets of `groups`, which is how webhooks select them, and takes the labels of
/// groups that are gone off every namespace.
async fn mark_targets(context: &Context, groups: &[Arc<Parsed<OperatorGroup>>]) -> Result<()> {
    let existing: BTreeSet<String> =
        context.watched.groups.peek_list("").iter().map(|group| Scope::marker(group)).collect();
    for namespace in context.watched.namespaces.peek_list("") {
        let has = |marker: &str| namespace.labels.iter().any(|(key, _)| key == marker);
        let markers = namespace
            .labels
            .iter()
            .map(|(key, _)| key)
            .filter(|key| key.starts_with(labels::GROUP_UID_PREFIX));
        let mut changes: BTreeMap<String, Value> = markers
            .filter(|key| !existing.contains(*key))
            .map(|key| (key.clone(), Value::Null))
            .collect();
        for group in groups {
            let (marker, wanted) =
                (Scope::marker(group), group.spec.target_namespaces.contains(&namespace.name));
            if has(&marker) != wanted {
                changes.insert(marker, if wanted { json!("") } else { Value::Null });
            }
        }
        if !changes.is_empty() {
            let patch = json!({"metadata": {"labels": changes}});
            optional(context.api.merge(&kind::NAMESPACE.id("", &namespace.name), &patch).await)?;
        }
    }
    Ok(())
}
