//! The operator's Deployments, freed from the namespace that they were written for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pool::{Item, Pool, entries};
use crate::api::kind;
use crate::content::bundle::{self, kinds, names};
use crate::content::document::{Fault, Location, Severity};
use crate::json::Json;

const CONTAINERS: [&str; 2] =
    ["/spec/template/spec/containers", "/spec/template/spec/initContainers"];
const OWN_NAMESPACE: &str = "OPERATOR_POD_NAMESPACE";
/// By custom, how an operator is told which namespaces to watch.
const WATCHED: &str = "WATCH_NAMESPACE";

/// The namespace that the Deployments name, if they do.
pub fn home(deployments: &[Item]) -> Result<String, Fault> {
    if deployments.is_empty() {
        let message = "there is no Deployment (apps/v1); a bundle needs one to run the operator";
        return Err(Location::default().fatal(message));
    }
    let mut named = deployments.iter().filter(|it| !it.namespace().is_empty());
    let home = named.next().map_or("", Item::namespace);
    match named.find(|other| other.namespace() != home) {
        None => Ok(home.to_owned()),
        Some(other) => Err(other.place.fatal(format!(
            "{other} is in namespace {}, and another is in {home}; a bundle has only one",
            other.namespace()
        ))),
    }
}

fn from_pod(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

/// Tells whether the operator will learn its OperatorGroup's targets.
pub fn make_portable(
    pool: &mut Pool,
    deployments: &mut [Item],
    home: &str,
    placeholder: Option<&str>,
) -> bool {
    let mut is_told = false;
    for list in CONTAINERS {
        for container in deployments.iter_mut().flat_map(|it| it.value.items_mut(list)) {
            let variables = container.items_mut("/env").iter_mut();
            for variable in variables.filter(|it| it["name"] == WATCHED) {
                *variable = from_pod(WATCHED, "metadata.annotations['olm.targetNamespaces']");
                is_told = true;
            }
            if let Some(placeholder) = placeholder {
                ask_for_namespace(container, placeholder);
            }
        }
    }
    let name = placeholder.unwrap_or(home);
    let shipped = pool.items.iter().filter(|it| kinds::lookup(it.group(), it.kind()).is_some());
    let what = match placeholder {
        Some(_) => "holds the release's namespace, which a bundle cannot fill in".into(),
        None => format!("names the namespace {name}, so it may work only there"),
    };
    let bound = deployments.iter().chain(shipped);
    let bound = bound.filter(|item| mentions(item, name, placeholder.is_some()));
    pool.faults.extend(bound.map(|item| item.place.warning(format!("{item} {what}"))));
    is_told
}

/// The kubelet expands variables in commands, arguments and later variables.
fn ask_for_namespace(container: &mut Value, placeholder: &str) {
    let mut is_used = false;
    for list in ["/command", "/args", "/env"] {
        for word in container.items_mut(list) {
            let word = if word.is_string() { Some(word) } else { word.get_mut("value") };
            if let Some(Value::String(text)) = word
                && text.contains(placeholder)
            {
                *text = text.replace(placeholder, &format!("$({OWN_NAMESPACE})"));
                is_used = true;
            }
        }
    }
    if is_used {
        let variable = from_pod(OWN_NAMESPACE, "metadata.namespace");
        container.list_mut("/env").insert(0, variable);
    }
}

/// A real namespace's name is often the operator's too, so only its use as a namespace counts.
fn mentions(item: &Item, namespace: &str, is_unique: bool) -> bool {
    if namespace.is_empty() {
        return false;
    }
    let mut content = item.value.clone();
    content.unset("/metadata/namespace");
    let text = content.to_string();
    let uses = [
        format!(".{namespace}.svc"),
        format!("namespace={namespace}\""),
        format!("namespace: {namespace}\\n"),
        format!("NAMESPACE\",\"value\":\"{namespace}\""),
    ];
    match is_unique {
        true => text.contains(namespace),
        false => !item.is(kind::CRD) && uses.iter().any(|it| text.contains(it)),
    }
}

/// The CSV's `relatedImages`.
pub fn images(deployments: &[Item]) -> Vec<Value> {
    let mut images = BTreeMap::new();
    let lists = deployments.iter().flat_map(|it| CONTAINERS.map(|list| it.value.items(list)));
    for container in lists.flatten() {
        let own = (container.text("/image"), container.text("/name"));
        let mentioned = bundle::mentions(container).into_iter().filter(|it| it.is_clear);
        let named = [own].into_iter().chain(bundle::operands(container));
        for (image, name) in named.chain(mentioned.map(|it| (it.image, "operand"))) {
            images.entry(image).or_insert(name.to_lowercase());
        }
    }
    images.retain(|image, _| names::is_image(image));
    let mut taken = BTreeSet::new();
    let describe = |(image, name): (&str, String)| {
        let is_first = taken.insert(name.clone());
        let name = if is_first { name } else { crate::render::names::hashed(&name, image) };
        json!({"name": name, "image": image})
    };
    images.into_iter().map(describe).collect()
}

pub fn in_csv(pool: &mut Pool, deployments: Vec<Item>) -> Vec<Value> {
    let describe = |item: Item| {
        let annotations = entries(item.value.at("/metadata/annotations"));
        let keys = Vec::from_iter(annotations.map(|(key, _)| key.as_str())).join(", ");
        if !keys.is_empty() {
            let what = format!("loses its annotations, for which a CSV has no place: {keys}");
            pool.say(&item, Severity::Invalid, &what);
        }
        let mut entry = json!({"name": item.name(), "spec": item.value["spec"]});
        if let Some(labels) = item.value.pointer("/metadata/labels") {
            entry.set("/label", labels.clone());
        }
        entry
    };
    deployments.into_iter().map(describe).collect()
}
