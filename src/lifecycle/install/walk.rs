//! Brings the cluster in line with a record. Installing, upgrading, rolling back and repairing are
//! all this one walk: see to the active revision's CSV, and then [`deploy`] it.

use super::subject::{Readiness, Subject};
use super::{closing, content, deploy, handover, timeout, uninstall};
use crate::api::{Csv, CsvPhase, Error, Parsed, Reason, kind, labels};
use crate::json::Json;
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::csv::{admission, rollout};
use crate::lifecycle::guard::Author;
use crate::lifecycle::{
    Awaited, Catch, Flow, Key, Operation, Packed, Revision, State, Stop, Transition, Write, chart,
    record_id, scope, status, verify,
};
use crate::render::Scope;

/// Returns nothing if nothing is installed.
pub fn run(subject: &Subject) -> Flow<Option<Readiness>> {
    let (record, namespace) = (&subject.record, &subject.key.namespace);
    let live = |revision: &Revision| subject.csvs.get(namespace, revision.csv());
    let (csvs, active) =
        (Vec::from_iter(record.present().filter_map(live)), record.active().and_then(live));
    if record.version.is_some()
        && active.is_none_or(|csv| csv.is_deleting())
        && !is_wanted(subject)?
    {
        // With no CSV to say that it was deleted, this may be a restore that has yet to bring it.
        let is_deleted =
            csvs.iter().any(|csv| csv.is_deleting()) || matches!(subject.state(), State::Removing);
        if is_deleted || (record.current.is_none() && csvs.is_empty() && !is_promised(subject)) {
            let awaited = uninstall::run(subject).or_wait()?.err();
            if let Some((csv, problem)) = csvs.last().zip(awaited.clone()) {
                let verdict = Verdict::new(CsvPhase::Deleting, problem);
                subject.write(status::of_csv(subject, csv, &verdict))?;
            }
            return Ok(awaited.map(Readiness::waiting));
        }
        if csvs.is_empty() {
            return Ok(None);
        }
    }
    let deleted = csvs.iter().filter(|csv| csv.is_deleting() && !subject.is_suspended());
    subject.write(deleted.filter_map(|csv| Write::finalizer(csv, labels::CSV_FINALIZER, false)))?;
    let Some(revision) = record.active().filter(|_| subject.is_open(namespace)) else {
        return Ok(None);
    };
    if chart::removal::has_begun(subject) {
        return Ok(None);
    }
    if subject.is_suspended() {
        closing::reopen(subject)?;
        subject.memory().clock = None;
        note_edits(subject, revision)?;
        return Ok(Some(while_suspended(subject, active.map(|csv| &**csv))));
    }
    verify::follow_waiver(subject)?;
    let outcome = subject.conclude("walk", || converge(subject, revision)).or_wait();
    let outcome = outcome.map(|it| it.unwrap_or_else(Readiness::waiting)).or_fail()?;
    closing::reopen(subject)?;
    let outcome = outcome.map(|readiness| unless_busy(subject, readiness));
    timeout::keep(subject, &outcome.clone().unwrap_or_else(|error| Readiness::erred(&error)))?;
    Ok(Some(outcome?))
}

/// An admin may well suspend a chart in order to change its password.
fn note_edits(subject: &Subject, revision: &Revision) -> Flow<()> {
    let scope = scope::of(subject, &subject.key.namespace).ok().filter(|_| revision.is_chart());
    let Some(scope) = scope else { return Ok(()) };
    let config = subject.record.effective_config();
    let rendered = content::rendered(subject, Some(revision), &scope, config)?;
    chart::keeping::edited(subject, rendered.objects.iter())
}

/// A new version that is not ready and says that it must not be replaced may be migrating its data.
fn unless_busy(subject: &Subject, readiness: Readiness) -> Readiness {
    let target = subject.record.target.as_ref().filter(|_| readiness.problem.is_some());
    let condition =
        target.and_then(|it| subject.conditions.get(&subject.key.namespace, it.revision.csv()));
    let Some((target, why)) = target.zip(condition.and_then(|it| it.forbids_upgrade())) else {
        return readiness;
    };
    let message = format!(
        "{} is not healthy yet, and is left to run as it reports that it is not Upgradeable: {why}",
        target.revision.csv()
    );
    Readiness {
        warnings: readiness.warnings,
        ..Readiness::waiting(Reason::OperatorConditionNotUpgradeable.because(message))
    }
}

/// Whether a Subscription asks for this install. The watch may lag behind `kubectl delete sub,csv`.
fn is_wanted(subject: &Subject) -> Flow<bool> {
    let subscription = subject.subscription.filter(|_| subject.is_open(&subject.key.namespace));
    let Some(subscription) = subscription else { return Ok(false) };
    if subject.record.current.is_none() && !matches!(subject.state(), State::Removing) {
        return Ok(true);
    }
    let found = subject.metadata(&subscription.id())?;
    Ok(!found.is_null() && found["deletionTimestamp"].is_null())
}

/// Whether a plan that is being handed out has a part for this package.
fn is_promised(subject: &Subject) -> bool {
    let plans = subject.installs_in(&subject.key.namespace).flat_map(|install| &install.plan);
    plans.flat_map(|plan| plan.parts()).any(|(package, _)| package == subject.key.package)
}

fn while_suspended(subject: &Subject, csv: Option<&Parsed<Csv>>) -> Readiness {
    let runs = |csv: &Parsed<Csv>| {
        let declared = csv.spec.install.spec.deployments.iter();
        let declared = declared.map(|it| kind::DEPLOYMENT.id(csv.home(), &it.name));
        let charts = subject.record.current.iter().filter(|it| it.is_chart());
        let mut all = declared.chain(charts.flat_map(Revision::workloads).cloned());
        all.all(|id| !subject.watches_kind_of(&id) || rollout::awaited(subject, &id).is_none())
    };
    let message = "The operator is not healthy, and spec.suspend keeps Keelson from acting.";
    match subject.record.target.is_none() && csv.is_some_and(runs) {
        true => Readiness::default(),
        false => Readiness::waiting(Reason::Suspended.because(message)),
    }
}

/// Waits for what is no fault of the revision.
fn converge(subject: &Subject, revision: &Revision) -> Flow<Readiness> {
    let (record, namespace) = (&subject.record, &subject.key.namespace);
    let report =
        |csv: &Parsed<Csv>, verdict: &Verdict| subject.write(status::of_csv(subject, csv, verdict));
    handover::keep_in_step(subject)?;
    let existing = subject.csvs.get(namespace, revision.csv());
    match existing {
        None => await_dependencies(subject)?,
        Some(csv) => yield_to_successor(subject, csv)?,
    }
    let scope = scope::of(subject, namespace);
    if let (Some(csv), Err(problem)) = (existing, &scope) {
        report(csv, &Verdict::failed(problem.clone()))?;
    }
    let scope = scope?;
    if existing.is_some_and(|csv| csv.is_deleting()) {
        let message = "The CSV is being deleted, and will then be restored.";
        return Err(Reason::InstallWaiting.because(message).into());
    }
    let packed = content::of(subject, revision)?;
    content::restore(subject, packed)?;
    let csv = ensure_csv(subject, revision, packed, &scope)?;
    let mut writer = Writer::new(subject.draft, &scope, csv, Some(record));
    writer.audience = subject.audience().unwrap_or(writer.audience);
    let outgoing = record.current.as_ref().filter(|current| current.csv() != revision.csv());
    writer.outgoing = outgoing.and_then(|it| subject.csvs.get(namespace, it.csv())).map(|it| &**it);
    writer.outgoing.map(|it| report(it, &Verdict::replaced_by(revision.csv()))).transpose()?;
    let outcome = writer.conclude("deploy", |writer| {
        Ok(deploy::run(subject, writer, packed).or_wait()?.unwrap_or_else(Verdict::failed))
    });
    let outcome = outcome.or_fail()?;
    report(csv, &outcome.clone().unwrap_or_else(|error| Verdict::erred(csv, &error)))?;
    let readiness = Readiness::of(&outcome?, writer.tally.warnings);
    Ok(match handover::awaited(subject).filter(|_| readiness.problem.is_none()) {
        Some(problem) => Readiness { warnings: readiness.warnings, ..Readiness::waiting(problem) },
        None => readiness,
    })
}

/// Holds a target back until the dependencies of its plan are healthy, or drops it if one failed.
fn await_dependencies(subject: &Subject) -> Flow<()> {
    for Awaited { package, version } in subject.record.target.iter().flat_map(|it| &it.after) {
        let other = subject.view.record(&Key::new(&subject.key.namespace, package))?;
        if other.current.as_ref().is_some_and(|current| current.version() >= version) {
            continue;
        }
        if other.target.as_ref().is_none_or(|target| target.revision.version() != version) {
            let why = format!("Its dependency {package} {version} was not installed.");
            subject.transit(Transition::Abandon(why))?;
        }
        let message = format!("Waiting for its dependency {package} {version} to become healthy.");
        return Err(Reason::WaitingForDependency.because(message).into());
    }
    Ok(())
}

/// Someone has applied a CSV by hand that replaces this one. Once it runs, it is adopted in turn.
fn yield_to_successor<'a>(subject: &Subject<'a>, csv: &'a Parsed<Csv>) -> Flow<()> {
    let record = &subject.record;
    let mut successors =
        admission::successors(subject.view, csv).filter(|_| record.target.is_none());
    let Some(next) = successors.find(|next| !record.has_csv(next.name())) else { return Ok(()) };
    let verdict = Verdict::replaced_by(next.name());
    subject.write(status::of_csv(subject, csv, &verdict))?;
    if admission::has_taken_over(subject, next) {
        subject.transit(Transition::GiveWay)?;
    }
    Err(Stop::Wait(verdict.cause))
}

/// The CSV is written only if it is missing or from other content, so that an admin's edit holds.
fn ensure_csv<'a>(
    subject: &Subject<'a>,
    revision: &Revision,
    packed: &Packed,
    scope: &Scope,
) -> Flow<&'a Parsed<Csv>> {
    let (id, target) =
        (kind::CSV.id(&scope.namespace, revision.csv()), subject.record.target.as_ref());
    let existing = subject.view.csvs.get(&id.namespace, &id.name);
    let is_outdated = |csv: &Parsed<Csv>| {
        target.is_some_and(|target| target.plan.is_some())
            && csv.annotation(labels::REVISION) != Some(&revision.content)
    };
    if existing.is_none_or(|csv| is_outdated(csv)) {
        // After a restore of etcd, the CSV may be missing because its record is from a lost future.
        let stored =
            subject.metadata(&record_id(subject.key))?.text("/resourceVersion").parse::<u64>().ok();
        if stored < subject.record.version.as_ref().and_then(|version| version.parse().ok()) {
            return Err(Error::other("the cluster has an older record than was read").into());
        }
        verify::note_baseline(subject, scope)?;
        let replaces = target.and_then(|target| target.replaces.as_deref());
        let mut apply =
            Write::apply(subject.unpack(packed)?.csv_object(scope, &revision.content, replaces));
        if let Some(audience) = subject.audience().filter(|_| target.is_none()) {
            let news =
                Reason::DriftRepaired.because(format!("Restored {id}, which had been deleted."));
            apply = apply.announcing(audience, [news]);
        }
        // A copy of the same version from another namespace may hold the name.
        let copy = subject.live(&id).filter(|live| live.label(labels::COPIED_FROM).is_some());
        let delete =
            copy.map(|copy| Operation::Delete { uid: Some(copy.uid.clone()) }.on(id.clone()));
        let (install, account) = (Some(&*subject.record), scope.service_account.as_deref());
        let author = Author { install, account, ..Author::of_csv(&id.namespace, &id.name) };
        subject.write_for(Some(&author), delete.into_iter().chain([apply]))?;
    }
    let csv = existing.ok_or_else(|| Error::other(format!("{id} has just been deleted")))?;
    admission::join_group(subject, csv, scope).map(|()| &**csv)
}
