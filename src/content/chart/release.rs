//! The Secrets in which Helm keeps a release, one for each of its revisions.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::repository::parse_version;
use crate::json::Json;

/// The label by which Helm finds them.
pub const OWNER: &str = "owner";
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

#[derive(Clone, PartialEq)]
pub struct Release {
    pub revision: u64,
    pub chart: String,
    pub version: Version,
    /// Those that its user gave.
    pub values: Value,
    /// What the templates gave, hooks included.
    pub manifests: String,
}

#[derive(Deserialize)]
struct Stored {
    chart: StoredChart,
    config: Option<Value>,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
}

#[derive(Deserialize)]
struct StoredChart {
    metadata: Value,
}

#[derive(Deserialize)]
struct StoredHook {
    manifest: String,
}

/// The label selector for the Secrets of the release `name`.
pub fn selector(name: &str) -> String {
    format!("{OWNER}=helm,name={name}")
}

impl Release {
    /// The latest among a release's `secrets`, unless it has none or is uninstalled.
    pub fn latest(secrets: &[Value]) -> Result<Option<Self>, String> {
        let revision = |it: &Value| it.text("/metadata/labels/version").parse::<u64>().unwrap_or(0);
        let Some(secret) = secrets.iter().max_by_key(|it| revision(it)) else { return Ok(None) };
        match secret.text("/metadata/labels/status") {
            "deployed" => {}
            "uninstalled" => return Ok(None),
            status => {
                return Err(format!(
                    "its latest revision is {status:.40}. Finish or roll back that with Helm first"
                ));
            }
        }
        let read = || {
            let text = BASE64_STANDARD.decode(secret.text("/data/release")).ok()?;
            let packed = BASE64_STANDARD.decode(text).ok()?;
            let json = BufReader::new(GzDecoder::new(&*packed).take(MAX_UNPACKED_BYTES));
            let Stored { chart, config, manifest, hooks } = serde_json::from_reader(json).ok()?;
            let hooks = hooks.into_iter().flatten().map(|hook| hook.manifest);
            Some(Self {
                revision: revision(secret),
                chart: chart.metadata.text("/name").into(),
                version: parse_version(chart.metadata.text("/version"))?,
                values: config.unwrap_or(json!({})),
                manifests: Vec::from_iter([manifest].into_iter().chain(hooks)).join("\n---\n"),
            })
        };
        let name = secret.text("/metadata/name");
        read().map(Some).ok_or_else(|| format!("its Secret {name} cannot be read"))
    }
}
