//! One file for each page.

pub mod clusters;
pub mod decision;
pub mod dependencies;
pub mod hub;
pub mod installed;
pub mod operator;
pub mod package;
pub mod plan;
pub mod plans;
