//! `keelson list`.

use std::collections::BTreeSet;

use super::connection::{Scope, within};
use super::format::{Listing, Table};
use super::screen::{self, BAD, GOOD, PLAIN, Span, WARN, row, text};
use crate::admin::{self, Installed};
use crate::api::{Health, Reason};

/// List installed operators, their health and the upgrades that wait
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson list -A
  keelson list -n operators -o wide
  keelson list -A -o json | jq '.items[] | select(.health != \"Healthy\")'")]
pub struct Command {
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let (api, scope) = self.scope.open().await?;
        let operators = admin::operators(&api, scope.as_deref()).await?;
        let table = Table {
            has_namespaces: scope.is_none(),
            headings: &["NAME", "VERSION", "HEALTH", "AVAILABLE", "NOTE", "AGE"],
            wide: &["PACKAGE", "CATALOG", "CHANNEL", "APPROVAL", "PLAN"],
            none: format!("No operators {}.", within(&scope)),
        };
        self.listing.print(&operators, table, |it| {
            row![
                &it.namespace,
                &it.name,
                text(&it.version),
                health(it.health),
                text(&it.available_version),
                note(it),
                screen::age(it.created.as_ref()),
                &it.package,
                text(&it.catalog),
                text(&it.channel),
                it.approval().unwrap_or_default(),
                text(&it.waiting_plan),
            ]
        })
    }
}

pub fn health(health: Health) -> Span {
    let style = match health {
        Health::Healthy => GOOD,
        Health::Failing => BAD,
        Health::Waiting | Health::Unknown => WARN,
        Health::Progressing => PLAIN,
    };
    Span(style, health.to_string())
}

/// Everything that calls for a look, in a word each.
fn note(operator: &Installed) -> Span {
    let is_healthy = operator.health == Health::Healthy;
    let mut words = Vec::from_iter((!is_healthy).then_some(operator.reason.as_str()));
    words.extend(operator.held.iter().map(|held| held.reason.as_str()));
    words.extend(operator.needs_approval.then_some(Reason::RequiresApproval.name()));
    words.extend((!operator.subscribed).then_some("NoSubscription"));
    // The reason for not being ready says what these would.
    words.extend(operator.notices.iter().filter(|_| is_healthy).map(|it| it.kind.as_str()));
    let mut seen = BTreeSet::new();
    words.retain(|word| seen.insert(*word));
    Span(WARN, words.join(","))
}
