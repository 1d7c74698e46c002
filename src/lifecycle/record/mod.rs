//! What Keelson stores in a cluster: a record of each install, and the content of its revisions.

pub(super) mod encoding;
mod format;
mod packed;
mod secret;
mod verification;

pub use self::{format::*, packed::*, secret::*, verification::*};
