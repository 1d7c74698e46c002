//! Values that come from Secrets, and that no plan, status, Event or log may show.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::escaping;

pub const HIDDEN: &str = "(hidden)";
/// A shorter value occurs by chance within other words.
const DISTINCT_LENGTH: usize = 8;
/// A longer value is a file, and is not woven into other text.
const LONGEST_PASSWORD: usize = 256;
/// Smaller numbers are counts and no secrets.
const SMALLEST_SECRET_NUMBER: f64 = 1000.0;

/// The name of a setting whose value is likely to be a secret.
pub static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)pass(word|wd|phrase)?$|passw|pwd|secret|token|credential|key$|keys$|private|auth$|salt|dsn|cookie$|licen[cs]e")
        .expect("it is valid")
});

/// The longest first, since one may contain another.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Concealed(Arc<[String]>);

/// What is concealed of two things does not make them differ.
impl PartialEq for Concealed {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Concealed {}

impl fmt::Debug for Concealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Concealed {
    /// With the strings and numbers among a chart's `values`.
    pub fn and_values(&self, values: &Value) -> Self {
        let (mut found, mut left) = (Vec::new(), vec![values]);
        while let Some(value) = left.pop() {
            match value {
                Value::Object(fields) => left.extend(fields.values()),
                Value::Array(items) => left.extend(items),
                Value::String(text) => found.push(text.clone()),
                Value::Number(it) if it.as_f64() >= Some(SMALLEST_SECRET_NUMBER) => {
                    found.extend([it.to_string(), as_go_prints(it.as_f64().unwrap_or_default())]);
                }
                _ => {}
            }
        }
        self.and(found)
    }

    /// With the values of these Secrets, which a chart may repeat in other objects.
    pub fn and_secrets<'a>(&self, secrets: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut found = Vec::new();
        for secret in secrets {
            let texts = |map| secret[map].as_object().into_iter().flat_map(|it| it.values());
            let decoded = texts("data").filter_map(|it| BASE64_STANDARD.decode(it.as_str()?).ok());
            found.extend(decoded.filter_map(|bytes| String::from_utf8(bytes).ok()));
            found.extend(texts("stringData").filter_map(|it| Some(it.as_str()?.to_owned())));
        }
        found.retain(|text| text.len() >= DISTINCT_LENGTH);
        self.and(found)
    }

    pub fn and_those_of(&self, other: &Self) -> Self {
        self.and_exactly(other.0.iter().cloned())
    }

    pub fn and_exactly(&self, texts: impl IntoIterator<Item = String>) -> Self {
        Self::of(self.0.iter().cloned().chain(texts).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Each also as templates tend to write it: encoded, quoted, or indented line by line.
    fn and(&self, texts: Vec<String>) -> Self {
        let mut all = BTreeSet::from_iter(self.0.iter().cloned());
        for text in texts.iter().filter(|text| !text.trim().is_empty()) {
            let quoted = Value::from(text.as_str()).to_string();
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= DISTINCT_LENGTH);
            all.extend(lines.chain([text.trim(), &quoted[1..quoted.len() - 1]]).map(String::from));
            all.extend([BASE64_STANDARD.encode(text), text.replace('\'', "''")]);
            all.extend(
                (text.len() <= LONGEST_PASSWORD).then(|| encodings(text)).into_iter().flatten(),
            );
        }
        Self::of(all)
    }

    fn of(all: BTreeSet<String>) -> Self {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|text| std::cmp::Reverse(text.len()));
        Self(all.into())
    }

    pub fn shows_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| places(secret, text).next().is_some())
    }

    pub fn hide_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in self.0.iter() {
            for start in Vec::from_iter(places(secret, &text)).into_iter().rev() {
                text.replace_range(start..start + secret.len(), HIDDEN);
            }
        }
        text
    }
}

/// Helm reads every number in a file of values as a float.
fn as_go_prints(number: f64) -> String {
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    format!("{digits}e+{exponent:0>2}")
}

/// What is left of `text` within an address, JSON, another case, or a longer text in base64.
fn encodings(text: &str) -> Vec<String> {
    let in_query = String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    let in_query = in_query.replace('*', "%2A").replace("%7E", "~");
    let quoted = Value::from(text).to_string();
    let in_json = escaping(&quoted[1..quoted.len() - 1], |it| "&<>".contains(it));
    let in_base64 = (0..3).map(|offset| {
        let encoded = BASE64_STANDARD.encode([&[0; 2][..offset], text.as_bytes()].concat());
        // The characters at each end depend on its neighbours too.
        encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
    });
    let cases = [text.to_uppercase(), text.to_lowercase(), hex::encode(text)];
    let changed = in_base64.chain(cases).filter(|form| form.len() >= DISTINCT_LENGTH);
    changed.chain([in_query.replace('+', "%20"), in_query, in_json]).collect()
}

fn places<'a>(secret: &'a str, text: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(secret).map(|(start, _)| start).filter(|start| {
        let (before, after) = (&text[..*start], &text[start + secret.len()..]);
        secret.len() >= DISTINCT_LENGTH
            || !(before.ends_with(char::is_alphanumeric)
                || after.starts_with(char::is_alphanumeric))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_a_template_writes_it() {
        let values = json!({"db": {"password": "hun\"ter's2", "key": "first line\nsecond line"}});
        let concealed = Concealed::default().and_values(&values);
        for (text, shown) in [
            ("--password=hun\"ter's2", "--password=(hidden)"),
            (r#"got "hun\"ter's2""#, r#"got "(hidden)""#),
            ("'hun\"ter''s2'", "'(hidden)'"),
            ("aHVuInRlcidzMg==", "(hidden)"),
            ("key: |\n  first line\n  second line", "key: |\n  (hidden)\n  (hidden)"),
        ] {
            assert_eq!(concealed.hide_in(text), shown);
        }
    }

    #[test]
    fn a_value_is_hidden_within_what_a_template_encodes() {
        let concealed =
            Concealed::default().and_values(&json!({"a": "open s&same/1", "b": 987654321}));
        for text in [
            "pg://u:open+s%26same%2F1@db",
            "OPEN S&SAME/1",
            r"open s\u0026same/1",
            "9.87654321e+08",
        ] {
            assert!(concealed.shows_in(text), "{text}");
        }
        for user in ["u:", "us:", "use:"] {
            let shown =
                concealed.hide_in(&BASE64_STANDARD.encode(format!("{user}open s&same/1@db")));
            assert!(shown.contains(HIDDEN) && shown.len() <= HIDDEN.len() + 12, "{shown}");
        }
    }

    #[test]
    fn a_short_value_is_hidden_only_as_a_word() {
        let concealed = Concealed::default().and_values(&json!({"a": "on", "pin": 4711, "n": 2}));
        assert_eq!(concealed.hide_in("version 2 on 4711"), "version 2 (hidden) (hidden)");
        assert!(!concealed.shows_in("version 2"));
    }
}
