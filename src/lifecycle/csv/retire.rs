//! Removes what a CSV no longer needs, and in the end the CSV. CRDs and their data are never touched.

use super::conversion;
use crate::api::{ObjectId, kind, labels};
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Draft, Flow, Operation, Write, apply};

pub type Keep<'a> = &'a dyn Fn(&ObjectId) -> bool;

/// Deletes the objects that are labelled as CSV `name`'s, unless `keep` wants them.
pub fn prune(draft: &Draft, namespace: &str, name: &str, keep: Keep) -> Flow<()> {
    let is_original =
        |id: &ObjectId| id.is(kind::CSV) && draft.csvs.get(&id.namespace, &id.name).is_some();
    let mut owned = draft.owned_by(namespace, name);
    owned.retain(|it| !(it.deleting || keep(&it.id) || it.id.is(kind::CRD) || is_original(&it.id)));
    // A webhook must go before what serves it, or it would turn requests away meanwhile.
    // A role must go before those that it gathers, or Kubernetes, in emptying it, makes it anew.
    owned.sort_by_key(|it| {
        (!(it.id.is_webhook() || it.id.is(kind::API_SERVICE)), !it.gathers_roles())
    });
    let deletes = owned.into_iter().map(|live| {
        apply::release(draft, &live.id);
        Operation::Delete { uid: Some(live.uid.clone()) }.on(ObjectId::clone(&live.id))
    });
    draft.write_for(Some(&Author::of_csv(namespace, name)), deletes).map(drop)
}

/// Removes CSV `name` and all that is still its own, but for what `keep` wants.
pub fn retire(draft: &Draft, namespace: &str, name: &str, keep: Keep) -> Flow<()> {
    let csv = draft.csvs.get(namespace, name);
    csv.map(|csv| conversion::switch_off(draft, csv)).transpose()?;
    prune(draft, namespace, name, keep)?;
    let Some(csv) = csv else { return Ok(()) };
    let release = Write::finalizer(csv, labels::CSV_FINALIZER, false);
    draft.write(release.into_iter().chain([Write::delete(csv)]))
}
