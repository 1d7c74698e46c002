//! What users, operators and tools that were written for OLM v0 rely on.

mod adopting;
mod by_hand;
mod catalog_kinds;
mod config;
mod groups;
mod leaving;
mod moving;
mod real_data;
mod reporting;
mod sharing;
mod shipping;
mod tenants;
mod webhooks;

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const VALIDATING: Kind = Kind::global(ADMISSION, "validatingwebhookconfigurations");
const MUTATING: Kind = Kind::global(ADMISSION, "mutatingwebhookconfigurations");
pub const API_SERVICE: Kind = Kind::global("apiregistration.k8s.io/v1", "apiservices");
const OLM_CONFIG: Kind = Kind::global("operators.coreos.com/v1", "olmconfigs");
const OPERATOR: Kind = Kind::global("operators.coreos.com/v1", "operators");
const CONDITION: Kind = Kind::namespaced("operators.coreos.com/v2", "operatorconditions");

/// An object of a built-in kind, with `fields` merged over it.
fn object(kind: &str, name: &str, fields: Value) -> Value {
    let api_version = match kind {
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => ROLE.api_version,
        "Deployment" => DEPLOYMENT.api_version,
        _ => "v1",
    };
    let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    merged(head, fields)
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// Binds the Role or ClusterRole `name` to an account, under the same name.
fn binding(role: &str, name: &str, namespace: &str, account: &str) -> Value {
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    object(&format!("{role}Binding"), name, fields)
}

/// Whether an account of `home` may do `what`, in the words of `kubectl auth can-i`.
fn may(home: &Namespace, account: &str, what: &str) -> bool {
    let user = format!("system:serviceaccount:{}:{account}", home.name);
    let mut ask = home.kubectl(&format!("auth can-i {what} --as {user}"));
    ask.attempt().is_ok()
}

#[track_caller]
fn csv_with_reason(place: &Namespace, bundle: &Bundle, reason: &str) -> Value {
    place.wait(CSV, &bundle.name, |csv| csv["status"]["reason"] == reason)
}

fn template(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]
}

/// Deletes the Subscription so that its operator goes too, and waits for that.
#[track_caller]
fn uninstall(place: &Namespace, bundle: &Bundle) {
    place.amend(bundle, json!({"deletionPolicy": "Uninstall"}));
    place.wait(SUBSCRIPTION, &bundle.package, |it| it["metadata"]["finalizers"].exists());
    place.delete(SUBSCRIPTION, &bundle.package);
    place.gone(SUBSCRIPTION, &bundle.package);
}

/// Has the installs reconciled once more, and checks that this rewrites nothing of theirs.
#[track_caller]
fn assert_at_rest(t: &Test, installs: &[(&Namespace, &Bundle)]) {
    let nudge = |timeout: &str| {
        for (place, bundle) in installs {
            place.amend(bundle, json!({"upgrade": {"timeout": timeout}}));
            place.installed(bundle);
        }
    };
    nudge("11m");
    let before = t.installing_writes().len();
    nudge("12m");
    assert_eq!(t.installing_writes()[before..], []);
}

/// A webhook that the bundle's first Deployment serves for the objects of `crd`.
pub fn webhook(kind: &str, bundle: &Bundle, crd: &Crd) -> Value {
    let spec = &crd.0["spec"];
    let common = json!({
        "type": kind,
        "generateName": format!("{}.{}", kind.to_lowercase(), crd.name()),
        "deploymentName": bundle.csv()["spec"]["install"]["spec"]["deployments"][0]["name"],
        "targetPort": 9443,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let own = match kind {
        "ConversionWebhook" => json!({"webhookPath": "/convert", "conversionCRDs": [crd.name()]}),
        _ => json!({"webhookPath": "/validate", "failurePolicy": "Fail", "rules": [{
            "apiGroups": [spec["group"]],
            "apiVersions": ["*"],
            "resources": [spec["names"]["plural"]],
            "operations": ["CREATE", "UPDATE"],
        }]}),
    };
    merged(common, own)
}
