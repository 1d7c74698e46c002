//! A Subscription's `Ready`, and the conditions that say what stands in its way.

use crate::api::{Condition, Problem, Reason};
use crate::lifecycle::State;
use crate::lifecycle::install::subject::{Findings, Subject};

pub const READY: &str = "Ready";
const NO_WAY: &str = "No upgrade in the channel leads there. To go back to a version that is not \
                      kept, set spec.upgrade.allowDowngrade.";

/// True if the operator runs as the spec demands. An update that it does not demand may be waiting.
pub fn ready(subject: &Subject, found: &Findings) -> Condition {
    match check(subject, found) {
        Ok(message) => Condition::new(READY, true, Reason::InstallSucceeded, &message),
        Err(problem) => Condition::of(READY, false, &problem),
    }
}

fn check(subject: &Subject, found: &Findings) -> Result<String, Problem> {
    let (record, obstacle) = (&subject.record, found.obstacle.as_ref());
    let waiting = found.waiting.as_ref().map(|(_, problem)| problem);
    let stopped = obstacle.or(waiting).or(found.error.as_ref());
    if let Some(problem) = obstacle.filter(|_| subject.policy.is_none() || subject.is_leaving()) {
        return Err(problem.clone());
    }
    if let Some(problem) = found.problem() {
        // Why a stalled first install has no way forward matters more than that it has stalled.
        let refusal = obstacle.filter(|it| it.reason == Reason::ConstraintsNotSatisfiable);
        let refusal = refusal.filter(|_| record.current.is_none()).cloned();
        return Err(refusal.unwrap_or_else(|| with_deadline(subject, found, problem)));
    }
    let (
        State::Running(current) | State::Verifying(current) | State::Planned(Some(current)),
        Some(_),
    ) = (subject.state(), &found.readiness)
    else {
        return Err(stopped.cloned().unwrap_or_else(|| match subject.is_suspended() {
            true => Reason::Suspended.because("Nothing is installed while spec.suspend is set."),
            false => Reason::InstallWaiting.because("The install is under way."),
        }));
    };
    found.config.problem.clone().map_or(Ok(()), Err)?;
    let (version, demanded) =
        (current.version(), subject.policy.as_ref().and_then(|it| it.demanded(record)));
    let Some(range) = demanded.filter(|range| !range.matches(version)) else {
        if found.has_other_values {
            let cause =
                stopped.map(|it| &it.message).or(record.failed.last().map(|it| &it.message));
            let (lead, cause) =
                ("runs with other values than are asked for.", cause.map_or("", String::as_str));
            let reason = stopped.map_or(Reason::ConfigHeld, |problem| problem.reason);
            return Err(reason.because(format!("Version {version} {lead} {cause}")));
        }
        return Ok(format!("Version {version} is installed and healthy."));
    };
    let held = found.short_of_head.as_ref().filter(|held| held.reason != Reason::VersionRange);
    let cause = stopped.map(|it| &it.message).or(record.failed.last().map(|it| &it.message));
    let cause = cause.or(held.map(|held| &held.message)).map_or(NO_WAY, String::as_str);
    let reason = stopped.map_or(Reason::VersionNotReached, |problem| problem.reason);
    Err(reason.because(format!("Version {version} runs, but {range} is asked for. {cause}")))
}

/// `problem`, and when the upgrade that has it would be given up.
fn with_deadline(subject: &Subject, found: &Findings, problem: &Problem) -> Problem {
    let is_excused =
        found.readiness.as_ref().is_none_or(|it| it.is_excused) || subject.is_suspended();
    let is_timed = match subject.state() {
        State::Stalled(target)
            if target.plan.is_some()
                && subject.record.current.is_some()
                && problem.reason == Reason::InstallWaiting =>
        {
            return Reason::InstallCheckFailed.because(&problem.message);
        }
        State::Upgrading(target) if target.timer.is_untried => {
            let note =
                "Its pods have not started, so it has not failed, and is tried until they do.";
            return problem.reason.because(format!("{} {note}", problem.message));
        }
        state => matches!(state, State::Upgrading(_)) && !is_excused,
    };
    let policy = subject.policy.as_ref().filter(|policy| is_timed && policy.rolls_back());
    let Some((policy, current)) = policy.zip(subject.record.current.as_ref()) else {
        return problem.clone();
    };
    let (timeout, version) = (policy.timeout.as_secs(), current.version());
    let deadline = format!("It has {timeout}s to become healthy, or {version} comes back.");
    problem.reason.because(format!("{} {deadline}", problem.message))
}

pub fn troubles(subject: &Subject, found: &Findings) -> impl Iterator<Item = Condition> {
    let record = &subject.record;
    let obstacle = found.obstacle.as_ref().and_then(|problem| match problem.reason {
        Reason::CatalogLoading => None,
        Reason::UnpackingInProgress => Some(("BundleUnpacking", problem.clone())),
        Reason::BundleUnpackFailed => Some(("BundleUnpackFailed", problem.clone())),
        Reason::ConstraintsNotSatisfiable => Some(("ResolutionFailed", problem.clone())),
        _ if subject.is_leaving() => None,
        _ => Some(("ResolutionFailed", Reason::ErrorPreventedResolution.because(&problem.message))),
    });
    let suspended = Reason::Suspended.because("spec.suspend stops upgrades and repairs.");
    let waiting = found.waiting.as_ref().map(|(_, problem)| problem);
    let pinned = record.pin.as_ref().map(|version| {
        let remedy = "`keelson rollback --release` lets it go on.";
        Reason::RolledBack.because(format!("Pinned at {version} by a rollback. {remedy}"))
    });
    let held = subject.is_suspended().then_some(suspended);
    let held = held.or(waiting.filter(|it| it.reason != Reason::RequiresApproval).cloned());
    let refusal =
        found.obstacle.as_ref().filter(|it| it.reason == Reason::ConstraintsNotSatisfiable);
    let cut_off = refusal.filter(|_| record.current.is_some());
    let cut_off =
        cut_off.map(|it| it.reason.because(format!("It gets no upgrades: {}", it.message)));
    let held =
        held.or(pinned).or(found.short_of_head.clone()).or(cut_off).map(|it| ("UpgradeHeld", it));

    let mut warnings = found.readiness.as_ref().map(|it| it.warnings.clone()).unwrap_or_default();
    let approval = subject.subscription.and_then(|it| it.spec.install_plan_approval.as_deref());
    let odd =
        approval.filter(|it| !["", "manual", "automatic"].contains(&&*it.trim().to_lowercase()));
    warnings.extend(
        odd.map(|odd| format!("spec.installPlanApproval is {odd:?}, which counts as Automatic.")),
    );
    warnings.extend(found.error.iter().map(|error| match error.reason {
        Reason::Retrying => format!("{}; trying again.", error.message),
        _ => error.message.clone(),
    }));
    let warning = (!warnings.is_empty())
        .then(|| ("Warning", Reason::NeedsAttention.because(warnings.join("\n"))));
    [obstacle, held, warning]
        .into_iter()
        .flatten()
        .map(|(kind, problem)| Condition::of(kind, true, &problem))
}
