//! Tells which values of a Secret may be all that opens a chart's data.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use crate::concealed::SECRET_NAME;
use crate::json::Json;

/// How many bytes have to differ: fewer than a password has, as some match by chance, and more than in a
/// version number.
const SHORTEST_MADE_UP: usize = 6;

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s-u){text}")).expect("it is valid")
}

/// What looks random and opens nothing. A bcrypt hash has a new salt each time, for the same password.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"BEGIN CERTIFICATE.*?(END CERTIFICATE|$)|\$2[aby]\$[\w$./]+|sha256:[0-9a-f]{64}")
});
static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"PRIVATE KEY-----.*?(END [A-Z ]*PRIVATE KEY|$)"));
/// As in `password = abc`, unless that is a path or a variable, and in `://user:abc@`.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let key = "(?:access|account|api|auth|encryption|master|private|secret|signing)[_.-]?key";
    let name = format!("(?i:pass(?:word|wd|phrase)?|pwd|salt|secret|token|{key})");
    let value = r#"[^\s"'<>,;&/$|{\[][^\s"'<,;&]*"#;
    pattern(&format!(r#"{name}["']?[ \t]*[:=>][ \t]*["']?({value})|://[^\s/:]*:([^\s/@]+)@"#))
});
const NO_PASSWORDS: [&[u8]; 4] = [b"true", b"false", b"null", b"none"];
/// Base64 and a UUID are one word each.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]+"));

/// The keys of the Secret `live` whose password or key `new` replaces or drops.
pub fn lost(live: &Value, new: &Value) -> Vec<String> {
    let [live, new] = [live, new].map(decoded);
    if live.iter().all(|(key, old)| new.get(key) == Some(old)) {
        return Vec::new();
    }
    // A key that is renewed along with its certificate only serves connections.
    let has_certificate = live.values().any(|it| contains(it, "BEGIN CERTIFICATE"));
    let parts = |value| words(value).chain(settings(value)).chain(private_keys(value));
    let kept = HashSet::from_iter(new.values().flat_map(|it| parts(it).chain([it.trim_ascii()])));
    let is_lost = |(key, old): &(&&str, &Vec<u8>)| {
        let next = new.get(*key);
        let is_kept = next.map_or_else(|| new.values().any(|it| it == *old), |it| it == *old);
        let is_made_up = next.is_some_and(|next| differ_at_random(old, next));
        let mut inside = settings(old).chain(private_keys(old).filter(|_| !has_certificate));
        !is_kept
            && ((is_opaque(old) && (is_made_up || SECRET_NAME.is_match(key)))
                || inside.any(|password| !kept.contains(password))
                || next.is_some_and(|next| has_made_up_word([old, next], &kept)))
    };
    live.iter().filter(is_lost).map(|(key, _)| (*key).into()).collect()
}

fn decoded(secret: &Value) -> BTreeMap<&str, Vec<u8>> {
    let values = secret["data"].as_object().into_iter().flatten();
    values
        .map(|(key, it)| (&**key, BASE64_STANDARD.decode(it.text("")).unwrap_or_default()))
        .collect()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let pieces = HARMLESS.split(text).flat_map(|it| PRIVATE_KEY.split(it));
    pieces.flat_map(|it| WORD.find_iter(it)).map(|it| it.as_bytes())
}

fn settings(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let values = SETTING.captures_iter(text).filter_map(|it| it.get(1).or(it.get(2)));
    let values = values.map(|it| it.as_bytes());
    values.filter(|value| !NO_PASSWORDS.iter().any(|word| word.eq_ignore_ascii_case(value)))
}

fn private_keys(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    PRIVATE_KEY.find_iter(text).map(|it| it.as_bytes())
}

/// Whether a word that is not `kept` has made way for a new one after the same word, as a random one would.
fn has_made_up_word(texts: [&[u8]; 2], kept: &HashSet<&[u8]>) -> bool {
    let [old, new] = texts.map(|it| Vec::from_iter([&b""[..]].into_iter().chain(words(it))));
    let known = HashSet::<_>::from_iter(&old);
    let fresh = new.array_windows().filter(|[_, word]| !known.contains(word));
    let fresh = HashMap::<_, _>::from_iter(fresh.map(|[lead, word]| ((lead, word.len()), word)));
    old.array_windows().filter(|[_, word]| !kept.contains(word)).any(|[lead, word]| {
        fresh.get(&(lead, word.len())).is_some_and(|other| differ_at_random(word, other))
    })
}

/// As two results of `randAlphaNum` or `randBytes` do, alone or within an address.
fn differ_at_random(old: &[u8], new: &[u8]) -> bool {
    let differing = old.iter().zip(new).filter(|(old, new)| old != new);
    old.len() == new.len() && differing.count() >= SHORTEST_MADE_UP
}

/// Whether it is binary or one word, as opposed to a text.
fn is_opaque(value: &[u8]) -> bool {
    let word = value.trim_ascii();
    let is_word = !word.is_empty() && !word.iter().any(u8::is_ascii_whitespace);
    (is_word && !HARMLESS.is_match(word)) || str::from_utf8(value).is_err()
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
    fn a_password_inside_a_text_counts() {
        for (old, new) in [
            ("[db]\nPassword = mine\n", "[db]\nPassword = another\n"),
            ("level: info\nsecret_key: 'a.b'\n", "level: info\n"),
            (r#"{"apiKey":"abc","a":1}"#, r#"{"apiKey":"defg","a":1}"#),
            ("<db> <password>abc</password>", "<db> <password>d</password>"),
            ("url: pg://app:abc@db", "url: pg://app:defg@other"),
            ("port 1\nrequirepass Xk29fLq0\n", "port 6379\nsave 1\nrequirepass pT7wz4Ba\n"),
            ("db:5432:app:ab+/cdEF==", "other:5432:app:Zy/+xwVU=="),
            ("a: 1\n-----BEGIN EC PRIVATE KEY-----\na\n-----END EC PRIVATE KEY-----", "a: 1"),
        ] {
            assert_eq!(lost_among(&[("a", old.as_bytes(), new.as_bytes())]), ["a"], "{old}");
        }
    }

    #[test]
    fn other_changes_of_a_text_do_not_count() {
        let digests = ["a", "b"].map(|it| format!("image: a@sha256:{}", it.repeat(64)));
        let key = "-----BEGIN PRIVATE KEY-----\na\n-----END PRIVATE KEY-----";
        for (old, new) in [
            ("password: a!b\nlevel: info", "level: debug\ndb_password: a!b"),
            ("use_token: true\ntoken: /run/a\npassword: ${A}", "use_token: false"),
            ("token_ttl: 60\nsecretName: a\nkey: app", "token_ttl: 90\nsecretName: b\nkey: name"),
            ("alerts:\n- watchdog\n- overload", "alerts:\n- overload\n- watchdog"),
            ("user admin $2a$10$aaaaaaaa", "user admin $2a$10$bbbbbbbb"),
            (
                "BEGIN CERTIFICATE aaaaaaaa END CERTIFICATE",
                "BEGIN CERTIFICATE bbbbbbbb END CERTIFICATE",
            ),
            (&digests[0], &digests[1]),
            (&format!("{key}\nlevel: info"), &format!("{key}\nlevel: warn")),
        ] {
            assert_eq!(lost_among(&[("a", old.as_bytes(), new.as_bytes())]), [""; 0], "{old}");
        }
    }

    #[test]
    fn a_password_that_is_dropped_counts_unless_it_moves_to_another_key() {
        let live = json!({"data": {"password": "YQ==", "token": "Yg==", "level": "Yw=="}});
        assert_eq!(lost(&live, &json!({"data": {"db-password": "YQ=="}})), ["token"]);
    }
}
