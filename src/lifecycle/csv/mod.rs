//! Runs a CSV: its Deployments, webhooks and certificates.
//!
//! A CSV that belongs to an install is run by that install's task, and any other by [`unrecorded`].

pub mod admission;
pub mod conversion;
pub mod copies;
mod extension;
pub mod leftovers;
pub mod migration;
pub mod pods;
pub mod requirements;
pub mod retire;
pub mod rollout;
pub mod unrecorded;
pub mod verdict;
pub mod writer;
