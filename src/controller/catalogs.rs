//! Reads a catalog from where it is: an image, a gRPC server, a ConfigMap or a repository of charts.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::indexes::Indexes;
use super::servers::{CHECK_INTERVAL, Servers};
use super::shares::{Line, Processors};
use crate::api::{Problem, Reason};
use crate::content::catalog::{self, Catalog};
use crate::interrupt::Interrupt;
use crate::lifecycle::{Access, Attempt, Index, Load, Location};
use crate::sources::registry::{self, Credentials, PublicKeys, Registry};
use crate::sources::{charts, fetch, grpc};
use crate::{backoff, digest};

pub struct Catalogs {
    pub registry: Registry,
    pub options: registry::Options,
    pub indexes: Indexes,
    pub servers: Servers,
    pub indexing: Processors,
    /// For reading a catalog again, to list its packages.
    pub listing: Line,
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
            indexes: Indexes::default(),
            servers: Servers::default(),
            indexing: Processors::new(2),
            listing: Line::new(1),
        })
    }

    pub async fn load(&self, load: &Load) -> Attempt<Option<Arc<Index>>> {
        let logins = match Logins::of(&load.access) {
            Ok(logins) => logins,
            Err(problem) => return Attempt { outcome: Err(problem), again_in: None },
        };
        let (interval, longest_pause) = match load.location {
            Location::Server(_) => (load.interval.min(Some(CHECK_INTERVAL)), CHECK_INTERVAL * 5),
            _ => (load.interval, Duration::MAX),
        };
        match self.read(load, &logins).await {
            Ok(index) => Attempt { outcome: Ok(index), again_in: interval },
            Err((problem, least)) => {
                let pause = backoff::pause(load.failures).min(longest_pause);
                let pause = pause.min(load.interval.unwrap_or(Duration::MAX));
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
                // Another namespace's index is shared only with logins that could have made it.
                registry.confirm(&pinned, credentials).await.map_err(failure)?;
                let content = format!("{is_bundle} {pinned}");
                let prepare = async {
                    let image =
                        registry.pull(&pinned.clone(), credentials).await.map_err(failure)?;
                    Ok(move |interrupt: &Interrupt| {
                        let image = image.until(interrupt);
                        let catalog = match is_bundle {
                            true => fetch::catalog_of_bundle(&image, &pinned),
                            false => fetch::catalog(&image),
                        };
                        catalog.map_err(|error| error.to_string())
                    })
                };
                (digest, self.index(load, content, prepare).await?.map_err(unreachable)?)
            }
            Location::Server(address) => {
                let server = (&*load.namespace, &**address);
                let age = load.interval.filter(|_| load.is_routine).unwrap_or_default();
                if self.servers.digest(server, age).await.is_some_and(|digest| is_known(&digest)) {
                    return Ok(None);
                }
                let (catalog, client) =
                    grpc::catalog(address, &self.options).await.map_err(unreachable)?;
                let packages = catalog.packages.iter().map(|it| digest::short(format!("{it:?}")));
                let digest = digest::sha256(packages.collect::<String>());
                self.servers.note(server, client, digest.clone());
                let read = async { Ok(move |_: &Interrupt| Ok(catalog)) };
                let catalog = self.index(load, format!("{address} {digest}"), read).await?;
                (digest, catalog.map_err(unreachable)?)
            }
            Location::Charts(source) => {
                let listed = charts::list(&self.registry, source, &logins.credentials).await;
                let listed = listed.map_err(|error| logins.failure(&error))?;
                let digest = listed.digest.clone();
                if is_known(&digest) {
                    return Ok(None);
                }
                let read = async { Ok(move |_: &Interrupt| listed.catalog()) };
                let catalog = self.index(load, format!("{location} {digest}"), read).await?;
                (digest, catalog.map_err(unreachable)?)
            }
            Location::ConfigMap(id, data) => {
                let (data, digest) = (data.clone(), location.fingerprint());
                let read = move |_: &Interrupt| {
                    catalog::from_config_map(&data).map(|it| it.0).map_err(|it| it.to_string())
                };
                let read = self.index(load, format!("{id} {digest}"), async { Ok(read) }).await?;
                let invalid = |error| {
                    (Reason::ConfigMapError.because(format!("{id}: {error}")), Duration::ZERO)
                };
                (digest, read.map_err(invalid)?)
            }
        };
        Ok((!is_known(&digest)).then(|| Index::new(catalog, digest, location)))
    }

    /// The index of `content`, or why it is refused. Only if neither is known does `prepare` run, and
    /// then the work that it gives.
    async fn index<W>(
        &self,
        load: &Load,
        content: String,
        prepare: impl Future<Output = Result<W, Failure>>,
    ) -> Result<Result<Arc<Catalog>, String>, Failure>
    where
        W: FnOnce(&Interrupt) -> Result<Catalog, String> + Send + 'static,
    {
        let asker = (&*load.namespace, load.known.as_ref().map(|known| &known.catalog));
        let mut reading = self.indexes.reading(content).lock_owned().await;
        if let Some(known) = self.indexes.recall(&reading, asker) {
            return Ok(known);
        }
        let work = prepare.await?;
        Ok(match self.indexing.run(&load.namespace, work).await.map_err(unreachable)? {
            Ok(catalog) => self.indexes.keep(&mut reading, catalog, asker),
            Err(refusal) => Err(reading.refusal.insert(refusal).clone()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn each_content_is_indexed_or_refused_once_however_many_ask() {
        let catalogs = Catalogs::new(registry::Options::default(), None).unwrap();
        let readings = AtomicUsize::new(0);
        let index = async |namespace: &str, content: &'static str| {
            let load = Load {
                namespace: namespace.into(),
                location: Location::Image(content.into()),
                access: Access::default(),
                known: None,
                failures: 0,
                has_fault: false,
                is_routine: false,
                interval: None,
            };
            let prepare = async {
                readings.fetch_add(1, Ordering::Relaxed);
                Ok(move |_: &Interrupt| {
                    (content == "good").then(Catalog::default).ok_or("bad".into())
                })
            };
            catalogs.index(&load, content.into(), prepare).await.ok().unwrap()
        };

        let (first, second) = tokio::join!(index("a", "good"), index("b", "good"));
        let refusals = [index("a", "bad").await, index("a", "bad").await, index("b", "bad").await];

        assert!(Arc::ptr_eq(&first.unwrap(), &second.unwrap()));
        assert!(refusals.iter().all(Result::is_err));
        assert_eq!(readings.into_inner(), 2);
    }
}
