//! Notices a restore from a backup that has brought an install's objects ahead of its record.
//! Adopting them at once would lose the history, the pin and the kept revisions, and installing
//! afresh would be an upgrade.

use std::time::Duration;

use kube::ResourceExt;

use super::subject::Subject;
use crate::api::{CsvPhase, HOME_NAMESPACE, Problem, Reason, kind, labels};
use crate::lifecycle::{Packed, Topic, record_id, unadopted};
use crate::render::names;

/// The backup may not hold the record at all.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// For an install with no revision: the problem, if an object with its marks has just appeared, or
/// if the rest of the backup is evidently on its way.
pub fn awaited(subject: &Subject) -> Option<Problem> {
    let key = subject.key;
    let appeared = match unadopted::candidate(subject, key) {
        Some(csv) => {
            let digest = csv.annotation(labels::REVISION)?;
            if matches!(csv.phase(), CsvPhase::Unknown | CsvPhase::Pending)
                && is_restored_alone(subject, digest)
            {
                return Some(Reason::WaitingForRestore.because(format!(
                    "The CSV and its stored revision look restored from a backup, so {} is awaited. \
                     If the backup lacks it, remove the annotation {} from CSV {}.",
                    record_id(key),
                    labels::REVISION,
                    csv.name()
                )));
            }
            csv.creation_timestamp().filter(|_| csv.phase() != CsvPhase::Succeeded)?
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

/// A revision goes with the last record that names it, so one that has none was brought back.
fn is_restored_alone(subject: &Subject, digest: &str) -> bool {
    let is_alone = subject.revision_parts(digest).next().is_some()
        && subject.installs().flat_map(|it| it.contents()).all(|named| named != digest);
    if is_alone {
        subject.until([Topic::revision(Packed::key(digest))]);
    }
    is_alone
}
