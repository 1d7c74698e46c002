//! What is known of a cluster: the picture that the watches keep, and what one pass has asked for.

mod account;
mod catalog;
mod facts;
mod feed;
mod filing;
mod intake;
mod live;
mod memo;
mod query;
mod reading;
mod summary;
mod table;
mod task;
mod topic;
mod view;
mod workload;

pub use self::{
    account::Account, summary::Summary, table::*, task::*, topic::*, view::*, workload::*,
};
pub use self::{catalog::*, facts::*, feed::*, intake::*, live::*, memo::*, query::*, reading::*};
