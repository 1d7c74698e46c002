//! The operator's Deployments.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::object::is_bookkeeping;
use super::pod::{self, CONDITION_VARIABLE, CONTAINERS, POD_ANNOTATIONS};
use super::serving::{self, Certificates};
use super::{Object, Part, Site, config, env, kind};
use crate::api::{Csv, NamedDeployment, labels};
use crate::digest;
use crate::json::Json;

pub fn all(csv: &Csv, site: Site, certs: &Certificates, warnings: &mut Vec<String>) -> Vec<Object> {
    let declared = csv.spec.install.spec.deployments.iter();
    let mut deployments: Vec<_> = declared.map(|named| one(csv, named, site, certs)).collect();
    warnings.extend(config::patch(&site.config.patches, &mut deployments));
    deployments.iter_mut().for_each(|deployment| finish(deployment, site));
    deployments
}

/// The last touches to any object, which matter only if it has pods.
pub fn finish(workload: &mut Object, site: Site) {
    let Some(pod) = pod::path_in(&workload.id) else { return };
    for list in ["containers", "initContainers"] {
        for container in workload.body.items_mut(&format!("{pod}/{list}")) {
            drop_repeats(container);
            use_mirrors(container, site);
        }
    }
    if workload.part == Part::Deployment {
        let hash = digest::short(workload.body.at("/spec").to_string());
        workload.label(labels::DEPLOYMENT_HASH, &hash);
    }
}

fn one(csv: &Csv, named: &NamedDeployment, site: Site, certs: &Certificates) -> Object {
    let id = kind::DEPLOYMENT.id(&site.scope.namespace, &named.name);
    let body = json!({"metadata": {"labels": named.label}, "spec": named.spec});
    let mut deployment = Object::new(id, Part::Deployment, body);
    let body = &mut deployment.body;
    body.set("/spec/revisionHistoryLimit", 1);
    body.unset("/spec/template/metadata/creationTimestamp");
    // Operators read their targets from these through the downward API.
    let inherited = csv.annotations().iter().filter(|(key, _)| !is_bookkeeping(key));
    let annotations = body.map_mut(POD_ANNOTATIONS);
    annotations.extend(inherited.map(|(key, value)| (key.clone(), json!(value))));
    annotations.extend(site.scope.annotations().map(|(key, value)| (key.into(), json!(value))));
    config::apply(site.config, body);
    let condition = json!({"name": CONDITION_VARIABLE, "value": csv.name_any()});
    for container in body.items_mut(CONTAINERS) {
        config::put_named(container.list_mut("/env"), &condition);
    }
    // Also before one is issued, since init containers may rely on the volumes.
    if serving::servers(csv).contains(named.name.as_str()) {
        let certificate = certs.get(&named.name).cloned().unwrap_or_default();
        serving::mount(body, &named.name, &certificate);
    }
    deployment
}

/// Server-side apply refuses a list with a repeated key. The last one is the one that counts.
fn drop_repeats(container: &mut Value) {
    if let Some(Value::Array(variables)) = container.get_mut("env") {
        env::flatten(variables);
    }
    let lists: [(&str, &[&str]); 2] =
        [("volumeMounts", &["mountPath"]), ("ports", &["containerPort", "protocol"])];
    for (list, keys) in lists {
        if let Some(Value::Array(items)) = container.get_mut(list) {
            let key = |item: &Value| -> Vec<String> {
                keys.iter().map(|key| item.get(key).unwrap_or(&json!("TCP")).to_string()).collect()
            };
            let mut seen = BTreeSet::new();
            items.reverse();
            items.retain(|item| seen.insert(key(item)));
            items.reverse();
        }
    }
}

/// Operators name the images of their operands in arguments and variables too.
fn use_mirrors(container: &mut Value, site: Site) {
    if let Some(Value::String(image)) = container.get_mut("image") {
        *image = site.mirrors.rewrite_image(image).into_owned();
    }
    let rewrite = |value: Option<&mut Value>| {
        if let Some(Value::String(text)) = value {
            *text = site.mirrors.rewrite_text(text).into_owned();
        }
    };
    for list in ["/command", "/args"] {
        container.items_mut(list).iter_mut().for_each(|word| rewrite(Some(word)));
    }
    container.items_mut("/env").iter_mut().for_each(|variable| rewrite(variable.get_mut("value")));
}
