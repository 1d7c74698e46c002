//! A chart's passwords, volumes and custom resources.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::faults::snapshot::{record_in, stored};

const SHORT: &str = "c2hvcnQ=";
/// Beside data, this line of the usual chart would hold every plan.
const FRESH: &str = "  fresh: {{ randAlphaNum 20 | b64enc }}\n";

/// A chart with a CRD and one object of it, whose spec is the value `spec`.
fn with_widget(t: &Test, widget: &Crd) -> Chart {
    let object = widget.object("main", json!("SPEC")).to_string();
    let object = object.replace(r#""SPEC""#, "{{ toJson .Values.spec }}");
    let files = [("crds/widget.yaml", &*widget.0.to_string()), ("templates/widget.yaml", &object)];
    let operator = OPERATOR.replace(FRESH, "");
    chart(t, "1.0.0", &[&files[..], &[("templates/operator.yaml", &operator)]].concat())
}

#[test]
#[ignore = "needs a cluster"]
fn a_rotated_password_outlasts_an_upgrade_that_looks_it_up_and_the_rollback() {
    let t = Test::new();
    let [v1, v2] = ["1.0.0", "1.0.1"].map(|version| chart(&t, version, &[]));
    install(&t, &v1, json!({}));
    t.patch(SECRET, &v1.name, json!({"data": {"kept": SHORT}}));
    t.offer_charts(&[&v1, &v2]);
    t.runs_chart(&v2);

    admin(&t, &format!("rollback {}", v1.name)).run();

    t.runs_chart(&v1);
    assert_eq!(t.get(SECRET, &v1.name)["data"]["kept"], SHORT);
}

#[test]
#[ignore = "needs a cluster"]
fn values_that_would_replace_an_admins_item_are_held_and_others_are_not() {
    let t = Test::new();
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "role": {"type": "string"}}});
    let users = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let widget = t.crd("Widget").field("users", "array").edit(|crd| {
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"]["users"] = users;
    });
    let app = with_widget(&t, &widget);
    let user = |name: &str, role: &str| json!({"users": [{"name": name, "role": role}]});
    let users = || t.get(widget.kind(), "main")["spec"]["users"].take();
    install(&t, &app, values(json!({"spec": {"size": 1}})));
    t.patch(widget.kind(), "main", json!({"spec": user("auditor", "reader")}));

    t.amend_chart(&app, values(json!({"spec": user("app", "writer")})));
    t.wait(widget.kind(), "main", |it| it["spec"]["users"].items().len() == 2);
    t.runs_chart(&app);
    let before = users();
    t.amend_chart(&app, values(json!({"spec": user("auditor", "writer")})));

    let plan = t.find(PLAN, |it| it["status"]["hazards"][0].exists());
    assert!(plan["status"]["hazards"][0]["id"].text().starts_with("data-loss:widget/main/"));
    assert_eq!(users(), before);
}

#[test]
#[ignore = "needs a cluster"]
fn a_kind_that_has_gone_is_watched_again_and_only_an_installed_chart_is_purged() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let (app, spec) = (with_widget(&t, &widget), values(json!({"spec": {"size": 1}})));
    let purge = format!("uninstall {} --purge --confirm-purge", app.name);
    install(&t, &app, spec.clone());
    admin(&t, &format!("uninstall {} --yes", app.name)).run();
    t.subscribe_chart(&app, merged(spec.clone(), json!({"installPlanApproval": "Manual"})));
    t.chart_shows(&app, "RequiresApproval");

    assert!(admin(&t, &purge).run().trim_end().ends_with("is uninstalled"));
    assert!(t.get(widget.kind(), "main").exists());
    install(&t, &app, spec.clone());
    admin(&t, &purge).run();
    t.gone(CRD, widget.name());
    install(&t, &app, spec);

    let deleted = t.get(widget.kind(), "main");
    t.delete(widget.kind(), "main");
    t.wait(widget.kind(), "main", |it| it.exists() && it.uid() != deleted.uid());
}

const DATABASE: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: {{ .Values.size }}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: registry.example/db:1}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: check, annotations: {helm.sh/hook: post-upgrade}}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: check, image: "check:{{ .Values.size }}"}]}
"#;

#[test]
#[ignore = "needs a cluster"]
fn claims_outlast_a_failed_scale_up_and_a_scale_down_that_is_patched_to_retain_them() {
    let t = Test::new();
    let operator = OPERATOR.replace(FRESH, "");
    let files = [("templates/operator.yaml", &*operator), ("templates/db.yaml", DATABASE)];
    let app = chart(&t, "1.0.0", &files);
    let crash = json!({"metadata": {"annotations": {"stand-in.keelson.dev/crash": "check:3"}}});
    t.patch(NAMESPACE, &t.name, crash);
    let has_claims = |count: usize| {
        let claims = t.list(VOLUME_CLAIM);
        let is_safe = |it: &Value| {
            !it["metadata"]["deletionTimestamp"].exists()
                && !it["metadata"]["ownerReferences"].exists()
        };
        assert!(claims.len() == count && claims.iter().all(is_safe), "{claims:?}");
    };
    install(&t, &app, values(json!({"size": 2})));

    t.amend_chart(&app, values(json!({"size": 3})));
    t.wait(SUBSCRIPTION, &app.name, |it| it.is("InstallPlanFailed"));
    t.gone(POD, "db-2");
    has_claims(3);

    t.amend_chart(&app, values(json!({"size": 1})));
    t.chart_shows(&app, "Hazard");
    let retain = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}});
    t.amend_chart(&app, json!({"config": {"patches": [{"deployment": "db", "merge": retain}]}}));
    t.runs_chart(&app);
    t.gone(POD, "db-1");
    has_claims(3);
}

const SETTINGS: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData:
  app.conf: |
    level {{ .Values.level }}
    requirepass {{ .Values.password | default (randAlphaNum 16) }}
  {{- if eq (int .Values.size) 3 }}
  backup-key: {{ randAlphaNum 16 | quote }}
  {{- end }}
"#;

#[test]
#[ignore = "needs a cluster"]
fn a_password_in_a_file_holds_a_plan_and_a_failed_change_leaves_the_one_that_it_added() {
    let t = Test::new();
    let operator = OPERATOR.replace(FRESH, "");
    let files = [
        ("templates/operator.yaml", &*operator),
        ("templates/db.yaml", DATABASE),
        ("templates/settings.yaml", SETTINGS),
    ];
    let app = chart(&t, "1.0.0", &files);
    let crash = json!({"metadata": {"annotations": {"stand-in.keelson.dev/crash": "check:3"}}});
    t.patch(NAMESPACE, &t.name, crash);
    install(&t, &app, values(json!({"size": 1, "level": "info"})));
    let before = t.get(SECRET, "settings")["data"].take();

    t.amend_chart(&app, values(json!({"size": 3, "level": "debug"})));
    t.chart_shows(&app, "Hazard");
    assert_eq!(t.get(SECRET, "settings")["data"], before);
    admin(&t, &format!("accept {} data-loss --yes", app.name)).run();

    t.wait(SUBSCRIPTION, &app.name, |it| it.is("InstallPlanFailed"));
    let after = t.wait(SECRET, "settings", |it| it["data"]["app.conf"] == before["app.conf"]);
    assert!(after["data"]["backup-key"].exists());
    t.find(EVENT, |it| it["reason"] == "PasswordKept");

    let keep = json!({"metadata": {"annotations": {"keelson.dev/keep-values": "true"}}});
    t.patch(SECRET, "settings", keep);
    t.amend_chart(&app, values(json!({"size": 1, "level": "warn"})));
    let file =
        |data: &Value| BASE64_STANDARD.decode(data["app.conf"].text()).expect("it is base64");
    let expected = [b"level warn", &file(&before)["level info".len()..]].concat();
    let last = t.wait(SECRET, "settings", |it| file(&it["data"]) == expected);
    assert_eq!(last["data"]["backup-key"], after["data"]["backup-key"]);
}

const UNLESS_FOUND: &str = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}
apiVersion: v1
kind: Secret
metadata: {name: once}
stringData: {password: {{ randAlphaNum 16 | quote }} }
{{- end }}
"#;

fn with_database(t: &Test, version: &str) -> Chart {
    let operator = OPERATOR.replace(FRESH, "");
    let files = [
        ("templates/operator.yaml", &*operator),
        ("templates/db.yaml", DATABASE),
        ("templates/once.yaml", UNLESS_FOUND),
    ];
    chart(t, version, &files)
}

#[test]
#[ignore = "needs a cluster"]
fn a_repair_restores_the_password_that_was_last_set_by_hand() {
    let t = Test::new();
    let app = with_database(&t, "1.0.0");
    install(&t, &app, values(json!({"size": 1})));
    for password in [SHORT, "bGF0ZXI="] {
        t.patch(SECRET, &app.name, json!({"data": {"kept": password}}));
        until("the controller to see the edit", || {
            let mut records = stored(&t, "record").into_iter().map(|it| record_in(&it));
            records.any(|it| {
                it["key"]["namespace"] == t.name && it["editedValues"][0]["value"] == password
            })
        });
    }

    t.delete(SECRET, &app.name);

    assert_eq!(t.wait(SECRET, &app.name, Object::exists)["data"]["kept"], "bGF0ZXI=");
}

#[test]
#[ignore = "needs a cluster"]
fn a_secret_that_was_only_looked_up_holds_the_next_plan_until_it_is_restored() {
    let t = Test::new();
    let [v1, v2, v3] = ["1.0.0", "1.0.1", "1.0.2"].map(|version| with_database(&t, version));
    install(&t, &v1, values(json!({"size": 1})));
    t.offer_charts(&[&v1, &v2]);
    t.runs_chart(&v2);
    let data = t.get(SECRET, "once")["data"].take();
    t.delete(SECRET, "once");

    t.offer_charts(&[&v1, &v2, &v3]);
    t.wait(SUBSCRIPTION, &v3.name, |it| it.is("UpgradeHeld"));
    assert!(!t.get(SECRET, "once").exists());
    t.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "once"}, "data": data}),
    );

    t.runs_chart(&v3);
    assert_eq!(t.get(SECRET, "once")["data"], data);
}
