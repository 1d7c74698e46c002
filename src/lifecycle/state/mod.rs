//! The states of an install, and every way in which its record changes.

mod acceptances;
mod transition;
mod verdict;

pub use self::transition::{Arrival, Configuration, Transition};
pub use self::verdict::{Judgement, LeftCrd};
use crate::api::Error;
use crate::lifecycle::{Record, Revision, Target};

/// Where an install stands. It follows from the record alone, and so survives a restart.
#[derive(Clone, Copy, Debug)]
pub enum State<'a> {
    Absent,
    /// A plan waits for approval, or is held. The revision runs meanwhile, if there is one.
    Planned(Option<&'a Revision>),
    Installing(&'a Target),
    Running(&'a Revision),
    /// The revision runs. The next hop, and what cannot be undone, wait for its verdict.
    Verifying(&'a Revision),
    Upgrading(&'a Target),
    RollingBack(&'a Target),
    /// The target has run out of time. It is still pursued, but a new plan may take its place.
    Stalled(&'a Target),
    /// Nothing is to run, and what was made has yet to be deleted.
    Removing,
    /// Nothing is touched until the record is mended.
    Unreadable(&'a Error),
}

/// Every change of state, as a state, a transition and the state that follows. Tests hold the
/// decisions and the manual's drawing to it. A waiting plan outlasts other transitions, so any that
/// ends with no target may end in `Planned` instead.
#[cfg(test)]
pub const EDGES: &[[&str; 3]] = &[
    ["Absent", "Propose", "Planned"],
    ["Absent", "Start", "Installing"],
    ["Absent", "Adopt", "Running"],
    ["Absent", "Inherit", "Running"],
    ["Absent", "Inherit", "Verifying"],
    ["Planned", "Inherit", "Running"],
    ["Planned", "Inherit", "Verifying"],
    ["Planned", "Start", "Installing"],
    ["Planned", "Start", "Upgrading"],
    ["Planned", "Start", "RollingBack"],
    ["Planned", "Start", "Running"],
    ["Planned", "Start", "Absent"],
    ["Planned", "Start", "Removing"],
    ["Planned", "Withdraw", "Running"],
    ["Planned", "Withdraw", "Absent"],
    ["Planned", "Withdraw", "Removing"],
    ["Planned", "Uninstall", "Absent"],
    ["Planned", "Uninstall", "Removing"],
    ["Installing", "Arrive", "Running"],
    ["Installing", "TimeOut", "Stalled"],
    ["Installing", "TurnBack", "Removing"],
    ["Installing", "Abandon", "Removing"],
    ["Installing", "Uninstall", "Removing"],
    ["Running", "Propose", "Planned"],
    ["Running", "Start", "Upgrading"],
    ["Running", "Start", "RollingBack"],
    ["Running", "GiveWay", "Absent"],
    ["Running", "Uninstall", "Removing"],
    ["Running", "Delete", "Absent"],
    ["Verifying", "Conclude", "Running"],
    ["Verifying", "Start", "Upgrading"],
    ["Verifying", "Start", "RollingBack"],
    ["Verifying", "GiveWay", "Absent"],
    ["Verifying", "Uninstall", "Removing"],
    ["Verifying", "Delete", "Absent"],
    ["Upgrading", "Arrive", "Running"],
    ["Upgrading", "Arrive", "Verifying"],
    ["Upgrading", "Abandon", "Running"],
    ["Upgrading", "TimeOut", "RollingBack"],
    ["Upgrading", "TurnBack", "RollingBack"],
    ["Upgrading", "Postpone", "RollingBack"],
    ["Upgrading", "TimeOut", "Stalled"],
    ["Upgrading", "Uninstall", "Removing"],
    ["RollingBack", "Arrive", "Running"],
    ["RollingBack", "Arrive", "Verifying"],
    ["RollingBack", "TimeOut", "Stalled"],
    ["RollingBack", "Start", "Upgrading"],
    ["RollingBack", "Uninstall", "Removing"],
    ["Stalled", "Arrive", "Running"],
    ["Stalled", "Arrive", "Verifying"],
    ["Stalled", "Start", "Installing"],
    ["Stalled", "Start", "Upgrading"],
    ["Stalled", "Start", "RollingBack"],
    ["Stalled", "TurnBack", "RollingBack"],
    ["Stalled", "TurnBack", "Removing"],
    ["Stalled", "Uninstall", "Removing"],
    ["Removing", "Propose", "Planned"],
    ["Removing", "Start", "Installing"],
    ["Removing", "CleanedUp", "Absent"],
    ["Removing", "Delete", "Absent"],
    ["Removing", "Forget", "Absent"],
];

impl<'a> State<'a> {
    pub fn of(record: &'a Record) -> Self {
        let is_planned = record.waiting_plan().is_some();
        match (&record.target, &record.current) {
            (Some(target), _) if target.stalled => Self::Stalled(target),
            (Some(target), _) if target.rollback => Self::RollingBack(target),
            (Some(target), Some(_)) => Self::Upgrading(target),
            (Some(target), None) => Self::Installing(target),
            (None, Some(current)) if record.unproven().or(record.finishing()).is_some() => {
                Self::Verifying(current)
            }
            (None, current) if is_planned => Self::Planned(current.as_ref()),
            (None, Some(current)) => Self::Running(current),
            (None, None) if record.abandoned.is_empty() => Self::Absent,
            (None, None) => Self::Removing,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "Absent",
            Self::Planned(_) => "Planned",
            Self::Installing(_) => "Installing",
            Self::Running(_) => "Running",
            Self::Verifying(_) => "Verifying",
            Self::Upgrading(_) => "Upgrading",
            Self::RollingBack(_) => "RollingBack",
            Self::Stalled(_) => "Stalled",
            Self::Removing => "Removing",
            Self::Unreadable(_) => "Unreadable",
        }
    }
}
