//! Image references, completed as container runtimes complete them.

mod mirrors;

use std::fmt;

pub use self::mirrors::{Mirror, Mirrors};
use crate::content::bundle::names::{self, ImageName};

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
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |why| format!("it is not an image reference: {why}");
        let ImageName { registry, path, tag, digest } =
            ImageName::parse(text.trim()).map_err(invalid)?;
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err("only SHA-256 digests are read".into());
        }
        let registry = canonical_registry(registry.unwrap_or(DOCKER_HUB));
        let official = registry == DOCKER_HUB && !path.contains('/');
        let repository = format!("{}{path}", if official { "library/" } else { "" });
        // The prefix counts towards the limit on a name's length.
        ImageName::parse(&format!("{registry}/{repository}")).map_err(invalid)?;
        let (tag, digest) = (tag.map(str::to_owned), digest.map(str::to_owned));
        Ok(Self { registry, repository, tag, digest })
    }

    /// What to ask the registry for. A digest wins over a tag.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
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
    let (name, ..) = names::split_image(reference.trim());
    format!("{name}@{digest}")
}

/// The one spelling of a registry that has several.
pub fn canonical_registry(registry: &str) -> String {
    match registry.to_ascii_lowercase().as_str() {
        "index.docker.io" | DOCKER_HUB_API => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

/// Whether `text` is a digest that Keelson can check.
pub fn is_digest(text: &str) -> bool {
    text.starts_with("sha256:") && names::is_digest(text)
}

/// A chart's address has a scheme, which an image's never has.
pub fn is_chart_address(text: &str) -> bool {
    text.contains("://")
}
