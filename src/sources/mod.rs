//! Gets content from registries, servers and folders.

pub mod fetch;
pub mod grpc;
pub mod registry;
