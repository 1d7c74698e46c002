//! The state of a cluster, as far as it must be the same in the simulator and on a real API server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Object;

const OLM: &str = "operators.coreos.com/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// The kinds that are compared, besides custom resources. Each plural is regular.
pub const COMPARED_KINDS: [(&str, &str); 16] = [
    (OLM, "Subscription"),
    (OLM, "InstallPlan"),
    (OLM, "ClusterServiceVersion"),
    ("operators.coreos.com/v1", "Operator"),
    ("operators.coreos.com/v2", "OperatorCondition"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("apps/v1", "Deployment"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("v1", "ServiceAccount"),
    (RBAC, "Role"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRole"),
    (RBAC, "ClusterRoleBinding"),
];

/// Each of `objects` has its `kind`.
pub fn end_state<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    objects.into_iter().filter_map(describe).collect()
}

fn describe(object: &Value) -> Option<(String, Value)> {
    let (kind, metadata) = (object["kind"].text(), &object["metadata"]);
    let (spec, status, labels) = (&object["spec"], &object["status"], &metadata["labels"]);
    let mut name = format!("{kind} {}/{}", metadata["namespace"].text(), object.name());
    let facts = match kind {
        "Subscription" => {
            let history = status["history"].items().iter();
            json!({
                "spec": spec,
                "finalizers": metadata["finalizers"].items(),
                "isRead": status["observedGeneration"] == metadata["generation"],
                "reasons": (["Ready", "UpgradeHeld"].map(|it| &object.condition(it)["reason"])),
                "versions": [status["installedVersion"], status["keptVersions"]],
                "history": Vec::from_iter(history.map(|it| [&it["event"], &it["version"]])),
                "purge": status["purge"]["resources"],
            })
        }
        // These are named after digests, which differ from registry to registry.
        "InstallPlan" => {
            let (csvs, generation) = (&spec["clusterServiceVersionNames"], &spec["generation"]);
            name = format!("{kind} {}/{csvs} {generation}", metadata["namespace"].text());
            let hazards = Vec::from_iter(status["hazards"].items().iter().map(|it| &it["id"]));
            json!([status["phase"], spec["approved"], hazards])
        }
        _ if labels["keelson.dev/store"].exists()
            || labels["olm.owner.kind"] == "OperatorGroup" =>
        {
            return None;
        }
        _ if object["apiVersion"].text().starts_with("example.com") => spec.clone(),
        _ if labels["olm.managed"] != "true" => return None,
        "ClusterServiceVersion" => json!([status["phase"], spec["replaces"]]),
        "CustomResourceDefinition" => json!([spec["versions"], status["storedVersions"]]),
        "Deployment" => {
            let (account, container) =
                (&spec["template"]["spec"]["serviceAccountName"], object.container());
            json!([account, container["image"], container["env"]])
        }
        _ if object.name().ends_with("-cert") => json!(labels["olm.owner"]),
        _ => json!([labels["olm.owner"], object["data"]]),
    };
    Some((name, facts))
}
