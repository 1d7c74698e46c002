//! Image references: `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`, read as container runtimes do.
//!
//! Parsed by hand, so that a refusal can say which part is wrong.

use std::fmt;

use super::error::Fault;
use super::options::split_port;

pub const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_API: &str = "registry-1.docker.io";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let invalid = |why| Fault::invalid(format!("it is not an image reference: {why}"));
        if text.contains("://") {
            return Err(invalid("leave out the scheme"));
        }
        let (name, tag, digest) = split(text.trim());
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err(invalid("after @ come sha256: and 64 lower-case hex digits"));
        }
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err(invalid("a tag is up to 128 letters, digits, '_', '.' and '-'"));
        }
        let (registry, path) = split_registry(name).unwrap_or((DOCKER_HUB, name));
        if split_port(registry).is_none() {
            return Err(invalid("the registry must be HOST or HOST:PORT"));
        }
        if path.len() > 255 || !path.split('/').all(is_path_component) {
            return Err(invalid(
                "a repository is up to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'",
            ));
        }
        let registry = canonical_registry(registry);
        let official = registry == DOCKER_HUB && !path.contains('/');
        Ok(Self {
            registry,
            repository: format!("{}{path}", if official { "library/" } else { "" }),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }

    /// What to ask the registry for. A digest wins over a tag.
    pub fn version(&self) -> &str {
        let named = self.digest.as_deref().or(self.tag.as_deref());
        named.unwrap_or("latest")
    }

    /// The host and port that serve the registry's API.
    pub fn endpoint(&self) -> &str {
        match self.registry.as_str() {
            DOCKER_HUB => DOCKER_HUB_API,
            registry => registry,
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|id| write!(out, "@{id}"))
    }
}

/// `reference` with its tag or digest replaced by `digest`.
pub fn pin(reference: &str, digest: &str) -> String {
    let (name, ..) = split(reference.trim());
    format!("{name}@{digest}")
}

/// The one spelling of a registry that has several.
pub fn canonical_registry(registry: &str) -> String {
    match registry.to_ascii_lowercase().as_str() {
        "index.docker.io" | DOCKER_HUB_API => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

/// The registry and the path of a name whose first part looks like a host.
pub fn split_registry(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
}

pub fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

fn split(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let (rest, digest) = match text.split_once('@') {
        Some((rest, digest)) => (rest, Some(digest)),
        None => (text, None),
    };
    match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag), digest),
        _ => (rest, None, digest),
    }
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_path_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "_.-".contains(c))
}
