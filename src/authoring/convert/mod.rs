//! Turns the manifests that install an operator into a bundle.
//!
//! Each step takes from the [`Pool`] what it can express in the CSV. What remains is shipped if a
//! bundle may hold it, and is otherwise named as left out: nothing is dropped in silence.

mod certificates;
mod crds;
mod permissions;
mod pool;
mod webhooks;
mod workloads;

use std::collections::BTreeMap;

use semver::Version;
use serde_json::{Value, json};

use self::pool::Item;
pub use self::pool::Pool;
use crate::api::kind;
use crate::content::bundle::{self, Files, kinds};
use crate::content::document::{self, Fault, Location};
use crate::json::{Json, compact};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum InstallMode {
    OwnNamespace,
    SingleNamespace,
    MultiNamespace,
    AllNamespaces,
}

/// What manifests do not say.
pub struct Details {
    pub package: String,
    pub version: Version,
    pub description: String,
    /// Of several, the first is the default.
    pub channels: Vec<String>,
    pub replaces: Option<String>,
    pub min_kube_version: Option<Version>,
    /// With none, they are derived.
    pub install_modes: Vec<InstallMode>,
    /// The namespace that a chart was rendered for, which is known to mean nothing else.
    pub placeholder: Option<&'static str>,
}

/// The bundle's files. What could not be carried over is among the pool's faults.
pub fn bundle(pool: &mut Pool, details: &Details) -> Result<Files, Fault> {
    let mut deployments = pool.take(|item| item.is(kind::DEPLOYMENT));
    let home = workloads::home(&deployments)?;
    let hooks = webhooks::derive(pool, &mut deployments);
    certificates::name_missing(pool, &deployments);
    let [local, global] = permissions::derive(pool, &deployments, &home);
    let is_told_targets =
        workloads::make_portable(pool, &mut deployments, &home, details.placeholder);

    let converts = hooks.iter().any(|hook| hook["type"] == webhooks::CONVERSION);
    let modes: &[InstallMode] = match () {
        () if !details.install_modes.is_empty() => &details.install_modes,
        () if is_told_targets && !converts => {
            &[InstallMode::OwnNamespace, InstallMode::SingleNamespace, InstallMode::AllNamespaces]
        }
        // Its roles would otherwise be granted in every namespace.
        () if global.is_empty() && !local.is_empty() && !converts => &[InstallMode::OwnNamespace],
        () => &[InstallMode::AllNamespaces],
    };
    let owned = crds::owned(pool, &details.package);
    let examples = take_examples(pool, &owned);
    let mut csv = compact(json!({
        "apiVersion": kind::CSV.0,
        "kind": kind::CSV.1,
        "metadata": {"name": csv_name(&details.package, &details.version)},
        "spec": {
            "displayName": details.package,
            "description": Some(&details.description).filter(|text| !text.is_empty()),
            "version": details.version,
            "replaces": details.replaces,
            "minKubeVersion": details.min_kube_version,
            "installModes": install_modes(modes),
            "customresourcedefinitions": {"owned": owned},
            "webhookdefinitions": hooks,
            "install": {
                "strategy": "deployment",
                "spec": {"permissions": local, "clusterPermissions": global},
            },
            "relatedImages": workloads::images(&deployments),
        },
    }));
    csv.set("/spec/install/spec/deployments", workloads::in_csv(pool, deployments));
    if !examples.is_empty() {
        csv.set("/metadata/annotations/alm-examples", format!("{:#}", json!(examples)));
    }

    let mut files = Files::new();
    for object in [csv].into_iter().chain(shipped(pool, &home)) {
        files.insert(file_name(&object, &files), yaml(&object)?);
    }
    let annotations = json!({"annotations": annotations(details)});
    files.insert(bundle::ANNOTATIONS_FILE.into(), yaml(&annotations)?);
    Ok(files)
}

fn yaml(value: &Value) -> Result<Vec<u8>, Fault> {
    let text = document::to_yaml(value);
    text.map(String::into_bytes).map_err(|error| Location::default().fatal(error.to_string()))
}

/// Naming one channel, such as beta, does not ask for every subscriber to be moved there.
fn annotations(details: &Details) -> BTreeMap<String, String> {
    let channels: Vec<&str> = details.channels.iter().map(String::as_str).collect();
    let default = channels.first().filter(|_| channels.len() > 1).copied().unwrap_or_default();
    let mut annotations = bundle::annotations_for(&details.package, &channels, default);
    annotations.retain(|_, value| !value.is_empty());
    annotations
}

/// An object's name has no capitals and no plus.
pub fn csv_name(package: &str, version: &Version) -> String {
    format!("{package}.v{version}").replace('+', "-").to_lowercase()
}

fn install_modes(supported: &[InstallMode]) -> Vec<Value> {
    use clap::ValueEnum;
    let describe = |mode: &InstallMode| {
        let name = mode.to_possible_value()?;
        Some(json!({"type": name.get_name(), "supported": supported.contains(mode)}))
    };
    InstallMode::value_variants().iter().filter_map(describe).collect()
}

/// The operator's own resources cannot be installed with it, but they show how it is used.
fn take_examples(pool: &mut Pool, owned: &[Value]) -> Vec<Value> {
    let examples = pool.take(|item| {
        owned.iter().any(|crd| {
            let (_, group) = crd.text("/name").split_once('.').unwrap_or_default();
            item.group() == group && item.value["kind"] == crd["kind"]
        })
    });
    let keep = |mut example: Item| {
        pool.leave_out(&example, "users create the operator's resources; it is kept as an example");
        example.value.unset("/metadata/namespace");
        example.value
    };
    examples.into_iter().map(keep).collect()
}

fn shipped(pool: &mut Pool, home: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for mut item in pool.take(|_| true) {
        let why = match (kinds::lookup(item.group(), item.kind()), item.kind()) {
            // The admin chooses the namespace.
            (None, "Namespace") if item.name() == home || home.is_empty() => continue,
            (None, _) => "a bundle cannot hold this kind; let the operator create it",
            (Some(_), kinds::CSV) => "a new one is derived",
            (Some(_), kinds::CRD) if item.value["apiVersion"] != kind::CRD.0 => {
                "Kubernetes serves only apiextensions.k8s.io/v1; convert it"
            }
            (Some(known), _) if known.namespaced && !item.is_at(home) => {
                "it is in another namespace, and a bundle has only one"
            }
            (Some(_), _) => {
                if item.is(kind::SECRET) {
                    pool.warn(
                        &item,
                        "is shipped as it is, so whoever can pull the bundle can read it",
                    );
                }
                item.value.unset("/metadata/namespace");
                objects.push(item.value);
                continue;
            }
        };
        pool.leave_out(&item, why);
    }
    objects
}

/// One that is free, whatever the object's name holds and however the file system treats case.
fn file_name(object: &Value, taken: &Files) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '-' };
    let plain = |text: &str| String::from_iter(text.to_lowercase().chars().map(safe).take(120));
    let (name, kind) = (plain(object.text("/metadata/name")), plain(object.text("/kind")));
    let name = name.trim_start_matches('.');
    let suffixes = [String::new()].into_iter().chain((2..).map(|n: u64| format!("-{n}")));
    let mut names = suffixes.map(|suffix| format!("manifests/{name}{suffix}.{kind}.yaml"));
    names.find(|it| !taken.contains_key(it)).unwrap_or_default()
}
