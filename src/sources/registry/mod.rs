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
mod charts;
mod copy;
mod credentials;
mod download;
mod ecr;
mod error;
mod image;
mod limits;
mod operations;
mod options;
mod pace;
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
}
