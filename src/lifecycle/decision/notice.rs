//! What a decision has to tell people, the metrics and a preview.

use crate::api::{Hazard, Problem, Reference};
use crate::compare::kubernetes::Evidence;
use crate::lifecycle::Same;
use crate::lifecycle::plan::assessment::Assessment;
use crate::lifecycle::plan::proposal::{Approval, Proposal};
use crate::render::Rendered;

#[derive(Clone, PartialEq)]
pub enum Notice {
    Event(Reference, Problem),
    /// For the log alone.
    Trouble(String),
    /// A state, a transition and the state that followed.
    Moved([&'static str; 3]),
    Upgraded,
    /// A plan has started with so many warnings.
    Started(usize),
    /// For a preview: a plan has been checked.
    Considered(Considered),
    /// For a preview: the objects under the old config and under the new.
    Reconfigured([Same<Rendered>; 2], Vec<Hazard>),
    /// For a forecast: what the current revision says about the other Kubernetes.
    Examined(Vec<Evidence>),
    /// For a preview: why there can be no plan, and why the channel's head is not reached.
    Stopped {
        obstacle: Option<Problem>,
        short_of_head: Option<Problem>,
    },
}

#[derive(Clone, PartialEq)]
pub struct Considered {
    pub proposal: Same<Proposal>,
    pub assessment: Same<Assessment>,
    /// For each move, the objects that it starts from.
    pub running: Vec<Same<Rendered>>,
    pub approval: Approval,
    /// What no wait or acceptance would end.
    pub refusal: Option<Problem>,
    pub delay: Option<Problem>,
}
