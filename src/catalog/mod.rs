//! File-based catalogs: reading them into a compact index, checking them and building them.

mod index;

pub use index::{Catalog, Channel, Edge, Entry, Package, Requirement};
