//! Kubernetes' own controllers and the kubelet: they roll out Deployments, establish CRDs and
//! collect garbage.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::actions::{KINDS, Package};
use super::server::{Event, Server, Shared, is_custom};
use crate::api::{ObjectId, Time, kind};
use crate::json::Json;
use crate::lifecycle::fingerprint;

const POD_START: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Node {
    /// Images whose containers exit.
    pub crashing: BTreeSet<String>,
    /// Whether operators report on their objects, and the images that then fail them all.
    pub reconciles: bool,
    pub failing: BTreeSet<String>,
    /// Images whose pods are ready, and yet restart every half minute.
    pub restarting: BTreeSet<String>,
    /// Whether no image can be pulled. Pods that run go on running.
    pub is_offline: bool,
    /// The images of which a pod has been ready.
    pub proven: BTreeSet<String>,
    /// The Jobs that have run, in order.
    pub jobs_run: Vec<String>,
    chores: BTreeSet<(Duration, ObjectId)>,
    /// By the Deployment's UID.
    rollouts: BTreeMap<String, Rollout>,
}

#[derive(Clone)]
struct Rollout {
    template: u64,
    since: Duration,
    born: Time,
    /// The template whose pod is ready.
    ready: Option<u64>,
}

pub fn image(deployment: &Value) -> &str {
    deployment.text("/spec/template/spec/containers/0/image")
}

pub fn replicas(deployment: &Value) -> u64 {
    deployment["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// The custom resources that the operator with this Deployment sees to.
pub fn objects_of(server: &Server, namespace: &str, operator: &str) -> Vec<Shared> {
    let kind = Package::ALL.iter().position(|it| it.name() == operator).map(|it| KINDS[it]);
    let all = server.all().filter(|(id, _)| id.namespace == namespace && Some(&*id.kind) == kind);
    all.map(|(_, object)| object.clone()).collect()
}

impl Node {
    pub fn notice(
        &mut self,
        server: &Server,
        Event { id, before, after, .. }: &Event,
        now: Duration,
    ) {
        let generations =
            [before, after].map(|it| it.as_ref().map(|it| &it["metadata"]["generation"]));
        let is_tended =
            [kind::DEPLOYMENT, kind::STATEFUL_SET, kind::JOB, kind::CRD, kind::API_SERVICE]
                .iter()
                .any(|it| id.is(*it));
        match after {
            Some(object)
                if is_tended && generations[0] != generations[1]
                    || is_orphan(server, id, object) =>
            {
                self.chores.insert((now, id.clone()));
            }
            Some(_) if self.reconciles && is_custom(id) && generations[0] != generations[1] => {
                self.look_again(server, now)
            }
            Some(_) if id.is(kind::CONFIG_MAP) && before.is_none() => self.look_again(server, now),
            None if id.is(kind::CSV) || id.is(kind::SUBSCRIPTION) || id.is(kind::INSTALL_PLAN) => {
                let orphans = server.all().filter(|(id, object)| is_orphan(server, id, object));
                self.chores.extend(orphans.map(|(id, _)| (now, id.clone())));
            }
            _ => {}
        }
    }

    /// For when something has changed that pods depend on.
    pub fn look_again(&mut self, server: &Server, now: Duration) {
        let workloads = [kind::DEPLOYMENT, kind::JOB].map(|kind| server.list(&kind.id("", "")));
        self.chores.extend(workloads.iter().flatten().map(|it| (now, ObjectId::of(it))));
    }

    pub fn next_time(&self) -> Option<Duration> {
        self.chores.first().map(|(time, _)| *time)
    }

    pub fn step(&mut self, server: &mut Server, now: Duration) {
        let Some((_, id)) = self.chores.pop_first() else { return };
        let Some(object) = server.get(&id) else { return };
        let condition = |kind: &str, holds: bool| json!([{"type": kind, "status": if holds { "True" } else { "False" }}]);
        let status = if is_orphan(server, &id, &object) {
            return server.delete(&id, None);
        } else if id.is(kind::CRD) {
            json!({"storedVersions": object["status"]["storedVersions"], "conditions": condition("Established", true)})
        } else if id.is(kind::API_SERVICE) {
            json!({"conditions": condition("Available", true)})
        } else if id.is(kind::JOB) && object["status"].is_null() && !self.is_offline {
            self.jobs_run.push(id.name.clone());
            let has_failed = self.crashing.contains(image(&object));
            json!({"conditions": condition(if has_failed { "Failed" } else { "Complete" }, true)})
        } else if id.is(kind::STATEFUL_SET) {
            let (seen, all) = (&object["metadata"]["generation"], replicas(&object));
            json!({"observedGeneration": seen, "updatedReplicas": all, "availableReplicas": all})
        } else if id.is(kind::DEPLOYMENT) {
            let (old, new) = self.roll_out(server, &id, &object, now);
            let replicas = replicas(&object);
            for custom in objects_of(server, &id.namespace, &id.name)
                .iter()
                .filter(|_| new && self.reconciles)
            {
                let mut status = custom["status"].clone();
                status.set("/ready", !self.failing.contains(image(&object)));
                drop(server.set_status(&ObjectId::of(custom), None, status));
            }
            json!({
                "observedGeneration": object["metadata"]["generation"],
                "replicas": replicas + u64::from(old),
                "updatedReplicas": replicas,
                "availableReplicas": replicas * u64::from(old || new),
                "conditions": condition("Available", old || new || replicas == 0),
            })
        } else {
            return;
        };
        drop(server.set_status(&id, None, status));
    }

    /// Whether a pod of an older template is ready, and whether one of the latest is.
    fn roll_out(
        &mut self,
        server: &Server,
        id: &ObjectId,
        deployment: &Value,
        now: Duration,
    ) -> (bool, bool) {
        let template = fingerprint(&deployment["spec"]["template"]);
        let fresh = |ready| Rollout { template, since: now, born: server.now.clone(), ready };
        let rollout =
            self.rollouts.entry(deployment.text("/metadata/uid").into()).or_insert(fresh(None));
        if replicas(deployment) == 0 {
            *rollout = Rollout { template: 0, ..fresh(None) };
            return (false, false);
        }
        if rollout.template != template {
            *rollout = fresh(
                rollout.ready.filter(|_| deployment["spec"]["strategy"]["type"] != "Recreate"),
            );
        }
        let mut sources = deployment.items("/spec/template/spec/containers/0/envFrom").iter();
        let lacks_config = sources.any(|source| {
            let reference = &source["configMapRef"];
            let id = kind::CONFIG_MAP.id(&id.namespace, reference.text("/name"));
            !reference.is_null() && reference["optional"] != true && !server.has(&id)
        });
        if self.crashing.contains(image(deployment)) {
            rollout.ready.take_if(|ready| *ready == template);
        } else if now < rollout.since + POD_START {
            self.chores.insert((rollout.since + POD_START, id.clone()));
        } else if !self.is_offline && !lacks_config {
            rollout.ready = Some(template);
            self.proven.insert(image(deployment).into());
        }
        (rollout.ready.is_some_and(|ready| ready != template), rollout.ready == Some(template))
    }

    /// Those of `namespace` that are not ready, or keep restarting.
    pub fn pods(&self, server: &Server, namespace: &str) -> Vec<Value> {
        let deployments = server.list(&kind::DEPLOYMENT.id(namespace, ""));
        let pods = deployments.iter().filter(|it| replicas(it) > 0).filter_map(|deployment| {
            let uid = deployment.text("/metadata/uid");
            let restarts = self.restarting.contains(image(deployment));
            let rollout = self.rollouts.get(uid).filter(|it| restarts || it.ready != Some(it.template))?;
            let count = u64::from(restarts) * server.now.0.duration_since(rollout.born.0).unsigned_abs().as_secs() / 30;
            let state = match (self.is_offline, self.crashing.contains(image(deployment))) {
                _ if restarts => json!({"running": {"startedAt": server.now}}),
                (true, _) => json!({"waiting": {"reason": "ImagePullBackOff"}}),
                (_, true) => json!({"terminated": {"exitCode": 1, "reason": "Error"}}),
                _ => json!({"waiting": {"reason": "ContainerCreating"}}),
            };
            Some(json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"namespace": namespace, "name": uid, "uid": uid, "creationTimestamp": rollout.born},
                "spec": deployment["spec"]["template"]["spec"],
                "status": {"containerStatuses": [{"name": "operator", "image": image(deployment), "state": state, "ready": restarts, "restartCount": count}]},
            }))
        });
        pods.collect()
    }

    pub fn delete_pod(&mut self, name: &str, now: &Time) {
        self.rollouts.get_mut(name).into_iter().for_each(|rollout| rollout.born = now.clone());
    }
}

fn is_orphan(server: &Server, id: &ObjectId, object: &Value) -> bool {
    let exists = |owner: &Value| {
        let (api_version, kind) = (owner.text("/apiVersion").into(), owner.text("/kind").into());
        let owner_id =
            ObjectId { api_version, kind, ..id.sibling(&id.namespace, owner.text("/name")) };
        server.get(&owner_id).is_some_and(|it| it["metadata"]["uid"] == owner["uid"])
    };
    let owners = object.items("/metadata/ownerReferences");
    !owners.is_empty() && !owners.iter().any(exists)
}
