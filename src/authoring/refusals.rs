//! What any API server would refuse in an object, as far as that shows without one.

use serde_json::Value;

use crate::api::kind;
use crate::content::bundle::names;
use crate::json::Json;
use crate::render::Object;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub fn check(Object { id, body, .. }: &Object) -> Result<(), String> {
    let is_rbac = id.group_and_version().0 == "rbac.authorization.k8s.io";
    let is_named_well = match () {
        () if is_rbac || id.is(kind::API_SERVICE) => !id.name.contains(['/', '%']),
        () if id.is(kind::SERVICE) => names::is_package(&id.name),
        () => names::is_subdomain(&id.name),
    };
    let name = (!is_named_well).then(|| "its name is not valid for that kind".to_owned());
    let metadata = ["/metadata", "/spec/template/metadata"].map(|it| metadata_fault(body.at(it)));
    let rules = body.items("/rules").iter().filter(|_| is_rbac);
    let webhooks = body.items("/webhooks").iter().filter(|_| id.is_webhook());
    let mut faults = (metadata.into_iter().flatten())
        .chain(rules.filter_map(|rule| rule_fault(rule, id.is(kind::ROLE))).map(Into::into))
        .chain(webhooks.filter_map(webhook_fault));
    name.or_else(|| faults.next())
        .map_or(Ok(()), |why| Err(format!("{} {}: {why}", id.kind, id.name)))
}

fn metadata_fault(metadata: &Value) -> Option<String> {
    let entries = |map: &str| metadata[map].as_object().into_iter().flatten();
    let is_key = |key: &str| match key.split_once('/') {
        Some((prefix, name)) => names::is_subdomain(prefix) && names::is_label_value(name),
        None => names::is_label_value(key),
    };
    let is_value = |value: &str| value.is_empty() || names::is_label_value(value);
    if let Some((key, value)) =
        entries("labels").find(|(key, it)| !is_key(key) || !is_value(it.text("")))
    {
        return Some(format!("the label {key:.100}: {:.100} is not valid", value.text("")));
    }
    if let Some((key, _)) = entries("annotations").find(|(key, _)| !is_key(&key.to_lowercase())) {
        return Some(format!("{key:.100} is no valid name for an annotation"));
    }
    let size: usize = entries("annotations").map(|(key, it)| key.len() + it.text("").len()).sum();
    (size > MAX_ANNOTATION_BYTES)
        .then(|| "its annotations pass Kubernetes' limit of 256 KiB".into())
}

fn rule_fault(rule: &Value, is_namespaced: bool) -> Option<&'static str> {
    let has = |list: &str| !rule[list].items("").is_empty();
    Some(match has("nonResourceURLs") {
        _ if !has("verbs") => "a rule has no verbs",
        true if is_namespaced => "nonResourceURLs belong under clusterPermissions",
        true if has("resources") || has("apiGroups") => {
            "a rule has both resources and nonResourceURLs"
        }
        false if !has("resources") || !has("apiGroups") => "a rule lacks resources or apiGroups",
        _ => return None,
    })
}

fn webhook_fault(webhook: &Value) -> Option<String> {
    let (name, timeout) = (webhook.text("/name"), webhook["timeoutSeconds"].as_i64());
    let why = match webhook.text("/sideEffects") {
        _ if !names::is_subdomain(name) || name.split('.').count() < 3 => {
            "needs a name such as check.example.com"
        }
        _ if timeout.is_some_and(|it| !(1..=30).contains(&it)) => {
            "needs a timeout of 1 to 30 seconds"
        }
        "None" | "NoneOnDryRun" => return None,
        _ => "needs sideEffects None or NoneOnDryRun",
    };
    Some(format!("webhook {name} {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::render::Part;

    #[test]
    fn each_fault_is_found_and_its_mended_twin_passes() {
        let label = |value: &str| json!({"metadata": {"labels": {"example.com/a": value}}});
        let note = |size: usize| json!({"spec": {"template": {"metadata": {"annotations": {"A": "x".repeat(size)}}}}});
        let rule = |verbs: &[&str]| json!({"rules": [{"nonResourceURLs": ["/x"], "verbs": verbs}]});
        let hook = |name: &str, effects: &str| json!({"webhooks": [{"name": name, "sideEffects": effects}]});
        let (sound_hook, none) = (hook("a.example.com", "None"), json!({}));
        for [bad, good] in [
            [(kind::CSV, "Up.v1.0.0+1", none.clone()), (kind::CSV, "up.v1.0.0-1", none.clone())],
            [(kind::DEPLOYMENT, "a:b", none.clone()), (kind::ROLE, "a:b", none.clone())],
            [(kind::SERVICE, "a.b", none.clone()), (kind::SERVICE, "a-b", none)],
            [(kind::CSV, "a", label("b c")), (kind::CSV, "a", label(""))],
            [(kind::DEPLOYMENT, "a", note(300 << 10)), (kind::DEPLOYMENT, "a", note(200 << 10))],
            [(kind::ROLE, "a", rule(&["get"])), (kind::CLUSTER_ROLE, "a", rule(&["get"]))],
            [(kind::CLUSTER_ROLE, "a", rule(&[])), (kind::CLUSTER_ROLE, "a", rule(&["*"]))],
            [
                (kind::VALIDATING_WEBHOOK, "a", hook("w", "None")),
                (kind::VALIDATING_WEBHOOK, "a", sound_hook.clone()),
            ],
            [
                (kind::MUTATING_WEBHOOK, "a", hook("a.b.c", "Some")),
                (kind::MUTATING_WEBHOOK, "a", sound_hook),
            ],
        ] {
            let [bad, good] = [bad, good]
                .map(|(kind, name, body)| Object::new(kind.id("", name), Part::Shipped, body));
            assert!(check(&bad).is_err(), "{}", bad.id);
            assert_eq!(check(&good), Ok(()));
        }
    }
}
