//! One owner for each CRD, before bundles are fetched and after.

use super::*;
use crate::resolve::ownership::{Claim, ConflictKind, conflicts};

#[test]
fn two_owners_of_one_crd_clash_even_at_different_versions() {
    let catalog = catalog(&["a 1.0.0; owns Cluster", "b 1.0.0; owns Cluster/v2"]);
    assert_eq!(
        refusal(&given(&catalog, &["a 1.0.0"], "b")),
        [
            "cannot resolve b:",
            "- b 1.0.0 and a 1.0.0 (installed) both own CRD clusters.example.com",
            "Do without b 1.0.0, or first uninstall a 1.0.0 by deleting its Subscription and then its CSV.",
        ]
    );
    let both = resolve(&problem(&catalog, &["a", "b"])).unwrap_err();
    assert_eq!(both.kind, RefusalKind::Clash);
}

#[test]
fn a_helper_crd_may_be_shared_and_meets_requirements() {
    let catalog =
        catalog(&["a 1.0.0; ships Helper", "b 1.0.0; ships Helper", "c 1.0.0; uses Helper"]);
    assert_eq!(steps(&given(&catalog, &["a 1.0.0"], "b")), ["b 1.0.0"]);
    assert_eq!(steps(&given(&catalog, &["b 1.0.0"], "c")), ["c 1.0.0"]);
}

#[test]
fn a_crd_can_pass_from_one_package_to_another() {
    let catalog = catalog(&["old 1.0.0; owns Thing", "old 2.0.0", "new 1.0.0; owns Thing"]);
    let mut steps = steps(&given(&catalog, &["old 1.0.0"], "new"));
    steps.sort();
    assert_eq!(steps, ["new 1.0.0", "old 2.0.0"]);
}

fn claim(holder: &str, content: &str, flags: &str) -> Claim {
    Claim {
        holder: holder.to_owned(),
        package: holder.split_once('/').unwrap().1.to_owned(),
        object: "ClusterRole reader".to_owned(),
        content: content.to_owned(),
        owned: flags.contains("owned"),
        overlaps: flags.contains("overlaps"),
        is_charts: flags.contains("chart"),
        candidate: flags.contains("candidate"),
    }
}

#[test]
fn claims_clash_by_ownership_or_by_content() {
    use ConflictKind::{DifferentContent, TwoOwners};
    let cases = [
        (claim("y/b", "same", "owned overlaps"), Some(TwoOwners)),
        (claim("y/a", "same", "owned overlaps"), Some(TwoOwners)),
        (claim("x/b", "same", "owned candidate"), Some(TwoOwners)),
        (claim("y/b", "other", "owned"), Some(DifferentContent)),
        (claim("y/b", "other", "overlaps"), Some(DifferentContent)),
        (claim("y/b", "same", "overlaps"), None),
        (claim("y/a", "other", "owned"), None),
        (claim("x/a", "other", "owned overlaps"), None),
    ];
    for (other, expected) in cases {
        let found = conflicts(&[other.clone(), claim("x/a", "same", "owned candidate")]);
        let kinds: Vec<_> = found.iter().map(|conflict| conflict.kind).collect();
        assert_eq!(kinds, Vec::from_iter(expected), "{other:?}");
    }
}

#[test]
fn only_conflicts_with_a_candidate_count() {
    let mut claims = vec![claim("x/a", "one", ""), claim("x/b", "two", "")];
    assert_eq!(conflicts(&claims), []);
    claims.push(claim("x/c", "two", "candidate"));
    let lines: Vec<_> = conflicts(&claims).iter().map(ToString::to_string).collect();
    assert_eq!(lines, ["x/c and x/a ship ClusterRole reader with different content"]);
    claims.push(claim("x/a", "two", "candidate"));
    assert_eq!(conflicts(&claims), [], "the plan moves a to the same content");
}
