//! Puts the passwords that are in use in the place of those that a rendering has made up.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem;
use regex::bytes::Captures;
use serde_json::Value;

use super::MadeUp;
use super::secret_text::{BCRYPT, PADDED_WORD, WORD, data, encoded_text};
use crate::api::kind;
use crate::render::{Object, Part};

/// In one value. Each costs a search of it.
const MOST_PASSWORDS: usize = 100;
/// A shorter word occurs in other objects by chance.
const DISTINCT_LENGTH: usize = 4;

/// From what was made up to what is in use.
#[derive(Default)]
pub struct Replacements {
    wholes: HashMap<Vec<u8>, Vec<u8>>,
    words: HashMap<Vec<u8>, Vec<u8>>,
}

impl Replacements {
    /// Looks in those `keys` of `live` for what stands where `new` has something that is `made_up`.
    pub fn learn(&mut self, live: &Value, (new, made_up): (&Value, &MadeUp), keys: &[String]) {
        let [live, new] = [live, new].map(data);
        for (old, new) in keys.iter().filter_map(|key| live.get(&**key).zip(new.get(&**key))) {
            // An encoded text may have changed in more than its password.
            let is_whole = made_up.has_whole(new) && encoded_text(new).is_none();
            if is_whole {
                self.wholes.insert(new.clone(), old.clone());
            }
            let all = Vec::from_iter(PADDED_WORD.captures_iter(new).map(|it| it.extract::<2>()));
            // The fragments of a random text are no passwords of their own.
            let all = all.iter().filter(|_| !is_whole || all.len() == 1);
            let words = all.filter(|(padded, [word, _])| {
                made_up.has_word(word) && encoded_text(padded).is_none()
            });
            let words = Vec::from_iter(words.map(|(_, [word, _])| *word).take(MOST_PASSWORDS));
            // Twice, as what stands around one may have been made up too.
            for word in words.iter().chain(&words) {
                if let Some(present) = counterpart(old, &self.in_words(new), word) {
                    self.words.entry(word.to_vec()).or_insert_with(|| present.into());
                }
            }
        }
    }

    /// Whether they would leave some of the chart's `objects` with a password that no Secret has.
    pub fn would_split(&self, objects: &[Object]) -> bool {
        let long = self.words.keys().filter(|word| word.len() >= DISTINCT_LENGTH);
        let encoded =
            Vec::from_iter(long.clone().map(|it| BASE64_STANDARD_NO_PAD.encode(it).into_bytes()));
        let known = HashSet::<_>::from_iter(long.chain(&encoded).map(Vec::as_slice));
        let has_one = |object: &Object| match object.id.is(kind::SECRET) {
            // Nothing tells which password a hash is of.
            true => data(&object.body).values().any(|value| BCRYPT.is_match(value)),
            false => {
                let text = object.body.to_string().replace("\\n", " ");
                WORD.find_iter(text.as_bytes()).any(|word| known.contains(word.as_bytes()))
            }
        };
        !known.is_empty() && objects.iter().filter(|it| it.part != Part::Crd).any(has_one)
    }

    /// The keys of `secret` that they change, each with its value in base64.
    pub fn in_secret(&self, secret: &Value) -> Vec<(String, String)> {
        if self.wholes.is_empty() && self.words.is_empty() {
            return Vec::new();
        }
        let changed = data(secret).into_iter().filter_map(|(key, value)| {
            let new = self.wholes.get(&value).cloned().unwrap_or_else(|| self.in_words(&value));
            (new != value).then(|| (key.into(), BASE64_STANDARD.encode(new)))
        });
        changed.collect()
    }

    fn in_words(&self, text: &[u8]) -> Vec<u8> {
        let replace = |found: &Captures| match (self.words.get(&found[1]), encoded_text(&found[0]))
        {
            (Some(present), _) => [present, &found[2]].concat(),
            (None, Some(text)) => BASE64_STANDARD.encode(self.in_words(&text)).into(),
            (None, None) => found[0].to_vec(),
        };
        PADDED_WORD.replace_all(text, replace).into()
    }
}

/// What `old` has where `new` has `word`: after the same text, and up to the same character.
fn counterpart<'a>(old: &'a [u8], new: &[u8], word: &[u8]) -> Option<&'a [u8]> {
    let found = WORD.find_iter(new).find(|it| it.as_bytes() == word)?;
    let line = memchr::memrchr(b'\n', &new[..found.start()]).map_or(0, |at| at + 1);
    let before = &new[line..found.start()];
    let lead = &before[WORD.find_iter(before).last().map_or(0, |it| it.start())..];
    let stop = new.get(found.end()).copied().unwrap_or(b'\n');
    let (in_old, in_new) = (places(old, lead, stop), places(new, lead, stop));
    let position = in_new.iter().position(|at| at.start == found.start())?;
    // Several that look alike may be those of a list's users, and the list may have changed.
    let is_certain = in_old.len() == in_new.len()
        && (in_old.len() == 1 || around(old, &in_old).eq(around(new, &in_new)));
    in_old.get(position).map(|at| &old[at.clone()]).filter(|it| is_certain && !it.is_empty())
}

/// What follows each `lead`, or begins each line if that is empty.
fn places(text: &[u8], lead: &[u8], stop: u8) -> Vec<Range<usize>> {
    let starts = match lead {
        [] => {
            Vec::from_iter([0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1)))
        }
        _ => memmem::find_iter(text, lead).map(|at| at + lead.len()).collect(),
    };
    let mut all = Vec::<Range<usize>>::new();
    for start in starts {
        if all.last().is_none_or(|last| last.end <= start) {
            let rest = &text[start..];
            all.push(start..start + memchr::memchr2(stop, b'\n', rest).unwrap_or(rest.len()));
        }
    }
    all
}

fn around<'a>(text: &'a [u8], places: &[Range<usize>]) -> impl Iterator<Item = &'a [u8]> {
    let starts = [0].into_iter().chain(places.iter().map(|at| at.end));
    starts
        .zip(places.iter().map(|at| at.start).chain([text.len()]))
        .map(|(start, end)| &text[start..end])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::passwords::tests::rendered;
    use super::*;

    fn carried(live: &str, new: &[(&str, &str)], random: &str) -> Vec<String> {
        let (live, (new, made_up)) = (rendered(&[("a", live)], "").0, rendered(new, random));
        let mut replacements = Replacements::default();
        replacements.learn(&live, (&new, &made_up), &["a".into()]);
        let decode =
            |(_, value)| String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap();
        replacements.in_secret(&new).into_iter().map(decode).collect()
    }

    #[test]
    fn a_password_is_carried_into_every_value_and_other_changes_stay() {
        let new = [("a", "*"), ("b", "pg://app:*@db"), ("c", "plain")];
        assert_eq!(carried("p!w", &new, "Aa1b2c3d"), ["p!w", "pg://app:p!w@db"]);
        assert_eq!(carried("p w", &[("a", "*")], "A! b2#c"), ["p w"]);
        for (live, new, expected) in [
            ("level a\nlogin m.e\n", "level b\nport 1\nlogin *\n", "level b\nport 1\nlogin m.e\n"),
            ("pg://app:m:e@db", "pg://app:*@other", "pg://app:m:e@other"),
            ("pass: a\npass: mine", "pass: b\npass: *", "pass: b\npass: mine"),
            (
                "a: 1\npass: p\nb: 2\npass: q",
                "a: 1\npass: *\nb: 2\npass: x*",
                "a: 1\npass: p\nb: 2\npass: q",
            ),
            ("login me mine;", "login x* *;", "login me mine;"),
        ] {
            assert_eq!(carried(live, &[("a", new)], "Aa1b2c3d"), [expected]);
        }
    }

    #[test]
    fn nothing_is_carried_to_a_place_that_is_in_doubt() {
        assert_eq!(carried("pass: mine", &[("a", "pass: b\npass: *")], "Aa1b2c3d"), [""; 0]);
        assert_eq!(carried("pass: mine", &[("a", "login: *")], "Aa1b2c3d"), [""; 0]);
        let users = [("a", "- name: b\n  pass: *\n- name: c\n  pass: x*")];
        assert_eq!(
            carried("- name: a\n  pass: p\n- name: b\n  pass: q", &users, "Aa1b2c3d"),
            [""; 0]
        );
    }

    #[test]
    fn an_encoded_text_gets_the_password_and_keeps_its_other_changes() {
        let secret = |user: &str, password: &str| {
            let auth = BASE64_STANDARD.encode(format!("{user}:{password}"));
            [json!({"kind": "Secret", "stringData": {"auth": auth, "password": password}})]
        };
        let (live, new) = (secret("app", "mine"), secret("bob", "Aa1b2c3d"));
        let made_up = MadeUp::between([&new, &secret("bob", "Zz9y8x7w")]);
        let mut replacements = Replacements::default();

        replacements.learn(&live[0], (&new[0], &made_up), &["auth".into(), "password".into()]);

        let expected = BASE64_STANDARD.encode(BASE64_STANDARD.encode("bob:mine"));
        assert_eq!(replacements.in_secret(&new[0])[0], ("auth".into(), expected));
    }
}
