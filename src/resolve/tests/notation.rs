//! Writes a file-based catalog from one short line for each bundle.
//!
//! A line is `PACKAGE VERSION`, then any of these, each after a semicolon:
//!
//! - `in CHANNEL…`: by default `stable`. A package's first channel is its default one.
//! - `replaces VERSION`: by default the channel's previous line. `skips VERSION`, `skipRange RANGE`.
//! - `owns KIND[/VERSION]`, `ships KIND`, `kube VERSION`, `property TYPE JSON`.
//! - `needs PACKAGE [RANGE]`, `uses KIND[/VERSION]`, `constraint JSON`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub fn catalog_json(lines: &[impl AsRef<str>]) -> String {
    let mut objects = Vec::new();
    let mut defaults = BTreeMap::new();
    let mut channels: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for line in lines {
        let mut parts = line.as_ref().split("; ").map(|part| part.split_once(' ').unwrap());
        let (package, version) = parts.next().unwrap();
        let parts: Vec<(&str, &str)> = parts.collect();
        let all = |key| parts.iter().filter(move |part| part.0 == key).map(|part| part.1);
        let name = |version: &str| format!("{package}.v{version}");
        for channel in all("in").next().unwrap_or("stable").split(' ') {
            defaults.entry(package).or_insert(channel);
            let entries = channels.entry((package, channel)).or_default();
            let previous = entries.last().map(|entry| entry["name"].clone());
            entries.push(json!({
                "name": name(version),
                "replaces": all("replaces").next().map(|old| name(old).into()).or(previous),
                "skips": Vec::from_iter(all("skips").map(name)),
                "skipRange": all("skipRange").next(),
            }));
        }
        let owned = Vec::from_iter(all("owns").map(owned_crd));
        let metadata =
            json!({"crdDescriptions": {"owned": owned}, "minKubeVersion": all("kube").next()});
        let identity = json!({"packageName": package, "version": version});
        let properties = [("olm.package", identity), ("olm.csv.metadata", metadata)]
            .into_iter()
            .chain(parts.iter().filter_map(|(key, value)| property(key, value)))
            .map(|(kind, value)| json!({"type": kind, "value": value}));
        objects.push(json!({
            "schema": "olm.bundle",
            "package": package,
            "name": name(version),
            "image": format!("registry.example/{package}:{version}"),
            "properties": Vec::from_iter(properties),
        }));
    }
    for (name, channel) in defaults {
        objects.push(json!({"schema": "olm.package", "name": name, "defaultChannel": channel}));
    }
    for ((package, name), entries) in channels {
        objects.push(
            json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries}),
        );
    }
    Vec::from_iter(objects.iter().map(Value::to_string)).join("\n")
}

fn property<'t>(key: &str, value: &'t str) -> Option<(&'t str, Value)> {
    Some(match key {
        "owns" | "ships" => ("olm.gvk", gvk(value)),
        "uses" => ("olm.gvk.required", gvk(value)),
        "needs" => {
            let (name, range) = value.split_once(' ').unwrap_or((value, ">=0.0.0"));
            ("olm.package.required", json!({"packageName": name, "versionRange": range}))
        }
        "constraint" => ("olm.constraint", value.parse().unwrap()),
        "property" => {
            let (kind, value) = value.split_once(' ').unwrap();
            (kind, value.parse().unwrap())
        }
        "in" | "replaces" | "skips" | "skipRange" | "kube" => return None,
        other => panic!("unknown key {other}"),
    })
}

fn gvk(api: &str) -> Value {
    let (kind, version) = api.split_once('/').unwrap_or((api, "v1"));
    json!({"group": "example.com", "kind": kind, "version": version})
}

fn owned_crd(api: &str) -> Value {
    let Value::Object(mut crd) = gvk(api) else { unreachable!() };
    let plural = format!("{}s", crd["kind"].as_str().unwrap().to_lowercase());
    crd.remove("group");
    crd.insert("name".to_owned(), format!("{plural}.example.com").into());
    crd.into()
}
