//! Notices a restore from a backup that has brought an install's objects ahead of its record.
//! Adopting them at once would lose the history, the pin and the kept revisions, and installing
//! afresh would be an upgrade.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;

use super::subject::Subject;
use crate::api::{CsvPhase, HOME_NAMESPACE, ObjectId, Problem, Reason, kind, labels};
use crate::lifecycle::{Flow, Packed, Topic, gather, record_id, unadopted};
use crate::render::chart::data;
use crate::render::{Object, Part, names};
use crate::wording::some_of;

/// The backup may not hold the record at all.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Nor every object. Counted from the creation of the namespace.
const PATIENCE_FOR_DATA: Duration = Duration::from_secs(300);

/// Waits for those of `objects` that hold data, if the namespace is newer than the install. A restore
/// skips what exists, so a repair would leave an empty volume or an old password in their place.
pub fn await_data<'a>(
    subject: &Subject,
    objects: impl Iterator<Item = &'a Arc<Object>>,
) -> Flow<Option<Problem>> {
    let (record, namespace) = (&subject.record, subject.namespaces.get("", &subject.key.namespace));
    let created = namespace.and_then(|it| it.created.as_ref()).filter(|created| {
        record.target.is_none() && record.current.as_ref().is_some_and(|it| it.since < **created)
    });
    let left = created.map(|it| PATIENCE_FOR_DATA.saturating_sub(subject.age(it)));
    let Some(left) = left.filter(|left| !left.is_zero()) else { return Ok(None) };
    let has_data = |id: &&ObjectId| id.is_storage() || id.holds_values() || data::is_resource(id);
    let ids = objects.filter(|it| it.part == Part::Shipped).map(|it| &it.id).filter(has_data);
    let missing = gather(ids.map(|id| {
        subject.watch_kind_if_served(id).map(|()| subject.live(id).is_none().then_some(id))
    }))?;
    let missing = Vec::from_iter(missing.into_iter().flatten());
    if missing.is_empty() {
        return Ok(None);
    }
    subject.until(missing.iter().map(|id| Topic::object(id)));
    subject.wake_in(left);
    Ok(Some(Reason::WaitingForRestore.because(format!(
        "This looks restored from a backup, which has yet to bring {}. Keelson makes them anew once the \
         namespace is {} minutes old.",
        some_of(missing, 5),
        PATIENCE_FOR_DATA.as_secs() / 60
    ))))
}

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
