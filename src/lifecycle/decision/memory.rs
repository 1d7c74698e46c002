//! What a task keeps from one pass to the next. All of it may be lost at a restart.
//!
//! Times are those of [`Clock::elapsed`](crate::lifecycle::Clock).

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::Topic;
use crate::lifecycle::plan::proposal::Assessment;

/// So many repairs in quick succession are taken for a fight with another tool.
const PROMPT_REPAIRS: u32 = 5;

#[derive(Default)]
pub struct Memory {
    pub objects: HashMap<Topic, Upkeep>,
    /// What is rolling out and since when. Time while Keelson is down must not count against it.
    pub clock: Option<(String, Duration)>,
    pub assessment: Option<Arc<Assessment>>,
    /// A fingerprint of the Operator object's status, as last written or seen.
    pub components: Option<u64>,
    pub poll: Poll,
    /// Stored revisions that no record names, and since when.
    pub strays: BTreeMap<String, Duration>,
}

/// The last attempt to read a catalog.
#[derive(Clone, Copy, Default)]
pub struct Poll {
    /// A fingerprint of all that it depended on.
    pub inputs: u64,
    /// When the next is due regardless.
    pub due: Option<Duration>,
    pub failures: u32,
}

/// What is known of an applied object beyond what the cluster says.
#[derive(Clone, Copy, Default)]
pub struct Upkeep {
    /// Fingerprints of its digest and of its owned fields, when it was last in order.
    pub digest: u64,
    pub fields: u64,
    repairs: u32,
    last_repair: Option<Duration>,
}

impl Upkeep {
    fn pause(&self) -> Duration {
        let excess = self.repairs.checked_sub(PROMPT_REPAIRS);
        excess.map_or(Duration::ZERO, |excess| Duration::from_secs(5 << excess.min(6)))
    }

    /// How long the next repair has to wait.
    pub fn delay(&self, now: Duration) -> Duration {
        self.last_repair.map_or(Duration::ZERO, |last| (last + self.pause()).saturating_sub(now))
    }

    pub fn count_repair(&mut self, now: Duration) {
        let calm = self.pause() + Duration::from_secs(30);
        let is_in_a_row = self.last_repair.is_some_and(|last| now <= last + calm);
        self.repairs = if is_in_a_row { self.repairs + 1 } else { 1 };
        self.last_repair = Some(now);
    }
}
