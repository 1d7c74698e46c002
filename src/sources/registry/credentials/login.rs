//! Logins, as a Docker configuration holds them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use crate::content::reference::{Reference, canonical_registry};
use crate::sources::registry::error::Fault;

#[derive(Clone, PartialEq, Eq, serde::Serialize)]
pub enum Login {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token, which the token service exchanges.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

impl Login {
    /// Every form in which the secret goes over the wire.
    pub fn secrets(&self) -> Vec<String> {
        match self {
            Self::Password { user, password } => vec![basic(user, password), password.clone()],
            Self::IdentityToken(token) | Self::RegistryToken(token) => vec![token.clone()],
        }
    }
}

/// The value of HTTP basic authentication.
pub fn basic(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

pub fn matching(logins: &[(Scope, Login)], reference: &Reference) -> Vec<Login> {
    let applying = logins.iter().filter(|(scope, _)| scope.covers(reference));
    applying.map(|(_, login)| login.clone()).collect()
}

/// A key of a Docker configuration: a registry, perhaps as a URL, with `*` labels or with a path.
#[derive(Clone)]
pub struct Scope {
    registry: String,
    path: String,
}

impl Scope {
    pub fn parse(key: &str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim();
        let (registry, path) = key.split_once('/').unwrap_or((key, ""));
        let path = match path.trim_end_matches('/') {
            "v1" | "v2" => "",
            path => path,
        };
        Self { registry: canonical_registry(registry), path: path.to_owned() }
    }

    pub fn covers(&self, reference: &Reference) -> bool {
        let labels = |registry: &str| -> Vec<String> {
            let registry = registry.strip_suffix(":443").unwrap_or(registry);
            registry.split('.').map(str::to_owned).collect()
        };
        let (wanted, actual) = (labels(&self.registry), labels(&reference.registry));
        let same_label = |(wanted, actual): (&String, &String)| match wanted.split_once('*') {
            Some((start, end)) => actual
                .strip_prefix(start)
                .and_then(|rest| rest.strip_suffix(end))
                .is_some_and(|middle| !middle.contains(':')),
            None => wanted == actual,
        };
        let below = reference.repository.strip_prefix(&self.path);
        wanted.len() == actual.len()
            && wanted.iter().zip(&actual).all(same_label)
            && below.is_some_and(|rest| {
                self.path.is_empty() || rest.is_empty() || rest.starts_with('/')
            })
    }
}

/// Goes through `Value`, whose syntax errors give a position and never quote the input.
pub fn parse_json(json: &[u8]) -> Result<Value, Fault> {
    let mut json = json.to_vec();
    crate::content::document::make_utf8(&mut json);
    if json.trim_ascii().is_empty() {
        return Ok(Value::Object(serde_json::Map::new()));
    }
    serde_json::from_slice(&json).map_err(|error| Fault::invalid(format!("not JSON: {error}")))
}

/// The logins of one file, the most specific first.
pub fn logins_of(config: &Value) -> Result<Vec<(Scope, Login)>, Fault> {
    // The older `.dockercfg` is the bare map.
    let entries = match config.get("auths").unwrap_or(config) {
        Value::Object(entries) => entries,
        Value::Null => return Ok(Vec::new()),
        _ => return Err(Fault::invalid("expected an object with the key \"auths\"")),
    };
    let mut logins = Vec::new();
    for (key, entry) in entries {
        let login = login_of(entry).map_err(|why| {
            let registry = key.rsplit('@').next().unwrap_or_default();
            Fault::invalid(format!("the entry for {registry} {why}"))
        })?;
        logins.extend(login.map(|login| (Scope::parse(key), login)));
    }
    logins.sort_by_key(|(scope, _)| {
        (scope.registry.contains('*'), std::cmp::Reverse(scope.path.len()))
    });
    Ok(logins)
}

fn login_of(entry: &Value) -> Result<Option<Login>, &'static str> {
    // Go matches these keys in any letter case.
    let fields: BTreeMap<String, &str> = entry
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.to_ascii_lowercase(), value.as_str()?)))
        .filter(|(_, value)| !value.is_empty())
        .collect();
    let field = |name: &str| fields.get(name).map(|value| (*value).to_owned());
    if let Some(token) = field("identitytoken") {
        return Ok(Some(Login::IdentityToken(token)));
    }
    if let Some(token) = field("registrytoken") {
        return Ok(Some(Login::RegistryToken(token)));
    }
    let pair = match field("auth") {
        Some(auth) => {
            Some(decode_pair(&auth).ok_or("has an \"auth\" that is not base64 of USER:PASSWORD")?)
        }
        None => field("username").zip(field("password")),
    };
    Ok(pair.map(|(user, password)| Login::Password { user, password }))
}

/// Forgives what `echo USER:PASSWORD | base64` adds: wrapped lines and a final line break.
pub fn decode_pair(auth: &str) -> Option<(String, String)> {
    let digits = auth.replace(|c: char| c.is_whitespace() || c == '=', "");
    let pair = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(digits).ok()?).ok()?;
    let (user, password) = pair.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}
