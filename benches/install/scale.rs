//! What an unrelated change costs, and what rest does, with up to a thousand operators.

use std::time::{Duration, Instant};

use crate::meter::{Usage, calm_down, in_parallel};
use crate::support::*;
use crate::workload::generated;

const COUNTS: [usize; 3] = [20, 200, 1000];
const LABELS: usize = 500;
const PUBLICATIONS: usize = 4;
const REST: Duration = Duration::from_secs(20);

pub fn run() {
    let cluster = Cluster::lean(&[]);
    cluster.start_controller(&[]);
    let bundles = Vec::from_iter((0..1000 + COUNTS.len() * PUBLICATIONS).map(generated));
    let catalog = cluster.namespace("olm").catalog("generated");
    in_parallel(&bundles, 2, |bundle| catalog.push_bundle(bundle));
    let (files, mut offered) = (catalog.build(&Vec::from_iter(&bundles)), 1000);
    let publish = |count: usize| {
        let is_held_back = |path: &str| {
            bundles[count..].iter().any(|it| path.starts_with(&format!("{}/", it.package)))
        };
        catalog.push(&files.clone().into_iter().filter(|it| !is_held_back(&it.0)).collect());
        let image = cluster.reference(&catalog.path());
        let digest = cluster.crane("digest").arg(&image).run();
        catalog
            .create(json!({"image": format!("{image}@{}", digest.trim()), "updateStrategy": null}));
        catalog.served();
        cluster.namespace("olm").wait(
            PACKAGE_MANIFEST,
            &bundles[count - 1].package,
            Object::exists,
        );
        calm_down();
    };
    publish(offered);
    let cpu_milliseconds = |times: usize, deed: &mut dyn FnMut(usize)| {
        let before = Usage::of(&cluster).cpu_seconds;
        (0..times).for_each(deed);
        calm_down();
        (Usage::of(&cluster).cpu_seconds - before) * 1000.0 / times as f64
    };

    println!("\nGenerated operators, one in each namespace, from one catalog of 1,000 packages");
    println!(
        "  operators  seconds  CPU ms: a label  a package  resident MiB  peak MiB  writes at rest"
    );
    for (first, count) in [0].into_iter().chain(COUNTS).zip(COUNTS) {
        let (start, new) = (Instant::now(), &bundles[first..count]);
        in_parallel(new, 4, |bundle| {
            let (name, place) = (&bundle.package, cluster.namespace(&bundle.package));
            place.apply(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            );
            place.operator_group(&[name]);
            place.subscribe(bundle, catalog.source(json!({})));
        });
        new.iter().for_each(|bundle| drop(cluster.namespace(&bundle.package).installed(bundle)));
        let seconds = start.elapsed().as_secs_f64();
        calm_down();
        let label = cpu_milliseconds(LABELS, &mut |turn| {
            let patch = json!({"metadata": {"labels": {"turn": turn.to_string()}}});
            cluster.namespace("olm").patch(NAMESPACE, &bundles[0].package, patch);
        });
        let package = cpu_milliseconds(PUBLICATIONS, &mut |_| {
            offered += 1;
            publish(offered);
        });
        let writes = cluster.writes().len();
        std::thread::sleep(REST);
        let (writes, usage) = (cluster.writes().len() - writes, Usage::of(&cluster));
        let Usage { resident_mib, peak_mib, .. } = usage;
        println!(
            "  {count:<9}{seconds:>9.1}{label:>17.2}{package:>11.0}{resident_mib:>14.1}{peak_mib:>10.1}{writes:>16}"
        );
    }
}
