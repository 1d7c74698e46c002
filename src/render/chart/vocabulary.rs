//! A template can turn a secret into anything, as by cutting, hashing or encoding it. So where a chart
//! has secrets, a word of its output counts as one too unless the chart or its open values have it.

use std::collections::HashSet;
use std::mem::replace;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Manifests, Order};
use crate::api::ObjectId;
use crate::concealed::Concealed;

/// What Helm and its functions write by themselves.
const BUILT_IN: &str = "helm true false null nil map";
/// A longer number may be a PIN.
const DIGITS_OF_A_COUNT: usize = 2;
/// A shorter word of Helm's occurs in a secret by chance.
const DISTINCT_LENGTH: usize = 4;

/// Of a longer piece, the ends tell nothing.
const LONGEST_PIECE: usize = 64;

/// The parts of Helm's complaint that it has from a template or the values.
static CITED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)execution error at \(.*?\):(.*)|\B("[^"]*"|'[^']*'|`[^`]*`)"#)
        .expect("it is valid")
});

pub struct Vocabulary<'c> {
    concealed: &'c Concealed,
    /// The words that are no secret, in lowercase.
    known: HashSet<String>,
    /// Two words in a row that only a secret has, though each may be known.
    secret_pairs: HashSet<&'c str>,
}

impl<'c> Vocabulary<'c> {
    pub fn of(order: &Order, concealed: &'c Concealed) -> Self {
        let secret_pairs = concealed.texts().flat_map(|text| pairs(text).map(|at| &text[at]));
        let mut it =
            Self { concealed, known: HashSet::new(), secret_pairs: secret_pairs.collect() };
        order.chart.each_file(&mut |path, content| {
            it.learn(path);
            it.learn(&String::from_utf8_lossy(content));
        });
        let open_values = order.open_values.to_string().replace("\\n", " ");
        for text in [BUILT_IN, &order.namespace, &order.rendition.release, &open_values] {
            it.learn(text);
        }
        it
    }

    fn learn(&mut self, text: &str) {
        self.known.extend(words(text).map(|at| text[at].to_lowercase()));
        pairs(text).for_each(|at| _ = self.secret_pairs.remove(&text[at]));
    }

    fn is_in_secret(&self, word: &str) -> bool {
        self.concealed.texts().any(|secret| secret.contains(word))
    }

    fn has(&self, word: &str) -> bool {
        let lowercase = word.to_lowercase();
        if self.known.contains(&lowercase) {
            return true;
        }
        if word.bytes().all(|it| it.is_ascii_digit()) {
            return word.len() <= DIGITS_OF_A_COUNT;
        }
        // A template may write a value right after its own text, as in `v{{ .Chart.Version }}`.
        let mut halves = lowercase.char_indices().take(64).map(|(at, _)| lowercase.split_at(at));
        halves.any(|(a, b)| self.known.contains(a) && self.known.contains(b))
            && !self.is_in_secret(word)
    }

    /// Of each piece of `text` between spaces, the part from its first unknown word to its last.
    fn unknown_in<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        text.split_whitespace().filter_map(|piece| {
            let unknown = words(piece).filter(|at| !self.has(&piece[at.clone()]));
            let secret = pairs(piece).filter(|at| self.secret_pairs.contains(&piece[at.clone()]));
            let all = unknown.chain(secret).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            piece.get(self.widened(piece, all?))
        })
    }

    /// `at`, and the characters around it that go on as in a secret.
    fn widened(&self, piece: &str, mut at: Range<usize>) -> Range<usize> {
        let goes_on = |at: Range<usize>| at.len() <= LONGEST_PIECE && self.is_in_secret(&piece[at]);
        while at.end < piece.len() && goes_on(at.start..piece.ceil_char_boundary(at.end + 1)) {
            at.end = piece.ceil_char_boundary(at.end + 1);
        }
        while at.start > 0 && goes_on(piece.floor_char_boundary(at.start - 1)..at.end) {
            at.start = piece.floor_char_boundary(at.start - 1);
        }
        at
    }

    /// What is concealed, and what the templates may have made of it.
    pub fn and_derived(mut self, manifests: &Manifests) -> Concealed {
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
        self.concealed.and_exactly(found)
    }

    /// Helm has words of its own, so outside what it cites, English that is in no secret stays.
    pub fn hide_in_complaint(&self, complaint: &str) -> String {
        let is_helms = |word: &str| {
            let is_lowercase = word.chars().skip(1).all(|it| it.is_ascii_lowercase());
            let is_english = word.len() < 8 || (word.len() < 16 && is_lowercase);
            is_english && (word.len() < DISTINCT_LENGTH || !self.is_in_secret(word))
        };
        let words = words(complaint).map(|at| &complaint[at]);
        let odd = words.filter(|word| !self.has(word) && !is_helms(word));
        let cited = CITED.captures_iter(complaint).map(|it| it.extract::<1>().1[0]);
        let found = odd.chain(cited.flat_map(|text| self.unknown_in(text)));
        self.concealed.and_exactly(found.map(String::from)).hide_in(complaint)
    }
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let ends = text.match_indices(|it: char| !it.is_alphanumeric()).chain([(text.len(), "")]);
    let words = ends.scan(0, |start, (end, gap)| Some(replace(start, end + gap.len())..end));
    words.filter(|word| !word.is_empty())
}

/// Each word with the next, and what stands between them.
fn pairs(text: &str) -> impl Iterator<Item = Range<usize>> {
    words(text).zip(words(text).skip(1)).map(|(first, second)| first.start..second.end)
}
