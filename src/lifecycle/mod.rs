//! Decides what to do next and says what it would change. No client and no clock: the cluster's
//! state and the time are passed in.

pub mod access;
pub mod claims;
pub mod hazards;
mod intent;
pub mod needs;
pub mod outline;
mod policy;
mod record;
pub mod reliance;
#[cfg(test)]
mod tests;
mod transitions;
mod window;

pub use self::intent::{Intent, intent};
pub use self::policy::{Hop, Policy};
pub use self::record::*;
