//! Hooks, and what an uninstall leaves.

use super::*;

fn hook(name: &str, events: &str, more: Value) -> String {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "hook", "image": name}]});
    let metadata =
        json!({"name": name, "annotations": merged(json!({"helm.sh/hook": events}), more)});
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    format!(
        "---\n{:#}\n",
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    )
}

fn tell_kubelet(t: &Test, what: &str, image: &str) {
    let annotations = json!({format!("stand-in.keelson.dev/{what}"): image});
    t.patch(NAMESPACE, &t.name, json!({"metadata": {"annotations": annotations}}));
}

#[test]
#[ignore = "needs a cluster"]
fn hooks_run_once_by_weight_though_the_controller_is_killed() {
    let t = Test::private(&[]);
    let gone = json!({"helm.sh/hook-weight": "-1", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let hooks = hook("after", "post-install", json!({}))
        + &hook("second", "pre-install", json!({}))
        + &hook("the-first", "pre-install", gone);
    let (app, jobs) = (chart(&t, "1.0.0", &[("templates/hooks.yaml", &hooks)]), t.record(JOB));
    tell_kubelet(&t, "hold", "second");
    t.offer_charts(&[&app]);
    t.subscribe_chart(&app, json!({"installPlanApproval": "Manual"}));
    let plan = t.approve_next();
    t.wait(JOB, "second", Object::exists);

    t.cluster.stop_controller("KILL");
    assert!(t.list(DEPLOYMENT).is_empty());
    tell_kubelet(&t, "hold", "");
    t.cluster.start_controller(&[]);

    t.runs_chart(&app);
    let shown = plan["status"]["changeDetails"].items().iter().filter(|it| it["verb"] == "run");
    let mut made = jobs.through(&t.get(JOB, "after"));
    made.sort_by_key(|job| made_at(&jobs, job));
    made.dedup_by_key(|job| job.uid().to_owned());
    assert_eq!(Vec::from_iter(made.iter().map(Object::name)), ["the-first", "second", "after"]);
    assert_eq!(Vec::from_iter(shown.map(|it| &it["name"])), ["the-first", "second", "after"]);
    t.gone(JOB, "the-first");
}

fn made_at(jobs: &Recording, job: &Value) -> u64 {
    jobs.first(|it| it.uid() == job.uid()).revision()
}

#[test]
#[ignore = "needs a cluster"]
fn a_hook_that_fails_leaves_the_old_version_running() {
    let t = Test::new();
    let v1 = chart(&t, "1.0.0", &[]);
    let v2 =
        chart(&t, "1.1.0", &[("templates/hook.yaml", &hook("migrate", "pre-upgrade", json!({})))]);
    install(&t, &v1, json!({}));
    let running = t.get(DEPLOYMENT, &v1.name);
    tell_kubelet(&t, "crash", "migrate");

    t.push_chart(&v2);

    t.wait(SUBSCRIPTION, &v1.name, |it| it.condition("UpgradeHeld")["reason"] == "FailedBefore");
    assert_eq!(
        t.get(DEPLOYMENT, &v1.name)["metadata"]["generation"],
        running["metadata"]["generation"]
    );
    tell_kubelet(&t, "crash", "");
    t.amend_chart(&v1, json!({"upgrade": {"retry": "1"}}));
    t.runs_chart(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn an_uninstall_deletes_no_crd_custom_resource_claim_password_namespace_or_kept_object() {
    let t = Test::new();
    let (widgets, databases, home) = (t.crd("Widget"), t.crd("Database"), t.unique("data"));
    let lasting = format!(
        "{:#}\n---\n{:#}\n{}---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {home} }} }}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: kept, annotations: {{helm.sh/resource-policy: keep}} }} }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: data, namespace: {home} }}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}} }} }}",
        widgets.0,
        databases.object("shipped", json!({"size": 2})),
        hook("farewell", "pre-delete", json!({})),
    );
    let app = chart(
        &t,
        "1.0.0",
        &[("templates/lasting.yaml", &lasting), ("crds/databases.yaml", &databases.0.to_string())],
    );
    install(&t, &app, json!({}));
    let (jobs, widget) = (t.record(JOB), t.apply(widgets.object("a", json!({"size": 1}))));

    t.delete(SUBSCRIPTION, &app.name);
    t.gone(SUBSCRIPTION, &app.name);

    jobs.first(|it| it.name() == "farewell" && it.is("Complete"));
    t.gone(DEPLOYMENT, &app.name);
    let claim = t.cluster.namespace(&home).get(VOLUME_CLAIM, "data");
    for object in [
        claim,
        t.get(NAMESPACE, &home),
        t.get(CONFIG_MAP, "kept"),
        t.get(SECRET, &app.name),
        t.get(databases.kind(), "shipped"),
        t.get(widgets.kind(), widget.name()),
    ] {
        assert!(object.exists() && !object["metadata"]["deletionTimestamp"].exists(), "{object}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_counts_the_objects_of_a_charts_crds_before_it_deletes_them() {
    let t = Test::new();
    let widgets = t.crd("Widget");
    let app = chart(&t, "1.0.0", &[("crds/widgets.yaml", &widgets.0.to_string())]);
    install(&t, &app, json!({}));
    t.apply(widgets.object("a", json!({"size": 1})));

    let said = admin(&t, &format!("uninstall {} --purge --confirm-purge", app.name)).run();

    assert_mentions(&said, &[&format!("1 of {}", widgets.name())]);
    t.gone(CRD, widgets.name());
}
