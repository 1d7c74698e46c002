//! What an object loses if a webhook converts it to another storage version. No schema tells: only
//! converting it there and back does.

use std::collections::BTreeMap;

use serde_json::Value;

use super::finding::{Finding, Harm, Path};
use super::schema::Schema;
use super::{MAX_FINDINGS, items, prune, versions};
use crate::content::document::printable;

/// The way from a version that objects may be stored in to the next storage version, and back.
pub struct RoundTrip {
    pub from: String,
    pub to: String,
    source: Schema,
    storage: Schema,
}

impl RoundTrip {
    /// Those that the webhook of `old` would have to survive if `new` were written over it and, with
    /// `rewrites`, each object rewritten.
    pub fn all(old: &Value, new: &Value, rewrites: bool) -> Vec<Self> {
        let (before, after) = (versions(old), versions(new));
        let Some(storage) = after.values().find(|version| version.storage) else {
            return Vec::new();
        };
        let moves = before.get(storage.name).is_some_and(|same| rewrites || !same.storage);
        if old["spec"]["conversion"]["strategy"] != "Webhook" || !moves {
            return Vec::new();
        }
        let stored = items(&old["status"]["storedVersions"]).iter();
        let sources = stored.filter_map(|name| before.get(name.as_str()?));
        let trips = sources.filter(|it| it.served && it.name != storage.name).map(|source| Self {
            from: source.name.into(),
            to: storage.name.into(),
            source: source.schema(),
            storage: storage.schema(),
        });
        trips.collect()
    }

    /// Makes of a converted object what the API server would store.
    pub fn store(&self, converted: &mut Value) {
        prune::apply(&self.storage, None, converted);
    }

    /// The first few values that `before` has and that have not come back. One that comes back in
    /// another spelling or another place is not lost, and status is the operator's own report.
    pub fn check(&self, before: &Value, back: &Value) -> Vec<Finding> {
        let [before, back] = [before, back].map(|object| {
            let mut found = BTreeMap::new();
            let fields = object.as_object().into_iter().flatten();
            for (name, value) in fields.filter(|(name, _)| !NO_DATA.contains(&name.as_str())) {
                let schema = self.source.field(name).unwrap_or_else(|| Schema::anything());
                collect(Path::Field(&Path::Root, name), schema, value, &mut found);
            }
            found
        });
        let mut gained = Vec::from_iter(back.iter().filter(|(at, it)| before.get(*at) != Some(it)));
        let missing = before.iter().filter(|(path, _)| !back.contains_key(*path));
        let lost = missing.filter(|(_, value)| {
            let moved = gained.iter().position(|(_, other)| other == value);
            moved.map(|index| gained.swap_remove(index)).is_none()
        });
        let detail = format!("does not come back from {}", printable(&self.to));
        let findings = lost.take(MAX_FINDINGS).map(|(path, _)| Finding {
            harm: Harm::LostInConversion,
            path: printable(path),
            detail: detail.clone(),
        });
        findings.collect()
    }
}

const NO_DATA: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// Leaves out defaults, and the zero values that a webhook written in Go omits.
fn collect<'v>(
    path: Path,
    schema: &Schema,
    value: &'v Value,
    found: &mut BTreeMap<String, &'v Value>,
) {
    match value {
        _ if schema.default.as_ref() == Some(value) => {}
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            let schema = schema.field(name).unwrap_or_else(|| Schema::anything());
            collect(Path::Field(&path, name), schema, field, found);
        }),
        Value::Array(items) => (items.iter().enumerate()).for_each(|(index, item)| {
            collect(Path::Item(&path, index), schema.item(), item, found)
        }),
        _ if schema.default.is_none() && (value == false || value == 0 || value == "") => {}
        Value::Null => {}
        _ => drop(found.insert(path.to_string(), value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost(before: Value, back: Value) -> Vec<String> {
        let spec = json!({"type": "object", "properties": {"tls": {"default": true}}});
        let source = Schema::root(&json!({"type": "object", "properties": {"spec": spec}}), true);
        let storage = Schema::root(&json!({}), true);
        let trip = RoundTrip { from: "v1".into(), to: "v2".into(), source, storage };
        trip.check(&before, &back).into_iter().map(|finding| finding.path).collect()
    }

    #[test]
    fn a_value_that_does_not_come_back_is_lost() {
        let before = json!({"spec": {"size": 1, "tags": ["a", "b"], "tls": false}});
        let back = json!({"spec": {"size": 1, "tags": ["a"]}});
        assert_eq!(lost(before, back), ["spec.tags[1]", "spec.tls"]);
    }

    #[test]
    fn what_is_respelt_moved_zero_default_or_status_is_not_lost() {
        let spec = json!({"every": "1h", "old": "x", "list": [{"a": 1}, {"b": 2}], "off": false, "tls": true});
        let back = json!({"spec": {"every": "1h0m0s", "new": "x", "list": [{"b": 2}, {"a": 1}]}});
        assert_eq!(lost(json!({"spec": spec, "status": {"id": 7}}), back), [""; 0]);
    }
}
