use serde_json::json;

use super::*;

/// Each rule is `VERBS GROUPS RESOURCES [NAMES]` as comma lists, or `VERBS url URLS`.
fn grant(cluster_wide: bool, rules: &[&str]) -> Grant {
    let rule = |text: &&str| {
        let lists: Vec<Vec<&str>> = text.split(' ').map(|list| list.split(',').collect()).collect();
        if lists[1] == ["url"] {
            return json!({"verbs": lists[0], "nonResourceURLs": lists[2]});
        }
        let groups = Vec::from_iter(lists[1].iter().map(|group| group.trim_start_matches("core")));
        json!({"verbs": lists[0], "apiGroups": groups, "resources": lists[2], "resourceNames": lists.get(3)})
    };
    Grant { subject: "manager".to_owned(), cluster_wide, rules: rules.iter().map(rule).collect() }
}

fn gains(old: &[&str], new: &[&str]) -> Vec<String> {
    let changes = gained(&[grant(true, old)], &[grant(true, new)]);
    let lines = changes.iter().map(ToString::to_string);
    lines.map(|line| line.replace("manager (cluster-wide): ", "")).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn rewriting_rules_changes_nothing() {
    let (joined, split) = (
        ["get,list core pods,services"],
        ["list core services,pods", "get core pods", "get,get core services", "get core pods a"],
    );
    assert_eq!(gains(&joined, &split), NOTHING);
    assert_eq!(gains(&split, &joined), NOTHING);
}

#[test]
fn a_wider_rule_covers_a_narrower_one_and_never_the_reverse() {
    for (wide, narrow) in [
        ("* apps deployments", "get,patch apps deployments"),
        ("get * pods", "get core pods"),
        ("get apps *", "get apps deployments,deployments/scale"),
        ("get apps */scale", "get apps deployments/scale"),
        ("get core pods", "get core pods web"),
        ("get url /metrics*", "get url /metrics,/metrics/slis,/metrics/*"),
        ("* url *", "get url /healthz"),
    ] {
        assert_eq!(gains(&[wide], &[narrow]), NOTHING, "{wide}");
        assert_eq!(gains(&[narrow], &[wide]).len(), 1, "{wide}");
    }
}

#[test]
fn what_only_looks_wider_covers_nothing() {
    for (old, new) in [
        ("get core pods", "get core pods/exec"),
        ("get core pods/*", "get core pods/exec"),
        ("get core pods *", "get core pods web"),
        ("* * *", "get url /metrics"),
    ] {
        assert_eq!(gains(&[old], &[new]).len(), 1, "{old}");
    }
}

#[test]
fn scope_and_subject_count() {
    let (local, global) = ([grant(false, &["get core pods"])], [grant(true, &["get core pods"])]);
    assert_eq!(gained(&global, &local), []);
    assert_eq!(gained(&local, &global)[0].to_string(), "manager (cluster-wide): get on pods");
    assert_eq!(lost(&global, &local), gained(&local, &global));
    assert_eq!(gained(&[], &[grant(false, &["get url /metrics"])]), []);
    let other = Grant { subject: "helper".to_owned(), ..local[0].clone() };
    assert_eq!(gained(&global, &[other])[0].to_string(), "helper: get on pods");
}

#[test]
fn gains_fold_into_few_lines_with_flagged_ones_first() {
    let new = [
        "get,list core pods,services,secrets",
        "* apps deployments",
        "get apps deployments",
        "update coordination.k8s.io leases a,b",
    ];
    assert_eq!(
        gains(&["get core secrets"], &new),
        [
            "* on deployments in apps",
            "list on secrets",
            "get, list on pods, services",
            "update on leases in coordination.k8s.io named a, b",
        ]
    );
}

#[test]
fn dangerous_permissions_are_flagged_also_behind_wildcards() {
    for (rule, flags) in [
        ("get core secrets", "secrets"),
        ("get secretsmanager.services.k8s.aws secrets", ""),
        ("get * *", "secrets wildcard"),
        ("bind rbac.authorization.k8s.io clusterroles view", "bind"),
        ("* rbac.authorization.k8s.io roles", "bind escalate wildcard"),
        ("* iam.services.k8s.aws roles", "wildcard"),
        ("impersonate core users", "impersonate"),
        ("* core serviceaccounts", "impersonate wildcard"),
        ("* * *", "bind escalate impersonate secrets wildcard"),
    ] {
        assert_eq!(gained(&[], &[grant(true, &[rule])])[0].flags.join(" "), flags, "{rule}");
    }
}

#[test]
fn a_huge_rule_is_reported_whole_and_hides_nothing() {
    let words = Vec::from_iter((0..1000).map(|n| format!("w{n}"))).join(",");
    let huge = format!("{words} core,{words} secrets,{words} {words}");
    let changes = gained(&[], &[grant(true, &[&huge, "get core pods"])]);
    assert!(changes[0].to_string().contains("a rule too large to compare"));
    assert_eq!(changes[0].flags, ["secrets"]);
    assert_eq!(gains(&[&huge], &[&huge, "get core pods"]), ["get on pods"]);
}
