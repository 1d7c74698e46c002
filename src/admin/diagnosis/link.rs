//! One link of the chain from a catalog to a pod.

use serde::Serialize;

use crate::admin::read;
use crate::api::{Result, Stage};

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub stage: Stage,
    /// The name of the object that stands for it.
    pub object: Option<String>,
    pub state: LinkState,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum LinkState {
    Ok,
    Waiting,
    Broken,
    /// The caller may not read it.
    Unknown,
    NotReached,
}

impl Stage {
    pub(super) fn is(self, state: LinkState, message: impl Into<String>) -> Link {
        Link { stage: self, object: None, state, message: message.into(), remedy: None }
    }

    pub(super) fn not_reached(self) -> Link {
        self.is(LinkState::NotReached, "")
    }

    /// `judge`'s links, unless what it needs may not be read.
    pub(super) fn judged<T>(
        self,
        found: Result<T>,
        judge: impl FnOnce(T) -> Vec<Link>,
    ) -> Result<Vec<Link>> {
        match found {
            Err(error) if error.is_forbidden() => {
                Ok(vec![self.is(LinkState::Unknown, error.message)])
            }
            found => found.map(judge),
        }
    }
}

impl Link {
    pub(super) fn of(self, object: &str) -> Self {
        Self { object: read::non_empty(object), ..self }
    }

    pub(super) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.state == LinkState::Broken
    }
}
