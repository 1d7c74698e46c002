//! The locks that decisions ask for. Each is on a set of topics, and is taken whole or not at all.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::lifecycle::Topic;

#[derive(Default)]
pub struct Locks {
    held: Mutex<HashSet<Topic>>,
    freed: Notify,
}

/// Dropping it unlocks.
pub struct Lock(Arc<Locks>, Vec<Topic>);

impl Locks {
    pub async fn take(self: &Arc<Self>, topics: &[Topic]) -> Lock {
        loop {
            let freed = self.freed.notified();
            {
                let mut held = self.held.lock();
                if !topics.iter().any(|topic| held.contains(topic)) {
                    held.extend(topics);
                    return Lock(self.clone(), topics.into());
                }
            }
            freed.await;
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.held.lock().retain(|topic| !self.1.contains(topic));
        self.0.freed.notify_waiters();
    }
}
