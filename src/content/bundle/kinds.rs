//! The kinds of object that a bundle may ship.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    pub namespaced: bool,
    /// Served only where some add-on is installed, so a cluster may lack it.
    pub add_on: bool,
}

pub const CSV: &str = "ClusterServiceVersion";
pub const CRD: &str = "CustomResourceDefinition";

const NAMESPACED: Traits = Traits { namespaced: true, add_on: false };
const CLUSTER: Traits = Traits { namespaced: false, add_on: false };
const NAMESPACED_ADD_ON: Traits = Traits { namespaced: true, add_on: true };
const CLUSTER_ADD_ON: Traits = Traits { namespaced: false, add_on: true };

/// Each kind with its current `apiVersion`.
const KINDS: [(&str, &str, Traits); 22] = [
    ("operators.coreos.com/v1alpha1", CSV, NAMESPACED),
    ("apiextensions.k8s.io/v1", CRD, CLUSTER),
    ("v1", "ConfigMap", NAMESPACED),
    ("v1", "Secret", NAMESPACED),
    ("v1", "Service", NAMESPACED),
    ("v1", "ServiceAccount", NAMESPACED),
    ("rbac.authorization.k8s.io/v1", "Role", NAMESPACED),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", NAMESPACED),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", CLUSTER),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", CLUSTER),
    ("networking.k8s.io/v1", "NetworkPolicy", NAMESPACED),
    ("policy/v1", "PodDisruptionBudget", NAMESPACED),
    ("scheduling.k8s.io/v1", "PriorityClass", CLUSTER),
    ("monitoring.coreos.com/v1", "PodMonitor", NAMESPACED_ADD_ON),
    ("monitoring.coreos.com/v1", "PrometheusRule", NAMESPACED_ADD_ON),
    ("monitoring.coreos.com/v1", "ServiceMonitor", NAMESPACED_ADD_ON),
    // OLM's validator lists it as cluster-scoped, but its CRD is namespaced.
    ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", NAMESPACED_ADD_ON),
    ("console.openshift.io/v1", "ConsoleCLIDownload", CLUSTER_ADD_ON),
    ("console.openshift.io/v1", "ConsoleLink", CLUSTER_ADD_ON),
    ("console.openshift.io/v1", "ConsolePlugin", CLUSTER_ADD_ON),
    ("console.openshift.io/v1", "ConsoleQuickStart", CLUSTER_ADD_ON),
    ("console.openshift.io/v1", "ConsoleYAMLSample", CLUSTER_ADD_ON),
];

/// What is known of an allowed kind. The core group is the empty string.
pub fn lookup(group: &str, kind: &str) -> Option<Traits> {
    let found = KINDS.iter().find(|(api, name, _)| *name == kind && group_of(api) == group);
    found.map(|(.., traits)| *traits)
}

/// Whether some allowed kind is in this API group.
pub fn has_group(group: &str) -> bool {
    KINDS.iter().any(|(api, ..)| group_of(api) == group)
}

/// The `apiVersion` and name of each allowed kind that lives in a namespace.
pub fn namespaced() -> impl Iterator<Item = (&'static str, &'static str)> {
    let kinds = KINDS.iter().filter(|(.., kind)| kind.namespaced);
    kinds.map(|(api, name, _)| (*api, *name))
}

/// The current `apiVersion` of the allowed kind with this name.
pub(super) fn api_version(kind: &str) -> Option<&'static str> {
    KINDS.iter().find(|(_, name, _)| *name == kind).map(|(api, ..)| *api)
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
