//! What a task keeps from one pass to the next. All of it may be lost at a restart.
//!
//! Times are those of [`Clock::elapsed`](crate::lifecycle::Clock).

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::plan::assessment::Assessment;
use crate::lifecycle::{Identity, LeftCrd, Topic};
use crate::render::chart::Refusal;

/// So many repairs in quick succession are taken for a fight with another tool.
const PROMPT_REPAIRS: u32 = 5;

#[derive(Default)]
pub struct Memory {
    /// None of it holds in another [`View::era`](crate::lifecycle::View).
    pub era: u64,
    pub objects: HashMap<Topic, Upkeep>,
    /// What is rolling out, and since when its time has not been added to the record's.
    pub clock: Option<(String, Duration)>,
    /// By the CRD's name.
    pub crds: HashMap<String, CrdCheck>,
    pub migrations: HashMap<String, Migration>,
    pub assessment: Option<Arc<Assessment>>,
    /// The last chart that could not be rendered: its inputs, why, and when to try again.
    pub refusal: Option<(String, Refusal, Duration)>,
    /// A fingerprint of the Operator object's status, as last written or seen.
    pub components: Option<u64>,
    pub poll: Poll,
    pub look: Option<Look>,
    /// Stored revisions that no record names and that are not labelled so yet, and since when.
    pub strays: BTreeMap<String, Duration>,
}

/// What came of the last look at a CRD that is not as its bundle has it.
#[derive(Clone)]
pub struct CrdCheck {
    /// A fingerprint of all that it depended on but the stored objects.
    pub inputs: u64,
    pub since: Duration,
    /// When to look again, if the stored objects matter.
    pub due: Option<Duration>,
    pub left: Option<LeftCrd>,
}

/// The last look at a version that is being verified.
#[derive(Clone)]
pub struct Look {
    /// A fingerprint of the verification and of the spec.
    pub subject: u64,
    pub next: Duration,
    pub failing: BTreeSet<Identity>,
    pub is_operator_ailing: bool,
    /// Whether it found faults, and none that the look before had.
    pub is_in_doubt: bool,
    /// Why nothing could be seen.
    pub trouble: Option<String>,
}

/// How far the rewriting of a CRD's objects has come. Starting over is harmless.
#[derive(Clone, Default)]
pub struct Migration {
    /// A fingerprint of the CRD.
    pub edition: u64,
    pub keeping: Vec<String>,
    pub last: Page,
    pub done: u64,
    /// How many were done when it was last reported.
    pub reported: u64,
    pub is_finished: bool,
    /// In a row.
    pub failures: u32,
}

#[derive(Clone, Default)]
pub struct Page {
    pub objects: u64,
    /// How many follow, if the API server says, and where.
    pub remaining: Option<u64>,
    pub next: Option<String>,
}

impl Migration {
    pub fn advance(&mut self, page: Page) {
        (self.done, self.is_finished, self.failures) =
            (self.done + page.objects, page.next.is_none(), 0);
        self.last = page;
    }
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
