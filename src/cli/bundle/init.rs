//! `keelson bundle init`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use semver::Version;

use super::capabilities::lower_bound;
use super::chart::{self, Chart};
use crate::authoring::convert::{self, Details, InstallMode, Pool};
use crate::authoring::preview;
use crate::cli::publishing::{self, report};
use crate::cli::{output, values};
use crate::content::bundle::{Bundle, Files, NAMESPACE_PLACEHOLDER};
use crate::content::document::{Severity, printable};
use crate::sources::fetch::folder;

/// Make a bundle from manifests or a Helm chart
///
/// Derives the ClusterServiceVersion with its Deployments, permissions, owned CRDs and webhooks,
/// and names all that a bundle cannot hold. Prints the files that it wrote.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson bundle init deploy/ --package etcd --version 1.0.0 --out bundles/etcd/1.0.0
  kubectl kustomize config/default | keelson bundle init - --package etcd --version 1.1.0 --replaces 1.0.0 --out bundles/etcd/1.1.0
  keelson bundle init charts/etcd --values production.yaml --out bundles/etcd/1.2.0")]
pub struct Init {
    /// Files or folders of manifests, - for standard input, or one chart's folder or archive
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The bundle's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The package's name [default: the chart's name]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    package: Option<String>,
    /// The bundle's version [default: the chart's version]
    #[arg(long, value_parser = version)]
    version: Option<Version>,
    /// A channel of the bundle; of several, the first is declared the default (repeatable)
    #[arg(long = "channel", value_name = "NAME", default_value = "stable")]
    #[arg(value_parser = values::channel)]
    channels: Vec<String>,
    /// The version that this one upgrades, or the name of its CSV
    #[arg(long, value_name = "VERSION|CSV")]
    replaces: Option<String>,
    /// An install mode that the operator supports (repeatable) [default: derived]
    #[arg(long = "install-mode", value_name = "MODE", value_enum, ignore_case = true)]
    install_modes: Vec<InstallMode>,
    /// Fail if anything cannot be carried over
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    values: chart::Values,
}

fn version(text: &str) -> Result<Version, &'static str> {
    let parsed = text.trim().trim_start_matches('v').parse();
    parsed.map_err(|_| "expected a version such as 1.2.0")
}

impl Init {
    pub async fn run(self) -> Result<()> {
        let is_free =
            !self.out.exists() || self.out.read_dir().is_ok_and(|mut it| it.next().is_none());
        ensure!(is_free, "--out {:?} is not an empty folder; name a new one", self.out);
        let mut pool = Pool::default();
        let details = match self.sources.as_slice() {
            [source] if chart::is_chart(source) => {
                let chart = Chart::open(source).await?;
                let details = self.details(Some(&chart))?;
                let manifests = chart.render(&details.package, &self.values).await?;
                chart.read(&manifests, &mut pool)?;
                pool.faults.extend(chart.doubts(&self.values)?);
                details
            }
            sources => {
                let details = self.details(None)?;
                sources.iter().try_for_each(|it| read(it, &mut pool))?;
                details
            }
        };
        let files = convert::bundle(&mut pool, &details);
        let bar = if self.strict { Severity::Invalid } else { Severity::Fatal };
        pool.faults.sort();
        publishing::stop_on(report(&pool.faults, bar), "written")?;
        let files = files?;
        let mut found = Bundle::inspect(&files);
        // A chart's uses of its namespace have been named above, with their templates.
        found.faults.retain(|fault| {
            fault.severity > Severity::Warning
                || details.placeholder.is_none_or(|name| !fault.message.contains(name))
        });
        publishing::stop_on(report(&found.faults, Severity::Invalid), "written")?;
        let verdict = found.bundle.iter().try_for_each(preview::check);
        verdict.map_err(|why| anyhow!("no cluster would install this: {}", printable(&why)))?;
        write(&self.out, &files)
    }

    fn details(&self, chart: Option<&Chart>) -> Result<Details> {
        let (package, version) = match (chart, self.package.clone(), self.version.clone()) {
            (None, ..) if !self.values.is_empty() => output::wrong_usage(
                "--values, --set and --api-versions need a chart as the only source",
            ),
            (_, Some(package), Some(version)) => (package, version),
            (None, ..) => output::wrong_usage("manifests need --package and --version"),
            (Some(chart), name, number) => {
                let name = name.map_or_else(|| values::name(chart.field("name")), Ok);
                let name = name.map_err(|rule| {
                    anyhow!("the chart's name will not do; with --package, {rule}")
                })?;
                let number = number.or_else(|| version(chart.field("version")).ok());
                (name, number.context("the chart's version is not SemVer; give --version")?)
            }
        };
        let replaces = self.replaces.as_ref().map(|older| match self::version(older) {
            Ok(version) => convert::csv_name(&package, &version),
            Err(_) => older.clone(),
        });
        Ok(Details {
            description: chart.map_or("", |it| it.field("description")).to_owned(),
            channels: self.channels.clone(),
            install_modes: self.install_modes.clone(),
            placeholder: chart.map(|_| NAMESPACE_PLACEHOLDER),
            min_kube_version: chart.and_then(|it| lower_bound(it.field("kubeVersion"))),
            package,
            version,
            replaces,
        })
    }
}

fn read(source: &Path, pool: &mut Pool) -> Result<()> {
    ensure!(!chart::is_chart(source), "the chart {source:?} must be the only source");
    for (name, bytes) in folder::manifests(source)? {
        let file = name.rsplit('/').next().unwrap_or_default();
        ensure!(
            !file.to_lowercase().starts_with("kustomization."),
            "{} is for kustomize; run `kubectl kustomize DIR | keelson bundle init - …`",
            printable(&name)
        );
        pool.read(&name, &bytes)?;
    }
    Ok(())
}

fn write(out: &Path, files: &Files) -> Result<()> {
    for (name, content) in files {
        let path = out.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(out));
        let written = written.and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {path:?}"))?;
        output::result(printable(&path.to_string_lossy()))?;
    }
    Ok(())
}
