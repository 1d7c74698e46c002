//! `bundle validate`, `bundle render` and `catalog validate`.

use serde_json::{Value, json};

use crate::workspace::{Workspace, json_lines};

#[test]
fn every_bundle_is_checked_and_only_valid_ones_are_results() {
    let work = Workspace::new();
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        work.bundle(version, "stable", json!({}));
    }
    work.write("bundles/lamp/1.0.0/manifests/role.yaml", "kind: Role\nmetadata:\n  name: a: b");
    work.write(
        "bundles/lamp/3.0.0/manifests/job.yaml",
        "{apiVersion: batch/v1, kind: Job, metadata: {name: \"\\e[2J\"}}",
    );
    let printed = work.run("bundle validate missing bundles", 1);
    assert_eq!(
        printed.stdout,
        "bundles/lamp/2.0.0: 2.0.0 is valid\nbundles/lamp/3.0.0: 3.0.0 is valid\n"
    );
    let starts = [
        "error: cannot read missing: ",
        "error: bundles/lamp/1.0.0/manifests/role.yaml:3: not valid YAML",
        "warning: bundles/lamp/3.0.0/manifests/job.yaml:1: Job \\u{1b}[2J (batch/v1)",
        "error: found 2 errors",
    ];
    assert_eq!(printed.stderr.lines().count(), starts.len(), "{}", printed.stderr);
    for (line, start) in printed.stderr.lines().zip(starts) {
        assert!(line.starts_with(start), "{line}");
    }
    work.run("bundle validate bundles/lamp/3.0.0", 0);
    work.run("bundle validate --strict bundles/lamp/3.0.0", 1);
}

#[test]
fn what_a_cluster_would_refuse_or_ignore_is_not_valid() {
    let version = |name: &str, storage: bool| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = |group: &str, versions: Value| {
        let names = json!({"kind": "Lamp", "plural": "lamps"});
        let spec =
            json!({"group": group, "scope": "Namespaced", "names": names, "versions": versions});
        json!({"kind": "CustomResourceDefinition", "metadata": {"name": format!("lamps.{group}")}, "spec": spec})
    };
    let csv = |pointer: &str, key: &str, value: Value| {
        let owned = json!([{"name": "lamps.example.com", "version": "v1", "kind": "Lamp"}]);
        let hook = json!({"type": "ConversionWebhook", "generateName": "c.example.com", "deploymentName": "lamp", "conversionCRDs": ["lamps.example.com"]});
        let template =
            json!({"spec": {"containers": [{"name": "lamp", "image": "registry.example/lamp:1"}]}});
        let install =
            json!({"spec": {"deployments": [{"name": "lamp", "spec": {"template": template}}]}});
        let spec = json!({"customresourcedefinitions": {"owned": owned}, "webhookdefinitions": [hook], "install": install});
        let mut csv: Value = crate::workspace::csv("1.0.0", spec).parse().unwrap();
        csv.pointer_mut(pointer).unwrap()[key] = value;
        csv
    };
    let sound = json!([version("v1", true)]);
    let altered = |right: &str, wrong: &str| {
        crd("example.com", sound.clone())
            .to_string()
            .replace(right, wrong)
            .parse::<Value>()
            .unwrap()
    };
    let default_class = json!({"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1, "globalDefault": true});
    for (file, content) in [
        ("metadata/dependencies.yaml", json!({"dependencies": [{"type": "package", "value": {}}]})),
        ("manifests/csv.json", csv("/metadata/annotations", "olm.skiprange", json!("<1.0.0"))),
        ("manifests/csv.json", csv("/spec/installModes/0", "type", json!("OwnNamespace"))),
        ("manifests/csv.json", csv("/spec/installModes/0", "supported", json!(false))),
        ("manifests/csv.json", csv("/spec/webhookdefinitions/0", "deploymentName", json!("other"))),
        ("manifests/crd.json", crd("example.com", json!([version("v1", false)]))),
        (
            "manifests/crd.json",
            crd("example.com", json!([version("v1", true), version("v1", false)])),
        ),
        ("manifests/crd.json", altered("\"object\"", "\"map\"")),
        ("manifests/other.json", crd("storage.k8s.io", sound.clone())),
        ("manifests/class.json", default_class),
    ] {
        let work = Workspace::new();
        let write = |file: &str, content: &Value| {
            work.write(&format!("bundles/lamp/1.0.0/{file}"), content.to_string())
        };
        work.bundle("1.0.0", "stable", json!({}));
        write("manifests/csv.json", &csv("/spec", "displayName", json!("Lamp")));
        write("manifests/crd.json", &crd("example.com", sound.clone()));
        work.run("bundle validate --strict bundles", 0);

        write(file, &content);

        assert_eq!(work.run("bundle validate bundles", 1).stderr.lines().count(), 2, "{content}");
    }
}

/// Each line with a fault ends in a comment, which is a part of what is said about it.
const FAULTY: [(&str, &str); 2] = [
    (
        "manifests/csv.json",
        "# A list.
kind: List
items:
- {kind: Secret, metadata: {name: a}}
- kind: ClusterServiceVersion
  metadata:
    name: lamp
    annotations:
      olm.skipRange: soon # skipRange is ignored
  spec:
    description: |
      version: 1
    Version: v1 # spec.version
    replace: a # did you mean replaces
    installModes:
    - {type: AllNamespaces, supported: true}
    - supported: true
      type: All # is none of
    customresourcedefinitions:
      owned:
      - kind: Lamp
        name: lamps.example.com # which is not in manifests/
    install:
      spec:
        deployments:
        - name: lamp
          spec:
            template:
              spec:
                containers:
                - name: a # has no image
                - name: b
                  image: B # not an image reference
---
kind: Role
metadata: {name: a}
rules:
- verbs: {a: b} # must be a list
",
    ),
    (
        "metadata/needs.yaml",
        "dependencies:
- {type: olm.package, value: {packageName: a, version: 1.0.0}}
- type: olm.package
  value:
    packageName: b
    version: new # can never be met
",
    ),
];

#[test]
fn a_fault_has_the_line_of_its_field_however_the_file_was_saved() {
    let savings: [fn(&str) -> Vec<u8>; 2] = [
        |text| text.into(),
        |text| {
            format!("\u{feff}{text}")
                .replace('\n', "\r\n")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    let work = Workspace::new();
    work.bundle("1.0.0", "stable", json!({}));
    for save in savings {
        for (file, text) in FAULTY {
            work.write(&format!("bundles/lamp/1.0.0/{file}"), save(text));
        }
        let said = work.run("bundle validate bundles", 1).stderr;
        for (file, text) in FAULTY {
            for (number, line) in (1..).zip(text.lines()) {
                let Some((_, words)) = line.split_once(" # ") else { continue };
                let place = format!("{file}:{number}: ");
                let is_told = said.lines().any(|it| it.contains(&place) && it.contains(words));
                assert!(is_told, "{place}{words}\n{said}");
            }
        }
    }
    let json = "{\"a\": 1}\n{\n\t\"kind\": \"Role\",\n\t\"rules\": [\n\t\t3\n\t]\n}";
    work.write("bundles/lamp/1.0.0/manifests/role.json", json);
    let said = work.run("bundle validate bundles", 1).stderr;
    assert!(said.contains("role.json:5: rules[0] must be a map"), "{said}");
}

#[test]
fn a_bundle_with_a_retired_crd_is_not_valid() {
    let work = Workspace::new();
    work.bundle("1.0.0", "stable", json!({}));
    let spec = json!({"group": "example.com", "version": "v1", "names": {"kind": "Lamp", "plural": "lamps"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "lamps.example.com"},
        "spec": spec,
    });
    work.write("bundles/lamp/1.0.0/manifests/crd.json", crd.to_string());

    assert!(work.run("bundle validate bundles", 1).stderr.contains("found 1 error"));
    work.run("bundle render bundles", 0);
}

#[test]
fn a_rendered_folder_is_a_bundle_that_a_catalog_can_hold() {
    let work = Workspace::new();
    work.bundle("1.0.0", "stable", json!({}));
    let objects = json_lines(&work.run("bundle render bundles -o json", 0).stdout);
    let package =
        json!({"type": "olm.package", "value": {"packageName": "lamp", "version": "1.0.0"}});
    assert_eq!(objects[0]["properties"][0], package);

    let rest = "---\n{schema: olm.package, name: lamp, defaultChannel: a}\n\
                ---\n{schema: olm.channel, package: lamp, name: a, entries: [{name: 1.0.0}]}";
    work.write("catalog/all.yaml", work.run("bundle render bundles -o yaml", 0).stdout + rest);
    work.run("catalog validate catalog", 0);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let work = Workspace::new();
    work.bundle("1.0.0", "stable", json!({}));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = work.command("bundle render bundles").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_catalogs_faults_come_in_one_run_with_file_and_package() {
    let work = Workspace::new();
    work.write("catalog/a/index.yaml", "schema: olm.package\nname: a\ndefaultChannel: stable\n");
    work.write(
        "catalog/b.json",
        "\n{\"schema\": \"olm.channel\", \"package\": \"b\", \"name\": \"x\"}",
    );
    work.write("catalog/OWNERS", "approvers: []");
    work.write("catalog/.indexignore", "OWNERS");
    assert_eq!(
        work.run("catalog validate catalog", 1).stderr,
        "error: catalog/a/index.yaml:1: package a: defaultChannel stable does not exist; add an olm.channel of that name\n\
         error: catalog/b.json:2: package b: channel x: it has no entries; add one or remove it\n\
         error: catalog/b.json:2: package b: it has no olm.package object; add one with name and defaultChannel\n\
         error: found 3 errors\n"
    );
}

#[test]
fn an_empty_folder_or_an_oversized_bundle_is_refused() {
    let work = Workspace::new();
    work.write("empty/.keep", "");
    assert!(work.run("bundle validate empty", 1).stderr.contains("empty holds no bundle"));
    assert!(work.run("catalog validate empty", 1).stderr.contains("empty holds no package"));

    work.bundle("1.0.0", "stable", json!({}));
    let huge = std::fs::File::create(work.path("bundles/lamp/1.0.0/manifests/huge.yaml")).unwrap();
    huge.set_len(1 << 30).unwrap();
    let said = work.run("bundle validate bundles", 1).stderr;
    assert!(said.contains("huge.yaml: the bundle passes the limit of 64 MiB"), "{said}");
}
