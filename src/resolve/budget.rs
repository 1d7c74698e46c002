//! Bounds the work of one resolution, since catalogs are untrusted and solving is NP-complete.
//!
//! Work is counted, not timed, so that the same input always has the same outcome.

use std::cell::Cell;

use crate::interrupt::Interrupt;

/// One unit is about one comparison of versions. All of them take a few seconds at most.
const UNITS: usize = 100_000_000;

pub struct Budget(Cell<usize>, Interrupt);

impl Default for Budget {
    fn default() -> Self {
        Self::of(UNITS)
    }
}

impl Budget {
    pub fn of(units: usize) -> Self {
        Self(Cell::new(units), Interrupt::default())
    }

    /// The usual one, which is spent at once if `interrupt` is raised.
    pub fn until(interrupt: &Interrupt) -> Self {
        Self(Cell::new(UNITS), interrupt.clone())
    }

    /// For reading one other operator's requirements, which must not use up anyone else's share.
    pub fn of_bystander() -> Self {
        Self::of(UNITS / 20)
    }

    /// Pays for some work, and says whether it may be done.
    pub fn spend(&self, units: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(units));
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0 || self.1.is_raised()
    }
}
