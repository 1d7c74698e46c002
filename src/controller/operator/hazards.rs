//! Looks in the cluster for the harm that a move could do.

use serde_json::Value;

use super::choose::neighbours;
use super::propose::Move;
use super::{Pass, crds};
use crate::api::Hazard;
use crate::catalog::{Entry, Requirement};
use crate::cluster::Result;
use crate::controller::{Context, csv};
use crate::json::Json;
use crate::plan::hazards::Towards;
use crate::plan::{claims, needs};
use crate::render::{Object, ObjectId, Part, Scope, crd};
use crate::version::Range;

/// An object that is in the way, and who manages it.
pub type Foreign = (ObjectId, String);

pub async fn of(
    pass: &Pass<'_>,
    one: &Move,
    scope: &Scope,
    before: &[Object],
    foreign: &[Foreign],
) -> Result<Vec<Hazard>> {
    let (context, towards) = (pass.context, Towards(one.revision.version()));
    let mut hazards: Vec<_> =
        foreign.iter().map(|(id, manager)| towards.foreign_object(id, manager)).collect();
    // A rollback leaves a CRD as it is if the old one would do harm.
    for object in &one.rendered.objects {
        if object.part == Part::Crd
            && !one.rollback
            && let Some(live) = overwritten(context, one, object).await?
        {
            hazards.extend(of_crd(context, towards, &live, &object.body).await?);
        }
    }
    hazards.extend(in_use(pass, one, scope));
    // A first install disturbs nothing by waiting for its config.
    if one.from().is_some() {
        let known = unmet(context, before).await?;
        let new = unmet(context, &one.rendered.objects)
            .await?
            .into_iter()
            .filter(|unmet| known.iter().all(|old| old.what != unmet.what));
        hazards.extend(new.map(|unmet| towards.missing_config(unmet)));
    }
    hazards.sort_by(|a, b| a.id.cmp(&b.id));
    hazards.dedup_by(|a, b| a.id == b.id);
    Ok(hazards)
}

/// The CRD in the cluster that `definition` would be written over, if any.
pub async fn overwritten(
    context: &Context,
    one: &Move,
    definition: &Object,
) -> Result<Option<Value>> {
    let mut claims = one.revision.claims.iter();
    let yields = claims.any(|claim| claim.yields && claim.object == definition.id);
    match context.managed.peek(&definition.id) {
        Some(live)
            if !yields
                && (one.rollback || !claims::is_newer(live.source.as_deref(), &one.revision)) =>
        {
            context.api.get(&definition.id).await
        }
        _ => Ok(None),
    }
}

async fn unmet(context: &Context, objects: &[Object]) -> Result<Vec<needs::Unmet>> {
    let deployments: Vec<&Object> =
        objects.iter().filter(|object| object.part == Part::Deployment).collect();
    let sources = objects.iter().filter(|object| object.part != Part::Crd);
    let coming = Vec::from_iter(sources.chain(context.supposed()).cloned());
    let available = csv::available_sources(context, &deployments, &coming).await?;
    Ok(deployments.iter().flat_map(|deployment| needs::unmet(deployment, &available)).collect())
}

async fn of_crd(
    context: &Context,
    towards: Towards<'_>,
    live: &Value,
    new: &Value,
) -> Result<Vec<Hazard>> {
    let (name, stored) = (live.text("/metadata/name"), crd::storage_version(live));
    let mut hazards = towards.stored_objects(name, &crds::scan(context, live, new).await?);
    hazards.extend(towards.changed_scope(name, live, new));
    if !crd::has_version(new, stored) && crds::has_objects(context, live).await? {
        hazards.push(towards.dropped_version(name, stored, crd::storage_version(new)));
    }
    Ok(hazards)
}

/// What other operators require and would lose. The resolver keeps to what catalogs say; this also
/// covers versions that a CRD lists but stops serving, and rollbacks.
fn in_use(pass: &Pass, one: &Move, scope: &Scope) -> Vec<Hazard> {
    let Some(from) = one.from() else {
        return Vec::new();
    };
    let (old, new) = (Entry::of(&from.outline), Entry::of(&one.revision.outline));
    let is_unserved = |api: &crate::property::Gvk| {
        let mut definitions = one.rendered.objects.iter().map(|object| &object.body);
        let definition = definitions.find(|crd| {
            crd.text("/spec/group") == api.group && crd.text("/spec/names/kind") == api.kind
        });
        definition.is_some_and(|crd| {
            !crd.items("/spec/versions")
                .iter()
                .any(|v| v["name"] == api.version && v["served"] == true)
        })
    };
    let lost = |requirement: &Requirement| match requirement {
        Requirement::Api(api) => (old.owns.contains(api) || old.ships.contains(api))
            .then_some(api)
            .filter(|api| is_unserved(api))
            .map(ToString::to_string),
        Requirement::Package { name, range } if one.rollback && *name == *new.package => {
            let broken = Range::parse_olm(range)
                .is_ok_and(|range| range.matches(&old.version) && !range.matches(&new.version));
            broken.then(|| name.to_string())
        }
        _ => None,
    };
    let others = neighbours(pass, scope);
    let others = others.iter().filter(|other| other.key != *one.key());
    let hazards = others.flat_map(|other| {
        let user = format!("{} in {}", other.entry.name, other.key.namespace);
        other
            .entry
            .requires
            .iter()
            .filter_map(&lost)
            .map(move |what| Towards(one.revision.version()).in_use(&what, &user))
    });
    hazards.collect()
}
