//! Very many stored objects.

use super::*;

const OBJECTS: usize = 10_000;
const WRITERS: usize = 16;

/// The most memory that the controller has ever had, in KiB.
fn peak_memory(t: &Test) -> usize {
    let path = format!("/proc/{}/status", t.cluster.controller_pid());
    let status = std::fs::read_to_string(path).expect("the controller runs, on Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let amount = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    amount.expect("the kernel reports it")
}

#[test]
#[ignore = "needs a cluster"]
fn ten_thousand_objects_are_checked_in_bounded_memory_while_other_operators_move() {
    let t = Test::private(&[]);
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.field("notes", "string"));
    let v2 = v1.next("1.1.0").owns(widget.clone());
    let other = t.bundle("other", "1.0.0");
    t.install(&v1);
    let (path, notes) = (widget.kind().path(&t.name), "n".repeat(2048));
    let write = |first: usize| {
        for index in (first..OBJECTS).step_by(WRITERS) {
            let object = widget.object(&format!("w{index}"), json!({"notes": notes}));
            t.cluster.api.send("POST", &path, &object).expect("it is valid");
        }
    };
    std::thread::scope(|scope| {
        for first in 0..WRITERS {
            scope.spawn(move || write(first));
        }
    });
    let (before, plans) = (peak_memory(&t), t.record(PLAN));
    t.subscribe(&other, manual());

    t.offer(&[&v1, &v2, &other]);

    let hazards = t.hazards(&v2);
    let message = hazards[0]["message"].text();
    assert!(message.contains("10000 stored objects") && message.len() < 1000, "{message}");
    let shown = |bundle: &Bundle| {
        plans.first(|it| it["status"]["bundleLookups"][0]["identifier"] == bundle.name)
    };
    assert!(shown(&other).revision() < shown(&v2).revision());
    // The objects' text alone is 20 MiB.
    let growth = peak_memory(&t) - before;
    assert!(growth < 12 * 1024, "{growth} KiB");
}
