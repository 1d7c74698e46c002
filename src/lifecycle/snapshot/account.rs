//! Whose rights a request is made with.

use crate::api::{Error, ErrorKind, ObjectId};

/// A ServiceAccount to act as.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    pub fn may_not_delete(&self, count: usize, collection: &ObjectId) -> Error {
        let (name, kind) = (&self.name, &collection.kind);
        ErrorKind::Forbidden.because(format!(
            "ServiceAccount {name} may not delete {count} of kind {kind}, and so that is forbidden to the purge. \
             Have their owners delete them, or set spec.deletionPolicy to Uninstall"
        ))
    }
}
