//! The operator that a write is made for: what is its own, and what it has accepted.

use std::sync::Arc;

use semver::Version;
use serde_json::Value;

use crate::api::{Hazard, HazardId, ObjectId, kind};
use crate::json::Json;
use crate::lifecycle::authority::{self, identity};
use crate::lifecycle::hazards::{Harms, Hazards};
use crate::lifecycle::{Flow, Install, Live, Overwrite, Snapshot, View};
use crate::render::{Owner, Part};

/// A write with none may touch only Keelson's own objects.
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
    pub(super) fn has_made(&self, view: &View, live: &Live) -> bool {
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

    /// Why the objects of the CRD `live` may not be converted, whatever is accepted.
    pub fn obstacle_to_conversion<'h>(&self, live: &Value, harms: &'h Harms) -> Option<&'h String> {
        let is_hazard = self.may_accept(live.text("/metadata/name"));
        harms.unconverted.as_ref().or(harms.unchecked_webhook.as_ref().filter(|_| !is_hazard))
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
        self.install.is_some_and(|install| self.may_accept(crd) && is_accepted(view, install, id))
    }
}

/// By the plan that is being carried out, or by the Subscription.
pub(super) fn is_accepted(view: &View, install: &Install, id: &HazardId) -> bool {
    let policy = view.subscription(&install.key).and_then(|it| it.spec.upgrade.as_ref());
    let finishing = install.finishing().map(|it| &it.accepted);
    install.target.as_ref().map(|it| &it.accepted).or(finishing).is_some_and(|it| it.contains(id))
        || policy.is_some_and(|policy| id.is_among(&policy.accept_hazards))
}
