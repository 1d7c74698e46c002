//! Helm's formats: a chart's archive, a repository's index, values, and the record of a release.

mod archive;
pub mod release;
pub mod repository;
#[cfg(test)]
pub(crate) mod tests;
pub mod values;

pub use self::archive::Chart;

/// The property that tells an installed chart from a bundle.
pub const PROPERTY: &str = "keelson.dev/chart";
