//! `catalog build` from folders.

use serde_json::{Value, json};

use crate::workspace::{Workspace, csv, json_lines};

const TO_CATALOG: &str = "--image-prefix registry.example/b/ --out catalog";
const FILE: &str = "catalog/lamp/catalog.json";

fn build(work: &Workspace, inputs: &str, code: i32) -> String {
    work.run(&format!("catalog build {inputs} {TO_CATALOG}"), code).stderr
}

fn entries(work: &Workspace, channel: &str) -> Value {
    let objects = json_lines(&work.read(FILE));
    let is_it = |object: &&Value| object["schema"] == "olm.channel" && object["name"] == channel;
    objects.iter().find(is_it).unwrap()["entries"].clone()
}

fn default_channel(work: &Workspace) -> Value {
    json_lines(&work.read(FILE))[0]["defaultChannel"].clone()
}

#[test]
fn replaces_mode_follows_the_csvs_and_reports_what_no_upgrade_leaves() {
    let work = Workspace::new();
    work.bundle("0.5.0", "beta", json!({}));
    work.bundle("1.0.0", "beta", json!({"replaces": "0.9.0"}));
    work.bundle("1.1.0", "beta", json!({"replaces": "1.0.0"}));
    let edges = json!({"replaces": "1.0.0", "skips": ["1.1.0"], "skipRange": "<2.0.0"});
    work.bundle("2.0.0+x", "beta,stable", edges);
    let said = build(&work, "bundles", 0);

    assert!(
        said.contains("warning: bundles/lamp/0.5.0: package lamp: 0.5.0 is left out"),
        "{said}"
    );
    let expected = json!([
        {"name": "1.0.0", "replaces": "0.9.0"},
        {"name": "1.1.0", "replaces": "1.0.0"},
        {"name": "2.0.0+x", "replaces": "1.0.0", "skips": ["1.1.0"], "skipRange": "<2.0.0"},
    ]);
    assert_eq!([entries(&work, "beta"), entries(&work, "stable")], [expected.clone(), expected]);
    assert_eq!(default_channel(&work), "stable");
    assert!(work.read(FILE).contains(r#""image":"registry.example/b/lamp:2.0.0_x""#));
    assert_eq!(
        work.run("catalog validate catalog", 0).stdout,
        "catalog is valid: 1 package, 3 bundles\n"
    );
}

#[test]
fn the_semver_modes_come_from_ci_yaml_and_ignore_the_csvs_edges() {
    let work = Workspace::new();
    for version in ["1.9.0", "1.10.0", "1.10.1", "1.10.2"] {
        work.bundle(version, "stable", json!({"replaces": "other", "skipRange": "<1.0.0"}));
    }
    let edges = || {
        let entries = entries(&work, "stable");
        let entries = entries.as_array().unwrap().iter();
        assert!(entries.clone().all(|entry| entry["skipRange"] == "<1.0.0"));
        entries.map(|entry| json!([entry["replaces"], entry["skips"]])).collect::<Value>()
    };
    work.write("bundles/lamp/ci.yaml", "updateGraph: semver-mode");
    build(&work, "bundles/lamp", 0);
    assert_eq!(edges(), json!([[null, null], ["1.9.0", null], ["1.10.0", null], ["1.10.1", null]]));

    build(&work, "bundles/lamp --mode semver-skippatch", 0);
    assert_eq!(
        edges(),
        json!([[null, null], [null, null], [null, null], ["1.9.0", ["1.10.0", "1.10.1"]]])
    );

    work.bundle("1.9.0+again", "stable", json!({}));
    assert!(build(&work, "bundles", 1).contains("are both version 1.9.0"));
    work.write("bundles/lamp/ci.yaml", "updateGraph: newest");
    assert!(build(&work, "bundles", 1).contains("ci.yaml: updateGraph is \"newest\"; use"));
}

#[test]
fn the_same_bundles_give_the_same_bytes_at_once_or_one_by_one() {
    for mode in ["replaces", "semver", "semver-skippatch"] {
        let work = Workspace::new();
        work.bundle("1.0.0", "beta", json!({}));
        work.bundle("1.0.1", "beta", json!({"replaces": "1.0.0"}));
        work.bundle("1.1.0", "beta,stable", json!({"replaces": "1.0.1"}));
        for version in ["1.0.0", "1.0.1", "1.1.0", "1.0.0"] {
            build(&work, &format!("bundles/lamp/{version} --mode {mode}"), 0);
        }
        let one_by_one = work.read(FILE);
        let backwards = "bundles/lamp/1.1.0 bundles/lamp/1.0.1 bundles/lamp/1.0.0 bundles";
        build(&work, &format!("{backwards} --mode {mode} --replace"), 0);
        assert_eq!(work.read(FILE), one_by_one, "{mode}");
    }
}

#[test]
fn adding_keeps_what_a_hand_written_catalog_holds() {
    let work = Workspace::new();
    let by_hand = "
schema: our.note
text: first
---
{schema: olm.package, name: lamp, defaultChannel: stable, description: Ours}
---
{schema: olm.channel, package: lamp, name: stable, entries: [{name: 1.0.0, skips: [0.1.0]}]}
---
schema: olm.deprecations
package: lamp
entries: [{reference: {schema: olm.bundle, name: 1.0.0}, message: Dim}]
";
    let bundle = "
schema: olm.bundle
package: lamp
name: 1.0.0
image: old.example/lamp:1
properties: [{type: olm.package, value: {packageName: lamp, version: 1.0.0}}]
";
    work.write("catalog/index.yaml", by_hand);
    work.write("catalog/one.yaml", bundle);
    work.write("catalog/other.yaml", "# Untouched\n");

    work.bundle("2.0.0", "stable", json!({}));
    assert!(build(&work, "bundles", 1).contains("channel stable would lose 1.0.0"));
    assert_eq!(work.read("catalog/index.yaml"), by_hand);

    work.bundle("2.0.0", "stable", json!({"replaces": "1.0.0"}));
    build(&work, "bundles", 0);
    let index = work.read("catalog/index.yaml");
    for kept in ["text: first", "description: Ours", "0.1.0", "message: Dim", "old.example/lamp:1"]
    {
        assert!(index.contains(kept), "{kept}: {index}");
    }
    assert_eq!(work.read("catalog/other.yaml"), "# Untouched\n");
    assert!(work.run("catalog validate catalog", 0).stdout.contains("2 bundles"));
}

#[test]
fn nothing_is_written_if_a_bundle_is_bad_or_the_usage_wrong() {
    let work = Workspace::new();
    work.bundle("1.0.0", "stable", json!({}));
    work.run("catalog build bundles --out catalog", 2);
    work.run("catalog build bundles --out catalog --image-prefix https://registry.example", 2);
    work.bundle("two", "stable", json!({}));
    assert!(
        build(&work, "bundles", 1).contains("bundles/lamp/two/manifests/csv.json:1: spec.version")
    );
    assert!(!work.path("catalog").exists());
}

#[test]
fn a_packagemanifest_folder_keeps_its_own_heads() {
    let work = Workspace::new();
    let package = "
packageName: lamp
defaultChannel: 1.10
channels: [{name: 1.10, currentCSV: 1.1.0}, {name: next, currentCSV: 2.0.0}]
";
    work.write("old/lamp.package.yaml", package);
    for (version, replaces) in
        [("1.0.0", ""), ("1.1.0", "1.0.0"), ("2.0.0", "1.0.0"), ("3.0.0", "")]
    {
        work.write(&format!("old/{version}/csv.yaml"), csv(version, json!({"replaces": replaces})));
    }
    assert!(build(&work, "old", 0).contains("3.0.0 is left out"));
    assert_eq!(default_channel(&work), "1.10");
    assert_eq!(
        entries(&work, "1.10"),
        json!([{"name": "1.0.0"}, {"name": "1.1.0", "replaces": "1.0.0"}])
    );
    assert_eq!(entries(&work, "next")[1]["name"], "2.0.0");
    assert_eq!(work.run("bundle validate old/2.0.0", 0).stdout, "old/2.0.0: 2.0.0 is valid\n");

    work.write("old/lamp.package.yaml", package.replace("2.0.0", "2.0.1"));
    assert!(build(&work, "old", 1).contains("channel next: there is no CSV named 2.0.1"));
}
