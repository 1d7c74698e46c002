//! Pulls images from OCI registries and pushes them there.
//!
//! Nothing a registry sends is trusted: every size is bounded (`limits`), every blob is checked
//! against its digest before use, and layers are streamed, never unpacked to disk.
//!
//! oci-client supplies the data types. The requests are our own, because its client hides
//! `Retry-After`, reads manifests of any size and cannot keep redirects off plain HTTP.

mod auth;
mod blob;
mod cache;
mod copy;
mod credentials;
mod download;
mod ecr;
mod error;
mod image;
mod limits;
mod options;
mod pull;
mod push;
mod referrers;
mod repository;
mod retry;
#[cfg(test)]
mod tests;
mod tls;
mod transport;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;

pub use copy::{Copier, Destination, Layout, Role};
pub use credentials::Credentials;
pub use error::Error;
pub use image::Image;
pub use options::Options;
pub use push::{Built, Swap};
pub use retry::parse_retry_after;
pub use tls::configuration as tls_configuration;
pub use transport::{is_loopback, root_cause};
pub use trust::PublicKeys;

pub use crate::content::reference::pin;

use auth::Access;
use repository::Repository;

/// A client for any number of registries. Share one: it keeps connections, tokens and blobs.
pub struct Registry {
    options: Options,
    transport: transport::Transport,
    tokens: auth::Tokens,
    ecr: ecr::Tokens,
    cache: Arc<cache::Cache>,
    survey: Arc<image::Survey>,
}

impl Registry {
    /// Blobs are kept in `cache`, or else in temporary files that go with their image.
    pub fn new(options: &Options, cache: Option<PathBuf>) -> Result<Self, Error> {
        Ok(Self {
            options: options.clone(),
            transport: transport::Transport::new(options)?,
            tokens: auth::Tokens::default(),
            ecr: ecr::Tokens::default(),
            cache: Arc::new(cache::Cache::new(cache, limits::CACHE_BYTES)),
            survey: Arc::default(),
        })
    }

    /// The digest that `reference` names now, found without a download.
    pub async fn digest(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            pull::digest(&repository).await
        };
        work.await.map_err(Error::during("look up", reference))
    }

    /// Downloads and verifies the image, or the Linux image of a multi-platform index.
    pub async fn pull(&self, reference: &str, credentials: &Credentials) -> Result<Image, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            pull::image(&repository, reference).await
        };
        // Boxed, so that callers' futures stay small.
        Box::pin(work).await.map_err(Error::during("pull", reference))
    }

    /// Checks that one of `keys` signed `digest` in the repository of `reference`. A tag may move,
    /// so use only the image that has this digest.
    pub async fn verify(
        &self,
        reference: &str,
        digest: &str,
        keys: &PublicKeys,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            trust::verify(&repository, digest, keys).await
        };
        Box::pin(work).await.map_err(Error::during("verify", reference))
    }

    pub async fn push_built(
        &self,
        reference: &str,
        image: &Built,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            push::image(&repository, image).await
        };
        Box::pin(work).await.map_err(Error::during("push", reference))
    }

    /// The digest that a push to `reference` would replace. It is asked for as a writer, since
    /// many registries tell a mere reader nothing of a repository that does not exist yet.
    pub async fn occupant(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<Option<String>, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            error::if_found(pull::digest(&repository).await)
        };
        work.await.map_err(Error::during("look up", reference))
    }

    /// Pushes `image` to a tag whose [`Self::occupant`] is still `expected`.
    pub async fn swap(
        &self,
        reference: &str,
        image: &Built,
        expected: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Swap, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            push::swap(&repository, image, expected).await
        };
        Box::pin(work).await.map_err(Error::during("push", reference))
    }
}
