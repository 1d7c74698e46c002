//! Takes the values of a Secret apart into the pieces that may be passwords.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use crate::api::kind;
use crate::concealed::SECRET_NAME;

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s-u){text}")).expect("it is valid")
}

/// What looks random and opens nothing. A bcrypt hash has a new salt each time, for the same password.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]+)?|m=\+[\d.]+";
    pattern(&format!(r"BEGIN CERTIFICATE.*?(END CERTIFICATE|$)|{}|{time}", BCRYPT.as_str()))
});
pub static BCRYPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$2[aby]\$[\w$./]+"));
static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"PRIVATE KEY-----.*?(END [A-Z ]*PRIVATE KEY|$)"));
/// A password that is told by what stands before it. A path or a variable is none.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let key = "(?:access|account|api|auth|encryption|master|private|secret|signing)[_.-]?key";
    let name = format!("(?i:pass(?:word|wd|phrase)?|pwd|salt|secret|token|{key})");
    let value = r#"([^\s"'<>,;&/$|{\[:=)\]}][^\s"'<,;&]*)"#;
    let forms = [
        format!(r#"{name}["']?[ \t]*[:=>][ \t]*["']?{value}"#),
        format!(r#"{name}(?:["'],[ \t]*|[ \t]+)["']{value}"#),
        format!(r"(?:requirepass|masterauth|--password)[ \t]+{value}"),
        r"://[^\s/:]*:([^\s/@]+)@|:([^\s:@]+)@tcp\(".into(),
    ];
    pattern(&forms.join("|"))
});
const NO_PASSWORDS: [&[u8]; 4] = [b"true", b"false", b"null", b"none"];
/// Base64 and a UUID are one word each.
pub static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]+"));

pub static PADDED_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\w+/-]+)(={0,2})"));

pub type Data<'a> = BTreeMap<&'a str, Vec<u8>>;

/// Of a Secret as it is stored, or as a template gives it.
pub fn data(secret: &Value) -> Data<'_> {
    let entries = |map| secret[map].as_object().into_iter().flatten();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let decode = |value| BASE64_STANDARD.decode(text(value)).unwrap_or_default();
    let encoded = entries("data").map(|(key, value)| (&**key, decode(value)));
    encoded.chain(entries("stringData").map(|(key, value)| (&**key, text(value).into()))).collect()
}

/// The passwords of an object that is no Secret, each with the name of its field or variable.
pub fn in_the_open(object: &Value) -> Vec<(&str, &[u8])> {
    let is_exempt = object["kind"] == kind::SECRET.1 || object["kind"] == kind::CRD.1;
    let (mut found, mut left) = (Vec::new(), Vec::from_iter((!is_exempt).then_some(("", object))));
    while let Some((name, value)) = left.pop() {
        match value {
            // Checksums there are named after Secrets.
            Value::Object(_) if name == "metadata" => {}
            Value::Object(fields) => left.extend(fields.iter().map(|(key, field)| {
                let variable = value["name"].as_str().filter(|_| key == "value");
                (variable.unwrap_or(key), field)
            })),
            Value::Array(items) => left.extend(items.iter().map(|item| (name, item))),
            Value::String(text) => {
                let text = text.as_bytes();
                let is_named = SECRET_NAME.is_match(name) && !name.ends_with("Name");
                let whole = (is_named && is_plain(text)).then_some(text);
                found.extend(settings(text).chain(whole).map(|password| (name, password)));
            }
            _ => {}
        }
    }
    found
}

/// Outside certificates, private keys and hashes.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let pieces = HARMLESS.split(text).flat_map(|it| PRIVATE_KEY.split(it));
    pieces.flat_map(|it| WORD.find_iter(it)).map(|it| it.as_bytes())
}

pub fn settings(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let values = SETTING.captures_iter(text).filter_map(|it| it.iter().skip(1).flatten().next());
    let values = values.map(|it| it.as_bytes());
    values.filter(|value| !NO_PASSWORDS.iter().any(|word| word.eq_ignore_ascii_case(value)))
}

pub fn private_keys(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    PRIVATE_KEY.find_iter(text).map(|it| it.as_bytes())
}

/// What `word` is the base64 of, if that is a text of several words, such as `user:password`.
pub fn encoded_text(word: &[u8]) -> Option<Vec<u8>> {
    let text = BASE64_STANDARD.decode(word).ok().filter(|text| !is_binary(text))?;
    let is_readable = text.iter().all(|it| !it.is_ascii_control() || it.is_ascii_whitespace());
    (is_readable && WORD.find_iter(&text).nth(1).is_some()).then_some(text)
}

pub fn is_binary(value: &[u8]) -> bool {
    str::from_utf8(value).is_err()
}

/// Whether it is one value, as opposed to a file of settings or an address with a password in it.
pub fn is_plain(value: &[u8]) -> bool {
    let line = value.trim_ascii();
    let is_line = !line.is_empty() && !["\n", ": ", " = "].iter().any(|it| contains(line, it));
    is_binary(value) || (is_line && !HARMLESS.is_match(line) && settings(line).next().is_none())
}

pub fn contains(value: &[u8], text: &str) -> bool {
    memchr::memmem::find(value, text.as_bytes()).is_some()
}
