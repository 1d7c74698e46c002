//! The install that a decision is about, and what it finds out for the report.

use std::sync::Arc;

use crate::api::{
    Error, ErrorKind, Hazard, InstallPlan, Parsed, PendingPurge, Problem, Reason, Reference,
    Subscription,
};
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::{Draft, Flow, Install, Key, Plan, Policy, Record, State, Transition};

pub struct Subject<'a> {
    pub draft: &'a Draft<'a>,
    pub key: &'a Key,
    pub subscription: Option<&'a Arc<Parsed<Subscription>>>,
    /// None if there is no Subscription or it is invalid.
    pub policy: Option<Arc<Policy>>,
    /// Blank if there is none, or it cannot be read.
    pub record: Arc<Install>,
    unreadable: Option<Error>,
}

#[derive(Default)]
pub struct Findings {
    /// None if nothing is installed.
    pub readiness: Option<Readiness>,
    /// Why there can be no plan.
    pub obstacle: Option<Problem>,
    /// The CSV that a waiting plan would install, and what it waits for.
    pub waiting: Option<(String, Problem)>,
    /// Why the install stays short of its channel's head.
    pub short_of_head: Option<Problem>,
    pub config: ConfigHold,
    /// Whether a chart runs with other values than are asked for.
    pub has_other_values: bool,
    pub purge: Option<PendingPurge>,
    pub error: Option<Problem>,
}

/// Why part of the config has not taken effect, if any has not.
#[derive(Clone, Default)]
pub struct ConfigHold {
    pub problem: Option<Problem>,
    pub hazards: Vec<Hazard>,
}

/// How near the active revision is to running as it should.
#[derive(Clone, Default)]
pub struct Readiness {
    /// None if it is healthy and nothing is left to do.
    pub problem: Option<Problem>,
    pub warnings: Vec<String>,
    /// The wait is for something other than the new version, so it does not count against it.
    pub is_excused: bool,
}

impl<'a> std::ops::Deref for Subject<'a> {
    type Target = Draft<'a>;

    fn deref(&self) -> &Draft<'a> {
        self.draft
    }
}

impl<'a> Subject<'a> {
    pub fn of(draft: &'a Draft<'a>, key: &'a Key) -> (Self, Findings) {
        let subscription = draft.view.subscription(key);
        let policy = subscription.map(|subscription| draft.policy(subscription)).transpose();
        let found = Findings { obstacle: policy.clone().err(), ..Findings::default() };
        let (record, unreadable) = match draft.record(key) {
            Ok(record) => (record, None),
            Err(error) => (Arc::new(Install::unsaved(Record::new(key))), Some(error)),
        };
        (
            Self { draft, key, subscription, policy: policy.ok().flatten(), record, unreadable },
            found,
        )
    }

    pub fn state(&self) -> State<'_> {
        self.unreadable.as_ref().map_or_else(|| State::of(&self.record), State::Unreadable)
    }

    pub fn transit(&self, transition: Transition) -> Flow<()> {
        self.draft.transit(self.key, transition)
    }

    pub fn is_suspended(&self) -> bool {
        self.subscription.is_some_and(|subscription| subscription.spec.suspend)
    }

    pub fn is_leaving(&self) -> bool {
        self.subscription.is_some_and(|subscription| subscription.is_deleting())
    }

    pub fn plan_named(&self, name: &str) -> Option<&'a Arc<Parsed<InstallPlan>>> {
        self.draft.view.plans.get(&self.key.namespace, name)
    }

    /// The object of a recorded plan. One of the same name with another UID is not it.
    pub fn shown(&self, plan: &Plan) -> Option<&'a Arc<Parsed<InstallPlan>>> {
        self.plan_named(&plan.name)
            .filter(|found| found.metadata.uid == plan.uid && !found.is_deleting())
    }

    pub fn audience(&self) -> Option<Reference> {
        self.subscription.map(|subscription| Reference::to(&subscription.object))
    }
}

/// For a pass that has failed, and runs again.
pub fn problem_of(error: &Error) -> Problem {
    let is_unreadable = error.kind == ErrorKind::Unreadable;
    let reason = if is_unreadable { Reason::RecordUnreadable } else { Reason::Retrying };
    reason.because(error.to_string())
}

impl Findings {
    /// What keeps the active revision from being ready.
    pub fn problem(&self) -> Option<&Problem> {
        self.readiness.as_ref()?.problem.as_ref()
    }
}

impl Readiness {
    pub fn waiting(problem: Problem) -> Self {
        Self { problem: Some(problem), warnings: Vec::new(), is_excused: true }
    }

    pub fn erred(error: &Error) -> Self {
        let problem = match error.is_refusal() {
            true => Reason::InstallComponentFailed.because(error.to_string()),
            false => problem_of(error),
        };
        Self { is_excused: !error.is_refusal(), ..Self::waiting(problem) }
    }

    pub fn of(verdict: &Verdict, warnings: Vec<String>) -> Self {
        let reason =
            if verdict.lacks_config { Reason::ConfigMissing } else { verdict.cause.reason };
        let problem = (!verdict.is_healthy()).then(|| reason.because(&verdict.cause.message));
        Self {
            problem,
            warnings,
            is_excused: matches!(
                reason,
                Reason::Migrating | Reason::Hazard | Reason::ForeignWebhook
            ),
        }
    }
}
