//! Objects that a move would write and that another tool manages.

use std::collections::BTreeSet;

use serde_json::Value;

use super::proposal::Move;
use crate::api::{ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::{Flow, Key, Listing, Snapshot, gather, outline};
use crate::render::{Object, Part};

/// An object that is in the way, and who manages it.
pub type Foreign = (ObjectId, String);

/// The objects of a move that exist and are neither Keelson's nor OLM's, or belong to a CSV that no
/// install accounts for.
pub fn objects(snapshot: &Snapshot, moving: &Move) -> Flow<Vec<Foreign>> {
    let found = gather(moving.rendered.objects.iter().map(|object| {
        let manager = match object.part {
            // An account is only borrowed, and generated names are unique.
            Part::Account => contradicting(snapshot, object)?,
            Part::Grant | Part::Condition => None,
            Part::Serving if object.id.namespace != moving.key().namespace => None,
            _ if object.id.is_webhook() => None,
            _ => manager(snapshot, moving, &object.id)?,
        };
        Ok(manager.map(|manager| (object.id.clone(), manager)))
    }))?;
    let mut foreign = Vec::from_iter(found.into_iter().flatten());
    for (_, manager) in foreign.iter_mut().filter(|(id, _)| id.is(kind::CRD)) {
        let twin = running_twin(snapshot, moving)?;
        manager.extend(twin.map(|twin| format!(", and Helm's {twin} still runs this operator")));
    }
    Ok(foreign)
}

fn manager(snapshot: &Snapshot, moving: &Move, id: &ObjectId) -> Flow<Option<String>> {
    snapshot.watch_kind(id)?;
    let Some(live) = snapshot.live(id).filter(|live| live.is_managed()) else {
        return Ok(by_another_tool(snapshot, id)?.map(manager_of));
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
    Ok((!found.is_null() && !labels::mark_an_install(&found["labels"])).then_some(found))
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
        (Some((namespace, release)), _) => format!("Helm release {namespace}/{release}"),
        (None, Some(entry)) => format!("field manager {}", entry.text("/manager")),
        (None, None) => "another tool".into(),
    }
}

/// A Deployment from a Helm chart that runs the same program. Helm does not mark the CRDs in a
/// chart's `crds/` folder, so only the image leads from them to their release.
fn running_twin(snapshot: &Snapshot, moving: &Move) -> Flow<Option<ObjectId>> {
    let ours =
        BTreeSet::from_iter(moving.objects_of(Part::Deployment).flat_map(|it| programs(&it.body)));
    let twin = snapshot.list(Listing::HelmDeployments)?.iter().find(|deployment| {
        let theirs = BTreeSet::from_iter(programs(deployment));
        // One shared image may be no more than a common sidecar.
        !theirs.is_empty() && (theirs.is_subset(&ours) || ours.is_subset(&theirs))
    });
    Ok(twin.map(ObjectId::of))
}

/// The names of a Deployment's images, without registry, path, tag or digest.
fn programs(deployment: &Value) -> impl Iterator<Item = &str> {
    let containers = deployment.items("/spec/template/spec/containers").iter();
    containers.filter_map(|it| it.text("/image").rsplit('/').next()?.split([':', '@']).next())
}
