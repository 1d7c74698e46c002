//! The task of a namespace's OperatorGroups: their status, their roles, and the marks on their targets.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::api::{CsvPhase, ObjectId, OperatorGroup, Parsed, kind, labels};
use crate::lifecycle::{Draft, Flow, Marks, Operation, Topic, Write, apply, scope, status};
use crate::render::{Owner, Scope, Targets, aggregated};

const LONGEST_BURST: Duration = Duration::from_secs(60);

pub fn decide(draft: &Draft, namespace: &str) -> Flow<()> {
    let groups = Vec::from_iter(draft.groups.within(namespace));
    let mut roles = BTreeSet::new();
    for group in &groups {
        draft.write(status::of_group(draft, group, groups.len())?)?;
        let owner = Some(Owner::new(kind::OPERATOR_GROUP, namespace, group.name()));
        let wanted = aggregated::for_group(group, &provided_apis(draft, group)?);
        roles.extend(wanted.iter().map(|role| role.id.clone()));
        let marks = Marks { owner, ..Marks::default() };
        let marked =
            wanted.into_iter().map(|role| apply::marked(draft, role.into(), marks.clone()));
        apply::ensure(draft, None, marked.collect(), None)?;
    }
    let made = draft.live_under(Topic::group_roles(namespace));
    let left_over =
        made.filter(|it| it.group_namespace() == Some(namespace) && !roles.contains(&it.id));
    draft.write(left_over.map(|role| {
        apply::release(draft, &role.id);
        Operation::Delete { uid: Some(role.uid.clone()) }.on(ObjectId::clone(&role.id))
    }))?;
    mark_targets(draft, &groups)
}

/// Brings the annotation that lists the group's APIs up to date, unless that is the admin's.
fn provided_apis(draft: &Draft, group: &Parsed<OperatorGroup>) -> Flow<Vec<String>> {
    let (listed, csvs) = (scope::listed_apis(group), draft.csvs.within(group.home()));
    let members = csvs.filter(|csv| csv.phase() != CsvPhase::Unknown && !csv.is_shut_out());
    let apis = members.flat_map(|csv| csv.spec.owned_apis()).map(|api| api.gvk().to_string());
    let apis = Vec::from_iter(BTreeSet::from_iter(apis));
    if group.spec.static_provided_apis || apis == listed {
        return Ok(listed);
    }
    // While new Subscriptions await their first pass, one later write can cover them all.
    let mut subscriptions = draft.subscriptions.within(group.home());
    if subscriptions.any(|it| it.status.is_none() && draft.is_younger(&it.metadata, LONGEST_BURST))
    {
        draft.wake_in(Duration::from_secs(1));
        return Ok(listed);
    }
    let patch = json!({"metadata": {"annotations": {labels::PROVIDED_APIS: apis.join(",")}}});
    draft.write([Write::patch_as_seen(group, patch)]).map(|()| apis)
}

/// Labels the targets of `groups`. Webhooks select named ones by that.
fn mark_targets(draft: &Draft, groups: &[&Arc<Parsed<OperatorGroup>>]) -> Flow<()> {
    for group in groups {
        let (marker, named) = (Scope::marker(group), group.spec.target_namespaces.iter());
        let selected = match scope::of_group(draft, group).map(|scope| scope.targets) {
            Ok(Targets::Only(names)) => names,
            _ => BTreeSet::new(),
        };
        let named = named.filter(|it| draft.namespaces.get("", it).is_some());
        let wanted = BTreeSet::from_iter(named.chain(&selected));
        let marked = BTreeSet::from_iter(draft.marked_with(&marker));
        draft.write(
            wanted
                .symmetric_difference(&marked)
                .map(|name| label(name, json!({&marker: wanted.contains(name).then_some("")}))),
        )?;
    }
    Ok(())
}

pub fn remove_stray_markers(draft: &Draft) -> Flow<()> {
    draft.write(draft.namespaces.all().filter_map(|namespace| {
        let is_stray = |it: &&String| draft.groups_under(Topic::marker(it)).next().is_none();
        let strays = Map::from_iter(
            namespace.markers().filter(is_stray).map(|it| (it.clone(), Value::Null)),
        );
        (!strays.is_empty()).then(|| label(&namespace.name, strays.into()))
    }))
}

fn label(namespace: &str, labels: Value) -> Write {
    Operation::Patch(json!({"metadata": {"labels": labels}})).on(kind::NAMESPACE.id("", namespace))
}
