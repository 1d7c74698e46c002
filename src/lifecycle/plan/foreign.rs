//! Objects that a move would write and that another tool manages.

use serde_json::Value;

use super::proposal::Move;
use crate::api::{ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::chart::adoption;
use crate::lifecycle::{Flow, Key, Snapshot, View, fields, gather, outline, scope};
use crate::render::chart::data;
use crate::render::{Object, Part};

/// An object that is in the way, and who manages it.
pub type Foreign = (ObjectId, String);

/// The objects of a move that exist and are neither Keelson's nor OLM's, or belong to a CSV that no
/// install accounts for.
pub fn objects(snapshot: &Snapshot, moving: &Move) -> Flow<Vec<Foreign>> {
    among(snapshot, moving, &moving.rendered.objects)
}

pub fn among<'a>(
    snapshot: &Snapshot,
    moving: &Move,
    objects: impl IntoIterator<Item = &'a Object>,
) -> Flow<Vec<Foreign>> {
    let found = gather(objects.into_iter().map(|object| {
        let manager = match object.part {
            _ if !is_served(snapshot, moving, &object.id) => None,
            _ if moving.adopts() && is_adopted(snapshot, moving, &object.id)? => None,
            // An account is only borrowed, and generated names are unique.
            Part::Account => contradicting(snapshot, object)?,
            Part::Grant => None,
            Part::Condition if object.id.is(kind::OPERATOR_CONDITION) => None,
            Part::Serving if object.id.namespace != moving.key().namespace => None,
            Part::Endpoint if object.id.is_webhook() => None,
            _ if is_same_secret(snapshot, object)? => None,
            _ => manager(snapshot, moving, &object.id)?,
        };
        Ok(manager.map(|manager| (object.id.clone(), manager)))
    }))?;
    Ok(found.into_iter().flatten().collect())
}

/// Whether someone has made or restored a chart's Secret by hand, and the chart would change none of
/// its values, as when it looks them up.
fn is_same_secret(snapshot: &Snapshot, object: &Object) -> Flow<bool> {
    let Object { id, body, .. } = object;
    let is_due = object.is_of_chart && id.is(kind::SECRET) && data::is_lasting(body);
    let values = body["data"].as_object().filter(|values| is_due && !values.is_empty());
    let Some(values) = values.filter(|_| snapshot.live(id).is_none()) else { return Ok(false) };
    Ok(snapshot.object(id)?.is_some_and(|live| {
        let metadata = &live["metadata"];
        metadata["annotations"][labels::HELM_RELEASE].is_null()
            && metadata.items("/ownerReferences").is_empty()
            && type_of(live) == type_of(body)
            && values.iter().all(|(key, value)| live["data"][key] == *value)
    }))
}

fn type_of(secret: &Value) -> &str {
    secret["type"].as_str().unwrap_or("Opaque")
}

/// A kind that comes with the move has no objects yet.
pub fn is_served(view: &View, moving: &Move, id: &ObjectId) -> bool {
    moving.definition_of(id).is_none_or(|crd| {
        let live = view.live(&crd.id).and_then(|live| live.as_crd());
        live.is_some_and(|crd| crd.apis().any(|api| api.version == id.group_and_version().1))
    })
}

fn is_adopted(snapshot: &Snapshot, moving: &Move, id: &ObjectId) -> Flow<bool> {
    let namespace = &moving.key().namespace;
    let is_tenant = scope::of(snapshot, namespace)?.service_account.is_some();
    Ok(adoption::includes(&moving.revision, (namespace, is_tenant), id, snapshot.metadata(id)?))
}

/// The tool that manages `id`, if it exists and is neither Keelson's nor OLM's.
pub fn tool(snapshot: &Snapshot, id: &ObjectId) -> Flow<Option<String>> {
    Ok(by_another_tool(snapshot, id)?.map(manager_of))
}

fn manager(snapshot: &Snapshot, moving: &Move, id: &ObjectId) -> Flow<Option<String>> {
    snapshot.watch_kind(id)?;
    let Some(live) = snapshot.live(id).filter(|live| live.is_managed()) else {
        return tool(snapshot, id);
    };
    let Key { namespace, package } = moving.key();
    let stranger = snapshot.owner_of(&live.labels).filter(|owner| {
        let is_kin = owner.home() == namespace
            && (owner.name() == moving.revision.csv()
                || outline::package_of(owner).as_ref() == Some(package));
        !is_kin && !snapshot.is_recorded(owner.home(), owner.name())
    });
    Ok(stranger.map(|owner| owner.id().to_string()))
}

/// The metadata of `id`, if it exists and neither Keelson nor OLM has made it.
fn by_another_tool<'a>(snapshot: &Snapshot<'a>, id: &ObjectId) -> Flow<Option<&'a Value>> {
    let found = snapshot.metadata(id)?;
    // One that Keelson has let go has no labels, but keeps its values when it is taken up again.
    let is_ours = labels::mark_an_install(&found["labels"])
        || (!id.is(kind::CRD) && fields::has_keelsons(found));
    Ok((!found.is_null() && !is_ours).then_some(found))
}

/// The tool that has made `account` with another value for one of its annotations.
fn contradicting(snapshot: &Snapshot, account: &Object) -> Flow<Option<String>> {
    let wanted = account.body.at("/metadata/annotations").as_object();
    let Some(wanted) = wanted.filter(|_| snapshot.live(&account.id).is_none()) else {
        return Ok(None);
    };
    let found = by_another_tool(snapshot, &account.id)?;
    Ok(wanted.iter().find_map(|(key, value)| {
        let theirs = found?["annotations"].get(key).filter(|theirs| *theirs != value)?;
        Some(format!("{}, which has set {key} to {theirs}", manager_of(found?)))
    }))
}

fn manager_of(metadata: &Value) -> String {
    let helm =
        |field: &str| metadata["annotations"][format!("meta.helm.sh/release-{field}")].as_str();
    let writer = metadata.items("/managedFields").iter().find(|it| it.get("subresource").is_none());
    match (helm("namespace").zip(helm("name")), writer) {
        (Some((namespace, release)), _) => {
            format!("Helm release {namespace}/{release} (for its own chart, use `keelson adopt`)")
        }
        (None, Some(entry)) => format!("field manager {}", entry.text("/manager")),
        (None, None) => "another tool".into(),
    }
}
