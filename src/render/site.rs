//! What rendering is given, and what it gives.

use super::chart::MadeUp;
use super::{Object, Scope};
use crate::api::{Config, Csv, ObjectId};
use crate::content::reference::Mirrors;

/// Where and how an operator is installed.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub scope: &'a Scope,
    pub config: &'a Config,
    pub mirrors: &'a Mirrors,
}

#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// In the order in which they can be written.
    pub objects: Vec<Object>,
    /// Shipped objects that are not installed.
    pub skipped: Vec<ObjectId>,
    pub warnings: Vec<String>,
    pub made_up: MadeUp,
    /// The Secrets that a chart's templates have looked up and found.
    pub found_secrets: Vec<ObjectId>,
}

pub fn namespace_of(csv: &Csv) -> String {
    csv.metadata.namespace.clone().unwrap_or_default()
}
