//! The resolver's behaviour, on catalogs written in the notation of [`notation`].

mod answers;
mod channels;
mod constraints;
mod dependencies;
mod neighbours;
mod notation;
mod oracle;
mod ownership;
mod refusals;

use semver::Version;

use super::*;
use crate::content::catalog::{Catalog, Loader};
use crate::content::property::Gvk;
use crate::content::version::Range;

const HERE: &str = "apps";

fn catalog(bundles: &[impl AsRef<str>]) -> Catalog {
    let mut loader = Loader::default();
    let json = notation::catalog_json(bundles);
    loader.read("catalog.json", &mut json.as_bytes()).unwrap();
    let (catalog, _) = loader.finish();
    assert!(catalog.skipped.is_empty(), "{:?}", catalog.skipped);
    catalog
}

fn source<'a>(name: &'a str, catalog: &'a Catalog) -> Source<'a> {
    Source { name, namespace: "olm", priority: 0, catalog }
}

/// `package`, `package/channel` or either with `@range`.
fn request(text: &str) -> Request {
    let (name, range) = text.split_once('@').unzip();
    let (package, channel) = name.unwrap_or(text).split_once('/').unzip();
    Request {
        package: package.or(name).unwrap_or(text).to_owned(),
        channel: channel.map(str::to_owned),
        range: range.map(|range| Range::parse(range).unwrap()),
        ..Request::default()
    }
}

fn problem<'a>(catalog: &'a Catalog, requests: &[&str]) -> Problem<'a> {
    Problem {
        namespace: HERE,
        sources: vec![source("main", catalog)],
        requests: requests.iter().map(|text| request(text)).collect(),
        ..Problem::default()
    }
}

/// The bundle with this label, installed in this namespace without a Subscription.
fn installed<'a>(catalog: &'a Catalog, bundle: &str) -> Installed<'a> {
    let mut entries = catalog.packages.values().flat_map(|package| &package.bundles);
    Installed {
        entry: entries.find(|entry| label(entry) == bundle).unwrap(),
        namespace: HERE,
        subscription: None,
        serves: true,
        overlaps: true,
        relies: true,
    }
}

fn subscribed<'a>(catalog: &'a Catalog, bundle: &str) -> Installed<'a> {
    let installed = installed(catalog, bundle);
    Installed { subscription: Some(request(&installed.entry.package)), ..installed }
}

/// One request, with these bundles installed, each under a plain Subscription.
fn given<'a>(catalog: &'a Catalog, bundles: &[&str], request: &str) -> Problem<'a> {
    Problem {
        installed: bundles.iter().map(|bundle| subscribed(catalog, bundle)).collect(),
        ..problem(catalog, &[request])
    }
}

/// The labels of the steps, in their order.
fn steps(problem: &Problem) -> Vec<String> {
    let resolution = resolve(problem).unwrap_or_else(|refusal| panic!("{refusal}"));
    resolution.steps.iter().map(|step| label(step.entry)).collect()
}

fn path(problem: &Problem) -> Vec<String> {
    let outlook = resolve(problem).unwrap().outlooks.remove(0);
    outlook.path.iter().map(|entry| entry.version.to_string()).collect()
}

fn held(problem: &Problem) -> (HeldReason, String) {
    let held = resolve(problem).unwrap().outlooks.remove(0).held.unwrap();
    (held.reason, held.message)
}

fn refusal(problem: &Problem) -> Vec<String> {
    let text = resolve(problem).unwrap_err().to_string();
    assert!((3..=5).contains(&text.lines().count()), "{text}");
    text.lines().map(str::to_owned).collect()
}

const NOTHING: [&str; 0] = [];
