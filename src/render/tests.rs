use std::collections::BTreeSet;

use super::*;
use crate::api::OperatorGroup;
use crate::content::reference::Mirrors;

fn scope(spec: Value) -> Scope {
    Scope::of(&group("home", spec), &|_| BTreeSet::new(), &|_| true).unwrap()
}

fn group(namespace: &str, spec: Value) -> OperatorGroup {
    let mut group = OperatorGroup::new("group", typed("", &spec).unwrap());
    group.metadata.namespace = Some(namespace.into());
    group
}

fn csv() -> Value {
    let container = json!({
        "name": "main",
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "resources": {"limits": {"cpu": "1"}},
    });
    let pod = json!({
        "containers": [container],
        "initContainers": [{"name": "init"}],
        "nodeSelector": {"os": "linux"},
        "affinity": {"nodeAffinity": {"a": 1}, "podAffinity": {"b": 2}},
    });
    let template = json!({"metadata": {"annotations": {"own": "template"}}, "spec": pod});
    json!({
        "apiVersion": kind::CSV.0, "kind": kind::CSV.1, "metadata": {"name": "app.v1.0.0"},
        "spec": {
            "version": "1.0.0",
            "install": {"strategy": "deployment", "spec": {
                "deployments": [{"name": "app", "spec": {"template": template}}],
                "permissions": [{"serviceAccountName": "app", "rules": [rbac::rule("", "pods", &["get"])]}],
            }},
        },
    })
}

fn render(objects: Vec<Value>, scope: &Scope, config: Value) -> Vec<Object> {
    let content = Content::of(Bundle::from_objects("app", objects).unwrap());
    let (config, mirrors) = (&typed("", &config).unwrap(), &Mirrors::default());
    let site = Site { scope, config, mirrors };
    let mut all = granted(&content, site, &|_| false).unwrap().objects;
    all.extend(
        workloads(&content.csv("home").unwrap(), site, &Default::default()).unwrap().objects,
    );
    all
}

/// The pod template that `config` gives.
fn template(config: Value) -> Value {
    let objects = render(vec![csv()], &scope(json!({})), config);
    objects.last().unwrap().body.at("/spec/template").clone()
}

#[test]
fn a_named_item_is_replaced_in_place_and_others_are_appended_to_regular_containers_only() {
    let [a, c] = ["A", "C"].map(|name| json!({"name": name, "value": "new"}));
    let template = template(json!({"env": [c, a]}));

    let env = template.items("/spec/containers/0/env");
    assert_eq!(env[..3], [a, json!({"name": "B", "value": "2"}), c]);
    assert_eq!(template.at("/spec/initContainers/0"), &json!({"name": "init"}));
}

#[test]
fn one_volume_may_be_mounted_twice_and_a_variable_may_build_on_itself() {
    let mounts = json!([{"name": "v", "mountPath": "/a"}, {"name": "v", "mountPath": "/b"}]);
    let env = json!([{"name": "A", "value": "-x"}, {"name": "A", "value": "$(A) -y"}]);

    let container =
        template(json!({"volumeMounts": mounts, "env": env}))["spec"]["containers"][0].take();

    assert!(container.items("/volumeMounts").ends_with(mounts.items("")));
    assert_eq!(container["env"][1], json!({"name": "A", "value": "-x -y"}));
}

#[test]
fn an_identical_source_is_not_appended_twice() {
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}}]);
    let template = template(json!({"envFrom": sources}));
    assert_eq!(template.at("/spec/containers/0/envFrom"), &sources);
}

#[test]
fn resources_and_node_selector_are_replaced_whole_even_by_nothing() {
    let emptied = template(json!({"resources": {}, "nodeSelector": {}}));
    let untouched = template(json!({}));
    for path in ["/spec/containers/0/resources", "/spec/nodeSelector"] {
        assert_eq!(emptied.at(path), &json!({}));
        assert_ne!(untouched.at(path), &json!({}));
    }
}

#[test]
fn each_member_of_the_affinity_is_replaced_kept_or_cleared_by_itself() {
    for (given, expected) in [
        (
            json!({"nodeAffinity": {"c": 3}}),
            json!({"nodeAffinity": {"c": 3}, "podAffinity": {"b": 2}}),
        ),
        (json!({"podAffinity": {}}), json!({"nodeAffinity": {"a": 1}})),
        (
            json!({"podAntiAffinity": {}}),
            json!({"nodeAffinity": {"a": 1}, "podAffinity": {"b": 2}}),
        ),
        (json!({}), Value::Null),
    ] {
        assert_eq!(template(json!({"affinity": given})).at("/spec/affinity"), &expected);
    }
}

#[test]
fn existing_annotations_win_over_the_configs() {
    let given = json!({"own": "config", "olm.targetNamespaces": "config", "new": "config"});
    let template = template(json!({"annotations": given}));
    let annotations = template.at("/metadata/annotations");
    let found = ["own", "olm.targetNamespaces", "new"].map(|key| annotations[key].text(""));
    assert_eq!(found, ["template", "", "config"]);
}

#[test]
fn the_config_adds_to_a_shipped_config_map() {
    let shipped = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"a": "1", "b": "2"}});
    let config = json!({"configMaps": [{"data": {"b": "3"}}]});
    let objects = render(vec![csv(), shipped], &scope(json!({})), config);
    let map = objects.iter().find(|it| it.part == Part::Shipped).unwrap();
    assert_eq!(map.body["data"], json!({"a": "1", "b": "3"}));
}

#[test]
fn a_permission_holds_in_each_target_or_across_the_cluster() {
    let places = |spec| {
        let objects = render(vec![csv()], &scope(spec), json!({}));
        let roles = objects
            .into_iter()
            .filter(|it| it.part == Part::Grant && it.body.get("rules").is_some());
        Vec::from_iter(
            roles.map(|role| format!("{}:{}", role.id.namespace, role.body.items("/rules").len())),
        )
    };
    assert_eq!(places(json!({"targetNamespaces": ["b", "a"]})), ["home:1", "a:1", "b:1"]);
    assert_eq!(places(json!({})), ["home:1", ":2"]);
}

#[test]
fn groups_overlap_through_a_target_or_their_own_namespace() {
    let of = |home, targets: &[&str]| {
        let group = group(home, json!({"targetNamespaces": targets}));
        Scope::of(&group, &|_| BTreeSet::new(), &|_| true).unwrap()
    };
    assert!(!of("a", &["x"]).overlaps(&of("b", &["y"])));
    for targets in [&["x"][..], &["a"], &[]] {
        assert!(of("a", &["x"]).overlaps(&of("b", targets)));
        assert!(of("b", targets).overlaps(&of("a", &["x"])));
    }
}

#[test]
fn aggregated_roles_have_the_names_and_labels_that_olm_gives_them() {
    let apis = ["Sample.v1.bars.example".to_owned()];
    let admin = aggregated::for_group(&group("single", json!({})), &apis).remove(0);
    assert_eq!(admin.id.name, "olm.og.group.admin-67nzQQ6GWRtL6amBfAlYLDRwado9AiNOjS6eKY");
    let selected = json!({"olm.opgroup.permissions/aggregate-to-cf5dd30cfe322c66-admin": "true"});
    assert_eq!(admin.body.at("/aggregationRule/clusterRoleSelectors/0/matchLabels"), &selected);

    let mut csv = Csv::default();
    let api = json!({"name": "samples.bars.example", "version": "v1", "kind": "Sample"});
    csv.spec.crds.owned.push(typed("", &api).unwrap());
    let names = Vec::from_iter(aggregated::for_apis(&csv).into_iter().map(|role| role.id.name));
    assert_eq!(
        names,
        ["admin", "edit", "view", "crdview"].map(|it| format!("samples.bars.example-v1-{it}"))
    );
}

#[test]
fn long_names_are_shortened_and_stay_distinct() {
    let [a, b] = ["a", "b"].map(|end| format!("{}.{end}", "é-x".repeat(30)));
    for derive in [names::label_value, names::service] {
        let (first, second) = (derive(&a), derive(&b));
        assert!(first.len() <= 63 && first.is_ascii() && first != second, "{first}");
    }
    assert_eq!(names::service("app.one"), "app-one-service");
    // Objects are found by these names after a restart, and by every later release.
    assert_eq!(names::service(&"x".repeat(70)), format!("{}-711eb1ee9c00855c517b", "x".repeat(42)));
    assert_eq!(names::operator(&"p".repeat(62), "home"), "p".repeat(62));
}

fn definition(versions: &[(&str, bool, &str)]) -> Object {
    let version = |(name, storage, field): &(&str, bool, &str)| {
        let schema = json!({"type": "object", "properties": {*field: {"type": "string"}}});
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
    };
    let spec = json!({"spec": {"versions": Value::from_iter(versions.iter().map(version))}});
    Object::new(kind::CRD.id("", "widgets.example.com"), Part::Crd, spec)
}

#[test]
fn a_staged_crd_has_the_versions_and_fields_of_both_stores_as_before_and_converts_at_once() {
    let live = definition(&[("v0", false, "old"), ("v1", true, "old")]);
    let mut wanted = definition(&[("v1", false, "new"), ("v2", true, "new")]);
    wanted.body.set("/spec/conversion/strategy", "Webhook");

    let staged = crd::staged(&live.body, &wanted).body;

    assert!(["v0", "v1", "v2"].iter().all(|it| crd::has_version(&staged, it)));
    assert_eq!(crd::storage_version(&staged), "v1");
    let fields = staged.at("/spec/versions/0/schema/openAPIV3Schema/properties");
    assert!(fields.get("old").is_some() && fields.get("new").is_some());
    assert!(crd::converts_by_webhook(&staged));
}

#[test]
fn a_version_that_is_not_served_is_staged_with_no_copy_of_the_schema() {
    let mut live = definition(&[("v0", false, "ancient"), ("v1", true, "large")]);
    live.body["spec"]["versions"][0]["served"] = json!(false);

    assert_eq!(crd::staged(&live.body, &live), live);
}
