//! What cluster tests are written with. They see Keelson only as its users do: through the
//! `keelson` command, a registry and the API server.
//!
//! ```ignore
//! let t = Test::new();
//! let v1 = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
//! let v2 = v1.next("1.1.0");
//! t.offer(&[&v1]);
//! t.subscribe(&v1, json!({"installPlanApproval": "Manual"}));
//! t.approve(&v1);
//! t.installed(&v1);
//! t.offer(&[&v1, &v2]);
//! assert_eq!(t.plan(&v2, "RequiresApproval")["spec"]["approved"], false);
//! ```
//!
//! Tests share one cluster and one controller, and run in parallel. Each has an id that is part
//! of its namespaces, packages and API group. A failed test prints its objects and its share of
//! the controller's log, and leaves them in the cluster.

mod api;
mod aws;
mod bundle;
mod catalog;
mod chart;
mod cluster;
mod crd;
mod end_state;
mod namespace;
mod object;
mod obstacle;
mod olm;
mod port;
mod process;
mod proxy;
mod recording;
mod registry;
mod report;
mod test;
mod user;
mod wait;

pub use api::*;
pub use aws::twenty_aws_controllers;
pub use bundle::{Bundle, Files, data, write_files};
pub use catalog::Catalog;
pub use chart::Chart;
pub use cluster::{Cluster, Write};
pub use crd::Crd;
pub use end_state::*;
pub use namespace::Namespace;
pub use object::{Object, assert_mentions, merged};
pub use port::Port;
pub use process::{Run, keelson, project};
pub use proxy::{Fault, Proxy};
pub use recording::Recording;
pub use serde_json::{Value, json};
pub use test::Test;
pub use user::User;
pub use wait::{eventually, until};
