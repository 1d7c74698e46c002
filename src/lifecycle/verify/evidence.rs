//! What there is to look at: an operator's custom resources, and its pods.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use crate::api::{ObjectId, Time, kind};
use crate::json::Json;
use crate::lifecycle::csv::pods;
use crate::lifecycle::pods::{has_had_its_chance, is_ready, trouble};
use crate::lifecycle::survey::Survey;
use crate::lifecycle::{
    Account, Flow, Revision, Snapshot, Verification, Verify, authority, gather,
};
use crate::render::{Scope, Targets};

/// One may be chance.
const TOO_MANY_RESTARTS: u64 = 2;

/// For the objects that the operator of `revision` answers for, with no baseline yet.
pub fn survey(snapshot: &Snapshot, scope: &Scope, revision: &Revision, policy: &Verify) -> Survey {
    let mut collections = Vec::new();
    for claim in revision.claims.iter().filter(|claim| claim.object.is(kind::CRD)) {
        let Some(crd) = snapshot.live(&claim.object).and_then(|live| live.as_crd()) else {
            continue;
        };
        let holders = snapshot.holders(&claim.object);
        // A chart owns no CRD. One that another package ships too may be for that one's objects.
        let is_its = match revision.is_chart() {
            true => {
                holders.iter().all(|it| it.revision.outline.package == revision.outline.package)
            }
            false => claim.exclusive.is_some(),
        };
        let Some(version) = crd.cheapest.as_ref().filter(|_| is_its && crd.pending.is_none())
        else {
            continue;
        };
        let (api_version, kind) = (format!("{}/{version}", crd.group), crd.kind.clone());
        let all = ObjectId { api_version, kind, namespace: String::new(), name: String::new() };
        // A chart's operator does not learn of its group's targets.
        let serves_all =
            revision.is_chart() && holders.len() == 1 && scope.service_account.is_none();
        match &scope.targets {
            Targets::Only(names) if crd.is_namespaced && !serves_all => {
                collections.extend(names.iter().map(|namespace| all.sibling(namespace, "")));
            }
            _ => collections.push(all),
        }
    }
    let namespace = scope.namespace.clone();
    let shipped = revision.claims.iter().map(|claim| &claim.object);
    let as_listed = |id: &ObjectId| {
        let collection = collections.iter().find(|it| it.kind == id.kind)?;
        Some(collection.sibling(&id.namespace, &id.name))
    };
    Survey {
        own: shipped.filter_map(as_listed).collect(),
        collections,
        reach: authority::reach(snapshot, &namespace),
        account: scope.service_account.clone().map(|name| Account { namespace, name }),
        rules: policy.rules.clone(),
        ..Survey::default()
    }
}

fn living_pods<'a>(snapshot: &Snapshot<'a>, revision: &Revision) -> Flow<Vec<&'a Value>> {
    let mut all = gather(revision.workloads().map(|id| pods::all(snapshot, id)))?.concat();
    // One that was evicted stays around.
    all.retain(|pod| !["Failed", "Succeeded"].contains(&pod.text("/status/phase")));
    Ok(all)
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/status/containerStatuses").iter()
}

fn restart_count(pod: &Value) -> u64 {
    containers(pod).filter_map(|container| container["restartCount"].as_u64()).max().unwrap_or(0)
}

/// Those of the pods that have restarted at all.
pub fn restarts(snapshot: &Snapshot, revision: &Revision) -> Flow<BTreeMap<String, u64>> {
    let all = living_pods(snapshot, revision)?.into_iter();
    let counts = all.map(|pod| (pod.text("/metadata/uid").into(), restart_count(pod)));
    Ok(counts.filter(|(_, count)| *count > 0).collect())
}

/// What ails the operator's own program. Once that has counted, its pods have to run for a whole
/// `period`, since deleting one would clear its count.
pub fn ailment(
    snapshot: &Snapshot,
    (revision, verification): (&Revision, &Verification),
    period: Duration,
    is_healthy: bool,
) -> Flow<Option<String>> {
    let is_young = |pod: &Value| {
        let starts =
            containers(pod).filter_map(|it| it.text("/state/running/startedAt").parse().ok());
        starts.max().is_some_and(|start| snapshot.age(&Time(start)) < period)
    };
    let known = verification.regression.as_ref().and_then(|it| it.operator.as_ref());
    Ok(living_pods(snapshot, revision)?.into_iter().find_map(|pod| {
        let before = verification.restarts.get(pod.text("/metadata/uid")).unwrap_or(&0);
        let is_restless = restart_count(pod) >= before + TOO_MANY_RESTARTS;
        let name = pod.text("/metadata/name");
        if is_restless && (is_young(pod) || !is_ready(pod)) {
            let end = containers(pod).find_map(|it| it.pointer("/lastState/terminated"));
            let end =
                end.map(|it| format!(", with code {} ({})", it["exitCode"], it.text("/reason")));
            return Some(format!("Its pod {name} keeps restarting{}.", end.unwrap_or_default()));
        }
        if !is_healthy && has_had_its_chance(pod) {
            let cause = trouble(pod).map(|(cause, _)| format!(": {cause}")).unwrap_or_default();
            return Some(format!("Its pod {name} is no longer ready{cause}."));
        }
        known.filter(|_| is_young(pod) || !is_ready(pod)).cloned()
    }))
}
