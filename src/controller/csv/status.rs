//! A CSV's status, written in this one place and only when it has changed.

use crate::api::{
    Csv, CsvPhase, CsvStatus, CsvTransition, Error, Parsed, Reference, RequirementStatus, Result,
    Severity, Time, cap_message,
};
use crate::controller::{Context, Problem, now};

const KEPT_TRANSITIONS: usize = 20;

/// How a CSV stands.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub phase: CsvPhase,
    pub reason: &'static str,
    pub message: String,
    pub requirements: Vec<RequirementStatus>,
    /// When they were issued, and when they are due.
    pub certificates: Option<(Time, Time)>,
    /// It waits for a ConfigMap or Secret that the admin has to make.
    pub lacks_config: bool,
}

impl Verdict {
    pub fn new(phase: CsvPhase, reason: &'static str, message: String) -> Self {
        Self {
            phase,
            reason,
            message,
            requirements: Vec::new(),
            certificates: None,
            lacks_config: false,
        }
    }

    pub fn succeeded() -> Self {
        Self::new(CsvPhase::Succeeded, "InstallSucceeded", "Every Deployment is available.".into())
    }

    pub fn failed(problem: Problem) -> Self {
        Self::new(CsvPhase::Failed, problem.reason, problem.message)
    }

    pub fn replaced_by(successor: &str) -> Self {
        Self::new(CsvPhase::Replacing, "BeingReplaced", format!("Being replaced by {successor}."))
    }

    /// A hiccup of the API server says nothing about an operator that runs.
    pub fn erred(csv: &Csv, error: &Error) -> Self {
        match csv.phase() {
            _ if error.is_refusal() => {
                Self::new(CsvPhase::Failed, "InstallComponentFailed", error.to_string())
            }
            CsvPhase::Succeeded => Self::succeeded(),
            _ => {
                Self::new(CsvPhase::Installing, "InstallWaiting", format!("{error}; trying again"))
            }
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.phase == CsvPhase::Succeeded
    }
}

pub async fn report(context: &Context, csv: &Parsed<Csv>, verdict: &Verdict) -> Result<()> {
    // This very pass may have reported already.
    let latest = context.watched.csvs.peek(&csv.id().namespace, &csv.id().name);
    let before = latest.and_then(|latest| latest.status.clone()).unwrap_or_default();
    let mut status = CsvStatus {
        phase: verdict.phase,
        reason: Some(verdict.reason.into()),
        message: Some(cap_message(&verdict.message)),
        ..before.clone()
    };
    if !verdict.requirements.is_empty() {
        status.requirement_status = verdict.requirements.clone();
    }
    if let Some((issued, due)) = verdict.certificates.clone() {
        (status.certs_last_updated, status.certs_rotate_at) = (Some(issued), Some(due));
    }
    if status == before {
        return Ok(());
    }
    status.last_update_time = Some(now());
    if status.phase != before.phase {
        status.last_transition_time = Some(now());
    }
    let moved = (status.phase, &status.reason) != (before.phase, &before.reason);
    if moved {
        let excess = (status.conditions.len() + 1).saturating_sub(KEPT_TRANSITIONS);
        status.conditions.drain(..excess);
        status.conditions.push(CsvTransition {
            phase: status.phase,
            reason: status.reason.clone(),
            message: status.message.clone(),
            last_update_time: status.last_update_time.clone(),
            last_transition_time: status.last_transition_time.clone(),
        });
    }
    context.watched.csvs.set_status(&context.api, csv, &status).await?;
    if moved {
        let severity =
            if verdict.phase == CsvPhase::Failed { Severity::Warning } else { Severity::Normal };
        context.events.publish(
            Reference::to(&csv.object),
            severity,
            verdict.reason,
            &verdict.message,
        );
    }
    Ok(())
}
