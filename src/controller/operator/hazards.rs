//! Looks in the cluster for the harm that a move could do.

use futures::future::join_all;
use serde_json::Value;

use super::choose::neighbours;
use super::propose::Move;
use super::{Pass, crds};
use crate::api::{Hazard, labels};
use crate::catalog::{Entry, Requirement};
use crate::cluster::Result;
use crate::compare::crd::Risk;
use crate::controller::{Context, csv};
use crate::json::Json;
use crate::plan::hazards::{Harms, Towards};
use crate::plan::{claims, needs};
use crate::render::{Object, ObjectId, Part, Scope, crd, kind};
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
    let mut hazards: Vec<_> = foreign
        .iter()
        .map(|(id, manager)| towards.foreign_object(id, manager))
        .collect();
    // A rollback leaves a CRD as it is if the old one would do harm.
    for definition in one
        .rendered
        .objects
        .iter()
        .filter(|object| object.part == Part::Crd && !one.rollback)
        .collect::<Vec<_>>()
    {
        let yields = one
            .revision
            .claims
            .iter()
            .any(|claim| claim.yields && claim.object == definition.id);
        let is_written = context.managed.peek(&definition.id).is_some_and(|live| {
            !yields && !claims::is_newer(live.source.as_deref(), &one.revision)
        });
        if is_written && let Some(live) = context.api.get(&definition.id).await? {
            hazards.extend(of_crd(context, towards, &live, &definition.body).await?);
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

async fn unmet(context: &Context, objects: &[Object]) -> Result<Vec<needs::Unmet>> {
    let deployments: Vec<&Object> = objects
        .iter()
        .filter(|object| object.part == Part::Deployment)
        .collect();
    let available = csv::available_sources(context, &deployments, objects).await?;
    Ok(deployments
        .iter()
        .flat_map(|deployment| needs::unmet(deployment, &available))
        .collect())
}

async fn of_crd(
    context: &Context,
    towards: Towards<'_>,
    live: &Value,
    new: &Value,
) -> Result<Vec<Hazard>> {
    let (name, stored) = (live.text("/metadata/name"), crd::storage_version(live));
    let mut hazards = towards.stored_objects(name, &scan(context, live, new).await?);
    hazards.extend(towards.changed_scope(name, live, new));
    if let Some(collection) =
        crds::served_objects_of(live).filter(|_| !crd::has_version(new, stored))
        && !context.api.page(&collection, "", None).await?.0.is_empty()
    {
        hazards.push(towards.dropped_version(name, stored, crd::storage_version(new)));
    }
    Ok(hazards)
}

/// Checks every stored object of `live` against `new`, a page at a time.
pub async fn scan(context: &Context, live: &Value, new: &Value) -> Result<Harms> {
    let mut harms = Harms::default();
    let Some(risk) = Risk::between(live, new) else {
        return Ok(harms);
    };
    for version in risk.versions() {
        let mut check = |object: Value| harms.add(&object, &risk.check(version, &object));
        context
            .api
            .each(&crds::objects_of(live, version), "", &mut check)
            .await?;
    }
    Ok(harms)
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

/// The objects of `one` that exist and are neither Keelson's nor OLM's, or belong to a CSV that no
/// install accounts for.
pub async fn foreign_objects(context: &Context, one: &Move) -> Result<Vec<Foreign>> {
    let installs = context.ledger.peek_all();
    let check = async |id: &ObjectId| -> Result<Option<Foreign>> {
        let Some(live) = context
            .managed
            .store(id)
            .await?
            .peek(&id.namespace, &id.name)
        else {
            return found(context, id).await;
        };
        if !live.is_managed() {
            return found(context, id).await;
        }
        let owner = csv::owner_of(context, &live)
            .map(|owner| (crate::plan::outline::package_of(&owner), owner.id()));
        let stranger = owner.filter(|(package, owner)| {
            let is_kin = owner.namespace == one.key().namespace
                && (owner.name == one.revision.csv()
                    || package.as_ref() == Some(&one.key().package));
            !is_kin
                && !installs.iter().any(|install| {
                    install.key.namespace == owner.namespace && install.has_csv(&owner.name)
                })
        });
        Ok(stranger.map(|(_, owner)| (id.clone(), owner.to_string())))
    };
    // Admins make an operator's account beforehand to give it a cloud role; generated names are unique.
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
    Ok(foreign)
}

async fn found(context: &Context, id: &ObjectId) -> Result<Option<Foreign>> {
    let Some(object) = context.api.get_metadata(id).await? else {
        return Ok(None);
    };
    let (marks, notes) = (
        object.at("/metadata/labels"),
        object.at("/metadata/annotations"),
    );
    // Older releases of OLM left only their owner or operator label.
    let by_olm = marks.as_object().is_some_and(|marks| {
        marks.keys().any(|key| {
            key == labels::MANAGED
                || key == labels::OWNER
                || key.starts_with(labels::OPERATOR_PREFIX)
        })
    });
    if by_olm {
        return Ok(None);
    }
    let mut writers = object
        .items("/metadata/managedFields")
        .iter()
        .filter(|entry| entry.get("subresource").is_none());
    let writer = writers.next().map_or("another tool".into(), |entry| {
        format!("field manager {}", entry.text("/manager"))
    });
    let Some(release) = notes["meta.helm.sh/release-name"].as_str() else {
        return Ok(Some((id.clone(), writer)));
    };
    let namespace = notes["meta.helm.sh/release-namespace"].text("");
    let deployments = context
        .api
        .list_metadata(
            &kind::DEPLOYMENT.id(namespace, ""),
            "app.kubernetes.io/managed-by=Helm",
        )
        .await?;
    let running = deployments.iter().find(|deployment| {
        deployment.at("/metadata/annotations")["meta.helm.sh/release-name"] == release
    });
    let running = running.map(|deployment| {
        format!(
            ", whose Deployment {} still runs",
            deployment.text("/metadata/name")
        )
    });
    Ok(Some((
        id.clone(),
        format!(
            "Helm release {namespace}/{release}{}",
            running.unwrap_or_default()
        ),
    )))
}
