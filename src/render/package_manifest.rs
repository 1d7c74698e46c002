//! A catalog's package as a PackageManifest, small enough that hundreds are no burden.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Object, Part, kind, names};
use crate::api::{CatalogSource, PackageManifestStatus, labels};
use crate::content::catalog::{Catalog, Entry, Listing, Package, Requirement};
use crate::json::{Json, compact};
use crate::resolve::upgrades::Upgrades;
use crate::resolve::{Budget, Problem, Request, Source, resolve_within};

pub const MAX_ENTRIES: usize = 50;
const MAX_REQUIREMENTS: usize = 200;
const MAX_ICON_BYTES: usize = 64 * 1024;
const MAX_TEXT_BYTES: usize = 16 * 1024;
/// Only so many channels describe their head in full. The default channel always does.
const MAX_DESCRIBED: usize = 3;

fn deprecation(message: Option<&str>) -> Option<Value> {
    message.map(|message| json!({"message": message}))
}

pub fn render(
    source: &CatalogSource,
    name: &str,
    (package_name, package): (&str, &Package),
    offers: &Catalog,
    listing: &Listing,
) -> Object {
    let (catalog, namespace) = (source.name_any(), source.namespace().unwrap_or_default());
    let metadata_of = |head: &Entry| listing.heads.get(&*head.name).unwrap_or(&Value::Null);
    let default_head =
        package.channels.get(&package.default_channel).and_then(|it| package.head_of(it));
    let metadata = default_head.map_or(&Value::Null, metadata_of);
    let channels = package.channels.iter().filter_map(|(name, channel)| {
        let head = package.head_of(channel)?;
        let in_full = package.channels.len() <= MAX_DESCRIBED || *name == package.default_channel;
        let mut description = describe(metadata_of(head), listing, in_full);
        description.set("/version", head.version.to_string());
        let mut members: Vec<_> = package.members(channel).collect();
        members.sort_by(|a, b| b.version.cmp(&a.version));
        let count = members.len();
        members.truncate(MAX_ENTRIES);
        let (packages, apis) = requirements(head);
        Some(json!({
            "name": name,
            "bundleImage": Some(&head.image).filter(|image| !image.is_empty()),
            "currentCSV": head.name,
            "currentCSVDesc": description,
            "deprecation": deprecation(channel.deprecation.as_deref()),
            "requiredPackages": packages,
            "requiredAPIs": apis,
            "fallback": fallback(offers, package_name, name, head),
            "versions": count,
            "entries": entries(&members, &Upgrades::new(package, name, channel)),
        }))
    });
    let status = PackageManifestStatus {
        package_name: package_name.into(),
        catalog_source: catalog.clone(),
        catalog_source_namespace: namespace.clone(),
        catalog_source_display_name: source.spec.display_name.as_ref().unwrap_or(&catalog).clone(),
        catalog_source_publisher: source.spec.publisher.clone().unwrap_or_default(),
        provider: metadata.get("provider").filter(|provider| provider.is_object()).cloned(),
        default_channel: package.default_channel.clone(),
        deprecation: deprecation(package.deprecation.as_deref()),
        channels: channels.collect(),
    };
    let mut object =
        Object::new(kind::PACKAGE_MANIFEST.id(&namespace, name), Part::Copy, json!({"spec": {}}));
    object.body.set("/status", compact(json!(status)));
    let inherited = metadata["labels"].as_object().into_iter().flatten();
    let inherited = inherited
        .filter(|(key, _)| key.starts_with("operatorframework.io/"))
        .map(|(key, value)| (key.as_str(), value.text("")));
    let own = source.labels().iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let own = own.filter(|(key, _)| !is_tracking_label(key));
    let fixed = [
        ("provider", metadata.text("/provider/name")),
        ("provider-url", metadata.text("/provider/url")),
        ("catalog", &catalog),
        ("catalog-namespace", &namespace),
        (labels::MANAGED, "true"),
    ];
    for (key, value) in inherited.chain(own).chain(fixed) {
        let value = if key == "catalog" { names::label_value(value) } else { as_label(value) };
        object.label(key, &value);
    }
    object
}

/// What a new install gets if this catalog alone cannot meet the requirements of `head`.
fn fallback(catalog: &Catalog, package: &str, channel: &str, head: &Entry) -> Option<Value> {
    head.requires.first()?;
    let request =
        Request { package: package.into(), channel: Some(channel.into()), ..Request::default() };
    let sources = vec![Source { name: "", namespace: "", priority: 0, catalog }];
    let problem = Problem { sources, requests: vec![request], ..Problem::default() };
    let steps = resolve_within(&problem, &Budget::of_bystander()).map(|it| it.steps);
    let chosen =
        steps.ok().and_then(|all| all.into_iter().find(|it| *it.entry.package == *package));
    match chosen {
        Some(step) if step.entry.name == head.name => None,
        Some(step) => Some(json!(step.entry.version)),
        None => Some(json!("none")),
    }
}

/// The packages and the APIs that `entry` requires.
fn requirements(entry: &Entry) -> (Vec<Value>, Vec<Value>) {
    let (mut packages, mut apis) = (Vec::new(), Vec::new());
    for requirement in entry.requires.iter().take(MAX_REQUIREMENTS) {
        match requirement {
            Requirement::Package { name, range } => {
                packages.push(json!({"name": name, "range": range}))
            }
            Requirement::Api(api) => apis.push(json!(api)),
            Requirement::Label(_) | Requirement::Constraint(_) => {}
        }
    }
    (packages, apis)
}

/// `members`, each with those among them that can be upgraded straight to it.
fn entries(members: &[&Entry], upgrades: &Upgrades) -> Vec<Value> {
    let hops = upgrades.hops().unwrap_or_default();
    let ranks = Vec::from_iter(members.iter().map(|member| upgrades.rank(&member.name)));
    let leads = |from: Option<usize>, to: Option<usize>| {
        let next = from.and_then(|from| hops.get(from));
        next.is_some_and(|next| next.iter().any(|(rank, _)| Some(*rank) == to))
    };
    let describe = |(entry, to): (&&Entry, &Option<usize>)| {
        let older = members.iter().zip(&ranks).filter(|(_, from)| leads(**from, *to));
        json!({
            "name": entry.name,
            "version": entry.version,
            "bundleImage": Some(&entry.image).filter(|image| !image.is_empty()),
            "deprecation": deprecation(entry.deprecation.as_deref()),
            "upgradesFrom": Vec::from_iter(older.map(|(older, _)| &older.name)),
        })
    };
    members.iter().zip(&ranks).map(describe).collect()
}

/// A GitOps tool would take an object with its label for one of its own, and prune it.
fn is_tracking_label(key: &str) -> bool {
    let prefixes = ["app.kubernetes.io/", "argocd.argoproj.io/", "applyset.kubernetes.io/"];
    prefixes.iter().any(|prefix| key.starts_with(prefix)) || key.contains("toolkit.fluxcd.io/")
}

/// The aggregated API let any text be a label's value. A custom resource cannot.
fn as_label(text: &str) -> String {
    let legal =
        text.chars().map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' });
    legal.take(63).collect::<String>().trim_matches(|c: char| !c.is_ascii_alphanumeric()).into()
}

fn describe(metadata: &Value, listing: &Listing, in_full: bool) -> Value {
    let mut description = json!({"description": metadata.at("/annotations/description")});
    let mut take = |to: &str, from: &str| {
        if metadata[from].to_string().len() <= MAX_TEXT_BYTES {
            description.set(&format!("/{to}"), metadata[from].clone());
        }
    };
    for field in ["displayName", "provider", "installModes", "minKubeVersion", "maturity"] {
        take(field, field);
    }
    if !in_full {
        description.set("/brief", true);
        return description;
    }
    for field in ["keywords", "links", "maintainers", "nativeAPIs"] {
        take(field, field);
    }
    let text = metadata.text("/description");
    let (start, rest) = text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES));
    let note = if rest.is_empty() { "" } else { "…\n\n(The rest is too long to be listed.)" };
    description.set("/longDescription", (!text.is_empty()).then(|| format!("{start}{note}")));
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let short = annotations.filter(|(_, value)| value.text("").len() <= MAX_TEXT_BYTES).take(50);
    let short = short.map(|(key, value)| (key, value.clone()));
    description.set("/annotations", Value::from_iter(short));
    let kept = ["name", "group", "version", "kind", "displayName"];
    let brief = |api: &Value| Value::from_iter(kept.map(|key| (key, api[key].clone())));
    for (to, from) in [
        ("customresourcedefinitions", "crdDescriptions"),
        ("apiservicedefinitions", "apiServiceDefinitions"),
    ] {
        for role in ["owned", "required"] {
            let apis = metadata[from][role].items("").iter().take(200).map(brief);
            description.set(&format!("/{to}/{role}"), Value::from_iter(apis));
        }
    }
    if let Some(icon) = listing.icon.as_ref().filter(|it| it.base64data.len() <= MAX_ICON_BYTES) {
        let icon = json!({"base64data": icon.base64data, "mediatype": icon.mediatype});
        description.set("/icon", json!([icon]));
    }
    description
}
