//! `keelson bundle`: makes, checks, compares and pushes bundles.

mod capabilities;
mod chart;
mod diff;
mod init;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::output::{self, count};
use super::publishing::{self, Format, find_bundles, inspect_all, report};
use crate::content::document::{Severity, printable};
use crate::content::{bundle, catalog};
use crate::sources::fetch::Source;
use crate::sources::registry;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Diff(diff::Diff),
    /// Check bundles and list every fault
    #[command(after_help = "Examples:
  keelson bundle validate bundles/etcd/1.2.0
  keelson bundle validate --strict bundles
  keelson bundle validate registry.example/bundles/etcd:1.2.0")]
    Validate {
        /// A bundle's folder or image, or a folder of bundles or of packages
        #[arg(required = true, value_name = "DIR|REF")]
        bundles: Vec<String>,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Print bundles as the olm.bundle objects of a catalog
    ///
    /// The object for a folder has no image, so it carries the manifests itself.
    #[command(after_help = "Examples:
  keelson bundle render registry.example/bundles/etcd:1.2.0 -o yaml
  keelson bundle render bundles/etcd | jq -r .name")]
    Render {
        /// A bundle's folder or image, or a folder of bundles or of packages
        #[arg(required = true, value_name = "DIR|REF")]
        bundles: Vec<String>,
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// Publish a bundle as an image, and print its reference by digest
    #[command(after_help = "Example:
  keelson bundle push bundles/etcd/1.2.0 registry.example/bundles/etcd:1.2.0")]
    Push {
        /// The bundle's folder
        dir: PathBuf,
        /// The image to write
        #[arg(value_name = "REF")]
        reference: String,
    },
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        match self {
            Self::Init(init) => init.run().await,
            Self::Diff(diff) => diff.run(options).await,
            Self::Validate { bundles, strict } => validate(&bundles, strict, options).await,
            Self::Render { bundles, output } => render(&bundles, output, options).await,
            Self::Push { dir, reference } => push(&dir, &reference, options).await,
        }
    }
}

async fn validate(arguments: &[String], strict: bool, options: &registry::Options) -> Result<()> {
    let (sources, mut errors) = find_bundles(arguments, options).await;
    let bar = if strict { Severity::Warning } else { Severity::Invalid };
    inspect_all(&sources, |source, found| {
        let found = publishing::with_fitness(source, found);
        match (report(&found.faults, bar), found.bundle) {
            (0, Some(bundle)) => {
                output::result(printable(&format!("{}: {} is valid", source.name, bundle.name)))?;
            }
            (more, _) => errors += more.max(1),
        }
        Ok(())
    })?;
    ensure!(errors == 0, "found {}", count(errors, "error"));
    Ok(())
}

async fn render(arguments: &[String], format: Format, options: &registry::Options) -> Result<()> {
    let (sources, mut failures) = find_bundles(arguments, options).await;
    inspect_all(&sources, |source, found| {
        report(found.faults.iter().filter(|fault| fault.is_fatal()), Severity::Fatal);
        let image = if source.is_image() { &source.name } else { "" };
        match found.bundle {
            Some(bundle) => output::result(format.write(&catalog::render(&bundle, image))?)?,
            None => failures += 1,
        }
        Ok(())
    })?;
    ensure!(failures == 0, "could not render {}", count(failures, "bundle"));
    Ok(())
}

async fn push(dir: &Path, reference: &str, options: &registry::Options) -> Result<()> {
    let sources = Source::below(dir)?;
    let source = publishing::only(&sources, &dir.to_string_lossy())?;
    let files = source.files()?;
    let errors = report(&source.inspect_files(&files).faults, Severity::Fatal);
    publishing::stop_on(errors, "pushed")?;
    let image = publishing::image(bundle::used_files(&files), &bundle::labels(&files))?;
    publishing::push(reference, &image, options).await
}
