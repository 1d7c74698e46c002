//! How long a new version may take to become healthy, and what follows if it does not.
//!
//! The time is kept in the record, so a restart does not reset it. It is added in small steps, and a
//! step that cannot be written is lost, so the clock stands still while the API server is away.

use std::time::Duration;

use super::handover;
use super::subject::{Readiness, Subject};
use crate::api::{ObjectId, Problem, Reason};
use crate::lifecycle::csv::{pods, rollout};
use crate::lifecycle::pods::{has_had_its_chance, is_ready};
use crate::lifecycle::{Catch, Flow, Policy, State, Target, Timer, Transition, gather};

const SHORTEST_STEP: Duration = Duration::from_secs(1);
const LONGEST_STEP: Duration = Duration::from_secs(30);

/// Gives up on a target that has not become healthy in time.
pub fn keep(subject: &Subject, readiness: &Readiness) -> Flow<()> {
    let (state, policy, now) = (subject.state(), subject.policy.as_deref(), subject.clock.elapsed);
    // No other version would do without the admin's config either.
    let is_excused = |problem: &&Problem| {
        readiness.is_excused
            || (matches!(state, State::Installing(_)) && problem.reason == Reason::ConfigMissing)
    };
    let (
        State::Installing(target) | State::Upgrading(target) | State::RollingBack(target),
        Some(problem),
    ) = (state, readiness.problem.as_ref().filter(|problem| !is_excused(problem)))
    else {
        subject.memory().clock = None;
        return Ok(());
    };
    let (attempt, timeout) = (Policy::attempt(policy, &subject.record), Policy::timeout_of(policy));
    if problem.reason == Reason::HookFailed {
        let timer = Timer { attempt, ..Timer::default() };
        return handover::alone(subject, || give_up(subject, target, (timer, true), problem));
    }
    let timed = format!("{:?} {} {attempt}", target.plan, target.revision.content);
    let known = Some(target.timer.clone()).filter(|timer| timer.attempt == attempt);
    let mut timer = known.unwrap_or(Timer { attempt: attempt.clone(), ..Timer::default() });
    let spent = timer.running_millis.max(if timer.is_untried { 0 } else { timer.idle_millis });
    let left = timeout.saturating_sub(Duration::from_millis(spent));
    // A process that has just started may be one of many that do not last.
    let step = (timeout / 4).min(now / 2).min(left).clamp(SHORTEST_STEP, LONGEST_STEP);
    let clock = subject.memory().clock.clone().filter(|(it, _)| *it == timed);
    let since = clock.map_or(now, |(_, since)| since);
    if now < since + step {
        subject.memory().clock = Some((timed, since));
        subject.wake_in(since + step - now);
        return Ok(());
    }
    let has_run = has_run(subject, target, problem).or_fail()?;
    handover::alone(subject, || {
        subject.memory().clock = has_run.is_ok().then_some((timed, now));
        subject.wake_in(step);
        let (has_run, passed) = (has_run?, (now - since).min(step * 2).as_millis() as u64);
        let counter = if has_run { &mut timer.running_millis } else { &mut timer.idle_millis };
        *counter += passed;
        match Duration::from_millis(*counter) < timeout {
            true => subject.transit(Transition::Tick(timer)),
            false => give_up(subject, target, (timer, has_run), problem),
        }
    })
}

fn give_up(
    subject: &Subject,
    target: &Target,
    (timer, has_run): (Timer, bool),
    problem: &Problem,
) -> Flow<()> {
    let (policy, attempt) = (subject.policy.as_deref(), timer.attempt.clone());
    let (version, seconds) = (target.revision.version(), Policy::timeout_of(policy).as_secs());
    let roll_back = policy.is_none_or(Policy::rolls_back) && handover::may_turn_back(subject);
    let Some(current) =
        subject.record.current.as_ref().filter(|_| !has_run && target.plan.is_some())
    else {
        let is_of_values = target.revision.chart.iter().any(|it| it.reconfigures);
        let tried =
            format!("Version {version}{}", if is_of_values { " with the new values" } else { "" });
        let why = match problem.reason {
            Reason::HookFailed => format!("{tried} has failed. {}", problem.message),
            _ => format!("{tried} was not healthy within {seconds}s. {}", problem.message),
        };
        return subject.transit(Transition::TimeOut { attempt, why, roll_back });
    };
    // Kubernetes keeps trying to start the pods, which costs nothing while the old ones serve.
    let has_pod = |id: &ObjectId| {
        subject
            .live(id)
            .and_then(|it| it.as_workload())
            .is_some_and(|it| it.has_pod || !it.wants_pods)
    };
    if roll_back && !(is_about_pods(problem) && current.workloads().all(has_pod)) {
        let why =
            format!("Version {version} could not start within {seconds}s. {}", problem.message);
        return subject.transit(Transition::Postpone { attempt, why });
    }
    match timer.is_untried {
        true => Ok(()),
        false => subject.transit(Transition::Tick(Timer { is_untried: true, ..timer })),
    }
}

fn is_about_pods(problem: &Problem) -> bool {
    matches!(
        problem.reason,
        Reason::InstallWaiting
            | Reason::InstallCheckFailed
            | Reason::ConfigMissing
            | Reason::ComponentUnhealthy
    )
}

/// Whether it is the target's own program that is not healthy, as the pods say now.
fn has_run(subject: &Subject, Target { revision, .. }: &Target, problem: &Problem) -> Flow<bool> {
    let state = |id: &ObjectId| subject.live(id).and_then(|live| live.as_workload());
    let runs = revision.claims.iter().map(|claim| &claim.object).filter(|id| id.is_run());
    let unfinished =
        Vec::from_iter(runs.filter(|id| state(id).is_some_and(|it| it.pending.is_some())));
    if unfinished.iter().any(|id| state(id).is_some_and(|it| it.has_pod || it.has_failed)) {
        return Ok(true);
    }
    let whose = (Some(&subject.record.record), revision.csv());
    let all = revision.workloads().chain(unfinished.iter().copied());
    let pods = gather(all.map(|id| pods::of(subject, id, whose)))?.concat();
    let is_rolled_out = unfinished.is_empty()
        && revision.workloads().all(|id| rollout::awaited(subject, id).is_none());
    // Its pods are ready, and yet an API that they serve is not.
    let fails_to_serve =
        is_rolled_out && is_about_pods(problem) && pods.iter().any(|pod| is_ready(pod));
    Ok(fails_to_serve || pods.iter().any(|pod| has_had_its_chance(pod)))
}
