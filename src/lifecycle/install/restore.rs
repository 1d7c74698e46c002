//! Notices a restore from a backup that has brought an install's objects ahead of its record.
//! Adopting them at once would lose the history, the pin and the kept revisions, and installing
//! afresh would be an upgrade.

use std::time::Duration;

use kube::ResourceExt;

use super::adopt;
use super::subject::Subject;
use crate::api::{CsvPhase, HOME_NAMESPACE, Problem, Reason, kind, labels};
use crate::lifecycle::Topic;
use crate::render::names;

/// The backup may not hold the record at all.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// For an install with no revision: the problem, if an object with its marks has just appeared.
pub fn awaited(subject: &Subject) -> Option<Problem> {
    let key = subject.key;
    let appeared = match adopt::candidate(subject, key) {
        Some(csv) => {
            let is_restored =
                csv.annotation(labels::REVISION).is_some() && csv.phase() != CsvPhase::Succeeded;
            csv.creation_timestamp().filter(|_| is_restored)?
        }
        None => {
            let label = names::operator_label(&key.package, &key.namespace);
            subject
                .subscription
                .filter(|it| it.labels().contains_key(&label))?
                .creation_timestamp()?
        }
    };
    subject.wake_in(PATIENCE.checked_sub(subject.age(&appeared)).filter(|left| !left.is_zero())?);
    subject.until([Topic::any(kind::CSV, &key.namespace)]);
    Some(Reason::WaitingForRestore.because(format!(
        "This looks restored from a backup. Waiting up to {}s for the rest, with Keelson's Secrets \
         in {HOME_NAMESPACE}.",
        PATIENCE.as_secs()
    )))
}
