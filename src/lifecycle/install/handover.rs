//! Packages between which an API changes hands arrive together, or go back together.
//!
//! Each waits, healthy, until all are. If one gives up before any has arrived, the others follow it
//! back. Once one has arrived, none turns back.

use super::subject::Subject;
use crate::api::{CsvPhase, Outcome, Problem, Reason, kind};
use crate::lifecycle::{Flow, Key, Partner, Policy, Topic, Transition};

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// The plan has yet to be written to its record.
    Promised,
    Moving,
    /// A first install that has run out of time, and has nothing to go back to.
    Stalled,
    Healthy,
    Arrived,
    GaveUp,
}

fn partners<'a>(subject: &'a Subject) -> impl Iterator<Item = (&'a Partner, Progress)> {
    let target = subject.record.target.as_ref();
    let planned =
        target.and_then(|target| Some((target.plan.as_ref()?, &target.revision.partners)));
    let all = planned.into_iter().flat_map(|(plan, all)| all.iter().map(move |it| (plan, it)));
    all.map(|(plan, partner)| (partner, progress(subject, plan, partner)))
}

fn progress(subject: &Subject, plan: &str, partner: &Partner) -> Progress {
    let key = Key::new(&subject.key.namespace, &partner.package);
    subject.until([Topic::install(&key)]);
    // One that cannot be read may be anywhere.
    let Ok(other) = subject.view.record(&key) else { return Progress::Promised };
    if let Some(target) = other.target.as_ref().filter(|_| other.is_moving_for(plan)) {
        let id = kind::CSV.id(&key.namespace, target.revision.csv());
        subject.until([Topic::object(&id)]);
        return match subject.csvs.get(&id.namespace, &id.name).map(|csv| csv.phase()) {
            Some(CsvPhase::Succeeded) => Progress::Healthy,
            _ if target.stalled && other.current.is_none() => Progress::Stalled,
            _ => Progress::Moving,
        };
    }
    let owners = subject.installs_in(&key.namespace);
    let mut owners =
        owners.filter(|it| it.plan.iter().any(|it| it.name == plan && !it.to_hand_out.is_empty()));
    match other.outcome_of(plan).map(|entry| entry.event) {
        Some(Outcome::Installed | Outcome::Upgraded | Outcome::RolledBack) => Progress::Arrived,
        None if owners.next().inspect(|it| subject.until([Topic::install(&it.key)])).is_some() => {
            Progress::Promised
        }
        _ => Progress::GaveUp,
    }
}

pub fn may_turn_back(subject: &Subject) -> bool {
    partners(subject).all(|(_, progress)| progress != Progress::Arrived)
}

/// For deciding to arrive or to turn back, which two partners must not do at once.
pub fn alone<T>(subject: &Subject, decide: impl FnOnce() -> Flow<T>) -> Flow<T> {
    let target = subject.record.target.as_ref().filter(|it| !it.revision.partners.is_empty());
    match target.and_then(|target| target.plan.as_ref()) {
        Some(plan) => {
            subject.locked([Topic::named(kind::INSTALL_PLAN, &subject.key.namespace, plan)], decide)
        }
        None => decide(),
    }
}

/// Turns back if a partner has, and waits until all have set out.
pub fn keep_in_step(subject: &Subject) -> Flow<()> {
    let found = |wanted| partners(subject).find(|(_, it)| *it == wanted).map(|(it, _)| it);
    let words = |it: &Partner, what| {
        format!("It moves as one with {} {}, which {what}.", it.package, it.to)
    };
    if may_turn_back(subject) {
        let policy = subject.policy.as_deref();
        // A failure is noted, or the same plan would start again at once.
        let stalled =
            found(Progress::Stalled).filter(|_| subject.record.target.iter().all(|it| !it.stalled));
        let failure = stalled.map(|partner| Transition::TimeOut {
            attempt: Policy::attempt(policy, &subject.record),
            why: words(partner, "did not become healthy"),
            roll_back: policy.is_none_or(Policy::rolls_back),
        });
        let retreat =
            found(Progress::GaveUp).map(|it| Transition::TurnBack(words(it, "was given up")));
        retreat.or(failure).map_or(Ok(()), |it| alone(subject, || subject.transit(it)))?;
    }
    match found(Progress::Promised) {
        Some(partner) => {
            Err(Reason::WaitingForDependency.because(words(partner, "has yet to start")).into())
        }
        None => Ok(()),
    }
}

/// Why a healthy target cannot arrive yet.
pub fn awaited(subject: &Subject) -> Option<Problem> {
    let (partner, _) = partners(subject)
        .find(|(_, it)| *it != Progress::Healthy)
        .filter(|_| may_turn_back(subject))?;
    let Partner { package, to, .. } = partner;
    Some(Reason::WaitingForDependency.because(format!(
        "It moves as one with {package} {to}, and waits for that to become healthy."
    )))
}
