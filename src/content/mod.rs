//! What publishers write: documents, bundles, charts and catalogs, and the versions and constraints in them.

pub mod bundle;
pub mod catalog;
pub mod chart;
pub mod document;
pub mod expression;
pub mod property;
pub mod reference;
pub mod version;
