//! Looks at the pods of a Deployment that is slow to become available. Pods are not watched, so
//! this polls, and only then.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::Value;

use super::writer::Writer;
use crate::api::{ObjectId, Reason, Time};
use crate::json::{Json, typed};
use crate::lifecycle::pods::{csv_of, trouble};
use crate::lifecycle::{Flow, Listing, Operation, Snapshot};

const FIRST_LOOK: Duration = Duration::from_secs(5);
const SLOWEST_LOOK: Duration = Duration::from_secs(30);
const SHORTEST_POD_LIFE: Duration = Duration::from_secs(20);
const LONGEST_POD_LIFE: Duration = Duration::from_secs(600);

/// The pods that `deployment` has for `csv`.
pub fn of<'a>(snapshot: &Snapshot<'a>, deployment: &ObjectId, csv: &str) -> Flow<Vec<&'a Value>> {
    let live = snapshot.live(deployment);
    let selector =
        live.and_then(|it| typed::<LabelSelector>("", &it.as_deployment()?.selector.value()).ok());
    let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
        return Ok(Vec::new());
    };
    let (namespace, selector) = (deployment.namespace.clone(), selector.to_string());
    let pods = snapshot.list(Listing::Pods { namespace, selector })?.iter();
    Ok(pods
        .filter(|pod| pod.at("/metadata/deletionTimestamp").is_null() && csv_of(pod) == Some(csv))
        .collect())
}

/// Why the pods of `deployment` are not ready after `waited`, if they say. While `installing`, a
/// pod that keeps exiting is made anew: some credentials are injected only when a pod is created.
pub fn diagnose(
    Writer { draft, csv, author, audience, .. }: &Writer,
    deployment: &ObjectId,
    waited: Duration,
    installing: bool,
) -> Flow<Option<String>> {
    draft.wake_in((waited / 10).clamp(FIRST_LOOK, SLOWEST_LOOK));
    let pods = if waited >= FIRST_LOOK { of(draft, deployment, csv.name())? } else { Vec::new() };
    let Some((pod, (cause, exits))) = pods.into_iter().find_map(|pod| Some((pod, trouble(pod)?)))
    else {
        return Ok(None);
    };
    let age = |time: Option<Time>| time.map(|time| draft.age(&time)).unwrap_or_default();
    let born = age(typed("", pod.at("/metadata/creationTimestamp")).ok());
    // Each pod gets as long as all before it together, which is a backoff that needs no memory.
    let earlier = age(csv.creation_timestamp()).saturating_sub(born);
    if installing && exits && born > earlier.clamp(SHORTEST_POD_LIFE, LONGEST_POD_LIFE) {
        let (id, uid) = (ObjectId::of(pod), Some(pod.text("/metadata/uid").into()));
        let news = format!("{id} never became ready and is made anew: {cause}.");
        let news = [Reason::PodRecreated.because(news)];
        let delete = Operation::Delete { uid }.on(id).announcing(audience.clone(), news);
        draft.write_for(Some(author), [delete])?;
    }
    Ok(Some(cause))
}
