//! Why a request failed, and what a caller can make of that.

use kube::core::Status;
use kube::core::response::StatusDetails;

use crate::concealed::Concealed;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Which object and which fields the API server objects to, if it says.
    pub details: Option<Box<StatusDetails>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The request itself is at fault.
    Invalid,
    /// The object would be valid as a new one, but not as a change to the one that exists.
    Unchangeable,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    /// The resource version or the page asked for is too old.
    Expired,
    /// There was no usable answer. Another try may get one.
    Unavailable,
    /// Likewise, as the webhook that converts a custom resource has failed.
    Unconverted,
    /// What Keelson has stored is lost, damaged or of a newer Keelson. A person has to mend that.
    Unreadable,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), details: None }
    }
}

impl Error {
    /// The API server's answer to an attempt to do `what`.
    pub fn of_status(what: &str, status: Status) -> Self {
        let kind = match status.code {
            400 | 413 | 422 => ErrorKind::Invalid,
            401 => ErrorKind::Unauthorized,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            410 => ErrorKind::Expired,
            // Server-side apply answers 500, with no details, to an object that breaks the schema.
            _ if status.message.contains("typed patch object") => ErrorKind::Invalid,
            // So it does to one that is too large for etcd.
            _ if status.message.contains("request is too large") => ErrorKind::Invalid,
            _ if status.message.contains("conversion webhook for") => ErrorKind::Unconverted,
            _ => ErrorKind::Unavailable,
        };
        let message = format!("cannot {what}: {}", status.message);
        Self { kind, message, details: status.details.map(Box::new) }
    }

    pub fn other(message: impl Into<String>) -> Self {
        ErrorKind::Unavailable.because(message)
    }

    /// The API server quotes the values that it refuses.
    pub fn concealing(self, concealed: &Concealed) -> Self {
        Self { message: concealed.hide_in(&self.message), ..self }
    }

    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    pub fn is_forbidden(&self) -> bool {
        self.kind == ErrorKind::Forbidden
    }

    pub fn is_conflict(&self) -> bool {
        self.kind == ErrorKind::Conflict
    }

    /// Whether sending the same request again will not help.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::Invalid | ErrorKind::Unchangeable | ErrorKind::Forbidden)
    }

    /// Whether nothing can be made in the namespace, as that is being deleted or is gone.
    pub fn blames_the_namespace(&self) -> bool {
        self.details.as_ref().is_some_and(|details| {
            (self.is_not_found() && details.kind == "namespaces")
                || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
        })
    }

    pub fn is_unchangeable(&self) -> bool {
        self.kind == ErrorKind::Unchangeable
    }

    /// Whether Kubernetes' own validation has refused a field, as opposed to a policy the object.
    pub fn blames_a_field(&self) -> bool {
        let mut causes = self.details.iter().flat_map(|details| &details.causes);
        self.kind == ErrorKind::Invalid && causes.any(|cause| !cause.field.is_empty())
    }
}

/// Turns "not found" into `None`.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
