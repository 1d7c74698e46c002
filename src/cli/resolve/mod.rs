//! `keelson resolve`: what the next plan would add, without a cluster.

pub mod query;

use anyhow::{Error, Result};
use serde_json::{Value, json};

use super::format::TextOrJson;
use super::{advice, output};
use crate::content::document::printable;
use crate::resolve::{
    self, Outlook, Problem, Refusal, RefusalKind, Request, Resolution, Step, label,
};
use crate::sources::registry;
use query::Query;

/// Show what would be installed, and why, without a cluster
///
/// The answer is the next plan: an installed operator moves one hop, and the path shows the hops
/// that follow. Where there is no solution, the command says why and exits 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson resolve --catalog catalog etcd
  keelson resolve --catalog registry.example/catalog:latest 'etcd/stable@^1.2' cert-manager
  keelson resolve --catalog catalog --installed etcd.v1.0.0 --kube-version 1.33 -o json etcd")]
pub struct Command {
    #[command(flatten)]
    query: Query,
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: TextOrJson,
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let catalogs = self.query.catalogs.load(options).await?;
        let installed = self.query.installed(&catalogs)?;
        let problem = self.query.problem(&catalogs, &installed);
        let resolution = resolve::resolve(&problem).map_err(|refusal| {
            let alone = |request: &Request| Problem {
                requests: vec![request.clone()],
                ..self.query.problem(&catalogs, &installed)
            };
            with_other_slips(refusal, problem.requests.iter().map(alone))
        })?;
        match self.output {
            TextOrJson::Json => output::result(as_json(&problem, &resolution)),
            TextOrJson::Text => output::result(as_text(&resolution).join("\n")),
        }
    }
}

/// The resolver stops at the first name that it cannot find. One run should show them all.
fn with_other_slips<'a>(first: Refusal, singly: impl Iterator<Item = Problem<'a>>) -> Error {
    let is_slip = |refusal: &Refusal| refusal.kind == RefusalKind::NotFound;
    let mut told = vec![first.to_string()];
    if is_slip(&first) {
        let slips = singly.filter_map(|problem| resolve::resolve(&problem).err()).filter(is_slip);
        told.extend(slips.map(|slip| slip.to_string()).filter(|slip| *slip != first.to_string()));
    }
    advice::with_flags(Error::msg(told.join("\n")), advice::OF_RESOLVE)
}

fn as_json(problem: &Problem, resolution: &Resolution) -> Value {
    let mut install: Vec<&str> = resolution.steps.iter().map(|step| &*step.entry.name).collect();
    install.sort_unstable();
    let steps = resolution.steps.iter().map(|step| {
        json!({
            "csv": step.entry.name,
            "package": step.entry.package,
            "version": step.entry.version,
            "channel": step.channel,
            "catalog": problem.sources.get(step.source).map(|source| source.name),
            "image": step.entry.image,
            "replaces": step.replaces,
            "after": step.after,
            "why": step.why,
        })
    });
    let requests = resolution.outlooks.iter().map(|outlook| {
        let held = outlook.held.as_ref();
        json!({
            "package": outlook.current.package,
            "channel": outlook.channel,
            "csv": outlook.current.name,
            "path": Vec::from_iter(outlook.path.iter().map(|entry| &entry.name)),
            "head": outlook.head.name,
            "held": held.map(|held| json!({"reason": held.reason, "message": held.message})),
        })
    });
    let (steps, requests) = (Value::from_iter(steps), Value::from_iter(requests));
    json!({"install": install, "steps": steps, "requests": requests})
}

fn as_text(resolution: &Resolution) -> Vec<String> {
    let mut lines = vec![match resolution.steps.len() {
        0 => "Nothing to install.".to_owned(),
        1 => "Install:".to_owned(),
        _ => "Install, in this order:".to_owned(),
    }];
    let name = |step: &Step| printable(&step.entry.name);
    let widths = resolution.steps.iter().map(|step| name(step).len());
    let width = widths.max().unwrap_or_default();
    for step in &resolution.steps {
        lines.push(format!("  {:width$}  {}", name(step), step.why));
        if let Some(message) = &step.entry.deprecation {
            lines.push(format!("  {:width$}  deprecated: {}", "", printable(message.trim())));
        }
    }
    lines.push(String::new());
    lines.extend(resolution.outlooks.iter().flat_map(outlook_lines));
    lines
}

fn outlook_lines(outlook: &Outlook) -> Vec<String> {
    let (start, channel) = (printable(&label(outlook.current)), printable(outlook.channel));
    let hops: String = outlook.path.iter().map(|entry| format!(" → {}", entry.version)).collect();
    let Outlook { current, head, held, .. } = outlook;
    let is_head = if held.is_some() { current.name == head.name } else { hops.is_empty() };
    let standing = match held {
        _ if is_head => format!("{start} is the head of channel {channel}."),
        None => format!("{start}{hops}, the head of channel {channel}."),
        Some(_) => {
            format!("{start}{hops} is held; the head of channel {channel} is {}.", head.version)
        }
    };
    [standing].into_iter().chain(held.iter().map(|held| format!("  {}", held.message))).collect()
}
