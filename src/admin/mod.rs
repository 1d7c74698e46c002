//! What an admin asks of a cluster, for the commands and the review page alike.
//!
//! Everything is read and written with the caller's own credentials. Where a missing permission
//! only leaves an answer incomplete, the answer has `gaps` that name it. A `scope` is one namespace,
//! or `None` for all. Text comes from catalogs and tenants, and whoever shows it must escape it.

mod decision;
mod diagnosis;
mod head;
mod history;
mod installed;
mod matrix;
mod offers;
mod package;
mod plans;
mod proof;
mod quantity;
mod read;
mod recheck;
mod removal;
mod search;
mod support;
mod usage;
mod workloads;

pub use self::{
    decision::*, diagnosis::*, head::*, history::*, installed::*, matrix::*, offers::*, package::*,
    plans::*, proof::*, recheck::*, removal::*, search::*, support::*, usage::*,
};
