//! The links that run: the CSV, its Deployments and their pods.

use kube::ResourceExt;
use serde_json::Value;

use super::Link;
use super::LinkState::{self, Broken, Waiting};
use crate::admin::read;
use crate::admin::workloads::Workloads;
use crate::api::{Csv, CsvPhase, Parsed, Result, Stage, kind};
use crate::cluster::Api;
use crate::json::Json;
use crate::lifecycle::pods;

pub async fn links(api: &Api, csv: Option<&Parsed<Csv>>) -> Result<Vec<Link>> {
    let Some(csv) = csv else {
        return Ok([Stage::Csv, Stage::Deployment, Stage::Pod].map(Stage::not_reached).into());
    };
    let id = csv.id();
    let mut below = Vec::new();
    let mut workloads = Workloads { csv: id.clone(), of_chart: Vec::new() };
    below.extend(Stage::Deployment.judged(Workloads::of(api, csv).await, |found| {
        workloads = found;
        Vec::new()
    })?);
    let of_chart = workloads.of_chart.iter().filter(|(id, _)| id.is(kind::DEPLOYMENT));
    let names = csv.spec.install.spec.deployments.iter().map(|it| &it.name);
    for name in Vec::from_iter(names.chain(of_chart.map(|(id, _)| &id.name))) {
        let found = api.get(&kind::DEPLOYMENT.id(&id.namespace, name)).await;
        let judge = |found: Option<Value>| vec![deployment(found.as_ref()).of(name)];
        below.extend(Stage::Deployment.judged(found, judge)?);
    }
    let mut own = Vec::new();
    let mut keep = |found: Value| {
        let is_leaving = !found.at("/metadata/deletionTimestamp").is_null();
        if workloads.has(&found) && !is_leaving {
            own.push(pod(&found));
        }
    };
    let listed = read::each(api, kind::POD, Some(&id.namespace), "", &mut keep).await;
    let or_none = |()| if own.is_empty() { vec![Stage::Pod.not_reached()] } else { own };
    below.extend(Stage::Pod.judged(listed, or_none)?);
    let mut links = vec![of_csv(csv, below.iter().any(Link::is_broken))];
    links.extend(below);
    Ok(links)
}

fn of_csv(csv: &Parsed<Csv>, has_cause_below: bool) -> Link {
    let status = csv.status.clone().unwrap_or_default();
    let (namespace, name) = (csv.id().namespace, csv.name_any());
    let state = match status.phase {
        CsvPhase::Succeeded => LinkState::Ok,
        CsvPhase::Failed if !has_cause_below => Broken,
        _ => Waiting,
    };
    let link = Stage::Csv.is(state, status.message.unwrap_or_default()).of(&name);
    match state {
        LinkState::Ok => link,
        _ => link.remedy(format!("See what it needs: kubectl -n {namespace} describe csv {name}")),
    }
}

fn deployment(found: Option<&Value>) -> Link {
    let Some(deployment) = found else {
        return Stage::Deployment.not_reached();
    };
    let count = |path| deployment.at(path).as_u64().unwrap_or_default();
    let (available, wanted) = (count("/status/availableReplicas"), count("/spec/replicas"));
    let mut conditions = deployment.items("/status/conditions").iter();
    if let Some(refusal) =
        conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")
    {
        return Stage::Deployment.is(Broken, refusal.text("/message")).remedy(
            "Lift the quota or policy that refuses its pods, or fit them to it in spec.config.",
        );
    }
    let state = if available >= wanted { LinkState::Ok } else { Waiting };
    Stage::Deployment.is(state, format!("{available} of {wanted} pods are available."))
}

fn pod(pod: &Value) -> Link {
    let (namespace, name) = (pod.text("/metadata/namespace"), pod.text("/metadata/name"));
    let mut conditions = pod.items("/status/conditions").iter();
    let describe = format!("Read its events: kubectl -n {namespace} describe pod {name}");
    let link = match pods::trouble(pod) {
        _ if conditions.any(|it| it["type"] == "Ready" && it["status"] == "True") => {
            Stage::Pod.is(LinkState::Ok, "It is ready.")
        }
        // An evicted pod stays on show, long after another has taken its place.
        _ if ["Failed", "Succeeded"].contains(&pod.text("/status/phase")) => {
            Stage::Pod.is(LinkState::Ok, "It has ended.")
        }
        Some((cause, true)) => Stage::Pod.is(Broken, cause).remedy(format!(
            "Read its log: kubectl -n {namespace} logs {name} --all-containers --previous"
        )),
        Some((cause, false)) => Stage::Pod.is(Broken, cause).remedy(describe),
        None => Stage::Pod.is(Waiting, "It is not ready yet.").remedy(describe),
    };
    link.of(name)
}
