//! `keelson graph`.

use serde_json::json;

use crate::notation::catalog_json;
use crate::resolving::shop;
use crate::workspace::Workspace;

#[test]
fn a_channel_is_listed_from_its_head_with_each_entrys_upgrades() {
    let workspace = Workspace::new();
    let bundles =
        ["a 1.0.0", "a 1.1.0", "a 1.1.1", "a 2.0.0; replaces 1.1.0; skips 1.1.1; skipRange <1.1.0"];
    workspace.write("catalog/catalog.json", catalog_json(&bundles));
    assert_eq!(
        workspace.run("graph upgrades --catalog catalog a", 0).stdout,
        "a, channel stable
├─ a.v2.0.0 (head)
├─ a.v1.1.0 → a.v2.0.0 (head) [replaces]
├─ a.v1.0.0 → a.v2.0.0 (head) [skipRange], a.v1.1.0 [replaces]
└─ a.v1.1.1 (skipped) → a.v2.0.0 (head) [skips]
"
    );
    let misspelt = workspace.run("graph upgrades --catalog catalog a/stabel", 1);
    assert!(misspelt.stderr.ends_with("Did you mean stable?\n"));
}

#[test]
fn a_resolution_shows_what_is_required_and_owned() {
    let draw = |arguments: &str| {
        let arguments = format!("graph dependencies --catalog catalog {arguments}");
        shop().run(&arguments, 0).stdout
    };
    assert_eq!(
        draw("--installed db.v1.0.0 shop"),
        "shop 2.0.0
└─ requires package db >=0.0.0 → db 1.0.0 (installed)
   └─ owns → CRD tables.example.com
"
    );
    assert_eq!(
        draw("-o dot db"),
        r#"digraph {
  rankdir=LR;
  node [shape=box];
  n0 [label="db 2.0.0"];
  n1 [label="CRD tables.example.com", style=dashed];
  n0 -> n1 [label="owns", style=dashed];
}
"#
    );
    let held = draw("--installed shop.v1.0.0 --installed db.v2.0.0 shop");
    assert!(held.contains("is held → ✗ shop 1.1.0 cannot be installed"), "{held}");
}

#[test]
fn a_cycle_is_drawn_once() {
    let workspace = Workspace::new();
    workspace.write(
        "catalog/catalog.json",
        catalog_json(&["a 1.0.0; needs b 1.x", "b 1.0.0; needs a 1.x"]),
    );
    assert_eq!(
        workspace.run("graph dependencies --catalog catalog a", 0).stdout,
        "a 1.0.0
└─ requires package b 1.x → b 1.0.0
   └─ requires package a 1.x → a 1.0.0 (see above)
"
    );
}

#[test]
fn a_conflict_is_marked_in_every_format() {
    for (format, mark) in [
        ("tree", "owns → ✗ CRD tables.example.com"),
        ("dot", r#"n1 [label="CRD tables.example.com", style=bold, color=red"#),
        ("mermaid", r#"n1["CRD tables.example.com"]:::conflict"#),
    ] {
        let printed =
            shop().run(&format!("graph dependencies --catalog catalog -o {format} db rival"), 1);
        assert!(printed.stdout.contains(mark), "{}", printed.stdout);
        assert!(printed.stderr.contains("both own"));
    }
}

#[test]
fn a_catalogs_text_stays_text() {
    let workspace = Workspace::new();
    let label = json!({"label": "\"]|<b>`\\\n\u{1b}"});
    let bundle = format!("a 1.0.0; property olm.label.required {label}");
    workspace.write("catalog/catalog.json", catalog_json(&[bundle]));
    for (format, escaped) in [
        ("tree", r#"labelled "]|<b>`\\n\u{1b} →"#),
        ("dot", r#"labelled \"]|<b>`\\\\n\\u{1b}", "#),
        ("mermaid", "labelled #34;#93;#124;#60;b#62;#96;#92;#92;n#92;u#123;1b#125;\"|"),
    ] {
        let printed =
            workspace.run(&format!("graph dependencies --catalog catalog -o {format} a"), 1);
        assert!(printed.stdout.contains(escaped), "{}", printed.stdout);
    }
}
