//! `keelson ui`: serves the review page on loopback.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use tokio::net::TcpListener;

use super::connection::Connection;
use super::fleet::{self, Clusters, Fleet};
use super::output;
use crate::admin;
use crate::cluster::Api;
use crate::sources::registry;
use crate::web::{self, Guard, Member, Site};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Serve a page to watch operators, browse catalogs and review plans
///
/// The page listens on 127.0.0.1 and acts with your own credentials. The command prints a link
/// that lets one browser in, and a new one whenever that has been used. Stop it with Ctrl-C.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson ui --open
  keelson ui --all-contexts
  keelson ui --context production -n team-a --port 8642")]
pub struct Command {
    /// Show only this namespace [default: all, or your context's if you may not list all]
    #[arg(short, long)]
    namespace: Option<String>,

    /// The port to listen on [default: any that is free]
    #[arg(long)]
    port: Option<u16>,

    /// Open the page in your browser
    #[arg(long)]
    open: bool,

    #[command(flatten)]
    fleet: Fleet,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        let port = self.port.unwrap_or_default();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let guard = Guard::new(listener.local_addr()?, |link| {
            output::note("A browser has used that link. For another one:");
            drop(output::result(link));
        })?;
        let link = guard.link();
        let (what, router) = match self.fleet.clusters()? {
            Clusters::One(_, connection) => {
                let (what, site) = self.site(&connection).await?;
                (what, web::router(site.reached_with(connection.flags(), registry), guard))
            }
            Clusters::Several(all) => {
                let members =
                    join_all(all.into_iter().map(|(name, it)| self.member(name, it, &registry)))
                        .await;
                (output::count(members.len(), "cluster"), web::router_for_all(members, guard))
            }
        };
        output::note(format_args!("Serving {what}, until Ctrl-C. This link works once:"));
        output::result(&link)?;
        if self.open {
            tokio::spawn(async move {
                if let Err(error) = open(&link).await {
                    output::warn(format_args!("{error:#}; open the link yourself"));
                }
            });
        }
        let stop = super::controller::stop_signal()?;
        tokio::select! {
            served = axum::serve(listener, router) => Ok(served?),
            () = stop => Ok(()),
        }
    }

    /// With which cluster it is, and as whom.
    async fn site(&self, connection: &Connection) -> Result<(String, Site)> {
        let cluster = connection.config().await?.cluster_url;
        let cluster = cluster.to_string().trim_end_matches('/').to_owned();
        let api = connection.open().await?;
        let user = admin::whoami(&api).await.with_context(|| format!("cannot use {cluster}"))?;
        let namespace = match self.namespace.clone() {
            None => widest_scope(&api).await?,
            given => given,
        };
        Ok((format!("{cluster} as {user}"), Site::new(api, cluster, user, namespace)))
    }

    async fn member(
        &self,
        context: String,
        connection: Connection,
        registry: &registry::Options,
    ) -> Arc<Member> {
        let flags = connection.flags();
        let api = fleet::open_aside(connection).await.map_err(|error| format!("{error:#}"));
        let site = api.map(|api| Site::among_others(api, &context, self.namespace.clone()));
        let site = site.map(|site| site.reached_with(flags, registry.clone()));
        Member::new(context, site, self.fleet.connect_timeout)
    }
}

/// All namespaces, or the context's for someone who may not list them all.
async fn widest_scope(api: &Api) -> Result<Option<String>> {
    match admin::operators(api, None).await {
        Ok(_) => Ok(None),
        Err(error) if error.is_forbidden() => {
            let own = api.client().default_namespace().to_owned();
            output::note(format_args!(
                "You may not list operators in all namespaces, so the page shows {own}; \
                 -n chooses another."
            ));
            Ok(Some(own))
        }
        Err(error) => Err(error.into()),
    }
}

/// Every user can read a command line, so the link travels in a file that only this one can.
/// After a success it never returns: the browser may read the file at any time.
async fn open(link: &str) -> Result<()> {
    let mut file = tempfile::Builder::new().prefix("keelson-").suffix(".html").tempfile()?;
    write!(file, r#"<!DOCTYPE html><meta http-equiv="refresh" content="0; url={link}">"#)?;
    let mut opener = tokio::process::Command::new(OPENER);
    opener.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null());
    // Ctrl-C must not close a browser that it has started.
    #[cfg(unix)]
    opener.process_group(0);
    let status = opener.status().await.with_context(|| format!("cannot run {OPENER}"))?;
    ensure!(status.success(), "{OPENER} failed ({status})");
    std::future::pending().await
}
