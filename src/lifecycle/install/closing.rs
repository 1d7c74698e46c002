//! A scan takes time, and an object that it has passed may then get a value that the CRD is about to
//! lose. So such fields are first closed to new values, and the scan that counts comes after that.
//! No pass ends with a field closed, unless the controller is killed.

use std::sync::Arc;

use serde_json::{Value, json};

use super::subject::Subject;
use crate::api::{kind, labels};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::guard::{self, Author};
use crate::lifecycle::{Flow, Operation, Write, authority};
use crate::render::{Object, crd};

/// The form of a CRD that the closing prepares.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Staged,
    /// With `rewrites`, its objects are to move to its storage version.
    Final {
        rewrites: bool,
    },
}

/// Closes the fields of `live` that `form` would lose.
pub fn close(writer: &Writer, live: &Arc<Value>, form: &Object, next: Next) -> Flow<()> {
    let (draft, rewrites) = (writer.draft, next == Next::Final { rewrites: true });
    let Some(versions) = crd::closed(live, &form.body, rewrites) else { return Ok(()) };
    let reach = authority::reach(draft, writer.author.namespace);
    // Only for a write that is about to be made, and loses nothing so far. A loss that is known is a
    // hazard, and accepting that covers later objects too.
    if writer.is_slowed(form)?
        || !draft.scan(live, &form.body, rewrites, reach)?.namespaces().is_empty()
        || guard::permit(draft, Some(&writer.author), Write::apply(form.clone()))?.is_err()
    {
        return Ok(());
    }
    let mut closed = form.clone();
    closed.body.set("/spec/versions", versions);
    closed.body.set("/spec/conversion", live.at("/spec/conversion").clone());
    closed.label(
        labels::CLOSING,
        &if next == Next::Staged { "staging".into() } else { mark(writer) },
    );
    writer.write_passing(closed)
}

fn mark(writer: &Writer) -> String {
    digest::short(writer.author.csv)
}

/// Whether this version had got as far as closing `live` for its final form before a restart.
pub fn is_under_way(writer: &Writer, live: &Value) -> bool {
    live["metadata"]["labels"][labels::CLOSING] == mark(writer)
}

/// Opens the fields of the install's CRDs that are closed and have not gone.
pub fn reopen(subject: &Subject) -> Flow<()> {
    for revision in subject.record.present() {
        let author = Author::of_csv(&subject.key.namespace, revision.csv());
        for id in revision.claims.iter().map(|claim| &claim.object).filter(|id| id.is(kind::CRD)) {
            if subject.live(id).is_some_and(|it| it.label(labels::CLOSING).is_some())
                && let Some(live) = subject.object(id)?
            {
                let version = live.at("/metadata/resourceVersion");
                let metadata =
                    json!({"resourceVersion": version, "labels": {labels::CLOSING: null}});
                let patch =
                    json!({"metadata": metadata, "spec": {"versions": crd::reopened(live)}});
                subject.write_for(Some(&author), [Operation::Patch(patch).on(id.clone())])?;
            }
        }
    }
    Ok(())
}
