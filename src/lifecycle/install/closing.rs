//! A scan takes time, and an object that it has passed may then get a value that the CRD is about to
//! lose. So such fields are first closed to new values, and the scan that counts comes after that.

use std::sync::Arc;

use serde_json::Value;

use crate::json::Json;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::{Flow, authority};
use crate::render::{Object, closed_fields};

/// Closes the fields of `live` that `form` would lose. With `rewrites`, its objects are to move to
/// the storage version of `form`.
pub fn close(writer: &mut Writer, live: &Arc<Value>, form: &Object, rewrites: bool) -> Flow<()> {
    let Some(versions) = closed_fields::closed(live, &form.body, rewrites) else { return Ok(()) };
    let reach = authority::reach(writer.draft, writer.author.namespace);
    // A loss that is known is a hazard, and accepting that covers later objects too.
    match writer.draft.scan(live, &form.body, rewrites, reach)?.namespaces().is_empty() {
        true => write_versions(writer, live, form, versions),
        false => Ok(()),
    }
}

/// Opens the fields that were closed and have had to stay.
pub fn reopen(writer: &mut Writer, wanted: &Object) -> Flow<()> {
    let Some(live) = writer.draft.object(&wanted.id)? else { return Ok(()) };
    closed_fields::reopened(live).map_or(Ok(()), |it| write_versions(writer, live, wanted, it))
}

fn write_versions(writer: &mut Writer, live: &Value, like: &Object, versions: Value) -> Flow<()> {
    let mut form = like.clone();
    form.body.set("/spec/versions", versions);
    form.body.set("/spec/conversion", live.at("/spec/conversion").clone());
    writer.write(&[Arc::new(form)])
}
