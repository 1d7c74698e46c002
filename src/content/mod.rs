//! What publishers write: documents, bundles and catalogs, and the versions and constraints in them.

pub mod bundle;
pub mod catalog;
pub mod document;
pub mod expression;
pub mod property;
pub mod reference;
pub mod version;
