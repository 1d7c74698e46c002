//! How a verdict changes a record.

use crate::api::{Hazard, Outcome, Time};
use crate::lifecycle::{
    Failure, Record, Regression, Roll, Tally, Target, Verification, VerificationStep,
};

#[derive(Clone)]
pub enum Judgement {
    Passed(Tally),
    Regressed(Regression),
    Waived,
}

/// A CRD that cannot take its final form yet.
#[derive(Clone)]
pub struct LeftCrd {
    pub name: String,
    pub why: String,
    pub hazards: Vec<Hazard>,
}

impl Record {
    /// A version that is rolled back from as it has regressed counts as failed, and keeps its verdict.
    pub(super) fn change_verification(
        &mut self,
        new: Option<Verification>,
        target: &Target,
        attempt: String,
    ) {
        let has_passed = new.as_ref().is_some_and(|it| it.passed.is_some());
        if let Some(entry) = self.history.last_mut().filter(|_| has_passed) {
            entry.verified_objects = Some(0);
        }
        // These deletions have waited for a verdict that does not come.
        let unused = self.unproven().map(|it| it.accepted.clone()).unwrap_or_default();
        self.spent.retain(|id| !(id.is_of_a_deletion() && unused.contains(id)));
        let old = std::mem::replace(&mut self.verification, new).filter(|_| target.rollback);
        let Some((old, current)) = old.zip(self.current.as_ref()) else { return };
        if let Some(why) = old.complaint().filter(|_| old.version == *current.version()) {
            self.failed.push(Failure::of(current, attempt, &why));
            let (step, baseline) = (VerificationStep::Over, Roll::default());
            self.verification = Some(Verification { step, baseline, ..old });
        }
    }

    pub(super) fn judge(&mut self, now: &Time, judgement: Judgement) {
        let Some((mut it, current)) = self.unproven().cloned().zip(self.current.as_ref()) else {
            return;
        };
        let release = current.release();
        match judgement {
            Judgement::Regressed(regression) => {
                if it.regression.replace(regression).is_none() {
                    self.note(now, Outcome::Regressed, release, it.complaint().as_deref());
                }
                return self.verification = Some(it);
            }
            Judgement::Passed(tally) => {
                (it.regression, it.passed, it.tally) = (None, Some(now.clone()), tally);
                self.note(now, Outcome::Verified, release, Some(&it.praise())).verified_objects =
                    Some(it.judged());
            }
            Judgement::Waived => _ = self.note(now, Outcome::Waived, release, None),
        }
        let (step, baseline) = (VerificationStep::Finishing(now.clone()), Roll::default());
        self.verification = Some(Verification { step, baseline, ..it });
    }

    pub(super) fn conclude(&mut self, left: Vec<LeftCrd>) {
        let upgrade = self.history.iter().rfind(|entry| entry.event == Outcome::Upgraded);
        let plan = upgrade.and_then(|entry| entry.plan.clone());
        let left = self.leave(plan.as_ref(), left);
        self.current.iter_mut().for_each(|it| it.crds_left.clone_from(&left));
        self.verification.iter_mut().for_each(|it| it.step = VerificationStep::Over);
    }
}
