//! The units of reconciling.

use std::fmt;

use crate::lifecycle::Key;

/// No task ever runs twice at once. Pairs are a namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// One package in one namespace: its Subscription, its plans and its install.
    Operator(Key),
    /// A CSV, in case no install accounts for it.
    Csv(String, String),
    /// An InstallPlan, in case no install accounts for it.
    Plan(String, String),
    Catalog(String, String),
    /// The PackageManifests of a namespace.
    Packages(String),
    /// The OperatorGroups of a namespace.
    Groups(String),
    /// An OperatorCondition.
    Condition(String, String),
    Settings,
    /// The stored revisions that no record names.
    Sweep,
    /// The labels that deleted OperatorGroups have left on namespaces.
    Markers,
    /// Does nothing. That it ends shows that tasks still get their turn.
    Pulse,
}

impl Task {
    /// Empty for those that serve the whole cluster.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Operator(Key { namespace, .. })
            | Self::Csv(namespace, _)
            | Self::Plan(namespace, _)
            | Self::Catalog(namespace, _)
            | Self::Packages(namespace)
            | Self::Groups(namespace)
            | Self::Condition(namespace, _) => namespace,
            Self::Settings | Self::Sweep | Self::Markers | Self::Pulse => "",
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator(key) => write!(f, "operator {key}"),
            Self::Csv(namespace, name) => write!(f, "csv {namespace}/{name}"),
            Self::Plan(namespace, name) => write!(f, "plan {namespace}/{name}"),
            Self::Catalog(namespace, name) => write!(f, "catalog {namespace}/{name}"),
            Self::Packages(namespace) => write!(f, "packages {namespace}"),
            Self::Groups(namespace) => write!(f, "groups {namespace}"),
            Self::Condition(namespace, name) => write!(f, "condition {namespace}/{name}"),
            Self::Settings => write!(f, "settings"),
            Self::Sweep => write!(f, "sweep"),
            Self::Markers => write!(f, "markers"),
            Self::Pulse => write!(f, "pulse"),
        }
    }
}
