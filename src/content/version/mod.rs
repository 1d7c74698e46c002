//! Version ranges, in two dialects: the one that catalogs use, with every quirk that OLM has, and
//! the one that admins write, without them.
//!
//! Both compare by SemVer precedence: build metadata is ignored, and a pre-release is an ordinary
//! version that comes before its release.

mod admin;
mod olm;
mod term;
#[cfg(test)]
mod tests;

use std::fmt;

use semver::Version;

use self::term::{Parsed, Term};

/// Real ranges are under 100 bytes; the limit keeps matching cheap whatever a catalog holds.
const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A set of versions. It displays as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: Box<str>,
    /// Any group may hold; within a group every term must.
    groups: Vec<Vec<Term>>,
}

impl Range {
    /// A range as catalogs write it, read exactly as OLM reads it.
    pub fn parse_olm(text: &str) -> Result<Self, Error> {
        Self::read(text, olm::parse)
    }

    /// A range as admins write it in `spec.version`: OLM's grammar, plus `^`, `~` and commas.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text.trim(), admin::parse)
    }

    fn read(text: &str, dialect: fn(&str) -> Parsed) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error(format!("a version range may have at most {MAX_LENGTH} bytes")));
        }
        match dialect(text) {
            Ok(groups) => Ok(Self { text: text.into(), groups }),
            Err(fault) => Err(Error(format!("{text:?} is not a version range: {fault}"))),
        }
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.groups.iter().any(|group| group.iter().all(|term| term.holds(version)))
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A version that may have a leading `v`, leading zeros, or only one or two numbers.
pub fn parse_tolerant(text: &str) -> Option<Version> {
    let text = text.trim();
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    let major = numbers.next()??;
    let minor = numbers.next().unwrap_or(Some(0))?;
    let patch = numbers.next().unwrap_or(Some(0))?;
    if numbers.next().is_some() {
        return None;
    }
    Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()
}

/// A version as servers and `minKubeVersion` write it: `v1.33.4-eks-1a2b3c` is 1.33.4.
///
/// The suffix names a vendor's build, not a pre-release, so it must not sort below the release.
pub fn parse_kubernetes(text: &str) -> Option<Version> {
    parse_tolerant(text.split(['-', '+']).next()?)
}
