//! The manual and the alerts against the reasons and the hazards.

use std::collections::BTreeSet;

use serde_json::json;

use super::{HazardKind, Health, Reason, WaitsFor};
use crate::json::Json;

const GITOPS: &str = include_str!("../../docs/gitops.md");
const SUBSCRIPTIONS: &str = include_str!("../../docs/subscriptions.md");

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("{start} is missing"));
    rest.split(end).next().unwrap()
}

fn quoted(text: &str, quote: char) -> BTreeSet<&str> {
    text.split(quote).skip(1).step_by(2).collect()
}

/// The code spans in the first column of each table whose header starts so.
fn first_columns<'a>(page: &'a str, header: &str) -> BTreeSet<&'a str> {
    let tables = page.split("\n\n").filter(|block| block.starts_with(header));
    let rows = tables.flat_map(|table| table.lines().skip(2));
    rows.flat_map(|row| quoted(between(row, "|", "|"), '`')).collect()
}

fn waiting_for(causes: &[WaitsFor]) -> BTreeSet<&'static str> {
    let reasons = Reason::ALL.iter().filter(|reason| causes.contains(&reason.waits_for()));
    reasons.map(|reason| reason.name()).collect()
}

#[test]
fn the_table_of_waits_has_each_reason_in_its_row_with_its_health() {
    let rows = Vec::from_iter(between(GITOPS, "| `waitsFor`", "\n\n").lines().skip(2));
    assert_eq!(rows.len(), 3);
    for (row, cause) in rows.iter().zip([WaitsFor::Work, WaitsFor::Object, WaitsFor::Decision]) {
        let cells = Vec::from_iter(row.split('|').map(|cell| quoted(cell, '`')));
        assert_eq!(cells[2], waiting_for(&[cause]));
        for reason in &cells[2] {
            assert_eq!(cells[3], [Health::of_unready(reason).to_string().as_str()].into());
        }
    }
}

#[test]
fn being_unready_for_any_other_reason_is_a_fault() {
    for reason in [Reason::PresetNotFound.name(), Reason::RolledBack.name(), "Novel"] {
        assert_eq!(Health::of_unready(reason), Health::Failing, "{reason}");
    }
}

#[test]
fn the_manual_explains_every_reason_and_no_other() {
    let mut listed = first_columns(SUBSCRIPTIONS, "| Reason |");
    // One row points to the table of this condition.
    listed.remove("UpgradeHeld");
    let all = BTreeSet::from_iter(Reason::ALL.iter().map(|reason| reason.name()));
    assert_eq!(Vec::from_iter(listed.symmetric_difference(&all)), [""; 0].each_ref());
}

#[test]
fn the_alerts_name_only_reasons_that_exist() {
    for rules in [
        include_str!("../../manifests/alerts/rules.yaml"),
        include_str!("../../manifests/alerts/prometheus-operator.yaml"),
    ] {
        let matchers = ["reason=\"", "reason=~\"", "reason!~\""].map(|it| rules.split(it).skip(1));
        let lists = matchers.into_iter().flatten().filter_map(|rest| rest.split('"').next());
        let names = Vec::from_iter(lists.flat_map(|list| list.split('|')));
        assert!(!names.is_empty());
        names.iter().for_each(|name| assert!(Reason::parse(name).is_some(), "{name}"));
    }
}

#[test]
fn the_manual_explains_every_kind_of_hazard_and_no_other() {
    let schema = json!(schemars::schema_for!(HazardKind));
    let variants = schema.items("/anyOf").iter();
    let names = variants.flat_map(|it| it.items("/enum").iter().chain(it.get("const")));
    let all = BTreeSet::from_iter(names.map(|name| name.text("")));

    let ids = first_columns(include_str!("../../docs/upgrades.md"), "| Id |");
    let mut in_clusters = BTreeSet::from_iter(ids.iter().filter_map(|id| id.split(':').next()));
    in_clusters.insert("risky-schema");
    assert_eq!(in_clusters, all);
    let offline = first_columns(include_str!("../../docs/publishing-commands.md"), "| Hazard |");
    assert!(offline.contains("risky-schema") && offline.is_subset(&all), "{offline:?}");
}
