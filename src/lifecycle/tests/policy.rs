//! Approval, soak and windows.

use jiff::Timestamp;

use super::*;

fn approves(
    upgrade: &Value,
    (from, to): (&str, &str),
    harmless: bool,
    digest: Option<&str>,
) -> bool {
    let policy = policy(json!({"installPlanApproval": "Manual", "upgrade": upgrade}));
    let hop = Hop {
        from: Some(&version(from)),
        to: &version(to),
        approved_bundle: digest,
        harmless,
        is_unvouched: false,
        reconfigures: false,
    };
    policy.approves(&Record::default(), &hop).is_some()
}

#[test]
fn auto_approval_goes_by_the_size_of_the_step() {
    for (hop, patch, minor) in [
        (("1.2.3", "1.2.4"), true, true),
        (("1.2.3", "1.3.0"), false, true),
        (("1.2.3", "2.2.3"), false, false),
        (("0.2.3", "0.2.4"), true, true),
        (("0.2.3", "0.3.0"), false, false),
        (("1.2.4", "1.2.3"), false, false),
    ] {
        for (size, expected) in [("Patch", patch), ("Minor", minor)] {
            let upgrade = json!({"autoApprove": size});
            assert_eq!(approves(&upgrade, hop, true, None), expected, "{size} {hop:?}");
            assert!(!approves(&upgrade, hop, false, None));
        }
    }
}

#[test]
fn approval_from_git_covers_hops_up_to_its_version_if_the_digest_is_the_pinned_one() {
    let plain = json!({"approve": {"version": "v1.2.0", "digest": ""}});
    let covers = |to| approves(&plain, ("1.0.0", to), false, None);
    assert_eq!(["1.1.0", "1.2.0", "1.2.0+build", "1.2.1"].map(covers), [true, true, true, false]);

    let pinned = json!({"approve": {"version": "1.2.0", "digest": "sha256:a"}});
    let given = |digest| approves(&pinned, ("1.0.0", "1.1.0"), true, digest);
    assert_eq!([Some("sha256:a"), Some("sha256:b"), None].map(given), [true, false, false]);
    assert!(!approves(&json!({"approve": {"version": ""}}), ("1.0.0", "1.1.0"), true, None));
}

#[test]
fn the_resolver_aims_at_the_approved_version_until_it_is_reached_and_a_hold_overrides_all() {
    let policy = policy(json!({"version": "1.x", "upgrade": {"approve": {"version": "1.2.0"}}}));
    let range = |record: &Record| policy.request(record, 0).range.unwrap().to_string();
    let held = Record { pin: Some(version("1.0.0")), ..after(&["1.0.0"]) };
    assert_eq!(
        [after(&["1.0.0"]), after(&["1.2.0"]), held].each_ref().map(range),
        ["1.2.0", "1.x", "1.0.0"]
    );
}

#[test]
fn a_fault_names_its_field() {
    let window = |field: &str, value: Value| {
        let mut window = json!({"start": "02:00", "duration": "1h"});
        window[field] = value;
        (json!({"windows": [window]}), format!("windows[0].{field}"))
    };
    for (upgrade, field) in [
        (json!({"soak": "a while"}), "soak".into()),
        (json!({"timeout": "10"}), "timeout".into()),
        (json!({"approve": {"version": "1.2"}}), "approve.version".into()),
        window("days", json!(["S"])),
        window("start", json!("25:00")),
        window("duration", json!("200h")),
        window("duration", json!("0s")),
        window("timeZone", json!("Mars/Olympus")),
    ] {
        let fault = try_policy(json!({"upgrade": upgrade})).unwrap_err();
        assert!(fault.starts_with(&format!("spec.upgrade.{field}: ")), "{fault}");
    }
}

/// When an upgrade may start, asked at `now`, of a version that has run since 2026 began.
fn start(upgrade: &Value, now: &str) -> String {
    let [since, now] = ["2026-01-01T00:00Z", now].map(|time| time.parse::<Timestamp>().unwrap());
    let delay = policy(json!({"upgrade": upgrade})).delay(since, now);
    delay.map_or("now".into(), |(_, until)| until.strftime("%m-%d %H:%M").to_string())
}

fn in_berlin(start: &str, duration: &str) -> Value {
    json!({"windows": [{"start": start, "duration": duration, "timeZone": "Europe/Berlin"}]})
}

#[test]
fn a_window_keeps_its_local_time_across_both_changes_of_daylight_saving() {
    let upgrade = in_berlin("04:00", "1h");
    assert_eq!(start(&upgrade, "2026-03-28T00:00Z"), "03-28 03:00");
    assert_eq!(start(&upgrade, "2026-03-29T00:00Z"), "03-29 02:00");
    assert_eq!(start(&upgrade, "2026-10-24T00:00Z"), "10-24 02:00");
    assert_eq!(start(&upgrade, "2026-10-25T00:00Z"), "10-25 03:00");
}

#[test]
fn a_start_that_spring_skips_comes_later_and_one_that_autumn_repeats_counts_once() {
    let upgrade = in_berlin("02:30", "20m");
    assert_eq!(start(&upgrade, "2026-03-29T00:00Z"), "03-29 01:30");
    assert_eq!(start(&upgrade, "2026-03-29T01:49Z"), "now");
    assert_eq!(start(&upgrade, "2026-10-25T00:00Z"), "10-25 00:30");
    assert_eq!(start(&upgrade, "2026-10-25T01:35Z"), "10-26 01:30");
}

#[test]
fn a_window_runs_past_midnight_and_the_soonest_of_several_counts() {
    let upgrade = json!({"windows": [
        {"days": ["saturday"], "start": "22:00", "duration": "4h"},
        {"days": ["Wed"], "start": "9:00", "duration": "1h", "timeZone": ""},
    ]});
    assert_eq!(start(&upgrade, "2026-06-07T01:59Z"), "now");
    assert_eq!(start(&upgrade, "2026-06-07T02:00Z"), "06-10 09:00");
    assert_eq!(start(&upgrade, "2026-06-10T10:00Z"), "06-13 22:00");
}

#[test]
fn a_soak_that_ends_outside_a_window_waits_for_the_next() {
    let mut upgrade = json!({"soak": "36h"});
    assert_eq!(start(&upgrade, "2026-01-01T03:00Z"), "01-02 12:00");
    assert_eq!(start(&upgrade, "2026-01-02T12:00Z"), "now");
    upgrade["windows"] = json!([{"start": "02:00", "duration": "2h"}]);
    assert_eq!(start(&upgrade, "2026-01-01T03:00Z"), "01-03 02:00");
}
