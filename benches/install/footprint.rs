//! What the controller costs once twenty operators run: at rest, in a cluster that grows around
//! it, and after a restart.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::meter::{Usage, calm_down};
use crate::support::*;
use crate::workload::{Site, Workload};

const REST: Duration = Duration::from_secs(30);
/// The connections that a burst has opened, and their buffers, stay this long.
pub const POOL_TIMEOUT: Duration = Duration::from_secs(90);
const NAMESPACES: usize = 2000;
const SECRETS_EACH: usize = 10;
const WRITERS: usize = 8;

pub fn run(workload: Workload) {
    let (cluster, bundles) = (Cluster::lean(&[]), workload.all());
    let site = Site::new(&cluster, &workload.catalog(&cluster), &bundles);
    let with_catalog = Usage::of(&cluster);
    let t = &site.t;
    t.operator_group(&[]);
    let (mut command, input) = site.subscribing(&bundles);
    command.run_with(&input);
    bundles.iter().for_each(|bundle| drop(t.installed(bundle)));
    calm_down();

    println!("\nWith the catalog and {} operators for all namespaces", bundles.len());
    println!(
        "  {:<44}{:>9}{:>7}{:>8}{:>10}{:>10}",
        "", "resident", "peak", "writes", "new pods", "CPU"
    );
    println!(
        "  {:<44}{:>5.1} MiB{:>7.1}",
        "Before them", with_catalog.resident_mib, with_catalog.peak_mib
    );
    observe(t, "Just after them", || {});
    let alone = observe(t, "At rest", || std::thread::sleep(POOL_TIMEOUT - REST));
    let label = format!("{NAMESPACES} namespaces and {} Secrets later", NAMESPACES * SECRETS_EACH);
    let crowded = observe(t, &label, || crowd(&cluster));
    observe(t, "After a restart", || {
        cluster.start_controller(&[]);
        calm_down();
    });
    println!("  The crowd adds {:.1}% of memory.", (crowded / alone - 1.0) * 100.0);
    println!("  CPU is the share of one core over {} s of rest.", REST.as_secs());
}

/// Reports what Keelson does during `event` and the rest after it. Gives its resident memory.
fn observe(t: &Test, label: &str, event: impl FnOnce()) -> f64 {
    let pods = || BTreeSet::from_iter(t.list(POD).iter().map(|pod| pod.uid().to_owned()));
    let (writes, old_pods) = (t.cluster.writes().len(), pods());
    event();
    let before = Usage::of(&t.cluster);
    std::thread::sleep(REST);
    let after = Usage::of(&t.cluster);
    println!(
        "  {label:<44}{:>5.1} MiB{:>7.1}{:>8}{:>10}{:>9.2}%",
        after.resident_mib,
        after.peak_mib,
        t.cluster.writes().len() - writes,
        pods().difference(&old_pods).count(),
        (after.cpu_seconds - before.cpu_seconds) / REST.as_secs_f64() * 100.0,
    );
    after.resident_mib
}

fn crowd(cluster: &Cluster) {
    let create = |path: &str, kind: &str, name: &str| {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        cluster.api.send("POST", path, &object).expect("it is valid");
    };
    let fill = |first: usize| {
        for name in (first..NAMESPACES).step_by(WRITERS).map(|index| format!("crowd-{index}")) {
            create(&NAMESPACE.path(""), "Namespace", &name);
            for index in 0..SECRETS_EACH {
                create(&SECRET.path(&name), "Secret", &format!("secret-{index}"));
            }
        }
    };
    std::thread::scope(|scope| {
        for first in 0..WRITERS {
            scope.spawn(move || fill(first));
        }
    });
}
