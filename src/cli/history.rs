//! `keelson history`.

use super::connection::{Scope, within};
use super::format::{Listing, Table};
use super::output;
use super::screen::{BAD, PLAIN, Span, WARN, row, text};
use crate::admin::{self, Happening};
use crate::api::Outcome;

/// List installs, upgrades, failures and rollbacks, and who approved them
///
/// The oldest comes first. The last 20 are kept for each operator.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson history -n operators etcd
  keelson history -A -o wide")]
pub struct Command {
    /// The name of a Subscription or a package [default: all]
    name: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let (api, scope) = self.scope.open().await?;
        let history = admin::history(&api, scope.as_deref(), self.name.as_deref()).await?;
        let table = Table {
            has_namespaces: scope.is_none(),
            headings: &["NAME", "TIME", "EVENT", "VERSION", "APPROVED BY"],
            wide: &["CHANGED BY", "PLAN", "DIGEST", "MESSAGE"],
            none: format!("No history {}.", within(&scope)),
        };
        let last = history
            .last()
            .filter(|it| self.name.is_some() && it.entry.event == Outcome::Reconfigured);
        let undo = last
            .zip(last.and_then(|it| it.entry.message.as_ref()))
            .filter(|(_, what)| what.starts_with("spec.config"));
        self.listing.print(&history, table, |it| {
            let entry = &it.entry;
            let style = match entry.event {
                Outcome::Failed | Outcome::Regressed => BAD,
                Outcome::RolledBack | Outcome::Untried | Outcome::Rejected => WARN,
                _ => PLAIN,
            };
            row![
                &it.namespace,
                &it.name,
                entry.time.0.to_string(),
                Span(style, format!("{:?}", entry.event)),
                &entry.version,
                text(&entry.approved_by),
                text(&entry.changed_by),
                text(&entry.plan),
                text(&entry.digest),
                text(&entry.message),
            ]
        })?;
        if let Some((Happening { namespace, name, .. }, what)) = undo {
            output::note(format_args!(
                "{what} To see the values, and undo it: keelson rollback -n {namespace} {name} --config"
            ));
        }
        Ok(())
    }
}
