//! The flags that say which cluster a command talks to, as kubectl has them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::values;
use crate::cluster::{self, Api};

// A doc comment here would become the help's text.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Contexts {
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Contexts {
    /// None stands for the current one.
    pub fn choose(&self, context: Option<&str>) -> Connection {
        Connection { contexts: self.clone(), context: context.map(Into::into) }
    }

    pub fn names(&self) -> anyhow::Result<Vec<String>> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        Ok(file.map_err(unusable)?.contexts.into_iter().map(|context| context.name).collect())
    }
}

// One cluster.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    #[command(flatten)]
    pub contexts: Contexts,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Api> {
        Ok(Api::new(cluster::connect(self.config().await?)?))
    }

    /// The flags that lead another command to the same cluster.
    pub fn flags(&self) -> Vec<String> {
        let file =
            self.contexts.kubeconfig.as_ref().and_then(|path| std::path::absolute(path).ok());
        let given = [
            ("--kubeconfig", file.map(|it| it.display().to_string())),
            ("--context", self.context.clone()),
        ];
        given
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten()
            .collect()
    }

    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let kubeconfig = &self.contexts.kubeconfig;
        let found = match kubeconfig {
            Some(path) => match Kubeconfig::read_from(path) {
                Ok(file) => kube::Config::from_custom_kubeconfig(file, &options).await,
                Err(error) => Err(error),
            },
            None => kube::Config::from_kubeconfig(&options).await,
        };
        // A kubeconfig that was named, or is there and is broken, must not lead to another cluster.
        let is_named = kubeconfig.is_some()
            || self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some();
        let mut config = match found {
            Err(error) if !is_named && is_absent(&error) => kube::Config::incluster()
                .context("found neither a kubeconfig nor a pod's account")?,
            found => found.map_err(unusable)?,
        };
        ensure!(
            !has_expired_id_token(&config.auth_info),
            "the kubeconfig's OpenID token has expired; any kubectl command that reaches the \
             cluster renews it"
        );
        // Longer than a watch lasts, so only a connection that has silently died runs into it.
        config.read_timeout = Some(Duration::from_secs(310));
        Ok(config)
    }
}

fn unusable(error: KubeconfigError) -> anyhow::Error {
    let error = match error {
        KubeconfigError::Parse(error) => error,
        KubeconfigError::ReadConfig(cause, path) => {
            return anyhow!("cannot read the kubeconfig {path:?}: {cause}");
        }
        // Its text has its cause in it already.
        other => return anyhow!("the kubeconfig cannot be used: {other}"),
    };
    // The parser's message quotes the lines around, which may hold a token.
    let line = error.location().map(|it| format!(" at line {}", it.line()));
    anyhow!("the kubeconfig is malformed{}", line.unwrap_or_default())
}

fn is_absent(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.kind() == std::io::ErrorKind::NotFound,
        KubeconfigError::FindPath | KubeconfigError::CurrentContextNotSet => true,
        _ => false,
    }
}

/// Keelson does not renew one: many providers then replace the refresh token, and kubectl would be
/// left with the old.
fn has_expired_id_token(user: &AuthInfo) -> bool {
    let expiry = || {
        let provider = user.auth_provider.as_ref().filter(|it| it.name == "oidc")?;
        let claims = provider.config.get("id-token")?.split('.').nth(1)?;
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
        serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()
    };
    expiry().is_some_and(|expiry| expiry <= jiff::Timestamp::now().as_second())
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
