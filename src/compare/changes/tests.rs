//! What a plan says will differ.

use serde_json::json;

use super::*;
use crate::api::InstallPlanStatus;
use crate::api::kind::{self, Kind};
use crate::render::{Object, Part};

fn shipped(kind: Kind, name: &str, body: Value) -> Object {
    Object::new(kind.id("ns", name), Part::Shipped, body)
}

fn deployment(container: Value) -> [Object; 1] {
    [shipped(
        kind::DEPLOYMENT,
        "app",
        json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
    )]
}

fn binding(kind: &str, role: &str) -> Object {
    let subjects = json!([{"kind": "ServiceAccount", "name": "app"}]);
    shipped(
        kind::ROLE_BINDING,
        "app",
        json!({"roleRef": {"kind": kind, "name": role}, "subjects": subjects}),
    )
}

#[test]
fn a_container_is_compared_by_image_args_and_env_without_the_values() {
    let env = |value: &str| json!([{"name": "TOKEN", "value": value}, {"name": "OPERATOR_CONDITION_NAME", "value": value}]);
    let old = deployment(
        json!({"name": "main", "image": "app:1", "args": ["-a", "-b"], "env": env("x")}),
    );
    let new = deployment(
        json!({"name": "main", "image": "app:2", "args": ["-b", "-c"], "env": env("y")}),
    );
    let expected = ["image app:1 → app:2", "gains args -c", "changes env TOKEN", "loses args -a"];
    assert_eq!(
        objects(&old, &new),
        expected.map(|what| format!("change Deployment app: container main {what}"))
    );
    assert!(objects(&old, &old).is_empty());
}

#[test]
fn an_immutable_field_means_a_replacement_and_a_crd_is_never_removed() {
    let crd = Object::new(kind::CRD.id("", "widgets.example.com"), Part::Crd, json!({}));
    let lines = objects(&[crd, binding("Role", "a")], &[binding("Role", "b")]);
    let expected = [
        "keep CustomResourceDefinition widgets.example.com: no longer shipped; its objects stay",
        "replace RoleBinding app: roleRef cannot change in place",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_renamed_role_gains_nothing_and_a_binding_to_an_existing_role_is_a_gain() {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let bound = |name| [shipped(kind::ROLE, name, rules.clone()), binding("Role", name)];
    assert_eq!(permissions(&bound("a"), &bound("b")), Default::default());

    let changes = permissions(&bound("a"), &[binding("ClusterRole", "admin")]);
    assert_eq!(
        changes.gained,
        ["ServiceAccount app: whatever ClusterRole admin allows [existing role]"]
    );
    assert_eq!(changes.lost.len(), 1);
}

#[test]
fn what_a_bound_role_gathers_from_others_counts_as_its_own() {
    let role = |name: &str, label: &str, gathers: Option<&str>, resource: &str| {
        let rules = [json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]})];
        let selectors = Vec::from_iter(gathers.map(|label| json!({"matchLabels": {label: "yes"}})));
        let body = json!({
            "metadata": {"labels": {label: "yes"}},
            "aggregationRule": {"clusterRoleSelectors": selectors},
            "rules": rules,
        });
        Object::new(kind::CLUSTER_ROLE.id("", name), Part::Shipped, body)
    };
    let with = |resource| {
        let (top, middle) =
            (role("top", "b", Some("a"), "pods"), role("middle", "a", Some("b"), "pods"));
        [binding("ClusterRole", "top"), top, middle, role("leaf", "b", None, resource)]
    };

    let gained = permissions(&with("pods"), &with("secrets")).gained;
    assert_eq!(gained, ["[secrets] ServiceAccount app: get on secrets"]);
    let first = permissions(&[], &with("pods")).gained;
    assert!(first[0].contains("any ClusterRole that matches"), "{first:?}");
}

#[test]
fn a_diff_hides_the_values_of_secrets_and_is_bounded() {
    let secret = |value: &str| {
        [shipped(kind::SECRET, "login", json!({"data": {"a": value}, "stringData": {"b": value}}))]
    };
    let mut diff = String::new();
    write_diff(&mut diff, &secret("first"), &secret("second"));
    assert_eq!(diff.matches("(hidden)").count(), 4, "{diff}");

    let data = Value::from_iter((0..10_000).map(|key| (key.to_string(), "x".repeat(500))));
    write_diff(&mut diff, &[], &[shipped(kind::CONFIG_MAP, "large", json!({"data": data}))]);
    assert!(diff.len() < 66 * 1024 && diff.ends_with("cut off\n"));
}

#[test]
fn a_diff_shows_a_change_to_either_of_two_items_with_one_name() {
    let mounting = |path| {
        let mounts =
            json!([{"name": "data", "mountPath": path}, {"name": "data", "mountPath": "/b"}]);
        deployment(json!({"name": "main", "volumeMounts": mounts}))
    };
    let mut diff = String::new();
    write_diff(&mut diff, &mounting("/a"), &mounting("/etc"));
    assert!(diff.contains(r#"containers[main].volumeMounts[0].mountPath: "/etc""#), "{diff}");
}

#[test]
fn lines_for_a_status_are_few_short_and_plain() {
    let lines = capped(vec!["\u{1b}é".repeat(1000); 150]);
    assert_eq!((lines.len(), lines[100].as_str()), (101, "… and 50 more"));
    assert!(lines[0].chars().count() == 301 && !lines[0].contains('\u{1b}'));
}

#[test]
fn a_status_has_each_line_as_data_too_and_bounds_both() {
    let map = |number| shipped(kind::CONFIG_MAP, &format!("map-{number:03}"), json!({}));
    let new = Vec::from_iter((0..150).map(map).chain([binding("ClusterRole", "admin")]));
    let step = PackageMove::new("app", Some(&Version::new(2, 0, 0)), &Version::new(1, 0, 0));
    let kept = Existing { id: new[0].id.clone(), stays: true, detail: "x".repeat(1000) };
    let mut status = InstallPlanStatus::default();

    describe(&mut status, &mut String::new(), step.clone(), (&[], &new), &[kept], &[]);
    cap(&mut status);

    let details = &status.change_details;
    assert_eq!(status.moves, [step]);
    assert_eq!((details.len(), status.changes.len()), (MAX_LINES, MAX_LINES + 1));
    assert_eq!(capped(lines(details)), status.changes[..MAX_LINES]);
    assert_eq!([0, 1, 2].map(|at| details[at].verb), [Verb::RollBack, Verb::Keep, Verb::Add]);
    assert_eq!(details[1].detail.as_ref().unwrap().chars().count(), MAX_LINE_CHARS + 1);
    assert_eq!(status.permission_details.gained[0].flags, ["existing role"]);
    assert_eq!(lines(&status.permission_details.gained), status.permission_changes.gained);
}

#[test]
fn a_change_that_has_no_words_of_its_own_names_its_fields() {
    let service = |port: u16| {
        let spec = json!({"ports": [{"name": "metrics", "port": port}], "type": "ClusterIP"});
        [shipped(kind::SERVICE, "metrics", json!({"spec": spec}))]
    };
    assert_eq!(
        objects(&service(80), &service(81)),
        ["change Service metrics: spec.ports[metrics].port"]
    );
}

#[test]
fn a_diff_shows_the_change_however_far_into_a_long_value_it_is() {
    let same = Vec::from_iter((0..50).map(|number| format!("--setting-{number}")));
    let forms: [fn(Vec<String>) -> Value; 2] =
        [|words| json!(words), |words| json!(words.join(" "))];
    for form in forms {
        let [old, new] =
            ["--slow", "--fast"].map(|last| form([&same[..], &[last.into()]].concat()));

        let diff = field_diff("args", &old, &new);

        let lines = Vec::from_iter(diff.lines());
        assert!(
            lines.len() == 2 && lines[0].contains("--slow") && lines[1].contains("--fast"),
            "{diff}"
        );
    }
}

#[test]
fn rights_for_a_namesake_in_another_namespace_or_over_another_namespace_are_a_gain() {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let bound = |place: &str, account: &str| {
        let subjects = json!([{"kind": "ServiceAccount", "name": "app", "namespace": account}]);
        let binding = json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": subjects});
        [
            Object::new(kind::DEPLOYMENT.id("home", "app"), Part::Deployment, json!({})),
            Object::new(kind::ROLE.id(place, "a"), Part::Shipped, rules.clone()),
            Object::new(kind::ROLE_BINDING.id(place, "a"), Part::Shipped, binding),
        ]
    };
    let gained =
        |place, account| permissions(&bound("home", "home"), &bound(place, account)).gained;
    assert_eq!(gained("home", "other"), ["ServiceAccount other/app: get on pods"]);
    assert_eq!(gained("other", "home"), ["ServiceAccount app (in other): get on pods"]);
}

#[test]
fn another_account_or_a_reach_into_the_node_is_a_gain_and_a_change() {
    let running = |pod: Value| {
        let container = json!({"name": "main", "image": pod.to_string().len().to_string()});
        let mut body = json!({"spec": {"template": {"spec": pod}}});
        body.list_mut("/spec/template/spec/containers").push(container);
        [Object::new(kind::DEPLOYMENT.id("ns", "app"), Part::Deployment, body)]
    };
    let old = running(json!({}));
    for (pod, field, flag) in [
        (json!({"serviceAccountName": "powerful"}), "serviceAccountName", "existing role"),
        (json!({"hostPID": true}), "hostPID", "host"),
        (json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}), "volumes", "host"),
    ] {
        let new = running(pod);
        let gained = permission_details(&old, &new).gained;
        assert_eq!(Vec::from_iter(gained.iter().flat_map(|it| &it.flags)), [flag], "{field}");
        assert!(objects(&old, &new)[1].ends_with(field), "{field}");
        assert_eq!(permissions(&new, &new), Default::default());
    }
}

#[test]
fn a_hooks_binding_that_comes_to_stay_and_a_rule_in_an_unbound_role_are_gains() {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let (role, lasting) = (shipped(kind::ROLE, "a", rules), binding("Role", "a"));
    let passing = Object { part: Part::Hook, ..lasting.clone() };
    let gained = permissions(&[role.clone(), passing], &[role.clone(), lasting]).gained;
    assert_eq!(gained, ["ServiceAccount app: get on pods"]);

    let gained =
        permissions(&[shipped(kind::ROLE, "a", json!({}))], std::slice::from_ref(&role)).gained;
    assert_eq!(gained, ["holders of Role a: get on pods"]);
    assert_eq!(permissions(&[], &[role]), Default::default());
}

#[test]
fn a_webhook_on_kinds_of_others_is_a_gain() {
    let own = shipped(kind::CRD, "lamps.example.com", json!({"spec": {"group": "example.com"}}));
    let hook = |group: &str, resource: &str| {
        let rules = json!([{"apiGroups": [group], "resources": [resource]}]);
        [own.clone(), shipped(kind::MUTATING_WEBHOOK, "a", json!({"webhooks": [{"rules": rules}]}))]
    };
    let (on_own, on_secrets) = (hook("example.com", "lamps"), hook("", "secrets"));

    assert_eq!(permissions(std::slice::from_ref(&own), &on_own), Default::default());
    assert_eq!(permissions(&on_own, &on_secrets).gained, ["webhooks: change secrets"]);
    assert_eq!(permissions(&[], &on_secrets), Default::default());
}

#[test]
fn replicas_are_given_in_numbers_and_keelsons_own_hash_is_left_out() {
    let [old, new] = [3, 1].map(|replicas| {
        let hash = json!({"labels": {labels::DEPLOYMENT_HASH: format!("h{replicas}")}});
        [shipped(
            kind::STATEFUL_SET,
            "db",
            json!({"metadata": hash, "spec": {"replicas": replicas}}),
        )]
    });
    assert_eq!(objects(&old, &new), ["change StatefulSet db: spec.replicas 3 → 1"]);
}
