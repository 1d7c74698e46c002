//! Tells which values of a Secret may be all that opens a chart's data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::concealed::SECRET_NAME;
use crate::json::Json;
use crate::lifecycle::edits;

const SHORTEST_MADE_UP: usize = 8;

/// The keys of the Secret `live` in which `new` has another password or key. What someone has edited
/// is not written over.
pub fn replaced(live: &Value, new: &Value) -> Vec<String> {
    let decoded = |value: &Value| BASE64_STANDARD.decode(value.text("")).unwrap_or_default();
    let values = || new["data"].as_object().into_iter().flatten();
    // A key that is renewed along with its certificate only serves connections.
    let has_certificate = values().any(|(_, it)| contains(&decoded(it), "BEGIN CERTIFICATE"));
    let is_replaced = |(key, value): &(&String, &Value)| {
        let both = [&live["data"][key], value].map(decoded);
        let ([old, new], are) = (&both, |is: fn(&[u8]) -> bool| both.iter().all(|it| is(it)));
        // As from `randAlphaNum` or `randBytes`.
        let is_made_up = old.len() == new.len() && old.len() >= SHORTEST_MADE_UP;
        let is_password = (are(is_word) && (is_made_up || SECRET_NAME.is_match(key)))
            || (is_made_up && both.iter().any(|it| str::from_utf8(it).is_err()))
            || (are(|it| contains(it, "PRIVATE KEY-----")) && !has_certificate);
        old != new && is_password && edits::edited(live).all(|entry| entry.key != *key)
    };
    values().filter(is_replaced).map(|(key, _)| key.clone()).collect()
}

fn is_word(value: &[u8]) -> bool {
    // A bcrypt hash has a new salt each time, and stands for the same password.
    let is_hash = ["$2a$", "$2b$", "$2y$"].iter().any(|mark| contains(value, mark));
    let word = value.trim_ascii();
    !word.is_empty() && !word.iter().any(u8::is_ascii_whitespace) && !is_hash
}

fn contains(value: &[u8], text: &str) -> bool {
    value.windows(text.len()).any(|it| it == text.as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replaced_among(changes: &[(&str, &[u8], &[u8])]) -> Vec<String> {
        let side = |is_new: bool| {
            let values = changes.iter().map(|(key, old, new)| {
                (*key, BASE64_STANDARD.encode(if is_new { new } else { old }))
            });
            let owned =
                Value::from_iter(changes.iter().map(|it| (format!("f:{}", it.0), json!({}))));
            let entry =
                json!({"manager": "keelson", "operation": "Apply", "fieldsV1": {"f:data": owned}});
            json!({"metadata": {"managedFields": [entry]}, "data": Value::from_iter(values)})
        };
        replaced(&side(false), &side(true))
    }

    #[test]
    fn passwords_and_keys_count_and_settings_do_not() {
        let key = (
            "pem",
            &b"-----BEGIN PRIVATE KEY-----\na"[..],
            &b"-----BEGIN PRIVATE KEY-----\nbb"[..],
        );
        let changes: [(_, &[u8], &[u8]); 9] = [
            ("binary", b"\xff\n 12345", b"\xfe\n 67890"),
            ("made-up", b"aaaaaaaa", b"bbbbbbbb"),
            ("password", b"mine\n", b"bbbbbbbb"),
            key,
            ("same-password", b"aaaaaaaa", b"aaaaaaaa"),
            ("first-password", b"", b"aaaaaaaa"),
            ("htpasswd", b"a:$2a$10$aaaa", b"a:$2a$10$bbbb"),
            ("region", b"eu-west-1", b"ap-northeast-1"),
            ("secrets.yaml", b"level: info", b"level: warn"),
        ];
        assert_eq!(replaced_among(&changes), ["binary", "made-up", "password", "pem"]);

        let certificate = ("crt", &b"BEGIN CERTIFICATE a"[..], &b"BEGIN CERTIFICATE b"[..]);
        assert_eq!(replaced_among(&[key, certificate]), [""; 0]);
    }
}
