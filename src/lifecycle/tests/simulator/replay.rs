//! A trace for the walk on a real API server, with the state that each step should lead to there.

use std::time::Duration;

use serde_json::{Value, json};

use super::actions::{Action, Novelty, Package, Site};
use super::rules::TIMEOUT;
use super::search::setting;
use super::server::is_custom;
use super::stage::Stage;
use super::support::{COMPARED_KINDS, Object, end_state};
use crate::api::kind;
use crate::lifecycle::Key;

const SEED: u64 = 1;
const STEPS: usize = 30;

/// What a real cluster can be made to do, with an outcome that does not depend on its speed.
fn can_be_replayed(action: &Action) -> bool {
    let faults = [
        "Attack",
        "CatalogSlipsBack",
        "DamageRecord",
        "Kill",
        "CrashLoop",
        "After",
        "Lag",
        "Scale",
    ];
    let outages = ["StopApiServer", "StopImageRegistry", "BackUp", "Restore"];
    !faults.iter().chain(&outages).any(|name| action.name() == *name)
        && !matches!(
            action,
            Action::Publish(_, Novelty::Crashes) | Action::Delete(.., "InstallPlan")
        )
}

/// Comes to rest, and gives the step that the requests since the last call have made.
fn step(stage: &mut Stage, action: &str, seconds: u64) -> Value {
    stage.world.run(Duration::from_secs(seconds), 100_000);
    let compared = stage.world.server.all().filter_map(|(id, _)| {
        let is_compared = is_custom(id) || COMPARED_KINDS.contains(&(&id.api_version, &id.kind));
        stage.world.server.get(id).filter(|_| is_compared)
    });
    let state = end_state(Vec::from_iter(compared).iter().map(|object| &**object));
    json!({"action": action, "requests": std::mem::take(&mut stage.requests), "state": state})
}

/// `order` is the seed for the order of the controller's steps.
fn trace(seed: u64, order: u64) -> Vec<Value> {
    let (mut random, mut stage) = (fastrand::Rng::with_seed(seed), Stage::new(order));
    let mut steps = vec![step(&mut stage, "Start", 30)];
    while steps.len() < STEPS {
        let action = Action::random(&mut random);
        can_be_replayed(&action).then(|| stage.take(action));
        if !stage.requests.is_empty() {
            steps.push(step(&mut stage, &format!("{action:?}"), 120));
        }
    }
    // A version that crashes comes last, so that no other has to be healthy within its short time.
    for package in Package::ALL {
        let key = Key::new(Site::Ops.name(), package.name());
        let found = stage.world.server.get(&kind::SUBSCRIPTION.id(&key.namespace, &key.package));
        if found
            .is_some_and(|it| it.ready() && !it.is("UpgradeHeld") && !it.is("InstallPlanPending"))
        {
            stage.take(Action::Publish(package, Novelty::Crashes));
            steps.push(step(&mut stage, "Publish a version that crashes", TIMEOUT.as_secs() / 2));
            stage.take(Action::Approve(Site::Ops, package));
            stage.edit(&key, json!({"spec": {"upgrade": {"timeout": "3s"}}}));
            stage.world.end_step();
            steps.push(step(&mut stage, "Let it run out of time", TIMEOUT.as_secs() / 3));
            break;
        }
    }
    steps
}

/// It is written to `KEELSON_TRACE`, if that is set. `KEELSON_WALK_SEED` chooses another.
#[test]
fn the_trace_for_the_walk_leads_to_the_same_states_in_any_order_of_steps() {
    let seed = setting("KEELSON_WALK_SEED", SEED);
    let [first, second] = [1, 2].map(|order| trace(seed, order));
    assert_eq!(first.len(), second.len());
    for (first, second) in first.iter().zip(&second) {
        assert_eq!(first, second, "with the seed {seed}");
    }
    if let Some(file) = std::env::var_os("KEELSON_TRACE") {
        std::fs::write(file, json!(first).to_string()).unwrap();
    }
}
