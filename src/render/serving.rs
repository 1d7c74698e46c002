//! What a Deployment needs to serve webhooks and aggregated APIs: a Service, a certificate, and the
//! right to check its callers.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::pod::{CONTAINERS, POD, POD_ANNOTATIONS, containers};
use super::rbac::{bind, bound_role, named_rule};
use super::{Object, Part, Site, kind, names};
use crate::api::{Csv, NamedDeployment, labels};
use crate::json::Json;

pub const DEFAULT_PORT: i32 = 443;

/// A serving certificate, in PEM.
#[derive(Clone, Default, PartialEq)]
pub struct Certificate {
    pub certificate: String,
    pub key: String,
    /// The CAs that callers must trust: this certificate's, then its predecessor's.
    pub authorities: String,
}

/// By Deployment.
pub type Certificates = BTreeMap<String, Certificate>;

impl Certificate {
    pub fn from_secret(secret: &Value) -> Option<Self> {
        let field = |key: &str| {
            let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
            String::from_utf8(bytes).ok()
        };
        Some(Self {
            certificate: field("tls.crt")?,
            key: field("tls.key")?,
            authorities: field("olmCAKey")?,
        })
    }

    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.authorities)
    }

    fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.authorities))
    }
}

/// The names of the Deployments that need a certificate.
pub fn servers(csv: &Csv) -> BTreeSet<&str> {
    let hooks = csv.spec.webhooks.iter().map(|hook| hook.deployment_name.as_str());
    let apis = csv.spec.api_services.owned.iter().filter_map(|api| api.deployment_name.as_deref());
    hooks.chain(apis).collect()
}

pub(super) fn objects(csv: &Csv, site: Site, certs: &Certificates) -> Result<Vec<Object>, String> {
    let mut objects = Vec::new();
    let unissued = Certificate::default();
    for name in servers(csv) {
        let mut deployments = csv.spec.install.spec.deployments.iter();
        let deployment =
            deployments.find(|deployment| deployment.name == name).ok_or_else(|| {
                format!("A webhook or API is served by Deployment {name:?}, which the CSV lacks.")
            })?;
        let namespace = &site.scope.namespace;
        objects.push(service(csv, deployment, namespace));
        objects.push(secret(name, namespace, certs.get(name).unwrap_or(&unissued)));
        objects.extend(access(deployment, namespace));
    }
    for api in &csv.spec.api_services.owned {
        let (name, (_, group)) = (api.api_service(), api.resource());

        let server = api.deployment_name.as_deref();
        let server = server.ok_or_else(|| format!("APIService {name} names no deploymentName."))?;
        let body = json!({
            "metadata": {"annotations": site.config.annotations},
            "spec": {
                "group": group,
                "version": api.version,
                "groupPriorityMinimum": 2000,
                "versionPriority": 15,
                "caBundle": certs.get(server).unwrap_or(&unissued).ca_bundle(),
                "service": {
                    "namespace": site.scope.namespace,
                    "name": names::service(server),
                    "port": port(api.container_port),
                },
            },
        });
        let object = Object::new(kind::API_SERVICE.id("", &name), Part::Endpoint, body);
        if !objects.iter().any(|other| other.id == object.id) {
            objects.push(object);
        }
    }
    Ok(objects)
}

pub fn port(declared: Option<i32>) -> i32 {
    declared.filter(|port| *port > 0).unwrap_or(DEFAULT_PORT)
}

fn service(csv: &Csv, deployment: &NamedDeployment, namespace: &str) -> Object {
    let mut ports = BTreeMap::new();
    for hook in csv.spec.webhooks.iter().filter(|hook| hook.deployment_name == deployment.name) {
        let target = hook.rest.get("targetPort").filter(|target| **target != 0);
        ports.entry(port(hook.container_port)).or_insert(target.cloned());
    }
    let apis = csv.spec.api_services.owned.iter();
    for api in apis.filter(|api| api.deployment_name.as_ref() == Some(&deployment.name)) {
        ports.entry(port(api.container_port)).or_insert(None);
    }
    let ports = ports.into_iter().map(|(port, target)| {
        json!({"name": port.to_string(), "port": port, "targetPort": target.unwrap_or(json!(port))})
    });
    let spec = json!({
        "selector": deployment.spec.at("/selector/matchLabels"),
        "ports": ports.collect::<Vec<_>>(),
    });
    let id = kind::SERVICE.id(namespace, &names::service(&deployment.name));
    Object::new(id, Part::Serving, json!({"spec": spec}))
}

fn secret(deployment: &str, namespace: &str, certificate: &Certificate) -> Object {
    let body = json!({
        "metadata": {"annotations": {labels::CA_HASH: certificate.hash()}},
        "type": "kubernetes.io/tls",
        "data": {
            "tls.crt": BASE64_STANDARD.encode(&certificate.certificate),
            "tls.key": BASE64_STANDARD.encode(&certificate.key),
            "olmCAKey": certificate.ca_bundle(),
        },
    });
    let id = kind::SECRET.id(namespace, &names::certificate(deployment));
    Object::new(id, Part::Certificate, body)
}

fn access(deployment: &NamedDeployment, namespace: &str) -> Vec<Object> {
    let account = deployment.spec.at("/template/spec/serviceAccountName").as_str();
    let accounts = [account.filter(|name| !name.is_empty()).unwrap_or("default")];
    let (service, secret) =
        (names::service(&deployment.name), names::certificate(&deployment.name));
    let rules = [named_rule("", "secrets", &secret, &["get"])];
    let mut objects =
        Vec::from(bound_role(namespace, &secret, &rules, namespace, &accounts, Part::Serving));
    let stock = [
        (
            kind::CLUSTER_ROLE_BINDING.id("", &format!("{service}-system:auth-delegator")),
            kind::CLUSTER_ROLE.id("", "system:auth-delegator"),
        ),
        (
            kind::ROLE_BINDING.id("kube-system", &format!("{service}-auth-reader")),
            kind::ROLE.id("kube-system", "extension-apiserver-authentication-reader"),
        ),
    ];
    objects.extend(stock.map(|(id, role)| bind(id, &role, namespace, &accounts, Part::Serving)));
    objects
}

/// Mounts the certificate where the common server libraries look for it.
pub(super) fn mount(deployment: &mut Value, name: &str, certificate: &Certificate) {
    let places = [
        ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
        ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
    ];
    for (volume, path, file) in places {
        let items = ["crt", "key"]
            .map(|e| json!({"key": format!("tls.{e}"), "path": format!("{file}.{e}")}));
        let secret = json!({"secretName": names::certificate(name), "items": items});
        let volumes = deployment.list_mut(&format!("{POD}/volumes"));
        volumes.retain(|existing| existing.text("/name") != volume);
        volumes.push(json!({"name": volume, "secret": secret}));
        for container in deployment.items_mut(CONTAINERS) {
            let mounts = container.list_mut("/volumeMounts");
            mounts.retain(|mount| mount.text("/mountPath").trim_end_matches('/') != path);
            mounts.push(json!({"name": volume, "mountPath": path}));
        }
    }
    drop_displaced_volumes(deployment);
    deployment.map_mut(POD_ANNOTATIONS).insert(labels::CA_HASH.into(), json!(certificate.hash()));
}

/// A Secret volume whose mount was displaced would keep the pod waiting for a Secret that nobody
/// makes.
fn drop_displaced_volumes(deployment: &mut Value) {
    let mounts = containers(deployment).flat_map(|container| container.items("/volumeMounts"));
    let mounted: Vec<Value> = mounts.map(|mount| mount["name"].clone()).collect();
    let volumes = deployment.list_mut(&format!("{POD}/volumes"));
    volumes.retain(|volume| volume.get("secret").is_none() || mounted.contains(&volume["name"]));
}
