//! The view of a cluster and the queue of tasks, shared by the watches and the workers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::lifecycle::{Changes, Clock, Pass, Queue, View};

const BRIEF: Duration = Duration::from_millis(250);

pub struct Picture {
    /// Under one lock, so that no change falls between a pass and the topics that it then waits for.
    state: Mutex<(View, Queue)>,
    changed: Notify,
    started: Instant,
    pub continuity: Arc<Continuity>,
}

/// Whether the watches can be trusted to go on from where they were.
#[derive(Default)]
pub struct Continuity {
    pub was_away: AtomicBool,
    pub relist: Notify,
}

impl Default for Picture {
    fn default() -> Self {
        Self {
            state: Mutex::default(),
            changed: Notify::new(),
            started: Instant::now(),
            continuity: Arc::default(),
        }
    }
}

impl Picture {
    pub fn clock(&self) -> Clock {
        Clock { now: jiff::Timestamp::now(), elapsed: self.started.elapsed() }
    }

    /// It does not change afterwards, and costs next to nothing.
    pub fn view(&self) -> View {
        self.state.lock().0.clone()
    }

    pub fn with<T>(&self, access: impl FnOnce(&mut View, &mut Queue, Duration) -> T) -> T {
        let (view, queue) = &mut *self.state.lock();
        let outcome = access(view, queue, self.started.elapsed());
        self.changed.notify_waiters();
        outcome
    }

    /// Edits the view, and wakes the tasks that the changes concern.
    pub fn change(&self, edit: impl FnOnce(&mut View, &mut Changes)) {
        self.with(|view, queue, now| {
            let mut changes = Changes::default();
            edit(view, &mut changes);
            queue.announce(changes, now);
        });
    }

    /// Waits for a task that is due and not running.
    pub async fn next_pass(&self) -> Pass {
        loop {
            let changed = self.changed.notified();
            let soonest = {
                let queue = &mut self.state.lock().1;
                match queue.start(self.started.elapsed()) {
                    Some(pass) => return pass,
                    None => queue.next_time(),
                }
            };
            match soonest.and_then(|time| self.started.checked_add(time)) {
                Some(time) => drop(timeout_at(time, changed).await),
                None => changed.await,
            }
        }
    }

    async fn wait(&self, holds: impl Fn(&View) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.state.lock().0) {
                return;
            }
            changed.await;
        }
    }

    pub async fn wait_until(&self, limit: Duration, holds: impl Fn(&View) -> bool) {
        drop(timeout(limit, self.wait(holds)).await);
    }

    /// Completes once `is_so`, to end work that is raced against it. Work that is brief pays nothing for it.
    pub async fn pointless(&self, is_so: impl Fn(&View) -> bool) {
        tokio::time::sleep(BRIEF).await;
        self.wait(is_so).await;
    }
}
