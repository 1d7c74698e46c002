//! What must hold before anything is reconciled.

use std::time::Duration;

use super::Context;
use crate::cluster::{Api, Result, optional};
use crate::json::Json;
use crate::render::kind;

const POLL: Duration = Duration::from_secs(2);
/// Only Deployments here count as OLM, or any tenant could halt Keelson with a well-named one.
const OLM_NAMESPACES: [&str; 3] = [
    "olm",
    "operator-lifecycle-manager",
    "openshift-operator-lifecycle-manager",
];
const OLM_DEPLOYMENTS: [&str; 2] = ["olm-operator", "catalog-operator"];

/// The controller's pod may start before the CRDs of the same `kubectl apply` are served.
pub async fn await_crds(api: &Api) -> Result<()> {
    let kinds = [
        kind::CATALOG_SOURCE,
        kind::CSV,
        kind::INSTALL_PLAN,
        kind::OLM_CONFIG,
        kind::OPERATOR,
        kind::OPERATOR_CONDITION,
        kind::OPERATOR_GROUP,
        kind::SUBSCRIPTION,
    ];
    for kind in kinds {
        while optional(api.resource(&kind.id("", "")).await)?.is_none() {
            tracing::warn!(
                "kind {} is not served; apply the output of `keelson manifests`",
                kind.1
            );
            tokio::time::sleep(POLL).await;
        }
    }
    Ok(())
}

fn olm_deployments() -> impl Iterator<Item = crate::render::ObjectId> {
    OLM_NAMESPACES
        .into_iter()
        .flat_map(|namespace| OLM_DEPLOYMENTS.map(|name| kind::DEPLOYMENT.id(namespace, name)))
}

/// Two lifecycle managers would undo each other's work.
pub async fn pause_while_olm_runs(context: &Context) {
    let mut warned = false;
    loop {
        let mut running = None;
        for id in olm_deployments().filter(|id| context.is_open(&id.namespace)) {
            let deployment = context.named.get(&id).await.ok().flatten();
            let has_pods = |path| {
                deployment
                    .as_ref()
                    .is_some_and(|d| d.at(path).as_i64() > Some(0))
            };
            if has_pods("/spec/replicas") || has_pods("/status/replicas") {
                running = Some(id);
            }
        }
        let Some(id) = running else { return };
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!(
                "OLM is running, so nothing is reconciled; scale {id} to 0 or delete it"
            );
        }
        tokio::time::sleep(POLL).await;
    }
}
