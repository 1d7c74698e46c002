//! A CSV's status.

use crate::api::{Csv, CsvStatus, CsvTransition, Parsed, Reference, cap_message};
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::{Snapshot, Write};

const KEPT_TRANSITIONS: usize = 20;

pub fn of_csv(snapshot: &Snapshot, csv: &Parsed<Csv>, verdict: &Verdict) -> Option<Write> {
    let blank = CsvStatus::default();
    let (before, now) = (csv.status.as_ref().unwrap_or(&blank), Some(snapshot.now()));
    let mut status = CsvStatus {
        phase: verdict.phase,
        reason: Some(verdict.cause.reason.name().into()),
        message: Some(cap_message(&verdict.cause.message)),
        ..before.clone()
    };
    if !verdict.requirements.is_empty() {
        status.requirement_status = verdict.requirements.clone();
    }
    if let Some((issued, due)) = verdict.certificates.clone() {
        (status.certs_last_updated, status.certs_rotate_at) = (Some(issued), Some(due));
    }
    if status == *before {
        return None;
    }
    if status.phase != before.phase {
        status.last_transition_time = now.clone();
    }
    status.last_update_time = now;
    let has_moved = (status.phase, &status.reason) != (before.phase, &before.reason);
    if has_moved {
        let excess = (status.conditions.len() + 1).saturating_sub(KEPT_TRANSITIONS);
        status.conditions.drain(..excess);
        status.conditions.push(CsvTransition {
            phase: status.phase,
            reason: status.reason.clone(),
            message: status.message.clone(),
            last_update_time: status.last_update_time.clone(),
            last_transition_time: status.last_transition_time.clone(),
        });
    }
    let news = has_moved.then(|| verdict.cause.clone());
    Some(Write::status(csv, &status).announcing(Reference::to(&csv.object), news))
}
