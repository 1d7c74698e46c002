//! `keelson clear-finalizers`.

use serde_json::{Value, json};

use super::connection::Connection;
use super::output;
use crate::api::kind::{self, Kind};
use crate::api::{ObjectId, Result, labels, optional};
use crate::cluster::Api;
use crate::content::bundle::kinds;
use crate::json::Json;

#[derive(clap::Args)]
#[command(after_help = "\
Stop the controller first, or it puts everything back. Operators' objects also lose their owner
references to CSVs, so that they stay when the CSVs or their CRD are deleted.

Examples:
  kubectl --namespace olm delete deployment keelson && keelson clear-finalizers")]
pub struct Command {
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let api = self.connection.open().await?;
        // First, since a CSV may be waiting only for its finalizer to go.
        let mut freed = 0;
        let shipped = kinds::namespaced().map(|(api_version, name)| Kind(api_version, name));
        for kind in shipped.chain([kind::DEPLOYMENT]) {
            let is_csv = |owner: &Value| owner["kind"] == kind::CSV.1;
            let managed = format!("{}=true", labels::MANAGED);
            freed += remove(&api, kind, &managed, "ownerReferences", &is_csv).await?;
        }
        let ours =
            [labels::SUBSCRIPTION_FINALIZER, labels::CSV_FINALIZER, labels::REJECTION_FINALIZER];
        let mut cleared = 0;
        for kind in [kind::SUBSCRIPTION, kind::CSV, kind::INSTALL_PLAN] {
            let is_ours = |finalizer: &Value| ours.contains(&finalizer.text(""));
            cleared += remove(&api, kind, "", "finalizers", &is_ours).await?;
        }
        let (cleared, freed) =
            (output::count(cleared, "finalizer"), output::count(freed, "object"));
        output::result(format_args!("Cleared {cleared}. {freed} no longer owned by a CSV."))
    }
}

/// Removes the `unwanted` items from a list in the metadata of a kind's objects, and counts those.
async fn remove(
    api: &Api,
    kind: Kind,
    selector: &str,
    list: &str,
    unwanted: &(dyn Fn(&Value) -> bool + Sync),
) -> Result<usize> {
    let found = optional(api.list_metadata(&kind.id("", ""), selector).await)?;
    let mut count = 0;
    for object in found.unwrap_or_default() {
        if object["metadata"][list].items("").iter().any(unwanted) {
            let id = kind.id(object.text("/metadata/namespace"), object.text("/metadata/name"));
            remove_items(api, &id, list, unwanted).await?;
            count += 1;
        }
    }
    Ok(count)
}

/// Removes the `unwanted` items from a list in one object's metadata, whoever else is editing it.
pub async fn remove_items(
    api: &Api,
    id: &ObjectId,
    list: &str,
    unwanted: &(dyn Fn(&Value) -> bool + Sync),
) -> Result<()> {
    let mut attempts = 0;
    while let Some(object) = api.get_metadata(id).await? {
        let metadata = &object["metadata"];
        let kept = Vec::from_iter(metadata[list].items("").iter().filter(|it| !unwanted(it)));
        let patch =
            json!({"metadata": {list: kept, "resourceVersion": metadata["resourceVersion"]}});
        attempts += 1;
        match optional(api.merge(id, &patch).await) {
            Err(error) if error.is_conflict() && attempts < 5 => {}
            outcome => return outcome.map(drop),
        }
    }
    Ok(())
}
