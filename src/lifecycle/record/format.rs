//! What Keelson remembers of one package in one namespace. This is a stored format: add fields with
//! defaults, and never change the meaning of one.
//!
//! It is kept apart from the Subscription because backup tools drop status and GitOps tools revert
//! spec.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{KeptValues, Roll, Undo, Verification, VerificationStep};
use crate::api::{
    Config, HOME_NAMESPACE, HazardId, HistoryEntry, InstallPlanStatus, ObjectId, Outcome, Time,
    cap_message,
};
use crate::content::bundle::Bundle;
use crate::render::chart::Rendition;
use crate::render::chart::hooks::Event;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: String,
    pub package: String,
}

impl Key {
    pub fn new(namespace: &str, package: &str) -> Self {
        Self { namespace: namespace.into(), package: package.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.package)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub key: Key,
    /// The revision that last became healthy.
    pub current: Option<Revision>,
    /// The revision on its way in. Writing this is the moment at which a plan claims its objects.
    pub target: Option<Target>,
    /// Targets that were given up, until what they made has been removed.
    pub abandoned: Vec<Revision>,
    /// Earlier healthy revisions, newest first.
    pub kept: Vec<Revision>,
    /// The latest plan that was made for this package's Subscription.
    pub plan: Option<Plan>,
    pub plans_started: i64,
    pub failed: Vec<Failure>,
    pub history: Vec<HistoryEntry>,
    /// The Subscription's own config, so that deleting the Subscription restarts no pod.
    pub config: Config,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_config: Option<Config>,
    pub preset: Option<Preset>,
    /// The version that a requested rollback stays at until it is released.
    #[serde(rename = "hold")]
    pub pin: Option<Version>,
    /// Set if OLM had a plan waiting: the next needs approval too, unless the approval mode changes
    /// from the one given here (true for Manual).
    pub waited_under_olm: Option<bool>,
    pub signature: Option<Signature>,
    /// All that Keelson may delete for this install. An object is listed before it is made. None
    /// until the install's first write.
    pub made: Option<BTreeSet<ObjectId>>,
    /// Others' values that an accepted hazard lets Keelson write over.
    pub overwrites: Vec<Overwrite>,
    /// Acceptances that have been used, and so cover no further loss. The oldest come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent: Vec<HazardId>,
    /// What others have set in the Secrets of a chart with data, for the repair of one that is deleted.
    #[serde(skip_serializing_if = "KeptValues::is_empty")]
    pub edited_values: KeptValues,
    pub rejections: Vec<Rejection>,
    pub postponed: Option<Postponed>,
    /// How often it has passed to a package of another name. Its revisions keep the names they had.
    pub renames: u32,
    /// The latest rendering of a chart for a plan, until that has arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rendered: Option<Prepared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<HookProgress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    /// As in [`Rendition`].
    pub inputs: String,
    pub content: String,
    /// The Secrets that it has looked up, each with a digest of the values that it had, if it existed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Option<String>>,
}

/// How far a chart's hooks have come for one move or uninstall.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookProgress {
    pub occasion: String,
    /// How often hooks that had failed were run again.
    pub retries: u32,
    pub done: Vec<Event>,
    /// Of the first event that is not done.
    pub failure: Option<HookFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookFailure {
    /// As in [`Failure`].
    pub attempt: String,
    pub message: String,
}

/// It holds only for this resource version of the object, and so for one write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overwrite {
    pub object: ObjectId,
    pub version: String,
    pub keys: Vec<String>,
}

/// A bundle, told by its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub package: String,
    pub version: Version,
    pub content: String,
    pub digest: Option<String>,
}

/// It holds every plan of the namespace that would bring the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub release: Release,
    pub why: String,
}

/// A move that was given up for now, as its pods could not start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Postponed {
    pub content: String,
    /// As in [`Failure`].
    pub attempt: String,
    pub tries: u32,
    pub since: Time,
    pub approved_by: Option<String>,
    /// These hold for the next try too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<HazardId>,
    pub message: String,
}

/// How long a target has been unhealthy while Keelson could see that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Timer {
    /// As in [`Failure`].
    pub attempt: String,
    /// With a pod that had started, and with none.
    pub running_millis: u64,
    pub idle_millis: u64,
    /// The timeout has passed with no pod started, and the version before it still serves.
    pub is_untried: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The bundle without its objects, and with only what the resolver reads of its CSV.
    pub outline: Bundle,
    /// The digest under which the content is stored.
    pub content: String,
    /// None for an install that was adopted.
    pub origin: Option<Origin>,
    pub claims: Vec<Claim>,
    /// When it was started or, once it is current, when it became healthy.
    pub since: Time,
    /// CRDs that the move here could not finish, each with the reason.
    #[serde(default)]
    pub crds_left: Vec<(String, String)>,
    /// Whether that move was a way forward. Only then do the hazards accepted for it count.
    #[serde(default)]
    pub is_upgrade: bool,
    /// The packages that took an API from this one in that move, or gave it one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partners: Vec<Partner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Rendition>,
    #[serde(default, skip_serializing_if = "KeptValues::is_empty")]
    pub kept_values: KeptValues,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partner {
    pub package: String,
    /// None if it was not installed.
    pub from: Option<Version>,
    pub to: Version,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub catalog: String,
    pub catalog_namespace: String,
    pub channel: String,
    /// As the catalog names it. Empty for inline manifests.
    pub image: String,
    /// Of the image, or of the content where there is none.
    pub digest: String,
}

/// An object that a revision needs to be as it says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub object: ObjectId,
    /// A digest of the part that holders must agree on.
    pub content: String,
    /// Set if it may have only one holder among overlapping groups: the name to compare by.
    pub exclusive: Option<String>,
    /// Another package's copy includes this one, and so is the one to write.
    #[serde(default)]
    pub yields: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub revision: Revision,
    /// None for a return to the current revision, which needs no plan.
    pub plan: Option<String>,
    pub rollback: bool,
    /// The CSV that the new one replaces.
    pub replaces: Option<String>,
    /// Dependencies in the same namespace that must be healthy before the first write.
    pub after: Vec<Awaited>,
    /// A digest of what the Subscription asked for, if the plan was its own.
    pub request: Option<String>,
    pub approved_by: Option<String>,
    #[serde(default)]
    pub approved_at: Option<Time>,
    pub changed_by: Option<String>,
    /// It has not become healthy in time. It is still pursued, but a new plan may take its place.
    pub stalled: bool,
    #[serde(default)]
    pub timer: Timer,
    /// The hazards that its plan started with.
    #[serde(default)]
    pub accepted: Vec<HazardId>,
    #[serde(default)]
    pub overwrites: Vec<Overwrite>,
    /// Also for the moves whose place it has taken, the earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undo: Vec<Undo>,
    /// The custom resources that were healthy before its first write, if any were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Roll>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub package: String,
    pub version: Version,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    pub name: String,
    /// The InstallPlan whose approval counts. A restored or forged one has another.
    pub uid: Option<String>,
    /// It needed nobody's approval, so its `approved` field is Keelson's own word.
    pub automatic: bool,
    /// When it was first seen approved, if something else has held it since.
    pub approved_at: Option<Time>,
    /// The bundles of a plan that waits.
    pub releases: Vec<Release>,
    /// The rejection that its object shows. If that annotation goes, someone has lifted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    pub generation: i64,
    pub moves: Vec<Awaited>,
    pub csvs: Vec<String>,
    /// What the plan said when it started. None while it waits.
    pub started: Option<InstallPlanStatus>,
    /// What goes beside its object, which is made after the start. Kept until the move has ended.
    pub diff: Option<String>,
    /// Targets that still have to be written to their records, dependencies first.
    pub to_hand_out: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub csv: String,
    pub version: Version,
    pub digest: Option<String>,
    /// A digest of the config and the retry token that it failed with.
    pub attempt: String,
    /// For a chart, its [`Rendition::settings`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preset {
    pub name: String,
    /// Of the preset's text, which is the same for all who share it.
    pub digest: String,
    pub config: Config,
    /// The operator has not yet been healthy with it, so others must wait.
    pub on_trial: bool,
}

/// The name on a Subscription, and the generation of the spec that it came with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub generation: Option<i64>,
}

impl Plan {
    /// The targets that are still to be handed out, each with its package.
    pub fn parts(&self) -> impl Iterator<Item = (&str, &Target)> {
        self.moves.iter().map(|it| it.package.as_str()).zip(&self.to_hand_out)
    }
}

impl Failure {
    pub fn of(revision: &Revision, attempt: String, why: &str) -> Self {
        Self {
            csv: revision.csv().into(),
            version: revision.version().clone(),
            digest: revision.digest().map(Into::into),
            attempt,
            settings: revision.chart.as_ref().map(Rendition::settings),
            message: cap_message(why),
        }
    }
}

impl Revision {
    /// What may have only one holder, such as the CRDs that it owns.
    pub fn exclusive_claims(&self) -> impl Iterator<Item = &String> {
        self.claims.iter().filter_map(|claim| claim.exclusive.as_ref())
    }

    /// Whether `crd` has yet to take the form that this revision gives it.
    pub fn has_left(&self, crd: &str) -> bool {
        self.crds_left.iter().any(|(name, _)| name == crd)
    }

    pub fn csv(&self) -> &str {
        &self.outline.name
    }

    pub fn version(&self) -> &Version {
        &self.outline.version
    }

    pub fn digest(&self) -> Option<&str> {
        self.origin.as_ref().map(|origin| origin.digest.as_str())
    }

    pub fn release(&self) -> Release {
        Release {
            package: self.outline.package.clone(),
            version: self.version().clone(),
            content: self.chart.as_ref().map_or_else(|| self.content.clone(), Rendition::substance),
            digest: self.digest().map(Into::into),
        }
    }

    /// Only a cluster's admins can write to the home namespace, so only content from there
    /// may serve other namespaces or be written with Keelson's own rights.
    pub fn is_global(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.catalog_namespace == HOME_NAMESPACE)
    }

    /// Whether it is global, and no subscriber's values can have had a say in its CRDs.
    pub fn has_admins_crds(&self) -> bool {
        self.is_global() && self.chart.as_ref().is_none_or(|chart| !chart.has_templated_crds)
    }

    pub fn is_chart(&self) -> bool {
        self.chart.is_some()
    }

    /// Its Deployments, StatefulSets and DaemonSets.
    pub fn workloads(&self) -> impl Iterator<Item = &ObjectId> + Clone {
        let exclusive = self.claims.iter().filter(|claim| claim.exclusive.is_some());
        exclusive.map(|claim| &claim.object).filter(|id| id.is_service_workload())
    }
}

impl Record {
    pub fn new(key: &Key) -> Self {
        Self { key: key.clone(), ..Self::default() }
    }

    /// The revision that should be running now.
    pub fn active(&self) -> Option<&Revision> {
        self.target.as_ref().map(|target| &target.revision).or(self.current.as_ref())
    }

    /// The revisions whose claims count: the target, then the current one.
    pub fn in_force(&self) -> impl Iterator<Item = &Revision> {
        self.target.iter().map(|target| &target.revision).chain(&self.current)
    }

    /// The revisions that may have a CSV in the cluster.
    pub fn present(&self) -> impl Iterator<Item = &Revision> {
        self.in_force().chain(&self.abandoned)
    }

    pub fn has_csv(&self, name: &str) -> bool {
        self.present().any(|revision| revision.csv() == name)
    }

    /// Whether the CSV `name` in `namespace` is one of this install's.
    pub fn accounts_for(&self, namespace: &str, name: &str) -> bool {
        self.key.namespace == namespace && self.has_csv(name)
    }

    pub fn claims(&self, id: &ObjectId) -> bool {
        self.in_force().flat_map(|revision| &revision.claims).any(|claim| claim.object == *id)
    }

    /// The digests of all content that must stay in the store.
    pub fn contents(&self) -> impl Iterator<Item = &str> {
        let promised = self.plan.iter().flat_map(|plan| &plan.to_hand_out);
        let revisions = self.present().chain(&self.kept).chain(promised.map(|t| &t.revision));
        let prepared = self.rendered.iter().map(|it| it.content.as_str());
        revisions.map(|revision| revision.content.as_str()).chain(prepared)
    }

    /// Whether it is on its way to take over a chart that runs already.
    pub fn is_adopting(&self) -> bool {
        let chart = self.target.as_ref().and_then(|target| target.revision.chart.as_ref());
        self.current.is_none() && chart.is_some_and(|chart| chart.is_adopted)
    }

    pub fn effective_config(&self) -> Config {
        match &self.preset {
            Some(preset) => self.config.over(&preset.config),
            None => self.config.clone(),
        }
    }

    /// The verification of the current revision, while that has no verdict or has regressed.
    pub fn unproven(&self) -> Option<&Verification> {
        self.verification.as_ref().filter(|it| it.step == VerificationStep::Watching)
    }

    /// The same, from its verdict until the steps that waited for that are taken.
    pub fn finishing(&self) -> Option<&Verification> {
        self.verification.as_ref().filter(|it| matches!(it.step, VerificationStep::Finishing(_)))
    }

    /// The target, if it is a first install or a step forward to another version.
    pub fn advancing(&self) -> Option<&Target> {
        let is_new = |it: &Target| self.current.iter().all(|now| now.csv() != it.revision.csv());
        self.target.as_ref().filter(|it| !it.rollback && is_new(it))
    }

    /// The plan that has not started.
    pub fn waiting_plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| plan.started.is_none())
    }

    /// What last came of `plan` here.
    pub fn outcome_of(&self, plan: &str) -> Option<&HistoryEntry> {
        let mut outcomes = self.history.iter().filter(|entry| entry.event != Outcome::Rejected);
        outcomes.rfind(|entry| entry.plan.as_deref() == Some(plan))
    }

    pub fn is_moving_for(&self, plan: &str) -> bool {
        self.target.as_ref().is_some_and(|target| target.plan.as_deref() == Some(plan))
    }
}
