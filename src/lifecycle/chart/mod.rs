//! What is particular to a Helm chart: its values, its one rendering, Helm's order and hooks, and
//! taking over a release. All else is as for a bundle.

pub mod adoption;
pub mod hooks;
pub mod keeping;
pub mod removal;
pub mod rendering;
pub mod rollout;
pub mod settings;
