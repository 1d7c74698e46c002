//! All that the controller does from a cold start until twenty operators run on real pods.

use crate::meter::{Usage, calm_down, tally};
use crate::support::*;
use crate::workload::{Site, Workload};

/// `scripts/bench` has just started the controller.
pub fn run(workload: Workload) {
    let (cluster, bundles) = (Cluster::shared(), workload.all());
    let site = Site::new(&cluster, &workload.listed_catalog(&cluster), &bundles);
    let (with_catalog, earlier) = (Usage::of(&cluster), cluster.writes().len());
    // Each asks for a tenth of a core, and twenty of those would not fit on a small machine.
    let modest = json!({"config": {"resources": {"requests": {"cpu": "1m"}}}});
    for bundle in &bundles {
        site.t.subscribe(bundle, site.catalog.source(modest.clone()));
    }
    bundles.iter().for_each(|bundle| drop(site.t.installed(bundle)));
    calm_down();

    let ours =
        cluster.writes().into_iter().skip(earlier).filter(|it| it.group == "operators.coreos.com");
    let resources = Vec::from_iter(ours.map(|write| write.resource));
    println!("\nFrom a cold start until {} operators run on real pods", bundles.len());
    println!(
        "  Keelson's processor time: {:.2} s, of which {:.2} s to read and list the catalog",
        Usage::of(&cluster).cpu_seconds,
        with_catalog.cpu_seconds
    );
    println!("  Writes to operators.coreos.com for the operators: {}", resources.len());
    println!("    {}", tally(resources.iter()));
}
