use std::collections::BTreeSet;
use std::path::PathBuf;

use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::json;

use super::*;
use crate::content::catalog::tests::COMMUNITY;
use crate::content::catalog::{Entry, Requirement};
use crate::sources::fetch::Source;

const CSV: &str = "\
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: lamp.v1.0.0
spec:
  version: 1.0.0
  installModes: [{type: AllNamespaces, supported: true}]
  customresourcedefinitions:
    owned: [{name: lamps.example.com, version: v1, kind: Lamp}]
";

const ANNOTATIONS: &str = "\
annotations:
  operators.operatorframework.io.bundle.mediatype.v1: registry+v1
  operators.operatorframework.io.bundle.package.v1: lamp
  operators.operatorframework.io.bundle.channels.v1: stable
";

fn crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let (name, schema) = (format!("{plural}.example.com"), json!({"openAPIV3Schema": {}}));
    let versions =
        ["v1", "v2"].map(|it| json!({"name": it, "storage": it == "v1", "schema": schema}));
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": kinds::CRD, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// A valid bundle, with `changes` laid over it. An empty text removes the file.
fn lamp(changes: &[(&str, &str)]) -> Report {
    Bundle::inspect(&files_of_lamp(changes))
}

fn files_of_lamp(changes: &[(&str, &str)]) -> Files {
    let crd = crd("Lamp");
    let base = [
        ("manifests/csv.yaml", CSV),
        ("manifests/crd.json", &crd),
        ("metadata/annotations.yaml", ANNOTATIONS),
    ];
    let mut files: Files =
        base.iter().chain(changes).map(|&(path, text)| (path.into(), text.into())).collect();
    files.retain(|_, bytes| !bytes.is_empty());
    files
}

fn messages(report: &Report) -> Vec<String> {
    report.faults.iter().map(|fault| format!("{:?} {fault}", fault.severity)).collect()
}

pub(crate) fn real_data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var("KEELSON_TEST_DATA").unwrap()).join(path)
}

#[test]
fn an_authors_slips_are_mended_and_content_is_left_alone() {
    let csv = "
apiVersion: v1alpha1
kind: ClusterServiceVersion
metadata:
  name: lamp.v1.0.0
  creationTimestamp: null
  annotations: {certified: false, tested: 4.10, empty: }
status: {phase: Succeeded}
spec:
  Version: 1.0.0
  MinKubeVersion: 1.30
  skips:
  keywords: light
  install:
    spec:
      permissions: [{serviceAccountName: lamp, rules: [{apiGroups: [~], verbs: [get]}]}]
      deployments:
        - name: lamp
          spec:
            replicas: '2'
            template:
              spec:
                fieldOfTheFuture: {a: null}
                volumes: [{name: tmp, emptyDir: {}}]
                Containers:
                  - env: [{name: A, value: 0755}, {name: B, value: yes}, {name: C, value: ''}]
                    resources: {limits: {cpu: 0.5}}
                    readinessProbe: {httpGet: {port: '8081'}}
                    livenessProbe: {httpGet: {port: http}}
";
    let pod = json!({
        "fieldOfTheFuture": {"a": null},
        "volumes": [{"name": "tmp", "emptyDir": {}}],
        "containers": [{
            "env": [{"name": "A", "value": "0755"}, {"name": "B", "value": "yes"}, {"name": "C", "value": ""}],
            "resources": {"limits": {"cpu": "0.5"}},
            "readinessProbe": {"httpGet": {"port": 8081}},
            "livenessProbe": {"httpGet": {"port": "http"}},
        }],
    });
    let expected = json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": "lamp.v1.0.0", "annotations": {"certified": "false", "tested": "4.10", "empty": ""}},
        "spec": {
            "version": "1.0.0", "minKubeVersion": "1.30", "keywords": ["light"], "displayName": "",
            "install": {"strategy": "deployment", "spec": {
                "permissions": [{"serviceAccountName": "lamp", "rules": [{"apiGroups": [""], "verbs": ["get"]}]}],
                "deployments": [{"name": "lamp", "spec": {"replicas": 2, "template": {"spec": pod}}}],
            }},
        },
    });
    assert_eq!(lamp(&[("manifests/csv.yaml", csv)]).bundle.unwrap().csv, expected);
}

#[test]
fn a_crds_schema_is_untouched() {
    let schema =
        json!({"openAPIV3Schema": {"default": null, "properties": {"Name": {"enum": [1, null]}}}});
    let mut crd: Value = serde_json::from_str(&crd("Lamp")).unwrap();
    crd["spec"]["versions"][0]["schema"] = schema;
    assert_eq!(lamp(&[("manifests/crd.json", &crd.to_string())]).bundle.unwrap().objects, [crd]);
}

#[test]
fn every_object_is_read_and_litter_is_not() {
    let several = "
kind: ClusterRole
metadata: {name: no-api-version}
---
kind: List
items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {version: 1.10}}]
---
{apiVersion: iam.example.com/v1, kind: Role, metadata: {name: example}, rules: 7}
";
    let report = lamp(&[
        ("manifests/more.yml", several),
        ("manifests/.DS_Store", "\0\0["),
        ("manifests/csv.yaml~", "["),
        ("manifests/README.md", "a: b: c"),
        ("manifests/old/csv.yaml", CSV),
    ]);
    assert_eq!(
        messages(&report),
        [
            "Warning manifests/README.md: this file is not YAML or JSON and is left out",
            "Warning manifests/more.yml:8: Role example (iam.example.com/v1) is not a kind that a bundle may ship, and is never applied",
            "Warning manifests/old/csv.yaml: subfolders are not read; move this file up to manifests/",
        ]
    );
    let objects = report.bundle.unwrap().objects;
    assert_eq!(objects.len(), 4);
    assert_eq!(objects[1]["apiVersion"], "rbac.authorization.k8s.io/v1");
    assert_eq!(objects[2]["data"]["version"], "1.10");
}

#[test]
fn only_files_that_are_read_are_published() {
    let files = [
        ("manifests/csv.yaml", CSV),
        ("manifests/logins.json", r#"{"auths": {}}"#),
        ("manifests/old/csv.yaml", CSV),
        ("metadata/annotations.yaml", ANNOTATIONS),
        ("metadata/kubeconfig", "kind: Config"),
    ];
    let used = used_files(&files.map(|(path, text)| (path.into(), text.into())).into());
    assert_eq!(
        used.keys().collect::<Vec<_>>(),
        ["manifests/csv.yaml", "metadata/annotations.yaml"]
    );
}

#[test]
fn a_slip_in_an_owned_kind_does_not_give_up_the_crd() {
    let csv = CSV.replace("kind: Lamp", "kind: Lamps");
    let entry = Entry::of(&lamp(&[("manifests/csv.yaml", &csv)]).bundle.unwrap());
    assert_eq!((entry.owns.len(), entry.ships.len()), (2, 0));
}

#[test]
fn metadata_is_known_by_its_keys_and_keeps_its_spelling() {
    let annotations = ANNOTATIONS.replace("stable", "4.10");
    let needs = "
dependencies:
  - {type: olm.package, value: {packageName: bulb, version: '>=1.0.0'}}
  - {type: olm.gvk, value: {group: a.example, version: v1, kind: Wire}}
properties:
  - {type: colour, value: red}
";
    let bundle = lamp(&[
        ("metadata/annotations.yaml", ""),
        ("metadata/a.yml", &annotations),
        ("metadata/needs", needs),
        ("manifests/helper.json", &crd("Helper")),
    ]);
    let bundle = bundle.bundle.unwrap();
    assert_eq!(bundle.channels, ["4.10"]);

    let entry = Entry::of(&bundle);
    let names = |apis: &[property::Gvk]| apis.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(names(&entry.owns), ["Lamp.v1.example.com", "Lamp.v2.example.com"]);
    assert_eq!(names(&entry.ships), ["Helper.v1.example.com", "Helper.v2.example.com"]);
    assert_eq!(
        entry.requires[0],
        Requirement::Package { name: "bulb".into(), range: ">=1.0.0".into() }
    );
    assert!(matches!(&entry.requires[1], Requirement::Api(api) if api.kind == "Wire"));
    assert_eq!(entry.properties, [Property::new("colour", json!("red"))]);
}

#[test]
fn each_fault_names_its_file_and_field() {
    let csv = |from, to| ("manifests/csv.yaml", CSV.replace(from, to));
    let annotations = |from, to| ("metadata/annotations.yaml", ANNOTATIONS.replace(from, to));
    let cases = [
        (csv(CSV, ""), "Fatal manifests: there is no ClusterServiceVersion"),
        (
            csv("  version: 1.0.0", "  version: v1"),
            "Fatal manifests/csv.yaml:6: spec.version \"v1\" is not",
        ),
        (csv("true", "maybe"), "csv.yaml:7: spec.installModes[0].supported must be true or false"),
        (
            csv("name: lamp.v1.0.0", "x: y"),
            "csv.yaml:3: this ClusterServiceVersion has no metadata.name",
        ),
        (
            csv("version: v1,", "version: v3,"),
            "owns version \"v3\" of CRD lamps.example.com, which manifests/crd.json:1",
        ),
        (
            csv("kind: Lamp", "kind: LAMP"),
            "Warning manifests/csv.yaml:9: the CSV gives CRD lamps.example.com the kind \"LAMP\", but it is Lamp",
        ),
        (csv("spec:", "spec: a: b"), "Fatal manifests/csv.yaml:5: not valid YAML"),
        (
            csv("spec:", "  annotations: {olm.properties: x}\nspec:"),
            "olm.properties must be a JSON list",
        ),
        (
            ("manifests/crd.json", String::new()),
            "owns CRD lamps.example.com, which is not in manifests/",
        ),
        (
            ("manifests/crd.json", crd("Lamp").replace("k8s.io/v1", "k8s.io/v1beta1")),
            "Warning manifests/crd.json:1: CRD lamps.example.com is apiextensions.k8s.io/v1beta1",
        ),
        (
            ("manifests/two.yaml", CSV.replace("v1.0.0", "v2")),
            "two.yaml:1: a second ClusterServiceVersion",
        ),
        (
            (
                "metadata/d.yaml",
                "dependencies: [{type: olm.package, value: {version: 1.0.0}}]".into(),
            ),
            "Fatal metadata/d.yaml:1: property olm.package.required: packageName is missing",
        ),
        (
            ("metadata/d.yaml", "dependancies: []".into()),
            "Warning metadata/d.yaml:1: this has none of the keys",
        ),
        (annotations(ANNOTATIONS, ""), "Fatal metadata/annotations.yaml: no file in metadata/"),
        (
            annotations("lamp", "Lamp"),
            "Invalid metadata/annotations.yaml:3: operators.operatorframework.io.bundle.package.v1 is \"Lamp\"",
        ),
        (annotations("stable", ""), "channels.v1 is missing"),
        (annotations("registry+v1", "helm"), "only registry+v1 is read"),
    ];
    for ((path, text), expected) in cases {
        let found = messages(&lamp(&[(path, &text)]));
        assert!(matches!(&found[..], [only] if only.contains(expected)), "{expected}: {found:#?}");
    }
}

#[test]
fn a_slip_that_would_silently_lose_something_is_pointed_out() {
    let pod = json!({"spec": {"containers": [{"name": "main"}]}});
    let deployment = json!({"name": "lamp", "spec": {"selector": {"matchLabels": {"app": "lamp"}}, "template": pod}});
    let install =
        json!({"strategy": "deployment", "spec": {"deployments": [deployment], "permisions": []}});
    let csv = format!("{CSV}  replace: lamp.v0.9.0\n  install: {install}\n")
        .replace("AllNamespaces", "AllNamespace");
    let dependency = "dependencies: [{type: olm.pakage, value: {packageName: a, version: 1.0.0}}]";
    let report = lamp(&[
        ("manifests/csv.yaml", &csv),
        ("metadata/dependencies.yaml", dependency),
        ("dependencies.yaml", dependency),
    ]);
    let said = messages(&report).join("\n");
    for words in [
        "spec.replace is not a field; did you mean replaces?",
        "spec.install.spec.permisions is not a field; did you mean permissions?",
        "the type olm.pakage means nothing; did you mean olm.package?",
        "\"AllNamespace\" is none of",
        "selects the label app",
        "container main of Deployment lamp has no image",
        "move it into metadata/",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
}

#[test]
fn a_fault_in_a_part_that_no_install_uses_stops_only_publishing() {
    let in_spec = |line: &str| format!("{CSV}  {line}\n");
    let described = CSV.replace("kind: Lamp", "kind: Lamp, specDescriptors: {a: b}");
    for (path, text, is_used) in [
        ("manifests/csv.yaml", in_spec("icon: {a: b}"), false),
        ("manifests/csv.yaml", in_spec("maintainers: [[a]]"), false),
        ("manifests/csv.yaml", described, false),
        ("metadata/notes.yaml", "a: b: c".into(), false),
        ("metadata/dependencies.yaml", "a: b: c".into(), true),
        ("manifests/csv.yaml", in_spec("webhookdefinitions: {a: b}"), true),
        ("manifests/role.yaml", "a: b: c".into(), true),
    ] {
        let files = files_of_lamp(&[(path, &text)]);
        assert!(Bundle::inspect(&files).bundle.is_none(), "{text}");
        assert_eq!(Bundle::read(&files).is_err(), is_used, "{text}");
    }
}

#[test]
fn all_faults_are_found_in_one_run() {
    let csv = CSV.replace("  version: 1.0.0", "  skips: {a: b}");
    let report = lamp(&[
        ("manifests/csv.yaml", &csv),
        ("manifests/crd.json", ""),
        ("metadata/annotations.yaml", ""),
    ]);
    assert_eq!(report.faults.len(), 4, "{:#?}", messages(&report));
    assert!(report.bundle.is_none());
}

#[test]
fn an_installed_csv_is_a_bundle_with_the_properties_that_olm_noted() {
    let need = Requirement::Package { name: "bulb".into(), range: "1.x".into() };
    let noted = json!({"properties": [need.to_property(), Property::package("lamp", "9.9.9", "")]});
    let mut csv = crate::content::document::parse(CSV.as_bytes()).unwrap().remove(0);
    csv["metadata"]["annotations"] = json!({"operatorframework.io/properties": noted.to_string()});
    let entry = Entry::of(&Bundle::from_objects("lamp", vec![csv]).unwrap());
    assert_eq!(entry.requires, [need]);
    assert_eq!(entry.owns[0].to_string(), "Lamp.v1.example.com");
}

#[test]
fn kinds_are_matched_with_their_group() {
    let kind = |namespaced, add_on| Some(kinds::Traits { namespaced, add_on });
    assert_eq!(kinds::lookup("", "Secret"), kind(true, false));
    assert_eq!(kinds::lookup("console.openshift.io", "ConsoleLink"), kind(false, true));
    assert_eq!(kinds::lookup("iam.services.k8s.aws", "Role"), None);
    assert_eq!(kinds::lookup("apps", "Deployment"), None);
}

#[test]
fn image_references_follow_the_distribution_grammar() {
    let pinned = format!("quay.io/a/b:1@sha256:{}", "0".repeat(64));
    for good in ["busybox", "a/b:V1_2.x", "Host.example:5000/a__b/c-d", "[::1]:5000/a:1", &pinned] {
        assert!(names::is_image(good), "{good}");
    }
    for bad in [
        "",
        "oci://a/b",
        "a/B",
        "a/b:1+2",
        "a/b:",
        "a//b",
        "a/b@sha256:12",
        "a b",
        "${IMAGE}",
        " a",
        "./a/b",
    ] {
        assert!(!names::is_image(bad), "{bad}");
    }
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn every_real_bundle_is_valid_and_has_the_properties_that_opm_derives() {
    let answers = crate::content::document::parse(
        &std::fs::read(real_data("answers/properties.jsonl")).unwrap(),
    )
    .unwrap();
    assert_eq!(Source::below(&real_data("bundles")).unwrap().len(), answers.len());
    let check = |answer: &Value| {
        let name = text(&answer["bundle"]);
        let report = Source::below(&real_data("bundles").join(name)).unwrap()[0].inspect();
        assert!(
            messages(&report).iter().all(|message| message.starts_with("Warning")),
            "{:?}",
            report.faults
        );
        let bundle = report.bundle.unwrap();
        assert_eq!(
            [&bundle.name, &bundle.package],
            [text(&answer["name"]), text(&answer["package"])]
        );
        let set = |list: &Value| items(list).map(Value::to_string).collect::<BTreeSet<_>>();
        assert_eq!(set(&json!(bundle.properties)), set(&answer["properties"]), "{name}");
        assert_eq!(bundle.properties.len(), items(&answer["properties"]).count(), "{name}");
        agrees_with_its_catalog_entry(&bundle);
        for deployment in items(&bundle.csv["spec"]["install"]["spec"]["deployments"]) {
            DeploymentSpec::deserialize(&deployment["spec"]).unwrap();
        }
    };
    std::thread::scope(|scope| {
        for share in answers.chunks(answers.len() / 4) {
            scope.spawn(|| share.iter().for_each(check));
        }
    });
}

/// An installed bundle must look to the resolver just as it did in the catalog.
fn agrees_with_its_catalog_entry(bundle: &Bundle) {
    let facts = |entry: &Entry| {
        let apis = (entry.owns.clone(), entry.ships.clone());
        (apis, entry.min_kube_version.clone(), entry.requires.len())
    };
    let listed = COMMUNITY.packages[&bundle.package].bundles.iter();
    for entry in listed.filter(|entry| *entry.name == bundle.name) {
        assert_eq!(facts(&Entry::of(bundle)), facts(entry), "{}", bundle.name);
    }
}
