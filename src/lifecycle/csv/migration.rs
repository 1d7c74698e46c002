//! Has a CRD's objects rewritten in its storage version, and goes on from where that was cut off.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::api::{Error, ErrorKind, ObjectId, Problem, Reason};
use crate::json::Json;
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Catch, Draft, Flow, Migration, Notice, Operation, fingerprint};
use crate::render::crd;

const OBJECTS_PER_REPORT: u64 = 1000;
const PROMPT_RETRIES: u32 = 5;

fn state(draft: &Draft, live: &Value) -> Option<Migration> {
    let known = draft.memory().migrations.get(live.text("/metadata/name")).cloned();
    // After a restore, what was finished is to do again.
    let is_undone = crd::stores_other_than(live, crd::storage_version(live));
    known.filter(|known| known.edition == edition(live) && !(known.is_finished && is_undone))
}

fn edition(live: &Value) -> u64 {
    fingerprint((live.at("/metadata/uid"), live.at("/metadata/generation")))
}

/// The versions that are to stay, if a migration of `live` has begun and not ended.
pub fn under_way(draft: &Draft, live: &Value) -> Option<Vec<String>> {
    state(draft, live).filter(|it| it.last.next.is_some()).map(|it| it.keeping)
}

/// Whether a migration that has met with `error` should be kept at, and not left for later.
pub fn is_worth_retrying(draft: &Draft, live: &Value, error: &Error) -> bool {
    !error.is_refusal() && state(draft, live).is_none_or(|it| it.failures < PROMPT_RETRIES)
}

/// Returns its progress now and then if it `reports`, and nothing once it is done.
pub fn run(
    draft: &Draft,
    author: &Author,
    live: &Arc<Value>,
    keeping: Vec<String>,
    reports: bool,
) -> Flow<Option<Problem>> {
    let (id, known) = (ObjectId::of(live), state(draft, live).filter(|it| it.keeping == keeping));
    let mut state =
        known.unwrap_or(Migration { edition: edition(live), keeping, ..Migration::default() });
    if state.is_finished {
        return Ok(None);
    }
    let is_report_due = reports && state.done >= state.reported + OBJECTS_PER_REPORT;
    state.reported = if is_report_due { state.done } else { state.reported };
    draft.memory().migrations.insert(id.name.clone(), state.clone());
    let (done, storage) = (state.done, crd::storage_version(live));
    if is_report_due {
        draft.wake_in(Duration::ZERO);
        let total =
            state.last.remaining.map(|left| format!(" of {}", done + left)).unwrap_or_default();
        let message =
            format!("Rewriting the objects of {} as {storage}: {done}{total} are done.", id.name);
        return Ok(Some(Reason::Migrating.because(message)));
    }
    let page =
        Operation::Migrate { crd: live.clone(), keeping: state.keeping, page: state.last.next };
    let refusal = format!("rewriting the objects of {} as {storage} would lose values", id.name);
    match draft.write_for(Some(author), [page.on(id)]).or_fail()? {
        Ok(Some(_)) => Err(ErrorKind::Invalid.because(refusal).into()),
        Ok(None) => Ok(None),
        // It may quote another namespace's object.
        Err(error) if author.account.is_some() => {
            draft.notice(Notice::Trouble(error.message));
            Err(error
                .kind
                .because("an object could not be rewritten; Keelson's log says why")
                .into())
        }
        Err(error) => Err(error.into()),
    }
}
