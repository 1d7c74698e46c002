//! What a chart's templates make up as passwords. It shows as a difference between two renderings.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secret_text::{data, in_the_open, is_binary, is_plain, private_keys, settings, words};
use crate::digest;

/// Two random texts have shorter words in common by chance.
const DISTINCT_LENGTH: usize = 4;

/// Digests of words, and of the values that are random from end to end. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MadeUp(Arc<BTreeSet<String>>);

impl MadeUp {
    /// Whether a second rendering could show anything about `object`.
    pub fn may_concern(object: &Value) -> bool {
        !values(object).is_empty()
    }

    /// Those in the first of two renderings.
    pub fn between(renderings: [&[Value]; 2]) -> Self {
        let [first, second] = renderings.map(|all| Vec::from_iter(all.iter().flat_map(values)));
        let same = HashSet::<_>::from_iter(&second);
        let constant = HashSet::<_>::from_iter(second.iter().flat_map(|it| words(it)));
        let mut found = BTreeSet::new();
        for value in first.iter().filter(|value| !same.contains(value)) {
            let (fixed, random): (Vec<_>, Vec<_>) =
                words(value).partition(|it| constant.contains(it));
            let is_key = value.starts_with(b"-----BEGIN") && private_keys(value).next().is_some();
            let is_random = !random.is_empty() && fixed.iter().all(|it| it.len() < DISTINCT_LENGTH);
            if is_key || is_binary(value) || (is_random && !value.windows(3).any(|it| it == b"://"))
            {
                found.insert(whole(value));
            }
            found.extend(random.into_iter().filter(|_| !is_binary(value)).map(digest::short));
        }
        Self(found.into())
    }

    /// With the passwords in those `keys` of an earlier revision's `secret`, which may be out of date.
    pub fn and_passwords(&self, secret: &Value, keys: &[String]) -> Self {
        let (mut all, values) = (BTreeSet::clone(&self.0), data(secret));
        for value in keys.iter().filter_map(|key| values.get(&**key)) {
            all.extend(
                is_plain(value).then(|| [whole(value), digest::short(value)]).into_iter().flatten(),
            );
            all.extend(settings(value).map(digest::short));
        }
        Self(all.into())
    }

    /// The words of `value` that are the same in every rendering.
    pub fn rest_of(&self, value: &[u8]) -> Vec<String> {
        let is_whole = self.has_whole(value);
        let fixed = words(value).filter(|word| !is_whole && !self.has_word(word));
        fixed.map(|it| String::from_utf8_lossy(it).into()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_word(&self, word: &[u8]) -> bool {
        !self.is_empty() && self.0.contains(&digest::short(word))
    }

    pub fn has_whole(&self, value: &[u8]) -> bool {
        self.0.contains(&whole(value))
    }

    pub fn is_in(&self, value: &[u8]) -> bool {
        self.has_whole(value) || words(value).any(|word| self.has_word(word))
    }
}

fn whole(value: &[u8]) -> String {
    format!("={}", digest::short(value))
}

fn values(object: &Value) -> Vec<Vec<u8>> {
    match object["kind"] == "Secret" {
        true => data(object).into_values().collect(),
        false => in_the_open(object).into_iter().map(|(_, password)| password.into()).collect(),
    }
}
