//! Stands in for the kubelet where pods cannot run: it reports every pod as running and ready.
//!
//! Like a real kubelet, it starts no container whose environment needs a missing ConfigMap or
//! Secret. Two annotations on a pod's namespace, each a comma list of images, change the outcome:
//! pods with an image in `stand-in.keelson.dev/hold` stay in `ContainerCreating`, and those with
//! one in `stand-in.keelson.dev/crash` are in `CrashLoopBackOff`. A Job's pod ends at once: it
//! fails if it would crash, and else succeeds.

use std::fmt::Debug;
use std::future::ready;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Container, Namespace, Pod, Secret};
use kube::api::{PartialObjectMeta, Patch, PatchParams};
use kube::runtime::reflector::{ObjectRef, Store, store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    anyhow::ensure!(
        std::env::var_os("KEELSON_CLUSTER").is_some(),
        "this program falsifies the status of pods, so only scripts/cluster may start it"
    );
    let client = Client::try_default().await?;
    let changed = Arc::new(Notify::new());
    let pods = mirror::<Pod>(&client, &changed);
    let node = Node {
        namespaces: mirror(&client, &changed),
        config_maps: mirror(&client, &changed),
        secrets: mirror(&client, &changed),
    };
    loop {
        changed.notified().await;
        for pod in pods.state() {
            let Some(status) = node.new_status(&pod) else {
                continue;
            };
            let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid()}, "status": status}));
            let name = pod.name_any();
            if let Err(error) = api.patch_status(&name, &PatchParams::default(), &patch).await {
                eprintln!("pod {name}: {error}");
            }
        }
    }
}

/// A copy of all objects of a kind, kept current in the background.
fn mirror<K>(client: &Client, changed: &Arc<Notify>) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (reader, writer) = store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default());
    let changed = changed.clone();
    let events = events.default_backoff().reflect(writer);
    tokio::spawn(events.for_each(move |_| {
        changed.notify_one();
        ready(())
    }));
    reader
}

struct Node {
    namespaces: Store<PartialObjectMeta<Namespace>>,
    config_maps: Store<PartialObjectMeta<ConfigMap>>,
    secrets: Store<PartialObjectMeta<Secret>>,
}

/// Why a container does not run.
struct Waiting {
    reason: &'static str,
    message: String,
}

const CRASHING: &str = "CrashLoopBackOff";

impl Node {
    /// The status that the pod should have, unless it has it already.
    fn new_status(&self, pod: &Pod) -> Option<Value> {
        let namespace = self.namespaces.get(&ObjectRef::new(&pod.namespace()?))?;
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let old = json!(pod.status);
        let mut changed = false;
        let mut containers = Vec::new();
        for (index, container) in pod.spec.as_ref()?.containers.iter().enumerate() {
            let old = &old["containerStatuses"][index];
            let waiting = self.obstacle(&namespace, container, old["ready"] == true);
            let new = container_status(container, waiting, &now);
            changed |= old.is_null() || old["state"]["waiting"] != new["state"]["waiting"];
            containers.push(new);
        }
        let ready = containers.iter().all(|status| status["ready"] == true);
        let ran = |status: &Value| status["ready"] == true || status["restartCount"] != 0;
        let conditions = ["ContainersReady", "Ready"].map(|kind| {
            let status = if ready { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": now})
        });
        let ends = pod.spec.as_ref()?.restart_policy.as_deref() != Some("Always");
        let phase = match containers.iter().all(ran) {
            false => "Pending",
            true if ends && ready => "Succeeded",
            true if ends => "Failed",
            true => "Running",
        };
        (changed && old["phase"] != "Succeeded" && old["phase"] != "Failed").then(|| {
            json!({
                "phase": phase,
                "conditions": conditions,
                "containerStatuses": containers,
            })
        })
    }

    fn obstacle(
        &self,
        namespace: &PartialObjectMeta<Namespace>,
        container: &Container,
        running: bool,
    ) -> Option<Waiting> {
        let listed = |annotation: &str| {
            let images = namespace.annotations().get(annotation);
            images
                .is_some_and(|all| all.split(',').any(|it| container.image.as_deref() == Some(it)))
        };
        let (reason, message) = if listed("stand-in.keelson.dev/crash") {
            (CRASHING, "back-off restarting failed container".into())
        } else if running {
            return None;
        } else if listed("stand-in.keelson.dev/hold") {
            ("ContainerCreating", "held by the stand-in kubelet".into())
        } else {
            let missing = self.missing_source(&namespace.name_any(), container)?;
            ("CreateContainerConfigError", missing)
        };
        Some(Waiting { reason, message })
    }

    /// Names a ConfigMap or Secret that the container's environment requires and that is absent.
    fn missing_source(&self, namespace: &str, container: &Container) -> Option<String> {
        let whole = container.env_from.iter().flatten().map(|it| json!(it));
        let single = container.env.iter().flatten().map(|it| json!(it.value_from));
        whole.chain(single).find_map(|source| {
            let required = |fields: [&str; 2]| {
                let reference = fields.iter().find_map(|field| source.get(field))?;
                reference["name"].as_str().filter(|_| reference["optional"] != true)
            };
            if let Some(name) = required(["configMapRef", "configMapKeyRef"]) {
                let found = self.config_maps.get(&ObjectRef::new(name).within(namespace));
                return found.is_none().then(|| format!("configmap {name:?} not found"));
            }
            let name = required(["secretRef", "secretKeyRef"])?;
            let found = self.secrets.get(&ObjectRef::new(name).within(namespace));
            found.is_none().then(|| format!("secret {name:?} not found"))
        })
    }
}

fn container_status(container: &Container, waiting: Option<Waiting>, now: &str) -> Value {
    let mut status = json!({
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "ready": waiting.is_none(),
        "started": waiting.is_none(),
        "restartCount": 0,
        "state": {"running": {"startedAt": now}},
    });
    if let Some(Waiting { reason, message }) = waiting {
        status["state"] = json!({"waiting": {"reason": reason, "message": message}});
        if reason == CRASHING {
            status["restartCount"] = json!(3);
            status["lastState"] = json!({"terminated": {
                "exitCode": 1,
                "reason": "Error",
                "message": "crashed by the stand-in kubelet",
                "finishedAt": now,
            }});
        }
    }
    status
}
