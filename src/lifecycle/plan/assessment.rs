//! What a check of a proposal has found, and for how long that holds.

use std::time::Duration;

use crate::api::{HazardId, InstallPlanStatus, Problem};
use crate::compare::changes::Existing;
use crate::lifecycle::{Overwrite, Undo};

const SOONEST_RECHECK: Duration = Duration::from_secs(5);
const LATEST_RECHECK: Duration = Duration::from_secs(60);
pub const ROUTINE_RECHECK: Duration = Duration::from_secs(1800);

pub struct Assessment {
    /// See [`Proposal::subject`].
    pub subject: String,
    /// When this subject was first assessed, when this time, and how long that took.
    pub since: Duration,
    pub made: Duration,
    pub took: Duration,
    /// The parts of the plan's status that describe it.
    pub summary: InstallPlanStatus,
    pub diff: String,
    pub existing: Vec<Existing>,
    /// All of them, though the summary lists only the first.
    pub hazards: Vec<HazardId>,
    /// For each move.
    pub overwrites: Vec<(Vec<Overwrite>, Vec<Undo>)>,
    /// Whether it rests on objects that are not watched, and so a hazard may arise unnoticed.
    pub is_perishable: bool,
    /// Whether a first install would have to wait for the admin's config.
    pub lacks_config: bool,
    /// A hazard that the tenant cannot accept.
    pub out_of_reach: Option<Problem>,
    /// Why it cannot be carried out, whatever is approved or accepted.
    pub refusal: Option<Problem>,
}

impl Assessment {
    pub fn is_clear(&self) -> bool {
        self.refusal.is_none() && self.summary.hazards.is_empty() && !self.lacks_config
    }

    /// Stored objects and roles are not watched, so a waiting plan is checked at intervals. For
    /// one that they hold, those grow with the wait and with the cost of a check.
    pub fn shelf_life(&self, now: Duration) -> Duration {
        let pause = ((self.made - self.since) / 10).max(self.took * 5);
        let pause = match (self.is_clear(), self.is_perishable) {
            (false, _) => pause.clamp(SOONEST_RECHECK, LATEST_RECHECK),
            (true, true) => LATEST_RECHECK,
            (true, false) => ROUTINE_RECHECK,
        };
        (self.made + pause).saturating_sub(now)
    }
}
