//! Merges a Subscription's config into Deployments, by OLM's rules for each field.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pod::{CONTAINERS, POD, POD_ANNOTATIONS};
use super::{Object, Part, Site, env, kind};
use crate::api::{AccountConfig, Config, Patch, labels};
use crate::digest;
use crate::json::Json;
use crate::wording::some_of;

pub fn apply(config: &Config, deployment: &mut Value) {
    for container in deployment.items_mut(CONTAINERS) {
        put_all(container, "/env", &config.env, put_variable);
        for (position, mount) in config.volume_mounts.iter().enumerate() {
            let is_first =
                config.volume_mounts[..position].iter().all(|it| it["name"] != mount["name"]);
            let put = if is_first { put_named } else { put_last };
            put(container.list_mut("/volumeMounts"), mount);
        }
        put_all(container, "/envFrom", &config.env_from, put_new);
        if let Some(resources) = &config.resources {
            container.set("/resources", resources.clone());
        }
    }
    for (key, value) in &config.annotations {
        for path in ["/metadata/annotations", POD_ANNOTATIONS] {
            deployment.map_mut(path).entry(key).or_insert_with(|| json!(value));
        }
    }
    let Some(pod) = deployment.pointer_mut(POD) else { return };
    put_all(pod, "/volumes", &config.volumes, put_named);
    put_all(pod, "/tolerations", &config.tolerations, put_new);
    put_all(pod, "/imagePullSecrets", &config.image_pull_secrets, put_new);
    if let Some(selector) = &config.node_selector {
        pod.set("/nodeSelector", json!(selector));
    }
    if let Some(Value::Object(members)) = &config.affinity {
        let affinity = pod.map_mut("/affinity");
        affinity.extend(members.clone());
        affinity.retain(|_, member| *member != json!({}));
        if members.is_empty() || affinity.is_empty() {
            pod.unset("/affinity");
        }
    }
}

fn put_all(target: &mut Value, list: &str, items: &[Value], put: fn(&mut Vec<Value>, &Value)) {
    items.iter().for_each(|item| put(target.list_mut(list), item));
}

pub fn put_named(list: &mut Vec<Value>, item: &Value) {
    match list.iter_mut().rfind(|existing| existing["name"] == item["name"]) {
        Some(existing) => *existing = item.clone(),
        None => list.push(item.clone()),
    }
}

/// One that refers to its own name builds on the value that it had.
fn put_variable(list: &mut Vec<Value>, variable: &Value) {
    let put = if env::refers_to(variable, variable.text("/name")) { put_last } else { put_named };
    put(list, variable);
}

fn put_last(list: &mut Vec<Value>, item: &Value) {
    list.push(item.clone());
}

fn put_new(list: &mut Vec<Value>, item: &Value) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}

/// Makes `patches`, and returns a warning for each that matched nothing.
pub fn patch(patches: &[Patch], deployments: &mut [Object]) -> Vec<String> {
    let mut warnings = Vec::new();
    for patch in patches {
        let mut matched = false;
        for deployment in &mut *deployments {
            if patch.deployment.as_ref().is_some_and(|name| *name != deployment.id.name) {
                continue;
            }
            let Some(target) = patch_target(patch, &mut deployment.body) else { continue };
            matched = true;
            if let Some(fields) = &patch.merge {
                merge(target, fields);
            }
            patch.append_args.iter().for_each(|arg| target.list_mut("/args").push(json!(arg)));
        }
        if !matched {
            let named = [("container", &patch.container), ("Deployment", &patch.deployment)];
            let named =
                named.iter().filter_map(|(what, name)| Some(format!("{what} {}", name.as_ref()?)));
            let target = named.collect::<Vec<_>>().join(" of ");
            warnings
                .push(format!("The patch for {target} in spec.config.patches matches nothing."));
        }
    }
    warnings
}

fn patch_target<'a>(patch: &Patch, deployment: &'a mut Value) -> Option<&'a mut Value> {
    let Some(name) = &patch.container else { return deployment.get_mut("spec") };
    let pod = deployment.pointer_mut(POD)?.as_object_mut()?;
    let lists =
        pod.iter_mut().filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    lists.flat_map(|(_, list)| list.items_mut("")).find(|container| container.text("/name") == name)
}

fn merge(target: &mut Value, fields: &Value) {
    let named = |items: &[Value]| !items.is_empty() && items.iter().all(|i| i["name"].is_string());
    match (target, fields) {
        (Value::Object(target), Value::Object(fields)) => {
            for (key, field) in fields {
                match field {
                    Value::Null => drop(target.remove(key)),
                    field => merge(target.entry(key).or_insert(Value::Null), field),
                }
            }
        }
        (Value::Array(target), Value::Array(items)) if named(items) => {
            for item in items {
                match target.iter_mut().find(|existing| existing["name"] == item["name"]) {
                    Some(existing) => merge(existing, item),
                    None => target.push(item.clone()),
                }
            }
        }
        (target, fields) => *target = fields.clone(),
    }
}

fn required_maps(deployments: &[Object]) -> Vec<&str> {
    let containers = deployments.iter().flat_map(|deployment| deployment.body.items(CONTAINERS));
    let sources = containers.flat_map(|container| container.items("/envFrom"));
    let required = sources.map(|source| &source["configMapRef"]).filter(|r| r["optional"] != true);
    required.filter_map(|reference| reference["name"].as_str()).collect()
}

/// A warning if the config has data for the ConfigMaps that `deployments` require, and they have none.
pub fn unused_data(config: &Config, deployments: &[Object]) -> Option<String> {
    let has_data = config.config_maps.iter().any(|map| map.name.is_none());
    (has_data && required_maps(deployments).is_empty()).then(|| {
        "configMaps, in spec.config or the preset, fills nothing: no container requires a ConfigMap \
         through envFrom."
            .into()
    })
}

pub fn annotate_accounts(config: &Config, objects: &mut [Object]) {
    for account in objects.iter_mut().filter(|object| object.part == Part::Account) {
        let name = account.id.name.clone();
        let own = config.service_accounts.iter().filter(|it| it.name == name);
        let own = own.flat_map(|it| &it.annotations);
        for (key, value) in config.service_account_annotations.iter().chain(own) {
            account.annotate(key, value);
        }
    }
}

/// A warning for each account that the config names, and that is not among `objects`.
pub fn unknown_accounts(config: &Config, objects: &[Object]) -> Vec<String> {
    let accounts = objects.iter().filter(|object| object.part == Part::Account);
    let names = Vec::from_iter(accounts.map(|account| account.id.name.clone()));
    let unknown = config.service_accounts.iter().filter(|it| !names.contains(&it.name));
    let warning = |it: &AccountConfig| {
        format!(
            "serviceAccounts, in spec.config or the preset, names {:.100}. The operator's accounts are: {}.",
            it.name,
            some_of(&names, 10)
        )
    };
    unknown.map(warning).collect()
}

/// Warnings for what a bundle's `deployments` have no use for.
pub fn idle_parts(config: &Config, deployments: &[Object]) -> impl Iterator<Item = String> + use<> {
    let values =
        "The values in spec.config or the preset fill nothing: this is a bundle, not a chart.";
    config.has_values().then(|| values.into()).into_iter().chain(unused_data(config, deployments))
}

/// The ConfigMaps of the config. Pods read them and their account's annotations only when they
/// start, so `deployments` are marked with a hash of both.
pub fn config_maps(site: Site, deployments: &mut [Object]) -> Vec<Object> {
    let required = required_maps(deployments);
    let mut maps: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
    for map in &site.config.config_maps {
        for name in map.name.as_deref().map_or_else(|| required.clone(), |name| vec![name]) {
            maps.entry(name.into()).or_default().extend(map.data.clone());
        }
    }
    let annotations = &site.config.service_account_annotations;
    let accounts = &site.config.service_accounts;
    if !maps.is_empty() || !annotations.is_empty() || !accounts.is_empty() {
        let named = accounts.iter().map(|it| json!(it));
        let all = Value::from_iter([json!(maps), json!(annotations)].into_iter().chain(named));
        let hash = digest::short(all.to_string());
        for deployment in deployments {
            let annotations = deployment.body.map_mut(POD_ANNOTATIONS);
            annotations.insert(labels::CONFIG_HASH.into(), json!(hash));
        }
    }
    let object = |(name, data): (String, _)| {
        let id = kind::CONFIG_MAP.id(&site.scope.namespace, &name);
        Object::new(id, Part::Config, json!({"data": data}))
    };
    maps.into_iter().map(object).collect()
}
