//! Removes an operator and its record. CRDs and their objects stay, and so do rejections.

use super::subject::Subject;
use super::{closing, components};
use crate::lifecycle::chart::removal;
use crate::lifecycle::csv::retire::{retire, sweep};
use crate::lifecycle::{Flow, Transition, gather};

/// Waits for a chart's hooks.
pub fn run(subject: &Subject) -> Flow<()> {
    closing::reopen(subject)?;
    removal::prepare(subject)?;
    // Once the CSVs are gone, only this would tell the record from one that awaits a restore.
    subject.transit(Transition::Uninstall)?;
    removal::finish(subject)?;
    remove_objects(subject)?;
    let components = components::removal(subject)?;
    let has_decisions = !subject.record.rejections.is_empty() || !subject.record.spent.is_empty();
    if !has_decisions || !subject.is_open(&subject.key.namespace) {
        return subject.delete_record(subject.key, components);
    }
    subject.write(components)?;
    subject.transit(Transition::Forget)
}

/// Removes what a first install made before it turned back, if no other has taken its place.
pub fn clean_up(subject: &Subject) -> Flow<()> {
    if subject.record.active().is_some() || subject.record.abandoned.is_empty() {
        return Ok(());
    }
    remove_objects(subject)?;
    subject.transit(Transition::CleanedUp)
}

fn remove_objects(subject: &Subject) -> Flow<()> {
    for revision in subject.record.present() {
        // Kinds that only this bundle ships have to be watched for its objects to be found.
        gather(revision.claims.iter().map(|claim| subject.watch_kind_if_served(&claim.object)))?;
        retire(subject, &subject.key.namespace, revision.csv(), &|_| false)?;
    }
    if let Some(last) = subject.record.present().last() {
        sweep(subject, &subject.record, last.csv(), &|_| false)?;
    }
    Ok(())
}
