//! Reads Kubernetes objects held as JSON. An absent object is `null`, and all of this is safe on it.

use serde_json::Value;

use super::Bundle;

pub trait Object {
    fn exists(&self) -> bool;
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    /// The position of this state among all of the cluster's writes, of whatever kind.
    fn revision(&self) -> u64;
    fn phase(&self) -> &str;
    /// The condition of that type, or `null`.
    fn condition(&self, kind: &str) -> &Value;
    /// Whether the condition of that type is `True`.
    fn is(&self, kind: &str) -> bool;
    /// Whether it is `Ready` for its current spec.
    fn ready(&self) -> bool;
    /// The message of its status and those of its conditions, a line each.
    fn messages(&self) -> String;
    /// Whether its messages contain all these words.
    fn says(&self, words: &[&str]) -> bool;
    /// The elements of a list, of which an absent one has none.
    fn items(&self) -> &[Value];
    /// A string's text, or nothing.
    fn text(&self) -> &str;
    /// The first container of a Deployment.
    fn container(&self) -> &Value;
    /// Whether a Deployment has fully rolled out the bundle's image.
    fn runs(&self, bundle: &Bundle) -> bool;
}

impl Object for Value {
    fn exists(&self) -> bool {
        !self.is_null()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn revision(&self) -> u64 {
        let version = self["metadata"]["resourceVersion"].text();
        version.parse().expect("a stored object has a revision")
    }

    fn phase(&self) -> &str {
        self["status"]["phase"].text()
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self["status"]["conditions"].items().iter();
        let found = conditions.find(|condition| condition["type"] == kind);
        found.unwrap_or(&Value::Null)
    }

    fn is(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    fn ready(&self) -> bool {
        self.is("Ready") && self["status"]["observedGeneration"] == self["metadata"]["generation"]
    }

    fn messages(&self) -> String {
        let status = &self["status"];
        let holders = std::iter::once(status).chain(status["conditions"].items());
        let messages: Vec<_> = holders.filter_map(|it| it["message"].as_str()).collect();
        messages.join("\n")
    }

    fn says(&self, words: &[&str]) -> bool {
        let messages = self.messages();
        words.iter().all(|word| messages.contains(word))
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn container(&self) -> &Value {
        &self["spec"]["template"]["spec"]["containers"][0]
    }

    fn runs(&self, bundle: &Bundle) -> bool {
        let status = &self["status"];
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        status["observedGeneration"] == self["metadata"]["generation"]
            && counts.iter().all(|it| status[it] == self["spec"]["replicas"])
            && bundle.images().iter().any(|it| self.container()["image"] == *it)
    }
}

/// `base` after a JSON merge patch: maps are merged, `null` removes, all else replaces.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else {
        return patch;
    };
    let mut base = match base {
        Value::Object(base) => base,
        _ => serde_json::Map::new(),
    };
    for (key, value) in patch {
        let old = base.remove(&key).unwrap_or_default();
        if value.exists() {
            base.insert(key, merged(old, value));
        }
    }
    base.into()
}

/// Adds to a list that may not exist yet.
pub fn append(list: &mut Value, item: Value) {
    *list = list.items().iter().cloned().chain([item]).collect();
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}
