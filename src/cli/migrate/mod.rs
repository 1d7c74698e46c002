//! `keelson migrate`: checks a cluster that ran OLM v0, reports, and removes what OLM has left.

mod checks;
mod inventory;
mod leftovers;

use anyhow::ensure;
use serde_json::Value;

use self::inventory::Inventory;
use super::clear_finalizers::remove_items;
use super::connection::Connection;
use super::output;
use crate::api::labels;

#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing while OLM runs or before Keelson's manifest is applied, and then exits with 1.
It never touches an operator, and running it again is harmless.

Examples:
  keelson migrate --dry-run
  kubectl --namespace olm scale deployment olm-operator catalog-operator --replicas 0
  keelson manifests --image registry.example/keelson:0.1.0 | kubectl apply -f -
  keelson migrate")]
pub struct Command {
    /// Only check and report
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

fn section(heading: &str, lines: &[String]) -> anyhow::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let lines = lines.iter().map(|line| format!("  {}\n", crate::api::cap_message(line)));
    output::result(format_args!("{heading}:\n{}", lines.collect::<String>()))
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let api = self.connection.open().await?;
        let inventory = Inventory::take(&api).await?;
        let blockers = checks::blockers(&api).await?;
        let leftovers = leftovers::find(&api, &inventory).await?;

        section("Operators, which stay as they are", &checks::operators(&inventory))?;
        let waiting = checks::waiting(&inventory);
        section("Waiting plans, which are replaced by unapproved ones", &waiting)?;
        section("Warnings", &checks::warnings(&inventory))?;
        section("To remove", &leftovers::describe(&leftovers))?;
        ensure!(blockers.is_empty(), "nothing was changed. First:\n  {}", blockers.join("\n  "));
        if leftovers.is_empty() {
            return output::result("Nothing of OLM's is left to remove.");
        }
        let count = output::count(leftovers.len(), "object");
        if self.dry_run {
            return output::result(format_args!("Without --dry-run, this removes {count}."));
        }
        for leftover in &leftovers {
            api.delete(&leftover.id, Some(&leftover.uid)).await?;
            if leftover.has_finalizer {
                let is_olms = |finalizer: &Value| finalizer == labels::CSV_FINALIZER;
                remove_items(&api, &leftover.id, "finalizers", &is_olms).await?;
            }
        }
        output::result(format_args!("Removed {count}."))
    }
}
