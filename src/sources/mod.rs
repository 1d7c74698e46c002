//! Gets content from registries, servers and folders.

pub mod charts;
pub mod fetch;
pub mod grpc;
pub mod helm;
pub mod registry;
