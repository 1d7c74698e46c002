//! Random traces, and the shrinking of those that break a rule.
//!
//! `KEELSON_SIMULATOR_SEED` (a number, or `random`) and `KEELSON_SIMULATOR_STEPS` choose another search.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::actions::Action;
use super::stage::Stage;
use super::world::World;

const STEPS: u64 = 40_000;
const REPORT_STEPS: u64 = 1_000_000;
const ACTIONS: usize = 60;

/// What follows an action before the next.
#[derive(Clone, Copy, Debug)]
pub enum Pause {
    Steps(u16),
    Seconds(u16),
}

/// Each has a seed of its own for the order of the steps, which shrinking then leaves alone.
#[derive(Clone, Copy)]
pub struct Beat(pub Action, pub Pause, pub u64);

/// Each trace does without some kinds of action, so that the rest meet more often.
pub fn trace(seed: u64) -> Vec<Beat> {
    let mut random = Rng::with_seed(seed);
    let mut is_used = BTreeMap::from([("Subscribe".into(), true), ("Publish".into(), true)]);
    let beats = std::iter::repeat_with(|| {
        let (action, coin) = (Action::random(&mut random), random.bool());
        let pause = match random.u8(..8) {
            0..=3 => Pause::Steps(random.u16(..120)),
            4..=6 => Pause::Seconds(random.u16(1..30)),
            _ => Pause::Seconds(random.u16(30..100)),
        };
        is_used.entry(action.name()).or_insert(coin).then(|| Beat(action, pause, random.u64(..)))
    });
    beats.flatten().take(ACTIONS).collect()
}

/// In a third of them one package is a chart, and in another third operators report on their objects.
fn varied_trace(seed: u64) -> Vec<Beat> {
    use super::actions::{Edit, KINDS, Package, Site};
    let objects = Package::ALL.into_iter().zip(KINDS).flat_map(|(package, kind)| {
        let site = if package == Package::Tool { Site::Team } else { Site::Ops };
        [
            Action::Subscribe(site, package, Edit::Automatic),
            Action::WriteResource(site, kind, "/spec/size"),
        ]
    });
    let first = match seed % 3 {
        0 => vec![Beat(Action::UseChart, Pause::Steps(0), seed)],
        1 => [Action::Reconcile]
            .into_iter()
            .chain(objects)
            .map(|it| Beat(it, Pause::Seconds(9), seed))
            .collect(),
        _ => Vec::new(),
    };
    first.into_iter().chain(trace(seed)).collect()
}

/// Stops at the first rule that is broken.
pub fn play(trace: &[Beat]) -> World {
    let mut stage = Stage::new(0);
    for Beat(action, pause, seed) in trace {
        stage.world.random.seed(*seed);
        stage.take(*action);
        match *pause {
            Pause::Steps(steps) => stage.world.run(Duration::from_secs(20), steps.into()),
            Pause::Seconds(seconds) => stage.world.run(Duration::from_secs(seconds.into()), 20_000),
        }
        if stage.world.referee.violation.is_some() {
            return stage.world;
        }
    }
    stage.calm_down();
    stage.world.check_rest();
    stage.world
}

/// Drops beats for as long as the trace still fails in the same way.
fn shrink(mut trace: Vec<Beat>) -> String {
    let kind = |trace: &[Beat]| play(trace).referee.violation.as_ref().map(std::mem::discriminant);
    let (failure, mut size) = (kind(&trace), trace.len());
    while size > 0 {
        let (length, mut start) = (trace.len(), trace.len());
        while start > 0 {
            let range = start.saturating_sub(size)..start;
            let shorter = [&trace[..range.start], &trace[range.end..]].concat();
            start = range.start;
            trace = if kind(&shorter) == failure { shorter } else { trace };
        }
        size = if size == 1 && trace.len() < length { 1 } else { size / 2 };
    }
    let mut text = format!("{:?}, after:\n", play(&trace).referee.violation.expect("it fails"));
    for Beat(action, pause, _) in trace {
        text += &format!("    {action:?}, then {pause:?}\n");
    }
    text
}

pub fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name).as_deref() {
        Err(_) => default,
        Ok("random") => fastrand::u32(..).into(),
        Ok(number) => number.parse().unwrap_or_else(|_| panic!("{name} takes a number")),
    }
}

#[test]
fn random_traces_break_no_rule() {
    let (first, wanted) =
        (setting("KEELSON_SIMULATOR_SEED", 1), setting("KEELSON_SIMULATOR_STEPS", STEPS));
    let (next, steps, started) = (AtomicU64::new(first), AtomicU64::new(0), Instant::now());
    let failures = Mutex::new(BTreeSet::new());
    // The short search has one thread, so that it always covers the same seeds.
    let threads =
        if wanted > STEPS { std::thread::available_parallelism().map_or(1, Into::into) } else { 1 };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while steps.load(Ordering::Relaxed) < wanted {
                    let seed = next.fetch_add(1, Ordering::Relaxed);
                    let trace = varied_trace(seed);
                    let world = std::panic::catch_unwind(|| play(&trace))
                        .unwrap_or_else(|_| panic!("with the seed {seed}"));
                    let before = steps.fetch_add(world.steps, Ordering::Relaxed);
                    if (before + world.steps) / REPORT_STEPS > before / REPORT_STEPS {
                        println!("{} steps so far.", before + world.steps);
                    }
                    if let Some(rule) = world.referee.violation {
                        println!("The seed {seed} breaks a rule: {rule:?}");
                        failures.lock().insert(seed);
                    }
                }
            });
        }
    });
    println!(
        "{} steps in {} traces from the seed {first} took {:.1?}.",
        steps.into_inner(),
        next.into_inner() - first,
        started.elapsed()
    );
    let failures = failures.into_inner();
    let stories = failures
        .iter()
        .take(8)
        .map(|seed| format!("KEELSON_SIMULATOR_SEED={seed}: {}", shrink(varied_trace(*seed))));
    assert!(
        failures.is_empty(),
        "{} traces break a rule.\n{}",
        failures.len(),
        stories.collect::<String>()
    );
}

#[test]
fn traces_that_few_searches_reach_break_no_rule() {
    use super::actions::{Edit, Package, Site};
    use super::tenants::Attack;
    let subscribe = |package, edit| Action::Subscribe(Site::Ops, package, edit);
    let squatter_loses_its_api_to_a_later_install = [
        Action::Attack(Attack::Squat),
        subscribe(Package::Tool, Edit::Automatic),
        Action::Unsubscribe(Site::Ops, Package::Tool),
        subscribe(Package::Tool, Edit::Automatic),
    ];
    let an_invalid_subscriptions_plan_follows_a_rejection = [
        subscribe(Package::Lib, Edit::Manual),
        subscribe(Package::App, Edit::Automatic),
        subscribe(Package::App, Edit::Mistype(true)),
        Action::Reject(Site::Ops, Package::Lib),
    ];
    let health_comes_back_while_the_operator_object_is_written = [
        subscribe(Package::Lib, Edit::Automatic),
        subscribe(Package::Lib, Edit::Suspend(true)),
        Action::Scale(Site::Ops, Package::Lib, 2),
    ];
    let cases: [&[Action]; 3] = [
        &squatter_loses_its_api_to_a_later_install,
        &an_invalid_subscriptions_plan_follows_a_rejection,
        &health_comes_back_while_the_operator_object_is_written,
    ];
    for (actions, seed) in cases.into_iter().flat_map(|it| (0..20).map(move |seed| (it, seed))) {
        let trace = Vec::from_iter(actions.iter().map(|it| Beat(*it, Pause::Seconds(30), seed)));
        assert_eq!(play(&trace).referee.violation.map(|rule| format!("{rule:?}")), None);
    }
}

#[test]
fn an_answer_from_before_a_restore_does_not_outlast_it() {
    use super::actions::{Edit, Package, Site};
    let subscribe = |site| Action::Subscribe(site, Package::App, Edit::Automatic);
    for steps in (0..400).step_by(7) {
        let trace = [
            Beat(subscribe(Site::Team), Pause::Seconds(30), 0),
            Beat(Action::BackUp, Pause::Seconds(1), 0),
            Beat(subscribe(Site::Ops), Pause::Steps(steps), 0),
            Beat(Action::Restore, Pause::Seconds(30), 0),
        ];
        assert_eq!(play(&trace).referee.violation.map(|rule| format!("{rule:?}")), None);
    }
}

#[test]
fn a_seed_always_leads_to_the_same_writes() {
    let [first, second] = [(); 2].map(|()| play(&trace(7)[..25]).writes);
    assert!(first.len() > 20);
    assert_eq!(first, second);
}
