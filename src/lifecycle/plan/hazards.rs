//! Looks in the cluster for the harm that a move could do.

use std::cell::LazyCell;
use std::sync::Arc;

use serde_json::Value;

use super::foreign::{self, Foreign};
use super::proposal::{Move, Proposal};
use super::{missing, neighbours};
use crate::api::{Hazard, HazardId, ObjectId, Reason, kind};
use crate::compare;
use crate::compare::changes::Existing;
use crate::content::catalog::{Entry, Requirement};
use crate::content::property::Gvk;
use crate::content::version::Range;
use crate::json::Json;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::install::crds;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::sharing::Apart;
use crate::lifecycle::stored_objects::Reach;
use crate::lifecycle::{Draft, Flow, Snapshot, Topic, authority, claims, gather, sharing};
use crate::render::{Object, Part, Scope, containers, crd};

const ELSEWHERE: &str = "An operator in another namespace";

#[derive(Clone, Default)]
pub struct Harm {
    pub hazards: Vec<Hazard>,
    /// Those that a tenant cannot accept, as they would harm others.
    pub out_of_reach: Vec<HazardId>,
    pub warnings: Vec<String>,
}

impl Harm {
    fn add(&mut self, hazards: impl IntoIterator<Item = Hazard>, is_in_reach: bool) {
        for hazard in hazards {
            self.out_of_reach.extend((!is_in_reach).then(|| hazard.id.clone()));
            self.hazards.push(hazard);
        }
    }
}

pub fn of(
    subject: &Subject,
    moving: &Move,
    proposal: &Proposal,
    before: &[Object],
    foreign: &[Foreign],
) -> Flow<Harm> {
    let (of_version, mut harm) = (Hazards { version: moving.revision.version() }, Harm::default());
    harm.add(foreign.iter().map(|(id, by)| of_version.foreign_object(id, by)), true);
    // A rollback leaves a CRD as it is if the old one would do harm.
    let definitions = moving.objects_of(Part::Crd).filter(|_| !moving.rollback);
    for found in gather(definitions.map(|it| of_crd(subject, moving, proposal, it)))? {
        harm.hazards.extend(found.hazards);
        harm.out_of_reach.extend(found.out_of_reach);
        harm.warnings.extend(found.warnings);
    }
    // A first install disturbs nothing by waiting for its config, and a chart's hooks may make that.
    if let Some(from) = moving.from().filter(|_| !moving.revision.is_chart()) {
        let new = missing::newly_unmet(subject, from, before, &moving.rendered.objects)?;
        harm.add(new.into_iter().map(|unmet| of_version.missing_config(unmet)), true);
    }
    add_users(subject, moving, proposal, &mut harm);
    harm.hazards.sort_by(|a, b| a.id.cmp(&b.id));
    harm.hazards.dedup_by(|a, b| a.id == b.id);
    Ok(harm)
}

fn reach(snapshot: &Snapshot, moving: &Move) -> Reach {
    authority::reach(snapshot, &moving.key().namespace)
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

/// The objects of a move that the cluster has already: CRDs that would stay as they are, what is
/// `foreign`, and what was let go.
pub fn existing(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
    foreign: &[Foreign],
) -> Flow<Vec<Existing>> {
    let all = gather(moving.rendered.objects.iter().map(|object| {
        let (id, is_crd) = (object.id.clone(), object.part == Part::Crd);
        let is_foreign = foreign.iter().any(|(it, _)| *it == id);
        if is_crd && let Some(detail) = why_kept(snapshot, moving, before, object, is_foreign)? {
            return Ok(Some(Existing { id, stays: true, detail }));
        }
        if !is_foreign {
            let detail = "it has stayed from before, and is taken up again".into();
            let has_stayed = has_stayed(snapshot, moving, before, object)?;
            return Ok(has_stayed.then_some(Existing { id, stays: false, detail }));
        }
        let mut details = vec!["taken over and overwritten".to_owned()];
        details.extend(containers(&object.body).map(|it| format!("image {}", it.text("/image"))));
        if is_crd && let Some(live) = snapshot.object(&id)? {
            details.extend(compare::crd::changes(live, &object.body));
        }
        Ok(Some(Existing {
            id,
            stays: false,
            detail: object.concealed.hide_in(&details.join("; ")),
        }))
    }))?;
    Ok(all.into_iter().flatten().collect())
}

/// Whether a chart's data is there from an earlier install or version, which has let it go.
fn has_stayed(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
    object: &Object,
) -> Flow<bool> {
    let id = &object.id;
    let may_have = (object.is_of_chart && object.part != Part::Hook && !moving.adopts())
        && (id.holds_data() && !id.is(kind::CRD))
        && before.iter().all(|old| !old.id.is_same_object(id))
        && (snapshot.live(id).is_none() && foreign::is_served(snapshot, moving, id));
    Ok(may_have && !snapshot.metadata(id)?.is_null())
}

fn why_kept(
    snapshot: &Snapshot,
    moving: &Move,
    before: &[Object],
    definition: &Object,
    is_foreign: bool,
) -> Flow<Option<String>> {
    let id = &definition.id;
    if snapshot.live(id).is_none() {
        return Ok(None);
    }
    if yields(moving, definition) {
        return Ok(Some("another package's copy includes this one".into()));
    }
    if let Some(source) = newer_source(snapshot, moving, &id.name) {
        return Ok(Some(format!("the cluster has a newer one, from {source}")));
    }
    if is_foreign || (!moving.rollback && before.iter().any(|old| old.id == *id)) {
        return Ok(None);
    }
    let Some(live) = snapshot.object(id)? else { return Ok(None) };
    if moving.rollback {
        return crds::harm_of_going_back(snapshot, live, definition, reach(snapshot, moving));
    }
    let is_same = compare::crd::changes(live, &definition.body).is_empty();
    Ok(is_same.then(|| "the cluster has it already".into()))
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
            crds::check_conversion_back(snapshot, live, definition, reach(snapshot, moving))?;
        }
    }
    Ok(())
}

fn of_crd(
    snapshot: &Snapshot,
    moving: &Move,
    proposal: &Proposal,
    definition: &Object,
) -> Flow<Harm> {
    let Some(live) = overwritten(snapshot, moving, definition)? else {
        return Ok(Default::default());
    };
    let (of_version, name) = (Hazards { version: moving.revision.version() }, &definition.id.name);
    let givers = proposal
        .moves
        .iter()
        .filter(|it| it.objects_of(Part::Crd).all(|crd| crd.id != definition.id));
    let (apart, scope) =
        (Apart { own: moving.key(), givers: givers.map(Move::key).collect() }, &proposal.scope);
    let new = sharing::covering(snapshot, &apart, live, definition)?.body;
    let harms = snapshot.scan(live, &new, true, reach(snapshot, moving))?;
    let mut warnings = Vec::from_iter(harms.warnings(name));
    // The new version's own webhook converts them, and can be asked only once it runs.
    let hazards = if crd::converts_by_webhook(&new) {
        warnings.extend(harms.lost_in_conversion().map(|objects| {
            format!("CRD {name} keeps its storage version if the new webhook, like the present one, would lose data from {objects}.")
        }));
        of_version.stored_objects(name, &harms.of_schema())
    } else {
        of_version.stored_objects(name, harms)
    };
    let (mut harm, account) =
        (Harm { warnings, ..Harm::default() }, scope.service_account.as_deref());
    let is_in_reach = match authority::identity(&scope.namespace, account, Part::Shipped, false) {
        Some(account) if !hazards.is_empty() => {
            authority::may_change_objects(snapshot, &account, live, &harms.namespaces())?
        }
        _ => true,
    };
    harm.add(hazards, is_in_reach);
    add_holders(snapshot, (moving, &apart), scope, &definition.id, [live, &new], &mut harm)?;
    let is_shared = || snapshot.holders(&definition.id).iter().any(|it| it.key != moving.key());
    harm.add(of_version.changed_scope(name, live, &new), account.is_none() || !is_shared());
    if let Some(hazard) = of_version.dropped_version(name, live, &new)
        && snapshot.has_objects(live)?
    {
        harm.hazards.push(hazard);
    }
    Ok(harm)
}

/// The other installs of a CRD that could no longer write its objects.
fn add_holders(
    snapshot: &Snapshot,
    (moving, apart): (&Move, &Apart),
    scope: &Scope,
    id: &ObjectId,
    forms: [&Value; 2],
    harm: &mut Harm,
) -> Flow<()> {
    let of_version = Hazards { version: moving.revision.version() };
    let neighbours = LazyCell::new(|| neighbours::of(snapshot, moving.key()));
    for (key, fields) in sharing::retyped(snapshot, apart, id, forms)? {
        let Some(user) = neighbours.iter().find(|it| it.key == *key) else { continue };
        let is_in_reach = scope.service_account.is_none() || key.namespace == scope.namespace;
        let who = if is_in_reach { user.describe() } else { ELSEWHERE.into() };
        let hazard = of_version.retyped(&id.name, &fields, &who);
        match user.may_hold_back(scope) || !is_in_reach {
            true => harm.add([hazard], is_in_reach),
            false => harm.warnings.push(format!(
                "A tenant's operator, {who}, uses CRD {} with the types that it has now. It does not hold this plan, and may stop working.",
                id.name
            )),
        }
    }
    Ok(())
}

/// What other operators require and would lose. The resolver keeps to what catalogs say; this also
/// covers versions that a CRD lists but stops serving, rollbacks, and tenants, who hold nothing back.
fn add_users(subject: &Subject, moving: &Move, proposal: &Proposal, harm: &mut Harm) {
    let (Some(from), scope) = (moving.from(), &proposal.scope) else { return };
    let (old, new) = (Entry::of(&from.outline), Entry::of(&moving.revision.outline));
    let has = |entry: &Entry, api: &Gvk| entry.owns.contains(api) || entry.ships.contains(api);
    let is_unserved = |api: &Gvk| {
        let mut crds = moving.objects_of(Part::Crd).map(|object| &object.body["spec"]);
        let crd = crds.find(|it| it["group"] == api.group && it["names"]["kind"] == api.kind);
        let serves = |version: &Value| version["name"] == api.version && version["served"] == true;
        crd.is_some_and(|crd| !crd.items("/versions").iter().any(serves))
    };
    let lost = |requirement: &Requirement, is_unresolved: bool| match requirement {
        Requirement::Api(api) if has(&old, api) => {
            (is_unserved(api) || (is_unresolved && !has(&new, api))).then(|| api.to_string())
        }
        Requirement::Package { name, range } if is_unresolved && *name == *new.package => {
            let range = Range::parse_olm(range).ok()?;
            (range.matches(&old.version) && !range.matches(&new.version)).then(|| name.to_string())
        }
        _ => None,
    };
    let of_version = Hazards { version: moving.revision.version() };
    for user in
        neighbours::running(subject, subject.key).iter().filter(|it| it.key != *moving.key())
    {
        let (is_near, may_hold_back) = (user.draws_on(scope), user.may_hold_back(scope));
        let is_unresolved = is_near && (moving.rollback || !may_hold_back);
        let is_in_reach = scope.service_account.is_none() || user.key.namespace == scope.namespace;
        let who = match is_in_reach || is_near {
            true => user.describe(),
            false => ELSEWHERE.into(),
        };
        let coming = proposal.move_of(&user.key).map(|it| Entry::of(&it.revision.outline));
        for what in coming
            .as_ref()
            .unwrap_or(&user.entry)
            .requires
            .iter()
            .filter_map(|it| lost(it, is_unresolved))
        {
            let hazard = of_version.in_use(&what, &who);
            match may_hold_back || !is_in_reach {
                true => harm.add([hazard], is_in_reach),
                false => harm.warnings.push(format!(
                    "A tenant's operator, {who}, requires {what} as it is now. It does not hold this plan, and may stop working."
                )),
            }
        }
    }
}
