//! Which acceptances are used up, and so cover no further loss.

use semver::Version;

use super::Transition;
use crate::api::HazardId;
use crate::lifecycle::{Record, Target};

const KEPT_ACCEPTANCES: usize = 2000;

impl Transition {
    /// For an install that begins at `version`. The acceptances up to there that its spec has come with
    /// were written for another install, such as in another cluster.
    pub fn lapse(accepted: &[String], version: &Version) -> Self {
        let ids = accepted.iter().filter_map(|id| id.parse::<HazardId>().ok());
        let is_past = |id: &HazardId| id.version.cmp_precedence(version).is_le();
        Self::Spend(ids.filter(|id| is_for_one_use(id) && is_past(id)).collect())
    }
}

impl Record {
    /// Those that cover no loss by a move to `content`, with the ones of the move that is under way.
    pub fn used_acceptances(&self, content: &str) -> Vec<HazardId> {
        let retried = self.postponed.iter().filter(|it| it.content == content);
        let spent =
            self.spent.iter().filter(|id| !retried.clone().any(|it| it.accepted.contains(id)));
        spent.cloned().chain(self.target.iter().flat_map(Target::acceptances_for_writes)).collect()
    }

    pub(super) fn spend(&mut self, acceptances: impl IntoIterator<Item = HazardId>) {
        for id in acceptances {
            if !self.spent.contains(&id) {
                self.spent.push(id);
            }
        }
        self.spent.drain(..self.spent.len().saturating_sub(KEPT_ACCEPTANCES));
    }
}

impl Target {
    pub(super) fn spent_acceptances(&self) -> impl Iterator<Item = HazardId> {
        self.accepted.iter().filter(|id| is_for_one_use(id)).cloned()
    }

    /// Those that it may have used before it arrives.
    pub(super) fn acceptances_for_writes(&self) -> impl Iterator<Item = HazardId> {
        self.spent_acceptances().filter(|id| !id.is_of_a_deletion())
    }
}

/// An acceptance for a CRD lasts, as that may be finished long afterwards.
fn is_for_one_use(id: &HazardId) -> bool {
    id.object.contains('/')
}
