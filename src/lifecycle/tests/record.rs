//! How a record moves, and what is to be done next.

use super::*;

fn next(record: &Record, spec: Value) -> String {
    match intent(record, &policy(spec)) {
        Intent::Restore(kept) => format!("restore {}", kept.version()),
        Intent::Resolve(Some(from)) => format!("resolve from {}", from.version()),
        other => format!("{other:?}"),
    }
}

fn pinned(range: &str) -> Value {
    json!({"version": range})
}

fn history(record: &Record) -> Vec<String> {
    let entries = record.history.iter();
    entries.map(|entry| format!("{:?} {}", entry.event, entry.version)).collect()
}

fn time_out() -> Transition {
    Transition::TimeOut { attempt: "attempt".into(), why: "why".into(), roll_back: true }
}

fn moving(healthy: &[&str], to: &str) -> Record {
    let mut record = after(healthy);
    record.go(Transition::Join(target(to).into()));
    record
}

#[test]
fn kept_revisions_and_history_are_bounded_and_the_newest_stay() {
    let versions = Vec::from_iter((0..30).map(|minor| format!("1.{minor}.0")));
    let record = after(&Vec::from_iter(versions.iter().map(String::as_str)));
    assert_eq!(Vec::from_iter(record.contents()), ["1.29.0", "1.28.0", "1.27.0", "1.26.0"]);
    assert_eq!(history(&record).len(), 20);
    assert_eq!(history(&record)[19], "Upgraded 1.29.0");
}

#[test]
fn a_failed_upgrade_turns_back_and_is_remembered_until_it_is_overtaken() {
    let mut record = moving(&["1.0.0"], "2.0.0");
    record.go(time_out());
    assert_eq!(record.active().unwrap().csv(), "app.v1.0.0");
    assert!(record.has_csv("app.v2.0.0"));

    record.go(Transition::Arrive(Default::default()));
    assert_eq!(history(&record), ["Installed 1.0.0", "Failed 2.0.0", "RolledBack 1.0.0"]);
    assert!(!record.has_csv("app.v2.0.0") && record.kept.is_empty());
    assert_eq!(policy(json!({})).request(&record, 0).failed, ["app.v2.0.0"]);

    record.go(Transition::Join(target("3.0.0").into()));
    record.go(Transition::Arrive(Default::default()));
    assert!(record.failed.is_empty());
}

#[test]
fn a_first_install_that_runs_out_of_time_is_still_pursued() {
    let mut record = moving(&[], "1.0.0");
    record.go(time_out());
    assert!(record.failed.is_empty() && record.has_csv("app.v1.0.0"));
    assert_eq!(next(&record, json!({})), "Resolve(None)");
}

#[test]
fn a_rollback_that_has_failed_is_not_tried_again() {
    let mut record = moving(&["1.0.0", "2.0.0"], "1.0.0");
    record.go(time_out());
    record.go(Transition::Arrive(Default::default()));
    assert_eq!(next(&record, pinned("1.0.0")), "resolve from 2.0.0");
}

#[test]
fn a_range_below_the_running_version_restores_the_newest_kept_one_in_it() {
    let mut record = after(&["1.0.0", "1.1.0", "2.0.0"]);
    assert_eq!(next(&record, pinned("1.x")), "restore 1.1.0");
    assert_eq!(next(&record, pinned("0.9.0")), "resolve from 2.0.0");
    assert_eq!(next(&record, pinned(">=1.0.0")), "resolve from 2.0.0");
    record.pin = Some(version("1.0.0"));
    assert_eq!(next(&record, pinned("2.0.0")), "restore 1.0.0");
}

#[test]
fn a_move_goes_on_unless_the_spec_has_fallen_behind_it() {
    let mut record = moving(&["1.0.0", "1.1.0"], "1.2.0");
    let ranges = ["1.2.0", "3.0.0", "1.1.0", "1.0.0"];
    assert_eq!(
        ranges.map(|range| next(&record, pinned(range))),
        ["Continue", "Continue", "TurnBack", "TurnBack"]
    );

    record.go(Transition::TurnBack(String::new()));
    assert_eq!(history(&record)[2], "Superseded 1.2.0");
    assert_eq!(next(&record, pinned("1.0.0")), "Continue");
    record.go(Transition::Arrive(Default::default()));
    assert_eq!(next(&record, pinned("1.0.0")), "restore 1.0.0");
}

#[test]
fn a_rollback_turns_round_when_the_spec_has_moved_past_both_versions() {
    let mut record = after(&["1.0.0", "1.1.0"]);
    record.go(Transition::Join(Target { rollback: true, ..target("1.0.0") }.into()));
    assert_eq!(next(&record, pinned("1.0.0")), "Continue");
    assert_eq!(next(&record, pinned("2.0.0")), "TurnBack");
}

#[test]
fn only_a_new_config_or_retry_token_is_a_new_attempt() {
    let mut record = Record::default();
    let attempt = |record: &Record, upgrade: Value| {
        Policy::attempt(Some(&policy(json!({"upgrade": upgrade}))), record)
    };
    let first = attempt(&record, json!({}));
    assert_eq!(attempt(&record, json!({"timeout": "1h"})), first);
    assert_ne!(attempt(&record, json!({"retry": "1"})), first);
    record.config.env.push(json!({"name": "MODE"}));
    assert_ne!(attempt(&record, json!({})), first);
}
