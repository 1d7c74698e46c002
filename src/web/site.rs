//! What all pages share: the connection, and the catalog as it was last read.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::admin::{self, Packages};
use crate::api::Result;
use crate::cluster::Api;
use crate::sources::registry;

/// A large catalog is megabytes of PackageManifests, and rarely changes.
const CATALOG_LIFE: Duration = Duration::from_secs(30);

pub struct Site {
    pub(super) api: Api,
    /// The API server's address, or the name of its context.
    pub(super) cluster: String,
    /// Known once the cluster has answered.
    pub(super) user: OnceLock<String>,
    /// Set if it is one of several.
    pub(super) context: Option<String>,
    /// The flags that lead a command to this cluster.
    pub(super) flags: Vec<String>,
    pub(super) registry: registry::Options,
    namespace: Option<String>,
    catalog: Mutex<Option<(Instant, Arc<Packages>)>>,
}

impl Site {
    /// Shows all namespaces unless one is given.
    pub fn new(api: Api, cluster: String, user: String, namespace: Option<String>) -> Self {
        Self {
            api,
            cluster,
            user: user.into(),
            context: None,
            flags: Vec::new(),
            registry: registry::Options::default(),
            namespace,
            catalog: Mutex::default(),
        }
    }

    /// One of several, which may be down for now.
    pub fn among_others(api: Api, context: &str, namespace: Option<String>) -> Self {
        let (user, named) = (OnceLock::new(), Some(context.into()));
        Self { user, context: named, ..Self::new(api, context.into(), String::new(), namespace) }
    }

    pub fn reached_with(self, flags: Vec<String>, registry: registry::Options) -> Self {
        Self { flags, registry, ..self }
    }

    pub(super) fn scope(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The packages on offer, read again if they are no longer recent.
    pub(super) async fn packages(&self) -> Result<Arc<Packages>> {
        self.packages_within(CATALOG_LIFE).await
    }

    pub(super) async fn packages_within(&self, age: Duration) -> Result<Arc<Packages>> {
        let mut catalog = self.catalog.lock().await;
        if let Some((_, kept)) = catalog.as_ref().filter(|(read, _)| read.elapsed() < age) {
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
