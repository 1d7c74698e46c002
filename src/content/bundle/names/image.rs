//! The grammar of image references: `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`.
//!
//! Parsed by hand, so that a refusal can say which part is wrong.

use super::{is_lowercase_or_digit, is_word};

/// The parts of a reference, as they are written.
pub struct ImageName<'a> {
    pub registry: Option<&'a str>,
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> ImageName<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        if text.contains("://") {
            return Err("leave out the scheme");
        }
        let (name, tag, digest) = split_image(text);
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err("after @ come sha256: and 64 lower-case hex digits");
        }
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err("a tag is up to 128 letters, digits, '_', '.' and '-'");
        }
        let (registry, path) = split_registry(name).unzip();
        if registry.is_some_and(|registry| split_port(registry).is_none()) {
            return Err("the registry must be HOST or HOST:PORT");
        }
        let path = path.unwrap_or(name);
        let is_part = |part| is_word(part, |c| is_lowercase_or_digit(c) || "._-".contains(c));
        if path.len() > 255 || !path.split('/').all(is_part) {
            return Err(
                "a repository is up to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'",
            );
        }
        Ok(Self { registry, path, tag, digest })
    }
}

pub fn is_image(text: &str) -> bool {
    ImageName::parse(text).is_ok()
}

/// Whether `image` starts with a registry's host, and does not leave Docker Hub implied.
pub fn has_registry(image: &str) -> bool {
    split_registry(image).is_some()
}

/// The registry and the path of a name whose first part looks like a host.
pub fn split_registry(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
}

/// The name, the tag and the digest, none of them checked.
pub fn split_image(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let (rest, digest) = text.split_once('@').unzip();
    let rest = rest.unwrap_or(text);
    match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag), digest),
        _ => (rest, None, digest),
    }
}

/// Strict, so that nothing passes a list as one host and is then dialled as another.
pub fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            (host, Some(port.parse().ok().filter(|_| !port.starts_with('+'))?))
        }
        _ => (text, None),
    };
    let valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => is_word(host.strip_suffix('.').unwrap_or(host), is_name_character),
    };
    valid.then_some((host, port))
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

/// With any algorithm that container runtimes know.
pub fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}
