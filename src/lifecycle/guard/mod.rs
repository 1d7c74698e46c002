//! The one check that every write passes, whether it comes from a plan, a repair, a rollback, a
//! change of config or a removal. Only here can a [`Permit`] be made, and nothing else is carried out.

mod author;
mod deletion;
mod permit;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::author::Author;
use self::permit::Ruling;
pub use self::permit::{Manner, Permit, Precondition, Veto};
use crate::api::{Error, HOME_NAMESPACE, ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::authority::{self, identity, is_written_by_keelson};
use crate::lifecycle::sharing::Apart;
use crate::lifecycle::{
    Flow, OWN_KINDS, Operation, Packed, Snapshot, View, Write, claims, edits, fields,
};
use crate::render::rbac::role_of;
use crate::render::{Object, Part, crd};

/// Fails on a write that no decision should ever ask for.
pub fn permit(
    snapshot: &Snapshot,
    author: Option<&Author>,
    write: Write,
) -> Flow<Result<Permit, Veto>> {
    let id = write.id.clone();
    let ruling = match (&write.operation, author) {
        (Operation::Delete { .. }, _) if id.is(kind::CRD) => {
            let live = snapshot.object(&id)?;
            let has_objects = live.map(|crd| snapshot.has_objects(crd)).transpose()? == Some(true);
            Some(if has_objects { Err(Veto::HasObjects) } else { Ok(Permit::new(write)) })
        }
        (_, Some(author)) => for_operator(snapshot, author, write)?,
        (_, None) => for_keelson(snapshot, write).map(Ok),
    };
    Ok(ruling.ok_or_else(|| Error::other(format!("{id} is not ours to write")))?)
}

/// For PackageManifests, which are streamed from a catalog and are too many for a snapshot.
pub fn permit_listing(write: Write) -> Option<Permit> {
    let is_listing = write.id.is(kind::PACKAGE_MANIFEST);
    is_listing.then(|| Permit::new(write))
}

fn for_keelson(view: &View, write: Write) -> Option<Permit> {
    let (id, mut manner, mut precondition) = (&write.id, Manner::Plain, Precondition::None);
    let is_own = OWN_KINDS.iter().chain([&kind::OPERATOR]).any(|kind| id.is(*kind));
    let is_stored = id.is(kind::SECRET) && id.namespace == HOME_NAMESPACE;
    let is_allowed = match &write.operation {
        Operation::Create(_) if id.is(kind::INSTALL_PLAN) => {
            manner = Manner::Replacing;
            true
        }
        Operation::Create(_) | Operation::Status { .. } | Operation::Serve(_) => is_own,
        // A catalog's, which may only be given an owner.
        Operation::Patch(patch) if id.is(kind::CONFIG_MAP) => patch.get("data").is_none(),
        Operation::Patch(_) => is_own || id.is(kind::NAMESPACE) || Packed::key_in(id).is_some(),
        Operation::Save { .. } | Operation::Store { .. } => is_stored,
        // A plan's diff, and the roles of a group.
        Operation::Apply { .. } | Operation::TakeOver(_) => {
            is_own || id.is(kind::CONFIG_MAP) || id.is(kind::CLUSTER_ROLE)
        }
        Operation::Delete { .. } => {
            // A rejection that the watch has yet to bring must not go with its plan.
            let plan =
                view.plans.get(&id.namespace, &id.name).filter(|_| id.is(kind::INSTALL_PLAN));
            let waiting = plan.filter(|plan| !plan.has_started());
            let version = waiting.and_then(|plan| plan.metadata.resource_version.clone());
            precondition = version.map_or(precondition, Precondition::Version);
            is_own
                || (is_stored && (Packed::key_in(id).is_some() || view.has_record(id)))
                || view.live(id).is_some_and(|it| {
                    it.group_namespace().is_some() && it.is_written_by_an_installer()
                })
        }
        Operation::ClaimDefaults | Operation::Migrate { .. } | Operation::Purge { .. } => false,
    };
    is_allowed.then_some(Permit { write, account: None, manner, precondition })
}

fn for_operator(snapshot: &Snapshot, author: &Author, write: Write) -> Flow<Option<Ruling>> {
    let id = &write.id;
    let identity = |part| identity(author.namespace, author.account, part, false);
    let (account, is_harmless) = match &write.operation {
        Operation::Apply { marked, .. } => {
            let object = marked.object.clone();
            return applying(snapshot, author, &object, write).map(Some);
        }
        Operation::Delete { .. }
            if (id.is(kind::POD)
                && snapshot.live(id).is_none_or(|it| !it.is_written_by_an_installer()))
                || is_own_csv(author, id) =>
        {
            return Ok((id.namespace == author.namespace).then(|| Ok(Permit::new(write))));
        }
        Operation::Delete { .. } => {
            return snapshot
                .live(id)
                .map(|live| deletion::rule(snapshot, author, live, write))
                .transpose();
        }
        // The record of the release that it is taken over from, which Helm is no longer to find.
        Operation::Patch(patch)
            if id.is(kind::SECRET) && author.install.is_some_and(|it| it.is_adopting()) =>
        {
            let is_label = id.namespace == author.namespace && patch.get("data").is_none();
            return Ok(is_label
                .then(|| Ok(Permit { account: identity(Part::Shipped), ..Permit::new(write) })));
        }
        // A CRD's labels, or its conversion and versions.
        Operation::Patch(patch) if id.is(kind::CRD) => {
            let is_harmless = match snapshot.object(id)?.filter(|_| patch["spec"].is_object()) {
                Some(live) => {
                    let mut new = Value::clone(live);
                    new.map_mut("/spec")
                        .extend(patch["spec"].as_object().cloned().unwrap_or_default());
                    is_harmless(snapshot, author, live, &new, false)?
                }
                None => true,
            };
            (identity(Part::Crd).filter(|_| patch["spec"].is_object()), is_harmless)
        }
        // Every write goes to the storage version, so no object can come to need a later scan.
        Operation::Migrate { crd, page, .. } => {
            (None, page.is_some() || is_harmless(snapshot, author, crd, crd, true)?)
        }
        // The objects may be in any namespace, so a tenant gets only its account's rights.
        Operation::Purge { .. } => (identity(Part::Shipped), true),
        Operation::Status { .. } if id.is(kind::CSV) => (None, true),
        // These only prepare an apply, which a plan has been cleared for if it claims the object.
        Operation::TakeOver(_) | Operation::ClaimDefaults => {
            let is_cleared =
                author.claims(id) || id.namespace == author.namespace || id.is(kind::CSV);
            (identity(Part::Shipped).filter(|_| !is_cleared), true)
        }
        _ => return Ok(None),
    };
    Ok(Some(if is_harmless {
        Ok(Permit { account, ..Permit::new(write) })
    } else {
        Err(Veto::Harmful)
    }))
}

fn applying(
    snapshot: &Snapshot,
    author: &Author,
    object: &Object,
    mut write: Write,
) -> Flow<Ruling> {
    let id = &object.id;
    if let Some(veto) = veto(snapshot, author, object)? {
        return Ok(Err(veto));
    }
    let spared = edits::spare(snapshot, object, author.overwrites())?;
    if id.is(kind::CRD)
        && let Some(live) = snapshot.live(id).map(|_| snapshot.object(id)).transpose()?.flatten()
    {
        let mut new = spared.as_ref().unwrap_or(object).body.clone();
        // An apply leaves what others own.
        let [_, others] = fields::by_writer(live);
        if new.at("/spec/conversion").is_null() && !others["f:spec"]["f:conversion"].is_null() {
            new.set("/spec/conversion", live.at("/spec/conversion").clone());
        }
        if !is_harmless(snapshot, author, live, &new, false)? {
            return Ok(Err(Veto::Harmful));
        }
    }
    if let (Some(spared), Operation::Apply { marked, .. }) = (spared, &mut write.operation) {
        marked.object = spared.into();
    }
    // Adoption keeps up what an admin or OLM has put there, and adds nothing to it.
    let global = author.install.and_then(|it| it.active()).is_some_and(|revision| {
        revision.has_admins_crds() || (revision.origin.is_none() && snapshot.live(id).is_some())
    });
    let account = identity(author.namespace, author.account, object.part, global);
    let mut permit = Permit { account, ..Permit::new(write) };
    if edits::has_defaults(object) {
        permit = permit.unless_changed(snapshot.object(id)?);
    }
    let manner = if may_replace(snapshot, object)? { Manner::Replacing } else { Manner::Plain };
    Ok(Ok(Permit { manner, ..permit }))
}

/// Whether `object` may be deleted and made anew, if it cannot be changed in place.
pub fn may_replace(snapshot: &Snapshot, object: &Object) -> Flow<bool> {
    let id = &object.id;
    Ok(match edits::has_defaults(object) {
        _ if object.is_of_chart && snapshot.live(id).is_some_and(|live| live.is_kept) => false,
        true => snapshot.object(id)?.is_some_and(|live| !edits::has_others_values(live)),
        false => !id.holds_data(),
    })
}

/// Whether a scan, made now, finds that `new` may take the place of the CRD `live`.
fn is_harmless(
    snapshot: &Snapshot,
    author: &Author,
    live: &Arc<Value>,
    new: &Value,
    rewrites: bool,
) -> Flow<bool> {
    // With no webhook, an object in another version would be pruned to fit.
    if crd::converts_by_webhook(live)
        && !crd::converts_by_webhook(new)
        && crd::stores_other_than(live, crd::storage_version(new))
        && snapshot.has_objects(live)?
    {
        return Ok(false);
    }
    let harms = snapshot.scan(live, new, rewrites, authority::reach(snapshot, author.namespace))?;
    Ok(!harms.loses_status()
        && author.obstacle_to_conversion(live, harms).is_none()
        && author.open_hazards(snapshot, live, harms)?.is_empty())
}

fn is_own_csv(author: &Author, id: &ObjectId) -> bool {
    id.is(kind::CSV) && id.namespace == author.namespace && id.name == author.csv
}

/// Why `object` would not be applied for `author`, if it would not.
pub fn veto(snapshot: &Snapshot, author: &Author, object: &Object) -> Flow<Option<Veto>> {
    let (id, live) = (&object.id, snapshot.live(&object.id));
    // Keelson makes this binding with its own rights, so it must be to the role that Keelson makes.
    if let Some(role) = role_of(object).filter(|_| object.part == Part::Condition)
        && let veto @ Some(_) = veto(snapshot, author, &Object::new(role, object.part, json!({})))?
    {
        return Ok(veto);
    }
    let is_claimed = author.claims(id);
    if let Some(install) = author.install {
        if snapshot.subscription(&install.key).is_some_and(|it| it.spec.suspend) {
            return Ok(Some(Veto::Suspended));
        }
        // The watch may lag behind `kubectl delete`.
        if object.part == Part::Crd && live.is_none() && install.target.is_none() {
            let found = snapshot
                .subscription(&install.key)
                .map(|it| snapshot.metadata(&it.id()))
                .transpose()?;
            if found.is_none_or(|it| it.is_null() || !it["deletionTimestamp"].is_null()) {
                return Ok(Some(Veto::Unwanted));
            }
        }
        let follows = || {
            let Apart { givers, .. } = Apart::of(snapshot, &install.key, id);
            let mut holders = snapshot.holders(id).into_iter().map(|holder| holder.key);
            holders.find(|key| !givers.contains(key)).is_some_and(|key| *key != install.key)
        };
        if is_claimed && live.is_some() && follows() {
            return Ok(Some(Veto::Shared));
        }
        let going_back = match (&install.target, &install.current) {
            (Some(target), _) => target.rollback,
            (None, current) => current.iter().any(|it| !it.is_upgrade && it.has_left(&id.name)),
        };
        if let Some((live, revision)) = live.zip(install.active())
            && (object.part == Part::Crd && !going_back)
            && claims::is_newer(live.source.as_deref(), revision)
        {
            return Ok(Some(Veto::Newer));
        }
    }
    // No plan has checked an object that comes from a CSV edit or from the config.
    let is_foreign = match live {
        _ if is_claimed || is_own_csv(author, id) => false,
        Some(live) => {
            !live.is_managed()
                || (object.part != Part::Copy && author.is_stranger_to(snapshot, live))
        }
        None if author.account.is_some() && is_written_by_keelson(object.part, false) => {
            let found = snapshot.metadata(id)?;
            !found.is_null() && found.at("/labels")[labels::MANAGED] != "true"
        }
        None => false,
    };
    Ok(is_foreign.then_some(Veto::Foreign))
}
