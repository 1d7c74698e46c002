//! Everything that talks to the API server: requests, watches, applying, and what Keelson stores.

mod api;
pub mod certificates;
mod collection;
mod encoding;
mod events;
mod fields;
mod lease;
mod ledger;
mod live;
mod managed;
mod named;
pub mod pods;
mod revisions;
mod store;
#[cfg(test)]
mod stored_formats;
mod tasks;
mod watched;

use std::sync::Arc;

pub use self::api::Api;
pub use self::collection::{Collection, Update};
pub use self::events::Events;
pub use self::fields::installed_part;
pub use self::lease::Lease;
pub use self::ledger::{Install, Ledger};
pub use self::live::{Detail, Live};
pub use self::managed::{Managed, Written};
pub use self::named::Named;
pub use self::revisions::{Packed, Revisions};
pub use self::store::Store;
pub use self::tasks::{Task, Tasks, Topic};
pub use self::watched::Watched;
use crate::api::{Error, Result, optional};

/// A live picture of what matters in a cluster, and the means to change it.
///
/// Reading it from within a [`Task`] makes that task run again when what it read changes.
pub struct Cluster {
    pub api: Api,
    pub tasks: Arc<Tasks>,
    pub watched: Watched,
    pub managed: Arc<Managed>,
    pub named: Named,
    pub ledger: Ledger,
    pub revisions: Revisions,
}

impl Cluster {
    /// Starts the watches and returns once each has listed what is there. It writes nothing.
    pub async fn observe(api: Api) -> Result<Self> {
        let tasks = Arc::new(Tasks::default());
        let (watched, managed, ledger) = tokio::try_join!(
            Watched::start(&api, &tasks),
            Managed::start(&api, &tasks),
            Ledger::start(&api, &tasks),
        )?;
        let managed = Arc::new(managed);
        Ok(Self {
            named: Named::new(&api, &tasks),
            revisions: Revisions::new(&api, &managed),
            api,
            tasks,
            watched,
            managed,
            ledger,
        })
    }
}
