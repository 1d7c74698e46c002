//! Turns webhook configurations into the CSV's definitions. An install brings a Service and a
//! certificate for each, so the manifests' own are no longer needed.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::certificates::{self, Called};
use super::pool::{Item, Pool, entries};
use crate::api::{ObjectId, kind};
use crate::content::document::Severity;
use crate::json::Json;
use crate::render::serving::DEFAULT_PORT;

pub const CONVERSION: &str = "ConversionWebhook";
/// What a definition has no field for.
const NOT_CARRIED: [(&str, &str); 2] = [
    ("namespaceSelector", "the OperatorGroup chooses the namespaces"),
    ("matchConditions", "it will be called for more requests"),
];

pub fn derive(pool: &mut Pool, deployments: &mut [Item]) -> Vec<Value> {
    let mut called = Called::new();
    let mut definitions = admission(pool, deployments, &mut called);
    definitions.extend(conversion(pool, deployments, &mut called));
    let mut taken = BTreeSet::new();
    for definition in &mut definitions {
        // One name may be in use for both kinds of webhook, and a CSV has one list.
        let mut name = definition.text("/generateName").to_owned();
        while !taken.insert(name.clone()) {
            name.insert(0, 'x');
        }
        definition.set("/generateName", name);
    }
    let serves = |it: &&mut Item| definitions.iter().any(|d| d["deploymentName"] == it.name());
    certificates::replace(pool, deployments.iter_mut().filter(serves), &called);
    pool.items.retain(|item| {
        let ports = called.get(item.name()).filter(|_| item.is(kind::SERVICE));
        let mut offered = item.value.items("/spec/ports").iter();
        !ports.is_some_and(|ports| offered.all(|it| ports.iter().any(|port| it["port"] == *port)))
    });
    definitions
}

fn admission(pool: &mut Pool, deployments: &[Item], called: &mut Called) -> Vec<Value> {
    let mut definitions = Vec::new();
    for configuration in pool.take(|item| ObjectId::of(&item.value).is_webhook()) {
        let kind = configuration.kind().replace("WebhookConfiguration", "AdmissionWebhook");
        for hook in configuration.value.items("/webhooks") {
            let name = hook.text("/name");
            let mut lose = |what: String| {
                pool.faults.push(configuration.place.invalid(format!("webhook {name} {what}")))
            };
            let mut definition = match server(&pool.items, deployments, hook, called) {
                Ok(definition) => definition,
                Err(why) => {
                    lose(format!("is left out: {why}"));
                    continue;
                }
            };
            for (key, value) in entries(hook) {
                let is_empty = *value == json!({}) || *value == json!([]);
                match NOT_CARRIED.iter().find(|(field, _)| field == key) {
                    Some((_, so)) if !is_empty => lose(format!("loses its {key}: {so}")),
                    None if key != "name" && key != "clientConfig" => {
                        definition.map_mut("").insert(key.clone(), value.clone());
                    }
                    _ => {}
                }
            }
            definition.set("/type", kind.as_str());
            definition.set("/generateName", name);
            definitions.push(definition);
        }
    }
    definitions
}

fn conversion(pool: &mut Pool, deployments: &[Item], called: &mut Called) -> Vec<Value> {
    let converts =
        |it: &Item| it.is(kind::CRD) && crate::render::crd::converts_by_webhook(&it.value);
    let mut definitions = Vec::new();
    for mut crd in pool.take(converts) {
        let hook = crd.value.at("/spec/conversion/webhook");
        match server(&pool.items, deployments, hook, called) {
            Ok(mut definition) => {
                definition.set("/type", CONVERSION);
                definition.set("/generateName", format!("c{}", crd.name()));
                definition.set("/conversionCRDs", json!([crd.name()]));
                definition.set("/sideEffects", "None");
                definition
                    .set("/admissionReviewVersions", hook["conversionReviewVersions"].clone());
                definitions.push(definition);
                crd.value.unset("/spec/conversion");
            }
            Err(why) => {
                let what =
                    format!("keeps its conversion webhook as it is, with no certificate: {why}");
                pool.say(&crd, Severity::Invalid, &what);
            }
        }
        pool.items.push(crd);
    }
    definitions
}

/// The part of a definition that says where `hook` is served.
fn server(
    items: &[Item],
    deployments: &[Item],
    hook: &Value,
    called: &mut Called,
) -> Result<Value, String> {
    let reference = hook.pointer("/clientConfig/service");
    let reference = reference.ok_or("it is served at a URL, not by the operator")?;
    let name = reference.text("/name");
    let fault = |what: &str| format!("its Service {name} {what}");
    let service = items.iter().find(|it| it.is(kind::SERVICE) && it.name() == name);
    let service = service.ok_or_else(|| fault("is not among the manifests"))?;
    let deployment = deployments.iter().find(|deployment| service.selects(deployment));
    let deployment = deployment.ok_or_else(|| fault("selects no Deployment"))?;
    let port = reference["port"].as_i64().unwrap_or(DEFAULT_PORT.into());
    let offered = service.value.items("/spec/ports").iter().find(|it| it["port"] == port);
    let offered = offered.ok_or_else(|| fault(&format!("has no port {port}")))?;
    called.entry(name.into()).or_default().insert(port);
    Ok(json!({
        "deploymentName": deployment.name(),
        "containerPort": port,
        "targetPort": offered.get("targetPort").unwrap_or(&json!(port)),
        "webhookPath": reference["path"],
    }))
}
