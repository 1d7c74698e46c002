//! Gets a chart's manifests from the `helm` program, which needs no cluster for that.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::authoring::convert::Pool;
use crate::cli::output;
use crate::document::{self, printable};

/// Charts are rendered for this namespace, so that each use of it can be found.
pub const NAMESPACE: &str = "release-namespace-placeholder";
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
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.set.is_empty()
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
        let fixed = ["template", release, "--include-crds", "--namespace", NAMESPACE];
        let mut arguments = Vec::from(fixed.map(OsString::from));
        arguments.push(self.path.clone().into());
        for file in &values.values {
            let file = file.canonicalize().with_context(|| format!("cannot read {file:?}"))?;
            arguments.extend(["--values".into(), file.into()]);
        }
        arguments.extend(values.set.iter().map(|it| format!("--set={it}").into()));
        helm(arguments).await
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
    if !ended.status.success() {
        bail!("helm could not render the chart");
    }
    String::from_utf8(ended.stdout).context("helm's output is not UTF-8")
}
