//! The rules for names of packages, images and files.

mod image;

pub use self::image::{
    ImageName, has_registry, is_digest, is_image, split_image, split_port, split_registry,
};

pub const PACKAGE_RULE: &str =
    "use at most 63 lowercase letters, digits and dashes, with no dash at either end";

/// Whether `name` is a DNS-1123 label, as a package's name must be.
pub fn is_package(name: &str) -> bool {
    name.len() <= 63 && is_word(name, |c| is_lowercase_or_digit(c) || c == '-')
}

/// Whether `name` can be a label's value, which is the least that a package's name must allow.
pub fn is_label_value(name: &str) -> bool {
    name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether `name` is a DNS-1123 subdomain, as the names of most objects must be.
pub fn is_subdomain(name: &str) -> bool {
    // Only the whole is bounded, and not its parts.
    let is_part = |part: &str| {
        part.split('-')
            .all(|it| it.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit()))
            && !part.is_empty()
            && part.trim_matches('-') == part
    };
    name.len() <= 253 && name.split('.').all(is_part)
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
    let endings = ["~", ".bak", ".orig", ".rej", ".swp", ":zone.identifier"];
    name.starts_with(['.', '#'])
        || endings.iter().any(|end| name.ends_with(end))
        || ["thumbs.db", "desktop.ini", "__macosx"].contains(&name.as_str())
}

pub fn is_yaml_or_json(path: &str) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
