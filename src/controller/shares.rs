//! How namespaces share the memory and the processors, so that none can take them from the others.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::{Error, ErrorKind, HOME_NAMESPACE, Result};
use crate::interrupt::Interrupt;
use crate::quota::{Quota, Share};

/// For the weight of the revisions that passes have unpacked, and so also for those of one plan. A pass
/// takes up to three times that, with the cluster's CRDs and the forms between.
const UNPACKED_BYTES: u64 = 120 << 20;
/// What the passes of one namespace keep to, while they move. The API server takes large CRDs no
/// faster for being sent more of them at once, so waiting costs no time.
const UNPACKED_KIB_PER_NAMESPACE: u32 = 5 << 10;
const PATIENCE: Duration = Duration::from_secs(5);

/// One `T` for each namespace, for as long as anyone has it.
pub struct PerNamespace<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for PerNamespace<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerNamespace<T> {
    pub fn get(&self, namespace: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        all.retain(|_, it| it.strong_count() > 0);
        all.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::new(make());
            all.insert(namespace.into(), Arc::downgrade(&new));
            new
        })
    }
}

/// A line that keeps memory low. Whoever is stuck inside, on a webhook or a long scan, holds up nobody.
pub struct Line {
    capacity: u32,
    space: Arc<Semaphore>,
    entries: AtomicU64,
}

impl Line {
    pub fn new(capacity: u32) -> Self {
        let space = Arc::new(Semaphore::new(capacity as usize));
        Self { capacity, space, entries: AtomicU64::new(0) }
    }

    /// Waits for space for as long as the line moves, and then goes on without.
    pub async fn enter(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        let size = u32::try_from(size).unwrap_or(u32::MAX).min(self.capacity);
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

/// The memory for unpacked revisions.
pub struct MemoryBudget {
    quota: Arc<Quota>,
    lines: PerNamespace<Line>,
    /// Held by the one pass that may wait for more while it has some.
    growth: Semaphore,
}

/// What one pass has of it.
#[derive(Default)]
pub struct Reservation {
    /// By digest.
    weights: HashMap<String, u64>,
    share: Option<Share>,
    place: Option<(Arc<Line>, Option<OwnedSemaphorePermit>)>,
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self {
            quota: Quota::new(UNPACKED_BYTES),
            lines: PerNamespace::default(),
            growth: Semaphore::new(1),
        }
    }
}

impl Reservation {
    pub fn weight(&self) -> u64 {
        self.weights.values().sum()
    }
}

impl MemoryBudget {
    /// Adds the revision `digest` to what a pass in `namespace` has.
    pub async fn reserve(
        &self,
        namespace: &str,
        has: &mut Reservation,
        (digest, weight): (&str, usize),
    ) -> Result<()> {
        if has.weights.contains_key(digest) {
            return Ok(());
        }
        let total = has.weight() + weight as u64;
        if total > UNPACKED_BYTES {
            return Err(ErrorKind::Invalid.because(format!(
                "the bundles of one plan, with those that they replace, pass the limit of {} MiB \
                 unpacked; subscribe to its dependencies first",
                UNPACKED_BYTES >> 20
            )));
        } else if has.weights.is_empty() {
            let line = self.lines.get(namespace, || Line::new(UNPACKED_KIB_PER_NAMESPACE));
            has.place = Some((line.clone(), line.enter(weight >> 10).await));
            has.share = Some(self.quota.take(total).await);
        } else {
            // Two that wait with a part each would wait for ever, so the second ends and frees its own.
            let turn = self.growth.try_acquire();
            let patience = if turn.is_ok() { PATIENCE } else { Duration::ZERO };
            let earlier = has.share.as_mut().map(|share| share.grow(weight as u64));
            let grown = tokio::time::timeout(patience, OptionFuture::from(earlier)).await;
            grown.map_err(|_| Error::other("other large bundles have the memory"))?;
        }
        has.weights.insert(digest.into(), weight as u64);
        Ok(())
    }
}

/// Runs long computations off the threads that serve requests, one at a time for each namespace.
pub struct Processors {
    /// For all namespaces but the home one.
    tenants: Arc<Semaphore>,
    namespaces: PerNamespace<Arc<Semaphore>>,
}

impl Processors {
    /// `at_once` bounds the memory that tenants' computations take together.
    pub fn new(at_once: usize) -> Self {
        Self { tenants: Arc::new(Semaphore::new(at_once)), namespaces: PerNamespace::default() }
    }

    /// Waits for the namespace's turn, which lasts until the result is dropped.
    pub async fn turn(&self, namespace: &str) -> impl Send + use<> {
        let own = self.namespaces.get(namespace, || Arc::new(Semaphore::new(1)));
        let turn = Arc::<Semaphore>::clone(&own).acquire_owned().await;
        let place = match namespace {
            HOME_NAMESPACE => None,
            _ => Some(self.tenants.clone().acquire_owned().await),
        };
        (own, turn, place)
    }

    /// If the future is dropped, `work` is interrupted.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce(&Interrupt) -> T + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn(namespace).await;
        let interrupt = Interrupt::default();
        let _waiter = interrupt.waiter();
        let work = tokio::task::spawn_blocking(move || {
            let _held = turn;
            work(&interrupt)
        });
        work.await.map_err(|error| Error::other(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn one_that_is_stuck_in_a_line_does_not_keep_the_others_out() {
        let line = Line::new(1);
        let _stuck = line.enter(1).await;
        let mut next = std::pin::pin!(line.enter(1));

        assert!((&mut next).now_or_never().is_none());
        assert!(next.await.is_none());
    }

    #[tokio::test]
    async fn a_namespace_that_holds_memory_delays_no_ordinary_bundle_of_another() {
        let (budget, [mut stuck, mut other]) = <(MemoryBudget, [Reservation; 2])>::default();
        budget.reserve("a", &mut stuck, ("large", 60 * MIB)).await.unwrap();

        assert!(budget.reserve("b", &mut other, ("usual", 5 * MIB)).now_or_never().is_some());
        let error = budget.reserve("b", &mut other, ("large", 60 * MIB)).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
    }

    #[tokio::test]
    async fn of_upgrades_that_each_have_half_of_what_they_need_the_first_gets_the_rest() {
        let (budget, [mut first, mut second, mut third]) =
            <(MemoryBudget, [Reservation; 3])>::default();
        budget.reserve("a", &mut first, ("old", 50 * MIB)).await.unwrap();
        budget.reserve("b", &mut second, ("old", 50 * MIB)).await.unwrap();
        let mut newcomer = std::pin::pin!(budget.reserve("c", &mut third, ("old", 50 * MIB)));
        let mut growth = std::pin::pin!(budget.reserve("a", &mut first, ("new", 50 * MIB)));
        assert!((&mut newcomer).now_or_never().is_none() && (&mut growth).now_or_never().is_none());

        budget.reserve("b", &mut second, ("new", 50 * MIB)).await.unwrap_err();
        drop(second);

        assert!((&mut newcomer).now_or_never().is_none());
        growth.await.unwrap();
    }

    #[tokio::test]
    async fn a_plan_that_could_never_fit_is_refused() {
        let (budget, mut has) = <(MemoryBudget, Reservation)>::default();
        for digest in ["a", "b", "a"] {
            budget.reserve("team", &mut has, (digest, 60 * MIB)).await.unwrap();
        }

        let error = budget.reserve("team", &mut has, ("c", MIB)).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid);
    }

    #[tokio::test]
    async fn work_that_nobody_waits_for_stops_and_frees_its_namespaces_turn() {
        let (processors, (started, has_started)) =
            (Processors::new(1), tokio::sync::oneshot::channel());
        let endless = processors.run("team", |interrupt| {
            started.send(()).unwrap();
            while !interrupt.is_raised() {
                std::thread::yield_now();
            }
        });
        tokio::select! {
            _ = endless => unreachable!(),
            _ = has_started => {}
        }

        assert_eq!(processors.run("team", |_| 7).await.unwrap(), 7);
    }
}
