//! Labels and `olm.constraint`.

use serde_json::{Value, json};

use super::*;

/// The provider that is chosen for a constraint, or the fact of the refusal.
fn provider(constraint: &Value) -> String {
    let catalog = catalog(&[
        &format!("zapp 1.0.0; constraint {constraint}"),
        "a 1.0.0; owns Db",
        "a 2.0.0",
        r#"b 1.0.0; owns Queue; property certified {"level":3}"#,
    ]);
    match resolve(&problem(&catalog, &["zapp"])) {
        Ok(resolution) => label(resolution.steps[0].entry),
        Err(refusal) => refusal.facts[0].to_string(),
    }
}

fn package(name: &str) -> Value {
    json!({"package": {"packageName": name, "versionRange": ">=1.0.0"}})
}

fn api(kind: &str) -> Value {
    json!({"gvk": {"group": "example.com", "version": "v1", "kind": kind}})
}

fn of(junction: &str, children: &[Value]) -> Value {
    json!({junction: {"constraints": children}})
}

#[test]
fn a_label_is_a_requirement_like_any_other() {
    let catalog = catalog(&[
        r#"app 1.0.0; property olm.label.required {"label":"fast"}"#,
        r#"a 1.0.0; property olm.label {"label":"slow"}"#,
        r#"b 1.0.0; property olm.label {"label":"fast"}"#,
    ]);
    assert_eq!(steps(&problem(&catalog, &["app"])), ["b 1.0.0", "app 1.0.0"]);
}

#[test]
fn a_whole_constraint_tests_one_bundle() {
    assert_eq!(provider(&of("all", &[package("a"), api("Db")])), "a 1.0.0");
    assert_eq!(provider(&of("any", &[package("absent"), api("Queue")])), "b 1.0.0");
    assert_eq!(provider(&of("all", &[package("a"), of("not", &[api("Db")])])), "a 2.0.0");
    assert_eq!(provider(&of("not", &[package("a")])), "zapp 1.0.0");
    let mut split = of("all", &[api("Db"), api("Queue")]);
    split["failureMessage"] = "needs storage".into();
    assert_eq!(
        provider(&split),
        "zapp 1.0.0 requires all of (API Db.v1.example.com, API Queue.v1.example.com), \
         which no catalog offers (\"needs storage\")"
    );
}

#[test]
fn cel_sees_the_properties_and_an_error_is_false() {
    let cel = |rule: &str| provider(&json!({"cel": {"rule": rule}}));
    assert_eq!(
        cel("properties.exists(p, p.type == 'certified' && p.value.level + 1 > 3)"),
        "b 1.0.0"
    );
    assert_eq!(cel("properties.exists(p, p.value.kind == 'Db')"), "a 1.0.0");
    assert_eq!(
        cel(
            "properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, 'v1.5') > 0)"
        ),
        "a 2.0.0"
    );
    for rule in ["properties[99].type == 'x'", "size(properties)"] {
        assert!(cel(rule).ends_with("which no catalog offers"), "{rule}");
    }
}

#[test]
fn an_unreadable_constraint_rules_out_only_its_own_bundle() {
    let catalog = catalog(&["app 1.0.0", r#"app 2.0.0; constraint {"cel":{"rule":"1 +"}}"#]);
    let problem = problem(&catalog, &["app"]);
    assert_eq!(steps(&problem), ["app 1.0.0"]);
    assert!(held(&problem).1.contains("invalid CEL rule"));

    let long = json!({"failureMessage": "x".repeat(131_072), "gvk": api("Db")["gvk"]});
    for (constraint, fault) in [
        (json!({"failureMessage": "empty"}), "one of gvk, package"),
        (json!({"pakage": {}}), "unknown field `pakage`"),
        (long, "over 131072 bytes"),
    ] {
        let requirement = crate::content::catalog::Requirement::Constraint(constraint);
        let test = requirement::Test::new(&requirement, &Budget::default());
        assert!(test.to_string().contains(fault), "{test}");
    }
}

#[test]
fn the_rules_of_older_versions_cost_nothing_while_the_head_works() {
    let rule =
        |n| json!({"cel": {"rule": format!("properties.exists(p, p.value.kind == 'Db{n}')")}});
    let mut bundles =
        Vec::from_iter((1..=50).map(|n| format!("app {n}.0.0; constraint {}", rule(n))));
    bundles.push("db 1.0.0; owns Db50".to_owned());
    let catalog = catalog(&bundles);
    let resolution = resolve_within(&problem(&catalog, &["app"]), &Budget::of(200_000));
    assert_eq!(resolution.unwrap().steps.len(), 2);
}
