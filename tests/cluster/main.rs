//! Tests against a real API server and registry. `scripts/test` starts those and runs these.
//!
//! A test whose path contains `pods::` runs where pods are real and the controller is one of
//! them; all others run with the stand-in kubelet. One whose path contains `real_data::` also needs
//! `KEELSON_TEST_DATA`.

#[path = "../registry/support/mod.rs"]
pub mod registry_support;
#[path = "../support/mod.rs"]
pub mod support;

mod admin;
mod catalogs;
mod charts;
mod choosing;
mod compatibility;
mod controller;
mod ecr;
mod events;
mod faults;
mod fleet;
mod installing;
mod kubectl;
mod malformed;
mod neighbours;
mod next_kubernetes;
mod ownership;
mod pods;
mod readiness;
mod registries;
mod replay;
mod rig;
mod safety;
mod trying;
mod upgrading;
mod verifying;
mod waiting;
mod web;
