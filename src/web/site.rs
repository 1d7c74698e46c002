//! What all pages share: the connection, and the catalog as it was last read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::admin::{self, Packages};
use crate::api::Result;
use crate::cluster::Api;

/// A large catalog is megabytes of PackageManifests, and rarely changes.
const CATALOG_LIFE: Duration = Duration::from_secs(30);

pub struct Site {
    pub(super) api: Api,
    /// The API server's address.
    pub(super) cluster: String,
    pub(super) user: String,
    namespace: Option<String>,
    catalog: Mutex<Option<(Instant, Arc<Packages>)>>,
}

impl Site {
    /// Shows all namespaces unless one is given.
    pub fn new(api: Api, cluster: String, user: String, namespace: Option<String>) -> Self {
        Self { api, cluster, user, namespace, catalog: Mutex::default() }
    }

    pub(super) fn scope(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The packages on offer, read again if they are no longer recent.
    pub(super) async fn packages(&self) -> Result<Arc<Packages>> {
        let mut catalog = self.catalog.lock().await;
        if let Some((_, kept)) = catalog.as_ref().filter(|(read, _)| read.elapsed() < CATALOG_LIFE)
        {
            return Ok(kept.clone());
        }
        let packages = Arc::new(admin::packages(&self.api, self.scope()).await?);
        *catalog = Some((Instant::now(), packages.clone()));
        Ok(packages)
    }

    /// The packages as they were last read, for what must not wait.
    pub(super) async fn kept_packages(&self) -> Option<Arc<Packages>> {
        self.catalog.lock().await.as_ref().map(|(_, kept)| kept.clone())
    }
}
