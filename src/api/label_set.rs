//! An object's labels, however they are kept.

use std::collections::BTreeMap;

pub trait LabelSet {
    fn value(&self, key: &str) -> Option<&str>;
}

impl LabelSet for BTreeMap<String, String> {
    fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

/// In one string, a third the size of a map. No label can hold a comma or an equals sign.
#[derive(Debug, PartialEq)]
pub struct PackedLabels(Box<str>);

impl PackedLabels {
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        Self(
            String::from_iter(labels.iter().flat_map(|(key, value)| [key, "=", value, ","])).into(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.value(key).is_some()
    }
}

impl LabelSet for PackedLabels {
    fn value(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }
}
