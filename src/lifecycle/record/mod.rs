//! What Keelson stores in a cluster: a record of each install, and the content of its revisions.

pub(super) mod encoding;
mod format;
mod kept_values;
mod packed;
mod secret;
mod verification;

pub use self::{format::*, kept_values::*, packed::*, secret::*, verification::*};
