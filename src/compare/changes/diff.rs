//! Every field that differs between the objects of two revisions.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use super::fields::members;
use super::{MAX_LINE_CHARS, Pair, pairs, shorten};
use crate::api::kind;
use crate::concealed::HIDDEN;
use crate::json::Json;
use crate::render::{Object, Part};

const MAX_DIFF_BYTES: usize = 64 * 1024;
/// The last line of a diff that has passed its limit.
pub const CUT_OFF: &str = "… the rest is cut off\n";

/// Appends every field that differs to `diff`, up to its limit. Secrets' values are left out.
pub fn write_diff(diff: &mut String, old: &[Object], new: &[Object]) {
    write_up_to(diff, MAX_DIFF_BYTES, old, new);
}

/// Likewise with no limit, for what is not stored in a cluster.
pub fn write_whole_diff(diff: &mut String, old: &[Object], new: &[Object]) {
    write_up_to(diff, usize::MAX, old, new);
}

fn write_up_to(diff: &mut String, limit: usize, old: &[Object], new: &[Object]) {
    let mut pairs = pairs(old, new);
    // They are long, and must not crowd out the rest.
    pairs.sort_by_key(|pair| pair.id.is(kind::CRD));
    for pair @ Pair { id, old, new, .. } in &pairs {
        if diff.len() > limit {
            return;
        }
        let _ = writeln!(diff, "=== {}", shorten(&id.to_string()));
        match (old, new) {
            (_, None) => diff.push_str("- (no longer shipped)\n"),
            (None, _) if id.is(kind::CRD) => diff.push_str("+ (new)\n"),
            (old, Some(new)) => {
                write_fields(diff, limit, "", [old.unwrap_or(&Value::Null), new], pair)
            }
        }
        if diff.len() > limit {
            diff.push_str(CUT_OFF);
        }
    }
}

/// Every field that differs between two values that hold no secret. `root` is their name.
pub fn field_diff(root: &str, old: &Value, new: &Value) -> String {
    let (mut diff, id) = (String::new(), kind::SUBSCRIPTION.id("", ""));
    let pair = Pair {
        id: &id,
        part: Part::Config,
        old: None,
        new: None,
        concealed: Vec::new(),
        is_of_chart: false,
    };
    write_fields(&mut diff, MAX_DIFF_BYTES, root, [old, new], &pair);
    diff
}

fn write_fields(diff: &mut String, limit: usize, path: &str, [old, new]: [&Value; 2], pair: &Pair) {
    if old == new || diff.len() > limit {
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
    let sides = [('-', old, new, &old_members), ('+', new, old, &new_members)];
    for (sign, value, other, _) in sides.into_iter().filter(|it| it.3.is_empty() && !it.1.is_null())
    {
        let shown = match is_hidden(value) {
            // One secret among a container's arguments must not hide the others.
            true if value.is_array() => {
                let shown =
                    |item: &Value| if is_hidden(item) { HIDDEN.into() } else { item.to_string() };
                Vec::from_iter(
                    value.items("").iter().map(|item| format!("[…, {}, …]", shown(item))),
                )
            }
            true => vec![HIDDEN.into()],
            // How far the two agree would tell of the hidden one.
            false if is_hidden(other) => vec![value.to_string()],
            false => differences(value, other),
        };
        for text in shown {
            let path = pair.concealed.iter().fold(path.to_owned(), |path, it| it.hide_in(&path));
            let _ = writeln!(diff, "{sign} {}: {}", shorten(&path), shorten(&text));
        }
    }
    for name in old_members.keys().chain(new_members.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old_members, &new_members]
            .map(|side| side.get(name).copied().unwrap_or(&Value::Null));
        write_fields(diff, limit, &format!("{path}{name}"), [old, new], pair);
    }
}

/// What to show of `value` beside `other`, so that the change is not lost in a line that is cut.
fn differences(value: &Value, other: &Value) -> Vec<String> {
    const LEAD: usize = 40;
    let only = |of: &Value, not: &Value| {
        let items = of.items("").iter().filter(|item| !not.items("").contains(item));
        Vec::from_iter(items.map(|item| format!("[…, {item}, …]")))
    };
    let [whole, counterpart] = [value, other].map(Value::to_string);
    if whole.len().max(counterpart.len()) <= 2 * LEAD {
        return vec![whole];
    }
    let own = only(value, other);
    if value.is_array() && other.is_array() && !(own.is_empty() && only(other, value).is_empty()) {
        return own;
    }
    let agreed = whole.chars().zip(counterpart.chars()).take_while(|(a, b)| a == b).count();
    vec![match whole.len().max(counterpart.len()) > MAX_LINE_CHARS && agreed > LEAD {
        true => format!("…{}", String::from_iter(whole.chars().skip(agreed - LEAD))),
        false => whole,
    }]
}
