//! Puts the passwords that are in use in the place of those that a rendering has made up.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use regex::bytes::Captures;
use serde_json::Value;

use super::MadeUp;
use super::secret_text::{WORD, data};

/// In one value. Each costs a search of it.
const MOST_PASSWORDS: usize = 100;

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
            let is_whole = made_up.has_whole(new);
            if is_whole {
                self.wholes.insert(new.clone(), old.clone());
            }
            // The fragments of a random text are no passwords of their own.
            let words = Vec::from_iter(WORD.find_iter(new).map(|it| it.as_bytes()));
            let words =
                words.iter().filter(|it| made_up.has_word(it) && (!is_whole || words.len() == 1));
            for word in words.take(MOST_PASSWORDS) {
                // What stands before it may have been made up too.
                if let Some(present) = counterpart(old, &self.in_words(new), word) {
                    self.words.insert(word.to_vec(), present.into());
                }
            }
        }
    }

    /// The keys of `secret` that they change, each with its value in base64.
    pub fn in_secret(&self, secret: &Value) -> Vec<(String, String)> {
        let changed = data(secret).into_iter().filter_map(|(key, value)| {
            let new = self.wholes.get(&value).cloned().unwrap_or_else(|| self.in_words(&value));
            (new != value).then(|| (key.into(), BASE64_STANDARD.encode(new)))
        });
        changed.collect()
    }

    fn in_words(&self, text: &[u8]) -> Vec<u8> {
        let replace = |it: &Captures| self.words.get(&it[0]).map_or(&it[0], |it| it).to_vec();
        WORD.replace_all(text, replace).into()
    }
}

/// What `old` has where `new` has `word`: after the same text, and up to the same character.
fn counterpart<'a>(old: &'a [u8], new: &[u8], word: &[u8]) -> Option<&'a [u8]> {
    let found = WORD.find_iter(new).find(|it| it.as_bytes() == word)?;
    let line = memchr::memrchr(b'\n', &new[..found.start()]).map_or(0, |at| at + 1);
    let before = &new[line..found.start()];
    let lead = &before[WORD.find_iter(before).last().map_or(0, |it| it.start())..];
    let places = |text: &[u8]| match lead {
        [] => {
            Vec::from_iter([0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1)))
        }
        _ => memmem::find_iter(text, lead).map(|at| at + lead.len()).collect(),
    };
    let (in_old, in_new) = (places(old), places(new));
    let position = in_new.iter().position(|at| *at == found.start());
    let rest = &old[in_old[position.filter(|_| in_old.len() == in_new.len())?]..];
    let stop = new.get(found.end()).copied().unwrap_or(b'\n');
    let present = &rest[..memchr::memchr2(stop, b'\n', rest).unwrap_or(rest.len())];
    (!present.is_empty()).then_some(present)
}

#[cfg(test)]
mod tests {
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
            ("login me mine;", "login x* *;", "login me mine;"),
        ] {
            assert_eq!(carried(live, &[("a", new)], "Aa1b2c3d"), [expected]);
        }
    }

    #[test]
    fn nothing_is_carried_to_a_place_that_is_in_doubt() {
        assert_eq!(carried("pass: mine", &[("a", "pass: b\npass: *")], "Aa1b2c3d"), [""; 0]);
        assert_eq!(carried("pass: mine", &[("a", "login: *")], "Aa1b2c3d"), [""; 0]);
    }
}
