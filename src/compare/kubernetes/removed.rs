//! The APIs that Kubernetes has stopped serving, or has said it will.
//!
//! The releases are those that kube-apiserver 1.34 has on its types, and those of the migration
//! guide for types that it no longer has. An alpha API may go sooner.

/// The last release whose own plans are in the list.
pub const KNOWN_THROUGH: u64 = 34;

pub struct Removal {
    /// The first minor release without it.
    pub release: u64,
    pub api_version: &'static str,
    pub kind: &'static str,
    /// Whether its group has the kind in no other version, so that a permission for it is void.
    pub is_last: bool,
}

const VALIDATING: &str = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding";
const MUTATING: &str = "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding";
const FLOW_CONTROL: &str = "FlowSchema PriorityLevelConfiguration";
const DEVICES: &str = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice";

/// Kinds that went on in another version of their group.
const SUPERSEDED: &[(u64, &str, &str)] = &[
    (16, "apps/v1beta1", "Deployment StatefulSet"),
    (16, "apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet"),
    (
        22,
        "admissionregistration.k8s.io/v1beta1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    (22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition"),
    (22, "apiregistration.k8s.io/v1beta1", "APIService"),
    (22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest"),
    (22, "coordination.k8s.io/v1beta1", "Lease"),
    (22, "networking.k8s.io/v1beta1", "Ingress IngressClass"),
    (22, "rbac.authorization.k8s.io/v1beta1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    (22, "scheduling.k8s.io/v1beta1", "PriorityClass"),
    (22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment"),
    (25, "autoscaling/v2beta1", "HorizontalPodAutoscaler"),
    (25, "batch/v1beta1", "CronJob"),
    (25, "discovery.k8s.io/v1beta1", "EndpointSlice"),
    (25, "events.k8s.io/v1beta1", "Event"),
    (25, "node.k8s.io/v1beta1", "RuntimeClass"),
    (25, "policy/v1beta1", "PodDisruptionBudget"),
    (26, "autoscaling/v2beta2", "HorizontalPodAutoscaler"),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL),
    (27, "storage.k8s.io/v1beta1", "CSIStorageCapacity"),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL),
    (32, "admissionregistration.k8s.io/v1alpha1", VALIDATING),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL),
    (33, "authentication.k8s.io/v1beta1", "SelfSubjectReview"),
    (34, "admissionregistration.k8s.io/v1beta1", VALIDATING),
    (35, "storage.k8s.io/v1alpha1", "VolumeAttributesClass"),
    (36, "storagemigration.k8s.io/v1alpha1", "StorageVersionMigration"),
    (37, "certificates.k8s.io/v1alpha1", "ClusterTrustBundle"),
    (37, "networking.k8s.io/v1beta1", "IPAddress ServiceCIDR"),
    (37, "storage.k8s.io/v1beta1", "VolumeAttributesClass"),
    (38, "admissionregistration.k8s.io/v1alpha1", MUTATING),
    (38, "coordination.k8s.io/v1alpha2", "LeaseCandidate"),
    (38, "resource.k8s.io/v1beta1", DEVICES),
    (39, "certificates.k8s.io/v1beta1", "ClusterTrustBundle"),
    (39, "coordination.k8s.io/v1beta1", "LeaseCandidate"),
    (39, "resource.k8s.io/v1alpha3", "DeviceTaintRule"),
    (39, "resource.k8s.io/v1beta2", DEVICES),
    (40, "admissionregistration.k8s.io/v1beta1", MUTATING),
    (40, "certificates.k8s.io/v1alpha1", "PodCertificateRequest"),
];

/// Kinds that left their group for good.
const ENDED: &[(u64, &str, &str)] = &[
    (16, "extensions/v1beta1", "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet"),
    (22, "extensions/v1beta1", "Ingress"),
    (25, "policy/v1beta1", "PodSecurityPolicy"),
];

pub fn all() -> impl Iterator<Item = Removal> {
    let rows = SUPERSEDED.iter().map(|row| (row, false)).chain(ENDED.iter().map(|row| (row, true)));
    rows.flat_map(|(&(release, api_version, kinds), is_last)| {
        kinds.split(' ').map(move |kind| Removal { release, api_version, kind, is_last })
    })
}

impl Removal {
    pub fn group_and_version(&self) -> (&'static str, &'static str) {
        self.api_version.split_once('/').unwrap_or_default()
    }

    pub fn resource(&self) -> String {
        let kind = self.kind.to_lowercase();
        match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with('s') => kind + "es",
            None => kind + "s",
        }
    }
}
