//! The rules for names of packages, images and files.

pub const PACKAGE_RULE: &str =
    "use at most 63 lowercase letters, digits and dashes, with no dash at either end";

/// Whether `name` is a DNS-1123 label, as a package's name must be.
pub fn is_package(name: &str) -> bool {
    name.len() <= 63 && is_word(name, |c| is_lowercase_or_digit(c) || c == '-')
}

/// Whether `text` has the form `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`.
pub fn is_image(text: &str) -> bool {
    let (text, digest) = split_off(text, text.split_once('@'));
    let (name, tag) = split_off(text, text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')));
    let path =
        name.split_once('/').filter(|(host, _)| is_host(host)).map_or(name, |(_, path)| path);
    let is_component = |part| is_word(part, |c| is_lowercase_or_digit(c) || "._-".contains(c));
    name.len() <= 255
        && path.split('/').all(is_component)
        && tag.is_none_or(is_tag)
        && digest.is_none_or(is_digest)
}

/// Whether `image` starts with a registry's host, and does not leave Docker Hub implied.
pub fn has_registry(image: &str) -> bool {
    let host = image.split_once('/').map_or("", |(host, _)| host);
    host.contains(['.', ':']) || host == "localhost"
}

fn split_off<'a>(whole: &'a str, parts: Option<(&'a str, &'a str)>) -> (&'a str, Option<&'a str>) {
    parts.map_or((whole, None), |(before, after)| (before, Some(after)))
}

fn is_host(text: &str) -> bool {
    let (host, port) = split_off(text, text.rsplit_once(':').filter(|_| !text.ends_with(']')));
    let is_label = |label| is_word(label, |c| c.is_ascii_alphanumeric() || c == '-');
    let is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.chars().all(|c| c.is_ascii_hexdigit() || c == ':'),
        None => host.split('.').all(is_label),
    };
    is_valid && port.is_none_or(|port| is_word(port, |c| c.is_ascii_digit()))
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

/// Whether `text` holds only allowed characters, with a letter or digit at each end.
fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(allowed)
}

fn is_lowercase_or_digit(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

/// Whether a file or folder of this name is hidden, a backup, or a file manager's own.
pub fn is_stray(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with(['.', '#'])
        || ["~", ".bak", ".orig", ".rej", ".swp", ":zone.identifier"]
            .iter()
            .any(|end| name.ends_with(end))
        || ["thumbs.db", "desktop.ini", "__macosx"].contains(&name.as_str())
}

pub fn is_yaml_or_json(path: &str) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
