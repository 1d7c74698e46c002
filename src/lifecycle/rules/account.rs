//! What a ServiceAccount is allowed, straight from the cluster's roles and bindings.
//!
//! These are not watched, so a task that finds something lacking looks again after [`RECHECK`].

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use crate::api::ObjectId;
use crate::json::{Json, typed};
use crate::lifecycle::access::Held;
use crate::lifecycle::{Account, Flow, Listing, Snapshot, gather};
use crate::render::rbac::role_in;

pub const RECHECK: Duration = Duration::from_secs(5);

/// What `account` holds in `namespace`, or across the cluster if that is empty. `counts` takes a
/// binding's labels.
pub fn held(
    snapshot: &Snapshot,
    account: &Account,
    namespace: &str,
    counts: &dyn Fn(&BTreeMap<String, String>) -> bool,
) -> Flow<Held> {
    let places = [""].into_iter().chain(Some(namespace).filter(|name| !name.is_empty()));
    let lists =
        gather(places.map(|it| snapshot.list(Listing::Bindings(it.into(), account.clone()))))?;
    let counted = |it: &&Value| counts(&typed("", it.at("/metadata/labels")).unwrap_or_default());
    let roles = lists.into_iter().flatten().filter(counted).filter_map(role_in);
    Ok(Held(gather(roles.map(|role| rules_of(snapshot, &role)))?.concat()))
}

pub fn rules_of<'a>(snapshot: &Snapshot<'a>, role: &ObjectId) -> Flow<&'a [Value]> {
    Ok(snapshot.object(role)?.map_or(&[], |role| role.items("/rules")))
}
