//! Times charts beside `helm install` of the same charts from the same registry, each from the start
//! of its command until the last Deployment exists.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::footprint::POOL_TIMEOUT;
use crate::meter::{Usage, calm_down, row};
use crate::support::*;
use crate::workload::documents;

pub fn run(rounds: Option<usize>) {
    let s3 = Chart::real("s3-chart", "1.10.0");
    // The data has three AWS charts, so these are that of S3 under other names and API groups.
    let twenty = Vec::from_iter((10..30).map(|number| {
        let [name, group, account] = ["s{}-chart", "s{}.services", "ack-s{}"]
            .map(|it| it.replace("{}", &number.to_string()));
        s3.rewritten(&name, &[("s3-chart", &name), ("s3.services", &group), ("ack-s3", &account)])
    }));
    race(&[s3], rounds.unwrap_or(5), false);
    race(&twenty, rounds.unwrap_or(1), true);
}

fn race(charts: &[Chart], rounds: usize, shows_rest: bool) {
    println!("\n{} charts, {rounds} rounds", charts.len());
    let (mut ours, mut helms, mut resident) = (Vec::new(), Vec::new(), None);
    let (cluster, apart) = (Cluster::lean(&[]), Cluster::lean(&[]));
    cluster.start_controller(&[]);
    for round in 1..=rounds {
        let t = keelson(&cluster, charts, &mut ours);
        if shows_rest && round == rounds {
            std::thread::sleep(POOL_TIMEOUT);
            resident = Some(Usage::of(&cluster).resident_mib);
        }
        for chart in charts {
            t.delete(SUBSCRIPTION, &chart.name);
            t.gone(SUBSCRIPTION, &chart.name);
        }
        delete_crds(&t);
        helms.push(helm(&apart, &t.chart_repository(), charts));
    }
    println!("  {:<40}{:>8}{:>8}{:>8}", "seconds", "median", "least", "most");
    let ratio = row("Keelson, all at once", ours.into_iter())
        / row("helm install, in turn", helms.into_iter());
    println!("  Keelson takes {ratio:.2} times as long as Helm.");
    resident.inspect(|mib| println!("  With them it rests at {mib:.1} MiB."));
}

/// Each round has a repository of its own, so that no cache has its charts.
fn keelson(cluster: &Arc<Cluster>, charts: &[Chart], times: &mut Vec<Duration>) -> Test {
    let t = Test::on(cluster.clone());
    charts.iter().for_each(|chart| t.push_chart(chart));
    t.chart_source(
        &Vec::from_iter(charts.iter().map(|it| &*it.name)),
        json!({"updateStrategy": null}),
    );
    charts.iter().for_each(|chart| drop(t.wait(PACKAGE_MANIFEST, &chart.name, Object::exists)));
    let input = documents(charts.iter().map(|chart| t.chart_subscription(chart, json!({}))));
    times.push(time(&t, charts, || {
        drop(t.kubectl("create --validate=false --filename -").run_with(&input))
    }));
    charts.iter().for_each(|chart| drop(t.runs_chart(chart)));
    t
}

fn helm(cluster: &Arc<Cluster>, repository: &str, charts: &[Chart]) -> Duration {
    let t = Test::bare(cluster.clone());
    let install = |Chart { name, version, .. }: &Chart| {
        t.helm(&format!("install {name} {repository}/{name} --version {version} --plain-http"))
            .run();
    };
    let time = time(&t, charts, || charts.iter().for_each(install));
    charts.iter().for_each(|chart| drop(t.helm(&format!("uninstall {}", chart.name)).run()));
    delete_crds(&t);
    time
}

fn time(t: &Test, charts: &[Chart], work: impl FnOnce()) -> Duration {
    let deployments = t.record(DEPLOYMENT);
    calm_down();
    let start = Instant::now();
    work();
    let created = |chart: &Chart| deployments.first_with_time(|it| it.name() == chart.name).1;
    charts.iter().map(created).max().unwrap_or(start) - start
}

fn delete_crds(t: &Test) {
    let mut crds = t.list(CRD);
    crds.retain(|crd| crd.name().ends_with(".aws"));
    crds.iter().for_each(|crd| t.delete(CRD, crd.name()));
    crds.iter().for_each(|crd| t.gone(CRD, crd.name()));
}
