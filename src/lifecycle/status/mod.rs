//! Every status, derived from a snapshot and what was found. Each function gives the write that
//! reports it, or nothing if the object says so already.

mod catalog;
mod conditions;
mod csv;
mod others;
pub mod plan;
mod subscription;
mod updates;
mod verification;

pub use self::catalog::of_catalog;
pub use self::csv::of_csv;
pub use self::others::{of_condition, of_group, of_settings};
pub use self::plan::of_void_plan;
pub use self::subscription::{of_duplicate, of_subscription};
