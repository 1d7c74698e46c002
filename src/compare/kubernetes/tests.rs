use serde_json::json;

use super::Source::*;
use super::Weight::*;
use super::*;

fn gist(all: Vec<Evidence>) -> Vec<(Source, Weight)> {
    all.into_iter().map(|it| (it.source, it.weight)).collect()
}

#[test]
fn only_a_range_with_an_upper_end_speaks_for_a_version() {
    let leap = Leap { from: 34, to: 36, patch: 0 };
    let most = |text: &str| {
        gist(declared(&json!({"metadata": {"annotations": {MAXIMUM: text}}}), &[], leap))
    };
    let least = |text: &str| gist(declared(&json!({"spec": {"minKubeVersion": text}}), &[], leap));
    let openshift =
        |it: Value| gist(declared(&Value::Null, &[Property::new(OPENSHIFT_MAXIMUM, it)], leap));

    assert_eq!(
        [most("1.35.999"), most("1.36"), most("")].concat(),
        [(MaximumVersion, Blocks), (MaximumVersion, Declared)]
    );
    assert_eq!(
        [least("1.36.2"), least("v1.37")].concat(),
        [(MinimumVersion, Remark), (MinimumVersion, Blocks)]
    );
    let weights = [json!("4.8"), json!(4.22), json!("4.23")].map(|it| openshift(it)[0].1);
    assert_eq!(weights, [Remark, Blocks, Declared]);
}

#[test]
fn a_removed_api_blocks_only_the_leap_that_takes_it_away() {
    let csv = json!({"spec": {
        "install": {"spec": {"clusterPermissions": [{"rules": [{"apiGroups": ["policy"], "resources": ["podsecuritypolicies"]}]}]}},
        "webhookdefinitions": [{"rules": [{"apiGroups": ["batch"], "apiVersions": ["v1beta1"], "resources": ["cronjobs"]}]}],
    }});
    let objects = [json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget"})];
    let found = |from, to| gist(removed_apis(&csv, &objects, Leap { from, to, patch: 0 }));

    assert_eq!(found(23, 24), []);
    assert_eq!(found(24, 26), [(Object, Blocks), (Webhook, Blocks), (Permission, Blocks)]);
    assert_eq!(found(25, 26), [(Object, Remark), (Webhook, Remark), (Permission, Remark)]);
}

#[test]
fn a_rule_that_also_names_the_successor_is_no_evidence() {
    let rule = |group: &str, version: &str| json!({"apiGroups": [group], "apiVersions": [version], "resources": ["ingresses"]});
    let rules = json!([rule("extensions", "v1beta1"), rule("networking.k8s.io", "v1")]);
    let objects = [
        json!({"kind": "ClusterRole", "rules": rules}),
        json!({"kind": "MutatingWebhookConfiguration", "webhooks": [{"rules": rules}]}),
    ];

    assert_eq!(removed_apis(&Value::Null, &objects, Leap { from: 21, to: 22, patch: 0 }), []);
}
