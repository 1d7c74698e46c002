//! The `keelson` command against a real registry, beside other people's tools.
//!
//! These need `docker-registry` (or `registry`), `crane` and `oras` on the PATH, and so run only
//! with `--include-ignored`.
#![allow(clippy::unwrap_used, reason = "test set-up")]

mod logins;
mod mirroring;
mod network;
mod other_tools;
mod publishing;
mod releasing;
pub mod support;

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::process::Command;

use support::{Proxy, Server};

const CSV: &str = "\
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: lamp.v1.0.0}
spec:
  version: 1.0.0
  displayName: Lamp
  installModes: [{type: AllNamespaces, supported: true}]
  install:
    strategy: deployment
    spec:
      deployments:
        - name: lamp
          spec:
            selector: {matchLabels: {app: lamp}}
            template:
              metadata: {labels: {app: lamp}}
              spec: {containers: [{name: lamp, image: registry.example/lamp:1.0.0}]}
";

const ANNOTATIONS: &str = "\
annotations:
  operators.operatorframework.io.bundle.mediatype.v1: registry+v1
  operators.operatorframework.io.bundle.manifests.v1: manifests/
  operators.operatorframework.io.bundle.metadata.v1: metadata/
  operators.operatorframework.io.bundle.package.v1: lamp
  operators.operatorframework.io.bundle.channels.v1: stable
";

/// Someone with a home folder that holds a bundle in `lamp/`, and a proxy for all but loopback.
struct User {
    home: TempDir,
    proxy: Proxy,
}

impl User {
    async fn of(server: &Server) -> Self {
        let user =
            Self { home: tempfile::tempdir().unwrap(), proxy: Proxy::to(&server.host).await };
        user.write("lamp/manifests/csv.yaml", CSV);
        user.write("lamp/metadata/annotations.yaml", ANNOTATIONS);
        user
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    fn write(&self, path: &str, content: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    /// `arguments` are separated by spaces.
    fn run(&self, program: &str, arguments: &str) -> Command {
        let mut command = support::command(program, self.home.path(), &self.proxy);
        command.args(arguments.split(' '));
        command
    }

    fn keelson(&self, arguments: &str) -> Command {
        self.run(env!("CARGO_BIN_EXE_keelson"), arguments)
    }
}

/// Runs a command that must exit with 1, say `complaint` and keep the password to itself.
async fn fail(command: &mut Command, complaint: &str) {
    let output = command.output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains(complaint), "{said:?} lacks {complaint:?}");
    assert!(!said.contains(support::PASSWORD), "{said}");
}
