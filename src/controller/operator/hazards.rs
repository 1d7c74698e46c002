//! Looks in the cluster for the harm that a move could do.

use serde_json::Value;

use super::choose::neighbours;
use super::propose::Move;
use super::{Pass, crds, custom_resources, missing};
use crate::api::{Hazard, ObjectId, Result, kind};
use crate::compare;
use crate::compare::changes::Kept;
use crate::content::catalog::{Entry, Requirement};
use crate::content::version::Range;
use crate::controller::{Context, Problem};
use crate::json::Json;
use crate::lifecycle::claims;
use crate::lifecycle::hazards::Towards;
use crate::render::{Object, Part, Scope, crd};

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
    if let Some(from) = one.from() {
        let new = missing::newly_unmet(context, from, before, &one.rendered.objects).await?;
        hazards.extend(new.into_iter().map(|unmet| towards.missing_config(unmet)));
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
    match context.managed.peek(&definition.id) {
        Some(live)
            if !yields(one, definition)
                && (one.rollback || !claims::is_newer(live.source.as_deref(), &one.revision)) =>
        {
            context.api.get(&definition.id).await
        }
        _ => Ok(None),
    }
}

/// The CRDs of `one` that would stay as the cluster has them.
pub async fn kept_crds(context: &Context, one: &Move, before: &[Object]) -> Result<Vec<Kept>> {
    let mut kept = Vec::new();
    for definition in one.rendered.objects.iter().filter(|object| object.part == Part::Crd) {
        let Some(live) = context.managed.peek(&definition.id) else {
            continue;
        };
        let source = live.source.as_deref();
        let why = if yields(one, definition) {
            Some("another package's copy includes this one".into())
        } else if !one.rollback && claims::is_newer(source, &one.revision) {
            source.map(|source| format!("the cluster has a newer one, from {source}"))
        } else if !one.rollback && before.iter().any(|old| old.id == definition.id) {
            None
        } else if let Some(live) = context.api.get(&definition.id).await? {
            let is_alike = || compare::crd::changes(&live, &definition.body).is_empty();
            match one.rollback {
                true => crds::harm_of_going_back(context, &live, definition).await?,
                false => is_alike().then(|| "the cluster has it already".into()),
            }
        } else {
            None
        };
        kept.extend(why.map(|why| Kept { id: definition.id.clone(), why }));
    }
    Ok(kept)
}

/// Why `one` could never run: a newer CRD stays, and has dropped a version that it owns.
pub fn outgrown(context: &Context, one: &Move) -> Option<Problem> {
    one.csv.spec.crds.owned.iter().filter(|_| !one.rollback).find_map(|api| {
        let live = context.managed.get(&kind::CRD.id("", &api.name))?;
        let (crd, source) = (live.as_crd()?, live.source.as_deref()?);
        let is_listed = crd.served.iter().chain(&crd.unserved).any(|it| *it == api.version);
        let message = format!(
            "CRD {} is from the newer {source} and lacks version {}, which {} owns. Install a \
             newer version, or delete that CRD if nothing uses it or its objects.",
            api.name,
            api.version,
            one.revision.csv()
        );
        (!is_listed && claims::is_newer(Some(source), &one.revision))
            .then(|| Problem::new("NewerCrd", message))
    })
}

fn yields(one: &Move, definition: &Object) -> bool {
    one.revision.claims.iter().any(|claim| claim.yields && claim.object == definition.id)
}

async fn of_crd(
    context: &Context,
    towards: Towards<'_>,
    live: &Value,
    new: &Value,
) -> Result<Vec<Hazard>> {
    let (name, stored) = (live.text("/metadata/name"), crd::storage_version(live));
    let mut hazards =
        towards.stored_objects(name, &custom_resources::scan(context, live, new).await?);
    hazards.extend(towards.changed_scope(name, live, new));
    if !crd::has_version(new, stored) && custom_resources::has_objects(context, live).await? {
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
    let is_unserved = |api: &crate::content::property::Gvk| {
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
