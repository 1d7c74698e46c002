//! Follows one Subscription from hop to hop, supposing that each becomes healthy.

use std::time::Duration;

use semver::Version;

use super::super::advance::{self, Progress};
use super::super::assess::{self, Assessment};
use super::super::gate::{self, Approval};
use super::super::propose::Proposal;
use super::super::{Pass, configure, conflicts, missing};
use super::{Review, Step};
use crate::api::{Hazard, HazardKind, Result};
use crate::compare::changes::{self, Kept};
use crate::controller::{Problem, catalog, group, now};
use crate::lifecycle::{Intent, Key, Policy, Record, Revision, intent};
use crate::render::{Object, Scope};

/// Far more than the longest real channel has, but a bound all the same.
const MAX_HOPS: usize = 1000;
const PULL_POLL: Duration = Duration::from_millis(100);

/// One package's way, from what runs now to where the walk has got.
struct Track {
    key: Key,
    from: Option<Version>,
    before: Vec<Object>,
    reached: Option<Revision>,
    objects: Vec<Object>,
}

struct Walk<'a> {
    pass: &'a Pass<'a>,
    policy: &'a Policy,
    scope: Scope,
    /// As it would be by now.
    record: Record,
    tracks: Vec<Track>,
    kept: Vec<Kept>,
    review: &'a mut Review,
}

/// Fills in `review`, and returns what would stop the Subscription, if anything would.
pub async fn run(pass: &Pass<'_>, policy: &Policy, review: &mut Review) -> Result<Option<Problem>> {
    let mut running = pass.record()?;
    if pass.is_suspended() {
        review.warnings.push("spec.suspend stops upgrades and repairs.".into());
        return Ok(None);
    }
    running.hold = policy.hold.clone().unwrap_or(running.hold);
    if running.target.is_some() && intent(&running, policy) == Intent::Continue {
        running.arrive(&now(), Vec::new());
        review.warnings.push("A plan is under way. This is what would follow it.".into());
    }
    running.target = None;
    let configured = configure::applied(pass.context, running.clone(), policy).await?;
    let (scope, mut record) = match (group::scope(pass.context, &pass.key.namespace), configured) {
        (Ok(scope), Ok(record)) => (scope, record),
        (Err(problem), _) | (_, Err(problem)) => return Ok(Some(problem)),
    };
    let attempt = Policy::attempt(Some(policy), &record);
    record.failed.retain(|failure| failure.attempt == attempt);
    review.hazards = missing::config_hazards(pass.context, policy, &running, &record).await?;
    let mut walk = Walk {
        pass,
        policy,
        scope,
        record: record.clone(),
        tracks: Vec::new(),
        kept: Vec::new(),
        review,
    };
    walk.track(&running, &record).await?;
    let problem = walk.go().await?;
    walk.sum_up();
    Ok(problem)
}

impl Walk<'_> {
    /// Starts to follow a package. `configured` is `running` with the config of the manifests.
    async fn track(&mut self, running: &Record, configured: &Record) -> Result<()> {
        let context = self.pass.context;
        self.tracks.push(Track {
            key: running.key.clone(),
            from: running.current.as_ref().map(|current| current.version().clone()),
            before: assess::rendered_current(context, running, &self.scope).await?,
            reached: running.current.clone(),
            objects: assess::rendered_current(context, configured, &self.scope).await?,
        });
        Ok(())
    }

    async fn go(&mut self) -> Result<Option<Problem>> {
        let pass = self.pass;
        for hop in 0..MAX_HOPS {
            let mut proposal = match self.next().await? {
                Ok(Some(proposal)) => proposal,
                Ok(None) => return Ok(self.unreached()),
                Err(problem) => return Ok(Some(problem)),
            };
            let running = self.start_from_here(&mut proposal).await?;
            if proposal.moves.is_empty() {
                break;
            }
            if let Err(problem) = conflicts::settle(pass, &mut proposal, &self.scope).await? {
                return Ok(Some(problem));
            }
            let assessment = assess::against(pass, &proposal, &self.scope, &running).await?;
            let approver = match gate::approval(pass, &proposal, &assessment).await? {
                Approval::Given(approver) => Some(approver),
                Approval::Missing(Some(doubt)) => {
                    return Ok(Some(Problem::new(advance::REQUIRES_APPROVAL, doubt)));
                }
                // The plan that waits is worth a review only where nothing else would happen.
                Approval::Missing(None) if hop == 0 => None,
                Approval::Missing(None) => {
                    let next = proposal.moves.last().map(|one| one.headline()).unwrap_or_default();
                    self.review
                        .warnings
                        .push(format!("A plan to {next} would then wait for approval."));
                    break;
                }
            };
            let wait = gate::bad_moment(pass, &proposal).filter(|_| hop == 0);
            self.review.warnings.extend(wait.map(|problem| problem.message));
            let rejection = gate::rejection(pass, &proposal).filter(|_| approver.is_some());
            self.take(proposal, &assessment, &approver);
            let refusal = rejection.or(assessment.refusal);
            if refusal.is_some() || approver.is_none() {
                return Ok(refusal);
            }
        }
        Ok(None)
    }

    async fn next(&mut self) -> Result<Result<Option<Proposal>, Problem>> {
        loop {
            let mut progress = Progress::default();
            match advance::find(self.pass, self.policy, &self.record, &mut progress).await? {
                Err(problem) if problem.reason == catalog::PULLING => {
                    tokio::time::sleep(PULL_POLL).await
                }
                Err(problem) => return Ok(Err(problem)),
                Ok(Some((proposal, _))) => return Ok(Ok(Some(proposal))),
                Ok(None) => {
                    self.review.warnings.extend(progress.short_of_head.map(|held| held.message));
                    return Ok(Ok(None));
                }
            }
        }
    }

    fn unreached(&self) -> Option<Problem> {
        let (range, setting) = self.policy.goal(&self.record)?;
        let end = self.record.current.as_ref()?.version();
        let message = format!("It would stay at {end}, but {setting} asks for {range}.");
        (!range.matches(end)).then(|| Problem::new("VersionNotReached", message))
    }

    /// The planner starts from the cluster. This makes `proposal` start from the earlier hops, and
    /// returns the objects that each of its moves would then find.
    async fn start_from_here(&mut self, proposal: &mut Proposal) -> Result<Vec<Vec<Object>>> {
        let mut running = Vec::new();
        for mut one in std::mem::take(&mut proposal.moves) {
            if self.tracks.iter().all(|track| track.key != *one.key()) {
                self.track(&one.record, &one.record).await?;
            }
            let track = self.tracks.iter().find(|track| track.key == *one.key());
            let is_there = |track: &&Track| {
                track.reached.as_ref().is_some_and(|at| at.content == one.revision.content)
            };
            let Some(track) = track.filter(|track| !is_there(track)) else {
                continue;
            };
            one.record.current = track.reached.clone();
            one.rollback &= one.from().is_some_and(|from| one.revision.version() < from.version());
            running.push(track.objects.clone());
            proposal.moves.push(one);
        }
        Ok(running)
    }

    fn take(&mut self, proposal: Proposal, assessment: &Assessment, approver: &Option<String>) {
        let review = &mut *self.review;
        // The stored objects are as they are now at every hop, so a harm is found again and again.
        for hazard in &assessment.summary.hazards {
            if !review.hazards.iter().any(|known| cause(known) == cause(hazard)) {
                review.hazards.push(hazard.clone());
            }
        }
        let upgrades = proposal.moves.iter().any(|one| one.from().is_some() && !one.rollback);
        let pacing = self.policy.pacing().filter(|_| upgrades);
        for warning in assessment.summary.warnings.iter().chain(&pacing) {
            if !review.warnings.contains(warning) {
                review.warnings.push(warning.clone());
            }
        }
        for one in proposal.moves {
            let ships = |kept: &Kept| one.rendered.objects.iter().any(|it| it.id == kept.id);
            self.kept.retain(|kept| !ships(kept));
            self.kept.extend(assessment.kept.iter().filter(|kept| ships(kept)).cloned());
            review.path.push(Step {
                package: one.key().package.clone(),
                version: one.revision.version().to_string(),
                csv: one.revision.csv().into(),
                digest: one.digest().into(),
                approved_by: approver.clone(),
            });
            if one.key() == self.pass.key {
                self.record.current = Some(one.revision.clone());
            }
            if let Some(track) = self.tracks.iter_mut().find(|track| track.key == *one.key()) {
                (track.reached, track.objects) = (Some(one.revision), one.rendered.objects);
            }
        }
    }

    fn sum_up(self) {
        let review = self.review;
        for track in &self.tracks {
            let end = track.reached.as_ref().map(Revision::version);
            let moved = end.filter(|_| end != track.from.as_ref());
            review.changes.extend(
                moved.map(|end| changes::headline(&track.key.package, track.from.as_ref(), end)),
            );
            let [old, new] =
                [&track.before, &track.objects].map(|side| changes::without(side, &self.kept));
            review.changes.extend(changes::objects(&old, &new));
            let permissions = changes::permissions(&track.before, &track.objects);
            review.permission_changes.gained.extend(permissions.gained);
            review.permission_changes.lost.extend(permissions.lost);
        }
        review.changes.extend(self.kept.iter().map(Kept::line));
    }
}

/// A hazard, but for the version that it belongs to.
fn cause(hazard: &Hazard) -> (&HazardKind, &str, &str) {
    (&hazard.id.kind, &hazard.id.object, &hazard.message)
}
