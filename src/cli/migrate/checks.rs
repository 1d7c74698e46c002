//! What stands in the way of a move from OLM, and what an admin should know before it.

use kube::ResourceExt;

use super::inventory::Inventory;
use super::leftovers::{PACKAGE_SERVER, addressed_catalog};
use crate::api::{CsvPhase, HOME_NAMESPACE, PlanPhase, Result, kind, labels};
use crate::cluster::Api;
use crate::controller::preconditions::{has_pods, olm_deployments};

/// The steps that must come before the clean-up.
pub async fn blockers(api: &Api) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    for id in olm_deployments() {
        if api.get(&id).await?.is_some_and(|found| has_pods(&found)) {
            steps.push(format!(
                "{id} still has pods. Stop OLM: kubectl --namespace {} scale deployment {} --replicas 0",
                id.namespace, id.name
            ));
        }
    }
    // OLM has no CRD for this kind.
    let own = kind::CRD.id("", "packagemanifests.packages.operators.coreos.com");
    if api.get_metadata(&own).await?.is_none() {
        steps.push("Apply the output of `keelson manifests`.".into());
    }
    Ok(steps)
}

pub fn operators(inventory: &Inventory) -> Vec<String> {
    let csvs = inventory.csvs.iter().filter(|csv| csv.name_any() != PACKAGE_SERVER);
    csvs.map(|csv| format!("{}/{} ({:?})", csv.home(), csv.name(), csv.phase())).collect()
}

pub fn waiting(inventory: &Inventory) -> Vec<String> {
    let plans = inventory.plans.iter().filter(|plan| {
        let phase = plan.status.as_ref().map(|status| status.phase);
        phase == Some(PlanPhase::RequiresApproval) && !plan.labels().contains_key(labels::PACKAGE)
    });
    let lines = plans.map(|plan| {
        let csvs = plan.spec.cluster_service_version_names.join(", ");
        format!("{}/{}: {csvs}", plan.home(), plan.name())
    });
    lines.collect()
}

pub fn warnings(inventory: &Inventory) -> Vec<String> {
    let mut warnings = Vec::new();
    for csv in inventory.csvs.iter().filter(|csv| csv.name_any() != PACKAGE_SERVER) {
        let id = csv.id();
        if csv.phase() != CsvPhase::Succeeded {
            warnings.push(format!("{id} is not Succeeded, so Keelson may install it anew."));
        }
        if id.namespace == HOME_NAMESPACE {
            warnings.push(format!(
                "{id} runs where Keelson's manifest enforces restricted Pod Security. If its pods \
                 need more, lower the namespace's pod-security.kubernetes.io/enforce label again."
            ));
        }
        if inventory.groups.iter().filter(|it| it.home() == id.namespace).count() != 1 {
            warnings.push(format!(
                "{id} is not adopted until its namespace has exactly one OperatorGroup."
            ));
        }
    }
    for subscription in &inventory.subscriptions {
        let (id, source) = (subscription.id(), &subscription.spec.source_namespace);
        if *source != id.namespace && source != HOME_NAMESPACE {
            warnings.push(format!(
                "{id} uses a catalog in {source}, and gets no updates until that is in its own \
                 namespace or in {HOME_NAMESPACE}."
            ));
        }
    }
    for catalog in &inventory.catalogs {
        if let Some(served) = addressed_catalog(catalog, inventory) {
            warnings.push(format!(
                "{} calls the pod that OLM ran for {}, which is therefore kept. Give it spec.image \
                 instead, and run this again.",
                catalog.id(),
                served.id()
            ));
        }
    }
    warnings
}
