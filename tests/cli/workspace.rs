//! A scratch folder to run the command in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Workspace(TempDir);

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// `arguments` are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keelson"));
        command.args(arguments.split(' ')).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Runs the command and checks its exit code.
    pub fn run(&self, arguments: &str, code: i32) -> Printed {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|out| String::from_utf8(out).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}\n{stdout}{stderr}");
        Printed { stdout, stderr }
    }

    /// Writes `bundles/lamp/VERSION`. The last of `channels` is its default.
    pub fn bundle(&self, version: &str, channels: &str, spec: Value) {
        let prefix = "operators.operatorframework.io.bundle";
        let default = channels.rsplit(',').next().unwrap();
        let annotations = format!(
            "annotations:\n  {prefix}.mediatype.v1: registry+v1\n  {prefix}.package.v1: lamp\n  \
             {prefix}.channels.v1: {channels}\n  {prefix}.channel.default.v1: {default}\n"
        );
        self.write(&format!("bundles/lamp/{version}/metadata/annotations.yaml"), annotations);
        self.write(&format!("bundles/lamp/{version}/manifests/csv.json"), csv(version, spec));
    }
}

/// A CSV that is named after its version, with the fields of `spec` added.
pub fn csv(version: &str, mut spec: Value) -> String {
    spec["version"] = json!(version);
    spec["installModes"] = json!([{"type": "AllNamespaces", "supported": true}]);
    let metadata =
        json!({"name": version, "annotations": {"olm.skipRange": spec["skipRange"].take()}});
    json!({"kind": "ClusterServiceVersion", "metadata": metadata, "spec": spec}).to_string()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
