//! `keelson adopt`, and the way back to Helm.

use super::*;

fn adopt(t: &Test, chart: &Chart, flags: &str) -> Command {
    admin(t, &format!("adopt {} --repository {} {flags}", chart.name, t.chart_repository()))
}

#[test]
#[ignore = "needs a cluster"]
fn a_release_is_adopted_unchanged_and_can_go_back_to_helm() {
    let t = Test::new();
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
    });
    let (v1, v2) = (
        chart(&t, "1.0.0", &[("templates/data.yaml", &claim.to_string())]),
        chart(&t, "1.1.0", &[]),
    );
    let password = t.unique("sesame");
    let given = json!({"greeting": "ahoy", "password": password});
    [&v1, &v2].into_iter().for_each(|chart| t.push_chart(chart));
    t.helm_on("install", &v1, &given);
    let state =
        || (t.get(DEPLOYMENT, &v1.name)["spec"].take(), t.get(SECRET, &v1.name)["data"].take());
    let before = state();

    let for_git = adopt(&t, &v1, "--dry-run -o yaml").run();
    assert!(
        for_git.contains("ahoy") && !for_git.contains(&password) && t.list(SUBSCRIPTION).is_empty()
    );
    adopt(&t, &v1, "--yes").run();

    t.runs_chart(&v1);
    assert!(t.helm(&format!("uninstall {}", v1.name)).attempt().is_err());
    assert_eq!(state(), before);
    // The claim stays, and may open only with the password that Helm made up.
    let keep = json!({"metadata": {"annotations": {"keelson.dev/keep-values": "true"}}});
    t.patch(SECRET, &v1.name, keep);
    t.approve_next();
    t.runs_chart(&v2);
    assert_eq!(state().1, before.1);
    assert_eq!(arguments(&t, &v2), json!(["ahoy", password]));
    assert!(!all_shown(&t).contains(&password));

    let deployment = t.get(DEPLOYMENT, &v1.name);
    t.amend_chart(&v2, json!({"deletionPolicy": "LetGo"}));
    t.runs_chart(&v2);
    t.kubectl(&format!("delete subscription {}", v1.name)).run();
    t.kubectl(&format!("delete secret --selector owner=keelson,name={}", v1.name)).run();
    t.helm_on("install --take-ownership --no-hooks", &v2, &given);
    assert!(t.get(VOLUME_CLAIM, "data")["metadata"]["deletionTimestamp"].is_null());
    assert!(t.get(VOLUME_CLAIM, "data").exists());
    let after = t.get(DEPLOYMENT, &v1.name);
    assert_eq!((after.uid(), &after["spec"]), (deployment.uid(), &deployment["spec"]));
    assert!(t.list(SUBSCRIPTION).is_empty() && t.list(CSV).is_empty());
    t.helm_on("upgrade --reset-values --take-ownership", &v1, &json!({}));
    assert_eq!(arguments(&t, &v1), json!(["hello", ""]));
    t.helm(&format!("uninstall {}", v1.name)).run();
    t.gone(DEPLOYMENT, &v1.name);
}

#[test]
#[ignore = "needs a cluster"]
fn a_slow_pull_is_awaited_though_its_catalog_source_is_only_supposed() {
    let t = Test::new();
    let (app, proxy) = (chart(&t, "1.0.0", &[]), Proxy::start(&t.cluster));
    t.push_chart(&app);
    t.helm_on("install", &app, &json!({}));
    proxy.fail("/blobs/", Fault::SlowOnce);

    let repository = t.chart_repository().replace(&t.cluster.registry, &proxy.address);
    admin(&t, &format!("adopt {} --repository {repository} --dry-run", app.name)).run();

    let pulls = Vec::from_iter(proxy.requests().into_iter().filter(|it| it.contains("/blobs/")));
    assert_eq!(pulls.len(), 1, "{pulls:?}");
}

const WRITTEN_BY_HELM: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData: {version: v{{ .Chart.Version }} }
---
apiVersion: v1
kind: Secret
metadata: {name: made, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {password: {{ randAlphaNum 16 | quote }} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
"#;

#[test]
#[ignore = "needs a cluster"]
fn helms_hooks_and_string_data_are_no_strangers_after_an_adoption() {
    let t = Test::new();
    let files = [("templates/operator.yaml", WRITTEN_BY_HELM)];
    let [v1, v2] = ["1.0.0", "1.1.0"].map(|version| chart(&t, version, &files));
    [&v1, &v2].into_iter().for_each(|chart| t.push_chart(chart));
    t.helm_on("install", &v1, &json!({}));
    let password = t.get(SECRET, "made")["data"].take();

    adopt(&t, &v1, "--yes").run();

    let plan = t.find(PLAN, |it| it["status"]["hazards"][0].exists());
    let ids = Vec::from_iter(plan["status"]["hazards"].items().iter().map(|it| it["id"].text()));
    assert!(matches!(ids[..], [id] if id.starts_with("data-loss:secret/made/")), "{ids:?}");
    let keep = json!({"metadata": {"annotations": {"keelson.dev/keep-values": "true"}}});
    t.patch(SECRET, "made", keep);
    t.approve_next();
    t.wait(SECRET, "settings", |it| it["data"]["version"] == "djEuMS4w");
    assert_eq!(t.get(SECRET, "made")["data"], password);
}

#[test]
#[ignore = "needs a cluster"]
fn a_release_is_not_adopted_while_flux_manages_it() {
    let t = Test::new();
    let (app, releases) =
        (chart(&t, "1.0.0", &[]), Crd::new("helm.toolkit.fluxcd.io", "HelmRelease"));
    t.push_chart(&app);
    t.helm_on("install", &app, &json!({}));
    t.apply(releases.0.clone());
    eventually("the CRD to be served", || t.try_apply(releases.object("app", json!({}))));
    let marks =
        json!({"helm.toolkit.fluxcd.io/name": "app", "helm.toolkit.fluxcd.io/namespace": t.name});
    t.patch(DEPLOYMENT, &app.name, json!({"metadata": {"labels": marks}}));

    let refusal = adopt(&t, &app, "--yes").attempt().expect_err("Flux would undo it");

    assert_mentions(&refusal, &["HelmRelease", "spec.suspend"]);
    assert!(t.list(SUBSCRIPTION).is_empty());
    t.delete(releases.kind(), "app");
    adopt(&t, &app, "--yes").run();
    t.delete(CRD, releases.name());
}
