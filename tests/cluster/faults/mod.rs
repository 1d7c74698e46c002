//! Keelson being killed, paused and replaced, and the world around it failing.
//!
//! A control plane is costly, so each test here takes its own through several faults in turn.

mod controller;
mod damage;
mod gateway;
mod kills;
mod outages;
mod replicas;
pub mod snapshot;
mod succession;
mod walk;

use std::sync::Arc;

use self::controller::Controller;
use crate::support::*;

/// A cluster that has Keelson's objects, and no controller yet.
fn without_controller() -> Arc<Cluster> {
    let cluster = Cluster::private(&[]);
    let manifests = cluster.keelson().arg("manifests").run();
    cluster
        .command("kubectl")
        .args(["apply", "--server-side", "--filename=-"])
        .run_with(&manifests);
    cluster.command("kubectl").args(["wait", "--for=condition=Established", "crd", "--all"]).run();
    cluster
}

/// A test with a controller of its own, all of whose requests are seen.
struct Rig {
    controller: Controller,
    registry: Proxy,
    test: Test,
}

impl std::ops::Deref for Rig {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.test
    }
}

impl Rig {
    fn new() -> Self {
        Self::on(Test::on(without_controller()))
    }

    fn on(test: Test) -> Self {
        let controller = Controller::start(&test.cluster, &[]);
        Self { controller, registry: Proxy::start(&test.cluster), test }
    }

    fn offer(&self, bundles: &[&Bundle]) {
        self.main_catalog().via(&self.registry).offer(bundles);
    }

    /// What the controller writes while it polls its catalog three times. That is its own clock,
    /// which a busy machine slows as much as all its other work.
    fn writes_in_a_while(&self) -> Vec<String> {
        let is_poll = |it: &&String| it.starts_with("HEAD") && it.ends_with("/manifests/latest");
        let polls = || self.registry.requests().iter().filter(is_poll).count();
        let (before, enough) = (self.controller.gateway.writes().len(), polls() + 3);
        until("the catalog to be polled", || polls() >= enough);
        self.controller.gateway.writes().split_off(before)
    }

    /// Waits until the controller has stopped writing.
    fn rest(&self) {
        // By count, since a run of kills may take any time on a busy machine.
        let mut rounds = 0;
        while let [.., last] = &self.writes_in_a_while()[..] {
            rounds += 1;
            assert!(rounds < 100, "the writes do not end: {last}");
        }
    }

    /// What a controller at rest writes when it is started again.
    fn writes_of_a_restart(&self) -> Vec<String> {
        let before = self.controller.gateway.writes().len();
        self.controller.restart();
        self.writes_in_a_while();
        self.controller.gateway.writes().split_off(before)
    }
}

/// An error that lists the faults, if there are any.
fn none(faults: impl IntoIterator<Item = String>) -> Result<(), String> {
    let faults = Vec::from_iter(faults);
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}
