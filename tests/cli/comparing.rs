//! `keelson bundle diff`.

use serde_json::Value;

use crate::converting::MANIFESTS;
use crate::workspace::Workspace;

/// Makes the bundles `old` and `new`, which differ by these replacements.
fn pair(replacements: &[(&str, &str)]) -> Workspace {
    let space = Workspace::new();
    let replace = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
    let changed = replacements.iter().fold(MANIFESTS.to_owned(), replace);
    for (name, version, text) in [("old", "1.0.0", MANIFESTS), ("new", "2.0.0", &changed)] {
        space.write("lamp.yaml", text);
        space.run(
            &format!("bundle init lamp.yaml --package lamp --version {version} --out {name}"),
            0,
        );
    }
    space
}

fn hazards(space: &Workspace, flags: &str) -> Vec<String> {
    let printed = space.run(&format!("bundle diff old new -o json{flags}"), 0);
    let found: Value = serde_json::from_str(&printed.stdout).unwrap();
    let ids = found["hazards"].as_array().unwrap().iter();
    ids.map(|it| it["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_harmless_upgrade_passes_and_shows_its_changes() {
    let space = pair(&[("lamp:1", "lamp:2"), ("colour:", "shade: {type: string}, colour:")]);

    let shown = space.run("bundle diff old new --fail-on hazards,permissions", 0).stdout;

    assert!(shown.starts_with("Changes:\n  upgrade lamp 1.0.0 → 2.0.0\n"), "{shown}");
    assert!(shown.contains("registry.example/lamp:1 → registry.example/lamp:2"), "{shown}");
    assert!(shown.contains("spec.shade"), "{shown}");
}

#[test]
fn gained_permissions_can_fail_the_command() {
    let space =
        pair(&[("[coordination.k8s.io], resources: [leases]", "[''], resources: [secrets]")]);
    space.run("bundle diff old new --fail-on hazards", 0);
    let shown = space.run("bundle diff old new --fail-on permissions", 1).stdout;
    assert!(shown.starts_with("Permissions gained:\n  [secrets]"), "{shown}");
}

#[test]
fn a_dropped_field_is_a_hazard_and_a_sample_shows_the_loss() {
    let space = pair(&[(", colour: {type: string}", "")]);
    let risk = "risky-schema:lamps.light.example.com@2.0.0";
    assert_eq!(hazards(&space, ""), [risk]);
    space.run("bundle diff old new --fail-on hazards", 1);
    space.run(&format!("bundle diff old new --fail-on hazards --accept-hazard {risk}"), 0);

    let sample =
        "{apiVersion: light.example.com/v1, kind: Lamp, metadata: {name: a}, spec: {colour: red}}";
    space.write("samples/a.yaml", sample);
    let loss = "data-loss:lamps.light.example.com@2.0.0";
    assert_eq!(hazards(&space, " --objects samples"), [loss, risk]);

    space.write("samples/kustomization.yaml", "resources: [a.yaml]");
    assert!(!space.run("bundle diff old new --objects samples", 0).stdout.contains("not checked"));

    space.write("samples/a.yaml", sample.replace("Lamp", "lamp"));
    let shown = space.run("bundle diff old new --objects samples", 0).stdout;
    assert!(shown.contains("lamp a (light.example.com/v1) is not checked"), "{shown}");
}

#[test]
fn other_hazards_have_the_ids_that_a_plan_gives_them() {
    let space = pair(&[
        ("scope: Namespaced", "scope: Cluster"),
        ("- name: v1", "- name: v2"),
        ("args: [", "envFrom: [{configMapRef: {name: settings}}]\n          args: ["),
    ]);
    let ids = [
        "changed-scope:lamps.light.example.com@2.0.0",
        "dropped-version:lamps.light.example.com@2.0.0",
        "missing-config:configmap/settings@2.0.0",
    ];
    assert_eq!(hazards(&space, ""), ids);
}
