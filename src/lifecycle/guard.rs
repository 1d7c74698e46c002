//! The one check that every write passes, whether it comes from a plan, a repair, a rollback, a
//! change of config or a removal. Only here can a [`Permit`] be made, and nothing else is carried out.

use crate::api::{Error, HOME_NAMESPACE, ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::{
    Account, Flow, Install, Live, OWN_KINDS, Operation, Packed, Snapshot, View, Write, claims,
};
use crate::render::{Object, Owner, Part};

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
    /// Deleting the CRD would delete objects.
    HasObjects,
}

pub struct Permit {
    write: Write,
    account: Option<Account>,
    manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Plain,
    /// If the object cannot be changed so, or its name is taken, it may be deleted and made anew.
    Replacing,
    /// The object was only borrowed. It loses Keelson's fields, and is not deleted.
    HandingBack,
}

impl Permit {
    pub fn write(&self) -> &Write {
        &self.write
    }

    /// None for Keelson's own identity.
    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    pub fn manner(&self) -> Manner {
        self.manner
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
        !self.owns(live) && view.owner_of(&live.labels).is_some()
    }

    pub fn claims(&self, id: &ObjectId) -> bool {
        self.install.is_some_and(|install| install.claims(id))
    }
}

/// A tenant's account cannot be given the right to write some CRDs and not others, so Keelson does
/// that for it, but only for `global` content, which admins provide.
pub fn is_written_by_keelson(part: Part, global: bool) -> bool {
    match part {
        Part::Crd | Part::Aggregated => global,
        Part::Condition | Part::Copy => true,
        _ => false,
    }
}

/// As whom `part` is written under a group with this `account`. None is Keelson itself.
pub fn identity(
    namespace: &str,
    account: Option<&str>,
    part: Part,
    global: bool,
) -> Option<Account> {
    let name = account.filter(|_| !is_written_by_keelson(part, global))?;
    Some(Account { namespace: namespace.into(), name: name.into() })
}

/// Fails on a write that no decision should ever ask for.
pub fn permit(
    snapshot: &Snapshot,
    author: Option<&Author>,
    write: Write,
) -> Flow<Result<Permit, Veto>> {
    let ruling = match (&write.operation, author) {
        (Operation::Delete { .. }, _) if write.id.is(kind::CRD) => {
            let live = snapshot.object(&write.id)?;
            let has_objects = live.map(|crd| snapshot.has_objects(crd)).transpose()? == Some(true);
            Some(if has_objects { Err(Veto::HasObjects) } else { Ok((None, Manner::Plain)) })
        }
        (_, Some(author)) => for_operator(snapshot, author, &write)?,
        (_, None) => for_keelson(snapshot, &write).map(|manner| Ok((None, manner))),
    };
    let ruling =
        ruling.ok_or_else(|| Error::other(format!("{} is not ours to write", write.id)))?;
    Ok(ruling.map(|(account, manner)| Permit { write, account, manner }))
}

/// For PackageManifests, which are streamed from a catalog and are too many for a snapshot.
pub fn permit_listing(write: Write) -> Option<Permit> {
    let is_listing = write.id.is(kind::PACKAGE_MANIFEST);
    is_listing.then_some(Permit { write, account: None, manner: Manner::Plain })
}

fn for_keelson(view: &View, Write { id, operation, .. }: &Write) -> Option<Manner> {
    let is_own = OWN_KINDS.iter().chain([&kind::OPERATOR]).any(|kind| id.is(*kind));
    let is_stored = id.is(kind::SECRET) && id.namespace == HOME_NAMESPACE;
    let is_allowed = match operation {
        Operation::Create(_) if id.is(kind::INSTALL_PLAN) => return Some(Manner::Replacing),
        Operation::Create(_) | Operation::Status { .. } | Operation::Serve(_) => is_own,
        Operation::Patch(_) => is_own || id.is(kind::NAMESPACE),
        Operation::Save { .. } | Operation::Store { .. } => is_stored,
        // A plan's diff, and the roles of a group.
        Operation::Apply { .. } | Operation::TakeOver => {
            is_own || id.is(kind::CONFIG_MAP) || id.is(kind::CLUSTER_ROLE)
        }
        Operation::Delete { .. } => {
            is_own
                || (is_stored && (Packed::key_in(id).is_some() || view.has_record(id)))
                || view.live(id).is_some_and(|live| live.group_namespace().is_some())
        }
        Operation::Migrate(_) | Operation::Purge { .. } => false,
    };
    is_allowed.then_some(Manner::Plain)
}

type Ruling = Result<(Option<Account>, Manner), Veto>;

fn for_operator(snapshot: &Snapshot, author: &Author, write: &Write) -> Flow<Option<Ruling>> {
    let (id, plain) = (&write.id, Ok((None, Manner::Plain)));
    let identity = |part, global| identity(author.namespace, author.account, part, global);
    Ok(match &write.operation {
        Operation::Apply { marked, .. } => {
            // Adoption keeps up what an admin or OLM has put there, and adds nothing to it.
            let global = author.install.and_then(|it| it.active()).is_some_and(|revision| {
                revision.is_global() || (revision.origin.is_none() && snapshot.live(id).is_some())
            });
            let manner = if id.holds_data() { Manner::Plain } else { Manner::Replacing };
            let ruling = (identity(marked.object.part, global), manner);
            Some(veto(snapshot, author, &marked.object)?.map_or(Ok(ruling), Err))
        }
        Operation::Delete { .. } if id.is(kind::POD) || is_own_csv(author, id) => {
            (id.namespace == author.namespace).then_some(plain)
        }
        Operation::Delete { .. } => {
            let live = snapshot.live(id).filter(|live| {
                author.owner().owns(&live.labels) || live.is_copy_of(author.namespace, author.csv)
            });
            live.map(|live| {
                match snapshot.is_claimed_by_another(id, author.namespace, author.csv) {
                    true => Err(Veto::Claimed),
                    false if live.is_borrowed() => Ok((None, Manner::HandingBack)),
                    false => plain,
                }
            })
        }
        // A CRD's conversion.
        Operation::Patch(_) => {
            id.is(kind::CRD).then(|| Ok((identity(Part::Crd, false), Manner::Plain)))
        }
        // The objects may be in any namespace, so a tenant gets only its account's rights.
        Operation::Purge { .. } => Some(Ok((identity(Part::Shipped, false), Manner::Plain))),
        Operation::Status { .. } => id.is(kind::CSV).then_some(plain),
        Operation::TakeOver | Operation::Migrate(_) => Some(plain),
        Operation::Create(_)
        | Operation::Save { .. }
        | Operation::Store { .. }
        | Operation::Serve(_) => None,
    })
}

fn is_own_csv(author: &Author, id: &ObjectId) -> bool {
    id.is(kind::CSV) && id.namespace == author.namespace && id.name == author.csv
}

/// Why `object` would not be applied for `author`, if it would not.
pub fn veto(snapshot: &Snapshot, author: &Author, object: &Object) -> Flow<Option<Veto>> {
    let (id, live) = (&object.id, snapshot.live(&object.id));
    let is_claimed = author.claims(id);
    if let Some(install) = author.install {
        if snapshot.subscription(&install.key).is_some_and(|it| it.spec.suspend) {
            return Ok(Some(Veto::Suspended));
        }
        let follows = || snapshot.holders(id).first().is_some_and(|it| *it.key != install.key);
        if is_claimed && live.is_some() && follows() {
            return Ok(Some(Veto::Shared));
        }
        let going_back = install.target.as_ref().is_some_and(|target| target.rollback);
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
