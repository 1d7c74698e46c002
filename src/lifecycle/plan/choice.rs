//! What the resolver is asked for one install, and what comes of it.

use std::sync::Arc;

use crate::content::bundle::Bundle;
use crate::content::catalog::Entry;
use crate::lifecycle::{Awaited, Key, Served, Topic};
use crate::render::Scope;
use crate::resolve::{Held, Request};

/// All else that the answer depends on is in the view.
#[derive(Clone, PartialEq)]
pub struct Question {
    pub key: Key,
    pub scope: Scope,
    pub request: Request,
    /// The outline of the revision to go on from.
    pub from: Option<Bundle>,
    /// The Subscription's own first.
    pub catalogs: Vec<Arc<Served>>,
    /// A CSV of this package that could not be adopted, and is to be installed properly.
    pub unadopted: Option<String>,
    /// This is the last check before a start, so no earlier answer will do.
    pub is_final: bool,
}

/// A bundle that the next plan adds.
pub struct Pick {
    pub entry: Entry,
    pub catalog: Arc<Served>,
    pub channel: String,
    pub after: Vec<Awaited>,
    /// No edge of the channel leads to it from what is installed.
    pub is_leap: bool,
}

#[derive(Default)]
pub struct Choice {
    /// Dependencies first.
    pub picks: Vec<Pick>,
    pub held: Option<Held>,
    pub notes: Vec<String>,
    /// What it provides and needs, and how the installs with the same interests stood.
    pub interests: Vec<Topic>,
    pub standing: u64,
}
