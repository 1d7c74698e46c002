//! Helm charts, and the steps of someone who subscribes to them. A Subscription is named after its chart.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{CATALOG_SOURCE, Files, Namespace, Object, PLAN, Run, SUBSCRIPTION, data, merged};

#[derive(Clone)]
pub struct Chart {
    pub name: String,
    /// Without a leading `v`.
    pub version: String,
    pub archive: Vec<u8>,
    file: Arc<NamedTempFile>,
}

impl Chart {
    /// With these files, beside a plain `Chart.yaml` if they have none.
    pub fn new(name: &str, version: &str, files: &[(&str, &str)]) -> Self {
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
        let files = [("Chart.yaml", &*metadata)].into_iter().chain(files.iter().copied());
        Self::pack(
            name,
            version,
            files.map(|(path, text)| (format!("{name}/{path}"), text.into())).collect(),
        )
    }

    pub fn real(name: &str, version: &str) -> Self {
        let archive = std::fs::read(data(&format!("charts/{name}-{version}.tgz")));
        Self::of(name, version, archive.expect("the data has it"))
    }

    /// The chart `name`, which has each first text replaced by the second in all paths and files.
    pub fn rewritten(&self, name: &str, replacements: &[(&str, &str)]) -> Self {
        let replace = |text: String| {
            replacements.iter().fold(text, |text, (old, new)| text.replace(old, new))
        };
        let (mut archive, mut files) =
            (tar::Archive::new(GzDecoder::new(&*self.archive)), Files::new());
        for mut entry in archive.entries().expect("it is an archive").flatten() {
            let mut text = String::new();
            entry.read_to_string(&mut text).expect("it is text");
            files.insert(
                replace(String::from_utf8_lossy(&entry.path_bytes()).into()),
                replace(text).into(),
            );
        }
        Self::pack(name, &self.version, files)
    }

    fn pack(name: &str, version: &str, files: Files) -> Self {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, &*content).expect("the path fits");
        }
        Self::of(
            name,
            version,
            archive.into_inner().and_then(GzEncoder::finish).expect("it is in memory"),
        )
    }

    fn of(name: &str, version: &str, archive: Vec<u8>) -> Self {
        let mut file = NamedTempFile::with_suffix(".tgz").expect("a temporary file can be made");
        file.write_all(&archive).expect("it is writable");
        Self {
            name: name.into(),
            version: version.trim_start_matches('v').into(),
            archive,
            file: file.into(),
        }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }
}

impl Namespace {
    /// `helm` in this namespace. The arguments are split at spaces.
    pub fn helm(&self, arguments: &str) -> Command {
        let mut command = self.cluster.command("helm");
        command.args(arguments.split(' ')).args(["--namespace", &self.name]);
        command
    }

    /// Runs a command of Helm's that takes a release, which is named after `chart`.
    #[track_caller]
    pub fn helm_on(&self, arguments: &str, chart: &Chart, values: &Value) -> String {
        let mut helm = self.helm(arguments);
        helm.arg(&chart.name).arg(chart.path()).arg("--values=-").run_with(&values.to_string())
    }

    /// Where [`Self::push_chart`] puts charts.
    pub fn chart_repository(&self) -> String {
        format!("oci://{}", self.cluster.reference(&format!("{}/charts", self.name)))
    }

    #[track_caller]
    pub fn push_chart(&self, chart: &Chart) {
        self.helm("push --plain-http").arg(chart.path()).arg(self.chart_repository()).run();
    }

    /// Applies the CatalogSource `charts`, which polls every second, with `spec` merged over it.
    #[track_caller]
    pub fn chart_source(&self, names: &[&str], spec: Value) {
        let base = json!({
            "sourceType": "helm",
            "helm": {"repository": self.chart_repository(), "charts": names},
            "updateStrategy": {"registryPoll": {"interval": "1s"}},
        });
        self.apply(json!({
            "apiVersion": CATALOG_SOURCE.api_version,
            "kind": "CatalogSource",
            "metadata": {"name": "charts"},
            "spec": merged(base, spec),
        }));
    }

    /// Pushes them, and names them in the CatalogSource.
    #[track_caller]
    pub fn offer_charts(&self, charts: &[&Chart]) {
        charts.iter().for_each(|chart| self.push_chart(chart));
        self.chart_source(&Vec::from_iter(charts.iter().map(|chart| &*chart.name)), json!({}));
    }

    pub fn chart_subscription(&self, chart: &Chart, spec: Value) -> Value {
        let base = json!({"name": chart.name, "source": "charts", "sourceNamespace": self.name, "deletionPolicy": "Uninstall"});
        json!({
            "apiVersion": SUBSCRIPTION.api_version,
            "kind": "Subscription",
            "metadata": {"name": chart.name},
            "spec": merged(base, spec),
        })
    }

    #[track_caller]
    pub fn subscribe_chart(&self, chart: &Chart, spec: Value) {
        self.apply(self.chart_subscription(chart, spec));
    }

    /// Merges `spec` into the Subscription's.
    #[track_caller]
    pub fn amend_chart(&self, chart: &Chart, spec: Value) {
        self.patch(SUBSCRIPTION, &chart.name, json!({"spec": spec}));
    }

    /// Waits until the Subscription is ready on this very version, and gives it.
    #[track_caller]
    pub fn runs_chart(&self, chart: &Chart) -> Value {
        self.wait(SUBSCRIPTION, &chart.name, |it| {
            it.ready() && it["status"]["installedVersion"] == chart.version
        })
    }

    /// Waits until the Subscription's `Ready` gives this reason for its present spec.
    #[track_caller]
    pub fn chart_shows(&self, chart: &Chart, reason: &str) -> Value {
        self.wait(SUBSCRIPTION, &chart.name, |it| {
            it.condition("Ready")["reason"] == reason
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
        })
    }

    /// Waits for a plan that asks for approval, approves it, and gives it.
    #[track_caller]
    pub fn approve_next(&self) -> Value {
        let plan = self
            .find(PLAN, |it| it.phase() == "RequiresApproval" && it["spec"]["approved"] != true);
        self.patch(PLAN, plan.name(), json!({"spec": {"approved": true}}))
    }

    /// What the templates give, without hooks and CRDs.
    #[track_caller]
    pub fn rendered(&self, chart: &Chart, values: &Value) -> Vec<Value> {
        let output = self.helm_on("template --no-hooks", chart, values);
        let texts =
            output.split("\n---").filter(|it| !it.contains("\nkind: CustomResourceDefinition"));
        let documents =
            texts.flat_map(|it| serde_saphyr::from_multiple::<Value>(it).expect("it is YAML"));
        let objects = documents.flat_map(|it| {
            if it["kind"] == "List" { it["items"].items().to_vec() } else { vec![it] }
        });
        objects.filter(|it| it["kind"].exists()).collect()
    }
}
