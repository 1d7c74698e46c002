//! Values, what templates look up, and the limits on them.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_keeps_what_is_looked_up_and_a_rollback_needs_no_registry() {
    let t = Test::new();
    let [narrow, wide] = [t.crd("Widget"), t.crd("Widget").field("colour", "string")];
    let v1 = chart(&t, "1.0.0", &[("crds/widgets.yaml", &narrow.0.to_string())]);
    let v2 = chart(&t, "1.1.0", &[("crds/widgets.yaml", &wide.0.to_string())]);
    install(&t, &v1, json!({}));
    let first = t.get(SECRET, &v1.name)["data"].take();

    t.push_chart(&v2);
    t.runs_chart(&v2);

    let second = t.get(SECRET, &v1.name)["data"].take();
    assert!(first["kept"] == second["kept"] && first["fresh"] != second["fresh"]);
    let stored = t.apply(wide.object("a", json!({"colour": "red"})));
    t.delete(CATALOG_SOURCE, "charts");
    admin(&t, &format!("rollback {}", v1.name)).run();
    t.runs_chart(&v1);
    assert_eq!(t.get(SECRET, &v1.name)["data"], first);
    assert_eq!(t.get(wide.kind(), "a")["spec"], stored["spec"]);
    t.delete(SECRET, &v1.name);
    t.wait(SECRET, &v1.name, |it| it["data"] == first);
}

#[test]
#[ignore = "needs a cluster"]
fn bad_values_get_the_schemas_message_and_secret_ones_show_nowhere() {
    let t = Test::new();
    let (app, password) = (chart(&t, "1.0.0", &[]), t.unique("sesame"));
    let put_secret = |text: String| {
        let head = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}});
        t.apply(merged(head, json!({"stringData": {"values.yaml": text}})));
    };
    install(&t, &app, json!({}));
    let running = t.get(DEPLOYMENT, &app.name);

    t.amend_chart(&app, values(json!({"replicas": "two"})));
    assert!(t.chart_shows(&app, "RenderFailed").says(&["replicas", "integer"]));
    put_secret(format!("password: '{password}"));
    t.amend_chart(
        &app,
        json!({"config": {"values": null, "valuesFrom": [{"secretKeyRef": {"name": "values"}}]}}),
    );
    t.chart_shows(&app, "ValuesInvalid");
    assert_eq!(t.get(DEPLOYMENT, &app.name)["spec"], running["spec"]);

    put_secret(format!("\u{feff}password: {password}\r\n"));
    t.wait(DEPLOYMENT, &app.name, |it| it.container()["args"][1] == password);
    t.runs_chart(&app);
    assert!(!all_shown(&t).contains(&password));
}

#[test]
#[ignore = "needs a cluster"]
fn what_a_template_makes_of_a_secret_shows_nowhere() {
    let t = Test::new();
    let derived = r#"
{{- $part := .Values.password | splitList ":" | last }}
{{- if eq .Values.greeting "fail" }}{{ fail (print "no use for " $part " or " (b32enc $part) " or " (substr 1 6 $part | replace "e" "u")) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: derived}
data:
  part: {{ $part }}
  encoded: {{ b32enc $part }}
  hashed: {{ sha256sum $part }}
  mangled: "--key={{ $part | replace "e" "3" }}"
  {{ trunc 7 $part }}: as a key
  pin: {{ .Values.pin | int64 | toString | trunc 8 | quote }}
  known: "4711 0815"
  cut: {{ trunc 4 .Values.odd | quote }}
  short: "<{{ trunc 2 .Values.login }}>"
  joined: {{ .Values.login | splitList ":" | last }}
  phrase: --as={{ index (splitList ":" .Values.login) 1 }}
  keys: {{ keys .Values.extra | first }}
  open: {{ .Values.greeting | upper }}-v{{ .Chart.Version }}
"#;
    let app = chart(&t, "7.0.0", &[("templates/derived.yaml", derived)]);
    let head = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}});
    t.apply(merged(head, json!({"stringData": {"values.yaml": "{password: 'me:opensesame', odd: 'Qu!7zGlyph', login: 'qx:known-derived-part:mangledhashed', pin: 471108159, extra: {TOKEN:Zq9slip}}"}})));
    let from = json!([{"secretKeyRef": {"name": "values"}}]);

    install(&t, &app, json!({"config": {"valuesFrom": from, "values": {"greeting": "ahoy"}}}));
    t.amend_chart(&app, values(json!({"greeting": "fail"})));

    assert!(t.chart_shows(&app, "RenderFailed").says(&["no use for"]));
    let data = t.get(CONFIG_MAP, "derived")["data"].take();
    let plan = t.list(PLAN).remove(0);
    let shown =
        format!("{}{}{}", t.get(CONFIG_MAP, plan.name()), plan, t.get(SUBSCRIPTION, &app.name));
    assert_mentions(&shown, &["AHOY-v7.0.0"]);
    let made = ["encoded", "hashed"].map(|key| data[key].text());
    let pieces = "openses op3ns3sam3 Zq9slip 47110815 <qx> mangledhashed known-derived derived-part punsu !7";
    for secret in made.into_iter().chain(pieces.split(' ')) {
        assert!(!shown.contains(secret), "{secret}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn templates_that_loop_or_swallow_memory_are_stopped_and_harm_nobody() {
    let (t, other) = (Test::new(), Test::new());
    let endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
    let greedy =
        r#"{{ $text := "x" }}{{ range until 40 }}{{ $text = print $text $text }}{{ end }}"#;
    let charts = [("endless", endless), ("greedy", greedy)];
    let [endless, greedy] =
        charts.map(|(name, text)| Chart::new(name, "1.0.0", &[("templates/a.yaml", text)]));
    t.offer_charts(&[&endless, &greedy]);

    [&endless, &greedy].into_iter().for_each(|chart| t.subscribe_chart(chart, json!({})));
    install(&other, &chart(&other, "1.0.0", &[]), json!({}));

    assert!(t.chart_shows(&endless, "RenderFailed").says(&["20 seconds"]));
    assert!(t.chart_shows(&greedy, "RenderFailed").says(&["256 MiB"]));
}

#[test]
#[ignore = "needs a cluster"]
fn templates_see_only_their_namespace_and_only_what_a_tenant_may_read() {
    let t = Test::new();
    let seen = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  own: {{ lookup "v1" "ConfigMap" .Release.Namespace "own" | empty | not | quote }}
  secret: {{ lookup "v1" "Secret" .Release.Namespace "" | empty | not | quote }}
  elsewhere: {{ lookup "v1" "ServiceAccount" "olm" "keelson" | empty | not | quote }}
  api: {{ .Capabilities.APIVersions.Has "operators.coreos.com/v1/OperatorGroup" | quote }}
"#;
    let app = Chart::new(&t.unique("app"), "1.0.0", &[("templates/seen.yaml", seen)]);
    let resources = ["configmaps", "clusterserviceversions", "clusterserviceversions/finalizers"];
    t.user("installer", json!([{"apiGroups": ["", "operators.coreos.com"], "resources": resources, "verbs": ["*"]}]));
    t.patch(OPERATOR_GROUP, "group", json!({"spec": {"serviceAccountName": "installer"}}));
    t.wait(OPERATOR_GROUP, "group", |it| it["status"]["serviceAccountRef"].exists());
    t.config_map("own", json!({}));

    install(&t, &app, json!({}));

    let expected = json!({"own": "true", "secret": "false", "elsewhere": "false", "api": "true"});
    assert_eq!(t.get(CONFIG_MAP, "seen")["data"], expected);
}
