//! Looks at the pods of a Deployment that is slow to become available. Pods are not watched, so
//! this polls, and only then.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::Value;

use super::writer::Writer;
use crate::api::{ObjectId, Reason, Time, kind};
use crate::json::{Json, typed};
use crate::lifecycle::pods::{csv_of, trouble};
use crate::lifecycle::{Flow, Listing, Operation, Record, Snapshot};

const FIRST_LOOK: Duration = Duration::from_secs(5);
const SLOWEST_LOOK: Duration = Duration::from_secs(30);
const SHORTEST_POD_LIFE: Duration = Duration::from_secs(20);
const LONGEST_POD_LIFE: Duration = Duration::from_secs(600);

/// The pods of `workload`, or the pod that it is.
pub fn all<'a>(snapshot: &Snapshot<'a>, workload: &ObjectId) -> Flow<Vec<&'a Value>> {
    if workload.is(kind::POD) {
        return Ok(Vec::from_iter(snapshot.object(workload)?.map(|pod| &**pod)));
    }
    let live = snapshot.live(workload);
    let selector =
        live.and_then(|it| typed::<LabelSelector>("", &it.as_workload()?.selector.value()).ok());
    let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
        return Ok(Vec::new());
    };
    let (namespace, selector) = (workload.namespace.clone(), selector.to_string());
    let pods = snapshot.list(Listing::Pods { namespace, selector })?.iter();
    Ok(pods.filter(|pod| pod.at("/metadata/deletionTimestamp").is_null()).collect())
}

/// The pods that `workload` has for `csv`. A chart's have no mark, and are those made since it set out.
pub fn of<'a>(
    snapshot: &Snapshot<'a>,
    workload: &ObjectId,
    (install, csv): (Option<&Record>, &str),
) -> Flow<Vec<&'a Value>> {
    let mut pods = all(snapshot, workload)?;
    match install.filter(|install| install.active().is_some_and(|it| it.is_chart())) {
        Some(install) => {
            let mut start = install.target.as_ref().map(|target| target.revision.since.clone());
            let youngest = pods.iter().filter_map(|pod| born(pod)).max();
            // An earlier attempt, or a version with the same template, has made them already.
            if youngest < start && has_up_to_date_pods(snapshot, workload)? {
                start = youngest;
            }
            pods.retain(|pod| born(pod) >= start);
        }
        None => pods.retain(|pod| csv_of(pod) == Some(csv)),
    }
    Ok(pods)
}

fn has_up_to_date_pods(snapshot: &Snapshot, workload: &ObjectId) -> Flow<bool> {
    Ok(snapshot.object(workload)?.is_some_and(|it| {
        let counts =
            ["updatedReplicas", "updatedNumberScheduled"].map(|count| &it["status"][count]);
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && counts.iter().any(|count| count.as_u64() > Some(0))
    }))
}

fn born(pod: &Value) -> Option<Time> {
    typed("", pod.at("/metadata/creationTimestamp")).ok()
}

/// A StatefulSet replaces no pod that is not ready, so one that a bad version has left would stay.
fn release_stuck(Writer { draft, author, .. }: &Writer, workload: &ObjectId) -> Flow<()> {
    let wanted = draft.live(workload).and_then(|it| it.as_workload()?.pod_revision.as_ref());
    let Some(wanted) = wanted.filter(|_| workload.namespace == author.namespace) else {
        return Ok(());
    };
    let is_stuck = |pod: &&Value| {
        pod["metadata"]["labels"]["controller-revision-hash"] != *wanted && trouble(pod).is_some()
    };
    let deletes = all(draft, workload)?.into_iter().filter(is_stuck).map(|pod| {
        Operation::Delete { uid: Some(pod.text("/metadata/uid").into()) }.on(ObjectId::of(pod))
    });
    draft.write_for(Some(author), deletes).map(drop)
}

/// Why the pods of `deployment` are not ready after `waited`, if they say. While `installing`, a
/// pod that keeps exiting is made anew: some credentials are injected only when a pod is created.
pub fn diagnose(
    writer @ Writer { draft, csv, author, audience, .. }: &Writer,
    deployment: &ObjectId,
    waited: Duration,
    installing: bool,
) -> Flow<Option<String>> {
    draft.wake_in((waited / 10).clamp(FIRST_LOOK, SLOWEST_LOOK));
    if waited < FIRST_LOOK {
        return Ok(None);
    }
    release_stuck(writer, deployment)?;
    let pods = of(draft, deployment, (author.install.map(|it| &it.record), csv.name()))?;
    let Some((pod, (cause, exits))) = pods.into_iter().find_map(|pod| Some((pod, trouble(pod)?)))
    else {
        return Ok(None);
    };
    let age = |time: Option<Time>| time.map(|time| draft.age(&time)).unwrap_or_default();
    let born = age(self::born(pod));
    // Each pod gets as long as all before it together, which is a backoff that needs no memory.
    let earlier = age(csv.creation_timestamp()).saturating_sub(born);
    let is_replaced = deployment.is(kind::DEPLOYMENT) && deployment.namespace == author.namespace;
    if installing
        && is_replaced
        && exits
        && born > earlier.clamp(SHORTEST_POD_LIFE, LONGEST_POD_LIFE)
    {
        let (id, uid) = (ObjectId::of(pod), Some(pod.text("/metadata/uid").into()));
        let news = format!("{id} never became ready and is made anew: {cause}.");
        let news = [Reason::PodRecreated.because(news)];
        let delete = Operation::Delete { uid }.on(id).announcing(audience.clone(), news);
        draft.write_for(Some(author), [delete])?;
    }
    Ok(Some(cause))
}
