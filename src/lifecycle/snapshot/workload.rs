//! How a Deployment, StatefulSet, DaemonSet, Job or lone pod stands.

use super::summary::{Summary, condition, holds};
use crate::api::{ObjectId, kind};
use crate::json::{Compact, Json};

/// One wording for every stage of a rollout, since each change is three writes of status.
const ROLLING_OUT: &str = "too few of its pods are up to date and ready";

#[derive(Debug, PartialEq)]
pub struct WorkloadState {
    /// What is still awaited, if the latest spec is not yet fully available, or has not run to its end.
    pub pending: Option<String>,
    /// Whether it has ended in failure, which only what runs once can.
    pub has_failed: bool,
    /// Whether it is available with only pods of the latest spec, even if some are missing.
    pub is_steady: bool,
    pub selector: Compact,
    pub wants_pods: bool,
    /// Whether a pod is available, of whichever version.
    pub has_pod: bool,
    /// What the up-to-date pods of a StatefulSet are labelled with, if it replaces all others.
    pub pod_revision: Option<String>,
}

impl WorkloadState {
    pub(super) fn of(collection: &ObjectId, Summary { metadata, spec, status }: &Summary) -> Self {
        let count = |field: &str| status[field].as_i64().unwrap_or_default();
        let is_seen = count("observedGeneration") >= metadata.generation.unwrap_or(0);
        let wanted = spec.replicas.as_i64().unwrap_or(1);
        let is_by_hand = spec.update_strategy["type"] == "OnDelete";
        let unless = |is_done: bool| (!(is_seen && is_done)).then(|| ROLLING_OUT.into());
        let base = Self {
            pending: None,
            has_failed: false,
            is_steady: false,
            selector: Compact::of(&spec.selector),
            wants_pods: wanted > 0,
            has_pod: count("availableReplicas") > 0,
            pod_revision: None,
        };
        match collection {
            id if id.is_run() => {
                let failure = condition(status, "Failed").filter(|it| it["status"] == "True");
                let has_failed = failure.is_some() || status["phase"] == "Failed";
                let pending = match failure.unwrap_or(status).text("/message") {
                    _ if holds(status, "Complete") || status["phase"] == "Succeeded" => None,
                    _ if !has_failed => Some("it has not ended".into()),
                    "" => Some("it has failed".into()),
                    why => Some(format!("it has failed ({why})")),
                };
                let has_pod = count("ready") > 0 || status["phase"] == "Running";
                Self { pending, has_failed, has_pod, ..base }
            }
            id if id.is(kind::DAEMON_SET) => {
                let (nodes, available) =
                    (count("desiredNumberScheduled"), count("numberAvailable"));
                let is_updated = is_by_hand || count("updatedNumberScheduled") >= nodes;
                // One node may be down.
                let is_serving = available >= (nodes - 1).max(nodes.min(1));
                let (pending, has_pod) =
                    (unless(is_updated && is_serving), available >= nodes.min(1));
                Self { pending, is_steady: is_seen && is_updated && has_pod, has_pod, ..base }
            }
            id if id.is(kind::STATEFUL_SET) => {
                let spared = spec.update_strategy.at("/rollingUpdate/partition").as_i64();
                let spared = if is_by_hand { wanted } else { spared.unwrap_or(0) };
                let is_updated = count("updatedReplicas") >= wanted - spared;
                let revision = status["updateRevision"].as_str().filter(|_| is_seen && spared == 0);
                Self {
                    pending: unless(is_updated && count("availableReplicas") >= wanted),
                    is_steady: is_seen && is_updated && base.has_pod,
                    pod_revision: revision.map(Into::into),
                    ..base
                }
            }
            _ => {
                let failure =
                    condition(status, "ReplicaFailure").filter(|it| it["status"] == "True");
                let has_no_old = count("replicas") <= count("updatedReplicas");
                // With no unavailability to spare, Kubernetes calls a lone unready pod available.
                let is_serving = holds(status, "Available") && (base.has_pod || wanted == 0);
                let pending = match failure.filter(|_| is_seen) {
                    Some(failure) => Some(failure.text("/message").into()),
                    None => unless(count("updatedReplicas") >= wanted && has_no_old && is_serving),
                };
                Self { pending, is_steady: is_seen && is_serving && has_no_old, ..base }
            }
        }
    }
}
