//! Keelson installs and upgrades Kubernetes operators from OCI catalogs.
//!
//! Its interfaces are the `keelson` command and the custom resources. The library exposes only
//! the command's entry point.

mod admin;
mod api;
mod authoring;
mod backoff;
mod cli;
mod cluster;
mod compare;
mod concealed;
mod content;
mod controller;
mod digest;
mod events;
#[cfg(feature = "internals")]
mod fuzzing;
mod interrupt;
mod json;
mod lifecycle;
mod quota;
mod render;
mod resolve;
mod sources;
mod tls;
mod web;
mod wording;

pub use cli::run;

/// What the benchmarks measure and the fuzzers try. None of it is a stable interface.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub mod catalog {
        pub use crate::content::catalog::*;
    }
    pub mod digest {
        pub use crate::digest::*;
    }
    pub mod document {
        pub use crate::content::document::to_yaml;
    }
    pub mod fetch {
        pub use crate::sources::fetch::*;
    }
    pub mod fuzzing {
        pub use crate::fuzzing::*;
    }
    pub mod property {
        pub use crate::content::property::Gvk;
    }
    pub mod registry {
        pub use crate::sources::registry::*;
    }
    pub mod resolve {
        pub use crate::resolve::*;
    }
}
