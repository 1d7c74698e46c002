//! `Ready`, and the conditions that say what stands in an install's way.

use super::super::Pass;
use super::super::advance::{Progress, REQUIRES_APPROVAL, VERSION_RANGE};
use super::super::choose::UNSATISFIABLE;
use super::super::offers::CATALOG_LOADING;
use super::super::standing::Standing;
use super::READY;
use crate::api::{Condition, SubscriptionStatus};
use crate::controller::Problem;
use crate::controller::catalog::{PULLING, UNPACK_FAILED};
use crate::lifecycle::Record;

const NO_WAY: &str = "No upgrade in the channel leads there. To go back to a version that is not \
                      kept, set spec.upgrade.allowDowngrade.";

/// True if the operator runs as the spec demands. An update that it does not demand may be waiting.
pub fn ready(
    pass: &Pass,
    record: &Record,
    standing: Option<&Standing>,
    progress: &Progress,
) -> Condition {
    let waiting = progress.waiting.as_ref().map(|(_, problem)| problem);
    let stopped = progress.obstacle.as_ref().or(waiting).or(progress.error.as_ref());
    let not = |problem: &Problem| Condition::new(READY, false, problem.reason, &problem.message);
    let is_leaving =
        pass.subscription.as_ref().is_some_and(|subscription| subscription.is_deleting());
    if let Some(problem) =
        progress.obstacle.as_ref().filter(|_| pass.policy.is_none() || is_leaving)
    {
        return not(problem);
    }
    if let Some(problem) = standing.and_then(|standing| standing.problem.as_ref()) {
        // Why a stalled first install has no way forward matters more than that it has stalled.
        let refusal = progress.obstacle.as_ref().filter(|found| found.reason == UNSATISFIABLE);
        return match refusal.filter(|_| record.current.is_none()) {
            Some(refusal) => not(refusal),
            None => not(&with_deadline(pass, record, problem)),
        };
    }
    let Some(current) =
        record.current.as_ref().filter(|_| standing.is_some() && record.target.is_none())
    else {
        let idle = match pass.is_suspended() {
            true => Problem::new("Suspended", "Nothing is installed while spec.suspend is set."),
            false => Problem::new("InstallWaiting", "The install is under way."),
        };
        return not(stopped.unwrap_or(&idle));
    };
    if let Some(problem) = &progress.config {
        return not(problem);
    }
    let version = current.version();
    match pass
        .policy
        .as_ref()
        .and_then(|policy| policy.demanded(record))
        .filter(|range| !range.matches(version))
    {
        None => Condition::new(
            READY,
            true,
            "InstallSucceeded",
            &format!("Version {version} is installed and healthy."),
        ),
        Some(range) => {
            let failure = record.failed.last().map(|failure| failure.message.as_str());
            let held = progress.short_of_head.as_ref().filter(|held| held.reason != VERSION_RANGE);
            let cause = stopped.map(|problem| problem.message.as_str()).or(failure);
            let cause = cause.or(held.map(|held| held.message.as_str())).unwrap_or(NO_WAY);
            let reason = stopped.map_or("VersionNotReached", |problem| problem.reason);
            Condition::new(
                READY,
                false,
                reason,
                &format!("Version {version} runs, but {range} is asked for. {cause}"),
            )
        }
    }
}

/// `problem`, and when the upgrade that has it would be given up.
fn with_deadline(pass: &Pass, record: &Record, problem: &Problem) -> Problem {
    let is_timed = record.target.as_ref().is_some_and(|target| !target.stalled && !target.rollback);
    let policy = pass.policy.as_ref().filter(|policy| is_timed && policy.rolls_back());
    match policy.zip(record.current.as_ref()).filter(|_| !pass.is_suspended()) {
        Some((policy, current)) => {
            let (timeout, version) = (policy.timeout.as_secs(), current.version());
            let deadline = format!("It has {timeout}s to become healthy, or {version} comes back.");
            Problem::new(problem.reason, format!("{} {deadline}", problem.message))
        }
        None => problem.clone(),
    }
}

fn raised(kind: &str, problem: &Problem) -> Condition {
    Condition::new(kind, true, problem.reason, &problem.message)
}

pub fn describe_troubles(
    pass: &Pass,
    status: &mut SubscriptionStatus,
    record: &Record,
    standing: Option<&Standing>,
    progress: &Progress,
) {
    if let Some(problem) = &progress.obstacle {
        status.conditions.extend(match problem.reason {
            CATALOG_LOADING => None,
            PULLING => Some(raised("BundleUnpacking", problem)),
            UNPACK_FAILED => Some(raised("BundleUnpackFailed", problem)),
            UNSATISFIABLE => Some(raised("ResolutionFailed", problem)),
            _ if pass
                .subscription
                .as_ref()
                .is_some_and(|subscription| subscription.is_deleting()) =>
            {
                None
            }
            _ => Some(Condition::new(
                "ResolutionFailed",
                true,
                "ErrorPreventedResolution",
                &problem.message,
            )),
        });
    }
    let held = progress
        .waiting
        .as_ref()
        .map(|(_, problem)| problem)
        .filter(|problem| problem.reason != REQUIRES_APPROVAL);
    let pinned = record.hold.as_ref().map(|version| {
        Problem::new(
            "RolledBack",
            format!("Held at {version} by a rollback. `keelson rollback --release` lets it go on."),
        )
    });
    let suspended = pass
        .is_suspended()
        .then(|| Problem::new("Suspended", "spec.suspend stops upgrades and repairs."));
    let held = suspended.as_ref().or(held).or(pinned.as_ref()).or(progress.short_of_head.as_ref());
    status.conditions.extend(held.map(|problem| raised("UpgradeHeld", problem)));

    let mut warnings = standing.map(|standing| standing.warnings.clone()).unwrap_or_default();
    let left = record.current.iter().flat_map(|current| &current.crds_left);
    warnings.extend(left.map(|(crd, why)| format!("CRD {crd} was not rolled back: {why}.")));
    let approval = pass
        .subscription
        .as_ref()
        .and_then(|subscription| subscription.spec.install_plan_approval.as_deref());
    if let Some(odd) = approval
        .filter(|text| !["", "manual", "automatic"].contains(&text.trim().to_lowercase().as_str()))
    {
        warnings.push(format!("spec.installPlanApproval is {odd:?}, which counts as Automatic."));
    }
    warnings.extend(progress.error.iter().map(|error| format!("{}; trying again.", error.message)));
    if !warnings.is_empty() {
        status.conditions.push(Condition::new(
            "Warning",
            true,
            "NeedsAttention",
            &warnings.join("\n"),
        ));
    }
}
