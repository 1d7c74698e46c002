//! Looks in the cluster for the harm that a move could do.

use std::sync::Arc;

use serde_json::Value;

use super::foreign::Foreign;
use super::proposal::Move;
use super::{missing, neighbours};
use crate::api::{Hazard, Reason, kind};
use crate::compare;
use crate::compare::changes::Kept;
use crate::content::catalog::{Entry, Requirement};
use crate::content::property::Gvk;
use crate::content::version::Range;
use crate::json::Json;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::install::crds;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Draft, Flow, Snapshot, Topic, claims, gather, sharing};
use crate::render::{Object, Part, crd};

/// With warnings.
pub fn of(
    subject: &Subject,
    moving: &Move,
    before: &[Object],
    foreign: &[Foreign],
) -> Flow<(Vec<Hazard>, Vec<String>)> {
    let of_version = Hazards { version: moving.revision.version() };
    let mut hazards =
        Vec::from_iter(foreign.iter().map(|(id, by)| of_version.foreign_object(id, by)));
    // A rollback leaves a CRD as it is if the old one would do harm.
    let definitions = moving.objects_of(Part::Crd).filter(|_| !moving.rollback);
    let mut warnings = Vec::new();
    for (found, doubts) in gather(definitions.map(|it| of_crd(subject, moving, it)))? {
        hazards.extend(found);
        warnings.extend(doubts);
    }
    // A first install disturbs nothing by waiting for its config.
    if let Some(from) = moving.from() {
        let new = missing::newly_unmet(subject, from, before, &moving.rendered.objects)?;
        hazards.extend(new.into_iter().map(|unmet| of_version.missing_config(unmet)));
    }
    hazards.extend(in_use(subject, moving));
    hazards.sort_by(|a, b| a.id.cmp(&b.id));
    hazards.dedup_by(|a, b| a.id == b.id);
    Ok((hazards, warnings))
}

fn yields(moving: &Move, definition: &Object) -> bool {
    moving.revision.claims.iter().any(|claim| claim.yields && claim.object == definition.id)
}

/// The package and version that the cluster's CRD is from, if that is newer and so stays.
fn newer_source<'a>(snapshot: &Snapshot<'a>, moving: &Move, crd: &str) -> Option<&'a str> {
    let source = snapshot.view.live(&kind::CRD.id("", crd))?.source.as_deref();
    source.filter(|_| !moving.rollback && claims::is_newer(source, &moving.revision))
}

/// The CRD in the cluster that `definition` would be written over, if any.
pub fn overwritten<'a>(
    snapshot: &Snapshot<'a>,
    moving: &Move,
    definition: &Object,
) -> Flow<Option<&'a Arc<Value>>> {
    let id = &definition.id;
    let stays = yields(moving, definition) || newer_source(snapshot, moving, &id.name).is_some();
    if stays || snapshot.live(id).is_none() { Ok(None) } else { snapshot.object(id) }
}

/// The CRDs of a move that would stay as the cluster has them.
pub fn kept_crds(snapshot: &Snapshot, moving: &Move, before: &[Object]) -> Flow<Vec<Kept>> {
    let present = moving.objects_of(Part::Crd).filter(|it| snapshot.live(&it.id).is_some());
    let kept = gather(present.map(|definition| {
        let id = &definition.id;
        let why = if yields(moving, definition) {
            Some("another package's copy includes this one".into())
        } else if let Some(source) = newer_source(snapshot, moving, &id.name) {
            Some(format!("the cluster has a newer one, from {source}"))
        } else if !moving.rollback && before.iter().any(|old| old.id == *id) {
            None
        } else {
            match snapshot.object(id)? {
                Some(live) if moving.rollback => {
                    crds::harm_of_going_back(snapshot, live, definition)?
                }
                Some(live) if compare::crd::changes(live, &definition.body).is_empty() => {
                    Some("the cluster has it already".into())
                }
                _ => None,
            }
        };
        Ok(why.map(|why| Kept { id: id.clone(), why }))
    }))?;
    Ok(kept.into_iter().flatten().collect())
}

/// Waits if the move could never run: a newer CRD stays, and has dropped a version that it owns.
pub fn check_outgrown(draft: &Draft, moving: &Move) -> Flow<()> {
    for api in &moving.csv.spec.crds.owned {
        let (id, version) = (kind::CRD.id("", &api.name), &api.version);
        if let Some(source) = newer_source(draft, moving, &api.name)
            && draft.live(&id).and_then(|it| it.as_crd()).is_some_and(|crd| !crd.lists(version))
        {
            draft.until([Topic::object(&id)]);
            let message = format!(
                "CRD {} is from the newer {source} and lacks version {version}, which {} owns. \
                 Install a newer version, or delete that CRD if nothing uses it or its objects.",
                api.name,
                moving.revision.csv()
            );
            return Err(Reason::NewerCrd.because(message).into());
        }
    }
    Ok(())
}

/// Waits if a rollback could neither leave a CRD as it is nor take it back without loss.
pub fn check_way_back(snapshot: &Snapshot, moving: &Move) -> Flow<()> {
    for definition in moving.objects_of(Part::Crd).filter(|_| moving.rollback) {
        if let Some(live) = overwritten(snapshot, moving, definition)? {
            crds::check_conversion_back(snapshot, live, definition)?;
        }
    }
    Ok(())
}

fn of_crd(
    snapshot: &Snapshot,
    moving: &Move,
    definition: &Object,
) -> Flow<(Vec<Hazard>, Vec<String>)> {
    let Some(live) = overwritten(snapshot, moving, definition)? else {
        return Ok(Default::default());
    };
    let (of_version, name) = (Hazards { version: moving.revision.version() }, &definition.id.name);
    let new = sharing::covering(snapshot, moving.key(), live, definition)?.body;
    let harms = snapshot.scan(live, &new, true)?;
    let mut warnings = Vec::from_iter(harms.warnings(name));
    // The new version's own webhook converts them, and can be asked only once it runs.
    let mut hazards = if crd::converts_by_webhook(&new) {
        warnings.extend(harms.lost_in_conversion().map(|objects| {
            format!("CRD {name} keeps its storage version if the new webhook, like the present one, would lose data from {objects}.")
        }));
        of_version.stored_objects(name, &harms.of_schema())
    } else {
        of_version.stored_objects(name, harms)
    };
    hazards.extend(of_version.changed_scope(name, live, &new));
    if let Some(hazard) = of_version.dropped_version(name, live, &new)
        && snapshot.has_objects(live)?
    {
        hazards.push(hazard);
    }
    Ok((hazards, warnings))
}

/// What other operators require and would lose. The resolver keeps to what catalogs say; this also
/// covers versions that a CRD lists but stops serving, and rollbacks.
fn in_use(subject: &Subject, moving: &Move) -> Vec<Hazard> {
    let Some(from) = moving.from() else { return Vec::new() };
    let (old, new) = (Entry::of(&from.outline), Entry::of(&moving.revision.outline));
    let is_unserved = |api: &Gvk| {
        let mut crds = moving.objects_of(Part::Crd).map(|object| &object.body["spec"]);
        let crd = crds.find(|it| it["group"] == api.group && it["names"]["kind"] == api.kind);
        let serves = |version: &Value| version["name"] == api.version && version["served"] == true;
        crd.is_some_and(|crd| !crd.items("/versions").iter().any(serves))
    };
    let lost = |requirement: &Requirement| match requirement {
        Requirement::Api(api) if old.owns.contains(api) || old.ships.contains(api) => {
            is_unserved(api).then(|| api.to_string())
        }
        Requirement::Package { name, range } if moving.rollback && *name == *new.package => {
            let range = Range::parse_olm(range).ok()?;
            (range.matches(&old.version) && !range.matches(&new.version)).then(|| name.to_string())
        }
        _ => None,
    };
    let (of_version, mut hazards) = (Hazards { version: moving.revision.version() }, Vec::new());
    for user in
        neighbours::running(subject, subject.key).iter().filter(|it| it.key != *moving.key())
    {
        let lost = user.entry.requires.iter().filter_map(lost);
        hazards.extend(lost.map(|what| of_version.in_use(&what, &user.describe())));
    }
    hazards
}
