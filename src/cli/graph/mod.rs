//! `keelson graph`: draws a channel's upgrades, or a resolution's dependencies and ownership.

mod drawing;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::output;
use super::resolve::query::{self, Catalogs, Query};
use crate::content::catalog::Entry;
use crate::resolve::upgrades::{self, Upgrades, Via};
use crate::resolve::{self, Fact, HeldReason, Refusal, Request, Resolution, api_label, label};
use crate::sources::registry;
use drawing::{Drawing, Format, Layout, Style};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Draw the upgrades of one channel
    #[command(after_help = "Examples:
  keelson graph upgrades --catalog catalog etcd
  keelson graph upgrades --catalog catalog -o mermaid etcd/stable")]
    Upgrades {
        #[command(flatten)]
        catalogs: Catalogs,
        /// Without a channel, the default one is drawn
        #[arg(value_name = "PACKAGE[/CHANNEL]", value_parser = channel)]
        request: Request,
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// Draw what a resolution's bundles require and own
    ///
    /// Where there is no solution, the command draws the conflict, says why and exits 1.
    #[command(after_help = "Examples:
  keelson graph dependencies --catalog catalog etcd cert-manager
  keelson graph dependencies --catalog catalog -o dot etcd | dot -Tsvg > etcd.svg")]
    Dependencies {
        #[command(flatten)]
        query: Query,
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
}

fn channel(text: &str) -> Result<Request> {
    let request = query::request(text)?;
    ensure!(request.range.is_none(), "a channel is drawn whole; leave out the range");
    Ok(request)
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        match self {
            Self::Upgrades { catalogs, request, output } => {
                let catalogs = catalogs.load(options).await?;
                let problem = catalogs.problem(&[request]);
                let channels = upgrades::requested(&problem, &problem.requests[0])?;
                let channel = channels.first().context("the package has no channel")?;
                output::result(of_channel(channel)?.render(output))
            }
            Self::Dependencies { query, output } => {
                let catalogs = query.catalogs.load(options).await?;
                let installed = query.installed(&catalogs)?;
                let outcome = resolve::resolve(&query.problem(&catalogs, &installed));
                if let Err(refusal) = &outcome
                    && refusal.kind == resolve::RefusalKind::Clash
                {
                    output::result(of_refusal(refusal).render(output))?;
                }
                output::result(of_resolution(&outcome?).render(output))
            }
        }
    }
}

fn of_channel(channel: &Upgrades) -> Result<Drawing> {
    let hops = channel.hops()?;
    let package = channel.head().map_or("", |head| &head.package);
    let mut drawing = Drawing::new(Layout::List(format!("{package}, channel {}", channel.channel)));
    let mut nodes = Vec::new();
    for (rank, hops) in hops.iter().enumerate() {
        let (remark, style) = match rank {
            0 => (" (head)", Style::Plain),
            _ if hops.is_empty() => (" (no upgrade path)", Style::Conflict),
            _ if !channel.is_on_chain(rank) => (" (skipped)", Style::Faint),
            _ => ("", Style::Plain),
        };
        nodes.push(drawing.node(&format!("{}{remark}", channel.entry(rank).name), style));
    }
    for (from, hops) in nodes.iter().zip(hops) {
        for (rank, via) in hops {
            let (text, style) = match via {
                Via::Replaces => ("replaces", Style::Plain),
                Via::Skips => ("skips", Style::Faint),
                Via::SkipRange => ("skipRange", Style::Faint),
            };
            drawing.edge(*from, nodes[rank], text, style);
        }
    }
    Ok(drawing)
}

fn of_resolution(resolution: &Resolution) -> Drawing {
    let mut drawing = Drawing::new(Layout::Nested);
    let bundle = |drawing: &mut Drawing, entry: &Entry| {
        let is_new = resolution.steps.iter().any(|step| std::ptr::eq(step.entry, entry));
        let remark = if is_new { "" } else { " (installed)" };
        drawing.node(&(label(entry) + remark), Style::Plain)
    };
    let requested = resolution.outlooks.iter().map(|outlook| outlook.current);
    let providers = resolution.links.iter().filter_map(|link| link.provider);
    let mut drawn = BTreeSet::new();
    for entry in requested.chain(providers) {
        let owner = bundle(&mut drawing, entry);
        if drawn.insert(owner) {
            let apis = entry.owns.iter().map(|api| api_label([entry], (&api.group, &api.kind)));
            for api in BTreeSet::from_iter(apis) {
                let api = drawing.node(&api, Style::Faint);
                drawing.edge(owner, api, "owns", Style::Faint);
            }
        }
    }
    for link in &resolution.links {
        if let Some(provider) = link.provider {
            let (from, to) = (bundle(&mut drawing, link.dependant), bundle(&mut drawing, provider));
            drawing.edge(from, to, &format!("requires {}", link.requirement), Style::Plain);
        }
    }
    for outlook in &resolution.outlooks {
        if let Some(held) = outlook.held.as_ref().filter(|held| held.reason == HeldReason::Conflict)
        {
            let from = bundle(&mut drawing, outlook.current);
            let to = drawing.node(&held.message, Style::Conflict);
            drawing.edge(from, to, "is held", Style::Conflict);
        }
    }
    drawing
}

fn of_refusal(refusal: &Refusal) -> Drawing {
    let mut drawing = Drawing::new(Layout::Nested);
    for fact in &refusal.facts {
        match fact {
            Fact::Requires { bundle, requirement, provider, .. } => {
                let from = drawing.node(bundle, Style::Plain);
                let to = match provider {
                    Some(provider) => drawing.node(provider, Style::Plain),
                    None => drawing.node("nothing that can be installed", Style::Conflict),
                };
                drawing.edge(from, to, &format!("requires {requirement}"), Style::Conflict);
            }
            Fact::TwoOwners { api, owners } => {
                for owner in owners {
                    let from = drawing.node(owner, Style::Plain);
                    let to = drawing.node(api, Style::Conflict);
                    drawing.edge(from, to, "owns", Style::Conflict);
                }
            }
            Fact::Other(text) => _ = drawing.node(text, Style::Conflict),
        }
    }
    drawing
}
