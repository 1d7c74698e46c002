//! `keelson catalog`: builds, checks and publishes catalogs.

mod build;
mod target;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use self::build::mode as build_mode;
pub use self::target::Target;
use super::output::{self, count};
use super::publishing::{self, report};
use super::signing::Signing;
use crate::content::bundle::Files;
use crate::content::catalog::{self, Catalog, Loader};
use crate::content::document::{Severity, printable};
use crate::sources::fetch::Origin;
use crate::sources::registry::{self, Built, Credentials, Registry};

/// Where catalog images keep their files, by custom.
const ROOT: &str = "configs";

#[derive(clap::Subcommand)]
pub enum Command {
    Build(build::Build),
    /// Check a catalog and list every fault; no bundle is pulled
    #[command(after_help = "Examples:
  keelson catalog validate catalog
  keelson catalog validate registry.example/catalog:latest")]
    Validate {
        /// The catalog's folder or image
        #[arg(value_name = "DIR|REF")]
        catalog: String,
    },
    /// Publish a catalog as an image, and print its reference by digest
    #[command(after_help = "Example:
  keelson catalog push catalog registry.example/catalog:latest")]
    Push {
        /// The catalog's folder
        dir: PathBuf,
        /// The image to write
        #[arg(value_name = "REF")]
        reference: String,
        /// Push even if clusters will skip some packages as invalid
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        signing: Signing,
    },
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        match self {
            Self::Build(build) => build.run(options).await,
            Self::Validate { catalog } => validate(&catalog, options).await,
            Self::Push { dir, reference, force, signing } => {
                let image = image_of_folder(&dir, force)?;
                let client = (&Registry::new(options, None)?, &Credentials::of_user());
                signing.sign(&reference, &image, client).await?;
                publishing::push(&reference, &image, options).await
            }
        }
    }
}

async fn validate(name: &str, options: &registry::Options) -> Result<()> {
    let (catalog, errors) = check(&Origin::open(name, options).await?, name, Severity::Invalid)?;
    ensure!(errors == 0, "found {}", count(errors, "error"));
    let bundles = catalog.packages.values().map(|package| package.bundles.len()).sum();
    let (packages, bundles) = (count(catalog.packages.len(), "package"), count(bundles, "bundle"));
    output::result(format_args!("{} is valid: {packages}, {bundles}", printable(name)))
}

fn image_of_folder(dir: &Path, force: bool) -> Result<Built> {
    let origin = Origin::Path(dir.to_owned());
    let (_, errors) = check(&origin, &dir.to_string_lossy(), Severity::Fatal)?;
    let found = count(errors, "error");
    ensure!(errors == 0 || force, "found {found}; nothing was pushed (--force pushes it as it is)");
    image_of_files(origin.files()?)
}

/// The image of the catalog that has these files.
pub fn image_of_files(files: Files) -> Result<Built> {
    let below_root = |(path, content)| (format!("{ROOT}/{path}"), content);
    let labels = BTreeMap::from([(catalog::CONFIGS_LABEL.to_owned(), format!("/{ROOT}"))]);
    publishing::image(files.into_iter().map(below_root).collect(), &labels)
}

/// Shows the faults of the catalog called `name`, and returns it with the number of errors.
fn check(origin: &Origin, name: &str, bar: Severity) -> Result<(Catalog, usize)> {
    let (catalog, mut faults) = origin.load(Loader::thorough())?;
    if !Path::new(name).is_file() {
        faults = faults.into_iter().map(|fault| fault.below(name)).collect();
    }
    let errors = report(&faults, bar);
    let is_empty = errors == 0 && catalog.packages.is_empty();
    let name = printable(name);
    ensure!(!is_empty, "{name} holds no package; make one with `keelson catalog build`");
    Ok((catalog, errors))
}
