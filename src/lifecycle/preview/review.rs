//! Sums up the plans that one Subscription would go through.

use semver::Version;
use serde::Serialize;

use crate::api::{Hazard, HazardKind, Parsed, PermissionChanges, Subscription, Verb, kind};
use crate::compare::changes::{self, Existing};
use crate::lifecycle::plan::proposal::{Approval, Proposal};
use crate::lifecycle::{Considered, Notice, Policy, Record, Same};
use crate::render::{Rendered, crd};

/// What would come of one Subscription. This is the JSON that `keelson plan` prints.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub installed_version: Option<String>,
    /// The bundles that would be installed, in order, dependencies among them.
    pub path: Vec<PathStep>,
    /// From what runs now to the end of the path.
    pub changes: Vec<String>,
    pub permission_changes: PermissionChanges,
    /// Each at the first hop that it would hold.
    pub hazards: Vec<Hazard>,
    pub warnings: Vec<String>,
    /// Why it would get no further, whatever is approved or accepted.
    pub problem: Option<String>,
    /// Every field that differs.
    #[serde(skip)]
    pub diff: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PathStep {
    pub package: String,
    pub version: String,
    pub csv: String,
    pub digest: String,
    /// None if its plan would wait for approval.
    pub approved_by: Option<String>,
}

/// One package's way, from what runs now to where the preview has got.
struct Track {
    package: String,
    versions: [Option<Version>; 2],
    objects: [Same<Rendered>; 2],
}

pub struct Reviewer {
    review: Review,
    tracks: Vec<Track>,
    existing: Vec<Existing>,
    /// The hooks of every hop.
    runs: Vec<String>,
    /// The permissions that each hop gains, with its CSV. A later hop may give them up again.
    gains: Vec<(String, String)>,
    /// The plans that have been considered, and whether the last of them would not start.
    plans: usize,
    is_waiting: bool,
}

impl Reviewer {
    pub fn new(subscription: &Parsed<Subscription>, record: &Record) -> Self {
        let review = Review {
            namespace: subscription.home().into(),
            name: subscription.name().into(),
            package: subscription.spec.package.clone(),
            installed_version: record.current.as_ref().map(|current| current.version().to_string()),
            ..Review::default()
        };
        Self {
            review,
            tracks: Vec::new(),
            existing: Vec::new(),
            runs: Vec::new(),
            gains: Vec::new(),
            plans: 0,
            is_waiting: false,
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.review.warnings.contains(&warning) {
            self.review.warnings.push(warning);
        }
    }

    /// Takes in a pass, and returns whether it has started a plan.
    pub fn take_in(&mut self, notices: Vec<Notice>, policy: &Policy) -> bool {
        let has_started = notices.iter().any(|notice| matches!(notice, Notice::Started(_)));
        for notice in notices {
            match notice {
                Notice::Reconfigured(objects, hazards) => {
                    let package = self.review.package.clone();
                    self.tracks.push(Track { package, versions: [None, None], objects });
                    self.review.hazards.extend(hazards);
                }
                Notice::Considered(plan) => {
                    self.consider(plan, policy);
                    (self.plans, self.is_waiting) = (self.plans + 1, !has_started);
                }
                Notice::Stopped { obstacle, short_of_head } if !self.is_waiting => {
                    let held = short_of_head.filter(|_| obstacle.is_none());
                    held.into_iter().for_each(|held| self.warn(held.message));
                    self.review.problem = obstacle.map(|problem| problem.message);
                }
                _ => {}
            }
        }
        has_started
    }

    fn consider(&mut self, plan: Considered, policy: &Policy) {
        let Considered { proposal, assessment, running, approval, refusal, delay } = plan;
        let approver = match approval {
            Approval::Given(approver) => Some(approver),
            Approval::Missing(doubt @ Some(_)) => return self.review.problem = doubt,
            // The plan that waits is worth a review only where nothing else would happen.
            Approval::Missing(None) if self.plans == 0 => None,
            Approval::Missing(None) => {
                let next = proposal.moves.last().map(|it| it.headline()).unwrap_or_default();
                return self.warn(format!("A plan to {next} would then wait for approval."));
            }
        };
        let runs = assessment.summary.change_details.iter().filter(|it| it.verb == Verb::Run);
        self.runs.extend(runs.map(ToString::to_string));
        self.review.problem = refusal.map(|problem| problem.message);
        // The stored objects are as they are now at every hop, so a harm is found again and again.
        let is_outdated = |it: &&Hazard| self.plans > 0 && has_migrated(it, &proposal, &running);
        for hazard in assessment.summary.hazards.iter().filter(|it| !is_outdated(it)) {
            let is_known = self.review.hazards.iter().any(|known| cause(known) == cause(hazard));
            if !is_known || is_of_one_hop(hazard) {
                self.review.hazards.push(hazard.clone());
            }
        }
        let upgrades = proposal.moves.iter().any(|it| it.from().is_some() && !it.rollback);
        let delay = delay.filter(|_| self.plans == 0).map(|problem| problem.message);
        let warnings = delay.into_iter().chain(assessment.summary.warnings.iter().cloned());
        warnings.chain(policy.pacing().filter(|_| upgrades)).for_each(|warning| self.warn(warning));
        for (moving, before) in proposal.moves.iter().zip(running) {
            let (package, version) = (&moving.key().package, moving.revision.version());
            let ships =
                |existing: &Existing| moving.rendered.objects.iter().any(|it| it.id == existing.id);
            self.existing.retain(|existing| !ships(existing));
            let is_its =
                |it: &&Existing| ships(it) || before.objects.iter().any(|old| old.id == it.id);
            self.existing.extend(assessment.existing.iter().filter(is_its).cloned());
            self.review.path.push(PathStep {
                package: package.clone(),
                version: version.to_string(),
                csv: moving.revision.csv().into(),
                digest: moving.digest().into(),
                approved_by: approver.clone(),
            });
            // Its objects are there already, so only what the plan lists would change.
            if moving.adopts() {
                let changes =
                    assessment.summary.change_details.iter().filter(|it| it.verb != Verb::Keep);
                self.review.changes.extend(changes.map(ToString::to_string));
                continue;
            }
            let gained = changes::permissions(&before.objects, &moving.rendered.objects).gained;
            self.gains.extend(gained.into_iter().map(|line| (moving.revision.csv().into(), line)));
            if self.tracks.iter().all(|track| track.package != *package) {
                let (versions, objects) = ([None, None], [before.clone(), before]);
                // The Subscription's own comes first.
                let position = if *package == self.review.package { 0 } else { self.tracks.len() };
                self.tracks.insert(position, Track { package: package.clone(), versions, objects });
            }
            for track in self.tracks.iter_mut().filter(|track| track.package == *package) {
                if track.versions[1].replace(version.clone()).is_none() {
                    track.versions[0] = moving.from().map(|from| from.version().clone());
                }
                track.objects[1] = Same::of(&moving.rendered);
            }
        }
    }

    /// Notes the problem if the install would come to rest outside the versions that are asked for.
    pub fn check_goal(&mut self, policy: &Policy, record: &Record) {
        if let Some(((range, setting), end)) = policy.goal(record).zip(record.current.as_ref())
            && !self.is_waiting
            && !range.matches(end.version())
        {
            let message =
                format!("It would stay at {}, but {setting} asks for {range}.", end.version());
            self.review.problem.get_or_insert(message);
        }
    }

    pub fn sum_up(self) -> Review {
        let Self { mut review, tracks, existing, runs, gains, .. } = self;
        for Track { package, versions: [from, to], objects: [before, after] } in &tracks {
            let moved = to.as_ref().filter(|_| to != from);
            review.changes.extend(moved.map(|to| changes::headline(package, from.as_ref(), to)));
            let [old, new] = [before, after].map(|side| changes::without(&side.objects, &existing));
            review.changes.extend(changes::objects(&old, &new));
            let staying = Vec::from_iter(existing.iter().filter(|it| it.stays).cloned());
            let [old, new] = [before, after].map(|side| changes::without(&side.objects, &staying));
            changes::write_whole_diff(&mut review.diff, &old, &new);
            let permissions = changes::permissions(&before.objects, &after.objects);
            review.permission_changes.gained.extend(permissions.gained);
            review.permission_changes.lost.extend(permissions.lost);
        }
        let lasting = review.permission_changes.gained.clone();
        let passing = gains.iter().filter(|(_, line)| !lasting.contains(line));
        let passing = passing.map(|(csv, line)| format!("{line} (on the way, in {csv})"));
        review.permission_changes.gained.extend(passing);
        review.changes.extend(existing.iter().map(Existing::line).chain(runs));
        review
    }
}

/// Whether the hazard is of a stored version that the hop before, to `running`, will have moved on from.
fn has_migrated(hazard: &Hazard, proposal: &Proposal, running: &[Same<Rendered>]) -> bool {
    let id = kind::CRD.id("", &hazard.id.object);
    let old = running.iter().flat_map(|it| &it.objects).find(|it| it.id == id);
    let new = proposal.moves.iter().flat_map(|it| &it.rendered.objects).find(|it| it.id == id);
    hazard.id.kind == HazardKind::DroppedVersion
        && old
            .zip(new)
            .is_some_and(|(old, new)| crd::has_version(&new.body, crd::storage_version(&old.body)))
}

/// A chart's passwords and pods are checked as the hop before leaves them, so each such loss is a new one.
fn is_of_one_hop(hazard: &Hazard) -> bool {
    matches!(Vec::from_iter(hazard.id.object.split('/'))[..], ["secret" | "statefulset", _, _])
}

/// A hazard, but for the version that it belongs to.
fn cause(hazard: &Hazard) -> (&HazardKind, &str, &str) {
    (&hazard.id.kind, &hazard.id.object, &hazard.message)
}
