//! `keelson resolve`.

use serde_json::{Value, json};

use crate::notation::catalog_json;
use crate::workspace::Workspace;

pub fn shop() -> Workspace {
    let workspace = Workspace::new();
    let bundles = [
        "shop 1.0.0; replaces 0.9.0",
        "shop 1.1.0; needs db 1.x",
        "shop 1.1.1",
        "shop 2.0.0; needs db; replaces 1.1.0; skips 1.1.1; kube 1.34.0",
        "db 1.0.0; owns Table",
        "db 2.0.0; owns Table",
        "rival 1.0.0; owns Table",
    ];
    workspace.write("catalog/catalog.json", catalog_json(&bundles));
    workspace
}

fn resolved(workspace: &Workspace, arguments: &str) -> Value {
    let printed = workspace.run(&format!("resolve --catalog catalog -o json {arguments}"), 0);
    assert_eq!(printed.stderr, "");
    printed.stdout.parse().unwrap()
}

#[test]
fn install_lists_what_the_next_plan_would_add() {
    let workspace = shop();
    for (arguments, install) in [
        ("shop", "db.v2.0.0 shop.v2.0.0"),
        ("shop/stable@~1.0", "shop.v1.0.0"),
        ("shop db@1.0.0", "db.v1.0.0 shop.v2.0.0"),
        ("--kube-version v1.33.4-eks-1a2b3c shop", "db.v1.0.0 shop.v1.1.0"),
        ("--installed shop.v1.0.0 shop", "db.v1.0.0 shop.v1.1.0"),
        ("--installed db.v1.0.0 shop", "shop.v2.0.0"),
        ("--installed shop.v0.9.0 shop", "shop.v1.0.0"),
        ("--installed db.v2.0.0 db", ""),
    ] {
        let install = Vec::from_iter(install.split_whitespace());
        assert_eq!(resolved(&workspace, arguments)["install"], json!(install), "{arguments}");
    }
}

#[test]
fn json_says_why_and_what_follows() {
    let answer = resolved(&shop(), "--installed shop.v0.9.0 shop@1.x");
    assert_eq!(
        answer["steps"],
        json!([{
            "csv": "shop.v1.0.0", "package": "shop", "version": "1.0.0", "channel": "stable",
            "catalog": "catalog", "image": "registry.example/shop:1.0.0",
            "replaces": "shop.v0.9.0", "after": [], "why": "the next upgrade from 0.9.0",
        }])
    );
    let message = "shop 2.0.0 is available, but outside the version range 1.x.";
    assert_eq!(
        answer["requests"],
        json!([{
            "package": "shop", "channel": "stable", "csv": "shop.v1.0.0", "path": ["shop.v1.1.0"],
            "head": "shop.v2.0.0", "held": {"reason": "VersionRange", "message": message},
        }])
    );
}

#[test]
fn text_gives_the_order_the_reasons_and_the_path() {
    assert_eq!(
        shop().run("resolve --catalog catalog --installed shop.v1.0.0 shop", 0).stdout,
        "Install, in this order:
  db.v1.0.0    shop 1.1.0 requires package db 1.x
  shop.v1.1.0  the next upgrade from 1.0.0

shop 1.1.0 → 2.0.0, the head of channel stable.
"
    );
}

#[test]
fn the_first_catalog_that_has_a_package_serves_it() {
    let workspace = shop();
    workspace.write("extra/catalog.json", catalog_json(&["db 3.0.0", "app 1.0.0; needs db"]));
    assert_eq!(resolved(&workspace, "--catalog extra db")["install"], json!(["db.v2.0.0"]));
    assert_eq!(
        resolved(&workspace, "--catalog extra app")["install"],
        json!(["app.v1.0.0", "db.v3.0.0"])
    );
}

#[test]
fn a_refusal_that_advises_a_field_names_the_flag_for_it() {
    let workspace = Workspace::new();
    workspace.write("catalog/catalog.json", catalog_json(&["app 1.0.0; needs db"]));
    assert!(workspace.run("resolve --catalog catalog app", 1).stderr.contains("--provided"));
    assert_eq!(resolved(&workspace, "--provided db app")["install"], json!(["app.v1.0.0"]));
}

#[test]
fn failure_exits_1_and_wrong_usage_2_with_the_cause() {
    let workspace = shop();
    for (arguments, code, cause) in [
        ("db rival", 1, "db 2.0.0 and rival 1.0.0 both own CRD tables.example.com"),
        ("shpo", 1, "Did you mean shop?"),
        ("--installed shop.v1.0 shop", 1, "did you mean shop.v1.0.0?"),
        ("--installed db.v1.0.0 --installed db.v2.0.0 shop", 1, "cannot both be installed"),
        ("--catalog nowhere shop", 1, "nowhere"),
        ("shop@v1", 2, "without the leading \"v\""),
        ("shop/", 2, "the channel is missing"),
        ("--kube-version new shop", 2, "such as 1.33"),
    ] {
        let printed =
            workspace.run(&format!("resolve --catalog catalog -o json {arguments}"), code);
        assert!(printed.stderr.contains(cause), "{}", printed.stderr);
        assert!(printed.stderr.lines().count() <= 5);
        assert_eq!(printed.stdout, "");
    }
}

#[test]
fn every_mistyped_package_is_named_and_bundles_are_told_from_a_catalog() {
    let workspace = shop();
    let said = workspace.run("resolve --catalog catalog shpo db rivl", 1).stderr;
    let hints: Vec<_> = said.lines().filter(|line| line.starts_with("Did you mean")).collect();
    assert_eq!(hints, ["Did you mean shop?", "Did you mean rival?"]);

    workspace.bundle("1.0.0", "stable", json!({}));
    let said = workspace.run("resolve --catalog bundles lamp", 1).stderr;
    assert!(said.contains("holds bundles, not a catalog") && said.contains("catalog build"));
}
