//! File-based catalogs: reading them into a compact index, checking them and building them.

mod assemble;
pub mod build;
mod config_map;
mod entry;
mod graph;
mod ignore;
mod index;
mod inline;
mod listing;
mod load;
mod record;
mod render;
#[cfg(test)]
pub(crate) mod tests;

pub use self::ignore::Ignores;
pub use crate::content::property::Requirement;
pub use config_map::from_config_map;
pub use entry::as_csv;
pub use index::{Catalog, Channel, Edge, Entry, Package};
pub use listing::Listing;
pub use load::Loader;
pub use record::package_of;
pub use render::{channel_object, of_bundle, package_object, render};

/// The image label that names the folder of a catalog's files.
pub const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

pub const PACKAGE: &str = "olm.package";
pub const CHANNEL: &str = "olm.channel";
pub const BUNDLE: &str = "olm.bundle";
pub const DEPRECATIONS: &str = "olm.deprecations";

/// Takes a file's path and content.
pub type Visit<'a> = &'a mut dyn FnMut(&str, &mut dyn std::io::Read) -> std::io::Result<()>;
