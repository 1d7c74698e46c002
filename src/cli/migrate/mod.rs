//! `keelson migrate`: checks a cluster that ran OLM v0, reports, and removes what OLM has left.

mod checks;
mod leftovers;

use anyhow::bail;
use serde_json::Value;

use super::clear_finalizers::remove_items;
use super::connection::Connection;
use super::output;
use crate::api::{
    CatalogSource, Csv, InstallPlan, OlmConfig, OperatorGroup, OwnResource, Parsed, Result,
    Subscription, kind, labels, optional,
};
use crate::cluster::Api;

const EXAMPLES: &str = "\
It changes nothing while OLM runs or before Keelson's manifest is applied, and then exits with 1.
It never touches an operator, and running it again is harmless.

Examples:
  keelson migrate --dry-run
  kubectl --namespace olm scale deployment olm-operator catalog-operator --replicas 0
  keelson manifests --image registry.example/keelson:0.1.0 | kubectl apply -f -
  keelson migrate";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Command {
    /// Only check and report
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The cluster's objects of OLM's kinds.
struct Inventory {
    subscriptions: Vec<Parsed<Subscription>>,
    plans: Vec<Parsed<InstallPlan>>,
    /// Without the copies.
    csvs: Vec<Parsed<Csv>>,
    catalogs: Vec<Parsed<CatalogSource>>,
    groups: Vec<Parsed<OperatorGroup>>,
    settings: Vec<Parsed<OlmConfig>>,
}

impl Inventory {
    async fn take(api: &Api) -> Result<Self> {
        Ok(Self {
            subscriptions: list(api, kind::SUBSCRIPTION, "").await?,
            plans: list(api, kind::INSTALL_PLAN, "").await?,
            csvs: list(api, kind::CSV, &format!("!{}", labels::COPIED_FROM)).await?,
            catalogs: list(api, kind::CATALOG_SOURCE, "").await?,
            groups: list(api, kind::OPERATOR_GROUP, "").await?,
            settings: list(api, kind::OLM_CONFIG, "").await?,
        })
    }
}

async fn list<K: OwnResource>(
    api: &Api,
    kind: kind::Kind,
    selector: &str,
) -> Result<Vec<Parsed<K>>> {
    let mut all = Vec::new();
    let mut keep = |object| all.push(Parsed::read(object));
    optional(api.each(&kind.id("", ""), selector, &mut keep).await)?;
    Ok(all)
}

fn section(heading: &str, lines: &[String]) -> std::io::Result<()> {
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
        section(
            "Waiting plans, which are replaced by unapproved ones",
            &checks::waiting(&inventory),
        )?;
        section("Warnings", &checks::warnings(&inventory))?;
        section("To remove", &leftovers::describe(&leftovers))?;
        if !blockers.is_empty() {
            bail!("nothing was changed. First:\n  {}", blockers.join("\n  "));
        }
        if leftovers.is_empty() {
            return Ok(output::result("Nothing of OLM's is left to remove.")?);
        }
        let count = output::count(leftovers.len(), "object");
        if self.dry_run {
            return Ok(output::result(format_args!("Without --dry-run, this removes {count}."))?);
        }
        for leftover in &leftovers {
            api.delete(&leftover.id, Some(&leftover.uid)).await?;
            if leftover.has_finalizer {
                let is_olms = |finalizer: &Value| finalizer == labels::CSV_FINALIZER;
                remove_items(&api, &leftover.id, "finalizers", &is_olms).await?;
            }
        }
        Ok(output::result(format_args!("Removed {count}."))?)
    }
}
