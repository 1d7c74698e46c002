//! Memory on the heaviest input that is within the limits: a global catalog whose index is nearly as
//! large as allowed, and four namespaces that each install and upgrade a bundle of nearly 700,000
//! values, nearly all of them small mappings.

use crate::meter::{Usage, in_parallel};
use crate::support::*;

const NAMESPACES: usize = 4;
/// Each field is a mapping with one value, and its text counts too.
const CRDS: usize = 30;
const FIELDS: usize = 2400;
const NOTES: usize = 1200;

fn heavy(t: &Test, bundle: Bundle, prefix: &str) -> Bundle {
    let fields = (0..FIELDS).map(|index| (format!("{prefix}{index}"), json!({"type": "string"})));
    let schema = json!({"properties": Value::from_iter(fields)});
    let kind = |index: usize| {
        format!(
            "Kind{}",
            String::from_iter([index / 26, index % 26].map(|it| (b'a' + it as u8) as char))
        )
    };
    (0..CRDS).fold(bundle, |bundle, index| bundle.owns(t.crd(&kind(index)).schema(schema.clone())))
}

fn large_catalog() -> Files {
    let package = |index| {
        let (name, csv) = (format!("package{index}"), format!("package{index}.v1.0.0"));
        let properties = json!([
            {"type": "olm.package", "value": {"packageName": name, "version": "1.0.0"}},
            {"type": "note", "value": "n".repeat(100_000)},
        ]);
        let objects = [
            json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
            json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": [{"name": csv}]}),
            json!({"schema": "olm.bundle", "package": name, "name": csv, "image": "registry.example/b:1", "properties": properties}),
        ];
        (format!("{name}/catalog.json"), objects.map(|it| it.to_string()).join("\n").into_bytes())
    };
    (0..NOTES).map(package).collect()
}

pub fn run() {
    let cluster = Cluster::lean(&[]);
    cluster.start_controller(&[]);
    let report = |after: &str| println!("  {after:<44}{:>7.1} MiB", Usage::of(&cluster).peak_mib);
    println!("\nPeak memory on the heaviest input within the limits");
    let catalog = cluster.namespace("olm").catalog("large");
    catalog.push_unchecked(&large_catalog());
    catalog.create(json!({"updateStrategy": null}));
    catalog.served();
    report("The largest catalog");

    let sites = Vec::from_iter((0..NAMESPACES).map(|_| {
        let t = Test::on(cluster.clone());
        let old = heavy(&t, t.bundle("app", "1.0.0"), "a");
        let new = heavy(&t, old.next("1.1.0"), "b");
        t.offer(&[&old, &new]);
        (t, old, new)
    }));
    in_parallel(&sites, NAMESPACES, |(t, old, _)| {
        t.subscribe(old, json!({"version": "1.0.0"}));
        t.installed(old);
    });
    report("And four of the largest bundles at once");
    in_parallel(&sites, NAMESPACES, |(t, old, new)| {
        t.amend(old, json!({"version": "1.1.0"}));
        t.installed(new);
    });
    report("And their upgrades, which change every field");
}
