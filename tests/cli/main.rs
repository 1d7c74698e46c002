//! The `keelson` command, without a cluster or a registry.
#![allow(clippy::unwrap_used, reason = "test set-up")]

mod building;
mod validating;
mod workspace;
