//! A seeded model of a cluster that drives the real core.
//!
//! [`server`], [`node`] and [`registry`] are the world. [`process`] is the controller: its view, queue
//! and passes are Keelson's own, and only the network is replaced. [`world`] interleaves them one step
//! at a time, and [`rules`] looks on. [`search`] plays random [`actions`], and [`script`] given ones.

mod actions;
pub mod charts;
mod node;
mod ownership;
mod packages;
mod process;
mod registry;
mod replay;
mod requests;
mod rest;
mod rules;
pub mod script;
mod search;
mod server;
mod stage;
mod tenants;
mod world;

/// The builders that the tests on a real cluster use too.
#[expect(dead_code, reason = "the stories need only some of them")]
#[path = "../../../../tests/support"]
pub mod support {
    mod bundle;
    mod crd;
    mod end_state;
    mod object;

    pub use self::{bundle::*, crd::*, end_state::*, object::*};

    pub struct Kind {
        api_version: &'static str,
        plural: &'static str,
        namespaced: bool,
    }

    fn project(path: &str) -> std::path::PathBuf {
        path.into()
    }
}
