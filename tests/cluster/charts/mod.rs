//! Helm charts, with the real `helm`.

mod adopting;
mod commands;
mod data;
mod hooks;
mod real_data;
mod sources;
mod values;

use std::process::Command;

use crate::support::*;

const VALUES: &str = "# What it says.\ngreeting: hello\nreplicas: 1\npassword: ''\n";
const SCHEMA: &str =
    r#"{"properties": {"replicas": {"type": "integer"}, "password": {"type": "string"}}}"#;
const OPERATOR: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data:
  kept: {{ if $old }}{{ $old.data.kept }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
  fresh: {{ randAlphaNum 20 | b64enc }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers:
        - name: operator
          image: registry.example/operator:{{ .Chart.Version }}
          args: [{{ .Values.greeting | quote }}, {{ .Values.password | quote }}]
"#;

/// A Deployment and a Secret, which are named after the release, and what `more` files add.
fn chart(t: &Test, version: &str, more: &[(&str, &str)]) -> Chart {
    let files = [
        ("values.yaml", VALUES),
        ("values.schema.json", SCHEMA),
        ("templates/operator.yaml", OPERATOR),
    ];
    Chart::new(&t.unique("app"), version, &[&files, more].concat())
}

fn values(values: Value) -> Value {
    json!({"config": {"values": values}})
}

fn install(t: &Test, chart: &Chart, spec: Value) {
    t.offer_charts(&[chart]);
    t.subscribe_chart(chart, spec);
    t.runs_chart(chart);
}

fn arguments(t: &Test, chart: &Chart) -> Value {
    t.get(DEPLOYMENT, &chart.name).container()["args"].clone()
}

/// `keelson` in a namespace. The arguments are split at spaces.
fn admin(place: &Namespace, arguments: &str) -> Command {
    let mut command = place.cluster.keelson();
    command.args(arguments.split(' ')).args(["-n", &place.name]);
    command
}

/// All that someone who may read no Secret can see of what Keelson does.
fn all_shown(t: &Test) -> String {
    json!([SUBSCRIPTION, PLAN, CSV, CONFIG_MAP, EVENT].map(|kind| t.list(kind))).to_string()
        + &t.cluster.controller_log()
}
