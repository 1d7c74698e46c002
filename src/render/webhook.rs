//! Admission webhook configurations, and the checks on what a CSV may declare.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::serving::{Certificates, port};
use super::{Object, Part, Scope, kind, names};
use crate::api::{Csv, CsvSpec, HOME_NAMESPACE, Webhook, labels};
use crate::content::bundle::kinds;
use crate::digest;
use crate::json::Json;

const PASSED_ON: [&str; 6] =
    ["rules", "failurePolicy", "matchPolicy", "objectSelector", "sideEffects", "timeoutSeconds"];

/// Refuses webhooks that could lock Keelson or the admin out, or that cannot work.
pub fn check(csv: &CsvSpec) -> Result<(), String> {
    let mut names = BTreeSet::new();
    for hook in &csv.webhooks {
        let fault = if !names.insert(&hook.generate_name) {
            Some("is declared twice".into())
        } else if hook.converts() {
            conversion_fault(hook, csv)
        } else if configuration_kind(hook).is_none() {
            Some(format!("has the unknown type {:?}", hook.kind))
        } else {
            hook.rest.get("rules").and_then(|rules| rules.items("").iter().find_map(rule_fault))
        };
        if let Some(fault) = fault {
            return Err(format!("Webhook {} {fault}.", hook.generate_name));
        }
    }
    Ok(())
}

fn rule_fault(rule: &Value) -> Option<String> {
    let lists = |list: &str, names: &[&str]| {
        let mut listed = rule.items(list).iter().filter_map(Value::as_str);
        listed.find(|listed| names.iter().any(|name| name.eq_ignore_ascii_case(listed)))
    };
    if let Some(group) = lists("/apiGroups", &["*", "operators.coreos.com"]) {
        return Some(format!("may not intercept API group {group}"));
    }
    lists("/apiGroups", &["admissionregistration.k8s.io"])?;
    let own = ["*", kind::MUTATING_WEBHOOK.1, kind::VALIDATING_WEBHOOK.1];
    lists("/resources", &own).map(|_| "may not intercept webhook configurations".into())
}

fn conversion_fault(hook: &Webhook, csv: &CsvSpec) -> Option<String> {
    let owned = |name: &&String| csv.crds.owned.iter().any(|crd| crd.name == **name);
    if let Some(foreign) = hook.conversion_crds.iter().find(|name| !owned(name)) {
        return Some(format!("converts CRD {foreign}, which the CSV does not own"));
    }
    let narrower = csv.install_modes.iter().find(|m| m.supported && m.kind != "AllNamespaces")?;
    (!hook.conversion_crds.is_empty()).then(|| {
        format!("converts for the whole cluster, so the CSV may not support {}", narrower.kind)
    })
}

fn configuration_kind(hook: &Webhook) -> Option<kind::Kind> {
    match hook.kind.as_str() {
        "ValidatingAdmissionWebhook" => Some(kind::VALIDATING_WEBHOOK),
        "MutatingAdmissionWebhook" => Some(kind::MUTATING_WEBHOOK),
        _ => None,
    }
}

pub(super) fn client_config(hook: &Webhook, namespace: &str, certs: &Certificates) -> Value {
    let mut config = json!({"service": {
        "namespace": namespace,
        "name": names::service(&hook.deployment_name),
        "port": port(hook.container_port),
        "path": hook.webhook_path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/"),
    }});
    if let Some(certificate) = certs.get(&hook.deployment_name) {
        config.set("/caBundle", certificate.ca_bundle());
    }
    config
}

/// A webhook that is down must not turn away what would bring it back: Keelson's writes for the
/// operator, and the operator's own pods. Requests for custom resources are never exempt.
fn exemption(hook: &Webhook, csv: &Csv, scope: &Scope) -> Option<Value> {
    let rules = hook.rest.get("rules")?.items("").iter();
    let groups = rules.flat_map(|rule| rule.items("/apiGroups")).filter_map(Value::as_str);
    let groups = BTreeSet::from_iter(groups.filter(|it| *it == "apps" || kinds::has_group(it)));
    groups.first()?;
    let (home, owner) = (&scope.namespace, labels::OWNER_NAMESPACE);
    let tenant =
        scope.service_account.iter().map(|it| format!("system:serviceaccount:{home}:{it}"));
    let installers = Vec::from_iter([labels::CONTROLLER.into()].into_iter().chain(tenant));
    let controllers = ["deployment", "replicaset"]
        .map(|it| format!("system:serviceaccount:kube-system:{it}-controller"));
    let controllers = [&controllers[..], &["system:kube-controller-manager".into()]].concat();
    let deployments = csv.spec.install.spec.deployments.iter();
    let prefixes = Vec::from_iter(deployments.map(|it| format!("{:.56}", format!("{}-", it.name))));
    // JSON's strings and lists are CEL's too.
    let [groups, installers, controllers, prefixes, home] =
        [json!(groups), json!(installers), json!(controllers), json!(prefixes), json!(home)];
    let is_for_it = format!(
        "(has(request.namespace) && request.namespace in [{home}, '{HOME_NAMESPACE}']) \
         || request.kind.kind == '{}' || [object, oldObject].exists(o, o != null && \
         has(o.metadata.labels) && '{owner}' in o.metadata.labels && o.metadata.labels['{owner}'] == {home})",
        kind::CRD.1
    );
    let is_its_pod = format!(
        "has(request.namespace) && request.namespace == {home} && [object, oldObject].exists(o, \
         o != null && {prefixes}.exists(p, (has(o.metadata.generateName) ? o.metadata.generateName \
         : o.metadata.name).startsWith(p)))"
    );
    let expression = format!(
        "!(request.resource.group in {groups} && ((request.userInfo.username in {installers} && \
         ({is_for_it})) || (request.userInfo.username in {controllers} && {is_its_pod})))"
    );
    Some(json!({"name": "keelson.dev/not-its-own-install", "expression": expression}))
}

pub(super) fn configurations(csv: &Csv, scope: &Scope, certs: &Certificates) -> Vec<Object> {
    let configuration = |hook: &Webhook| {
        let kind = configuration_kind(hook)?;
        let mut webhook = json!({
            "name": hook.generate_name,
            "admissionReviewVersions": hook.admission_review_versions,
            "clientConfig": client_config(hook, &scope.namespace, certs),
        });
        let mutating = (kind == kind::MUTATING_WEBHOOK).then_some("reinvocationPolicy");
        for field in PASSED_ON.into_iter().chain(mutating) {
            if let Some(value) = hook.rest.get(field) {
                webhook.set(&format!("/{field}"), value.clone());
            }
        }
        if let Some(selector) = &scope.webhook_selector {
            webhook.set("/namespaceSelector", selector.clone());
        }
        if let Some(condition) = exemption(hook, csv, scope) {
            webhook.set("/matchConditions", json!([condition]));
        }
        // The same in every version, so that an upgrade changes it in place and leaves no gap.
        let identity = format!("{}/{}", scope.namespace, hook.generate_name);
        let id = kind.id("", &names::hashed(&hook.generate_name, &identity));
        let mut object = Object::new(id, Part::Endpoint, json!({"webhooks": [webhook]}));
        object.label(labels::WEBHOOK_NAME, &names::label_value(&hook.generate_name));
        object.label(labels::WEBHOOK_HASH, &digest::short(json!(hook).to_string()));
        Some(object)
    };
    csv.spec.webhooks.iter().filter_map(configuration).collect()
}
