//! Rules that several decisions, and some commands, have in common.

pub mod access;
pub mod account;
pub mod authority;
pub mod claims;
pub mod edits;
pub mod fields;
pub mod hazards;
mod health;
mod intent;
pub mod interests;
pub mod letting_go;
pub mod needs;
pub mod outline;
pub mod overwriting;
pub mod pods;
mod policy;
pub mod reliance;
pub mod scaling;
pub mod scope;
pub mod sharing;
pub mod stored_objects;
pub mod survey;
pub mod unadopted;
mod verify_policy;
mod window;

pub use self::intent::{Intent, intent};
pub use self::policy::{Hop, Policy};
pub use self::verify_policy::Verify;
