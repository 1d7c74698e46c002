//! The guard's answers.

use std::sync::Arc;

use serde_json::Value;

use crate::json::Json;
use crate::lifecycle::{Account, Write};

pub(super) type Ruling = Result<Permit, Veto>;

/// Why a write is left out. None of these is a fault: the object is as it should be without it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Veto {
    Suspended,
    /// Several installs claim the object, and another is the one to write it.
    Shared,
    /// The CRD comes from a newer version of the same package.
    Newer,
    /// Another tool or operator manages the object, and no plan has taken it over.
    Foreign,
    /// Another install still claims what is to be deleted.
    Claimed,
    /// Someone has deleted the CRD, and no Subscription asks for it.
    Unwanted,
    /// Deleting the CRD would delete objects.
    HasObjects,
    /// A stored object would lose a value or become invalid, and nobody has accepted that.
    Harmful,
}

pub struct Permit {
    pub(super) write: Write,
    pub(super) account: Option<Account>,
    pub(super) manner: Manner,
    pub(super) precondition: Precondition,
}

/// What must still be so for a write to be harmless. If it is not, the write fails as a conflict.
#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    None,
    /// The object has this resource version.
    Version(String),
    /// There is no object with other values in the same fields.
    Absent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Manner {
    Plain,
    /// If the object cannot be changed so, or its name is taken, it may be deleted and made anew.
    Replacing,
    /// The object was only borrowed. It loses Keelson's fields, and is not deleted.
    HandingBack,
    /// The object has data in it, or is to be kept. It gets this patch, and is not deleted.
    LettingGo(Value),
}

impl Permit {
    pub fn write(&self) -> &Write {
        &self.write
    }

    /// None for Keelson's own identity.
    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    pub fn manner(&self) -> &Manner {
        &self.manner
    }

    pub fn precondition(&self) -> &Precondition {
        &self.precondition
    }

    pub(super) fn new(write: Write) -> Self {
        Self { write, account: None, manner: Manner::Plain, precondition: Precondition::None }
    }

    pub(super) fn unless_changed(self, live: Option<&Arc<Value>>) -> Self {
        let version = live.map(|live| live.text("/metadata/resourceVersion").into());
        Self { precondition: version.map_or(Precondition::Absent, Precondition::Version), ..self }
    }
}
