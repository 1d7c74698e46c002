//! Pulls images from OCI registries and pushes them there.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// How registries are reached. Shared by the controller and every command.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Reach this registry over plain HTTP (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", global = true)]
    pub plain_http: Vec<String>,
}

/// Logins by registry. The default is anonymous.
#[derive(Clone, Default)]
pub struct Credentials;

impl Credentials {
    /// Adds the logins of a pull Secret's `.dockerconfigjson` or `.dockercfg`. Earlier ones win.
    pub fn add_docker_config(&mut self, json: &[u8]) -> Result<(), Error> {
        let _ = json;
        todo!()
    }

    /// The logins of the user who runs a command.
    pub fn of_user() -> Self {
        todo!()
    }
}

pub struct Registry;

impl Registry {
    /// Blobs are kept in `cache`, or else in a temporary folder that goes with the client.
    pub fn new(options: &Options, cache: Option<PathBuf>) -> Result<Self, Error> {
        let _ = (options, cache);
        todo!()
    }

    /// The digest that `reference` names now, found without a download.
    pub async fn digest(&self, reference: &str, credentials: &Credentials) -> Result<String, Error> {
        let _ = (reference, credentials);
        todo!()
    }

    pub async fn pull(&self, reference: &str, credentials: &Credentials) -> Result<Image, Error> {
        let _ = (reference, credentials);
        todo!()
    }

    /// Pushes a reproducible one-layer image and returns its digest.
    pub async fn push(
        &self,
        reference: &str,
        files: &BTreeMap<String, Vec<u8>>,
        labels: &BTreeMap<String, String>,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        let _ = (reference, files, labels, credentials);
        todo!()
    }
}

/// A pulled image whose layers are verified and on disk.
pub struct Image {
    /// What [`Registry::digest`] gives for the same reference.
    pub digest: String,
    pub labels: BTreeMap<String, String>,
}

impl Image {
    /// Streams each file below `root` of the merged layers, by its path relative to `root`. Blocks.
    pub fn walk(
        &self,
        root: &str,
        visit: &mut dyn FnMut(&str, &mut dyn Read) -> io::Result<()>,
    ) -> Result<(), Error> {
        let _ = (root, visit);
        todo!()
    }
}

/// `reference` with its tag or digest replaced by `digest`.
pub fn pin(reference: &str, digest: &str) -> String {
    let _ = (reference, digest);
    todo!()
}
