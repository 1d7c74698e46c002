//! From a Subscription to a started plan: choose, propose, assess, gate, commit.

pub mod advance;
mod assess;
pub mod assessment;
pub mod catalogs;
mod chart_data;
mod chart_missing;
mod chart_objects;
mod chart_passwords;
mod chart_switching;
pub mod choice;
pub mod choose;
pub mod commit;
mod conflicts;
mod dry_run;
mod foreign;
pub mod gate;
mod hazards;
pub mod missing;
pub mod neighbours;
mod next;
pub mod objects;
pub mod proposal;
mod propose;
pub mod rejection;
mod succession;
mod tenant;
pub mod values;
