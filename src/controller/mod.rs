//! Runs the decisions of [`lifecycle`](crate::lifecycle) against a real cluster and real registries.

mod bundles;
mod catalogs;
mod charts;
mod flags;
mod indexes;
mod locks;
mod metrics;
mod packages;
pub mod preconditions;
pub mod preview;
mod process;
mod reader;
mod server;
mod servers;
mod shares;
mod usage;
mod worker;

pub use self::flags::Settings;
pub use self::process::run;
