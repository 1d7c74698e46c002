//! A template can turn a secret into anything, as by cutting, hashing or encoding it. So where a chart
//! has secrets, a word of its output counts as one too unless the chart or its open values have it.

use std::collections::HashSet;

use serde_json::Value;

use super::{Manifests, Order};
use crate::api::ObjectId;
use crate::concealed::Concealed;

/// What Helm and its functions write by themselves.
const BUILT_IN: &str = "helm true false null nil map";
/// Anything shorter occurs by chance.
const SHORTEST: usize = 3;

/// The words that are no secret, in lowercase.
pub struct Vocabulary(HashSet<String>);

impl Vocabulary {
    pub fn of(order: &Order) -> Self {
        let mut known = Self(HashSet::new());
        order.chart.each_file(&mut |path, content| {
            known.learn(path);
            known.learn(&String::from_utf8_lossy(content));
        });
        [BUILT_IN, &order.namespace, &order.rendition.release]
            .into_iter()
            .for_each(|it| known.learn(it));
        known.learn(&order.open_values.to_string().replace("\\n", " "));
        known
    }

    fn learn(&mut self, text: &str) {
        self.0.extend(text.split(|it: char| !it.is_alphanumeric()).map(str::to_lowercase));
    }

    /// A template may write a value right after its own text, as in `v{{ .Chart.Version }}`.
    fn has(&self, word: &str) -> bool {
        let word = word.to_lowercase();
        let mut halves = word.char_indices().take(64).map(|(at, _)| word.split_at(at));
        word.len() < SHORTEST
            || self.0.contains(&word)
            // Any PIN is made of two numbers that a chart has.
            || (!word.bytes().all(|it| it.is_ascii_digit())
                && halves.any(|(a, b)| self.0.contains(a) && self.0.contains(b)))
    }

    /// Of each piece of `text` between spaces, the part from its first unknown word to its last.
    fn unknown_in<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        text.split_whitespace().filter_map(|piece| {
            let words = piece.split(|it: char| !it.is_alphanumeric());
            let mut unknown = words.filter(|word| !self.has(word));
            let first = unknown.next()?;
            let last = unknown.next_back().unwrap_or(first);
            piece.get(piece.find(first)?..piece.rfind(last)? + last.len())
        })
    }

    /// `concealed`, and what the templates may have made of it.
    pub fn and_derived(mut self, concealed: &Concealed, manifests: &Manifests) -> Concealed {
        // Whoever may list a kind sees the names of its objects.
        manifests.all().for_each(|object| self.learn(&ObjectId::of(object).name));
        let (mut left, mut found) = (Vec::new(), Vec::new());
        for object in &manifests.templated {
            for (name, field) in object.as_object().into_iter().flatten() {
                match field.as_object() {
                    // Its values are never shown, but its keys are.
                    Some(data) if object["kind"] == "Secret" && name != "metadata" => {
                        found.extend(
                            data.keys().flat_map(|it| self.unknown_in(it)).map(String::from),
                        );
                    }
                    _ => left.push(field),
                }
            }
        }
        while let Some(value) = left.pop() {
            match value {
                Value::Object(fields) => {
                    found
                        .extend(fields.keys().flat_map(|it| self.unknown_in(it)).map(String::from));
                    left.extend(fields.values());
                }
                Value::Array(items) => left.extend(items),
                Value::String(text) => found.extend(self.unknown_in(text).map(String::from)),
                number => found.extend(
                    Some(number.to_string()).filter(|it| self.unknown_in(it).next().is_some()),
                ),
            }
        }
        concealed.and_exactly(found)
    }

    /// Helm's complaint has words of its own, so only those that look like no English are hidden.
    pub fn hide_in_complaint(&self, concealed: &Concealed, complaint: &str) -> String {
        let is_english = |word: &str| {
            word.len() < 8
                || (word.len() < 16 && word.chars().skip(1).all(|it| it.is_ascii_lowercase()))
        };
        let words =
            complaint.split(|it: char| !it.is_alphanumeric()).filter(|word| !self.has(word));
        let odd = words.filter(|word| !is_english(word) || concealed.has_part(word));
        concealed.and_exactly(odd.map(String::from)).hide_in(complaint)
    }
}
