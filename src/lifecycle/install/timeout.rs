//! How long a new version may take to become healthy.

use super::subject::{Readiness, Subject};
use crate::api::Reason;
use crate::lifecycle::{Flow, Policy, State, Transition};

/// Gives up on a target that has not become healthy in time.
pub fn keep(subject: &Subject, readiness: &Readiness) -> Flow<()> {
    let (state, policy, now) = (subject.state(), subject.policy.as_deref(), subject.clock.elapsed);
    let (
        State::Installing(target) | State::Upgrading(target) | State::RollingBack(target),
        Some(problem),
    ) = (state, &readiness.problem)
    else {
        subject.memory().clock = None;
        return Ok(());
    };
    // No other version would do without the admin's config either.
    let lacks_config =
        matches!(state, State::Installing(_)) && problem.reason == Reason::ConfigMissing;
    let is_excused = readiness.is_excused || lacks_config;
    let attempt = Policy::attempt(policy, &subject.record);
    let timed = format!("{:?} {} {attempt}", target.plan, target.revision.content);
    let since = {
        let clock = &mut subject.memory().clock;
        clock.take_if(|(it, _)| *it != timed || (is_excused && problem.reason != Reason::Retrying));
        clock.get_or_insert((timed, now)).1
    };
    let timeout = Policy::timeout_of(policy);
    match timeout.checked_sub(now - since).filter(|left| !left.is_zero()) {
        _ if is_excused => {}
        Some(left) => subject.wake_in(left),
        None => {
            let (version, seconds) = (target.revision.version(), timeout.as_secs());
            let why =
                format!("Version {version} was not healthy within {seconds}s. {}", problem.message);
            let roll_back = policy.is_none_or(Policy::rolls_back);
            subject.transit(Transition::TimeOut { attempt, why, roll_back })?;
        }
    }
    Ok(())
}
