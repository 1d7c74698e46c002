//! The ConfigMaps, Secrets and variables that a Deployment needs and the bundle does not bring.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::api::{ObjectId, kind};
use crate::json::Json;
use crate::render::Object;
use crate::wording::some_of;

/// The keys of each ConfigMap and Secret that exists.
pub type Available = BTreeMap<ObjectId, BTreeSet<String>>;

#[derive(Debug, PartialEq)]
pub struct Unmet {
    /// Such as `configmap/settings` or `variable/REGION`.
    pub what: String,
    /// The key, where only that is missing.
    pub key: Option<String>,
    pub message: String,
    /// Whether a pod cannot even start without it.
    pub blocks_pod: bool,
}

struct Use<'a> {
    id: ObjectId,
    key: Option<&'a str>,
    optional: bool,
}

/// Init containers come last: of several uses of one source, the first is the one reported.
fn containers(deployment: &Object) -> impl Iterator<Item = &Value> {
    let pod = deployment.body.at("/spec/template/spec");
    pod.items("/containers").iter().chain(pod.items("/initContainers"))
}

/// The use that `holder` makes through its field `config_map` or its field `secret`.
fn use_in<'a>(
    namespace: &str,
    holder: &'a Value,
    config_map: &str,
    secret: &str,
) -> Option<Use<'a>> {
    let (kind, reference) = match holder.get(config_map) {
        Some(reference) => (kind::CONFIG_MAP, reference),
        None => (kind::SECRET, holder.get(secret)?),
    };
    let name = reference.get("name").or(reference.get("secretName"))?.as_str()?;
    Some(Use {
        id: kind.id(namespace, name),
        key: reference["key"].as_str(),
        optional: reference["optional"] == true,
    })
}

fn env_source<'a>(namespace: &str, source: &'a Value) -> Option<Use<'a>> {
    use_in(namespace, source, "configMapRef", "secretRef")
}

fn uses(deployment: &Object) -> Vec<Use<'_>> {
    let namespace = &deployment.id.namespace;
    let mut uses = Vec::new();
    for container in containers(deployment) {
        uses.extend(
            container.items("/envFrom").iter().filter_map(|source| env_source(namespace, source)),
        );
        let values = container.items("/env").iter().map(|variable| &variable["valueFrom"]);
        uses.extend(
            values.filter_map(|from| use_in(namespace, from, "configMapKeyRef", "secretKeyRef")),
        );
    }
    let volumes = deployment.body.items("/spec/template/spec/volumes");
    let projected = volumes.iter().flat_map(|volume| volume.items("/projected/sources"));
    let volumes = volumes.iter().chain(projected);
    uses.extend(volumes.filter_map(|volume| use_in(namespace, volume, "configMap", "secret")));
    uses
}

/// Every ConfigMap and Secret that `deployment` reads.
pub fn sources(deployment: &Object) -> BTreeSet<ObjectId> {
    uses(deployment).into_iter().map(|used| used.id).collect()
}

/// Those of them that are not optional.
pub fn required(deployment: &Object) -> Vec<ObjectId> {
    required_keys(deployment).map(|(id, _)| id).collect()
}

/// Likewise, each with the key that is read, if only one is.
pub fn required_keys(deployment: &Object) -> impl Iterator<Item = (ObjectId, Option<String>)> {
    let required = uses(deployment).into_iter().filter(|used| !used.optional);
    required.map(|used| (used.id, used.key.map(Into::into)))
}

pub fn keys_of(source: &Value) -> BTreeSet<String> {
    let maps = ["data", "binaryData", "stringData"]
        .into_iter()
        .filter_map(|field| source[field].as_object());
    maps.flat_map(|map| map.keys().cloned()).collect()
}

/// Takes from `available` what `old` provides and `new`, which takes its place, does not.
pub fn withdraw(available: &mut Available, old: &Object, new: Option<&Object>) {
    match (new, available.get_mut(&old.id)) {
        (Some(new), Some(keys)) => {
            let (had, has) = (keys_of(&old.body), keys_of(&new.body));
            keys.retain(|key| has.contains(key) || !had.contains(key));
        }
        _ => drop(available.remove(&old.id)),
    }
}

fn source_name(id: &ObjectId) -> String {
    format!("{}/{}", id.kind.to_lowercase(), id.name)
}

fn variable_name(name: &str) -> String {
    format!("variable/{name}")
}

/// All that `deployment` reads, named as in [`Unmet::what`].
pub fn names(deployment: &Object) -> Vec<String> {
    let variables = containers(deployment).flat_map(variables).map(variable_name);
    sources(deployment).iter().map(source_name).chain(variables).collect()
}

/// The variables that `container` refers to.
fn variables(container: &Value) -> impl Iterator<Item = &str> {
    let words = container.items("/command").iter().chain(container.items("/args"));
    let values = container.items("/env").iter().map(|variable| &variable["value"]);
    words.chain(values).filter_map(Value::as_str).flat_map(references)
}

/// The names in `$(NAME)`. Only capitals count, since `$(date)` in a script is meant for the shell.
fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split("$$").flat_map(|piece| piece.split("$(").skip(1)).filter_map(|rest| {
        let (name, _) = rest.split_once(')')?;
        let capitals =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let from_kubelet = name.starts_with("KUBERNETES_") || name.contains("_SERVICE_");
        (capitals && !name.is_empty() && !from_kubelet).then_some(name)
    })
}

/// The variables that the containers refer to and nothing defines.
fn undefined<'a>(deployment: &'a Object, available: &Available) -> BTreeSet<&'a str> {
    let mut undefined = BTreeSet::new();
    for container in containers(deployment) {
        let env = container.items("/env");
        let mut defined: BTreeSet<String> = env.iter().map(|v| v.text("/name").into()).collect();
        for source in container.items("/envFrom") {
            let used = env_source(&deployment.id.namespace, source);
            let keys = used.and_then(|used| available.get(&used.id)).into_iter().flatten();
            defined.extend(keys.map(|key| format!("{}{key}", source.text("/prefix"))));
        }
        undefined.extend(variables(container).filter(|name| !defined.contains(*name)));
    }
    undefined
}

pub fn unmet(deployment: &Object, available: &Available) -> Vec<Unmet> {
    let undefined = undefined(deployment, available);
    let user = format!("{} {}", deployment.id.kind, deployment.id.name);
    let mut unmet: Vec<Unmet> = Vec::new();
    for Use { id, key, .. } in uses(deployment).into_iter().filter(|used| !used.optional) {
        let message = match (available.get(&id), key) {
            (None, None) if !undefined.is_empty() => format!(
                "{user} needs {id}, which does not exist. Create it, or fill it from spec.preset or spec.config.configMaps, with the variables {}.",
                some_of(&undefined, 30)
            ),
            (None, None) => {
                format!("{user} needs {id}, which does not exist. Create it.")
            }
            (keys, Some(key)) if keys.is_none_or(|keys| !keys.contains(key)) => {
                format!("{user} needs the key {key} in {id}. Add it.")
            }
            _ => continue,
        };
        let what = source_name(&id);
        if !unmet.iter().any(|other| other.what == what) {
            let key = key.filter(|_| available.contains_key(&id)).map(Into::into);
            unmet.push(Unmet { what, key, message, blocks_pod: true });
        }
    }
    unmet.extend(undefined.into_iter().map(|name| Unmet {
        what: variable_name(name),
        key: None,
        message: format!(
            "{user} uses $({name}), which nothing defines. Set {name} in \
             spec.config.env or in a ConfigMap that it reads; an empty value will do."
        ),
        blocks_pod: false,
    }));
    unmet
}
