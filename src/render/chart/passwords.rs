//! Tells which values of a Secret may be all that opens a chart's data, and would be lost.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::MadeUp;
use super::secret_text::{
    Data, contains, data, in_the_open, is_plain, private_keys, settings, words,
};
use crate::concealed::SECRET_NAME;

/// One side of a change: a Secret, and what was made up in the rendering that it comes from.
pub type Side<'a> = (&'a Value, &'a MadeUp);

/// The keys of the `old` Secret with a password that the `new` one replaces or drops. One that has only
/// moved, there or to one of the `others`, is not lost.
pub fn lost((old, was_made_up): Side, (new, made_up): Side, others: &[&Value]) -> Vec<String> {
    let [old, new] = [old, new].map(data);
    if old.iter().all(|(key, value)| new.get(key) == Some(value)) {
        return Vec::new();
    }
    let others = Vec::from_iter(others.iter().map(|it| data(it)));
    let parts = |value| words(value).chain(settings(value)).chain(private_keys(value));
    let values = others.iter().chain([&new]).flat_map(Data::values);
    let kept = HashSet::from_iter(values.flat_map(|it| parts(it).chain([it.trim_ascii()])));
    let is_lost = |(key, value): &(&&str, &Vec<u8>)| {
        let next = new.get(*key);
        if value.is_empty() || next.map_or(kept.contains(value.trim_ascii()), |it| it == *value) {
            return false;
        }
        let keys = Vec::from_iter(private_keys(value));
        let is_random =
            was_made_up.has_whole(value) || next.is_some_and(|it| made_up.has_whole(it));
        let is_whole =
            keys.is_empty() && (is_random || (is_plain(value) && SECRET_NAME.is_match(key)));
        let inside = words(value).filter(|word| was_made_up.has_word(word)).chain(settings(value));
        let mut inside = inside.chain(keys.into_iter().filter(|_| !has_certificate(&old)));
        is_whole
            || inside.any(|password| !kept.contains(password))
            || next.is_some_and(|next| gives_way(value, (next, made_up), &kept))
    };
    old.iter().filter(is_lost).map(|(key, _)| (*key).into()).collect()
}

/// The keys of a Secret with a password that its rendering has made up.
pub fn made_up((secret, made_up): Side) -> Vec<String> {
    let all = data(secret);
    let serves = |value: &[u8]| has_certificate(&all) && private_keys(value).next().is_some();
    let found = all.iter().filter(|(_, value)| made_up.is_in(value) && !serves(value));
    found.map(|(key, _)| (*key).into()).collect()
}

/// The fields and variables in which an object that is no Secret gets a made-up password for another.
pub fn made_up_anew(old: &Value, (new, made_up): Side) -> Vec<String> {
    let [old, new] = [old, new].map(|it| BTreeSet::from_iter(in_the_open(it)));
    let replaced = BTreeSet::from_iter(old.difference(&new).map(|(name, _)| name));
    let fresh =
        new.difference(&old).filter(|(name, it)| replaced.contains(name) && made_up.is_in(it));
    BTreeSet::from_iter(fresh.map(|(name, _)| String::from(*name))).into_iter().collect()
}

/// What those `keys` of a Secret have in every rendering.
pub fn given((secret, made_up): Side, keys: &[String]) -> Vec<String> {
    let all = data(secret);
    keys.iter().filter_map(|key| all.get(&**key)).flat_map(|it| made_up.rest_of(it)).collect()
}

/// A key that is renewed along with its certificate only serves connections.
fn has_certificate(secret: &Data) -> bool {
    secret.values().any(|value| contains(value, "BEGIN CERTIFICATE"))
}

/// Whether a word of `old` that is not `kept` stood where one is now made up: after the same word.
fn gives_way(old: &[u8], (new, made_up): (&[u8], &MadeUp), kept: &HashSet<&[u8]>) -> bool {
    let [old, new] = [old, new].map(|it| Vec::from_iter([&b""[..]].into_iter().chain(words(it))));
    let leads = new.array_windows().filter(|[_, word]| made_up.has_word(word));
    let leads = HashSet::<_>::from_iter(leads.map(|[lead, _]| lead));
    old.array_windows().any(|[lead, word]| leads.contains(lead) && !kept.contains(word))
}

#[cfg(test)]
pub(super) mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    /// A Secret, with something made up for each `*` in the values.
    pub fn rendered(values: &[(&str, &str)], random: &str) -> (Value, MadeUp) {
        let [first, second] = [random, "Zz9y8x7w"].map(|random| {
            let encode = |text: &str| BASE64_STANDARD.encode(text.replace('*', random));
            let data = Value::from_iter(values.iter().map(|(key, text)| (*key, encode(text))));
            [json!({"kind": "Secret", "data": data})]
        });
        (first[0].clone(), MadeUp::between([&first, &second]))
    }

    fn lost_among(old: &[(&str, &str)], new: &[(&str, &str)]) -> Vec<String> {
        let (old, new) = (rendered(old, "Aa1b2c3d"), rendered(new, "Ee4f5g6h"));
        lost((&old.0, &old.1), (&new.0, &new.1), &[])
    }

    const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\n*\n-----END EC PRIVATE KEY-----";
    const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\n*\n-----END CERTIFICATE-----";

    #[test]
    fn what_is_made_up_counts_in_any_text_and_against_any_other_value() {
        for text in
            ["*", "* !?", "db:5432:app:*", "\"app\" \"*\"", "a 1\nlogin *\n", "https://h/*", KEY]
        {
            let supplied = text.replace('*', "mine");
            for (old, new) in [(text, text), (&supplied, text), (text, &supplied)] {
                assert_eq!(lost_among(&[("a", old)], &[("a", new)]), ["a"], "{old} to {new}");
            }
            assert_eq!(lost_among(&[("a", text)], &[]), ["a"], "{text}");
        }
    }

    #[test]
    fn what_is_named_as_a_password_counts() {
        assert_eq!(lost_among(&[("password", "a b\n")], &[("password", "c")]), ["password"]);
        for text in [
            "[db]\nPassword = X\n",
            "level: info\nsecret_key: 'X'\n",
            r#"{"apiKey":"X","a":1}"#,
            "<db> <password>X</password>",
            "url: pg://app:X@db",
            "app:X@tcp(db)/app",
            "port 1\nrequirepass X\n",
            "CREATE USER a PASSWORD 'X';",
            "define('DB_PASSWORD', 'X');",
        ] {
            let [old, new] = ["mi.ne", "changeme"].map(|it| text.replace('X', it));
            assert_eq!(lost_among(&[("a", &old)], &[("a", &new)]), ["a"], "{text}");
        }
    }

    #[test]
    fn other_changes_do_not_count() {
        let key = KEY.replace('*', "a");
        for (name, old, new) in [
            ("host", "db-blue.internal", "pg-main.internal"),
            ("password", "", "*"),
            ("secrets.yaml", "receiver: platform", "receiver: database"),
            ("dsn", "pg://app:mine@db", "pg://app:mine@other"),
            ("a", "password: a!b\nlevel: info", "level: debug\ndb_password: a!b"),
            ("a", "use_token: true\ntoken: /run/a\npassword: ${A}", "use_token: false"),
            ("a", "token_ttl: 60\nsecretName: a\nkey: app", "token_ttl: 9\nsecretName: b\nkey: c"),
            ("a", "level info", "level debug\nlogin *"),
            ("htpasswd", "a:$2a$10$*", "a:$2a$10$*"),
            ("a", &format!("{key}\nlevel: info"), &format!("{key}\nlevel: warn")),
        ] {
            assert_eq!(lost_among(&[(name, old)], &[(name, new)]), [""; 0], "{old}");
        }
        let pair = [("tls.crt", CERTIFICATE), ("tls.key", KEY)];
        assert_eq!(lost_among(&pair, &pair), [""; 0]);
        let (secret, random) = rendered(&[pair[0], pair[1], ("a", "b *"), ("c", "d")], "Aa1b2c3d");
        assert_eq!(made_up((&secret, &random)), ["a"]);
    }

    #[test]
    fn the_time_of_rendering_is_no_password() {
        let [first, second] = ["01.52 +0000 UTC m=+0.021", "02.73 +0000 UTC m=+0.034"].map(|time| {
            [json!({"kind": "Secret", "stringData": {"a": format!("# 2026-01-05 12:00:{time}")}})]
        });
        assert!(MadeUp::between([&first, &second]).is_empty());
    }

    #[test]
    fn a_password_that_is_dropped_counts_unless_it_moves_to_another_key() {
        let old = [("password", "a"), ("token", "b"), ("level", "c")];
        assert_eq!(lost_among(&old, &[("db-password", "a")]), ["token"]);
    }
}
