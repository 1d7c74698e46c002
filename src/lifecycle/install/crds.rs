//! Takes CRDs through an upgrade without losing data. They gain versions and fields first; storage
//! and conversion switch, and objects are migrated, only once the new operator is healthy.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{CsvPhase, Error, ErrorKind, Problem, Reason};
use crate::json::Json;
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::{Catch, Flow, Operation, Record, Snapshot, gather, guard};
use crate::render::{Object, crd};

fn stored_versions(live: &Value) -> impl Iterator<Item = &str> {
    live.items("/status/storedVersions").iter().map(|version| version.text(""))
}

/// The CRD as it is in the cluster, unless it is as `wanted` already or not this install's to write.
fn differing<'a>(writer: &Writer<'a>, wanted: &Arc<Object>) -> Flow<Option<&'a Arc<Value>>> {
    let is_due = writer.draft.live(&wanted.id).is_some() && writer.is_due(wanted)?;
    if is_due { writer.draft.object(&wanted.id) } else { Ok(None) }
}

fn migrate(writer: &Writer, live: &Arc<Value>, wanted: &Object) -> Flow<()> {
    let migration = Operation::Migrate(live.clone()).on(wanted.id.clone());
    writer.draft.write_for(Some(&writer.author), [migration]).map(drop)
}

/// The form in which each of `wanted` is to be written before the operator is known to be healthy.
pub fn for_now(writer: &Writer, record: &Record, wanted: &[Arc<Object>]) -> Flow<Vec<Arc<Object>>> {
    let exists = |definition: &Object| writer.draft.live(&definition.id).is_some();
    let Some(target) = &record.target else {
        let left = record.current.iter().flat_map(|current| &current.crds_left);
        let is_left = |it: &Object| exists(it) && left.clone().any(|(name, _)| *name == it.id.name);
        return Ok(wanted.iter().filter(|definition| !is_left(definition)).cloned().collect());
    };
    let mut forms = Vec::new();
    for (definition, live) in
        wanted.iter().zip(gather(wanted.iter().map(|it| differing(writer, it)))?)
    {
        forms.extend(match live {
            Some(live) => stage(writer, live, definition, target.rollback)?.map(Arc::new),
            None if !exists(definition) && crd::converts_by_webhook(&definition.body) => {
                Some(Arc::new(crd::staged(None, definition)))
            }
            None => Some(definition.clone()),
        });
    }
    Ok(forms)
}

/// What to write over `live` while the operator of `wanted` rolls out, if anything.
fn stage(
    writer: &Writer,
    live: &Arc<Value>,
    wanted: &Object,
    going_back: bool,
) -> Flow<Option<Object>> {
    if changes_scope(live, wanted) {
        let delete = Operation::Delete { uid: Some(live.text("/metadata/uid").into()) };
        return match writer.draft.write_for(Some(&writer.author), [delete.on(wanted.id.clone())])? {
            Some(_) if going_back => Ok(None),
            Some(_) => Err(ErrorKind::Invalid.because(objects_in_the_way(wanted).message).into()),
            None => Err(Error::other(format!("{} is being made anew", wanted.id)).into()),
        };
    }
    let staged = crd::staged(Some(live), wanted);
    if going_back {
        // No plan has checked this, and even the staged form has the old types and limits.
        let harm = writer.draft.scan(live, &staged.body)?.against_going_back();
        return Ok(harm.is_none().then_some(staged));
    }
    // The running version may be the last that can convert what the new one drops.
    let is_dropped = |it| it != crd::storage_version(live) && !crd::has_version(&wanted.body, it);
    if stored_versions(live).any(is_dropped) {
        migrate(writer, live, wanted)?;
    }
    Ok(Some(staged))
}

pub fn changes_scope(live: &Value, wanted: &Object) -> bool {
    live.at("/spec/scope") != wanted.body.at("/spec/scope")
}

/// A CRD changes its scope only by being made anew, and no acceptance lets that delete objects.
pub fn objects_in_the_way(Object { id, .. }: &Object) -> Problem {
    let remedy = "Export and delete them.";
    let message = format!("CRD {} changes its scope and still has objects. {remedy}", id.name);
    Reason::ObjectsInTheWay.because(message)
}

/// The verdict if one of `wanted` is not served.
pub fn await_established(snapshot: &Snapshot, wanted: &[Arc<Object>]) -> Flow<Option<Verdict>> {
    let pending = |it: &Arc<Object>| {
        Some((it.id.name.clone(), snapshot.live(&it.id)?.as_crd()?.pending.as_ref()?))
    };
    let Some((name, why)) = wanted.iter().find_map(pending) else { return Ok(None) };
    // The API server nearly always takes less, and then no status has to be written about the wait.
    snapshot.await_established(wanted.iter().map(|definition| definition.id.clone()).collect())?;
    let cause = Reason::RequirementsNotMet.because(format!("Waiting for CRD {name}: {why}."));
    Ok(Some(Verdict::new(CsvPhase::Pending, cause)))
}

/// Writes the CRDs' final form. Returns those that a rollback has to leave, each with the reason.
pub fn finish(
    writer: &mut Writer,
    record: &Record,
    wanted: &[Arc<Object>],
) -> Flow<Vec<(String, String)>> {
    let going_back = record.target.as_ref().is_some_and(|target| target.rollback);
    let mut left = Vec::new();
    for definition in wanted {
        let name = &definition.id.name;
        let why = writer.conclude(name, |writer| finish_one(writer, definition, going_back))?;
        left.extend(why.map(|why| (name.clone(), why)));
    }
    Ok(left)
}

fn finish_one(writer: &mut Writer, wanted: &Arc<Object>, going_back: bool) -> Flow<Option<String>> {
    let (draft, id, mut must_migrate) = (writer.draft, &wanted.id, false);
    if let Some(live) = differing(writer, wanted)? {
        if going_back && let Some(why) = harm_of_going_back(draft, live, wanted)? {
            return Ok(Some(why));
        }
        let bridge = crd::with_stored_versions(live, wanted);
        must_migrate = bridge != **wanted;
        writer.write(&[Arc::new(bridge)])?;
    }
    let mut stored =
        draft.live(id).and_then(|it| it.as_crd()).into_iter().flat_map(|it| &it.stored);
    if stored.any(|version| version != crd::storage_version(&wanted.body))
        && guard::veto(draft, &writer.author, wanted)?.is_none()
        && let Some(switched) = draft.object(id)?
    {
        match migrate(writer, switched, wanted).or_fail()? {
            Err(error) if !must_migrate => {
                let message = format!(
                    "Objects of {} keep their old storage version for now: {error}",
                    id.name
                );
                draft.event(&writer.audience, Reason::MigrationDeferred.because(message));
            }
            outcome => outcome?,
        }
        writer.write(std::slice::from_ref(wanted))?;
    }
    Ok(None)
}

pub fn harm_of_going_back(
    snapshot: &Snapshot,
    live: &Arc<Value>,
    old: &Object,
) -> Flow<Option<String>> {
    if changes_scope(live, old) {
        return Ok(Some("it has objects, and the old one has another scope".into()));
    }
    if let Some(version) = stored_versions(live).find(|it| !crd::has_version(&old.body, it))
        && snapshot.has_objects(live)?
    {
        return Ok(Some(format!("objects are stored as {version}, which the old one lacks")));
    }
    Ok(snapshot.scan(live, &old.body)?.against_going_back())
}
