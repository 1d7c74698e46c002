//! Finds Flux or Argo CD still managing a release. Either would undo what Keelson does.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::api::{ObjectId, optional};
use crate::cluster::{Api, Collection};
use crate::json::Json;

/// Argo CD renders charts itself, and leaves no release.
pub const OF_ARGO: &str = "If Argo CD has installed it, delete its Application with `argocd app delete \
    --cascade=false`, and run `helm install --take-ownership` with the same chart and values first";

const FLUX_NAME: &str = "helm.toolkit.fluxcd.io/name";
const FLUX_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";
const ARGO_ID: &str = "argocd.argoproj.io/tracking-id";
const ARGO_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];

pub async fn refuse_if_managed(api: &Api, namespace: &str, manifests: &[Value]) -> Result<()> {
    let mut ids = Vec::from_iter(manifests.iter().map(ObjectId::of));
    // Both mark all that they manage, so a few objects tell.
    ids.sort_by_key(|id| !id.is_service_workload());
    for mut id in ids.into_iter().take(5) {
        let Some(is_namespaced) = optional(api.is_namespaced(&id).await)? else { continue };
        if !is_namespaced || id.namespace.is_empty() {
            id.namespace = if is_namespaced { namespace } else { "" }.into();
        }
        if let Some(found) = api.get_metadata(&id).await? {
            check_flux(api, &found["metadata"]["labels"]).await?;
            check_argo(api, &id, &found["metadata"]).await?;
        }
    }
    Ok(())
}

/// The marks outlast their tool, so it is the tool's own object that counts.
async fn named(api: &Api, resource: &str, namespace: &str, name: &str) -> Result<Vec<Value>> {
    let Some(collection) = optional(Collection::named(api, resource, namespace).await)? else {
        return Ok(Vec::new());
    };
    let found = Collection { fields: format!("metadata.name={name}"), ..collection };
    Ok(found.page(api, 20, None).await?.items("/items").to_vec())
}

async fn check_flux(api: &Api, labels: &Value) -> Result<()> {
    let Some((name, namespace)) = labels[FLUX_NAME].as_str().zip(labels[FLUX_NAMESPACE].as_str())
    else {
        return Ok(());
    };
    if !named(api, "helmreleases.helm.toolkit.fluxcd.io", namespace, name).await?.is_empty() {
        bail!(
            "Flux manages this release, through HelmRelease {namespace}/{name}. First:\n\
             1. Set spec.suspend: true on it in Git, and wait until the cluster has that.\n\
             2. Remove it from Git. Flux uninstalls no release that is suspended.\n\
             3. Run this command again."
        );
    }
    Ok(())
}

async fn check_argo(api: &Api, id: &ObjectId, metadata: &Value) -> Result<()> {
    let tracked = metadata["annotations"][ARGO_ID].as_str().and_then(|it| it.split(':').next());
    let labelled = ARGO_LABELS.iter().filter_map(|label| metadata["labels"][label].as_str());
    // Outside Argo CD's own namespace, the name starts with another.
    for name in tracked.into_iter().chain(labelled).filter_map(|name| name.rsplit('_').next()) {
        let lists_it = |it: &Value| {
            it.items("/status/resources")
                .iter()
                .any(|it| it["kind"] == id.kind && it["name"] == id.name)
        };
        let applications = named(api, "applications.argoproj.io", "", name).await?;
        if applications.iter().any(|it| tracked.is_some() || lists_it(it)) {
            bail!(
                "Argo CD manages this release, through Application {name}. First:\n\
                 1. Remove the Application's finalizer in Git, and wait until the cluster has that.\n\
                 2. Remove the Application from Git, or run `argocd app delete {name} --cascade=false`.\n\
                 3. Run this command again."
            );
        }
    }
    Ok(())
}
