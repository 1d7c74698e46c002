//! Has the `helm` program render a chart. Templates are a stranger's code, so it gets no environment and
//! no credentials, and only so much time, memory and output.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::content::chart::Chart;
use crate::content::document;

const TIME: Duration = Duration::from_secs(20);
const MEMORY_MIB: u64 = 256;
const OUTPUT_MIB: u64 = 32;
const MAX_COMPLAINT_BYTES: u64 = 64 << 10;

pub struct Rendering<'a> {
    pub chart: &'a Chart,
    pub release: &'a str,
    pub namespace: &'a str,
    pub values: &'a Value,
    pub is_upgrade: bool,
    /// Without one, Helm assumes its own.
    pub kube_version: Option<&'a str>,
    /// The address of what stands in for the API server, if templates are to ask one.
    pub server: Option<&'a str>,
}

#[derive(Debug)]
pub enum Failure {
    /// Helm's own words, which may quote the values, or the limit that was passed.
    Refused(String),
    /// It is no fault of the chart.
    Unavailable(String),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("cannot run helm: {error}"))
    }
}

fn program() -> Result<PathBuf, Failure> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("helm"));
    let found = candidates.find(|it| it.is_file()).and_then(|it| std::path::absolute(it).ok());
    found.ok_or(Failure::Unavailable(
        "a chart needs the program helm, version 4, on the PATH".into(),
    ))
}

/// The output of `helm template`, with the CRDs. Its files go below `scratch`.
pub async fn template(scratch: &Path, rendering: &Rendering<'_>) -> Result<Vec<u8>, Failure> {
    let Rendering { chart, release, namespace, server, .. } = *rendering;
    let values =
        document::to_yaml(rendering.values).map_err(|it| Failure::Refused(it.to_string()))?;
    tokio::fs::create_dir_all(scratch).await?;
    let folder = tempfile::Builder::new().prefix("helm-").tempdir_in(scratch)?;
    let kubeconfig = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": server.unwrap_or("http://0.invalid")}}],
    });
    tokio::fs::write(folder.path().join("chart.tgz"), &chart.archive).await?;
    tokio::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).await?;

    let mut command = Command::new(program()?);
    command.args(["template", "--include-crds", "--kubeconfig=kubeconfig", "--values=-"]);
    command.arg(format!("--namespace={namespace}"));
    match server {
        Some(_) => command.args([
            "--dry-run=server",
            "--disable-openapi-validation",
            "--take-ownership",
            "--qps=1000",
        ]),
        None => command.args(rendering.kube_version.map(|it| format!("--kube-version={it}"))),
    };
    command.args(rendering.is_upgrade.then_some("--is-upgrade"));
    command.args(chart.has_open_schema.then_some("--skip-schema-validation"));
    command.args(["--", release, "./chart.tgz"]).current_dir(folder.path()).env_clear();
    // Go would otherwise collect garbage too late, and start a thread for each core of the node.
    command.env("GOMEMLIMIT", format!("{}MiB", MEMORY_MIB / 2)).env("GOMAXPROCS", "2");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    // It renders nothing before it has its values.
    limit_memory(&child)?;
    let late =
        || Failure::Refused(format!("its templates pass the limit of {} seconds", TIME.as_secs()));
    tokio::time::timeout(TIME, attend(&mut child, values.as_bytes())).await.map_err(|_| late())?
}

#[cfg(target_os = "linux")]
fn limit_memory(child: &Child) -> std::io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let pid = pid.ok_or(std::io::Error::other("it has ended at once"))?;
    let bytes = Some(MEMORY_MIB << 20);
    Ok(prlimit(Some(pid), Resource::Data, Rlimit { current: bytes, maximum: bytes }).map(drop)?)
}

/// The controller runs only on Linux.
#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child) -> std::io::Result<()> {
    Ok(())
}

async fn attend(child: &mut Child, values: &[u8]) -> Result<Vec<u8>, Failure> {
    let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // If it ends before it has read them, it says why.
        if let Some(mut input) = input {
            input.write_all(values).await.ok();
        }
        Ok(())
    };
    let output = async {
        match read(output, (OUTPUT_MIB << 20) + 1).await? {
            output if output.len() as u64 <= OUTPUT_MIB << 20 => Ok(output),
            _ => Err(Failure::Refused(format!("its output passes the limit of {OUTPUT_MIB} MiB"))),
        }
    };
    let complaint = async {
        let mut errors = errors;
        let complaint = read(errors.as_mut(), MAX_COMPLAINT_BYTES).await?;
        if let Some(rest) = &mut errors {
            tokio::io::copy(rest, &mut tokio::io::sink()).await?;
        }
        Ok(String::from_utf8_lossy(&complaint).into_owned())
    };
    let ((), output, complaint) = tokio::try_join!(feed, output, complaint)?;
    let status = child.wait().await?;
    match complaint.split_once("Error: ") {
        _ if status.success() => Ok(output),
        Some((_, message)) if status.code() == Some(1) => Err(Failure::Refused(
            message.replace("Use --debug flag to render out invalid YAML", "").trim().into(),
        )),
        _ if complaint.contains("fatal error: ") && complaint.contains("memory") => Err(
            Failure::Refused(format!("its templates pass the limit of {MEMORY_MIB} MiB of memory")),
        ),
        _ if status.code().is_some() => {
            Err(Failure::Refused(format!("helm has ended with {status}")))
        }
        _ => Err(Failure::Unavailable(format!("helm was stopped by {status}"))),
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
