//! Taking an operator over from its Helm chart.

use super::*;

stories! {
    settings_that_only_the_chart_has_are_a_hazard_until_the_config_has_them,
    the_charts_webhooks_are_named_and_keep_it_from_being_ready_while_nothing_answers,
    a_crd_that_is_taken_over_is_labelled_as_protected_only_once,
}

/// Gives a bundle for the same operator, whose plan is held.
fn after_a_chart(t: &mut Story, container: Value) -> Bundle {
    let helms = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}});
    let container = merged(json!({"image": "elsewhere.example/app:0.9"}), container);
    let spec = json!({"spec": {"replicas": 0, "template": {"spec": {"containers": [container]}}}});
    t.apply(merged(crd("Widget").0, helms.clone()));
    t.apply(object(DEPLOYMENT, HERE, "chart", merged(helms, spec)));
    let bundle = app().owns(crd("Widget")).container(json!({"args": ["--level=info"]}));
    t.offer(&[&bundle]);
    t.subscribe(&bundle, json!({}));
    bundle
}

fn settings_that_only_the_chart_has_are_a_hazard_until_the_config_has_them(t: &mut Story) {
    let env = json!([{"name": "POLICY", "value": "retain"}, {"name": "TOKEN", "value": "hunter2"}]);
    let args = [
        "--level",
        "info",
        "--deletion-policy",
        "$(POLICY)",
        "--password=hunter2",
        "--to=db://u:hunter2@h",
        "hunter2!",
    ];

    let bundle = after_a_chart(t, json!({"args": args, "env": env}));

    assert_eq!(hazards(t, &bundle)[1], "changed-settings:deployment/chart@1.0.0");
    let message = t.plan(&bundle, "Planning")["status"]["hazards"][1]["message"].to_string();
    assert_mentions(&message, &["--deletion-policy=retain", "TOKEN", "--password", "--to"]);
    assert!(!message.contains("hunter2") && !message.contains("--level"));
    let patches = json!([{"container": "operator", "appendArgs": args[2..]}]);
    t.amend(&bundle, json!({"config": {"patches": patches, "env": env}}));
    assert_eq!(hazards(t, &bundle).len(), 1);
}

fn the_charts_webhooks_are_named_and_keep_it_from_being_ready_while_nothing_answers(t: &mut Story) {
    let client = json!({"service": {"namespace": HERE, "name": "chart"}});
    let hook = json!({"name": "a.example.com", "clientConfig": client, "rules": [{"apiGroups": ["example.com"]}]});
    t.apply(object(VALIDATING_WEBHOOK, "", "chart-hooks", json!({"webhooks": [hook]})));
    let bundle = after_a_chart(t, json!({}));
    assert_mentions(&lines(&t.plan(&bundle, "Planning")["status"]["warnings"]), &["chart-hooks"]);

    t.amend(&bundle, upgrade(json!({"acceptHazards": hazards(t, &bundle)})));
    t.wait(2 * TIMEOUT);

    t.shows(&bundle, "Ready", Reason::ForeignWebhook);
    t.delete(VALIDATING_WEBHOOK, "/chart-hooks");
    t.installed(&bundle);
}

fn a_crd_that_is_taken_over_is_labelled_as_protected_only_once(t: &mut Story) {
    const LABEL: &str = "keelson.dev/protected";
    let label = |t: &Story| t.get(CRD, "widgets.example.com")["metadata"]["labels"][LABEL].take();
    let v1 = after_a_chart(t, json!({}));

    t.amend(&v1, upgrade(json!({"acceptHazards": hazards(t, &v1)})));

    assert_eq!(label(t), "true");
    t.patch(CRD, "widgets.example.com", json!({"metadata": {"labels": {LABEL: null}}}));
    t.offer(&[&v1, &v1.next("1.1.0")]);
    assert_eq!((label(t), t.history(&v1).len()), (Value::Null, 2));
}
