//! An amount of memory or disk that tasks take shares of, and wait for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// An eighth is kept for small shares, so that large ones which are held for long stop only their like.
pub struct Quota {
    capacity: u64,
    used: Mutex<u64>,
    freed: Notify,
    /// Each share that waits to grow has a copy. New large ones stand back for those, or they would
    /// take all that is freed.
    growing: Arc<()>,
}

/// Lets new shares look again once a share no longer waits, even if it has given up.
struct Growing<'a>(Option<Arc<()>>, &'a Notify);

impl Drop for Growing<'_> {
    fn drop(&mut self) {
        if self.0.take().is_some() {
            self.1.notify_waiters();
        }
    }
}

/// Dropping it gives it back.
pub struct Share(Arc<Quota>, u64);

impl Quota {
    pub fn new(capacity: u64) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            used: Mutex::new(0),
            freed: Notify::new(),
            growing: Arc::default(),
        })
    }

    pub fn used(&self) -> u64 {
        *self.used.lock()
    }

    pub async fn take(self: &Arc<Self>, size: u64) -> Share {
        let mut share = Share(self.clone(), 0);
        share.grow(size).await;
        share
    }
}

impl Share {
    /// A share that is too large for its part has to be the only one.
    pub async fn grow(&mut self, more: u64) {
        let Quota { capacity, used, freed, growing } = &*self.0;
        let (is_new, is_small) = (self.1 == 0, self.1 + more <= capacity / 16);
        let _growing = Growing((!is_new).then(|| growing.clone()), freed);
        let limit = if is_small { *capacity } else { capacity / 8 * 7 };
        loop {
            let freed = freed.notified();
            {
                let mut used = used.lock();
                let stands_back = is_new && !is_small && Arc::strong_count(growing) > 1;
                if !stands_back && (*used == self.1 || more == 0 || *used + more <= limit) {
                    (*used, self.1) = (*used + more, self.1 + more);
                    return;
                }
            }
            freed.await;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *self.0.used.lock() -= self.1;
        self.0.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_share_waits_for_another_and_a_small_one_passes_both() {
        let quota = Quota::new(160);
        let first = quota.take(100).await;
        let mut second = std::pin::pin!(quota.take(100));

        assert!((&mut second).now_or_never().is_none());
        assert!(quota.take(10).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
