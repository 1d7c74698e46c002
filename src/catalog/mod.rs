//! File-based catalogs: reading them into a compact index, checking them and building them.

mod assemble;
pub mod build;
mod entry;
mod graph;
mod ignore;
mod index;
mod inline;
mod load;
mod record;
mod render;

pub use self::ignore::Ignores;
pub use crate::property::Requirement;
pub use index::{Catalog, Channel, Edge, Entry, Package};
pub use load::Loader;
pub use record::package_of;
pub use render::render;

/// The image label that names the folder of a catalog's files.
pub const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

const PACKAGE: &str = "olm.package";
const CHANNEL: &str = "olm.channel";
const BUNDLE: &str = "olm.bundle";
const DEPRECATIONS: &str = "olm.deprecations";
