//! Conditions, in one shape that covers those of every kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, Reason, Time, WaitsFor};

const MAX_MESSAGE_CHARS: usize = 4096;

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause in one word, for programs.
    pub reason: Option<String>,
    /// The cause and the remedy, for people.
    pub message: Option<String>,
    /// When the status last changed.
    pub last_transition_time: Option<Time>,
    /// The generation of the spec that this speaks of.
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: Reason, message: &str) -> Self {
        Self {
            kind: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: Some(reason.name().into()),
            message: Some(cap_message(message)),
            ..Self::default()
        }
    }

    pub fn of(kind: &str, holds: bool, problem: &Problem) -> Self {
        Self::new(kind, holds, problem.reason, &problem.message)
    }

    pub fn unknown(kind: &str, problem: &Problem) -> Self {
        Self { status: "Unknown".into(), ..Self::of(kind, false, problem) }
    }

    /// Its reason and message, unless the reason is not one of Keelson's.
    pub fn problem(&self) -> Option<Problem> {
        let reason = Reason::parse(self.reason.as_deref()?)?;
        Some(reason.because(self.message.as_deref().unwrap_or_default()))
    }

    /// A reason that is not known here is a fault.
    pub fn waits_for(&self) -> WaitsFor {
        match self.problem().map(|problem| problem.reason.waits_for()) {
            _ if self.holds() => WaitsFor::Nothing,
            None | Some(WaitsFor::Nothing) => WaitsFor::Remedy,
            Some(cause) => cause,
        }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Dates `conditions`. One whose status is as in `before` keeps its time.
    pub fn stamp(conditions: &mut [Self], before: &[Self], generation: Option<i64>, now: &Time) {
        for condition in conditions {
            let unchanged = Self::find(before, &condition.kind)
                .filter(|old| old.status == condition.status)
                .and_then(|old| old.last_transition_time.clone());
            condition.last_transition_time = Some(unchanged.unwrap_or_else(|| now.clone()));
            condition.observed_generation = generation;
        }
    }
}

/// `message` as it may stand in a status: bounded, and with no terminal escapes from a catalog.
pub fn cap_message(message: &str) -> String {
    let mut chars = message.chars().filter(|c| *c == '\n' || !c.is_control());
    let mut capped: String = chars.by_ref().take(MAX_MESSAGE_CHARS).collect();
    if chars.next().is_some() {
        capped.push('…');
    }
    capped
}
