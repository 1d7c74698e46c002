//! What an operator's author needs before publishing: a bundle from manifests, and a view of an
//! upgrade as admins will get it. No client and no clock.

pub mod convert;
pub mod fitness;
pub mod preview;
mod refusals;
