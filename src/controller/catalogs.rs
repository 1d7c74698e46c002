//! Reads a catalog from where it is: an image, a gRPC server or a ConfigMap.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::api::{Problem, Reason};
use crate::content::catalog;
use crate::lifecycle::{Access, Attempt, Index, Load, Location};
use crate::sources::registry::{self, Credentials, PublicKeys, Registry};
use crate::sources::{fetch, grpc};
use crate::{backoff, digest};

pub struct Catalogs {
    pub registry: Registry,
    pub options: registry::Options,
    /// Indexing takes a core and some memory, so only one catalog does it at a time.
    indexing: tokio::sync::Mutex<()>,
}

/// An [`Access`], ready for use.
pub struct Logins {
    pub credentials: Credentials,
    pub keys: Option<PublicKeys>,
    /// Pull Secrets that could not be used, to explain a refusal.
    unusable: Vec<String>,
}

/// A problem, and how long to wait at least.
pub type Failure = (Problem, Duration);

impl Logins {
    pub fn of(access: &Access) -> Result<Self, Problem> {
        let (mut credentials, mut unusable) = (Credentials::default(), Vec::new());
        if access.uses_aws_identity {
            credentials.add_aws_identity();
        }
        for (id, config) in &access.pull_secrets {
            match config.as_ref().map(|config| credentials.add_docker_config(config)) {
                None => unusable.push(format!("{id} does not exist")),
                Some(Err(_)) => unusable.push(format!("{id} holds no valid .dockerconfigjson")),
                Some(Ok(())) => {}
            }
        }
        let keys =
            access.signers.as_ref().map(|it| PublicKeys::from_pem(&it.public_keys)).transpose();
        let invalid =
            |error| Reason::SpecInvalidError.because(format!("spec.verify.publicKeys: {error}"));
        Ok(Self { credentials, keys: keys.map_err(invalid)?, unusable })
    }

    pub fn failure(&self, error: &registry::Error) -> Failure {
        let reason = if error.is_untrusted() {
            Reason::SignatureInvalid
        } else {
            Reason::RegistryServerError
        };
        let message = [&[error.to_string()], &*self.unusable].concat().join("; ");
        (reason.because(message), error.retry_after().unwrap_or_default())
    }
}

fn unreachable(error: impl fmt::Display) -> Failure {
    (Reason::RegistryServerError.because(error.to_string()), Duration::ZERO)
}

impl Catalogs {
    pub fn new(options: registry::Options, cache: Option<PathBuf>) -> anyhow::Result<Self> {
        Ok(Self {
            registry: Registry::new(&options, cache)?,
            options,
            indexing: Default::default(),
        })
    }

    pub async fn load(&self, load: &Load) -> Attempt<Option<Arc<Index>>> {
        let logins = match Logins::of(&load.access) {
            Ok(logins) => logins,
            Err(problem) => return Attempt { outcome: Err(problem), again_in: None },
        };
        match self.read(load, &logins).await {
            Ok(index) => Attempt { outcome: Ok(index), again_in: load.interval },
            Err((problem, least)) => {
                let pause =
                    backoff::pause(load.failures).min(load.interval.unwrap_or(Duration::MAX));
                Attempt { outcome: Err(problem), again_in: Some(pause.max(least)) }
            }
        }
    }

    async fn read(&self, load: &Load, logins: &Logins) -> Result<Option<Arc<Index>>, Failure> {
        let Load { location, known, .. } = load;
        let is_known =
            |digest: &str| known.iter().any(|it| it.digest == digest && it.location == *location);
        let (digest, catalog) = match location {
            Location::Image(reference) | Location::Bundle(reference) => {
                let (registry, credentials) = (&self.registry, &logins.credentials);
                let failure = |error| logins.failure(&error);
                let digest = registry.digest(reference, credentials).await.map_err(failure)?;
                if let Some(keys) =
                    logins.keys.as_ref().filter(|_| load.has_fault || !is_known(&digest))
                {
                    registry
                        .verify(reference, &digest, keys, credentials)
                        .await
                        .map_err(failure)?;
                }
                if is_known(&digest) {
                    return Ok(None);
                }
                let (pinned, is_bundle) =
                    (registry::pin(reference, &digest), matches!(location, Location::Bundle(_)));
                let image = registry.pull(&pinned, credentials).await.map_err(failure)?;
                let read = self.index(move || match is_bundle {
                    true => fetch::catalog_of_bundle(&image, &pinned),
                    false => fetch::catalog(&image),
                });
                (digest, read.await.map_err(unreachable)?)
            }
            Location::Server(address) => {
                let catalog = grpc::catalog(address, &self.options).await.map_err(unreachable)?;
                let packages = catalog.packages.iter().map(|it| digest::short(format!("{it:?}")));
                (digest::sha256(packages.collect::<String>()), catalog)
            }
            Location::ConfigMap(id, data) => {
                let data = data.clone();
                let read = self.index(move || catalog::from_config_map(&data)).await;
                let invalid = |error| {
                    (Reason::ConfigMapError.because(format!("{id}: {error}")), Duration::ZERO)
                };
                (location.fingerprint(), read.map_err(invalid)?.0)
            }
        };
        Ok((!is_known(&digest))
            .then(|| Arc::new(Index { catalog, digest, location: location.clone() })))
    }

    /// Runs CPU-heavy `work` off the workers' threads.
    pub async fn index<T: Send + 'static, E: fmt::Display>(
        &self,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Result<T, String> {
        let _turn = self.indexing.lock().await;
        let work = tokio::task::spawn_blocking(move || work().map_err(|error| error.to_string()));
        work.await.map_err(|error| error.to_string())?
    }
}
