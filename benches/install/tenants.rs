//! What other namespaces cost an install, and the controller.

use std::time::Duration;

use crate::meter::{Usage, calm_down, row};
use crate::support::*;
use crate::workload::{Workload, generated};

const ROUNDS: usize = 5;
const HANGING: usize = 48;
const TENANTS: usize = 20;

/// Namespaces that each have one bundle on offer.
fn prepare(cluster: &std::sync::Arc<Cluster>) -> Vec<(Test, Bundle)> {
    let site = |_| {
        let t = Test::on(cluster.clone());
        let bundle = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
        t.offer(&[&bundle]);
        t.main_catalog().create(json!({"updateStrategy": null}));
        (t, bundle)
    };
    (0..ROUNDS).map(site).collect()
}

/// From the Subscription until it is ready.
fn time((t, bundle): &(Test, Bundle)) -> Duration {
    let (subscriptions, start) = (t.record(SUBSCRIPTION), std::time::Instant::now());
    t.subscribe(bundle, json!({}));
    subscriptions.first_with_time(Object::ready).1 - start
}

fn alone(cluster: &std::sync::Arc<Cluster>) -> f64 {
    let sites = prepare(cluster);
    calm_down();
    println!("  {:<40}{:>8}{:>8}{:>8}", "seconds for one install", "median", "least", "most");
    row("Alone", sites.iter().map(time))
}

pub fn beside_hanging_installs() {
    let cluster = Cluster::lean(&[]);
    cluster.start_controller(&[]);
    println!("\nBeside a namespace in which a webhook on Deployments hangs");
    let (alone, sites, broken) = (alone(&cluster), prepare(&cluster), Test::on(cluster.clone()));
    let bundles = Vec::from_iter((0..HANGING).map(generated));
    broken.offer(&Vec::from_iter(&bundles));
    let _obstacle = broken.obstruct(DEPLOYMENT, true);
    bundles.iter().for_each(|bundle| drop(broken.subscribe(bundle, json!({}))));
    calm_down();

    let beside = row(&format!("Beside {HANGING} that hang"), sites.iter().map(time));
    println!("  It takes {:.2} times as long.", beside / alone);
}

pub fn with_one_catalog(workload: Workload) {
    let cluster = Cluster::lean(&[]);
    let catalog = workload.catalog(&cluster);
    let spec = json!({"image": cluster.reference(&catalog.path()), "updateStrategy": null});
    println!("\n{TENANTS} tenants that each name that catalog's image");
    let (alone, sites) = (alone(&cluster), prepare(&cluster));
    let tenants = Vec::from_iter((0..TENANTS).map(|_| Test::bare(cluster.clone())));

    tenants.iter().for_each(|tenant| tenant.catalog("own").create(spec.clone()));

    let beside = row("While those are read and listed", sites.iter().map(time));
    let last = cluster.namespace("olm").list(PACKAGE_MANIFEST).len();
    for tenant in &tenants {
        until("every package to be listed", || {
            calm_down();
            tenant.kubectl("get packagemanifests --no-headers").run().lines().count() == last
        });
    }
    let Usage { resident_mib, peak_mib, .. } = Usage::of(&cluster);
    println!("  It takes {:.2} times as long.", beside / alone);
    println!("  Resident: {resident_mib:.1} MiB. Peak: {peak_mib:.1} MiB.");
}
