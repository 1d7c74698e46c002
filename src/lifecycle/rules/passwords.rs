//! Tells which values of a Secret may be all that opens a chart's data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::concealed::SECRET_NAME;
use crate::json::Json;

/// How many bytes have to differ: fewer than a password has, as some match by chance, and more than in a
/// version number.
const SHORTEST_MADE_UP: usize = 6;

/// The keys of the Secret `live` whose password or key `new` replaces or drops.
pub fn lost(live: &Value, new: &Value) -> Vec<String> {
    let decoded = |value: &Value| BASE64_STANDARD.decode(value.text("")).unwrap_or_default();
    let values = || live["data"].as_object().into_iter().flatten();
    // A key that is renewed along with its certificate only serves connections.
    let has_certificate = values().any(|(_, it)| contains(&decoded(it), "BEGIN CERTIFICATE"));
    let is_lost = |(key, value): &(&String, &Value)| {
        let (old, next) = (decoded(value), new["data"].get(key).map(decoded));
        let is_made_up = next.as_ref().is_some_and(|next| differ_at_random(&old, next));
        let is_password = match contains(&old, "PRIVATE KEY-----") {
            true => !has_certificate,
            false => is_opaque(&old) && (is_made_up || SECRET_NAME.is_match(key)),
        };
        let mut kept = new["data"].as_object().into_iter().flatten();
        let is_kept = next.map_or_else(|| kept.any(|(_, it)| decoded(it) == old), |it| it == old);
        is_password && !is_kept
    };
    values().filter(is_lost).map(|(key, _)| key.clone()).collect()
}

/// As two results of `randAlphaNum` or `randBytes` do, alone or within an address.
fn differ_at_random(old: &[u8], new: &[u8]) -> bool {
    let differing = old.iter().zip(new).filter(|(old, new)| old != new);
    old.len() == new.len() && differing.count() >= SHORTEST_MADE_UP
}

/// Whether it is binary or one word, as opposed to a text.
fn is_opaque(value: &[u8]) -> bool {
    // A bcrypt hash has a new salt each time, and stands for the same password.
    let is_hash = ["$2a$", "$2b$", "$2y$"].iter().any(|mark| contains(value, mark));
    let word = value.trim_ascii();
    let is_word = !word.is_empty() && !word.iter().any(u8::is_ascii_whitespace);
    (is_word && !is_hash) || str::from_utf8(value).is_err()
}

fn contains(value: &[u8], text: &str) -> bool {
    value.windows(text.len()).any(|it| it == text.as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost_among(changes: &[(&str, &[u8], &[u8])]) -> Vec<String> {
        let side = |is_new: bool| {
            let values = changes.iter().map(|(key, old, new)| {
                (*key, BASE64_STANDARD.encode(if is_new { new } else { old }))
            });
            json!({"data": Value::from_iter(values)})
        };
        lost(&side(false), &side(true))
    }

    #[test]
    fn passwords_and_keys_count_and_settings_do_not() {
        let key = (
            "pem",
            &b"-----BEGIN PRIVATE KEY-----\na"[..],
            &b"-----BEGIN PRIVATE KEY-----\nbb"[..],
        );
        let changes: [(_, &[u8], &[u8]); 10] = [
            ("binary", b"\xff\n 12345", b"\xfe\n 67890"),
            ("made-up", b"aaaaaaaa", b"bbbbbbbb"),
            ("password", b"mine\n", b"bbbbbbbb"),
            key,
            ("same-password", b"aaaaaaaa", b"aaaaaaaa"),
            ("first-password", b"", b"aaaaaaaa"),
            ("htpasswd", b"a:$2a$10$aaaa", b"a:$2a$10$bbbb"),
            ("image", b"example.com/agent:1.9.10", b"example.com/agent:2.0.11"),
            ("region", b"eu-west-1", b"ap-northeast-1"),
            ("secrets.yaml", b"level: info", b"level: warn"),
        ];
        assert_eq!(lost_among(&changes), ["binary", "made-up", "password", "pem"]);

        let certificate = ("crt", &b"BEGIN CERTIFICATE a"[..], &b"BEGIN CERTIFICATE b"[..]);
        assert_eq!(lost_among(&[key, certificate]), [""; 0]);
    }

    #[test]
    fn a_password_that_is_dropped_counts_unless_it_moves_to_another_key() {
        let live = json!({"data": {"password": "YQ==", "token": "Yg==", "level": "Yw=="}});
        assert_eq!(lost(&live, &json!({"data": {"db-password": "YQ=="}})), ["token"]);
    }
}
