//! The event stream for outside automation.
//!
//! Each feed follows one collection and hands over one change at a time. A change becomes events,
//! those are delivered, and only then does the checkpoint move. Nothing is queued: while the
//! receiver is down the feeds stand still, and the cluster keeps what there is to tell.

mod chat;
mod checkpoint;
mod event;
mod feed;
mod lifecycle;
mod position;
mod sink;
mod stream;
#[cfg(test)]
mod tests;
mod webhook;

pub use chat::Chat;
pub use checkpoint::Checkpoint;
pub use event::Type;
pub use feed::Feed;
pub use sink::Sink;
pub use stream::Stream;
pub use webhook::{Form, Webhook};

/// Tells the user of progress or of a trouble that is being waited out.
pub type Note = fn(&str);

pub struct Settings {
    /// The CloudEvents' `source`.
    pub source: String,
    /// For a feed that the checkpoint does not know: what happened up to then is not told.
    pub since: jiff::Timestamp,
    pub show_secrets: bool,
    /// The only ones to deliver, unless it is empty.
    pub types: Vec<Type>,
    /// Compare the cluster with the checkpoint, and end.
    pub once: bool,
    pub note: Note,
}
