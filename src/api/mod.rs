//! The custom resource types. The CRDs in `manifests/` are generated from them, and their doc
//! comments are what `kubectl explain` shows.

mod catalog_source;
mod change;
mod condition;
mod config;
pub mod crds;
mod csv;
mod error;
mod fields;
mod hazard;
mod install_plan;
mod label_set;
pub mod labels;
pub mod manifests;
mod object_id;
mod olm_config;
mod operator;
mod operator_condition;
mod operator_group;
mod package_manifest;
mod parsed;
mod reason;
mod subscription;
#[cfg(test)]
mod tests;
mod verification;

use self::fields::Embedded;
pub use self::labels::HOME_NAMESPACE;
pub use self::{
    catalog_source::*, change::*, condition::*, config::*, csv::*, error::*, fields::*, hazard::*,
    install_plan::*, label_set::*, object_id::*, olm_config::*, operator::*, operator_condition::*,
    operator_group::*, package_manifest::*, parsed::*, reason::*, subscription::*, verification::*,
};
