//! Rewriting many objects in a new storage version, beside a client that does nothing else.

use std::time::Instant;

use crate::meter::{Usage, calm_down, in_parallel};
use crate::support::*;

const OBJECTS: usize = 50_000;
/// As many as Keelson rewrites at once.
const AT_ONCE: usize = 8;

pub fn run() {
    let cluster = Cluster::lean(&[]);
    cluster.start_controller(&[]);
    let t = Test::on(cluster.clone());
    let (old, new) = (t.crd("Widget"), t.crd("Widget").versions(&["v1", "v2"]));
    let v1 = t.bundle("app", "1.0.0").owns(old.clone());
    let v2 = v1.next("1.1.0").owns(new.clone());
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"version": "1.0.0"}));
    t.installed(&v1);
    let names = Vec::from_iter((0..OBJECTS).map(|index| format!("w{index}")));
    let (path, api) = (old.kind().path(&t.name), &cluster.api);
    in_parallel(&names, 16, |name| {
        api.send("POST", &path, &old.object(name, json!({"size": 1}))).expect("it is valid");
    });
    calm_down();

    let (before, crds, start) = (Usage::of(&cluster), t.record(CRD), Instant::now());
    t.amend(&v1, json!({"version": "1.1.0"}));
    let is_done =
        |it: &Value| it.name() == old.name() && it["status"]["storedVersions"] == json!(["v2"]);
    let keelson = (crds.first_with_time(is_done).1 - start).as_secs_f64();
    let after = Usage::of(&cluster);

    t.installed(&v2);
    cluster.stop_controller("TERM");
    let mut versions = new.0["spec"]["versions"].clone();
    (versions[0]["storage"], versions[1]["storage"]) = (json!(true), json!(false));
    t.patch(CRD, old.name(), json!({"spec": {"versions": versions}}));
    calm_down();
    let start = Instant::now();
    in_parallel(&names, AT_ONCE, |name| {
        api.send("PATCH", &format!("{path}/{name}"), &json!({})).expect("it exists");
    });
    let bare = start.elapsed().as_secs_f64();

    println!("\nMigrating {OBJECTS} objects, {AT_ONCE} at a time");
    println!(
        "  Keelson, with the upgrade: {keelson:.1} s. A client that knows their names: {bare:.1} s."
    );
    println!("  Keelson takes {:.2} times as long.", keelson / bare);
    println!("  Its peak memory goes from {:.1} to {:.1} MiB.", before.peak_mib, after.peak_mib);
}
