//! The one check that every write passes, whether it comes from a plan, a repair, a rollback, a
//! change of config or a removal. Only here can a [`Permit`] be made, and nothing else is carried out.

use std::sync::Arc;

use semver::Version;
use serde_json::{Value, json};

use crate::api::{
    Error, HOME_NAMESPACE, Hazard, HazardId, ObjectId, Reason, Reference, kind, labels,
};
use crate::json::Json;
use crate::lifecycle::authority::{self, identity, is_written_by_keelson};
use crate::lifecycle::hazards::{Harms, Hazards};
use crate::lifecycle::sharing::Apart;
use crate::lifecycle::{
    Account, Flow, Install, Live, OWN_KINDS, Operation, Overwrite, Packed, Snapshot, View, Write,
    claims, edits, fields, letting_go,
};
use crate::render::rbac::role_of;
use crate::render::{Object, Owner, Part, crd};

/// The operator that a write is made for. A write with none may touch only Keelson's own objects.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub namespace: &'a str,
    pub csv: &'a str,
    pub replaces: Option<&'a str>,
    /// A CSV that was applied by hand has none.
    pub install: Option<&'a Install>,
    /// The ServiceAccount of its OperatorGroup.
    pub account: Option<&'a str>,
}

/// Why a write is left out. None of these is a fault: the object is as it should be without it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Veto {
    Suspended,
    /// Several installs claim the object, and another is the one to write it.
    Shared,
    /// The CRD comes from a newer version of the same package.
    Newer,
    /// Another tool or operator manages the object, and no plan has taken it over.
    Foreign,
    /// Another install still claims what is to be deleted.
    Claimed,
    /// Someone has deleted the CRD, and no Subscription asks for it.
    Unwanted,
    /// Deleting the CRD would delete objects.
    HasObjects,
    /// A stored object would lose a value or become invalid, and nobody has accepted that.
    Harmful,
}

pub struct Permit {
    write: Write,
    account: Option<Account>,
    manner: Manner,
    precondition: Precondition,
}

/// What must still be so for a write to be harmless. If it is not, the write fails as a conflict.
#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    None,
    /// The object has this resource version.
    Version(String),
    /// There is no object with other values in the same fields.
    Absent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Manner {
    Plain,
    /// If the object cannot be changed so, or its name is taken, it may be deleted and made anew.
    Replacing,
    /// The object was only borrowed. It loses Keelson's fields, and is not deleted.
    HandingBack,
    /// The object has data in it, or is to be kept. It gets this patch, and is not deleted.
    LettingGo(Value),
}

impl Permit {
    pub fn write(&self) -> &Write {
        &self.write
    }

    /// None for Keelson's own identity.
    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    pub fn manner(&self) -> &Manner {
        &self.manner
    }

    pub fn precondition(&self) -> &Precondition {
        &self.precondition
    }

    fn new(write: Write) -> Self {
        Self { write, account: None, manner: Manner::Plain, precondition: Precondition::None }
    }

    fn unless_changed(self, live: Option<&Arc<Value>>) -> Self {
        let version = live.map(|live| live.text("/metadata/resourceVersion").into());
        Self { precondition: version.map_or(Precondition::Absent, Precondition::Version), ..self }
    }
}

impl<'a> Author<'a> {
    /// For taking away what a CSV has, which needs neither its record nor its group.
    pub fn of_csv(namespace: &'a str, csv: &'a str) -> Self {
        Self { namespace, csv, replaces: None, install: None, account: None }
    }

    pub fn owner(&self) -> Owner {
        Owner::new(kind::CSV, self.namespace, self.csv)
    }

    /// Whether `live` is this CSV's, or that of one which it takes over from.
    pub fn owns(&self, live: &Live) -> bool {
        let recorded = self.install.iter().flat_map(|it| it.present()).map(|it| it.csv());
        let mut family = [self.csv].into_iter().chain(recorded).chain(self.replaces);
        family.any(|csv| Owner::new(kind::CSV, self.namespace, csv).owns(&live.labels))
    }

    /// Whether `live` belongs to some other CSV that still exists.
    pub fn is_stranger_to(&self, view: &View, live: &Live) -> bool {
        let is_replaced = |owner: &Arc<_>| {
            view.predecessors(self.namespace, self.csv).any(|it| Arc::ptr_eq(it, owner))
        };
        !self.owns(live) && view.owner_of(&live.labels).is_some_and(|owner| !is_replaced(owner))
    }

    pub fn claims(&self, id: &ObjectId) -> bool {
        self.install.is_some_and(|install| install.claims(id))
    }

    pub fn is_chart(&self) -> bool {
        self.install.is_some_and(|it| it.present().any(|it| it.csv() == self.csv && it.is_chart()))
    }

    pub fn overwrites(&self) -> &'a [Overwrite] {
        self.install.map_or(&[], |install| &install.overwrites)
    }

    /// Whether `live` is this CSV's to delete. Labels alone prove nothing, since they can be copied.
    fn has_made(&self, view: &View, live: &Live) -> bool {
        let install = view.install_of(self.namespace, self.csv);
        let Some((install, made)) = install.and_then(|it| Some((it, it.made.as_ref()?))) else {
            // It was applied by hand, or has not been written to since it was adopted.
            let is_copy = live.is_copy_of(self.namespace, self.csv);
            return is_copy || (self.owns(live) && live.is_written_by_an_installer());
        };
        // A shared object has the labels of whoever wrote it last.
        let mut claims = install.present().flat_map(|revision| &revision.claims);
        let author = Author { install: Some(install), ..*self };
        live.is_copy_of(self.namespace, self.csv)
            || claims.any(|claim| claim.object == *live.id)
            || (made.contains(&live.id) && !author.is_stranger_to(view, live))
    }

    /// The hazards of `harms` to the objects of `crd` that nobody has accepted for this very move.
    pub fn open_hazards(
        &self,
        snapshot: &Snapshot,
        live: &Value,
        harms: &Harms,
    ) -> Flow<Vec<Hazard>> {
        let crd = live.text("/metadata/name");
        let revision = self.install.and_then(|install| install.active());
        let version = revision.map_or(Version::new(0, 0, 0), |it| it.version().clone());
        let of_version = Hazards { version: &version };
        let mut hazards = of_version.stored_objects(crd, harms);
        // On a way back nobody could accept it, and the webhook may be about to go.
        hazards.extend(of_version.unchecked_webhook(crd, harms).filter(|_| self.may_accept(crd)));
        let is_accepted = |hazard: &Hazard| self.accepts(snapshot, crd, &hazard.id);
        let account = identity(self.namespace, self.account, Part::Shipped, false);
        if let Some(account) = account.filter(|_| hazards.iter().any(is_accepted))
            && !authority::may_change_objects(snapshot, &account, live, &harms.namespaces())?
        {
            return Ok(hazards);
        }
        hazards.retain(|hazard| !is_accepted(hazard));
        Ok(hazards)
    }

    /// An acceptance that is left in the spec waives nothing for a repair or a way back.
    pub fn may_accept(&self, crd: &str) -> bool {
        self.install.is_some_and(|install| match (&install.target, &install.current) {
            (Some(target), _) => !target.rollback,
            (None, _) if install.finishing().is_some() => true,
            (None, current) => current.iter().any(|it| it.is_upgrade && it.has_left(crd)),
        })
    }

    pub fn accepts(&self, view: &View, crd: &str, id: &HazardId) -> bool {
        let Some(install) = self.install.filter(|_| self.may_accept(crd)) else { return false };
        let policy = view.subscription(&install.key).and_then(|it| it.spec.upgrade.as_ref());
        let finishing = install.finishing().map(|it| &it.accepted);
        install
            .target
            .as_ref()
            .map(|it| &it.accepted)
            .or(finishing)
            .is_some_and(|it| it.contains(id))
            || policy.is_some_and(|policy| id.is_among(&policy.accept_hazards))
    }
}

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

type Ruling = Result<Permit, Veto>;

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
                .map(|live| deleting(snapshot, author, live, write))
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
        && harms.unconverted.is_none()
        && author.open_hazards(snapshot, live, harms)?.is_empty())
}

fn deleting(snapshot: &Snapshot, author: &Author, live: &Live, write: Write) -> Flow<Ruling> {
    let id = &*live.id;
    if !(live.is_managed() && author.has_made(snapshot, live)) {
        return Ok(Err(Veto::Foreign));
    }
    if snapshot.is_claimed_by_another(id, author.namespace, author.csv) {
        return Ok(Err(Veto::Claimed));
    }
    let install = snapshot.install_of(author.namespace, author.csv);
    if install.is_some_and(|install| letting_go::is_asked_for(snapshot, &install.key))
        && let Some(found) = snapshot.object(id)?
    {
        let manner = Manner::LettingGo(letting_go::patch_for_helm(live, found));
        return Ok(Ok(Permit { manner, ..Permit::new(write) }));
    }
    if live.is_borrowed() {
        return Ok(Ok(Permit { manner: Manner::HandingBack, ..Permit::new(write) }));
    }
    let is_bundle = install.is_some_and(|it| !it.present().any(|revision| revision.is_chart()));
    let is_kept = live.is_kept && !is_bundle;
    let may_stay = is_kept || id.is_storage() || id.holds_values() || id.is_custom();
    let Some(found) = may_stay.then(|| snapshot.object(id)).transpose()?.flatten() else {
        return Ok(Ok(Permit::new(write)));
    };
    let why = match () {
        () if id.is_storage() => "it may hold data",
        () if is_kept => "its resource policy says",
        () if install.is_some_and(|it| may_unlock_data(it, live)) => {
            "it may unlock a volume's data"
        }
        () if edits::has_others_values(found) => "it has values that someone else wrote",
        () => return Ok(Ok(Permit::new(write).unless_changed(Some(found)))),
    };
    let subscription = install.and_then(|install| snapshot.subscription(&install.key));
    let about = subscription.map_or(Reference::from(id), |it| Reference::to(&it.object));
    let news = format!("{id} is no longer needed. It stays, as {why}.");
    let write = write.announcing(about, [Reason::LetGo.because(news)]);
    Ok(Ok(Permit {
        manner: Manner::LettingGo(letting_go::patch(live, found)),
        ..Permit::new(write)
    }))
}

/// A chart may have made up a password, which no later rendering would give again.
fn may_unlock_data(install: &Install, live: &Live) -> bool {
    let mut claimed = install.in_force().flat_map(|it| &it.claims).map(|claim| &claim.object);
    let is_current =
        install.current.iter().flat_map(|it| &it.claims).any(|it| it.object == *live.id);
    (live.id.is(kind::SECRET) && !live.is_hook() && is_current)
        && install.current.iter().any(|current| current.is_chart())
        && claimed.any(|id| id.is(kind::VOLUME_CLAIM) || id.is(kind::STATEFUL_SET))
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
