//! How an install stands, and how long a new version may take to become healthy.

use std::time::Instant;

use super::Pass;
use crate::api::{Error, Result};
use crate::controller::csv::Verdict;
use crate::controller::{Problem, now};
use crate::lifecycle::Policy;

pub const RETRYING: &str = "Retrying";
const CONFIG_MISSING: &str = "ConfigMissing";

/// How an install stands.
#[derive(Clone, Default)]
pub struct Standing {
    /// None if the active revision is healthy and nothing is left to do.
    pub problem: Option<Problem>,
    pub warnings: Vec<String>,
    /// The wait is for something other than the new version, so it does not count against it.
    excused: bool,
}

impl Standing {
    pub fn waiting(problem: Problem) -> Self {
        Self { problem: Some(problem), warnings: Vec::new(), excused: true }
    }

    pub fn erred(error: &Error) -> Self {
        let reason = if error.is_refusal() { "InstallComponentFailed" } else { RETRYING };
        Self {
            excused: !error.is_refusal(),
            ..Self::waiting(Problem::new(reason, error.to_string()))
        }
    }

    pub fn of(verdict: &Verdict, warnings: Vec<String>) -> Self {
        let reason = if verdict.lacks_config { CONFIG_MISSING } else { verdict.reason };
        let problem = (!verdict.is_healthy()).then(|| Problem::new(reason, &verdict.message));
        Self { problem, warnings, excused: false }
    }
}

/// Gives up on a target that has not become healthy in time.
pub async fn keep_time(pass: &Pass<'_>, standing: &Standing) -> Result<()> {
    let record = pass.record()?;
    let running =
        record.target.as_ref().filter(|target| !target.stalled).zip(standing.problem.as_ref());
    let Some((target, problem)) = running else {
        pass.remember(|memory| memory.clock = None);
        return Ok(());
    };
    // No other version would do without the admin's config either.
    let excused =
        standing.excused || (record.current.is_none() && problem.reason == CONFIG_MISSING);
    let attempt = Policy::attempt(pass.policy.as_ref(), &record);
    let what = format!("{:?} {} {attempt}", target.plan, target.revision.content);
    let since = pass.remember(|memory| {
        memory
            .clock
            .take_if(|(timed, _)| *timed != what || (excused && problem.reason != RETRYING));
        memory.clock.get_or_insert((what, Instant::now())).1
    });
    let timeout = Policy::timeout_of(pass.policy.as_ref());
    match timeout.checked_sub(since.elapsed()) {
        _ if excused => {}
        Some(left) => pass.context.tasks.again_in(left),
        None => {
            let why = format!(
                "Version {} was not healthy within {}s. {}",
                target.revision.version(),
                timeout.as_secs(),
                problem.message
            );
            let roll_back = pass.policy.as_ref().is_none_or(Policy::rolls_back);
            pass.edit(|record| record.time_out(&now(), &attempt, &why, roll_back)).await?;
        }
    }
    Ok(())
}
