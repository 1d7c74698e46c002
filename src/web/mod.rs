//! The review page: HTML that is rendered here, from what `admin` reads with the user's rights.
//!
//! All that a cluster holds is untrusted. Maud escapes text, and only [`markdown`] and [`icon`]
//! pass anything else on. [`guard`] decides who is answered at all.

mod address;
mod command;
mod fleet;
mod frame;
mod graphs;
mod guard;
mod icon;
mod markdown;
mod pages;
mod parts;
mod routes;
mod site;

pub use fleet::Member;
pub use guard::Guard;
pub use routes::{router, router_for_all};
pub use site::Site;
