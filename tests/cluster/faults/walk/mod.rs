//! A random walk through what admins and publishers do, with kills, that checks Keelson's promises
//! after every step.
//!
//! `KEELSON_WALK_SEED` (a number, or `random`) and `KEELSON_WALK_STEPS` choose another walk. A seed
//! fixes the steps, though not how far the controller has got when each comes.

mod findings;
mod replay;
mod rules;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use self::steps::Step;
use super::*;

const SEED: u64 = 1;
const STEPS: u64 = 40;
/// Few, so that the steps meet. The app depends on the library.
const LIBRARY: usize = 0;
const APP: usize = 1;

struct Package {
    name: String,
    /// As published, oldest first.
    versions: Vec<Bundle>,
    crd: Crd,
    /// The spec of the Subscription, if the walk has written it.
    spec: Option<Value>,
    /// Its Subscription was deleted with a policy that uninstalls, and nothing has asked for it since.
    uninstalling: bool,
}

struct Walk {
    story: Story,
    t: Rig,
    packages: [Package; 2],
    failing: Vec<Bundle>,
    /// The CSVs that someone or some setting has approved.
    approved: BTreeSet<String>,
    /// Custom resources and CRDs, with their UIDs, by path.
    data: BTreeMap<String, String>,
    csvs: Recording,
    deployments: Recording,
}

/// Tells how a walk that fails got there.
struct Story {
    seed: u64,
    steps: Vec<String>,
}

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (seed, count) = (self.seed, self.steps.len());
            eprintln!("KEELSON_WALK_SEED={seed} KEELSON_WALK_STEPS={count} takes these steps:");
            self.steps.iter().for_each(|step| eprintln!("  {step}"));
        }
    }
}

impl Package {
    fn new(first: Bundle, crd: Crd) -> Self {
        let (name, versions) = (first.package.clone(), vec![first.owns(crd.clone())]);
        Self { name, versions, crd, spec: None, uninstalling: false }
    }
}

impl Walk {
    fn start(seed: u64) -> Self {
        let t = Rig::new();
        let library = t.bundle("library", "1.0.0");
        let app = t.bundle("app", "1.0.0").depends_on(&library, ">=1.0.0");
        let walk = Self {
            story: Story { seed, steps: Vec::new() },
            packages: [Package::new(library, t.crd("Book")), Package::new(app, t.crd("Widget"))],
            failing: Vec::new(),
            approved: BTreeSet::new(),
            data: BTreeMap::new(),
            csvs: t.record(CSV),
            deployments: t.record(DEPLOYMENT),
            t,
        };
        walk.publish();
        walk
    }

    fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.packages.iter().flat_map(|package| &package.versions)
    }

    fn publish(&self) {
        self.t.offer(&Vec::from_iter(self.bundles()));
    }

    /// The package's Subscriptions. Keelson may have made one too.
    fn subscriptions(&self, package: usize) -> Vec<Value> {
        let mut all = self.t.list(SUBSCRIPTION);
        all.retain(|it| it["spec"]["name"] == self.packages[package].name);
        all
    }

    fn go(&mut self, package: usize, step: &Step, waits: bool) {
        let pace = if waits { ", then rest" } else { "" };
        self.story.steps.push(format!("{}: {step:?}{pace}", ["library", "app"][package]));
        self.note_automatic_approvals();
        self.take(package, step);
        self.check_safety();
        if waits {
            self.come_to_rest();
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name).as_deref() {
        Err(_) => default,
        Ok("random") => fastrand::u32(..).into(),
        Ok(number) => number.parse().unwrap_or_else(|_| panic!("{name} takes a number")),
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_random_walk_breaks_no_rule() {
    let seed = setting("KEELSON_WALK_SEED", SEED);
    let (mut random, mut walk) = (fastrand::Rng::with_seed(seed), Walk::start(seed));
    for _ in 0..setting("KEELSON_WALK_STEPS", STEPS) {
        // Most steps come while the controller is still busy with those before.
        let (package, waits) = (random.u8(..2).into(), random.u8(..4) == 0);
        walk.go(package, &Step::random(&mut random), waits);
    }
    walk.come_to_rest();
    walk.remove_everything();
}
