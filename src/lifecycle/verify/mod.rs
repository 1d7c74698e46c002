//! Judges a new version by what becomes of its custom resources.
//!
//! Before the rollout, the healthy ones are noted. Once the version has run for the period, they are
//! read again, and so are its pods. A fault counts if it is still there at a second look. Until the
//! verdict, the next hop and every step that cannot be undone wait.

mod check;
mod evidence;
mod judge;

use std::collections::BTreeMap;

pub use self::judge::{Installed, judge};
use crate::api::{Error, Problem, Reason};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{
    Catch, Flow, Judgement, Record, Roll, Transition, Verification, VerificationStep, Verify,
};
use crate::render::Scope;

/// None while the Subscription cannot be read. An operator that has none gets the defaults.
fn policy(subject: &Subject) -> Option<Verify> {
    match &subject.policy {
        Some(policy) => Some(policy.verify.clone()),
        None => subject.subscription.is_none().then(Verify::default),
    }
}

/// Comes before the first write for a target.
pub fn note_baseline(subject: &Subject, scope: &Scope) -> Flow<()> {
    let (record, policy) = (&subject.record, policy(subject).unwrap_or_default());
    let Some(target) = record.advancing().filter(|it| {
        record.current.is_some()
            && it.baseline.is_none()
            && policy.applies_to(it.revision.version())
    }) else {
        return Ok(());
    };
    let survey = evidence::survey(subject, scope, &target.revision, &policy);
    if survey.collections.is_empty() {
        return Ok(());
    }
    let healthy = subject.survey(survey).or_fail()?.map_err(|error| {
        let version = target.revision.version();
        Error::other(format!(
            "{error}. To upgrade unverified, set spec.upgrade.verify.waive to {version}"
        ))
    })?;
    match healthy.objects.is_empty() {
        true => Ok(()),
        false => subject.transit(Transition::NoteBaseline(Roll::of(&healthy.objects))),
    }
}

/// The verification that the target would start with if it arrived now.
pub fn on_arrival(subject: &Subject, has_tests: bool) -> Flow<Option<Verification>> {
    let (record, policy) = (&subject.record, policy(subject).unwrap_or_default());
    let Some(target) = record.advancing().filter(|it| policy.applies_to(it.revision.version()))
    else {
        return Ok(None);
    };
    let baseline = target.baseline.clone().unwrap_or_default();
    let has_check = policy.has_check(has_tests);
    let is_watched = record.current.is_some() && (baseline.count() > 0 || has_check);
    Ok(Some(Verification {
        version: target.revision.version().clone(),
        digest: target.revision.digest().map(Into::into),
        since: subject.now(),
        from: record.current.as_ref().map(|current| current.content.clone()),
        step: if is_watched { VerificationStep::Watching } else { VerificationStep::Over },
        watched: baseline.count(),
        baseline,
        restarts: match is_watched {
            true => evidence::restarts(subject, &target.revision)?,
            false => BTreeMap::new(),
        },
        accepted: if is_watched { target.accepted.clone() } else { Vec::new() },
        regression: None,
        tally: Default::default(),
        passed: (!is_watched).then(|| subject.now()),
    }))
}

/// Ends the wait for a verdict that the spec no longer asks for.
pub fn follow_waiver(subject: &Subject) -> Flow<()> {
    let open = subject.record.unproven().filter(|_| subject.record.target.is_none());
    match open.zip(policy(subject)) {
        Some((it, policy)) if !policy.applies_to(&it.version) => {
            subject.transit(Transition::Judge(Judgement::Waived))
        }
        _ => Ok(()),
    }
}

/// How a regression can be ended.
pub fn remedy(verification: &Verification) -> String {
    format!(
        "Mend the cause, or go back with `keelson rollback`. To go on regardless, set \
         spec.upgrade.verify.waive to {}, which also starts what cannot be undone.",
        verification.version
    )
}

/// Why the install of `record` may not be upgraded yet. CRDs that are still not finished after
/// `patience` hold nothing, since the next version may be the cure.
pub fn hold(subject: &Subject, record: &Record, patience: std::time::Duration) -> Option<Problem> {
    let it = record.verification.as_ref()?;
    let (package, version) = (&record.key.package, &it.version);
    Some(match (&it.step, &it.regression) {
        (VerificationStep::Over, _) => return None,
        (VerificationStep::Watching, Some(_)) => Reason::Regressed.because(format!(
            "{package} {version} has regressed, as its condition Verified says. {}",
            remedy(it)
        )),
        (VerificationStep::Watching, None) => Reason::Verifying
            .because(format!("The next upgrade waits for the verdict on {package} {version}.")),
        (VerificationStep::Finishing(since), _) => {
            let left = patience.checked_sub(subject.age(since)).filter(|left| !left.is_zero())?;
            subject.wake_in(left);
            Reason::Verifying.because(format!(
                "The next upgrade waits until the CRDs of {package} {version} are finished."
            ))
        }
    })
}
