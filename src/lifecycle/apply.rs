//! Applies what differs from the cluster, so that at rest nothing is written.

use std::sync::Arc;

use serde_json::json;

use crate::api::{ObjectId, Reason, Reference, kind, labels};
use crate::lifecycle::fields::Predecessor;
use crate::lifecycle::guard::{Author, Veto};
use crate::lifecycle::{
    Address, Draft, Flow, Live, Marked, Marks, Operation, Topic, Upkeep, Write, edits, fields,
    fingerprint, gather,
};
use crate::render::{Object, Part};

pub fn marked(draft: &Draft, object: Arc<Object>, marks: Marks) -> Marked {
    let digest = match object.part {
        // There may be one for each of thousands of namespaces.
        Part::Copy => marks.digest_with(&object),
        _ => {
            let inputs = (Address::of(&object), marks.clone());
            draft.memo.get(&object.id, inputs, |(_, marks)| marks.digest_with(&object))
        }
    };
    Marked { object, marks, digest: Some(digest) }
}

/// Whether the cluster has the object just as given.
pub fn is_in_order(draft: &Draft, Marked { object, marks, digest }: &Marked) -> bool {
    let live = draft.live(&object.id).filter(|it| it.label(labels::APPLIED) == digest.as_deref());
    let (Some(live), Some(digest)) = (live, digest) else {
        return false;
    };
    let mut memory = draft.memory();
    let (topic, state) =
        (Topic::object(&object.id), (fingerprint(digest), live.fields_fingerprint));
    // This also covers the few objects whose owned fields never cover all that was applied.
    if memory.objects.get(&topic).is_some_and(|known| (known.digest, known.fields) == state) {
        return true;
    }
    let owned = live.fields.as_deref().and_then(|owned| serde_json::from_str(owned).ok());
    let is_in_order = owned.is_some_and(|it| fields::all_owned(&it, &marks.put_on(object).body));
    if is_in_order {
        let upkeep = memory.objects.entry(topic).or_default();
        (upkeep.digest, upkeep.fields) = state;
    }
    is_in_order
}

/// Stops expecting `id` to exist, so that its next writing is not taken for a repair.
pub fn release(draft: &Draft, id: &ObjectId) {
    draft.memory().objects.remove(&Topic::object(id));
}

/// Something only if writing the object with that `digest` would be a repair.
pub fn upkeep(draft: &Draft, id: &ObjectId, digest: Option<&String>) -> Option<Upkeep> {
    let upkeep = draft.memory().objects.get(&Topic::object(id)).copied();
    upkeep.filter(|it| Some(it.digest) == digest.map(fingerprint))
}

pub struct Unwritten {
    /// The objects whose repair has to wait, each with what was done to it.
    pub contested: Vec<(ObjectId, String)>,
    pub veto: Option<Veto>,
}

/// Writes in order of dependence, and what does not depend on each other at once. Repairs are
/// announced to `audience`.
pub fn ensure(
    draft: &Draft,
    author: Option<&Author>,
    objects: Vec<Marked>,
    audience: Option<&Reference>,
) -> Flow<Unwritten> {
    let (mut writes, mut contested) = (Vec::new(), Vec::new());
    let differing = objects.into_iter().filter(|marked| !is_in_order(draft, marked));
    let due = gather(differing.map(|marked| {
        let spared =
            author.map(|it| edits::spare(draft, &marked.object, it.overwrites())).transpose()?;
        let spared = spared.flatten().map(|it| Marked { object: it.into(), ..marked.clone() });
        Ok(spared.is_none_or(|spared| !is_in_order(draft, &spared)).then_some(marked))
    }))?;
    for marked in due.into_iter().flatten() {
        let (id, stage) = (marked.object.id.clone(), stage(&marked.object));
        let live = draft.live(&id);
        let how = match live.map(|live| &live.other_writer) {
            None => "deleted".into(),
            Some(None) => "changed".into(),
            Some(Some(manager)) => format!("changed by field manager {manager}"),
        };
        let upkeep = upkeep(draft, &id, marked.digest.as_ref());
        let delay = upkeep.map(|upkeep| upkeep.delay(draft.clock.elapsed)).unwrap_or_default();
        if !delay.is_zero() {
            draft.wake_in(delay);
            contested.push((id, how));
            continue;
        }
        if live.is_some_and(|live| live.written_by_olm) {
            writes.push(Operation::TakeOver(Predecessor::Olm).on(id.clone()));
        }
        if let Some(live) = live.filter(|_| author.is_some()) {
            writes.extend(preparation(live, &marked));
        }
        let news = Reason::DriftRepaired.because(format!("Restored {id}, which had been {how}."));
        // What has run once runs again only as a new object.
        let anew =
            (marked.object.part == Part::Hook && id.is_run() && !has_same_run(live, &marked))
                || live.is_some_and(|live| gives_up_address(live, &marked));
        let write =
            Operation::Apply { marked, is_repair: upkeep.is_some(), anew }.on(id).in_stage(stage);
        writes.push(match audience.filter(|_| upkeep.is_some()) {
            Some(audience) => write.announcing(audience.clone(), [news]),
            None => write,
        });
    }
    writes.sort_by_key(|write| write.stage);
    draft.write_for(author, writes).map(|veto| Unwritten { contested, veto })
}

/// What has to come before `marked` is applied over `live`, for the object to end as a new one would.
fn preparation(live: &Live, Marked { object, digest, .. }: &Marked) -> Option<Write> {
    let (id, metadata) = (object.id.clone(), &object.body["metadata"]);
    // The tool that made a CRD would take its objects along when it is uninstalled.
    if object.part == Part::Crd {
        let is_foreign = !labels::mark_an_install(&live.labels.iter().collect())
            || (live.is_in_a_helm_release
                && metadata["annotations"][labels::HELM_RELEASE].is_null());
        let marks = json!({"metadata": {"labels": {labels::TAKEN_OVER: "true", labels::PROTECTED: "true"}}});
        return (is_foreign && live.label(labels::TAKEN_OVER).is_none())
            .then(|| Operation::Patch(marks).on(id));
    }
    // What an admission webhook has filled in might not come out the same again.
    let is_redone = !id.holds_data() && !id.is(kind::POD);
    live.label(labels::APPLIED)
        .filter(|_| is_redone)
        .filter(|applied| Some(*applied) != digest.as_deref())?;
    let has_new_spec = match object.part {
        // Pods that were adopted must not restart.
        Part::Deployment => {
            live.label(labels::DEPLOYMENT_HASH)
                != metadata["labels"][labels::DEPLOYMENT_HASH].as_str()
                && metadata["annotations"][labels::SOURCE].is_null()
        }
        Part::Shipped => object.body["spec"].is_object(),
        _ => false,
    };
    has_new_spec.then(|| Operation::ClaimDefaults.on(id))
}

fn has_same_run(live: Option<&Arc<Live>>, Marked { object, .. }: &Marked) -> bool {
    let wanted = object.body["metadata"]["labels"][labels::HOOK_RUN].as_str();
    live.is_some_and(|live| live.label(labels::HOOK_RUN) == wanted)
}

/// The API server keeps the address of a Service that no longer asks for it, `None` too.
fn gives_up_address(live: &Live, Marked { object, digest, .. }: &Marked) -> bool {
    object.id.is(kind::SERVICE)
        && object.body["spec"]["clusterIP"].is_null()
        && live.label(labels::APPLIED).is_some_and(|applied| Some(applied) != digest.as_deref())
        && live.fields.as_ref().is_some_and(|it| it.contains(r#""f:clusterIP""#))
}

fn stage(object: &Object) -> Part {
    match object.part {
        Part::Certificate | Part::Deployment | Part::Copy | Part::Endpoint => object.part,
        // The API server checks a tenant's binding against its role.
        _ if object.body.get("roleRef").is_some() => Part::Endpoint,
        _ => Part::Crd,
    }
}
