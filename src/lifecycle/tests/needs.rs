//! What a Deployment needs of the cluster.

use super::super::needs::{Available, unmet};
use super::*;
use crate::api::kind;
use crate::render::{Object, Part};

/// What a pod with this one container lacks where ConfigMap `there` has the key `KEY`.
fn lacking(container: Value) -> Vec<String> {
    let body = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let deployment = Object::new(kind::DEPLOYMENT.id("ns", "app"), Part::Deployment, body);
    let available = Available::from([(kind::CONFIG_MAP.id("ns", "there"), ["KEY".into()].into())]);
    let found = unmet(&deployment, &available).into_iter();
    found.map(|unmet| unmet.what).collect()
}

#[test]
fn required_sources_and_keys_must_exist_and_optional_ones_need_not() {
    let key = |name: &str, key: &str| json!({"name": "V", "valueFrom": {"configMapKeyRef": {"name": name, "key": key}}});
    let sources = json!([{"secretRef": {"name": "login"}}, {"configMapRef": {"name": "extra", "optional": true}}]);
    assert_eq!(
        lacking(json!({"envFrom": sources, "env": [key("there", "KEY")]})),
        ["secret/login"]
    );
    assert_eq!(lacking(json!({"env": [key("there", "OTHER")]})), ["configmap/there"]);
}

#[test]
fn a_variable_is_defined_by_env_or_by_a_source_with_its_prefix() {
    let container = json!({
        "args": ["$(OWN)", "--a=$(MY_KEY),$(KEY)"],
        "env": [{"name": "OWN", "value": ""}, {"name": "URL", "value": "http://$(HOST)/"}],
        "envFrom": [{"prefix": "MY_", "configMapRef": {"name": "there"}}],
    });
    assert_eq!(lacking(container), ["variable/HOST", "variable/KEY"]);
}

#[test]
fn escapes_shell_commands_and_the_kubelets_own_variables_are_no_alarm() {
    let words =
        ["$$(ESCAPED)", "echo $(date) $()", "$(KUBERNETES_PORT)", "$(DB_SERVICE_HOST)", "$(OPEN"];
    assert!(lacking(json!({"command": words})).is_empty());
}

#[test]
fn the_sources_of_a_projected_volume_must_exist_too() {
    let sources =
        json!([{"secret": {"name": "login"}}, {"serviceAccountToken": {"path": "token"}}]);
    let pod = json!({"volumes": [{"name": "all", "projected": {"sources": sources}}]});
    let body = json!({"spec": {"template": {"spec": pod}}});
    let deployment = Object::new(kind::DEPLOYMENT.id("ns", "app"), Part::Deployment, body);
    let found = unmet(&deployment, &Available::new());
    assert_eq!(Vec::from_iter(found.iter().map(|unmet| &unmet.what)), ["secret/login"]);
}
