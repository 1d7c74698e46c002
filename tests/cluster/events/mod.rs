//! What outside automation sees: the event stream, alerts, and GitOps tools' health checks.

mod alerts;
mod ansible;
mod chat;
mod health;
mod lifecycle;
mod manifest;
mod objects;
mod posting;
mod receiver;
mod refusals;
mod resuming;
mod running;

use std::path::{Path, PathBuf};
use std::process::Command;

use self::receiver::{KEY, Receiver};
use self::running::Running;
use crate::support::*;

/// `keelson events` in the namespace. The flags are split at spaces.
fn events(place: &Namespace, flags: &str) -> Command {
    let mut command = place.cluster.keelson();
    command.args(["events", "-n", &place.name]).args(flags.split_whitespace());
    command.env_remove("KEELSON_HMAC_KEY");
    command
}

/// As [`events`], for the ConfigMaps that [`note`] writes.
fn notes(place: &Namespace, flags: &str) -> Command {
    events(place, &format!("--no-lifecycle --watch configmaps -l app=notes {flags}"))
}

fn note(place: &Namespace, name: &str, text: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"app": "notes"}});
    let data = json!({"text": text});
    place
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
}

/// The lines that are complete.
fn parse(output: &str) -> Vec<Value> {
    let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
}

/// The last word of the event's type.
fn verb(event: &Value) -> &str {
    event["type"].text().rsplit('.').next().unwrap_or_default()
}

fn object(event: &Value) -> &Value {
    &event["data"]["object"]
}

/// Each event as `VERB NAME`.
fn summary(events: &[Value]) -> Vec<String> {
    events.iter().map(|event| format!("{} {}", verb(event), object(event).name())).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).expect("the file is readable")
}

fn yaml(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).expect("it is YAML")
}

/// A folder for one test's files.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("there is room"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).expect("there is room");
        self.path(name)
    }

    fn kubeconfig_for_server(&self, address: &str) -> PathBuf {
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{address}")}}],
        });
        self.write("kubeconfig", config.to_string())
    }
}

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).expect("it is JSON")
}

/// What a command that must fail with `code` prints.
#[track_caller]
fn failure(command: &mut Command, code: i32) -> String {
    let output = command.output().expect("it starts");
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{said}");
    said
}
