//! The controller's speed and size against a real API server, as ratios from one run.
//!
//! Every measurement gets a new control plane, so that none pays for what another left behind.

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod charts;
mod footprint;
mod growth;
mod limits;
mod meter;
mod migration;
mod pods;
mod race;
mod scale;
mod tenants;
mod workload;

use self::workload::Workload;

/// The part `pods` is apart, since it runs inside its cluster.
const PARTS: [&str; 10] = [
    "one",
    "twenty",
    "charts",
    "footprint",
    "growth",
    "scale",
    "hanging",
    "catalogs",
    "limits",
    "migration",
];

fn main() {
    if std::env::var_os("KEELSON_CLUSTER").is_none() {
        return eprintln!("Skipped: this needs the programs that scripts/bench provides.");
    }
    let setting = |name| std::env::var(name).ok();
    let rounds = setting("KEELSON_BENCH_ROUNDS").and_then(|it| it.parse().ok());
    let parts = setting("KEELSON_BENCH_PARTS").unwrap_or(PARTS.join(","));
    let workload = Workload::available();
    if std::env::args().any(|argument| argument == "--on-pods") {
        return pods::run(workload);
    }
    println!("{workload}");
    for part in parts.split(',') {
        match part {
            "one" => race::one(workload, rounds.unwrap_or(5)),
            "twenty" => race::twenty(workload, rounds.unwrap_or(3)),
            "charts" if matches!(workload, Workload::Aws) => charts::run(rounds),
            "charts" => println!("\nSkipped charts: they need KEELSON_TEST_DATA."),
            "footprint" => footprint::run(workload),
            "growth" => growth::run(),
            "scale" => scale::run(),
            "hanging" => tenants::beside_hanging_installs(),
            "catalogs" => tenants::with_one_catalog(workload),
            "limits" => limits::run(),
            "migration" => migration::run(),
            "pods" => {}
            _ => panic!("KEELSON_BENCH_PARTS: {part:?} is none of {PARTS:?}"),
        }
    }
}
