//! The part of a problem that bears on its requests, as bundles and the choices between them.

mod builder;

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Problem;
use super::requirement::Test;
use super::terms::{Bar, Terms};
use crate::content::catalog::{Entry, Requirement};

/// A position in [`Model::nodes`].
pub type NodeId = usize;

/// Group and kind. All versions of an API live in one CRD, which has one owner.
pub type Api<'a> = (&'a str, &'a str);

/// A bundle that may be part of the solution.
pub struct Node<'a> {
    pub entry: &'a Entry,
    pub origin: Origin<'a>,
    /// Positions in [`Model::needs`].
    pub needs: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Catalog { source: usize, channel: &'a str },
    Here,
    Elsewhere { namespace: &'a str },
}

/// One requirement, shared by all bundles that have it and look for providers in the same way.
pub struct Need<'a> {
    pub requirement: &'a Requirement,
    pub test: Rc<Test>,
    /// Best first.
    pub options: Vec<NodeId>,
    /// Set if it is met without any operator.
    pub outside: Option<Outside>,
    /// Why the best bundle that would meet it is not among the options.
    pub obstacle: Option<Obstacle<'a>>,
}

#[derive(Clone, Copy)]
pub enum Outside {
    Served,
    Provided,
}

#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    Barred(&'a Entry, Bar),
    /// Another version of the package is installed, and cannot move there in one hop.
    Installed(&'a Entry),
    /// The package's own Subscription asks for other versions.
    Subscribed(&'a Entry),
}

/// A package of which exactly one bundle must be chosen.
pub struct Goal {
    /// Best first.
    pub moves: Vec<NodeId>,
    pub installed: Option<NodeId>,
}

/// Which of each request's candidates a model takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breadth {
    BestOnly,
    All,
}

pub struct Model<'p, 'a> {
    /// Whether no candidate was left out.
    pub is_complete: bool,
    pub problem: &'p Problem<'a>,
    pub nodes: Vec<Node<'a>>,
    pub needs: Vec<Need<'a>>,
    /// One for each request.
    pub requests: Vec<(Terms<'p, 'a>, Goal)>,
    /// The other installed operators that are involved.
    pub bystanders: Vec<Goal>,
    /// For each API, the nodes whose ownership of it would exclude another's.
    pub owners: BTreeMap<Api<'a>, Vec<NodeId>>,
}

impl Node<'_> {
    pub fn is_installed(&self) -> bool {
        !matches!(self.origin, Origin::Catalog { .. })
    }
}

impl Goal {
    pub fn options(&self) -> impl Iterator<Item = NodeId> {
        self.moves.iter().copied().chain(self.installed)
    }
}

impl Model<'_, '_> {
    /// Each request's best candidate, and every other operator as it is.
    pub fn first_choices(&self) -> impl Iterator<Item = NodeId> {
        let requested = self.requests.iter().map(|(_, goal)| goal.options().next());
        let staying = self.bystanders.iter().map(|goal| goal.installed);
        requested.chain(staying).flatten()
    }
}
