//! Bounds the memory that large bundles take while passes work on them.
//!
//! Unpacked and rendered, a bundle is a few hundred times its stored size. The API server takes
//! large CRDs no faster for being sent more of them at once, so waiting here costs no time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// In stored bytes. A larger bundle gets all of it.
const CAPACITY: u32 = 160 * 1024;
/// Those inside may be stuck on a webhook or a long scan, and must not hold up the others for it.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct MemoryBudget {
    space: Arc<Semaphore>,
    entries: AtomicU64,
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self { space: Arc::new(Semaphore::new(CAPACITY as usize)), entries: AtomicU64::new(0) }
    }
}

impl MemoryBudget {
    /// Waits for space for as long as the queue moves, and then goes on without.
    pub async fn reserve(&self, stored_bytes: usize) -> Option<OwnedSemaphorePermit> {
        let size = u32::try_from(stored_bytes).unwrap_or(CAPACITY).min(CAPACITY);
        let mut turn = std::pin::pin!(self.space.clone().acquire_many_owned(size));
        loop {
            let before = self.entries.load(Ordering::Relaxed);
            match tokio::time::timeout(PATIENCE, &mut turn).await {
                Err(_) if self.entries.load(Ordering::Relaxed) != before => {}
                outcome => {
                    self.entries.fetch_add(1, Ordering::Relaxed);
                    return outcome.ok().and_then(Result::ok);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const LARGE: usize = CAPACITY as usize;

    #[tokio::test]
    async fn a_large_bundle_waits_for_another() {
        let budget = MemoryBudget::default();
        let first = budget.reserve(LARGE * 10).await;
        let mut second = std::pin::pin!(budget.reserve(LARGE));

        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test]
    async fn one_that_is_stuck_inside_does_not_keep_the_others_out() {
        let budget = MemoryBudget::default();
        let _stuck = budget.reserve(LARGE).await;

        assert!(budget.reserve(LARGE).await.is_none());
    }
}
