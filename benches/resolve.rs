//! Times queries on a loaded catalog.
//!
//! ```text
//! KEELSON_TEST_DATA=DIR cargo bench --features internals --bench resolve
//! ```
//!
//! The catalog is `DIR/catalog`, as it is and then ten times over under new package and API names.
//! The single queries are those of `DIR/answers/resolutions.jsonl`.

use std::collections::HashMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use keelson::internals::catalog::{Catalog, Entry, Loader, Requirement};
use keelson::internals::fetch::folder::walk_catalog;
use keelson::internals::property::Gvk;
use keelson::internals::resolve::{Installed, Problem, Request, Source, resolve};
use serde::Deserialize;

const RUNS: usize = 9;
const OPERATORS: usize = 200;

#[derive(Deserialize)]
struct Query {
    subscriptions: Vec<Subscription>,
}

#[derive(Deserialize)]
struct Subscription {
    package: String,
    channel: String,
    installed: Option<String>,
}

fn main() -> Result<()> {
    let data = PathBuf::from(env::var_os("KEELSON_TEST_DATA").context("set KEELSON_TEST_DATA")?);
    let queries = fs::read_to_string(data.join("answers/resolutions.jsonl"))?;
    let queries: Vec<Query> =
        queries.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    println!("Milliseconds; each problem's time is the median of {RUNS} runs");
    println!("{:52}{:>9}{:>9}", "", "median", "slowest");
    for copies in [1, 10] {
        let catalog = load(&data.join("catalog"), copies)?;
        let bundles = catalog.packages.values().map(|package| package.bundles.len());
        println!("{} bundles", bundles.sum::<usize>());
        report("single queries", &single(&catalog, &queries));
        let aws = catalog
            .packages
            .keys()
            .filter(|name| name.starts_with("ack-") && name.ends_with("-controller"));
        let aws = problem(&catalog, aws.map(|name| request(name)).collect());
        ensure!(resolve(&aws)?.steps.len() == aws.requests.len());
        report(&format!("query for all {} AWS controllers", aws.requests.len()), &[aws]);
        report("upgrades, each with all of them installed", &crowded(&catalog));
    }
    Ok(())
}

fn report(name: &str, problems: &[Problem]) {
    let sorted = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times
    };
    let time = |problem| {
        let start = Instant::now();
        drop(black_box(resolve(problem)));
        start.elapsed().as_secs_f64() * 1000.0
    };
    let median = |problem| sorted((0..RUNS).map(|_| time(problem)).collect())[RUNS / 2];
    let times = sorted(problems.iter().map(median).collect());
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    println!("  {:>4} {name:45}{median:9.3}{slowest:9.3}", times.len());
}

fn load(folder: &Path, copies: usize) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for copy in 0..copies {
        let (mut loader, mut lists) = (Loader::default(), HashMap::new());
        walk_catalog(folder, &mut |path, file| loader.read(path, file))?;
        let suffix = if copy == 0 { String::new() } else { format!("-{copy}") };
        for (name, mut package) in loader.finish().0.packages {
            package.bundles.iter_mut().for_each(|entry| rename(entry, &suffix, &mut lists));
            catalog.packages.insert(name + &suffix, package);
        }
    }
    Ok(catalog)
}

/// `lists` keeps equal lists of APIs shared, as the loader does.
fn rename(entry: &mut Entry, suffix: &str, lists: &mut HashMap<Arc<[Gvk]>, Arc<[Gvk]>>) {
    entry.package = format!("{}{suffix}", entry.package).into();
    for apis in [&mut entry.owns, &mut entry.ships] {
        let mut renamed = apis.to_vec();
        renamed.iter_mut().for_each(|api| api.group += suffix);
        *apis = lists.entry(apis.clone()).or_insert_with(|| renamed.into()).clone();
    }
    for requirement in &mut entry.requires {
        match requirement {
            Requirement::Package { name, .. } => *name += suffix,
            Requirement::Api(api) => api.group += suffix,
            Requirement::Label(_) | Requirement::Constraint(_) => {}
        }
    }
}

fn request(package: &str) -> Request {
    Request { package: package.to_owned(), ..Request::default() }
}

fn installed(entry: &Entry) -> Installed<'_> {
    Installed {
        entry,
        namespace: "operators",
        subscription: Some(request(&entry.package)),
        serves: true,
        overlaps: true,
        relies: true,
    }
}

fn problem(catalog: &Catalog, requests: Vec<Request>) -> Problem<'_> {
    Problem {
        namespace: "operators",
        sources: vec![Source { name: "community", namespace: "olm", priority: 0, catalog }],
        requests,
        ..Problem::default()
    }
}

fn single<'a>(catalog: &'a Catalog, queries: &[Query]) -> Vec<Problem<'a>> {
    let problems = queries.iter().filter_map(|query| {
        let [asked] = query.subscriptions.as_slice() else {
            return None;
        };
        let channel = Some(asked.channel.clone());
        let mut problem = problem(catalog, vec![Request { channel, ..request(&asked.package) }]);
        let bundles = catalog.packages.get(&asked.package)?.bundles.iter();
        let running = bundles.filter(|entry| asked.installed.as_deref() == Some(&entry.name));
        problem.installed.extend(running.map(installed));
        Some(problem)
    });
    problems.collect()
}

/// What the controller asks: one Subscription among many, each a version behind its head.
fn crowded(catalog: &Catalog) -> Vec<Problem<'_>> {
    let behind = catalog.packages.values().filter_map(|package| {
        let channel = package.channels.get(&package.default_channel)?;
        let replaced = channel.edges.get(channel.head)?.replaces.as_ref()?;
        package.bundles.iter().find(|entry| entry.name == *replaced)
    });
    let behind: Vec<&Entry> = behind.collect();
    let spread = behind.iter().step_by((behind.len() / OPERATORS).max(1)).take(OPERATORS);
    let running: Vec<Installed> = spread.map(|entry| installed(entry)).collect();
    let among_all = |operator: &Installed| Problem {
        installed: running.clone(),
        ..problem(catalog, vec![request(&operator.entry.package)])
    };
    running.iter().map(among_all).collect()
}
