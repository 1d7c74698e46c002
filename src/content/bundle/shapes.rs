//! The shapes that manifests are mended to.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::kinds::{CRD, CSV};
use crate::content::document::Shape::{self, Any, Boolean, Integer, IntegerOrText, Text};

static BY_KIND: LazyLock<BTreeMap<&str, Shape>> = LazyLock::new(|| {
    BTreeMap::from([
        (CSV, envelope().with([("spec", csv_spec())])),
        (CRD, envelope().with([("spec", crd_spec())])),
        ("ClusterRole", Shape::of::<ClusterRole>()),
        ("ClusterRoleBinding", Shape::of::<ClusterRoleBinding>()),
        ("ConfigMap", Shape::of::<ConfigMap>()),
        ("NetworkPolicy", Shape::of::<NetworkPolicy>()),
        ("PodDisruptionBudget", Shape::of::<PodDisruptionBudget>()),
        ("PriorityClass", Shape::of::<PriorityClass>()),
        ("Role", Shape::of::<Role>()),
        ("RoleBinding", Shape::of::<RoleBinding>()),
        ("Secret", Shape::of::<Secret>()),
        ("Service", Shape::of::<Service>()),
        ("ServiceAccount", Shape::of::<ServiceAccount>()),
    ])
});

static ANY_OBJECT: LazyLock<Shape> = LazyLock::new(envelope);

/// The shape of an allowed kind, or with `None` what all Kubernetes objects share.
pub fn of(kind: Option<&str>) -> &'static Shape {
    kind.and_then(|kind| BY_KIND.get(kind)).unwrap_or_else(|| &ANY_OBJECT)
}

fn envelope() -> Shape {
    Shape::texts(&["apiVersion", "kind"]).with([("metadata", Shape::of::<ObjectMeta>())])
}

/// Schemas are not entered: in them, letter case, null and numbers are the author's content.
fn crd_spec() -> Shape {
    let names = Shape::texts(&["kind", "listKind", "plural", "singular"])
        .with([("categories", Text.list()), ("shortNames", Text.list())]);
    let version = Shape::texts(&["name"]).with([
        ("served", Boolean),
        ("storage", Boolean),
        ("schema", Any),
        ("subresources", Any),
    ]);
    Shape::texts(&["group", "scope", "version"])
        .with([("names", names), ("versions", version.list())])
}

fn csv_spec() -> Shape {
    let texts = ["description", "displayName", "maturity", "minKubeVersion", "release", "replaces"];
    let owned_and_required = || {
        Shape::object([("owned", api_description().list()), ("required", api_description().list())])
    };
    Shape::texts(&texts).with([
        ("version", Text),
        ("annotations", Text.map()),
        ("apiservicedefinitions", owned_and_required()),
        ("cleanup", Shape::object([("enabled", Boolean)])),
        ("customresourcedefinitions", owned_and_required()),
        ("icon", Shape::texts(&["base64data", "mediatype"]).list()),
        ("install", install()),
        ("installModes", Shape::object([("type", Text), ("supported", Boolean)]).list()),
        ("keywords", Text.list()),
        ("labels", Text.map()),
        ("links", Shape::texts(&["name", "url"]).list()),
        ("maintainers", Shape::texts(&["name", "email"]).list()),
        ("nativeAPIs", Shape::texts(&["group", "version", "kind"]).list()),
        ("provider", Shape::texts(&["name", "url"])),
        ("relatedImages", Shape::texts(&["name", "image"]).list()),
        ("selector", Shape::of::<LabelSelector>()),
        ("skips", Text.list()),
        ("webhookdefinitions", webhook().list()),
    ])
}

fn install() -> Shape {
    let deployment = Shape::object([
        ("name", Text),
        ("label", Text.map()),
        ("spec", Shape::of::<DeploymentSpec>()),
    ]);
    let permission =
        Shape::object([("serviceAccountName", Text), ("rules", Shape::of::<PolicyRule>().list())]);
    let spec = Shape::object([
        ("deployments", deployment.list()),
        ("permissions", permission.clone().list()),
        ("clusterPermissions", permission.list()),
    ]);
    Shape::object([("strategy", Text), ("spec", spec)])
}

/// A CRD or an APIService, as a CSV describes it.
fn api_description() -> Shape {
    let descriptors = Shape::texts(&["path", "displayName", "description"])
        .with([("x-descriptors", Text.list()), ("value", Any)])
        .list();
    Shape::texts(&["name", "group", "version", "kind", "displayName", "description"]).with([
        ("deploymentName", Text),
        ("containerPort", Integer),
        ("resources", Shape::texts(&["name", "kind", "version"]).list()),
        ("actionDescriptors", descriptors.clone()),
        ("specDescriptors", descriptors.clone()),
        ("statusDescriptors", descriptors),
    ])
}

fn webhook() -> Shape {
    let policies = ["failurePolicy", "matchPolicy", "reinvocationPolicy", "sideEffects"];
    Shape::texts(&policies).with([
        ("type", Text),
        ("generateName", Text),
        ("deploymentName", Text),
        ("webhookPath", Text),
        ("containerPort", Integer),
        ("targetPort", IntegerOrText),
        ("timeoutSeconds", Integer),
        ("admissionReviewVersions", Text.list()),
        ("conversionCRDs", Text.list()),
        ("objectSelector", Shape::of::<LabelSelector>()),
        ("rules", Shape::of::<RuleWithOperations>().list()),
    ])
}
