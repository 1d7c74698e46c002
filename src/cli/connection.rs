//! The flags that say which cluster a command talks to, as kubectl has them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::values;
use crate::cluster::Api;

// A doc comment here would become the help's text.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Api> {
        Ok(Api::new(kube::Client::try_from(self.config().await?)?))
    }

    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            // A kubeconfig that was named and cannot be read must not lead to another cluster.
            None if self.context.is_some() || std::env::var_os("KUBECONFIG").is_some() => {
                kube::Config::from_kubeconfig(&options).await?
            }
            None => kube::Config::infer()
                .await
                .context("found neither a kubeconfig nor a pod's account")?,
        };
        // Longer than a watch lasts, so only a connection that has silently died runs into it.
        config.read_timeout = Some(Duration::from_secs(310));
        Ok(config)
    }
}

// A cluster and one namespace of it.
#[derive(clap::Args)]
pub struct NamespaceFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = values::name)]
    namespace: Option<String>,

    #[command(flatten)]
    connection: Connection,
}

impl NamespaceFlags {
    pub async fn open(&self) -> anyhow::Result<(Api, String)> {
        let api = self.connection.open().await?;
        let namespace = self.namespace.clone();
        let namespace = namespace.unwrap_or_else(|| api.client().default_namespace().into());
        Ok((api, namespace))
    }
}

// A cluster and one or all of its namespaces.
#[derive(clap::Args)]
pub struct Scope {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Scope {
    /// No namespace stands for all. As with kubectl, `-A` wins over `-n`.
    pub async fn open(&self) -> anyhow::Result<(Api, Option<String>)> {
        let (api, namespace) = self.namespace.open().await?;
        Ok((api, Some(namespace).filter(|_| !self.all_namespaces)))
    }
}

/// What [`Scope::open`] gave, for the end of a sentence.
pub fn within(scope: &Option<String>) -> String {
    scope.as_ref().map_or("in any namespace".into(), |name| format!("in namespace {name}"))
}
