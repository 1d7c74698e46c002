//! One file for each page.

pub mod clusters;
pub mod decision;
pub mod dependencies;
pub mod hub;
pub mod installed;
mod installing;
pub mod operator;
pub mod package;
pub mod plan;
pub mod plans;
