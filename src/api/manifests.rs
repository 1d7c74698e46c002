//! What installs Keelson itself. `manifests/` holds the output, and CI checks that it is current.

use serde_json::{Value, json};

use crate::api::{HOME_NAMESPACE, crds, labels};
use crate::json::Json;

pub const DEFAULT_IMAGE: &str = concat!("keelson:", env!("CARGO_PKG_VERSION"));
const NAME: &str = "keelson";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const USER: i64 = 65532;
const LEADER_ELECT: &str = "--leader-elect";

/// Every object of `install.yaml`, in order. `args` are added to the controller's, and it trusts
/// the PEM certificates in `authorities`.
pub fn install(image: &str, replicas: u8, args: &[String], authorities: &str) -> Vec<Value> {
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME_NAMESPACE, "labels": restricted}}),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "operators"}}),
    ];
    objects.extend(crds::all());
    objects.extend(access());
    objects.extend(attribution());
    objects.extend(crd_protection());
    let mut deployment = deployment(image, replicas, args);
    if !authorities.is_empty() {
        objects.push(mount_authorities(&mut deployment, authorities));
    }
    objects.extend([network_policy(), service(), deployment]);
    objects
}

/// Returns the ConfigMap that `deployment` now needs.
fn mount_authorities(deployment: &mut Value, pem: &str) -> Value {
    let (name, folder, file) = ("keelson-registry-ca", "/etc/keelson/registry-ca", "ca.crt");
    // The file is read at the start, so new certificates need a new pod.
    let annotations = deployment.map_mut("/spec/template/metadata/annotations");
    annotations.insert("keelson.dev/registry-ca".into(), json!(crate::digest::sha256(pem)));
    let volume = json!({"name": name, "configMap": {"name": name}});
    deployment.list_mut("/spec/template/spec/volumes").push(volume);
    for container in deployment.items_mut("/spec/template/spec/containers") {
        container.list_mut("/args").push(json!(format!("--registry-ca={folder}/{file}")));
        let mount = json!({"name": name, "mountPath": folder, "readOnly": true});
        container.list_mut("/volumeMounts").push(mount);
    }
    let metadata = json!({"name": name, "namespace": HOME_NAMESPACE, "labels": selector()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {file: pem}})
}

fn selector() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

fn metadata() -> Value {
    json!({"name": NAME, "namespace": HOME_NAMESPACE, "labels": selector()})
}

fn access() -> [Value; 4] {
    let aggregated = ["admin", "edit", "view"]
        .map(|role| (format!("rbac.authorization.k8s.io/aggregate-to-{role}"), "true"));
    let mut viewing = selector();
    aggregated.into_iter().for_each(|(label, value)| viewing[label] = json!(value));
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata()}),
        // It grants whatever an approved bundle asks for, so a shorter list would only look safer.
        json!({
            "apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": NAME, "labels": selector()},
            "rules": [
                {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
                {"nonResourceURLs": ["*"], "verbs": ["*"]},
            ],
        }),
        json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": NAME, "labels": selector()},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": HOME_NAMESPACE}],
        }),
        // Only reading: whoever can write a Subscription can install with Keelson's rights.
        json!({
            "apiVersion": RBAC, "kind": "ClusterRole",
            "metadata": {"name": "keelson-view", "labels": viewing},
            "rules": [
                {
                    "apiGroups": ["operators.coreos.com"],
                    "resources": ["catalogsources", "clusterserviceversions", "installplans", "operatorconditions", "operatorgroups", "subscriptions"],
                    "verbs": ["get", "list", "watch"],
                },
                {"apiGroups": ["packages.operators.coreos.com"], "resources": ["packagemanifests"], "verbs": ["get", "list", "watch"]},
            ],
        }),
    ]
}

/// A policy that applies to everyone but Keelson, and its binding.
fn policy(name: &str, mut spec: Value) -> [Value; 2] {
    let others = format!("request.userInfo.username != '{}'", labels::CONTROLLER);
    spec["matchConditions"] = json!([{"name": "not-keelson", "expression": others}]);
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)].map(
        |(kind, spec)| {
            let metadata = json!({"name": name, "labels": selector()});
            json!({"apiVersion": ADMISSION, "kind": kind, "metadata": metadata, "spec": spec})
        },
    )
}

/// The tool that a CRD was taken over from would delete it, and so all its objects.
fn crd_protection() -> [Value; 2] {
    let rule = json!({
        "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"],
        "operations": ["DELETE"], "resources": ["customresourcedefinitions"],
    });
    let message = format!(
        "'Keelson has taken this CRD over, and its objects would go with it. To allow that: \
         kubectl label crd ' + oldObject.metadata.name + ' {}-'",
        labels::PROTECTED
    );
    let spec = json!({
        "matchConstraints": {
            "resourceRules": [rule],
            "objectSelector": {"matchLabels": {labels::PROTECTED: "true"}},
        },
        "validations": [{"expression": "false", "messageExpression": message, "reason": "Forbidden"}],
    });
    policy("keelson-crd-protection", spec)
}

/// A policy on the names on InstallPlans and Subscriptions.
fn signing_policy(name: &str, validation: Value) -> [Value; 2] {
    let signature = |object: &str| {
        format!(
            "{object} != null && has({object}.metadata.annotations) && variables.key in {object}.metadata.annotations ? {object}.metadata.annotations[variables.key] : ''"
        )
    };
    let variables = [
        ("plan", "request.resource.resource == 'installplans'".to_owned()),
        ("key", format!("variables.plan ? '{}' : '{}'", labels::APPROVED_BY, labels::CHANGED_BY)),
        ("name", signature("object")),
        ("oldName", signature("oldObject")),
        ("approving", "variables.plan && oldObject != null && dyn(object).spec.approved && !dyn(oldObject).spec.approved".into()),
    ];
    let rule = json!({
        "apiGroups": ["operators.coreos.com"], "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"], "resources": ["installplans", "subscriptions"],
    });
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "variables": variables.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "validations": [validation],
    });
    policy(name, spec)
}

/// Nobody can record another's name.
fn attribution() -> [Value; 2] {
    let validation = json!({
        "expression": "variables.name in ['', request.userInfo.username] || (variables.name == variables.oldName && !variables.approving)",
        "messageExpression": "'the annotation ' + variables.key + ' may only name yourself: ' + request.userInfo.username",
    });
    signing_policy("keelson-attribution", validation)
}

/// For clusters where every approval must carry a name.
pub fn require_approver() -> [Value; 2] {
    let validation = json!({
        "expression": "!variables.approving || variables.name != ''",
        "messageExpression": "'an approval must also set the annotation ' + variables.key + ' to ' + request.userInfo.username",
    });
    signing_policy("keelson-require-approver", validation)
}

/// OLM's chart leaves a policy in this namespace that denies everything.
fn network_policy() -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata(),
        "spec": {
            "podSelector": {"matchLabels": selector()},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"ports": [{"port": "metrics", "protocol": "TCP"}]}],
            "egress": [{}],
        },
    })
}

fn service() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(),
        "spec": {"selector": selector(), "ports": [{"name": "metrics", "port": 8080, "targetPort": "metrics"}]},
    })
}

fn deployment(image: &str, replicas: u8, args: &[String]) -> Value {
    let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": period, "timeoutSeconds": 5});
    let mut own = vec!["controller".to_owned(), "--cache-dir=/cache".into()];
    if replicas > 1 && args.iter().all(|arg| arg != LEADER_ELECT) {
        own.push(LEADER_ELECT.into());
    }
    let container = json!({
        "name": "controller",
        "image": image,
        "args": own.iter().chain(args).collect::<Vec<_>>(),
        "ports": [{"name": "metrics", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe("/healthz", 20),
        "readinessProbe": probe("/readyz", 5),
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    });
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(),
        "spec": {
            "replicas": replicas,
            // There must never be two writers, and the pods that are replaced may hold no Lease.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": selector()},
            "template": {
                "metadata": {"labels": selector()},
                "spec": {
                    "serviceAccountName": NAME,
                    "nodeSelector": {"kubernetes.io/os": "linux"},
                    "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "seccompProfile": {"type": "RuntimeDefault"}},
                    "containers": [container],
                    "volumes": [{"name": "cache", "emptyDir": {"sizeLimit": "2304Mi"}}],
                },
            },
        },
    });
    if replicas > 1 {
        let apart = json!({"labelSelector": {"matchLabels": selector()}, "topologyKey": "kubernetes.io/hostname"});
        deployment["spec"]["template"]["spec"]["affinity"] = json!({"podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
        }});
    }
    deployment
}
