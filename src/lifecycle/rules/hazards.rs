//! Harm that a plan could do. An id names the object and the version, so that an acceptance left in
//! Git waives nothing later.

use std::collections::BTreeSet;

use semver::Version;
use serde_json::Value;

use super::needs::Unmet;
use super::stored_objects::Reach;
use crate::api::{
    Error, ErrorKind, Hazard, HazardId, HazardKind, ObjectId, Problem, Reason, Result, kind, labels,
};
use crate::compare::crd::{Finding, Harm, Risk};
use crate::json::Json;
use crate::lifecycle::fingerprint;
use crate::render::crd;
use crate::wording::some_of;

/// In a message, and in a hazard's list.
const EXAMPLES: usize = 3;
const LISTED: usize = 5000;

/// Makes the hazards of moving to one version.
#[derive(Clone, Copy)]
pub struct Hazards<'a> {
    pub version: &'a Version,
}

/// The stored objects that a new schema would harm in one way. Only the first are remembered.
#[derive(Clone, Default)]
struct Harmed {
    /// Fingerprints of their names, since an object is read once in each version.
    objects: BTreeSet<u64>,
    namespaces: BTreeSet<String>,
    named: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Harms {
    reach: Reach,
    /// Why it cannot be told what would be lost: the conversion webhook does not answer.
    pub unconverted: Option<String>,
    /// Why the conversion webhook, which answers the API server, cannot be asked what it would lose.
    pub unchecked_webhook: Option<String>,
    /// Versions that could not be read for that reason, and in which nothing can be lost.
    unread: Vec<String>,
    lost: Harmed,
    lost_in_conversion: Harmed,
    rejected: Harmed,
    lost_status: Harmed,
    unchecked: Harmed,
}

impl Harms {
    pub fn naming(reach: &Reach) -> Self {
        Self { reach: reach.clone(), ..Self::default() }
    }

    /// Those with an object that would lose a value or become invalid.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        let all = [&self.lost, &self.lost_in_conversion, &self.rejected];
        all.into_iter().flat_map(|harmed| &harmed.namespaces).map(String::as_str).collect()
    }

    /// Why a CRD cannot return to the form that these harms are of, if it cannot.
    pub fn against_going_back(&self) -> Option<String> {
        let harm = |verb: &str, harmed: &Harmed| {
            Some(format!("the old one would {verb} {}", harmed.describe()?))
        };
        harm("lose data from", &self.lost)
            .or_else(|| harm("lose data from", &self.lost_in_conversion))
            .or_else(|| harm("reject", &self.rejected))
    }

    /// The objects that the present conversion webhook would lose data from.
    pub fn lost_in_conversion(&self) -> Option<String> {
        self.lost_in_conversion.describe()
    }

    /// The harms that are left if another webhook than the present one is to convert the objects.
    pub fn of_schema(&self) -> Self {
        Self { lost_in_conversion: Harmed::default(), ..self.clone() }
    }

    pub fn loses_status(&self) -> bool {
        !self.lost_status.objects.is_empty()
    }

    /// What a plan should say of `crd` besides its hazards.
    pub fn warnings(&self, crd: &str) -> impl Iterator<Item = String> + use<> {
        let kept = self.lost_status.describe().map(|objects| {
            format!("CRD {crd} keeps the status fields that it drops while objects use them, as do {objects}.")
        });
        let unchecked = self.unchecked.describe().map(|objects| {
            format!("New rules of CRD {crd} are not checked, as only the API server can run them, on {objects}.")
        });
        let unread = (self.unconverted.is_some() || !self.unread.is_empty()).then(|| {
            format!("Objects of CRD {crd} cannot be checked in every version, as its conversion webhook does not answer. It loses no field until they can.")
        });
        kept.into_iter().chain(unchecked).chain(unread)
    }

    /// Takes in how the listing of `version` has ended. A webhook that is down must not keep its
    /// operator from being replaced by one that works.
    pub fn note_listing(&mut self, risk: &Risk, version: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind != ErrorKind::Unconverted => return Err(error),
            Err(error) if risk.could_lose(version) => self.unconverted = Some(error.message),
            Err(_) => self.unread.push(version.into()),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn add(&mut self, object: &Value, findings: &[Finding]) {
        for (harmed, harm) in [
            (&mut self.lost, Harm::Lost),
            (&mut self.lost_in_conversion, Harm::LostInConversion),
            (&mut self.rejected, Harm::Rejected),
            (&mut self.lost_status, Harm::LostStatus),
            (&mut self.unchecked, Harm::Unchecked),
        ] {
            let fields = findings.iter().filter(|finding| finding.harm == harm);
            let fields: Vec<_> =
                fields.map(|finding| format!("{} {}", finding.path, finding.detail)).collect();
            let name = (object.text("/metadata/namespace"), object.text("/metadata/name"));
            if fields.is_empty() || !harmed.objects.insert(fingerprint(name)) {
                continue;
            }
            harmed.namespaces.insert(object.text("/metadata/namespace").into());
            if harmed.named.len() < LISTED && self.reach.includes(object) {
                harmed.named.push(format!(
                    "{} ({:.400})",
                    ObjectId::of(object),
                    some_of(fields, 3)
                ));
            }
        }
    }
}

impl Harmed {
    /// Such as `2 stored objects: A (why), B (why)`.
    fn describe(&self) -> Option<String> {
        let (count, examples) = (self.objects.len(), &self.named[..self.named.len().min(EXAMPLES)]);
        let (plural, more) = (if count == 1 { "" } else { "s" }, count > examples.len());
        let lead = match (examples.is_empty(), more) {
            (true, _) => " outside this operator's namespaces, which `keelson diff` names",
            (false, true) => ", among them ",
            (false, false) => ": ",
        };
        (count > 0).then(|| format!("{count} stored object{plural}{lead}{}", examples.join("; ")))
    }
}

impl Hazards<'_> {
    pub(super) fn hazard(self, kind: HazardKind, object: &str, message: String) -> Hazard {
        Hazard::new(
            HazardId { kind, object: object.into(), version: self.version.clone() },
            &message,
        )
    }

    pub fn stored_objects(self, crd: &str, harms: &Harms) -> Vec<Hazard> {
        let causes = [("new schema", &harms.lost), ("conversion", &harms.lost_in_conversion)];
        let losses = String::from_iter(causes.into_iter().filter_map(|(cause, harmed)| {
            Some(format!("The {cause} would lose data from {}. ", harmed.describe()?))
        }));
        let lost = (!losses.is_empty()).then(|| {
            let message = losses + "Move or remove those values, or delete the objects.";
            let objects = [&harms.lost.named[..], &harms.lost_in_conversion.named].concat();
            let object_count = harms.lost.objects.len() + harms.lost_in_conversion.objects.len();
            Hazard { objects, object_count, ..self.hazard(HazardKind::DataLoss, crd, message) }
        });
        let rejected = harms.rejected.describe().map(|objects| {
            let message =
                format!("The new schema would reject {objects}. Mend or delete those objects.");
            let (objects, object_count) =
                (harms.rejected.named.clone(), harms.rejected.objects.len());
            Hazard {
                objects,
                object_count,
                ..self.hazard(HazardKind::RejectedObjects, crd, message)
            }
        });
        lost.into_iter().chain(rejected).collect()
    }

    pub fn unchecked_webhook(self, crd: &str, harms: &Harms) -> Option<Hazard> {
        let why = harms.unchecked_webhook.as_ref().filter(|_| harms.namespaces().is_empty())?;
        let message = format!(
            "Keelson cannot check that the conversion to the new storage version loses nothing: {why}."
        );
        Some(self.hazard(HazardKind::DataLoss, crd, message))
    }

    pub fn changed_default(self, crd: &str, error: &Error) -> Hazard {
        let message = format!(
            "CRD {crd} changes a default, and its objects cannot be rewritten to keep the values \
             that they show: {error}."
        );
        self.hazard(HazardKind::DataLoss, crd, message)
    }

    /// If `new` lacks the version that `old` stores.
    pub fn dropped_version(self, crd: &str, old: &Value, new: &Value) -> Option<Hazard> {
        let (stored, next) = (crd::storage_version(old), crd::storage_version(new));
        let remedy = match crd::has_version(old, next) {
            true => format!(
                "The running CRD has {next} too. Move all manifests and clients to that, and then \
                 accept this hazard: the upgrade rewrites the objects as {next}."
            ),
            false => format!(
                "They would be rewritten as {next} with no conversion. Upgrade through a release \
                 that has both, if there is one."
            ),
        };
        let message =
            format!("Objects of {crd} are stored as {stored}, which the new CRD drops. {remedy}");
        (!crd::has_version(new, stored))
            .then(|| self.hazard(HazardKind::DroppedVersion, crd, message))
    }

    pub fn edited_values(self, object: &ObjectId, keys: &[String]) -> Hazard {
        let message = format!(
            "Someone has set {} in {object}, and the change brings other values for that. To take \
             those, remove the keys. To keep yours, annotate it with {}=true.",
            keys_named(keys),
            labels::KEEP_VALUES
        );
        self.hazard(HazardKind::DataLoss, &short_name(object), message)
    }

    pub fn dropped_data(self, object: &ObjectId) -> Hazard {
        let data =
            if object.is_custom() { "whatever it manages" } else { "its PersistentVolumeClaims" };
        let message = format!(
            "The chart no longer has {object}, which would be deleted with {data}. To keep it, \
             annotate it with {}=keep.",
            labels::HELM_RESOURCE_POLICY
        );
        self.hazard(HazardKind::DataLoss, &short_name(object), message)
    }

    pub fn changed_settings(self, twin: &ObjectId, differences: &[String]) -> Hazard {
        let message = format!(
            "Helm's {twin} runs this operator with settings that the new pods would lack: {}. Put \
             those that matter in spec.config.",
            some_of(differences, 30)
        );
        self.hazard(HazardKind::ChangedSettings, &short_name(twin), message)
    }

    pub fn restarted_pods(self, workload: &ObjectId, fields: &[String]) -> Hazard {
        let message = format!(
            "Taking over {workload} would restart its pods, which differ from the chart's in {}. Undo \
             that, or put it in the values first; for Helm's release, with `helm upgrade`.",
            some_of(fields, 10)
        );
        self.hazard(HazardKind::ChangedSettings, &short_name(workload), message)
    }

    pub fn changed_scope(self, crd: &str, old: &Value, new: &Value) -> Option<Hazard> {
        let (old, new) = (old.text("/spec/scope"), new.text("/spec/scope"));
        let message = format!(
            "CRD {crd} is {old} and would become {new}, which Kubernetes does not allow. Export \
             and delete its objects and accept this hazard; the upgrade then creates the CRD anew."
        );
        (old != new).then(|| self.hazard(HazardKind::ChangedScope, crd, message))
    }

    pub fn in_use(self, what: &str, user: &str) -> Hazard {
        let message = format!(
            "{user} requires {what}, which this version does not provide. Upgrade or remove it first."
        );
        self.hazard(HazardKind::ApiInUse, what, message)
    }

    pub fn retyped(self, crd: &str, fields: &[String], user: &str) -> Hazard {
        let message = format!(
            "{user} uses CRD {crd} too, and this version changes the type of {}. Remove that \
             operator first, or upgrade it right afterwards.",
            some_of(fields, 5)
        );
        self.hazard(HazardKind::ApiInUse, crd, message)
    }

    pub fn missing_config(self, unmet: Unmet) -> Hazard {
        self.hazard(HazardKind::MissingConfig, &unmet.what, unmet.message)
    }

    /// `manager` completes "is managed by".
    pub fn foreign_object(self, object: &ObjectId, manager: &str) -> Hazard {
        let aside = match object {
            it if it.is(kind::CRD) => " Deleting it instead would delete its objects.",
            it if it.holds_values() => " Its other keys stay, and Keelson never deletes it.",
            it if it.is(kind::SERVICE_ACCOUNT) || it.is_storage() => " Keelson never deletes it.",
            _ => " Keelson then removes it once the operator no longer has it.",
        };
        let message = format!(
            "{object} exists and is managed by {manager}. Accept this hazard to have Keelson \
             adopt it and write its own version over it.{aside}"
        );
        self.hazard(HazardKind::ForeignObject, &short_name(object), message)
    }
}

pub fn keys_named(keys: &[String]) -> String {
    format!("the key{} {}", if keys.len() == 1 { "" } else { "s" }, some_of(keys, 5))
}

pub(super) fn short_name(object: &ObjectId) -> String {
    format!("{}/{}", object.kind.to_lowercase(), object.name)
}

/// Bounds their lists of objects for a status.
pub fn cap_objects(hazards: &mut [Hazard]) {
    let mut room = 500;
    for hazard in hazards {
        hazard.objects.truncate(room);
        room -= hazard.objects.len();
    }
}

/// Says what holds, and how to accept it.
pub fn open_hazards(hazards: &[Hazard]) -> Option<Problem> {
    let open = || hazards.iter().filter(|hazard| !hazard.accepted);
    let (first, ids) = (&open().next()?.message, some_of(open().map(|hazard| &hazard.id), 5));
    let message = format!(
        "{first} To go ahead regardless, use `keelson accept`, or add to spec.upgrade.acceptHazards: {ids}"
    );
    Some(Reason::Hazard.because(message))
}
