//! How a record moves from one revision to the next, and what its history notes on the way.

use super::{Failure, Record, Revision, Target};
use crate::api::{HistoryEntry, Outcome, Time, cap_message};

const KEPT_REVISIONS: usize = 3;
const KEPT_HISTORY: usize = 20;

impl Record {
    pub fn note(
        &mut self,
        now: &Time,
        event: Outcome,
        revision: &Revision,
        message: Option<&str>,
    ) -> &mut HistoryEntry {
        let excess = (self.history.len() + 1).saturating_sub(KEPT_HISTORY);
        self.history.drain(..excess);
        self.history.push_mut(HistoryEntry {
            time: now.clone(),
            event,
            version: revision.version().to_string(),
            digest: revision.digest().map(Into::into),
            plan: None,
            approved_by: None,
            approved_at: None,
            changed_by: None,
            message: message.map(|text| cap_message(text).chars().take(500).collect()),
        })
    }

    fn note_target(&mut self, now: &Time, event: Outcome, target: &Target, message: Option<&str>) {
        let entry = self.note(now, event, &target.revision, message);
        entry.plan = target.plan.clone();
        entry.approved_by = target.approved_by.clone();
        entry.approved_at = target.approved_at.clone();
        entry.changed_by = target.changed_by.clone();
    }

    /// Sets out for `target`, giving up any other.
    pub fn begin(&mut self, now: &Time, target: Target) {
        self.abandon(now, "A newer plan took its place.");
        self.abandoned.retain(|revision| revision.csv() != target.revision.csv());
        self.waited_under_olm = None;
        self.target = Some(target);
    }

    /// Gives up the target.
    pub fn abandon(&mut self, now: &Time, why: &str) {
        let Some(target) = self.target.take() else {
            return;
        };
        if target.plan.as_ref().is_some_and(|plan| self.outcome_of(plan).is_none()) {
            self.note_target(now, Outcome::Superseded, &target, Some(why));
        }
        if self.current.as_ref().is_none_or(|current| current.csv() != target.revision.csv()) {
            self.abandoned.push(target.revision);
        }
    }

    /// Gives up the target and heads back to the current revision.
    pub fn turn_back(&mut self, now: &Time, why: &str) {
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
        });
    }

    /// The target has run out of time. Only a move away from a healthy revision counts as failed.
    pub fn time_out(&mut self, now: &Time, attempt: &str, why: &str, roll_back: bool) {
        let Some(target) = &mut self.target else {
            return;
        };
        target.stalled = true;
        let target = target.clone();
        if self.current.is_none() || target.plan.is_none() {
            return;
        }
        self.note_target(now, Outcome::Failed, &target, Some(why));
        self.failed.push(Failure {
            csv: target.revision.csv().into(),
            version: target.revision.version().clone(),
            digest: target.revision.digest().map(Into::into),
            attempt: attempt.into(),
            message: cap_message(why),
        });
        if roll_back {
            self.turn_back(now, why);
        }
    }

    /// The target is healthy, and what it replaces is gone.
    pub fn arrive(&mut self, now: &Time, crds_left: Vec<(String, String)>) {
        let Some(target) = self.target.take() else {
            return;
        };
        let event = match (&self.current, target.rollback) {
            (_, true) => Outcome::RolledBack,
            (Some(_), false) => Outcome::Upgraded,
            (None, false) => Outcome::Installed,
        };
        let left = crds_left.iter().map(|(crd, why)| format!("CRD {crd} stays as it is: {why}."));
        let left = left.collect::<Vec<_>>().join(" ");
        self.note_target(now, event, &target, Some(left.as_str()).filter(|text| !text.is_empty()));
        let revision = Revision { since: now.clone(), crds_left, ..target.revision };
        // Turning back from a failed rollback must not forgive it, or it would be tried in a loop.
        if target.plan.is_some() {
            self.failed.retain(|failure| failure.version > *revision.version());
        }
        self.retire_current();
        self.kept.retain(|kept| kept.csv() != revision.csv());
        self.kept.truncate(KEPT_REVISIONS);
        self.abandoned.clear();
        self.plan.iter_mut().for_each(|plan| plan.diff = None);
        self.current = Some(revision);
    }

    pub fn retire_current(&mut self) {
        self.kept.splice(..0, self.current.take());
    }
}
