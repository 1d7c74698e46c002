//! Looks at the pods of a Deployment that is slow to become available. Pods are not watched, so
//! this polls, and only then.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::Value;

use crate::api::{ObjectId, Result, Severity, Time, kind};
use crate::cluster::pods::{csv_of, trouble};
use crate::controller::age;
use crate::controller::writer::Writer;
use crate::json::{Json, typed};

const FIRST_LOOK: Duration = Duration::from_secs(5);
const SLOWEST_LOOK: Duration = Duration::from_secs(30);
const SHORTEST_POD_LIFE: Duration = Duration::from_secs(20);
const LONGEST_POD_LIFE: Duration = Duration::from_secs(600);

/// Why the pods of `deployment` are not ready after `waited`, if they say. While `installing`, a
/// pod that keeps exiting is made anew: some credentials are injected only when a pod is created.
pub async fn diagnose(
    writer: &Writer<'_>,
    deployment: &ObjectId,
    waited: Duration,
    installing: bool,
) -> Result<Option<String>> {
    let context = writer.context;
    context.tasks.again_in((waited / 10).clamp(FIRST_LOOK, SLOWEST_LOOK));
    let live = context.managed.get(deployment).filter(|_| waited >= FIRST_LOOK);
    let selector = live
        .as_ref()
        .and_then(|live| typed::<LabelSelector>("", &live.as_rollout()?.selector).ok());
    let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
        return Ok(None);
    };
    let (pods, _) = context
        .api
        .page(&kind::POD.id(&deployment.namespace, ""), &selector.to_string(), None)
        .await?;
    let name = writer.csv.name_any();
    let is_ours = |pod: &&Value| {
        pod.at("/metadata/deletionTimestamp").is_null() && csv_of(pod) == Some(&name)
    };
    let Some((pod, (cause, exits))) =
        pods.iter().filter(is_ours).find_map(|pod| Some((pod, trouble(pod)?)))
    else {
        return Ok(None);
    };
    let born = typed::<Time>("", pod.at("/metadata/creationTimestamp"))
        .map(|time| age(&time))
        .unwrap_or_default();
    // Each pod gets as long as all before it together, which is a backoff that needs no memory.
    let earlier = writer
        .csv
        .creation_timestamp()
        .map(|time| age(&time))
        .unwrap_or_default()
        .saturating_sub(born);
    if installing && exits && born > earlier.clamp(SHORTEST_POD_LIFE, LONGEST_POD_LIFE) {
        let id = ObjectId::of(pod);
        context.api.delete(&id, Some(pod.text("/metadata/uid"))).await?;
        let message = format!("{id} never became ready and is made anew: {cause}.");
        context.events.publish(
            writer.audience.clone(),
            Severity::Warning,
            "PodRecreated",
            &message,
        );
    }
    Ok(Some(cause))
}
