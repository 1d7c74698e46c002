//! What a maintainer needs to see of a cluster. No Secret is read, and what a config sets is hidden.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use regex::Regex;
use serde_json::{Value, json};

use super::{diagnose, operators, pods_of};
use crate::api::{HOME_NAMESPACE, Result, kind, labels};
use crate::cluster::Api;
use crate::concealed::HIDDEN;
use crate::json::Json;

const LOG_LINES: i64 = 20_000;
const LISTED: [kind::Kind; 5] =
    [kind::SUBSCRIPTION, kind::INSTALL_PLAN, kind::CSV, kind::OPERATOR_GROUP, kind::CATALOG_SOURCE];

#[derive(Default)]
pub struct Dossier {
    /// By name.
    pub files: Vec<(String, String)>,
    pub gaps: Vec<String>,
}

impl Dossier {
    fn add(&mut self, name: &str, found: Result<Value>) {
        match found {
            Ok(mut value) => {
                each_text(&mut value, &|text| *text = without_quotes(text));
                self.files.push((format!("{name}.json"), format!("{value:#}\n")));
            }
            Err(error) => self.gaps.push(format!("{name}: {error}")),
        }
    }
}

/// Fails only if the cluster does not answer at all. It is most needed where much else is broken.
pub async fn dossier(api: &Api, scope: Option<&str>) -> Result<Dossier> {
    let (mut dossier, namespace) = (Dossier::default(), scope.unwrap_or_default());
    let versions =
        json!({"keelson": env!("CARGO_PKG_VERSION"), "kubernetes": api.server_version().await?});
    dossier.add("versions", Ok(versions));
    dossier.add("status", diagnoses(api, scope).await);
    let originals = format!("!{}", labels::COPIED_FROM);
    for kind in LISTED {
        let name = format!("{}s", kind.1.to_lowercase());
        dossier.add(
            &name,
            list(api, kind, namespace, &originals, |it| Some(without_values(it))).await,
        );
    }
    if scope.is_some_and(|it| it != HOME_NAMESPACE) {
        let global =
            list(api, kind::CATALOG_SOURCE, HOME_NAMESPACE, "", |it| Some(without_values(it)));
        dossier.add("global-catalogsources", global.await);
    }
    let is_ours =
        |it: &Value| it.text("/involvedObject/apiVersion").starts_with("operators.coreos.com/");
    let events = list(api, kind::Kind("v1", "Event"), namespace, "", |it| {
        Some(without_values(it)).filter(is_ours)
    });
    dossier.add("events", events.await);
    dossier.add("pods", pods(api, scope).await);

    let controllers = controller_pods(api).await;
    for pod in controllers.iter().flatten() {
        let (name, pods) = (
            pod.text("/metadata/name"),
            kube::Api::<Pod>::namespaced(api.client(), HOME_NAMESPACE),
        );
        let has_restarted =
            pod.items("/status/containerStatuses").iter().any(|it| it["restartCount"] != 0);
        for (previous, suffix) in
            [(false, "")].into_iter().chain(has_restarted.then_some((true, ".previous")))
        {
            let wanted =
                LogParams { previous, tail_lines: Some(LOG_LINES), ..LogParams::default() };
            match pods.logs(name, &wanted).await {
                Ok(log) => {
                    dossier.files.push((format!("{name}{suffix}.log"), without_quotes(&log)))
                }
                Err(error) => dossier.gaps.push(format!("the log of {name}: {error}")),
            }
        }
    }
    dossier.add("controller", controllers.map(|all| all.into_iter().map(without_values).collect()));
    Ok(dossier)
}

pub async fn controller_pods(api: &Api) -> Result<Vec<Value>> {
    let (mut all, collection) = (Vec::new(), kind::POD.id(HOME_NAMESPACE, ""));
    api.each(&collection, "app.kubernetes.io/name=keelson", &mut |pod| all.push(pod)).await?;
    Ok(all)
}

async fn diagnoses(api: &Api, scope: Option<&str>) -> Result<Value> {
    let mut all = Vec::new();
    for it in operators(api, scope).await? {
        let found = diagnose(api, &it.namespace, &it.name).await;
        all.push(
            found.map_or_else(
                |error| json!({"operator": it, "error": error.message}),
                |it| json!(it),
            ),
        );
    }
    Ok(all.into())
}

async fn pods(api: &Api, scope: Option<&str>) -> Result<Value> {
    let mut all = Vec::new();
    for it in operators(api, scope).await? {
        all.extend(pods_of(api, &it.namespace, &it.name).await?.into_iter().map(without_values));
    }
    Ok(all.into())
}

async fn list(
    api: &Api,
    kind: kind::Kind,
    namespace: &str,
    selector: &str,
    keep: impl Fn(Value) -> Option<Value> + Sync,
) -> Result<Value> {
    let mut all = Vec::new();
    api.each(&kind.id(namespace, ""), selector, &mut |it| all.extend(keep(it))).await?;
    Ok(all.into())
}

/// Without the places where people put passwords: config, pods' specs, and others' annotations.
fn without_values(mut object: Value) -> Value {
    object.unset("/metadata/managedFields");
    let is_ours = |key: &String| key.starts_with("keelson.dev/") || key.starts_with("olm.");
    object.map_mut("/metadata/annotations").retain(|key, _| is_ours(key));
    for path in ["/spec/config", "/status/previousConfig"] {
        object.pointer_mut(path).into_iter().for_each(hide);
    }
    for path in [
        "/spec/install",
        "/spec/icon",
        "/spec/description",
        "/spec/containers",
        "/spec/initContainers",
        "/spec/ephemeralContainers",
    ] {
        object.unset(path);
    }
    // A plan's lines quote arguments and annotations.
    for path in ["/status/changes", "/status/changeDetails"] {
        object.unset(path);
    }
    object
}

fn hide(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(hide),
        Value::Array(items) => items.iter_mut().for_each(hide),
        Value::String(_) | Value::Number(_) => *value = HIDDEN.into(),
        Value::Null | Value::Bool(_) => {}
    }
}

fn each_text(value: &mut Value, edit: &dyn Fn(&mut String)) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| each_text(it, edit)),
        Value::Array(items) => items.iter_mut().for_each(|it| each_text(it, edit)),
        Value::String(text) => edit(text),
        _ => {}
    }
}

/// Without the values that serde and the API server quote when they refuse one.
fn without_quotes(text: &str) -> String {
    static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = r#"(integer|point|variant) `[^`]*`|(string|value:) \\*".*"|&\{.*\}"#;
        Regex::new(forms).expect("it is valid")
    });
    QUOTE.replace_all(text, HIDDEN).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_that_a_refusal_quotes_is_hidden() {
        for message in [
            "env[0].value: invalid type: integer `4242`, expected a string",
            r#"env: invalid type: string "a\"4242", expected a sequence"#,
            r#"{"error":"name: Invalid value: \"4242\": it is too long"}"#,
            "env: expected list, got &{4242}",
        ] {
            let hidden = super::without_quotes(message);
            assert!(!hidden.contains("4242") && hidden.contains(&message[..4]), "{hidden}");
        }
    }
}
