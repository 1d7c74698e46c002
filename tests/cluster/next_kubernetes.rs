//! `keelson check`, with the real Helm.

use crate::support::*;

/// Its exit code, and what it says of the only operator.
fn check(t: &Test, version: &str) -> (Option<i32>, Value) {
    let mut command = t.cluster.keelson();
    let output =
        command.args(["check", "--kube-version", version, "-n", &t.name, "-o", "json"]).output();
    let output = output.expect("it starts");
    let data: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.code(), data["items"][0].clone())
}

#[test]
#[ignore = "needs a cluster"]
fn a_chart_is_rendered_for_the_target_and_its_nearest_good_version_is_named() {
    let t = Test::new();
    let chart = |version: &str, range: &str, template: &str| {
        let name = t.unique("app");
        let metadata =
            json!({"apiVersion": "v2", "name": name, "version": version, "kubeVersion": range});
        let map = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app}}\n{template}");
        Chart::new(
            &name,
            version,
            &[("Chart.yaml", &metadata.to_string()), ("templates/map.yaml", &map)],
        )
    };
    // One that looks objects up is told the version by another way.
    let fails = r#"{{ $_ := lookup "v1" "Secret" "" "" }}{{ if semverCompare ">=1.50" .Capabilities.KubeVersion.Version }}{{ fail "too new" }}{{ end }}"#;
    let all = [
        chart("1.0.0", ">=1.20.0-0 <1.50.0-0", ""),
        chart("1.1.0", "", fails),
        chart("1.2.0", ">=1.20.0-0", ""),
        chart("1.3.0", "", ""),
    ];
    t.offer_charts(&[&all[0]]);
    t.subscribe_chart(&all[0], json!({"version": "1.0.0"}));
    t.runs_chart(&all[0]);
    t.offer_charts(&all.each_ref());

    let ((code, blocked), (other_code, declared)) = (check(&t, "1.50"), check(&t, "v1.49.2"));

    assert_eq!(
        (code, &blocked["evidence"][0]["source"], &blocked["clearedBy"]),
        (Some(1), &json!("ChartRendering"), &json!("1.2.0")),
        "{blocked:#}"
    );
    assert_eq!((other_code, &declared["verdict"]), (Some(0), &json!("Declared")));
    assert_eq!(t.get(SUBSCRIPTION, &all[0].name)["status"]["installedVersion"], "1.0.0");
}

#[test]
#[ignore = "needs a cluster"]
fn a_webhook_for_an_api_that_goes_blocks_and_nothing_else_is_called_compatible() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let rule = json!({"apiGroups": ["networking.k8s.io"], "apiVersions": ["v1beta1"], "resources": ["servicecidrs"], "operations": ["DELETE"]});
    t.install(&app.spec(json!({"webhookdefinitions": [{
        "type": "ValidatingAdmissionWebhook",
        "generateName": format!("{}.example.com", app.package),
        "deploymentName": app.package,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "rules": [rule],
    }]})));

    let ((code, blocked), (other_code, unknown)) = (check(&t, "1.37"), check(&t, "1.36"));

    assert_eq!((code, &blocked["evidence"][0]["source"]), (Some(1), &json!("Webhook")));
    assert_eq!((other_code, &unknown["verdict"]), (Some(0), &json!("NoEvidence")));
}
