//! What must hold before anything is reconciled.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use super::reader::Reader;
use crate::api::{HOME_NAMESPACE, ObjectId, kind};
use crate::json::Json;

const POLL: Duration = Duration::from_secs(2);
/// Only Deployments here count as OLM, or any tenant could halt Keelson with a well-named one.
const OLM_NAMESPACES: [&str; 3] =
    ["olm", "operator-lifecycle-manager", "openshift-operator-lifecycle-manager"];
const OLM_DEPLOYMENTS: [&str; 2] = ["olm-operator", "catalog-operator"];
const INSTALL_CRDS: [&str; 2] =
    ["subscriptions.operators.coreos.com", "clusterserviceversions.operators.coreos.com"];

/// Where OLM's controllers run, if it is installed.
pub fn olm_deployments() -> impl Iterator<Item = ObjectId> {
    OLM_NAMESPACES
        .into_iter()
        .flat_map(|namespace| OLM_DEPLOYMENTS.map(|name| kind::DEPLOYMENT.id(namespace, name)))
}

pub fn has_pods(deployment: &Value) -> bool {
    let counts = ["/spec/replicas", "/status/replicas"];
    counts.iter().any(|count| deployment.at(count).as_i64() > Some(0))
}

/// Returns once it is safe to reconcile.
pub(super) async fn await_all_clear(reader: &Reader) {
    let mut said = None;
    while let Some(obstacle) = obstacle(reader).await {
        if said.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            tracing::warn!("nothing is reconciled: {obstacle}");
        }
        // A restart would not help.
        reader.counters.is_held.store(true, Ordering::Relaxed);
        tokio::time::sleep(POLL).await;
    }
    if reader.counters.is_held.swap(false, Ordering::Relaxed) {
        reader.counters.note_progress();
    }
}

async fn obstacle(reader: &Reader) -> Option<String> {
    let view = reader.picture.view();
    // Every Subscription, CSV or record is about to be deleted, and not so that operators go.
    let is_going = |crd: &&str| view.live(&kind::CRD.id("", crd)).is_none_or(|live| live.deleting);
    if !view.is_open(HOME_NAMESPACE) || INSTALL_CRDS.iter().any(is_going) {
        return Some("Keelson is being removed; stop it and run `keelson clear-finalizers`".into());
    }
    // Two lifecycle managers would undo each other's work.
    for id in olm_deployments().filter(|id| view.is_open(&id.namespace)) {
        match reader.named.watch(&id).await.map(|watch| watch?.object()) {
            Ok(Some(deployment)) if has_pods(&deployment) => {
                return Some(format!("OLM is running; scale {id} to 0 or delete it"));
            }
            Ok(_) => {}
            Err(error) => return Some(format!("OLM may be running: {error}")),
        }
    }
    None
}
