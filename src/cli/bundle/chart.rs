//! Gets a chart's manifests from the `helm` program, which needs no cluster for that.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::capabilities;
use crate::authoring::convert::Pool;
use crate::cli::output;
use crate::content::bundle::NAMESPACE_PLACEHOLDER;
use crate::content::document::{self, Fault, Place, printable};

const SOURCE: &str = "---\n# Source: ";

#[derive(clap::Args)]
#[command(next_help_heading = "Chart options")]
pub struct Values {
    /// A file of values for the chart (repeatable)
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value for the chart, as helm takes it (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// An API that the chart should take the cluster to serve, as GROUP/VERSION[/KIND] (repeatable)
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.set.is_empty() && self.api_versions.is_empty()
    }
}

pub fn is_chart(path: &Path) -> bool {
    path.join("Chart.yaml").is_file() || path.extension().is_some_and(|it| it == "tgz")
}

pub struct Chart {
    /// Absolute, so that helm takes it neither for a flag nor for a repository's chart.
    path: PathBuf,
    metadata: Value,
}

impl Chart {
    pub async fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot read {path:?}"))?;
        let text = helm(["show".into(), "chart".into(), path.clone().into()]).await?;
        let metadata = document::parse(text.as_bytes())?.pop().unwrap_or_default();
        Ok(Self { path, metadata })
    }

    pub fn field(&self, name: &str) -> &str {
        self.metadata[name].as_str().unwrap_or_default()
    }

    pub async fn render(&self, release: &str, values: &Values) -> Result<String> {
        let fixed = ["template", release, "--include-crds", "--namespace", NAMESPACE_PLACEHOLDER];
        let mut arguments = Vec::from(fixed.map(OsString::from));
        arguments.push(self.path.clone().into());
        for file in &values.values {
            let file = file.canonicalize().with_context(|| format!("cannot read {file:?}"))?;
            arguments.extend(["--values".into(), file.into()]);
        }
        arguments.extend(values.set.iter().map(|it| format!("--set={it}").into()));
        arguments
            .extend(values.api_versions.iter().map(|it| format!("--api-versions={it}").into()));
        helm(arguments).await
    }

    /// What the chart would have learnt from a cluster, or demanded of it, and a bundle cannot.
    pub fn doubts(&self, values: &Values) -> Result<Vec<Fault>> {
        let (place, path) = (Place::file(self.field("name")), &self.path);
        let apis = capabilities::apis_asked_for(path);
        let apis = apis.with_context(|| format!("cannot read {path:?}"))?;
        let denied = apis.iter().filter(|api| !values.api_versions.contains(api)).map(|api| {
            place.warning(format!(
                "it is rendered as for a cluster without {api}; for what depends on that, use \
                 --api-versions {api}"
            ))
        });
        let range = self.field("kubeVersion").trim();
        let is_minimum = range.starts_with('>') && !range.contains(['<', '!', '|']);
        let loss = format!("of its kubeVersion {range:?}, a bundle keeps only a lower bound");
        let loose = (!range.is_empty() && !is_minimum).then(|| place.warning(loss));
        Ok(denied.chain(loose).collect())
    }

    /// Helm heads each object with its template's name, which is what an author knows it by.
    pub fn read(&self, manifests: &str, pool: &mut Pool) -> Result<()> {
        for piece in format!("{SOURCE}{}\n{manifests}", self.field("name")).split(SOURCE) {
            let (template, text) = piece.split_once('\n').unwrap_or_default();
            pool.read_generated(template, text.as_bytes())?;
        }
        Ok(())
    }
}

async fn helm(arguments: impl IntoIterator<Item = OsString>) -> Result<String> {
    let mut command = tokio::process::Command::new("helm");
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let ended = match command.output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "a chart needs the program helm on the PATH; install it, or pass the output of \
             `helm template` instead"
        ),
        ended => ended.context("cannot run helm")?,
    };
    let said = String::from_utf8_lossy(&ended.stderr);
    for line in said.lines().filter(|line| !line.is_empty()) {
        output::note(format_args!("helm: {}", printable(line)));
    }
    ensure!(ended.status.success(), "helm could not render the chart");
    String::from_utf8(ended.stdout).context("helm's output is not UTF-8")
}
