//! Reads the manifests that bear on a plan, and checks them as the API server would.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::api::kind::{self, Kind};
use crate::api::{SubscriptionSpec, read_strictly};
use crate::content::bundle::names;
use crate::content::document::{self, printable};
use crate::json::{Json, typed};
use crate::sources::fetch::folder::read_bounded;

const KINDS: [Kind; 6] = [
    kind::SUBSCRIPTION,
    kind::CATALOG_SOURCE,
    kind::OPERATOR_GROUP,
    kind::CONFIG_MAP,
    kind::SECRET,
    kind::NAMESPACE,
];

/// Objects of other kinds are passed over.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let (mut manifests, mut objects) = (Vec::new(), 0);
    for path in paths {
        for file in files(path)? {
            let name = printable(&file.to_string_lossy());
            let bytes = content(&file).with_context(|| format!("cannot read {name}"))?;
            for document in document::documents(&bytes).with_context(|| name.clone())? {
                objects += 1;
                collect(document.value, &mut manifests).map_err(|fault| {
                    anyhow!("{name}: line {}: {}", document.line, printable(&fault))
                })?;
            }
        }
    }
    // A step before this one in a pipeline has probably failed, and the check must not pass.
    ensure!(objects > 0, "there are no objects in what -f names");
    Ok(manifests)
}

/// As for kubectl, a folder stands for the manifests directly in it.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        file.is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    });
    files.sort();
    Ok(files)
}

fn content(file: &Path) -> Result<Vec<u8>> {
    Ok(match file.to_str() {
        Some("-") => read_bounded(std::io::stdin())?,
        _ => read_bounded(std::fs::File::open(file)?)?,
    })
}

fn collect(mut object: Value, manifests: &mut Vec<Value>) -> Result<(), String> {
    let (api_version, name) = (object.text("/apiVersion"), object.text("/kind"));
    if name.ends_with("List") && object.at("/items").is_array() {
        let mut items = std::mem::take(object.list_mut("/items")).into_iter();
        return items.try_for_each(|item| collect(item, manifests));
    }
    if name.is_empty() || (api_version.is_empty() && name != "Kustomization") {
        return Err("this is not a Kubernetes object: it needs an apiVersion and a kind".into());
    }
    // A mistyped Subscription must not be passed over as another kind.
    if !name.chars().all(|c| c.is_ascii_alphanumeric()) || !api_version.is_ascii() {
        return Err(format!("no cluster serves kind {name:?} in {api_version:?}"));
    }
    let group =
        |api_version: &'_ str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
    let known = KINDS
        .iter()
        .find(|known| known.1.eq_ignore_ascii_case(name) && group(known.0) == group(api_version));
    let Some(&known) = known else {
        return Ok(());
    };
    // An OperatorGroup is served in two versions that are alike.
    if name != known.1 || (api_version != known.0 && known != kind::OPERATOR_GROUP) {
        return Err(format!("write apiVersion {} and kind {}", known.0, known.1));
    }
    object.set("/apiVersion", known.0);
    object.unset("/status");
    let metadata: kube::api::ObjectMeta = typed("metadata", object.at("/metadata"))?;
    let name = metadata.name.unwrap_or_default();
    if !names::is_subdomain(&name) {
        let rule = "of lowercase letters, digits, dots and hyphens";
        return Err(format!("metadata.name: this {} needs a name {rule}", known.1));
    }
    if known == kind::SUBSCRIPTION {
        let spec: SubscriptionSpec = read_strictly("spec", object.at("/spec"))?;
        object.set("/spec", serde_json::json!(spec));
    }
    manifests.push(object);
    Ok(())
}

/// Puts the manifests that name no namespace into `namespace`.
pub fn place(manifests: &mut [Value], namespace: &str) {
    for manifest in manifests.iter_mut().filter(|it| it["kind"] != kind::NAMESPACE.1) {
        if manifest.text("/metadata/namespace").is_empty() {
            manifest.set("/metadata/namespace", namespace);
        }
    }
}
