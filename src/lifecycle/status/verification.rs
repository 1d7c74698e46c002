//! What a Subscription's status says of the verification of its latest version.

use crate::api::{Condition, Reason, SubscriptionStatus, VERIFIED, VerificationStatus};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Verification, VerificationStep, verify};
use crate::wording::count;

/// Comes after the plan is described.
pub fn describe(subject: &Subject, status: &mut SubscriptionStatus) {
    let record = &subject.record;
    let is_asked_for = |version| subject.policy.iter().all(|it| it.verify.applies_to(version));
    // Whoever waits for the verdict on the new version must not find that on the old.
    if let Some(target) = record.advancing().filter(|_| record.current.is_some()) {
        let version = target.revision.version();
        let wait =
            Reason::Verifying.because(format!("Version {version} is verified once it is healthy."));
        status
            .conditions
            .extend(is_asked_for(version).then(|| Condition::unknown(VERIFIED, &wait)));
        return;
    }
    let Some((it, current)) = record.verification.as_ref().zip(record.current.as_ref()) else {
        return;
    };
    let has_left = it.version != *current.version();
    // It stops mattering with the failure that it has become.
    if has_left && Condition::find(&status.conditions, "InstallPlanFailed").is_none() {
        return;
    }
    let Some(condition) = condition(subject, it, has_left) else { return };
    let regression = it.regression.clone().unwrap_or_default();
    status.conditions.push(condition);
    status.verification = Some(VerificationStatus {
        version: it.version.to_string(),
        digest: it.digest.clone(),
        since: Some(it.since.clone()),
        verified_at: it.passed.clone(),
        watched: it.watched,
        excluded: it.tally.excluded,
        already_failing: it.tally.already_failing,
        regressed: regression.objects.count(),
        objects: regression.named,
    });
}

fn condition(subject: &Subject, it: &Verification, has_left: bool) -> Option<Condition> {
    let (version, is_open) = (&it.version, it.step == VerificationStep::Watching);
    if !is_open && !has_left && it.passed.is_none() {
        let message = format!(
            "The verdict on version {version} is waived. {}",
            it.complaint().unwrap_or_default()
        );
        return Some(Condition::new(VERIFIED, false, Reason::Waived, message.trim_end()));
    }
    if let Some(complaint) = it.complaint() {
        let outlook = match () {
            () if has_left => "It has been rolled back.".into(),
            () if subject.record.target.iter().any(|it| it.rollback) => {
                "It is being rolled back.".into()
            }
            () => format!("The next upgrade is held. {}", verify::remedy(it)),
        };
        return Some(Condition::new(
            VERIFIED,
            false,
            Reason::Regressed,
            &format!("{complaint} {outlook}"),
        ));
    }
    if is_open {
        let period = subject.policy.as_ref().map(|it| it.verify.clone()).unwrap_or_default().period;
        let (due, watched) =
            (it.since.0.checked_add(period).ok(), count(it.watched as usize, "object"));
        let due = due.map(|due| format!(" until {due}")).unwrap_or_default();
        return Some(Condition::unknown(VERIFIED, &Reason::Verifying.because(format!(
            "Version {version} is watched{due}, with {watched}. It passes only while it is healthy and any check has succeeded."
        ))));
    }
    let reason = if it.has_evidence() { Reason::Verified } else { Reason::NothingToWatch };
    it.passed.as_ref().map(|_| Condition::new(VERIFIED, true, reason, &it.praise()))
}
