//! Puts images into a cluster's registry. References here are paths, without the host.

use std::process::Command;

use tempfile::TempDir;

use super::{Bundle, Cluster, Files, Run};

pub(super) fn scratch() -> TempDir {
    TempDir::new().expect("a temporary folder can be made")
}

impl Cluster {
    /// The full reference of a path in this registry.
    pub fn reference(&self, path: &str) -> String {
        format!("{}/{path}", self.registry)
    }

    pub fn crane(&self, verb: &str) -> Command {
        let mut command = self.command("crane");
        command.args([verb, "--insecure"]);
        command
    }

    /// Pushes with `keelson bundle push`. Where pods run, the operator's images are provided too.
    #[track_caller]
    pub fn push_bundle(&self, bundle: &Bundle, path: &str) {
        if self.pushed.lock().get(path) == Some(&bundle.files) {
            return;
        }
        let folder = scratch();
        let mut push = self.keelson();
        push.args(["bundle", "push"]).arg(bundle.write(folder.path()));
        push.arg(self.reference(path)).run();
        self.pushed.lock().insert(path.into(), bundle.files.clone());
        if self.runs_pods {
            bundle.images().iter().for_each(|it| self.provide_image(it));
        }
    }

    /// The samples run the sample operator, which `scripts/test` has pushed. Any other image is
    /// the stand-in that only answers probes. One on loopback is the test's to provide.
    pub fn provide_image(&self, image: &str) {
        let (host, path) = image.split_once('/').expect("the image names a host");
        if host.starts_with("127.0.0.1:") {
            return;
        }
        let source =
            if path.starts_with("samples/") { "samples/operator:latest" } else { "stand-in:1" };
        let references = [source, path].map(|path| self.reference(path));
        self.crane("copy").args(references).run();
    }

    /// Pushes any files as an image, with crane, and so with none of Keelson's checks.
    #[track_caller]
    pub fn push_files(&self, files: &Files, label: Option<&str>, path: &str) {
        let mut layer = tar::Builder::new(Vec::new());
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            let appended = layer.append_data(&mut header, path, content.as_slice());
            appended.expect("the path fits in an archive");
        }
        let folder = scratch();
        let archive = folder.path().join("layer.tar");
        let layer = layer.into_inner().expect("the archive is in memory");
        std::fs::write(&archive, layer).expect("the archive can be written");

        let (repository, _) = path.split_once(':').expect("the path has a tag");
        let unlabelled = self.reference(&format!("{repository}:layer"));
        let mut append = self.crane("append");
        append.arg("--new_layer").arg(archive);
        let unlabelled = append.args(["--new_tag", &unlabelled]).run();
        let mut mutate = self.crane("mutate");
        mutate.args([unlabelled.trim(), "--set-platform", "linux/amd64"]);
        mutate.args(label.map(|label| format!("--label={label}")));
        mutate.args(["--tag", &self.reference(path)]).run();
        self.pushed.lock().remove(path);
    }
}
