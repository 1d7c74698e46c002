//! Slows a command down to the rate that a registry allows.
//!
//! Some, such as ECR Public, take one manifest a second and do not say when to come back.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FIRST_GAP: Duration = Duration::from_millis(150);
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// A registry that takes nothing for so long has run out of quota, and going slower will not help.
const PATIENCE: Duration = Duration::from_secs(60);

/// A host, and whether manifests are meant: registries count those apart from blobs.
pub type Lane = (String, bool);

struct Pace {
    gap: Duration,
    next_turn: Instant,
    slowed_at: Instant,
    refused_since: Option<Instant>,
}

/// Only the lanes that have refused a request.
#[derive(Default)]
pub struct Paces(Mutex<HashMap<Lane, Pace>>);

impl Paces {
    /// Waits until a request may be sent, and gives the time at which it began to wait.
    pub async fn take_turn(&self, lane: &Lane) -> Instant {
        let now = Instant::now();
        let turn = self.0.lock().get_mut(lane).map(|pace| {
            let turn = pace.next_turn.max(now);
            pace.next_turn = turn + pace.gap;
            turn
        });
        if let Some(turn) = turn {
            tokio::time::sleep_until(turn).await;
        }
        now
    }

    pub fn speed_up(&self, lane: &Lane) {
        if let Some(pace) = self.0.lock().get_mut(lane) {
            (pace.gap, pace.refused_since) = (pace.gap.mul_f64(0.97), None);
        }
    }

    /// Notes the refusal of a request that took its turn at `queued_at`, and says whether to send
    /// it again.
    pub fn slow_down(&self, lane: &Lane, queued_at: Instant, asked: Option<Duration>) -> bool {
        let (mut paces, now) = (self.0.lock(), Instant::now());
        let first = Pace { gap: FIRST_GAP, next_turn: now, slowed_at: now, refused_since: None };
        let pace = paces.entry(lane.clone()).or_insert(first);
        // Requests that were queued together are one sign, not many.
        if pace.slowed_at < queued_at {
            (pace.gap, pace.slowed_at) = ((pace.gap * 2).clamp(FIRST_GAP, LONGEST_GAP), now);
        }
        let resume_at = now + asked.unwrap_or_default().max(pace.gap);
        let is_worth_it = resume_at - *pace.refused_since.get_or_insert(now) <= PATIENCE;
        if is_worth_it {
            pace.next_turn = pace.next_turn.max(resume_at);
        }
        is_worth_it
    }
}
