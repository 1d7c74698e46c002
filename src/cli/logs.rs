//! `keelson logs`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::AsyncBufReadExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use super::connection::NamespaceFlags;
use super::output;
use crate::admin;
use crate::api::{HOME_NAMESPACE, parse_duration};
use crate::json::Json;

/// Print the logs of an operator's pods, or of Keelson's controller
///
/// With more than one container, each line starts with its pod and container.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson logs -n operators etcd --follow
  keelson logs -n operators etcd --previous
  keelson logs --controller --since 10m")]
pub struct Command {
    /// The name of a Subscription, a package or a CSV
    #[arg(required_unless_present = "controller")]
    name: Option<String>,
    /// The logs of Keelson itself
    #[arg(long, conflicts_with = "name")]
    controller: bool,
    /// Only the containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Go on printing until those containers end
    #[arg(short, long)]
    follow: bool,
    /// The logs from before each container's last restart
    #[arg(short, long)]
    previous: bool,
    /// Only the last lines of each container
    #[arg(long, value_name = "NUMBER")]
    tail: Option<u32>,
    /// Only lines that are newer than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let (pods, namespace) = match &self.name {
            Some(name) => (admin::pods_of(&api, &namespace, name).await?, namespace),
            None => (admin::controller_pods(&api).await?, HOME_NAMESPACE.into()),
        };
        let mut sources = Vec::new();
        for pod in &pods {
            let all = ["/spec/initContainers", "/spec/containers"].map(|it| pod.items(it));
            // As with kubectl, an init container has to be named.
            let names = all[usize::from(self.container.is_none())..].iter().flat_map(|it| *it);
            let names = names.map(|it| it.text("/name"));
            let names = names.filter(|name| self.container.iter().all(|it| it == name));
            sources.extend(names.map(|container| (pod.text("/metadata/name"), container)));
        }
        let name = self.name.as_deref().unwrap_or("the controller");
        ensure!(!pods.is_empty(), "{name} has no pods in {namespace}; `keelson status` says why");
        ensure!(!sources.is_empty(), "{name} has no container of that name");

        let logs = kube::Api::<Pod>::namespaced(api.client(), &namespace);
        let print = async |&(pod, container): &(&str, &str)| {
            let label =
                if sources.len() > 1 { format!("[{pod}/{container}] ") } else { String::new() };
            self.print(&logs, (pod, container), &label)
                .await
                .with_context(|| format!("{pod}/{container}"))
        };
        let mut outcomes = Vec::new();
        for together in sources.chunks(if self.follow { sources.len() } else { 1 }) {
            outcomes.extend(join_all(together.iter().map(print)).await);
        }
        let faults = Vec::from_iter(
            outcomes.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?))),
        );
        ensure!(faults.len() < sources.len(), "{}", faults.join("\n"));
        output::warn_of(&faults);
        Ok(())
    }

    async fn print(
        &self,
        logs: &kube::Api<Pod>,
        (pod, container): (&str, &str),
        label: &str,
    ) -> Result<()> {
        let wanted = LogParams {
            container: Some(container.into()),
            follow: self.follow,
            previous: self.previous,
            tail_lines: self.tail.map(Into::into),
            since_seconds: self.since.map(|it| it.as_secs().max(1) as i64),
            ..LogParams::default()
        };
        let (mut log, mut line) =
            (std::pin::pin!(logs.log_stream(pod, &wanted).await?), Vec::new());
        while log.read_until(b'\n', &mut line).await? > 0 {
            let text = String::from_utf8_lossy(&line);
            let fields = text.trim_end_matches(['\r', '\n']).split('\t').map(output::harmless);
            output::result(format_args!("{label}{}", Vec::from_iter(fields).join("\t")))?;
            line.clear();
        }
        Ok(())
    }
}
