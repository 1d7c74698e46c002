//! Stops a long computation whose result nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The computation looks at it now and then. The default is never raised.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

/// Raises its interrupt when it is dropped.
pub struct Waiter(Interrupt);

impl Interrupt {
    pub fn waiter(&self) -> Waiter {
        Waiter(self.clone())
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
