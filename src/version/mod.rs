//! Version ranges.

use semver::Version;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Clone, Debug)]
pub struct Range;

impl Range {
    /// A range as catalogs write it, read exactly as OLM reads it.
    pub fn parse_olm(text: &str) -> Result<Self, Error> {
        let _ = text;
        todo!()
    }

    /// A range as admins write it in `spec.version`: OLM's grammar, plus `^`, `~` and commas.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let _ = text;
        todo!()
    }

    pub fn matches(&self, version: &Version) -> bool {
        let _ = version;
        todo!()
    }
}

/// A version as servers and `minKubeVersion` write it: `v1.33.4-eks-1a2b3c` is 1.33.4.
pub fn parse_kubernetes(text: &str) -> Option<Version> {
    let _ = text;
    todo!()
}
