//! `keelson bundle init`.

use serde_json::{Value, json};

use crate::workspace::Workspace;

/// As kustomize renders a project with a webhook.
pub const MANIFESTS: &str = include_str!("lamp.yaml");
const INIT: &str = "bundle init lamp.yaml --package lamp --version 1.1.0 --out out";

fn yaml(space: &Workspace, name: &str) -> Value {
    serde_saphyr::from_str(&space.read(&format!("out/manifests/{name}.yaml"))).unwrap()
}

#[test]
fn manifests_become_a_valid_bundle() {
    let space = Workspace::new();
    space.write("lamp.yaml", MANIFESTS);

    let printed = space.run(&format!("{INIT} --replaces 1.0.0 --channel beta"), 0);

    let files: Vec<_> = printed.stdout.lines().filter_map(|it| it.rsplit('/').next()).collect();
    let shipped = [
        "lamp-auth.clusterrolebinding.yaml",
        "lamp-viewer.clusterrole.yaml",
        "lamp.v1.1.0.clusterserviceversion.yaml",
        "lamps.light.example.com.customresourcedefinition.yaml",
        "annotations.yaml",
    ];
    assert_eq!(files, shipped);
    space.run("bundle validate --strict out", 0);
    let csv = yaml(&space, "lamp.v1.1.0.clusterserviceversion");
    let (spec, install) = (&csv["spec"], &csv["spec"]["install"]["spec"]);
    assert_eq!(spec["replaces"], "lamp.v1.0.0");
    let owned = json!([{"name": "lamps.light.example.com", "version": "v1", "kind": "Lamp"}]);
    assert_eq!(spec["customresourcedefinitions"]["owned"], owned);
    assert_eq!(install["permissions"][0]["rules"][0]["resources"], json!(["leases"]));
    assert_eq!(install["clusterPermissions"][0]["serviceAccountName"], "lamp");
    assert_eq!(install["clusterPermissions"][0]["rules"][0]["resources"], json!(["lamps"]));
    let hook = &spec["webhookdefinitions"][0];
    let found = ["type", "deploymentName", "containerPort", "targetPort", "webhookPath"];
    let wanted = json!(["ValidatingAdmissionWebhook", "lamp", 443, 9443, "/validate"]);
    assert_eq!(Value::from_iter(found.map(|key| hook[key].clone())), wanted);
    let deployment = &install["deployments"][0];
    assert_eq!(deployment["label"], json!({"release": "4.10"}));
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "lamp-service-cert");
    assert!(pod["containers"][0]["env"][0].to_string().contains("olm.targetNamespaces"));
    assert_eq!(
        spec["relatedImages"][0],
        json!({"name": "bulb", "image": "registry.example/bulb:2"})
    );
    let subjects = &yaml(&space, "lamp-auth.clusterrolebinding")["subjects"];
    assert_eq!(*subjects, json!([{"kind": "ServiceAccount", "name": "lamp"}]));
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let space = Workspace::new();
    space.write("lamp.yaml", MANIFESTS);

    let said = space.run(&format!("{INIT} --strict"), 1).stderr;

    for lost in [
        "DaemonSet lamp-agent is left out",
        "RoleBinding lamp-reader is left out: it is in another namespace",
        "Lamp desk is left out",
        "webhook check.light.example.com loses its namespaceSelector",
        "Deployment lamp names the namespace lamp-system",
    ] {
        let line = said.lines().find(|line| line.contains(lost));
        assert!(line.is_some_and(|it| it.contains(": lamp.yaml:")), "{lost}\n{said}");
    }
    assert!(!space.path("out").exists());
}

#[test]
fn a_binding_to_an_account_outside_the_bundle_fails_a_strict_conversion() {
    let space = Workspace::new();
    let account = json!({"kind": "ServiceAccount", "name": "scraper", "namespace": "monitoring"});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": "scraping"}, "subjects": [account],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    });
    space.write("lamp.yaml", format!("{MANIFESTS}\n---\n{binding}"));

    let said = space.run(&format!("{INIT} --strict"), 1).stderr;

    let line = said.lines().find(|line| line.contains("ClusterRoleBinding scraping"));
    assert!(line.is_some_and(|it| it.contains("monitoring/scraper")), "{said}");
    assert!(!said.contains("lamp-system/lamp"), "{said}");
}

#[test]
fn a_conversion_webhook_moves_to_the_csv() {
    let space = Workspace::new();
    let conversion = "  scope: Namespaced\n  conversion: {strategy: Webhook, webhook: \
        {conversionReviewVersions: [v1], clientConfig: {service: {name: lamp-webhook, path: /convert}}}}";
    space.write("lamp.yaml", MANIFESTS.replace("  scope: Namespaced", conversion));

    space.run(INIT, 0);

    let spec = &yaml(&space, "lamp.v1.1.0.clusterserviceversion")["spec"];
    assert_eq!(spec["webhookdefinitions"][1]["conversionCRDs"], json!(["lamps.light.example.com"]));
    let modes = spec["installModes"].as_array().unwrap().iter();
    let modes: Vec<_> = modes.filter(|it| it["supported"] == true).map(|it| &it["type"]).collect();
    assert_eq!(modes, ["AllNamespaces"]);
}

#[test]
#[ignore = "needs kubectl"]
fn what_kustomize_makes_of_a_kubebuilder_project_needs_no_cert_manager() {
    let space = Workspace::new();
    let project = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/kubebuilder/default");
    let mut kubectl = std::process::Command::new("kubectl");
    let built = kubectl.args(["--kubeconfig=/dev/null", "kustomize", project]).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    space.write("kiln.yaml", &built.stdout);
    let init = "bundle init kiln.yaml --package kiln --version 1.0.0 --out";

    let said = space.run(&format!("{init} out"), 0).stderr;

    space.run("bundle validate --strict out", 0);
    assert!(
        said.contains("kiln-metrics-certs is left out: its volume gets the webhooks'"),
        "{said}"
    );
    assert_eq!((said.lines().count(), said.matches("is not needed").count()), (3, 2), "{said}");
    let spec = &yaml(&space, "kiln.v1.0.0.clusterserviceversion")["spec"];
    let hooks = spec["webhookdefinitions"].as_array().unwrap().iter();
    let hooks = hooks.map(|it| json!([it["webhookPath"], it["deploymentName"], it["targetPort"]]));
    let wanted =
        ["/mutate", "/validate", "/convert"].map(|it| json!([it, "kiln-controller-manager", 9443]));
    assert_eq!(Vec::from_iter(hooks), wanted);
    let install = &spec["install"]["spec"];
    for list in ["permissions", "clusterPermissions"] {
        assert_eq!(install[list][0]["serviceAccountName"], "kiln-controller-manager");
    }
    let volumes = &install["deployments"][0]["spec"]["template"]["spec"]["volumes"];
    for volume in [&volumes[0], &volumes[1]] {
        assert_eq!(volume["secret"]["secretName"], "kiln-controller-manager-service-cert");
    }
    assert_eq!(volumes[1]["secret"]["items"][0], json!({"key": "olmCAKey", "path": "ca.crt"}));
    let crd = yaml(&space, "firings.clay.example.com.customresourcedefinition");
    assert_eq!(crd["metadata"], json!({"name": "firings.clay.example.com"}));
    assert_eq!(crd["spec"]["conversion"], Value::Null);

    let foreign = space.read("kiln.yaml").replace("kiln-metrics-service.", "database.");
    space.write("kiln.yaml", foreign);
    let said = space.run(&format!("{init} other"), 0).stderr;
    assert!(said.contains("will wait for the Secret metrics-server-cert"), "{said}");
    assert!(said.contains("Issuer kiln-selfsigned-issuer is left out"), "{said}");
}

#[test]
fn bad_input_is_refused_with_its_cause_and_nothing_is_written() {
    let space = Workspace::new();
    let wide = MANIFESTS.replace("[light.example.com], apiVersions", "['*'], apiVersions");
    for (text, cause) in [
        ("", "there is no Deployment"),
        ("kind: A\nb: [", "lamp.yaml:2"),
        ("replicas: 3", "lamp.yaml:1: this lacks a kind"),
        (&wide, "may not intercept API group *"),
    ] {
        space.write("lamp.yaml", text);
        let said = space.run(INIT, 1).stderr;
        assert!(said.contains(cause) && !space.path("out").exists(), "{said}");
    }
    space.write("config/kustomization.yaml", "resources: []");
    let said = space.run(&INIT.replace("lamp.yaml", "config"), 1).stderr;
    assert!(said.contains("kubectl kustomize"), "{said}");
    space.run("bundle init lamp.yaml --out out", 2);

    space.write("lamp.yaml", MANIFESTS);
    space.write("out/notes", "mine");
    assert!(space.run(INIT, 1).stderr.contains("not an empty folder"));
}

#[test]
fn a_chart_without_helm_says_what_to_install() {
    let space = Workspace::new();
    space.write("chart/Chart.yaml", "name: lamp");
    let mut init = space.command("bundle init chart --out out");
    let ended = init.env("PATH", space.path("empty")).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("needs the program helm"));
}

#[test]
fn one_channel_is_not_made_the_default_and_lost_annotations_are_named() {
    let space = Workspace::new();
    let manifests = MANIFESTS
        .replace("  labels: {release", "  annotations: {reload: auto}\n  labels: {release")
        .replace("args: [", "args: [--helper-image, 'other.example/helper:1', ");
    space.write("lamp.yaml", manifests);

    let said = space.run(&format!("{INIT} --channel beta"), 0).stderr;

    assert!(said.contains("Deployment lamp loses its annotations"), "{said}");
    assert!(!space.read("out/metadata/annotations.yaml").contains("default"));
    let csv = yaml(&space, "lamp.v1.1.0.clusterserviceversion");
    assert_eq!(csv["spec"]["relatedImages"][0]["image"], "other.example/helper:1");
    space.run(&format!("{INIT}2 --channel stable --channel beta"), 0);
    assert!(space.read("out2/metadata/annotations.yaml").contains("default.v1: stable"));
}

#[test]
#[ignore = "needs helm"]
fn what_a_chart_asks_of_the_cluster_is_kept_or_named() {
    let space = Workspace::new();
    let api = "monitoring.coreos.com/v1";
    space.write("chart/templates/all.yaml", MANIFESTS);
    let monitor = format!("apiVersion: {api}\nkind: ServiceMonitor\nmetadata:\n  name: lamp");
    let guarded =
        format!("{{{{ if .Capabilities.APIVersions.Has {api:?} }}}}\n{monitor}\n{{{{ end }}}}");
    space.write("chart/templates/monitor.yaml", guarded);
    let init = |range: &str, flags: &str| {
        let chart = format!("apiVersion: v2\nname: lamp\nversion: 1.0.0\nkubeVersion: '{range}'");
        space.write("chart/Chart.yaml", chart);
        std::fs::remove_dir_all(space.path("out")).ok();
        let said = space.run(&format!("bundle init chart --out out{flags}"), 0).stderr;
        (yaml(&space, "lamp.v1.0.0.clusterserviceversion")["spec"]["minKubeVersion"].take(), said)
    };

    for (range, minimum, is_whole) in [
        (">=1.19.0-0", json!("1.19.0"), true),
        ("> 1.18", json!("1.19.0"), true),
        (">= v1.17.2, < 3 || ~1.16.x", json!("1.16.0"), false),
        ("1.15 - 2.0", json!("1.15.0"), false),
        ("<3.0.0", Value::Null, false),
    ] {
        let (found, said) = init(range, "");
        assert_eq!((found, !said.contains("kubeVersion")), (minimum, is_whole), "{range}");
        assert!(said.contains(&format!("--api-versions {api}")), "{said}");
    }
    let (_, said) = init(">=1.19", &format!(" --api-versions {api}"));
    assert!(!said.contains("--api-versions"), "{said}");
    assert_eq!(yaml(&space, "lamp.servicemonitor")["apiVersion"], api);
}

#[test]
fn slips_that_show_only_on_a_cluster_fail_strict_validation() {
    let space = Workspace::new();
    space.write("lamp.yaml", MANIFESTS);
    space.run(&format!("{INIT} --replaces 1.0.0"), 0);
    let csv = "out/manifests/lamp.v1.1.0.clusterserviceversion.yaml";
    let argument = "--lease-namespace=lamp-system";
    for (file, right, wrong, told) in [
        (csv, "lamp.v1.0.0", "1.0.0", "1.0.0 is a version"),
        (csv, r#""lamp","volumes""#, r#""lmap","volumes""#, "ServiceAccount lmap"),
        (csv, argument, "--in=release-namespace-placeholder", "is never filled in"),
        (csv, argument, "--helper=registry.example/helper:1", "list it in spec.relatedImages"),
    ] {
        let original = serde_saphyr::from_str::<Value>(&space.read(file)).unwrap().to_string();
        space.write(file, original.replace(right, wrong));
        let said = space.run("bundle validate --strict out", 1).stderr;
        assert!(said.contains(told) && said.contains("found 1 error"), "{said}");
        space.run("bundle validate out", 0);
        space.write(file, original);
    }
}

#[test]
#[ignore = "needs helm and KEELSON_TEST_DATA"]
fn real_charts_own_no_shared_crd_and_one_with_its_own_certificates_is_refused() {
    let data = std::env::var("KEELSON_TEST_DATA").expect("it is set");
    let space = Workspace::new();

    space.run(&format!("bundle init {data}/charts/cloudnative-pg-0.29.0.tgz --out refused"), 1);
    space.run(&format!("bundle init {data}/charts/s3-chart-1.10.0.tgz --out out"), 0);

    let csv = yaml(&space, "s3-chart.v1.10.0.clusterserviceversion");
    let owned = csv["spec"]["customresourcedefinitions"]["owned"].as_array().unwrap().iter();
    assert_eq!(Vec::from_iter(owned.map(|it| &it["name"])), ["buckets.s3.services.k8s.aws"]);
    let shared = yaml(&space, "fieldexports.services.k8s.aws.customresourcedefinition");
    assert_eq!(shared["spec"]["group"], "services.k8s.aws");
}
