//! What keeps a process that no longer leads from writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The moment after which this process may write no more.
#[derive(Clone)]
pub struct Fence(pub(super) Arc<Mutex<Instant>>);

impl Fence {
    pub(super) fn deadline(&self) -> Instant {
        *self.0.lock()
    }

    /// Runs `write`, but never past the deadline: the client retries on its own, and this process
    /// may have been paused at any point.
    pub async fn guard<T>(&self, write: impl Future<Output = T>) -> Option<T> {
        let mut write = std::pin::pin!(write);
        let checked = |context: &mut std::task::Context| match Instant::now() < self.deadline() {
            true => write.as_mut().poll(context).map(Some),
            false => std::task::Poll::Ready(None),
        };
        std::future::poll_fn(checked).await
    }
}
