//! Reading, writing and awaiting objects in one namespace. Cluster-scoped kinds work too.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::api::accepted;
use super::report::brief;
use super::{Bundle, Cluster, Kind, NAMESPACE, Object, Recording, eventually};

#[derive(Clone)]
pub struct Namespace {
    pub cluster: Arc<Cluster>,
    pub name: String,
}

impl Cluster {
    /// A namespace that exists already, such as `olm`.
    pub fn namespace(self: &Arc<Self>, name: &str) -> Namespace {
        Namespace { cluster: self.clone(), name: name.into() }
    }
}

impl Namespace {
    fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.name))
    }

    /// The object, or `null`.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.cluster.api.get(&self.path(kind, name))
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The objects that match a label selector.
    #[track_caller]
    pub fn select(&self, kind: Kind, labels: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={labels}", kind.path(&self.name));
        self.cluster.api.get(&path)["items"].items().to_vec()
    }

    /// Server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        accepted(self.try_apply(object))
    }

    pub fn try_apply(&self, object: Value) -> Result<Value, String> {
        self.cluster.api.apply(&self.name, &object)
    }

    /// A merge patch. For the status, give `NAME/status` as the name.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) -> Value {
        accepted(self.cluster.api.send("PATCH", &self.path(kind, name), &patch))
    }

    /// Asks for the deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        let path = self.path(kind, name);
        accepted(self.cluster.api.send("DELETE", &path, &Value::Null));
    }

    /// Waits until the object exists and `holds` for it.
    #[track_caller]
    pub fn wait(&self, kind: Kind, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let path = self.path(kind, name);
        eventually(&format!("a state of {path}"), || {
            match self.cluster.api.send("GET", &path, &Value::Null)? {
                object if object.exists() && holds(&object) => Ok(object),
                object => Err(brief(&object)),
            }
        })
    }

    /// Waits for any object of the kind for which `holds`.
    #[track_caller]
    pub fn find(&self, kind: Kind, holds: impl Fn(&Value) -> bool) -> Value {
        let path = kind.path(&self.name);
        eventually(&format!("a match among {path}"), || {
            let list = self.cluster.api.send("GET", &path, &Value::Null)?;
            let objects = list["items"].items();
            objects.iter().find(|it| holds(it)).cloned().ok_or_else(|| {
                let names: Vec<_> = objects.iter().map(Object::name).collect();
                format!("there are: {names:?}")
            })
        })
    }

    #[track_caller]
    pub fn gone(&self, kind: Kind, name: &str) {
        let path = self.path(kind, name);
        eventually(&format!("{path} to go"), || {
            match self.cluster.api.send("GET", &path, &Value::Null)? {
                Value::Null => Ok(()),
                object => Err(brief(&object)),
            }
        });
    }

    /// Records every state that objects of the kind have from now on.
    pub fn record(&self, kind: Kind) -> Recording {
        Recording::start(&self.cluster.api, kind.path(&self.name))
    }

    /// `kubectl` in this namespace. The arguments are split at spaces.
    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut command = self.cluster.command("kubectl");
        command.args(["--namespace", &self.name]);
        command.args(arguments.split(' '));
        command
    }

    #[track_caller]
    pub fn config_map(&self, name: &str, data: Value) {
        let metadata = json!({"name": name});
        self.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        );
    }

    /// New pods of exactly these bundles do not start. Call it with none to let them.
    pub fn hold_pods(&self, bundles: &[&Bundle]) {
        self.tell_kubelet("stand-in.keelson.dev/hold", bundles);
    }

    /// The pods of exactly these bundles crash, running ones too. Call it with none to heal them.
    pub fn crash_pods(&self, bundles: &[&Bundle]) {
        self.tell_kubelet("stand-in.keelson.dev/crash", bundles);
    }

    fn tell_kubelet(&self, annotation: &str, bundles: &[&Bundle]) {
        assert!(!self.cluster.runs_pods, "only the stand-in kubelet obeys");
        let images: Vec<_> = bundles.iter().flat_map(|it| it.images()).collect();
        let patch = json!({"metadata": {"annotations": {annotation: images.join(",")}}});
        self.patch(NAMESPACE, &self.name, patch);
    }
}
