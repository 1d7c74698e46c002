//! How a CSV stands.

use crate::api::{Csv, CsvPhase, Error, Problem, Reason, RequirementStatus, Time};

#[derive(Clone, Debug)]
pub struct Verdict {
    pub phase: CsvPhase,
    pub cause: Problem,
    pub requirements: Vec<RequirementStatus>,
    /// When they were issued, and when they are due.
    pub certificates: Option<(Time, Time)>,
    /// It waits for a ConfigMap or Secret that the admin has to make.
    pub lacks_config: bool,
}

impl Verdict {
    pub fn new(phase: CsvPhase, cause: Problem) -> Self {
        Self { phase, cause, requirements: Vec::new(), certificates: None, lacks_config: false }
    }

    pub fn succeeded() -> Self {
        let cause = Reason::InstallSucceeded.because("Every Deployment is available.");
        Self::new(CsvPhase::Succeeded, cause)
    }

    pub fn failed(cause: Problem) -> Self {
        Self::new(CsvPhase::Failed, cause)
    }

    pub fn replaced_by(successor: &str) -> Self {
        let cause = Reason::BeingReplaced.because(format!("Being replaced by {successor}."));
        Self::new(CsvPhase::Replacing, cause)
    }

    /// A hiccup of the API server says nothing about an operator that runs.
    pub fn erred(csv: &Csv, error: &Error) -> Self {
        match csv.phase() {
            _ if error.is_refusal() => {
                Self::failed(Reason::InstallComponentFailed.because(error.to_string()))
            }
            CsvPhase::Succeeded => Self::succeeded(),
            _ => {
                let cause = Reason::InstallWaiting.because(format!("{error}; trying again"));
                Self::new(CsvPhase::Installing, cause)
            }
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.phase == CsvPhase::Succeeded
    }
}
