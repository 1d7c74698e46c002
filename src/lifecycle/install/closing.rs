//! A scan takes time, and an object that it has passed may then get a value that the CRD is about to
//! lose. So such fields are first closed to new values, and the scan that counts comes after that.
//! They are closed for part of one pass, and no other form of the CRD has them so.

use std::sync::Arc;

use serde_json::{Value, json};

use super::subject::Subject;
use crate::api::{ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Draft, Flow, Operation, authority};
use crate::render::{Object, crd};

/// Closes the fields of `live` that `form` would lose. With `rewrites`, its objects are to move to
/// the storage version of `form`.
pub fn close(writer: &mut Writer, live: &Arc<Value>, form: &Object, rewrites: bool) -> Flow<()> {
    let Some(versions) = crd::closed(live, &form.body, rewrites) else { return Ok(()) };
    let reach = authority::reach(writer.draft, writer.author.namespace);
    // A loss that is known is a hazard, and accepting that covers later objects too.
    if !writer.draft.scan(live, &form.body, rewrites, reach)?.namespaces().is_empty() {
        return Ok(());
    }
    let mut closed = form.clone();
    closed.body.set("/spec/versions", versions);
    closed.body.set("/spec/conversion", live.at("/spec/conversion").clone());
    closed.body.map_mut("/metadata/labels").insert(labels::CLOSING.into(), "true".into());
    writer.write(&[Arc::new(closed)])
}

/// Opens the fields of the CRD `id`, if they are closed and have had to stay.
pub fn reopen(draft: &Draft, author: &Author, id: &ObjectId) -> Flow<()> {
    let is_closed = draft.live(id).is_some_and(|it| it.label(labels::CLOSING).is_some());
    let Some(live) = is_closed.then(|| draft.object(id)).transpose()?.flatten() else {
        return Ok(());
    };
    let version = live.at("/metadata/resourceVersion");
    let metadata = json!({"resourceVersion": version, "labels": {labels::CLOSING: null}});
    let patch = json!({"metadata": metadata, "spec": {"versions": crd::reopened(live)}});
    draft.write_for(Some(author), [Operation::Patch(patch).on(id.clone())]).map(drop)
}

/// Opens what an earlier pass has left closed, and what this one has closed if it `stops` here.
pub fn reopen_leftovers(subject: &Subject, stops: bool) -> Flow<()> {
    for revision in subject.record.present() {
        let author = Author::of_csv(&subject.key.namespace, revision.csv());
        for id in revision.claims.iter().map(|claim| &claim.object).filter(|id| id.is(kind::CRD)) {
            if stops || !subject.facts.has_written(id) {
                reopen(subject, &author, id)?;
            }
        }
    }
    Ok(())
}
