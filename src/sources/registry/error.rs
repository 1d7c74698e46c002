//! What went wrong with a registry, as one sentence that is safe to show in a status or a log.

use std::io;
use std::time::Duration;

use http::StatusCode;

/// A failed call. Its text names the reference and the cause, and never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {subject}: {fault}")]
pub struct Error {
    action: &'static str,
    subject: String,
    fault: Fault,
}

impl Error {
    /// How long the registry asked to be left alone, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        self.fault.retry_after()
    }

    /// Whether the signatures could all be read, and none is good.
    pub fn is_untrusted(&self) -> bool {
        matches!(self.fault, Fault::Untrusted(_))
    }

    /// Whether another try may succeed as things are.
    pub fn is_transient(&self) -> bool {
        self.fault.is_transient()
    }

    pub(super) fn during(action: &'static str, subject: &str) -> impl FnOnce(Fault) -> Self {
        move |fault| Self { action, subject: printable(&without_login(subject)), fault }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{server} answered {status}{detail}")]
    Answered { server: String, status: StatusCode, detail: String, retry_after: Option<Duration> },
    /// The connection failed, stalled or delivered damaged bytes.
    #[error("{0}")]
    Transfer(String),
    #[error("it exceeds the limit of {0}")]
    Limit(&'static str),
    /// Input or content that trying again cannot mend.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Untrusted(String),
    #[error("cannot keep a layer on disk: {0}")]
    Disk(io::Error),
}

impl Fault {
    /// `text` may quote a registry or an image.
    pub fn invalid(text: impl ToString) -> Self {
        Self::Invalid(printable(&text.to_string()))
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Answered { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Answered { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Answered { status, .. } => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            Self::Transfer(_) => true,
            Self::Limit(_) | Self::Invalid(_) | Self::Untrusted(_) | Self::Disk(_) => false,
        }
    }
}

/// Turns "404 Not Found" into `None`.
pub fn if_found<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if fault.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
        other => other.map(Some),
    }
}

/// Others' text as one line of bounded length that cannot steer a terminal.
pub fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 600;
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == MAX_CHARS => return line + "…",
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

/// A server's text without the `secrets` that it repeats.
pub fn blanked(text: &str, secrets: &[String]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

/// People do write `user:password@host/name`, and the refusal must not repeat it.
fn without_login(reference: &str) -> String {
    let login_end = reference
        .rmatch_indices('@')
        .filter_map(|(at, _)| reference.get(at..))
        .find(|rest| rest.contains('/'));
    login_end.map_or_else(|| reference.to_owned(), |rest| format!("***{rest}"))
}
