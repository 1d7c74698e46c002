//! Everything that talks to the API server: requests, watches, and the reads and writes that
//! decisions ask for.

mod api;
mod certificates;
mod client;
mod collection;
mod conversion;
mod events;
mod fence;
mod lease;
mod lookups;
mod migration;
mod named;
mod pacing;
mod picture;
mod reads;
mod revisions;
mod watches;
mod writes;

pub use self::api::Api;
pub use self::certificates::Authority;
pub use self::client::connect;
pub use self::collection::{Collection, Update};
pub use self::events::Events;
pub use self::lease::Lease;
pub use self::lookups::Lookups;
pub use self::named::{Named, NamedWatch};
pub use self::picture::Picture;
pub use self::reads::{any_object, census, dry_run, list, scan, survey};
pub use self::revisions::Revisions;
pub use self::watches::{Watches, watch_for_restores};
pub use self::writes::carry_out;
