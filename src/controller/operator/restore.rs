//! Notices a restore from a backup that has brought an install's objects ahead of its record.
//! Adopting them at once would lose the history, the holds and the kept revisions, and installing
//! afresh would be an upgrade.

use std::time::Duration;

use kube::ResourceExt;

use super::{Pass, adopt};
use crate::api::{CsvPhase, HOME_NAMESPACE, Result, labels};
use crate::controller::{Problem, age};
use crate::render::names;

/// The backup may not hold the record at all.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The problem, if an object has just appeared with the marks of an install and there is no record.
pub fn awaited(pass: &Pass) -> Result<Option<Problem>> {
    let (context, key) = (pass.context, pass.key);
    if pass.record()?.active().is_some() {
        return Ok(None);
    }
    let appeared = match adopt::candidate(pass) {
        Some(csv) => {
            let is_restored =
                csv.annotation(labels::REVISION).is_some() && csv.phase() != CsvPhase::Succeeded;
            csv.creation_timestamp().filter(|_| is_restored)
        }
        None => {
            let label = names::operator_label(&key.package, &key.namespace);
            let marked =
                pass.subscription.as_ref().filter(|found| found.labels().contains_key(&label));
            marked.and_then(|subscription| subscription.creation_timestamp())
        }
    };
    let Some(left) = appeared.and_then(|time| PATIENCE.checked_sub(age(&time))) else {
        return Ok(None);
    };
    context.tasks.again_in(left);
    context.tasks.listen(context.watched.csvs.topic(&key.namespace, ""));
    let message = format!(
        "This looks restored from a backup. Waiting up to {}s for the rest, with Keelson's Secrets in {HOME_NAMESPACE}.",
        PATIENCE.as_secs()
    );
    Ok(Some(Problem::new("WaitingForRestore", message)))
}
