//! Removes what a CSV no longer needs, and in the end the CSV. CRDs and their data are never touched.

use std::sync::Arc;

use super::conversion;
use crate::api::{ObjectId, kind, labels};
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Draft, Flow, Live, Operation, Record, Topic, Write, apply, gather};

pub type Keep<'a> = &'a dyn Fn(&ObjectId) -> bool;

/// Deletes the objects that are labelled as CSV `name`'s, unless `keep` wants them. The guard spares
/// any that merely have the labels.
pub fn prune(draft: &Draft, namespace: &str, name: &str, keep: Keep) -> Flow<()> {
    delete(draft, &Author::of_csv(namespace, name), draft.owned_by(namespace, name), keep)
}

/// Deletes what an install has made, whoever's labels it has by now, unless `keep` wants it. A shared
/// object goes once its last holder has let it go.
pub fn sweep(draft: &Draft, install: &Record, csv: &str, keep: Keep) -> Flow<()> {
    let unwanted =
        Vec::from_iter(install.made.iter().flatten().filter(|id| !keep(id) && !id.is(kind::CRD)));
    gather(unwanted.iter().map(|id| draft.watch_kind_if_served(id)))?;
    let left = Vec::from_iter(unwanted.into_iter().filter_map(|id| draft.live(id)));
    draft.until(left.iter().flat_map(|live| [Topic::claim(&live.id), Topic::object(&live.id)]));
    delete(draft, &Author::of_csv(&install.key.namespace, csv), left, keep)
}

fn delete(draft: &Draft, author: &Author, mut owned: Vec<&Arc<Live>>, keep: Keep) -> Flow<()> {
    let is_original =
        |id: &ObjectId| id.is(kind::CSV) && draft.csvs.get(&id.namespace, &id.name).is_some();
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
    draft.write_for(Some(author), deletes).map(drop)
}

/// Removes CSV `name` and all that is still its own, but for what `keep` wants.
pub fn retire(draft: &Draft, namespace: &str, name: &str, keep: Keep) -> Flow<()> {
    let csv = draft.csvs.get(namespace, name);
    csv.map(|csv| conversion::withdraw(draft, csv)).transpose()?;
    prune(draft, namespace, name, keep)?;
    let Some(csv) = csv else { return Ok(()) };
    let release = Write::finalizer(csv, labels::CSV_FINALIZER, false);
    draft.write(release.into_iter().chain([Write::delete(csv)]))
}
