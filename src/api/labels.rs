//! The labels, annotations and finalizers that OLM's users know, and Keelson's own.

/// Where the controller runs, its records are kept and global catalogs live.
pub const HOME_NAMESPACE: &str = "olm";

/// Has the stock OperatorGroup for all namespaces.
pub const STOCK_NAMESPACE: &str = "operators";

/// The user that the controller is to the API server.
pub const CONTROLLER: &str = "system:serviceaccount:olm:keelson";

pub const MANAGED: &str = "olm.managed";
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";
pub const COPIED_FROM: &str = "olm.copiedFrom";
pub const GENERATED_BY: &str = "olm.generated-by";
pub const OPERATOR_GROUP: &str = "olm.operatorGroup";
pub const OPERATOR_NAMESPACE: &str = "olm.operatorNamespace";
pub const TARGET_NAMESPACES: &str = "olm.targetNamespaces";
pub const PROVIDED_APIS: &str = "olm.providedAPIs";
pub const GROUP_UID_PREFIX: &str = "olm.operatorgroup.uid/";
pub const OPERATOR_PREFIX: &str = "operators.coreos.com/";
pub const PROPERTIES: &str = "operatorframework.io/properties";
pub const INSTALLED_ALONGSIDE_PREFIX: &str = "operatorframework.io/installed-alongside-";
pub const EXCLUDE_GLOBAL: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";
pub const IMAGE_TEMPLATE: &str = "olm.catalogImageTemplate";
pub const DEPLOYMENT_HASH: &str = "olm.deployment-spec-hash";
pub const WEBHOOK_NAME: &str = "olm.webhook-description-generate-name";
pub const WEBHOOK_HASH: &str = "olm.webhook-description-hash";
pub const CA_HASH: &str = "olmcahash";
pub const CSV_FINALIZER: &str = "operators.coreos.com/csv-cleanup";

/// A digest of what Keelson last applied to an object. It is a label because a changed annotation
/// gives a Deployment a new generation.
pub const APPLIED: &str = "keelson.dev/applied";
/// What an object's content came from. On a CRD, `package@version`.
pub const SOURCE: &str = "keelson.dev/source";
/// The [`SOURCE`] of a ServiceAccount that was there before, and so is never deleted.
pub const BORROWED: &str = "borrowed";
/// The installs that share an object, as `namespace/package`.
pub const HOLDERS: &str = "keelson.dev/holders";
/// On a CSV, the digest of the stored revision that it was made from.
pub const REVISION: &str = "keelson.dev/revision";
/// On a pod template, a digest of configuration that pods read only when they start.
pub const CONFIG_HASH: &str = "keelson.dev/config-hash";
/// On an InstallPlan, the package whose Subscription it was made for.
pub const PACKAGE: &str = "keelson.dev/package";
/// On a Secret in the home namespace, what it stores.
pub const STORE: &str = "keelson.dev/store";
/// On a CRD while fields that are about to go take no new values.
pub const CLOSING: &str = "keelson.dev/closing";
/// On a CRD that another tool made. The policy that refuses its deletion goes by [`PROTECTED`],
/// which an admin may remove for good.
pub const TAKEN_OVER: &str = "keelson.dev/taken-over";
pub const PROTECTED: &str = "keelson.dev/protected";
/// On a shipped ConfigMap or Secret, if `true`: edited values stay whatever a new version ships.
pub const KEEP_VALUES: &str = "keelson.dev/keep-values";
/// On a stored revision, the second since which no record has named it.
pub const UNNAMED_SINCE: &str = "keelson.dev/unnamed-since";
/// On a namespace, if `true`: it gets copies of the global catalogs' PackageManifests.
pub const GLOBAL_PACKAGES: &str = "keelson.dev/global-packages";
/// On a role or binding that extends a hand-applied CSV's rights to the namespaces that it watches.
pub const EXTENDED: &str = "keelson.dev/extended";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// On a chart's object, the events at which it is made instead of with the rest.
pub const HELM_HOOK: &str = "helm.sh/hook";
/// If `keep`, the object is never deleted.
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// On a chart's hook, a digest of the occasion that it was made for.
pub const HOOK_RUN: &str = "keelson.dev/hook-run";
/// On a Subscription or its CSV, if `true`: a chart's hooks are not run.
pub const SKIP_HOOKS: &str = "keelson.dev/skip-hooks";
/// On a Subscription, if `true`: Helm's release of the same name is taken over, if there is one.
pub const ADOPT: &str = "keelson.dev/adopt";
pub const APPROVED_BY: &str = "keelson.dev/approved-by";
/// On an InstallPlan, why it shall not start.
pub const REJECTED: &str = "keelson.dev/rejected";
pub const CHANGED_BY: &str = "keelson.dev/changed-by";
/// On a Subscription, the pin: a kept version to go back to and stay at, or [`RELEASED`].
pub const PIN: &str = "keelson.dev/hold";
pub const RELEASED: &str = "released";
pub const CONFIRM_PURGE: &str = "keelson.dev/confirm-purge";
pub const SUBSCRIPTION_FINALIZER: &str = "keelson.dev/uninstall";
/// Keeps a rejected plan until the controller has put the rejection on record.
pub const REJECTION_FINALIZER: &str = "keelson.dev/rejection";

/// Whether Keelson or OLM has set these labels. Older releases of OLM left only their owner or
/// operator label.
pub fn mark_an_install(labels: &serde_json::Value) -> bool {
    let mut keys = labels.as_object().into_iter().flat_map(|labels| labels.keys());
    keys.any(|key| key == MANAGED || key == OWNER || key.starts_with(OPERATOR_PREFIX))
}

/// Whether this value of [`HELM_RESOURCE_POLICY`] keeps its object, as Helm reads it.
pub fn is_keep_policy(policy: &str) -> bool {
    policy.trim().eq_ignore_ascii_case("keep")
}
