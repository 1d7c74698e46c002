//! Reads the values of flags: names, versions, images and addresses.

use reqwest::Url;

use crate::content::bundle::names;

/// The error is the rule that the text breaks.
type Checked<T = String> = Result<T, &'static str>;

fn checked(text: &str, fits: bool, rule: &'static str) -> Checked {
    if fits { Ok(text.to_owned()) } else { Err(rule) }
}

/// A package's or a namespace's.
pub fn name(text: &str) -> Checked {
    checked(text, names::is_package(text), names::PACKAGE_RULE)
}

pub fn version(text: &str) -> Checked<semver::Version> {
    text.trim().trim_start_matches('v').parse().map_err(|_| "give a version such as 1.2.3")
}

pub fn channel(text: &str) -> Checked {
    let name = text.trim();
    let fits = !name.is_empty() && !name.contains(|c: char| c == ',' || c.is_control());
    checked(name, fits, "it must be one name, such as stable; repeat the flag for more")
}

pub fn bundle_image(text: &str) -> Checked {
    let fits = names::is_image(text) && names::has_registry(text);
    checked(text, fits, "it must be an image, as HOST/PATH:TAG; `keelson bundle push` makes one")
}

pub fn tagged_image(text: &str) -> Checked {
    let fits = names::is_image(text) && !text.contains('@') && names::has_registry(text);
    checked(text, fits, "it must be HOST[:PORT]/PATH[:TAG], with no scheme or digest")
}

pub fn image_prefix(text: &str) -> Checked {
    let prefix = text.trim_end_matches('/');
    let fits = names::is_image(&format!("{prefix}/package:1.0.0"));
    checked(prefix, fits, "it must be HOST[:PORT][/PATH], in lowercase, with no scheme or tag")
}

/// As [`image_prefix`], for where images are written: a slip must not lead to Docker Hub.
pub fn destination(text: &str) -> Checked {
    let prefix = image_prefix(text)?;
    let fits = names::has_registry(&format!("{prefix}/"));
    checked(&prefix, fits, "it must start with a registry's host, as in registry.example/operators")
}

pub fn uri(text: &str) -> Checked {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-._~:/?#[]@!$&'()*+,;=%".contains(c);
    let fits = !text.is_empty() && text.chars().all(is_legal);
    checked(text, fits, "give a URI or a path, such as clusters/production")
}

pub fn url(text: &str) -> Checked<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("give a URL that starts with https:// or http://")
}
