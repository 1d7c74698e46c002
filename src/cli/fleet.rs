//! The flags that name several clusters, and reading those side by side.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::connection::{Connection, Contexts};
use super::{output, values};
use crate::api::parse_duration;
use crate::cluster::Api;
use crate::wording::some_of;

/// A credential plugin may have someone sign in.
const LOGIN_PATIENCE: Duration = Duration::from_secs(60);

// A doc comment here would become the help's text.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Fleet {
    #[command(flatten)]
    contexts: Contexts,

    /// The kubeconfig's context to use; repeat it for several clusters
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,

    /// Use every context of the kubeconfig
    #[arg(long, conflicts_with = "context")]
    all_contexts: bool,

    /// How long one of several clusters has for its first answer
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub connect_timeout: Duration,
}

pub enum Clusters {
    /// With the context's name, if one was given.
    One(Option<String>, Connection),
    Several(Vec<(String, Connection)>),
}

impl Fleet {
    pub fn clusters(&self) -> Result<Clusters> {
        let mut names =
            if self.all_contexts { self.contexts.names()? } else { self.context.clone() };
        ensure!(!self.all_contexts || !names.is_empty(), "the kubeconfig has no contexts");
        if names.len() < 2 && !self.all_contexts {
            return Ok(Clusters::One(
                names.first().cloned(),
                self.contexts.choose(names.pop().as_deref()),
            ));
        }
        let connections =
            distinct(names).into_iter().map(|it| (self.contexts.choose(Some(&it)), it));
        Ok(Clusters::Several(connections.map(|(connection, name)| (name, connection)).collect()))
    }
}

/// In the order given.
pub fn distinct(mut names: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}

/// On a thread of its own, since a credential plugin blocks, and may never end.
pub async fn open_aside(connection: Connection) -> Result<Api> {
    let ((sender, opened), runtime) = (tokio::sync::oneshot::channel(), Handle::current());
    std::thread::spawn(move || sender.send(runtime.block_on(connection.open())).ok());
    timeout(LOGIN_PATIENCE, opened).await.ok().context("its credential plugin gave no answer")??
}

// Clusters, and one or all of their namespaces.
#[derive(clap::Args)]
pub struct FleetScope {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,

    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = values::name)]
    namespace: Option<String>,

    #[command(flatten)]
    fleet: Fleet,
}

/// What one cluster gave, or why it gave nothing.
pub struct Answer<T> {
    pub context: Option<String>,
    pub outcome: Result<T, String>,
}

pub struct Answers<T> {
    pub all: Vec<Answer<T>>,
    pub are_several: bool,
    /// Where was looked, for the end of a sentence.
    pub within: String,
}

/// An item of a command's data.
#[derive(Serialize)]
pub struct InContext<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<&'a str>,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Serialize)]
pub struct Failure<'a> {
    message: &'a str,
}

impl FleetScope {
    /// `read` gets no namespace for all. Of several clusters, one that fails is named at once.
    pub async fn read<T>(
        &self,
        read: impl AsyncFn(Api, Option<String>) -> Result<T>,
    ) -> Result<Answers<T>> {
        let scope = |api: &Api| {
            let namespace =
                self.namespace.clone().unwrap_or_else(|| api.client().default_namespace().into());
            Some(namespace).filter(|_| !self.all_namespaces)
        };
        let several = match self.fleet.clusters()? {
            Clusters::Several(several) => several,
            Clusters::One(context, connection) => {
                let api = connection.open().await?;
                let within = super::connection::within(&scope(&api));
                let all =
                    vec![Answer { context, outcome: Ok(read(api.clone(), scope(&api)).await?) }];
                return Ok(Answers { all, are_several: false, within });
            }
        };
        let (patience, read, scope) = (self.fleet.connect_timeout, &read, &scope);
        let answers = several.into_iter().map(|(context, connection)| async move {
            let outcome = async {
                let api = open_aside(connection).await?;
                let answer = timeout(patience, api.server_version()).await.ok();
                answer.with_context(|| format!("it gave no answer within {patience:?}"))??;
                read(api.clone(), scope(&api)).await
            };
            let outcome = outcome.await.map_err(|error| format!("{error:#}"));
            outcome
                .as_ref()
                .err()
                .inspect(|why| output::warn(format_args!("context {context}: {why}")));
            Answer { context: Some(context), outcome }
        });
        let within = "in the clusters that answered".into();
        Ok(Answers { all: join_all(answers).await, are_several: true, within })
    }
}

impl<T> Answers<T> {
    pub fn items<'a, I>(&'a self, of: impl Fn(&'a T) -> &'a [I]) -> Vec<InContext<'a, &'a I>> {
        let items = self.all.iter().flat_map(|Answer { context, outcome }| {
            let items = outcome.as_ref().map(&of).unwrap_or_default();
            items.iter().map(|item| InContext { context: context.as_deref(), item })
        });
        items.collect()
    }

    pub fn failures(&self) -> Vec<InContext<'_, Failure<'_>>> {
        let failures = self.all.iter().filter_map(|Answer { context, outcome }| {
            let item = Failure { message: outcome.as_ref().err()? };
            Some(InContext { context: context.as_deref(), item })
        });
        failures.collect()
    }

    /// Fails if the answer is not whole.
    pub fn check(&self) -> Result<()> {
        let failed = some_of(self.failures().iter().filter_map(|it| it.context), 30);
        ensure!(failed.is_empty(), "these contexts could not be read: {failed}");
        Ok(())
    }
}
