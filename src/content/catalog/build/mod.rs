//! Makes a package's catalog objects from its bundles or from a template.

mod channel;
mod edit;
mod package;
mod template;
#[cfg(test)]
mod tests;

use semver::{Prerelease, Version};
use serde_json::Value;

pub use self::package::Draft;
pub use self::template::Template;
use super::render::ChannelEntry;
use crate::content::bundle::Bundle;
use crate::content::document::{self, Fault, Location};
use crate::content::version::Range;

/// How a channel's upgrade graph is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// By each CSV's spec.replaces and spec.skips
    #[default]
    Replaces,
    /// Each version replaces the next lower
    Semver,
    /// As semver, but the newest patch of each X.Y skips the others
    SemverSkippatch,
}

impl Mode {
    /// The mode that a package's `ci.yaml` names, if any.
    pub fn of_ci_file(path: &str, bytes: &[u8]) -> Result<Option<Self>, Fault> {
        let documents = document::documents(bytes).map_err(|error| error.in_file(path))?;
        if let Some(other) = documents.iter().find(|document| !document.value.is_object()) {
            let message = "this is not a map; write `updateGraph: MODE`, with a plain space";
            return Err(Location::file(path).line(other.line).fatal(message));
        }
        let named = documents.iter().find_map(|document| document.field("updateGraph"));
        let Some(named) = named.filter(|named| !named.is_null()) else {
            return Ok(None);
        };
        let name = named.as_str().unwrap_or_default().trim().trim_end_matches("-mode");
        clap::ValueEnum::from_str(name, true).map(Some).map_err(|_| {
            Location::file(path).fatal(format!(
                "updateGraph is {named}; use replaces-mode, semver-mode or semver-skippatch"
            ))
        })
    }
}

/// What a catalog keeps of a bundle.
#[derive(Clone)]
pub struct Member {
    pub package: String,
    pub place: Location,
    rank: Rank,
    channels: Vec<String>,
    default_channel: Option<String>,
    /// With the CSV's own edges.
    entry: ChannelEntry,
    icon: Option<Value>,
    object: Value,
}

impl Member {
    pub fn new(bundle: &Bundle, image: &str, place: Location) -> Self {
        let icon = bundle.csv.pointer("/spec/icon/0");
        let has_data = |icon: &&Value| icon["base64data"].as_str().is_some_and(|d| !d.is_empty());
        let mut entry = ChannelEntry::of(bundle);
        // `opm` refuses a whole catalog for one range that does not parse.
        if Range::parse_olm(&entry.skip_range).is_err() {
            entry.skip_range.clear();
        }
        Self {
            package: bundle.package.clone(),
            place,
            rank: Rank::new(&bundle.version, bundle.release()),
            channels: bundle.channels.clone(),
            default_channel: bundle.default_channel.clone(),
            entry,
            icon: icon.filter(has_data).cloned(),
            object: super::render(bundle, image),
        }
    }
}

/// Where a catalog expects the image of `bundle`: `PREFIX/PACKAGE:VERSION`.
pub fn image_of(bundle: &Bundle, prefix: &str) -> String {
    // A tag cannot hold a plus.
    let tag = format!("{}-{}", bundle.version, bundle.release()).replace('+', "_");
    let tag = tag.strip_suffix('-').unwrap_or(&tag);
    format!("{}/{}:{tag}", prefix.trim_end_matches('/'), bundle.package)
}

/// A bundle's place among its package's versions. Build metadata plays no part.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    version: Version,
    release: Option<Prerelease>,
}

impl Rank {
    fn new(version: &Version, release: &str) -> Self {
        Self {
            version: Version { build: semver::BuildMetadata::EMPTY, ..version.clone() },
            release: Prerelease::new(release).ok().filter(|release| !release.is_empty()),
        }
    }

    fn series(&self) -> (u64, u64) {
        (self.version.major, self.version.minor)
    }
}
