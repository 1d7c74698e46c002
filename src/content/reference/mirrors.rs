//! Rewrites image references so that they name a mirror.

use std::borrow::Cow;
use std::str::FromStr;

use super::{DOCKER_HUB, Reference};
use crate::content::bundle::names;

/// One `ORIGIN=MIRROR` rule. Each side is a registry, with or without a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    origin: String,
    mirror: String,
}

impl std::fmt::Display for Mirror {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.origin, self.mirror)
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (origin, mirror) = text.split_once('=').ok_or("expected ORIGIN=MIRROR")?;
        let prefix = |side: &str| {
            let side = side.trim().trim_end_matches('/');
            let probe = format!("{side}/name");
            if names::has_registry(&probe) && Reference::parse(&probe).is_ok() {
                Ok(side.to_owned())
            } else {
                Err(format!("{side:?} is not of the form HOST[:PORT][/PATH]"))
            }
        };
        Ok(Self { origin: prefix(origin)?, mirror: prefix(mirror)? })
    }
}

/// The configured mirrors. The longest origin that matches wins; the default rewrites nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors(Vec<Mirror>);

impl FromIterator<Mirror> for Mirrors {
    fn from_iter<I: IntoIterator<Item = Mirror>>(rules: I) -> Self {
        let mut rules: Vec<_> = rules.into_iter().collect();
        // A mirror that lies below an origin maps to itself, so rewriting twice is harmless.
        let fixed_point = |Mirror { mirror, .. }| Mirror { origin: mirror.clone(), mirror };
        rules.extend(rules.clone().into_iter().map(fixed_point));
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.origin.len()));
        Self(rules)
    }
}

impl Mirrors {
    /// Rewrites every reference that stands in `text` with its registry spelled out, and leaves
    /// web and mail addresses alone.
    pub fn rewrite_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.0.iter().any(|rule| text.contains(&rule.origin)) {
            return Cow::Borrowed(text);
        }
        let mut rewritten = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let rule = starts_reference(&rewritten)
                .then(|| self.0.iter().find_map(|rule| rule.strip_origin(rest)))
                .flatten();
            if let Some((mirror, implied, after)) = rule {
                rewritten.push_str(mirror);
                rewritten.push_str(implied);
                rest = after;
            } else {
                rewritten.push(character);
                rest = rest.strip_prefix(character).unwrap_or_default();
            }
        }
        if rewritten == text { Cow::Borrowed(text) } else { Cow::Owned(rewritten) }
    }

    /// Rewrites a value that is known to be one image, so `nginx` counts as Docker Hub's.
    pub fn rewrite_image<'a>(&self, image: &'a str) -> Cow<'a, str> {
        let in_full = Reference::parse(image).map(|reference| reference.to_string());
        match in_full.as_deref().map(|name| self.rewrite_text(name)) {
            Ok(Cow::Owned(rewritten)) => Cow::Owned(rewritten),
            _ => self.rewrite_text(image),
        }
    }
}

impl Mirror {
    /// If `text` starts with a reference below the origin: the mirror, the part of the path that
    /// the origin implies, and the rest of the text.
    fn strip_origin<'a>(&self, text: &'a str) -> Option<(&str, &str, &'a str)> {
        let after = text.strip_prefix(&self.origin)?;
        let at_boundary = if self.origin.contains('/') {
            !after.starts_with(is_name_character)
        } else {
            // A host alone is no image, and with another port it is another registry.
            after.starts_with('/')
        };
        let after_name = after.trim_start_matches('/').trim_start_matches(is_name_character);
        let official =
            self.origin == DOCKER_HUB && self.origin != self.mirror && !after_name.starts_with('/');
        at_boundary.then_some((&self.mirror, if official { "/library" } else { "" }, after))
    }
}

fn starts_reference(before: &str) -> bool {
    // An escaped line break, as in JSON, separates like a real one; ":-" starts a shell default.
    let separators = ["docker://", "oci://", "\\n", "\\t", ":-"];
    !before.ends_with(|last| is_name_character(last) || last == '/' || last == '@')
        || separators.iter().any(|text| before.ends_with(text))
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "._-".contains(character)
}
