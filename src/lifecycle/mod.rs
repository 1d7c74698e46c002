//! Everything that the controller decides, with no client and no clock.
//!
//! A [`Pass`] gives a [`Snapshot`] to [`decide`], which stops at the first thing that it needs: a
//! costly fact, or writes that the [`guard`] permits. The caller gets that done and the pass decides
//! again, until nothing is left to do. The controller, `keelson plan` and the simulator are three
//! such callers. An install's states are in [`state`].

mod apply;
mod catalog;
mod chart;
mod csv;
mod decide;
mod decision;
mod group;
pub mod guard;
mod housekeeping;
mod image_template;
mod install;
mod lanes;
mod observe;
mod pass;
mod plan;
pub mod preview;
mod queue;
mod record;
mod rules;
mod snapshot;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod verify;

pub use self::csv::admission::check_spec;
pub use self::plan::{choice::*, choose::resolve};
pub use self::{decision::*, pass::*, queue::*, record::*, rules::*, snapshot::*, state::*};
