//! `keelson list`.

use std::collections::BTreeSet;

use super::fleet::{Answers, FleetScope};
use super::format::{Listing, Table};
use super::screen::{self, BAD, GOOD, PLAIN, STRONG, Span, WARN, row, text};
use crate::admin::{self, Installed};
use crate::api::{Health, Reason};

/// List installed operators, their health and the upgrades that wait
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson list -A
  keelson list -n operators -o wide
  keelson list -A --all-contexts --matrix
  keelson list -A -o json | jq '.items[] | select(.health != \"Healthy\")'")]
pub struct Command {
    #[command(flatten)]
    listing: Listing,
    /// Print a table of operators against clusters, with versions and verdicts
    #[arg(long, conflicts_with = "output")]
    matrix: bool,
    #[command(flatten)]
    scope: FleetScope,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let read =
            async |api, scope: Option<String>| Ok(admin::operators(&api, scope.as_deref()).await?);
        let operators = self.scope.read(read).await?;
        if self.matrix {
            return print_matrix(&operators);
        }
        let table = Table {
            has_namespaces: self.scope.all_namespaces,
            headings: &["NAME", "VERSION", "HEALTH", "AVAILABLE", "NOTE", "AGE"],
            wide: &["PACKAGE", "CATALOG", "CHANNEL", "APPROVAL", "VERDICT", "PLAN"],
            none: format!("No operators {}.", operators.within),
        };
        self.listing.print_all(&operators, table, |it| {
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
                it.verification.as_ref().map_or("", |verdict| &verdict.reason),
                text(&it.waiting_plan),
            ]
        })
    }
}

fn print_matrix(answers: &Answers<Vec<Installed>>) -> anyhow::Result<()> {
    let contexts = answers.all.iter().map(|it| it.context.as_deref().unwrap_or("VERSION"));
    let headings = ["NAMESPACE", "PACKAGE"].into_iter().chain(contexts);
    let columns =
        Vec::from_iter(answers.all.iter().map(|it| it.outcome.as_deref().unwrap_or_default()));
    let rows = admin::matrix(&columns).into_iter().map(|across| {
        let cells =
            across.clusters.iter().zip(&answers.all).map(|(operator, answer)| match operator {
                _ if answer.outcome.is_err() => Span(WARN, "?".into()),
                None => Span::from(""),
                Some(it) => {
                    let style = if it.has_regressed() { BAD } else { health(it.health).0 };
                    Span(
                        style,
                        format!("{} {}", it.version.as_deref().unwrap_or_default(), it.standing()),
                    )
                }
            });
        row![across.namespace, across.name].into_iter().chain(cells).collect()
    });
    screen::columns(
        [headings.map(|it| Span(STRONG, it.into())).collect()].into_iter().chain(rows),
    )?;
    answers.check()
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
    let verdict = operator.verification.iter().filter(|it| it.status != "True");
    words.extend(verdict.map(|verdict| verdict.reason.as_str()));
    words.extend(operator.held.iter().map(|held| held.reason.as_str()));
    words.extend(operator.needs_approval.then_some(Reason::RequiresApproval.name()));
    words.extend((!operator.subscribed).then_some("NoSubscription"));
    // The reason for not being ready says what these would.
    words.extend(operator.notices.iter().filter(|_| is_healthy).map(|it| it.kind.as_str()));
    let mut seen = BTreeSet::new();
    words.retain(|word| seen.insert(*word));
    Span(WARN, words.join(","))
}
