//! A blocking client for the API server, and the kinds that tests ask it for.

use std::path::Path;
use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::Object;

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

const OLM: &str = "operators.coreos.com/v1alpha1";
const OLM_V1: &str = "operators.coreos.com/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const SUBSCRIPTION: Kind = Kind::namespaced(OLM, "subscriptions");
pub const PLAN: Kind = Kind::namespaced(OLM, "installplans");
pub const CSV: Kind = Kind::namespaced(OLM, "clusterserviceversions");
pub const CATALOG_SOURCE: Kind = Kind::namespaced(OLM, "catalogsources");
pub const OPERATOR_GROUP: Kind = Kind::namespaced(OLM_V1, "operatorgroups");
pub const CRD: Kind = Kind::global("apiextensions.k8s.io/v1", "customresourcedefinitions");
pub const DEPLOYMENT: Kind = Kind::namespaced("apps/v1", "deployments");
pub const JOB: Kind = Kind::namespaced("batch/v1", "jobs");
pub const NAMESPACE: Kind = Kind::global("v1", "namespaces");
pub const POD: Kind = Kind::namespaced("v1", "pods");
pub const VOLUME_CLAIM: Kind = Kind::namespaced("v1", "persistentvolumeclaims");
pub const PACKAGE_MANIFEST: Kind =
    Kind::namespaced("packages.operators.coreos.com/v1", "packagemanifests");
pub const EVENT: Kind = Kind::namespaced("v1", "events");
pub const CONFIG_MAP: Kind = Kind::namespaced("v1", "configmaps");
pub const SECRET: Kind = Kind::namespaced("v1", "secrets");
pub const SERVICE: Kind = Kind::namespaced("v1", "services");
pub const SERVICE_ACCOUNT: Kind = Kind::namespaced("v1", "serviceaccounts");
pub const ROLE: Kind = Kind::namespaced(RBAC, "roles");
pub const ROLE_BINDING: Kind = Kind::namespaced(RBAC, "rolebindings");
pub const CLUSTER_ROLE: Kind = Kind::global(RBAC, "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::global(RBAC, "clusterrolebindings");

impl Kind {
    pub const fn namespaced(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, plural, namespaced: true }
    }

    pub const fn global(api_version: &'static str, plural: &'static str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, plural) }
    }

    /// The collection's path. The namespace is ignored for a cluster-scoped kind.
    pub fn path(self, namespace: &str) -> String {
        let root = api_root(self.api_version);
        if self.namespaced {
            format!("{root}/namespaces/{namespace}/{}", self.plural)
        } else {
            format!("{root}/{}", self.plural)
        }
    }
}

fn api_root(api_version: &str) -> String {
    match api_version {
        "v1" => "/api/v1".into(),
        other => format!("/apis/{other}"),
    }
}

pub(super) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("a runtime starts"));

/// The cluster's administrator.
pub struct Api(pub(super) kube::Client);

impl Api {
    pub(super) fn connect(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("the kubeconfig is readable");
        RUNTIME.block_on(async {
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
            let client = config.expect("the kubeconfig is valid").try_into();
            Self(client.expect("the kubeconfig makes a client"))
        })
    }

    /// The answer to any request. Reading or deleting what is not there gives `null`.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        match self.request(method, path, body) {
            Ok(answer) => Ok(answer),
            Err(kube::Error::Api(status)) => match (status.code, method) {
                (404, "GET" | "DELETE") => Ok(Value::Null),
                _ => Err(format!("{method} {path}: {}", status.message)),
            },
            Err(error) => Err(format!("{method} {path}: {error}")),
        }
    }

    /// The fields of `object`, each with the complaint, that would keep it from being created.
    pub fn faults(&self, path: &str, object: &Value) -> Result<Vec<(String, String)>, String> {
        match self.request("POST", &format!("{path}?dryRun=All"), object) {
            Ok(_) => Ok(Vec::new()),
            Err(kube::Error::Api(status)) if status.code == 422 => {
                let causes = status.details.into_iter().flat_map(|details| details.causes);
                Ok(causes.map(|cause| (cause.field, cause.message)).collect())
            }
            Err(error) => Err(format!("POST {path}: {error}")),
        }
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let content_type = match method {
            "PATCH" if path.contains("fieldManager=") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = body.exists().then(|| body.to_string().into_bytes());
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type);
        let request = request.body(body.unwrap_or_default());
        RUNTIME.block_on(self.0.request(request.expect("the path is valid")))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        accepted(self.send("GET", path, &Value::Null))
    }

    /// Server-side apply, into `namespace` unless the object names its own.
    pub fn apply(&self, namespace: &str, object: &Value) -> Result<Value, String> {
        let kind = self.kind_of(object)?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let path = format!("{}/{}", kind.path(namespace), object.name());
        self.send("PATCH", &format!("{path}?fieldManager=test&force=true"), object)
    }

    /// What the cluster has for a manifest, or `null`.
    #[track_caller]
    pub fn read(&self, namespace: &str, manifest: &Value) -> Value {
        let Ok(kind) = self.kind_of(manifest) else { return Value::Null };
        let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or(namespace);
        self.get(&format!("{}/{}", kind.path(namespace), manifest.name()))
    }

    fn kind_of(&self, object: &Value) -> Result<Kind, String> {
        let api_version = object["apiVersion"].text();
        let served = self.send("GET", &api_root(api_version), &Value::Null)?;
        let resources = served["resources"].items().iter();
        let resource = resources
            .filter(|resource| !resource["name"].text().contains('/'))
            .find(|resource| resource["kind"] == object["kind"])
            .ok_or_else(|| format!("{api_version} does not serve {}", object["kind"]))?;
        Ok(Kind {
            api_version: api_version.to_owned().leak(),
            plural: resource["name"].text().to_owned().leak(),
            namespaced: resource["namespaced"] == true,
        })
    }
}

#[track_caller]
pub(super) fn accepted(answer: Result<Value, String>) -> Value {
    answer.expect("the API server accepts the request")
}
