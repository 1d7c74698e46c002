//! Objects that a move would write and that another tool manages.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::hazards::Foreign;
use super::propose::Move;
use crate::api::{ObjectId, Result, kind, labels};
use crate::controller::{Context, csv};
use crate::json::Json;
use crate::render::{Object, Part};

/// The objects of `one` that exist and are neither Keelson's nor OLM's, or belong to a CSV that no
/// install accounts for.
pub async fn objects(context: &Context, one: &Move) -> Result<Vec<Foreign>> {
    let installs = context.ledger.peek_all();
    let check = async |id: &ObjectId| -> Result<Option<Foreign>> {
        let Some(live) = context.managed.store(id).await?.peek(&id.namespace, &id.name) else {
            return found(context, id).await;
        };
        if !live.is_managed() {
            return found(context, id).await;
        }
        let owner = csv::owner_of(context, &live)
            .map(|owner| (crate::lifecycle::outline::package_of(&owner), owner.id()));
        let stranger = owner.filter(|(package, owner)| {
            let is_kin = owner.namespace == one.key().namespace
                && (owner.name == one.revision.csv()
                    || package.as_ref() == Some(&one.key().package));
            !is_kin
                && !installs
                    .iter()
                    .any(|install| install.accounts_for(&owner.namespace, &owner.name))
        });
        Ok(stranger.map(|(_, owner)| (id.clone(), owner.to_string())))
    };
    // An account is only borrowed, and generated names are unique.
    let named = |object: &&Object| {
        !matches!(object.part, Part::Account | Part::Grant | Part::Condition)
            && !object.id.is_webhook()
    };
    let shares_name = |object: &&Object| {
        object.part == Part::Serving && object.id.namespace != one.key().namespace
    };
    let ids: Vec<&ObjectId> = one
        .rendered
        .objects
        .iter()
        .filter(named)
        .filter(|o| !shares_name(o))
        .map(|object| &object.id)
        .collect();
    let mut foreign = Vec::new();
    for batch in ids.chunks(8) {
        for outcome in join_all(Vec::from_iter(batch.iter().map(|id| check(id)))).await {
            foreign.extend(outcome?);
        }
    }
    for account in one.rendered.objects.iter().filter(|object| object.part == Part::Account) {
        foreign.extend(contradicted(context, account).await?);
    }
    let crds = foreign.iter_mut().filter(|(id, _)| id.is(kind::CRD));
    let crds = Vec::from_iter(crds);
    if !crds.is_empty()
        && let Some(twin) = running_twin(context, one).await?
    {
        for (_, manager) in crds {
            *manager += &format!(", and Helm's {twin} still runs this operator");
        }
    }
    Ok(foreign)
}

/// `account`, if another tool has made it with another value for one of its annotations.
async fn contradicted(context: &Context, account: &Object) -> Result<Option<Foreign>> {
    let wanted = account.body.at("/metadata/annotations").as_object();
    let Some(wanted) = wanted.filter(|_| context.managed.peek(&account.id).is_none()) else {
        return Ok(None);
    };
    let found = context.api.get_metadata(&account.id).await?.unwrap_or_default();
    let differs = |(key, value): (&String, &Value)| {
        let theirs =
            found.at("/metadata/annotations").get(key).filter(|theirs| *theirs != value)?;
        Some(format!("{}, which has set {key} to {theirs}", manager_of(&found)))
    };
    let by_olm = labels::mark_an_install(found.at("/metadata/labels"));
    Ok(wanted.iter().find_map(differs).filter(|_| !by_olm).map(|by| (account.id.clone(), by)))
}

async fn found(context: &Context, id: &ObjectId) -> Result<Option<Foreign>> {
    let Some(object) = context.api.get_metadata(id).await? else {
        return Ok(None);
    };
    let by_olm = labels::mark_an_install(object.at("/metadata/labels"));
    Ok((!by_olm).then(|| (id.clone(), manager_of(&object))))
}

fn manager_of(object: &Value) -> String {
    let helm = |field: &str| {
        object.at("/metadata/annotations")[format!("meta.helm.sh/release-{field}")].as_str()
    };
    let mut writers = object.items("/metadata/managedFields").iter();
    let writer = writers.find(|entry| entry.get("subresource").is_none());
    match (helm("namespace").zip(helm("name")), writer) {
        (Some((namespace, release)), _) => format!("Helm release {namespace}/{release}"),
        (None, Some(entry)) => format!("field manager {}", entry.text("/manager")),
        (None, None) => "another tool".into(),
    }
}

/// A Deployment from a Helm chart that runs the same program. Helm does not mark the CRDs in a
/// chart's `crds/` folder, so only the image leads from them to their release.
async fn running_twin(context: &Context, one: &Move) -> Result<Option<ObjectId>> {
    let objects = one.rendered.objects.iter().filter(|object| object.part == Part::Deployment);
    let ours: BTreeSet<&str> = objects.flat_map(|object| programs(&object.body)).collect();
    let mut twin = None;
    let mut visit = |deployment: Value| {
        let theirs = BTreeSet::from_iter(programs(&deployment));
        // One shared image may be no more than a common sidecar.
        let is_twin = !theirs.is_empty() && (theirs.is_subset(&ours) || ours.is_subset(&theirs));
        if is_twin && deployment.at("/spec/replicas") != 0 {
            twin.get_or_insert_with(|| ObjectId::of(&deployment));
        }
    };
    let (all, by_helm) = (kind::DEPLOYMENT.id("", ""), "app.kubernetes.io/managed-by=Helm");
    context.api.each(&all, by_helm, &mut visit).await?;
    Ok(twin)
}

/// The names of a Deployment's images, without registry, path, tag or digest.
fn programs(deployment: &Value) -> impl Iterator<Item = &str> {
    let containers = deployment.items("/spec/template/spec/containers").iter();
    containers.filter_map(|container| {
        container.text("/image").rsplit('/').next()?.split([':', '@']).next()
    })
}
