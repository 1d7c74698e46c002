//! Every field that differs between the objects of two revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::Value;

use super::{Pair, pairs, shorten};
use crate::api::kind;
use crate::concealed::HIDDEN;
use crate::render::Object;

const MAX_DIFF_BYTES: usize = 64 * 1024;

/// Appends every field that differs to `diff`, up to its limit. Secrets' values are left out.
pub fn write_diff(diff: &mut String, old: &[Object], new: &[Object]) {
    let mut pairs = pairs(old, new);
    // They are long, and must not crowd out the rest.
    pairs.sort_by_key(|pair| pair.id.is(kind::CRD));
    for pair @ Pair { id, old, new, .. } in &pairs {
        if diff.len() > MAX_DIFF_BYTES {
            return;
        }
        let _ = writeln!(diff, "=== {}", shorten(&id.to_string()));
        match (old, new) {
            (_, None) => diff.push_str("- (no longer shipped)\n"),
            (None, _) if id.is(kind::CRD) => diff.push_str("+ (new)\n"),
            (old, Some(new)) => write_fields(diff, "", old.unwrap_or(&Value::Null), new, pair),
        }
        if diff.len() > MAX_DIFF_BYTES {
            diff.push_str("… the rest is cut off\n");
        }
    }
}

fn write_fields(diff: &mut String, path: &str, old: &Value, new: &Value, pair: &Pair) {
    if old == new || diff.len() > MAX_DIFF_BYTES {
        return;
    }
    let (old_members, new_members) = (members(old), members(new));
    let is_secret = pair.id.is(kind::SECRET)
        && [".data", ".stringData"].iter().any(|root| path.starts_with(root));
    let is_hidden = |value: &Value| {
        let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        let mut texts = texts.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
        is_secret || texts.any(|text| pair.concealed.iter().any(|it| it.shows_in(&text)))
    };
    for (sign, value, members) in [('-', old, &old_members), ('+', new, &new_members)] {
        if members.is_empty() && !value.is_null() {
            let shown = if is_hidden(value) { HIDDEN.into() } else { value.to_string() };
            let _ = writeln!(diff, "{sign} {}: {}", shorten(path), shorten(&shown));
        }
    }
    for name in old_members.keys().chain(new_members.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old_members, &new_members]
            .map(|side| side.get(name).copied().unwrap_or(&Value::Null));
        write_fields(diff, &format!("{path}{name}"), old, new, pair);
    }
}

/// The paths of the fields that differ.
pub fn differing_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    let sides = [members(old), members(new)];
    if old == new || sides.iter().any(BTreeMap::is_empty) {
        return Vec::from_iter((old != new).then(|| path.trim_start_matches('.').into()));
    }
    let names = BTreeSet::from_iter(sides.iter().flat_map(BTreeMap::keys));
    Vec::from_iter(names.into_iter().flat_map(|name| {
        let [old, new] =
            sides.each_ref().map(|side| side.get(name).copied().unwrap_or(&Value::Null));
        differing_fields(&format!("{path}{name}"), old, new)
    }))
}

/// The members of a map or of a list of maps, by the step that leads to each.
fn members(value: &Value) -> BTreeMap<String, &Value> {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (format!(".{name}"), field)).collect()
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            // A name tells items apart unless it repeats, as that of a volume mounted twice does.
            let names = BTreeSet::from_iter(items.iter().filter_map(|item| item["name"].as_str()));
            let step = |index: usize, item: &Value| match item["name"].as_str() {
                Some(name) if names.len() == items.len() => format!("[{name}]"),
                _ => format!("[{index}]"),
            };
            items.iter().enumerate().map(|(index, item)| (step(index, item), item)).collect()
        }
        _ => BTreeMap::new(),
    }
}
