//! Decisions, each shown by a short story in the simulator. Together they reach every state and
//! every reason.

/// Makes a test of each story. It runs once, though several tests ask what it has shown.
macro_rules! stories {
    ($($name:ident),* $(,)?) => {
        $(mod $name {
            use super::*;

            pub static SEEN: LazyLock<Seen> = LazyLock::new(|| {
                let mut story = Story::new();
                super::$name(&mut story);
                story.world.seen
            });

            #[test]
            fn holds() {
                LazyLock::force(&SEEN);
            }
        })*

        pub fn seen() -> Vec<&'static Seen> {
            vec![$(&$name::SEEN),*]
        }
    };
}

mod acceptances;
mod admins_secrets;
mod approval;
mod by_hand;
mod catalogs;
mod chart_data;
mod chart_passwords;
mod charts;
mod choosing;
mod config;
mod cost;
mod crds;
mod deleted_secrets;
mod edits;
mod forecast;
mod groups;
mod handover;
mod hazards;
mod recovery;
mod rejection;
mod removal;
mod renaming;
mod review;
mod rollback;
mod succession;
mod tenants;
mod verdicts;
mod verification;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::simulator::script::*;
use crate::api::Reason;
use crate::api::kind::*;
use crate::lifecycle::{EDGES, Key, record_id};

/// The default, in seconds.
const TIMEOUT: u64 = 600;

fn app() -> Bundle {
    Bundle::new("app", "1.0.0")
}

fn two_versions() -> (Bundle, Bundle) {
    (app(), app().next("1.1.0"))
}

fn manual() -> Value {
    json!({"installPlanApproval": "Manual"})
}

fn upgrade(policy: Value) -> Value {
    json!({"upgrade": policy})
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// The lines of a list of strings.
fn lines(list: &Value) -> String {
    Vec::from_iter(list.items().iter().map(Object::text)).join("\n")
}

/// Installs the first of `path`, makes its Subscription Manual, and offers all of it.
fn behind(t: &mut Story, path: &[&Bundle]) {
    t.install(path[0]);
    t.amend(path[0], manual());
    t.offer(path);
}

/// Asserts that hazards hold the plan for `bundle`, which is approved, and gives their ids.
#[track_caller]
fn hazards(t: &Story, bundle: &Bundle) -> Vec<Value> {
    t.shows(bundle, "UpgradeHeld", Reason::Hazard);
    let plan = t.plan(bundle, "Planning");
    plan["status"]["hazards"].items().iter().map(|it| it["id"].clone()).collect()
}

/// The name of the record of `package`, for [`Story::get`].
fn record(package: &str) -> String {
    format!("olm/{}", record_id(&Key::new(HERE, package)).name)
}

fn all_seen() -> impl Iterator<Item = &'static Seen> {
    let first = [approval::seen, by_hand::seen, catalogs::seen, choosing::seen, config::seen];
    let rest =
        [groups::seen, hazards::seen, recovery::seen, removal::seen, review::seen, rollback::seen];
    let more = [
        crds::seen,
        edits::seen,
        forecast::seen,
        rejection::seen,
        succession::seen,
        verdicts::seen,
    ];
    first
        .into_iter()
        .chain(rest)
        .chain(more)
        .chain([
            acceptances::seen,
            chart_data::seen,
            chart_passwords::seen,
            deleted_secrets::seen,
            admins_secrets::seen,
            charts::seen,
            cost::seen,
            handover::seen,
            renaming::seen,
            tenants::seen,
        ])
        .chain([verification::seen as fn() -> _])
        .flat_map(|seen| seen())
}

#[test]
fn every_reason_is_reached() {
    let seen = BTreeSet::from_iter(all_seen().flat_map(|seen| &seen.reasons));
    let unreached = Vec::from_iter(Reason::ALL.iter().filter(|reason| !seen.contains(reason)));
    assert_eq!(unreached, [&Reason::Failed; 0]);
}

#[test]
fn every_state_is_entered_and_left_and_every_transition_between_two_is_taken() {
    let seen = Vec::from_iter(all_seen().flat_map(|seen| &seen.edges));
    for part in 0..3 {
        let names =
            |edges: &[&[&'static str; 3]]| BTreeSet::from_iter(edges.iter().map(|edge| edge[part]));
        assert_eq!(names(&seen), names(&Vec::from_iter(EDGES)));
    }
}

#[test]
fn the_manual_draws_every_edge_and_no_other() {
    let page = include_str!("../../../../docs/architecture.md");
    let arrows = page.lines().filter_map(|line| {
        let (from, rest) = line.trim().split_once(" --> ")?;
        rest.split_once(": ").map(|(to, labels)| labels.split(", ").map(move |by| [from, by, to]))
    });
    assert_eq!(BTreeSet::from_iter(arrows.flatten()), BTreeSet::from_iter(EDGES.iter().copied()));
}
