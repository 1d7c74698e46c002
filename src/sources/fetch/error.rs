//! Why a bundle or a catalog cannot be had.

use std::io;
use std::path::PathBuf;

use crate::content::document::{Fault, printable};
use crate::content::{bundle, catalog};
use crate::sources::registry;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Registry(#[from] registry::Error),
    #[error(transparent)]
    Bundle(#[from] bundle::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("cannot read {}: {cause}", printable(&path.to_string_lossy()))]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "the image holds a SQLite index, which is not read; convert it with `opm migrate IMAGE \
         DIR` and publish that with `keelson catalog push DIR REF`"
    )]
    Sqlite,
    #[error("the image is not a catalog: it has no label {}", catalog::CONFIGS_LABEL)]
    NoCatalog,
    #[error(
        "it holds bundles, not a catalog; make one of them with `keelson catalog build DIR \
         --image-prefix PREFIX --out CATALOG`"
    )]
    Bundles,
    #[error("{0}")]
    Content(String),
}
