//! How far a cluster has come with a version that is being promoted.

use semver::Version;

use crate::admin::{Proof, Verdict};
use crate::api::{Condition, HistoryEntry, Outcome, Reason, SubscriptionStatus, WaitsFor};

#[derive(Debug, PartialEq)]
pub enum Standing {
    Done(String),
    UnderWay(String),
    /// It needs someone, unless this is only a moment of its work.
    Held(String),
    Stopped(String),
}

/// `known` is the history from before the promotion.
pub fn of(status: &SubscriptionStatus, proof: &Proof, known: &[HistoryEntry]) -> Standing {
    let message = |it: &Condition| it.message.clone().unwrap_or_default();
    let raised = |kind| Condition::find(&status.conditions, kind).filter(|it| it.holds());
    let verdict = Verdict::of(status);
    let installed = status.installed_version.clone().unwrap_or_default();
    let order = Version::parse(&installed).ok().cmp(&Version::parse(&proof.version).ok());

    let is_bad = |it: &&HistoryEntry| matches!(it.event, Outcome::Failed | Outcome::Regressed);
    let last = status.history.iter().rfind(|it| it.version == proof.version);
    let failure = last.filter(is_bad).and(raised("InstallPlanFailed")).map(message);
    let fresh = status.history.iter().filter(is_bad).find(|it| !known.contains(it));
    let regression =
        verdict.as_ref().filter(|it| it.is(Reason::Regressed) && it.evidence.version == installed);
    if order.is_gt() && regression.is_none() {
        return Standing::Done(format!("It runs {installed}, which is newer."));
    }
    let fresh = fresh.map(|entry| entry.message.clone().unwrap_or_default());
    if let Some(why) = regression.map(|it| it.message.clone()).or(failure).or(fresh) {
        return Standing::Stopped(why);
    }
    let unready = Condition::find(&status.conditions, "Ready").filter(|it| !it.holds());
    if order.is_lt() {
        let causes =
            ["UpgradeHeld", "ResolutionFailed", "BundleUnpackFailed", "InstallPlanPending"];
        let Some(cause) = causes.into_iter().find_map(raised) else {
            return Standing::UnderWay(unready.map(message).unwrap_or_default());
        };
        return match cause.problem().map(|problem| problem.reason) {
            Some(Reason::Hazard | Reason::Rejected) => Standing::Stopped(message(cause)),
            Some(Reason::Soaking | Reason::OutsideWindow) => Standing::UnderWay(message(cause)),
            Some(reason) if reason.waits_for() == WaitsFor::Work => {
                Standing::UnderWay(message(cause))
            }
            _ => Standing::Held(message(cause)),
        };
    }
    let has_run = |it: &&HistoryEntry| it.version == installed && it.event != Outcome::Rejected;
    let digest = status.history.iter().rfind(has_run).and_then(|entry| entry.digest.as_ref());
    if let Some(digest) = digest.filter(|digest| **digest != proof.digest) {
        return Standing::Stopped(format!("It runs {installed} with another digest, {digest}."));
    }
    match (verdict, unready) {
        (Some(verdict), _) if verdict.is(Reason::Verifying) => Standing::UnderWay(verdict.message),
        (_, Some(unready)) => Standing::UnderWay(message(unready)),
        (Some(verdict), None) if verdict.evidence.version == installed => {
            Standing::Done(verdict.message)
        }
        _ => Standing::Done(format!("It runs {installed}, and gives no verdict on it.")),
    }
}

#[cfg(test)]
mod tests {
    use std::mem::discriminant;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_promoted_digest_with_a_verdict_lets_the_next_wave_start() {
        let (version, digest) = ("1.1.0".into(), "good".into());
        let proof = Proof { version, digest, watched: 1, soaked: Default::default() };
        let [done, under_way, held, stopped] =
            [Standing::Done, Standing::UnderWay, Standing::Held, Standing::Stopped]
                .map(|it| discriminant(&it(String::new())));
        for (installed, event, digest, [kind, is, reason], expected) in [
            ("1.1.0", "Verified", "good", ["Verified", "True", "Verified"], done),
            ("1.2.0", "Upgraded", "good", ["Ready", "True", "InstallSucceeded"], done),
            ("1.2.0", "Verified", "good", ["Verified", "False", "Regressed"], stopped),
            ("1.1.0", "Verified", "other", ["Verified", "True", "Verified"], stopped),
            ("1.1.0", "Upgraded", "good", ["Verified", "Unknown", "Verifying"], under_way),
            ("1.1.0", "Regressed", "good", ["Verified", "False", "Regressed"], stopped),
            ("1.1.0", "Verified", "good", ["Ready", "False", "ComponentUnhealthy"], under_way),
            (
                "1.0.0",
                "Regressed",
                "good",
                ["InstallPlanFailed", "True", "InstallCheckFailed"],
                stopped,
            ),
            ("1.0.0", "Failed", "good", ["InstallPlanPending", "True", "Installing"], under_way),
            ("1.0.0", "Failed", "good", ["InstallPlanPending", "True", "RequiresApproval"], held),
            ("1.0.0", "Rejected", "good", ["UpgradeHeld", "True", "Rejected"], stopped),
        ] {
            let status: SubscriptionStatus = serde_json::from_value(json!({
                "installedVersion": installed,
                "verification": {"version": installed},
                "conditions": [{"type": kind, "status": is, "reason": reason}],
                "history": [{"time": "2026-01-01T00:00:00Z", "event": event, "version": "1.1.0", "digest": digest}],
            }))
            .expect("it is valid");

            let standing = of(&status, &proof, &status.history);

            assert_eq!(discriminant(&standing), expected, "{installed} {reason}: {standing:?}");
        }
    }
}
