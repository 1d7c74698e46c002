//! Every way in which a record changes.

use std::collections::BTreeSet;

use semver::Version;
use serde_json::json;

use super::verdict::{Judgement, LeftCrd};
use crate::api::{Config, HazardId, HistoryEntry, ObjectId, Outcome, Time, cap_message};
use crate::compare::changes;
use crate::lifecycle::hazards;
use crate::lifecycle::{
    Failure, HookProgress, KeptValues, Overwrite, Plan, Postponed, Prepared, Preset, Record,
    Rejection, Release, Revision, Roll, Signature, Target, Timer, Undo, Verification,
    VerificationStep,
};
use crate::wording::some_of;

const KEPT_REVISIONS: usize = 3;
const KEPT_HISTORY: usize = 20;

/// The config that an operator runs with.
#[derive(Clone, Default, PartialEq)]
pub struct Configuration {
    pub config: Config,
    pub preset: Option<Preset>,
}

/// It is repeated in the status, which shares etcd's limit with the spec.
const MAX_PREVIOUS_CONFIG_BYTES: usize = 128 * 1024;

#[derive(Default)]
pub struct Arrival {
    pub crds_left: Vec<LeftCrd>,
    /// Of a new version, unless that is not to be verified.
    pub verification: Option<Box<Verification>>,
    /// As in [`Failure`], for a version that is left as it has regressed.
    pub attempt: String,
}

pub enum Transition {
    /// What runs already becomes the first revision.
    Adopt(Box<Revision>, Configuration),
    /// This record, of the package's earlier name, becomes its own.
    Inherit(Box<Record>),
    Propose(Box<Plan>),
    Withdraw,
    /// The one write that commits to a plan. The config is given if the plan moves this package.
    Start(Box<Plan>, Option<Configuration>),
    /// This package's part in a plan that moves several.
    Join(Box<Target>),
    /// Each package of the started plan has joined it.
    HandedOut,
    /// These are all that it may delete from now on.
    Inventory(BTreeSet<ObjectId>),
    Tick(Timer),
    /// A chart has been rendered for the next plan.
    Prepare(Prepared),
    RunHooks(HookProgress),
    /// The way back from a move that was given up leads to these.
    KeepValues(KeptValues),
    /// These are all the values that others have set in the chart's Secrets.
    NoteEdits(KeptValues),
    /// This Secret is gone, and is to come back with what others had set in it.
    KeepEdits(ObjectId),
    /// These acceptances count as used.
    Spend(Vec<HazardId>),
    /// The target is healthy and what it replaces is gone.
    Arrive(Arrival),
    /// These custom resources are healthy, and the target has yet to start.
    NoteBaseline(Roll),
    Judge(Judgement),
    /// The steps that waited for the verdict are taken, but for these CRDs.
    Conclude(Vec<LeftCrd>),
    /// A CRD that was left has its final form.
    FinishCrd(String),
    TimeOut {
        attempt: String,
        why: String,
        roll_back: bool,
    },
    /// The target's pods could not start. It is tried again later.
    Postpone {
        attempt: String,
        why: String,
    },
    /// Someone has rejected the waiting plan, for this reason.
    Reject(String),
    /// These bundles are no longer rejected.
    Lift(Vec<Release>),
    /// The target is no longer wanted, for this reason.
    TurnBack(String),
    /// The target's dependency was not installed.
    Abandon(String),
    /// What abandoned targets made has been deleted.
    CleanedUp,
    /// A CSV that someone applied by hand has taken over.
    GiveWay,
    Uninstall,
    /// The operator is gone, and all that is kept of it is what was rejected or accepted.
    Forget,
    /// A failed version gets another try.
    Forgive(Failure),
    /// With the author of a change to `spec.config`.
    Reconfigure(Configuration, Option<String>, Vec<Overwrite>, Vec<HazardId>),
    /// The operator is healthy with its new preset.
    PassTrial,
    Sign(Option<Signature>),
    Pin(Option<Version>),
    /// OLM had a plan waiting. True if approval was Manual.
    InheritWait(bool),
}

impl Transition {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Adopt { .. } => "Adopt",
            Self::Inherit { .. } => "Inherit",
            Self::Propose { .. } => "Propose",
            Self::Withdraw { .. } => "Withdraw",
            Self::Start { .. } => "Start",
            Self::Join { .. } => "Start",
            Self::HandedOut { .. } => "HandedOut",
            Self::Inventory { .. } => "Inventory",
            Self::Tick { .. } => "Tick",
            Self::Prepare { .. } => "Prepare",
            Self::RunHooks { .. } => "RunHooks",
            Self::KeepValues { .. } => "KeepValues",
            Self::NoteEdits { .. } => "NoteEdits",
            Self::KeepEdits { .. } => "KeepEdits",
            Self::Spend { .. } => "Spend",
            Self::Arrive { .. } => "Arrive",
            Self::NoteBaseline { .. } => "NoteBaseline",
            Self::Judge { .. } => "Judge",
            Self::Conclude { .. } => "Conclude",
            Self::FinishCrd { .. } => "FinishCrd",
            Self::Postpone { .. } => "Postpone",
            Self::Reject { .. } => "Reject",
            Self::Lift { .. } => "Lift",
            Self::TimeOut { .. } => "TimeOut",
            Self::TurnBack { .. } => "TurnBack",
            Self::Abandon { .. } => "Abandon",
            Self::CleanedUp { .. } => "CleanedUp",
            Self::GiveWay { .. } => "GiveWay",
            Self::Uninstall { .. } => "Uninstall",
            Self::Forget { .. } => "Forget",
            Self::Forgive { .. } => "Forgive",
            Self::Reconfigure { .. } => "Reconfigure",
            Self::PassTrial { .. } => "PassTrial",
            Self::Sign { .. } => "Sign",
            Self::Pin { .. } => "Pin",
            Self::InheritWait { .. } => "InheritWait",
        }
    }
}

impl Record {
    pub fn after(&self, transition: Transition, now: &Time) -> Self {
        let mut next = self.clone();
        match transition {
            Transition::Adopt(revision, Configuration { config, preset }) => {
                next.note(now, Outcome::Adopted, revision.release(), None);
                (next.current, next.config, next.preset) = (Some(*revision), config, preset);
            }
            Transition::Propose(plan) => next.plan = Some(*plan),
            Transition::Withdraw => drop(next.plan.take_if(|plan| plan.started.is_none())),
            Transition::Start(mut plan, own) => {
                if let Some(Configuration { config, preset }) = own {
                    (next.config, next.preset) = (config, preset);
                    if plan.to_hand_out.len() == 1 {
                        plan.to_hand_out.drain(..).for_each(|target| next.begin(now, target));
                    }
                }
                (next.plans_started, next.plan) = (plan.generation, Some(*plan));
            }
            Transition::Join(target) => next.begin(now, *target),
            Transition::HandedOut => next.plan.iter_mut().for_each(|it| it.to_hand_out.clear()),
            Transition::Inventory(made) => next.made = Some(made),
            Transition::Tick(timer) => {
                next.target.iter_mut().for_each(|it| it.timer = timer.clone())
            }
            Transition::Prepare(prepared) => next.rendered = Some(prepared),
            Transition::RunHooks(progress) => next.hooks = Some(progress),
            Transition::KeepValues(values) => {
                next.target.iter_mut().for_each(|it| it.revision.kept_values = values.clone());
            }
            Transition::NoteEdits(values) => next.edited_values = values,
            Transition::KeepEdits(secret) => next.keep_edits(&secret),
            Transition::Spend(acceptances) => next.spend(acceptances),
            Transition::Arrive(arrival) => next.arrive(now, arrival),
            Transition::NoteBaseline(roll) => {
                next.target.iter_mut().for_each(|it| it.baseline = Some(roll.clone()));
            }
            Transition::Judge(judgement) => next.judge(now, judgement),
            Transition::Conclude(crds_left) => next.conclude(crds_left),
            Transition::FinishCrd(name) => {
                next.current.iter_mut().for_each(|it| it.crds_left.retain(|(crd, _)| *crd != name));
            }
            Transition::Postpone { attempt, why } => next.postpone(now, attempt, &why),
            Transition::Reject(why) => next.reject(now, why),
            Transition::Lift(releases) => {
                next.rejections.retain(|rejection| !releases.contains(&rejection.release));
            }
            Transition::TimeOut { attempt, why, roll_back } => {
                next.time_out(now, attempt, &why, roll_back);
            }
            Transition::TurnBack(why) => next.turn_back(now, &why),
            Transition::Inherit(earlier) => {
                let renames = earlier.renames + 1;
                next = Self { key: self.key.clone(), plan: None, renames, ..*earlier.clone() };
                next.rejections.extend(self.rejections.iter().cloned());
                next.spend(self.spent.clone());
                let news =
                    format!("The package {} goes on as {}.", earlier.key.package, self.key.package);
                if let Some(current) = &earlier.current {
                    next.note(now, Outcome::Reconfigured, current.release(), Some(&news));
                }
            }
            Transition::Abandon(why) => next.abandon(now, &why),
            Transition::CleanedUp => next.abandoned.clear(),
            Transition::GiveWay => {
                next.retire_current();
                next.verification = None;
            }
            Transition::Uninstall => {
                next.abandoned = self.present().cloned().collect();
                (next.current, next.target, next.verification) = (None, None, None);
                next.plan.take_if(|plan| plan.started.is_none());
            }
            Transition::Forget => {
                next.history.retain(|entry| entry.event == Outcome::Rejected);
                let Self { history, rejections, spent, .. } = next;
                next = Self { history, rejections, spent, ..Self::new(&self.key) };
            }
            Transition::Forgive(failure) => next.failed.retain(|other| *other != failure),
            Transition::Reconfigure(configuration, by, overwrites, spent) => {
                next.spend(spent);
                next.reconfigure(now, configuration, by);
                next.overwrites.extend(overwrites);
            }
            Transition::PassTrial => next.preset.iter_mut().for_each(|it| it.on_trial = false),
            Transition::Sign(signature) => next.signature = signature,
            Transition::Pin(version) => next.pin = version,
            Transition::InheritWait(is_manual) => next.waited_under_olm = Some(is_manual),
        }
        next
    }

    pub(super) fn note(
        &mut self,
        now: &Time,
        event: Outcome,
        release: Release,
        message: Option<&str>,
    ) -> &mut HistoryEntry {
        let excess = (self.history.len() + 1).saturating_sub(KEPT_HISTORY);
        self.history.drain(..excess);
        self.history.push_mut(HistoryEntry {
            time: now.clone(),
            event,
            version: release.version.to_string(),
            digest: release.digest,
            plan: None,
            approved_by: None,
            approved_at: None,
            changed_by: None,
            verified_objects: None,
            message: message.map(|text| cap_message(text).chars().take(500).collect()),
        })
    }

    fn note_target(&mut self, now: &Time, event: Outcome, target: &Target, message: Option<&str>) {
        let entry = self.note(now, event, target.revision.release(), message);
        entry.plan = target.plan.clone();
        entry.approved_by = target.approved_by.clone();
        entry.approved_at = target.approved_at.clone();
        entry.changed_by = target.changed_by.clone();
    }

    pub fn undo(&self) -> &[Undo] {
        self.target.as_ref().map_or(&[], |target| &target.undo)
    }

    /// In the current revision too, which a move that fails goes back to.
    fn keep_edits(&mut self, secret: &ObjectId) {
        let target = self.target.iter_mut().map(|it| &mut it.revision);
        for revision in target.chain(&mut self.current) {
            for edit in self.edited_values.iter().filter(|it| it.secret == *secret) {
                revision.kept_values.set(secret, &edit.key, &edit.value);
            }
        }
    }

    /// Sets out for `target`, giving up any other.
    fn begin(&mut self, now: &Time, mut target: Target) {
        self.overwrites = std::mem::take(&mut target.overwrites);
        target.undo.splice(..0, self.undo().to_vec());
        self.abandon(now, "A newer plan took its place.");
        self.abandoned.retain(|revision| revision.csv() != target.revision.csv());
        self.waited_under_olm = None;
        // The move itself may make those that were absent.
        self.rendered.iter_mut().for_each(|it| it.secrets.retain(|_, state| state.is_some()));
        self.target = Some(target);
    }

    fn abandon(&mut self, now: &Time, why: &str) {
        let Some(target) = self.target.take() else {
            return;
        };
        self.spend(target.acceptances_for_writes());
        if target.plan.as_ref().is_some_and(|plan| self.outcome_of(plan).is_none()) {
            self.note_target(now, Outcome::Superseded, &target, Some(why));
        }
        if self.current.as_ref().is_none_or(|current| current.csv() != target.revision.csv()) {
            self.abandoned.push(target.revision);
        }
    }

    /// Gives up the target and heads back to the current revision.
    fn turn_back(&mut self, now: &Time, why: &str) {
        let undo = self.undo().to_vec();
        self.abandon(now, why);
        self.target = self.current.clone().map(|revision| Target {
            revision,
            plan: None,
            rollback: true,
            replaces: None,
            after: Vec::new(),
            request: None,
            approved_by: None,
            approved_at: None,
            changed_by: None,
            stalled: false,
            timer: Timer::default(),
            accepted: Vec::new(),
            overwrites: Vec::new(),
            undo,
            baseline: None,
        });
    }

    fn postpone(&mut self, now: &Time, attempt: String, why: &str) {
        let Some(target) = self.target.clone() else { return };
        self.note_target(now, Outcome::Untried, &target, Some(why));
        let content = target.revision.content;
        let earlier =
            self.postponed.take().filter(|it| it.content == content && it.attempt == attempt);
        self.postponed = Some(Postponed {
            content,
            attempt,
            tries: earlier.map_or(0, |earlier| earlier.tries) + 1,
            since: now.clone(),
            approved_by: target.approved_by,
            accepted: target.accepted,
            message: cap_message(why),
        });
        self.turn_back(now, why);
    }

    /// What is rejected is the package's own bundle or, if the plan has none, each of the others.
    fn reject(&mut self, now: &Time, why: String) {
        let Some(plan) = self.plan.as_mut() else { return };
        plan.rejected = Some(why.clone());
        let (name, mut releases) = (plan.name.clone(), plan.releases.clone());
        if releases.iter().any(|it| it.package == self.key.package) {
            releases.retain(|it| it.package == self.key.package);
        }
        for release in releases {
            let whose =
                (release.package != self.key.package).then(|| format!("{}: ", release.package));
            let message = format!("{}{why}", whose.unwrap_or_default());
            self.note(now, Outcome::Rejected, release.clone(), Some(&message)).plan =
                Some(name.clone());
            self.rejections.retain(|it| it.release.content != release.content);
            self.rejections.push(Rejection { release, why: why.clone() });
        }
    }

    /// Only a move away from a healthy revision counts as failed.
    fn time_out(&mut self, now: &Time, attempt: String, why: &str, roll_back: bool) {
        let Some(target) = &mut self.target else {
            return;
        };
        target.stalled = true;
        let target = target.clone();
        if self.current.is_none() || target.plan.is_none() {
            return;
        }
        self.note_target(now, Outcome::Failed, &target, Some(why));
        self.failed.push(Failure::of(&target.revision, attempt, why));
        if roll_back {
            self.turn_back(now, why);
        }
    }

    fn arrive(&mut self, now: &Time, Arrival { crds_left, verification, attempt }: Arrival) {
        let Some(target) = self.target.take() else {
            return;
        };
        let chart = target.revision.chart.clone().unwrap_or_default();
        let event = match (&self.current, target.rollback) {
            (_, true) => Outcome::RolledBack,
            (Some(_), false) if chart.reconfigures => Outcome::Reconfigured,
            (None, false) if chart.is_adopted => Outcome::Adopted,
            (Some(_), false) => Outcome::Upgraded,
            (None, false) => Outcome::Installed,
        };
        let crds_left = self.leave(target.plan.as_ref(), crds_left);
        let left = crds_left.iter().map(|(crd, why)| format!("CRD {crd} is not finished. {why}"));
        let values = self.changed_values().filter(|_| event == Outcome::Reconfigured);
        let left = values.into_iter().chain(left).collect::<Vec<_>>().join(" ");
        self.note_target(now, event, &target, Some(left.as_str()).filter(|text| !text.is_empty()));
        let is_other = self.current.iter().all(|it| it.csv() != target.revision.csv());
        match &mut self.verification {
            _ if is_other => self.change_verification(verification.map(|it| *it), &target, attempt),
            // Other values, or a way back that was given up, bring other pods.
            Some(open) if open.step == VerificationStep::Watching => {
                open.since = now.clone();
                open.accepted.extend(target.spent_acceptances());
            }
            _ => {}
        }
        self.spend(target.spent_acceptances());
        let revision = Revision {
            since: now.clone(),
            crds_left,
            is_upgrade: !target.rollback,
            ..target.revision
        };
        // Turning back from a failed rollback must not forgive it, or it would be tried in a loop.
        if target.plan.is_some() {
            self.failed.retain(|failure| failure.version > *revision.version());
            (self.postponed, self.rendered) = (None, None);
        }
        self.hooks = None;
        self.retire_current();
        self.kept.retain(|kept| kept.csv() != revision.csv());
        self.kept.truncate(KEPT_REVISIONS);
        self.abandoned.clear();
        self.overwrites.clear();
        self.plan.iter_mut().for_each(|plan| plan.diff = None);
        self.current = Some(revision);
    }

    /// Names the values of the last change of config, unless other sources may have changed them since.
    fn changed_values(&self) -> Option<String> {
        let is_alone = self.config.values_from.is_empty() && self.preset.is_none();
        let [old, new] =
            [self.previous_config.as_ref()?, &self.config].map(|it| json!({"values": it.values}));
        let fields = changes::differing_fields("", &old, &new);
        (is_alone && !fields.is_empty())
            .then(|| format!("spec.config changed in {}.", some_of(fields, 8)))
    }

    /// Lists the hazards of the CRDs that are `left` in `plan`, and gives them as a revision has them.
    pub(super) fn leave(
        &mut self,
        plan: Option<&String>,
        left: Vec<LeftCrd>,
    ) -> Vec<(String, String)> {
        let own = self.plan.iter_mut().filter(|own| Some(&own.name) == plan);
        for summary in own.flat_map(|plan| &mut plan.started) {
            summary.hazards.splice(..0, left.iter().flat_map(|crd| crd.hazards.clone()));
            hazards::cap_objects(&mut summary.hazards);
        }
        left.into_iter().map(|crd| (crd.name, crd.why)).collect()
    }

    fn retire_current(&mut self) {
        self.kept.splice(..0, self.current.take());
    }

    fn reconfigure(&mut self, now: &Time, new: Configuration, author: Option<String>) {
        // Values take effect through a plan, which has its own entry.
        let has_changed = self.config.without_values() != new.config.without_values();
        let of_config = has_changed.then(|| {
            let [old, new] = [&self.config, &new.config].map(|it| json!(it.without_values()));
            // Only the fields are named, since this goes into Events and a value may be a password.
            let fields = some_of(changes::differing_fields("", &old, &new), 8);
            (format!("spec.config changed in {fields}."), author)
        });
        let of_preset = (self.preset != new.preset).then(|| match &new.preset {
            Some(preset) => (format!("Preset {} is now {}.", preset.name, preset.digest), None),
            None => ("The preset was removed.".to_owned(), None),
        });
        // A change before the first healthy revision is part of the install.
        if let Some(active) = self.current.as_ref().and(self.active()).cloned() {
            for (what, author) in of_config.into_iter().chain(of_preset) {
                self.note(now, Outcome::Reconfigured, active.release(), Some(&what)).changed_by =
                    author;
            }
        }
        if self.current.is_some() && self.config != new.config {
            let fits = |it: &Config| json!(it).to_string().len() <= MAX_PREVIOUS_CONFIG_BYTES;
            self.previous_config = Some(self.config.clone()).filter(fits);
        }
        (self.config, self.preset) = (new.config, new.preset);
    }
}

impl Configuration {
    pub fn of(record: &Record) -> Self {
        Self { config: record.config.clone(), preset: record.preset.clone() }
    }

    pub fn effective(&self) -> Config {
        self.preset.as_ref().map_or_else(|| self.config.clone(), |it| self.config.over(&it.config))
    }
}
