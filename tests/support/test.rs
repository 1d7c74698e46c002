//! One test's share of a cluster.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Bundle, CRD, CSV, Cluster, Crd, NAMESPACE, Namespace, Object, Write, report};

const LABEL: &str = "test.keelson.dev/id";

/// Stands for the test's first namespace, so all of [`Namespace`] can be called on it.
pub struct Test {
    /// Part of every name that must not clash with another test's.
    pub id: String,
    home: Namespace,
}

pub(super) fn new_id() -> String {
    std::iter::repeat_with(fastrand::lowercase).take(6).collect()
}

impl Test {
    /// A namespace in the shared cluster, with an OperatorGroup that targets it.
    pub fn new() -> Self {
        Self::on(Cluster::shared())
    }

    /// As [`Self::new`], for a test that needs real pods. Its path must contain `pods::`.
    pub fn with_pods() -> Self {
        assert!(Cluster::shared().runs_pods, "this needs real pods");
        Self::new()
    }

    /// As [`Self::new`], with a cluster and a controller of its own to stop, restart or upset.
    pub fn private(controller_flags: &[&str]) -> Self {
        let cluster = Cluster::private(&[]);
        cluster.start_controller(controller_flags);
        Self::on(cluster)
    }

    pub fn on(cluster: Arc<Cluster>) -> Self {
        let test = Self::bare(cluster);
        test.operator_group(&[&test.name]);
        test
    }

    /// A namespace with nothing in it.
    pub fn bare(cluster: Arc<Cluster>) -> Self {
        let id = new_id();
        let home = create_namespace(cluster, format!("test-{id}"), &id);
        Self { id, home }
    }

    /// A further namespace, with nothing in it.
    pub fn namespace(&self, name: &str) -> Namespace {
        create_namespace(self.cluster.clone(), self.unique(name), &self.id)
    }

    /// `name`, made unique to this test.
    pub fn unique(&self, name: &str) -> String {
        format!("{name}-{}", self.id)
    }

    /// The smallest bundle of the package `self.unique(package)`.
    pub fn bundle(&self, package: &str, version: &str) -> Bundle {
        Bundle::new(&self.unique(package), version)
    }

    /// A CRD in this test's own API group.
    pub fn crd(&self, kind: &str) -> Crd {
        Crd::new(&format!("{}.example.com", self.id), kind)
    }

    /// Keelson's writes to objects that have this test's id in their name or namespace.
    pub fn writes(&self) -> Vec<Write> {
        let mut writes = self.cluster.writes();
        writes.retain(|it| it.namespace.contains(&self.id) || it.name.contains(&self.id));
        writes
    }

    /// Those of [`Self::writes`] that install something, as opposed to planning and reporting.
    pub fn installing_writes(&self) -> Vec<Write> {
        let bookkeeping = [
            "subscriptions",
            "installplans",
            "catalogsources",
            "operatorgroups",
            "packagemanifests",
            "operators",
            "events",
            "namespaces",
        ];
        let mut writes = self.writes();
        writes.retain(|it| {
            let kind = it.resource.split('/').next().unwrap_or_default();
            // These belong to an OperatorGroup, and to a plan.
            let attached = ["olm.og.", "install-"].map(|prefix| it.name.starts_with(prefix));
            it.namespace != "olm" && !bookkeeping.contains(&kind) && !attached.contains(&true)
        });
        writes
    }

    fn namespaces(&self) -> Result<Vec<Namespace>, String> {
        let path = format!("{}?labelSelector={LABEL}={}", NAMESPACE.path(""), self.id);
        let list = self.cluster.api.send("GET", &path, &Value::Null)?;
        let namespaces = list["items"].items().iter();
        Ok(namespaces.map(|it| self.cluster.namespace(it.name())).collect())
    }

    /// Every CRD that is left would slow down the API server for the tests to come.
    fn clean_up(&self) -> Result<(), String> {
        let send = |method, path: &str| self.cluster.api.send(method, path, &Value::Null);
        let mut crds = Vec::new();
        for namespace in self.namespaces()? {
            for csv in send("GET", &CSV.path(&namespace.name))?["items"].items() {
                if csv["status"]["reason"] != "Copied" {
                    let owned = csv["spec"]["customresourcedefinitions"]["owned"].items();
                    crds.extend(owned.iter().map(|crd| crd["name"].text().to_owned()));
                }
            }
            send("DELETE", &format!("{}/{}", NAMESPACE.path(""), namespace.name))?;
        }
        for crd in crds {
            let unprotected = json!({"metadata": {"labels": {"keelson.dev/protected": null}}});
            drop(self.cluster.api.send("PATCH", &format!("{}/{crd}", CRD.path("")), &unprotected));
            send("DELETE", &format!("{}/{crd}", CRD.path("")))?;
        }
        send(
            "DELETE",
            &format!("{}?labelSelector={}={}.example.com", CRD.path(""), Crd::LABEL, self.id),
        )?;
        Ok(())
    }
}

fn create_namespace(cluster: Arc<Cluster>, name: String, id: &str) -> Namespace {
    let namespace = cluster.namespace(&name);
    let metadata = json!({"name": name, "labels": {LABEL: id}});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    namespace
}

impl Default for Test {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Test {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.home
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for namespace in self.namespaces().unwrap_or_default() {
                report::objects(&namespace);
            }
            report::log(&self.cluster, &self.id);
        } else if let Err(error) = self.clean_up() {
            eprintln!("could not clean up: {error}");
        }
    }
}
