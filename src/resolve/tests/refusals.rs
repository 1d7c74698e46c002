//! What a refusal says.

use super::*;

#[test]
fn a_misspelt_name_gets_the_nearest_real_one() {
    let catalog = catalog(&["ack-s3-controller 1.0.0", "ack-sqs-controller 1.0.0; in alpha fast"]);
    let lines = |asked| refusal(&problem(&catalog, &[asked]));
    assert_eq!(
        lines("ack-s3-controler"),
        [
            "cannot resolve ack-s3-controler:",
            "- catalog main has no package ack-s3-controler",
            "Did you mean ack-s3-controller?",
        ]
    );
    assert_eq!(lines("SQS")[2], "Did you mean ack-sqs-controller?");
    assert_eq!(lines("postgres")[2], "Check the package's name and its catalog.");
    assert_eq!(
        lines("ack-sqs-controller/aplha")[1..],
        [
            "- package ack-sqs-controller has no channel aplha, only alpha and fast",
            "Did you mean alpha?"
        ]
    );
    let mut starting = problem(&catalog, &["ack-s3-controller"]);
    starting.requests[0].starting_csv = Some("ack-s3-controller.1.0.0".to_owned());
    assert_eq!(refusal(&starting)[2], "Did you mean ack-s3-controller.v1.0.0?");
    assert_eq!(resolve(&starting).unwrap_err().kind, RefusalKind::NotFound);
}

#[test]
fn a_package_that_is_invalid_or_in_another_catalog_is_not_called_a_typo() {
    let (mut main, other) = (catalog(&["db 1.0.0"]), catalog(&["app 1.0.0"]));
    main.skipped.insert("bad".to_owned(), "two heads".to_owned());
    assert_eq!(
        refusal(&problem(&main, &["bad"]))[1],
        "- package bad in catalog main is invalid: two heads"
    );
    let mut problem = problem(&main, &["app"]);
    problem.sources.push(source("extra", &other));
    assert_eq!(refusal(&problem)[2], "Catalog extra has it: use that one.");
}

#[test]
fn only_the_facts_that_clash_are_named() {
    let catalog = catalog(&[
        "a 1.0.0; needs fine; needs db 1.x",
        "b 1.0.0; needs db 2.x",
        "c 1.0.0; needs db",
        "db 1.0.0",
        "db 2.0.0",
        "fine 1.0.0",
    ]);
    assert_eq!(
        refusal(&problem(&catalog, &["a", "c", "b/stable"])),
        [
            "cannot resolve a and b (channel stable):",
            "- a 1.0.0 requires package db 1.x",
            "- b 1.0.0 requires package db 2.x",
            "Choose versions or channels that agree, or use separate namespaces.",
        ]
    );
    assert_eq!(
        refusal(&problem(&catalog, &["a", "db@2.x"]))[1],
        "- a 1.0.0 requires package db 1.x, but what is asked of db rules that out"
    );
    assert!(refusal(&problem(&catalog, &["db@1.x", "db@2.x"]))[1].contains("different versions"));
}

#[test]
fn a_dependency_that_its_catalog_skips_is_not_called_absent() {
    let mut catalog = catalog(&["app 1.0.0; needs db"]);
    catalog.skipped.insert("db".into(), "no such default channel".into());
    let lines = refusal(&problem(&catalog, &["app"]));
    assert!(lines[1].ends_with("leaves out as invalid: no such default channel"), "{lines:?}");
}

#[test]
fn versions_are_never_listed() {
    let bundles = Vec::from_iter((1..=60).map(|n| format!("app {n}.0.0; needs absent {n}.x")));
    let catalog = catalog(&bundles);
    let lines = refusal(&problem(&catalog, &["app"]));
    assert_eq!(lines.len(), 3);
    assert!(
        lines[1].starts_with("- app 60.0.0 requires package absent 60.x, which no catalog offers;")
    );
    assert_eq!(
        refusal(&problem(&catalog, &["app@61.x"]))[1],
        "- no version is in that range; they run from 1.0.0 to 60.0.0"
    );
}

#[test]
fn a_long_chain_shows_its_start_and_its_cause() {
    let catalog = catalog(&Vec::from_iter((0..9).map(|n| format!("p{n} 1.0.0; needs p{}", n + 1))));
    let lines = refusal(&problem(&catalog, &["p0"]));
    assert!(lines[1].starts_with("- p0 1.0.0 requires package p1"));
    assert!(
        lines[3].starts_with("- p8 1.0.0 requires package p9 >=0.0.0, which no catalog offers")
    );
}

#[test]
fn a_catalogs_text_cannot_add_lines_or_steer_the_terminal() {
    let constraint =
        r#"{"failureMessage":"a\n\n\n\u001b[2J","gvk":{"group":"g","kind":"K","version":"v"}}"#;
    let catalog = catalog(&[format!("app 1.0.0; constraint {constraint}")]);
    let lines = refusal(&problem(&catalog, &["app"]));
    assert_eq!(lines.len(), 3);
    assert!(!lines.concat().contains(char::is_control));
}

/// Thirteen packages that each own one of twelve CRDs: no search settles that in reasonable time.
#[test]
fn a_catalog_built_to_be_hard_is_refused_by_the_limit_on_work() {
    let pigeons = 0..13;
    let needs: String = pigeons.clone().map(|n| format!("; needs p{n}")).collect();
    let versions = |n| (0..12).map(move |hole| format!("p{n} {hole}.0.0; owns Hole{hole}"));
    let mut bundles = Vec::from_iter(pigeons.flat_map(versions));
    bundles.push(format!("app 1.0.0{needs}"));
    let catalog = catalog(&bundles);
    let refusal = resolve_within(&problem(&catalog, &["app"]), &Budget::of(2_000_000)).unwrap_err();
    assert_eq!(refusal.kind, RefusalKind::TooComplex);
}
