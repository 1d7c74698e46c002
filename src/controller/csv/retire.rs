//! Removes what a CSV no longer needs, and in the end the CSV. CRDs and their data are never touched.

use kube::ResourceExt;

use super::conversion;
use crate::api::{ObjectId, Result, kind, labels};
use crate::controller::{Context, operator};
use crate::lifecycle::claims;
use crate::render::Owner;

/// Deletes the objects that are labelled as CSV `name`'s, unless `keep` wants them or another
/// install shares them.
pub async fn prune(
    context: &Context,
    namespace: &str,
    name: &str,
    keep: &(dyn Fn(&ObjectId) -> bool + Sync),
) -> Result<()> {
    let owner = Owner::new(kind::CSV, namespace, name);
    let mut owned = context.managed.find(|live| {
        // OLM does not give its copies owner labels.
        let is_copy = live.name == name && live.label(labels::COPIED_FROM) == Some(namespace);
        !live.deleting && (is_copy || owner.owns(&live.labels))
    });
    let is_original = |id: &ObjectId| {
        id.is(kind::CSV) && context.watched.csvs.peek(&id.namespace, &id.name).is_some()
    };
    owned.retain(|(id, _)| !keep(id) && !id.is(kind::CRD) && !is_original(id));
    if owned.is_empty() {
        return Ok(());
    }
    // A webhook must go before what serves it, or it would turn requests away meanwhile.
    // A role must go before those that it gathers, or Kubernetes, in emptying it, makes it anew.
    owned.sort_by_key(|(id, live)| {
        (!(id.is_webhook() || id.is(kind::API_SERVICE)), !live.gathers_roles())
    });
    let mut others = operator::living_installs(context);
    others.retain(|install| !install.accounts_for(namespace, name));
    for (id, live) in owned {
        if claims::holders(&id, others.iter().map(|install| &install.record)).is_empty() {
            context.managed.delete(&id, &live).await?;
            context.authority.forget(&id);
        } else {
            context.managed.release(&id);
        }
    }
    Ok(())
}

/// Removes CSV `name` and all that is still its own, but for what `keep` wants.
pub async fn retire(
    context: &Context,
    namespace: &str,
    name: &str,
    keep: &(dyn Fn(&ObjectId) -> bool + Sync),
) -> Result<()> {
    let store = &context.watched.csvs;
    let csv = store.peek(namespace, name);
    if let Some(csv) = &csv {
        conversion::switch_off(context, csv).await?;
    }
    prune(context, namespace, name, keep).await?;
    let Some(csv) = csv else { return Ok(()) };
    store.set_finalizer(&context.api, &csv, labels::CSV_FINALIZER, false).await?;
    context.api.delete(&csv.id(), csv.uid().as_deref()).await?;
    // Someone else's finalizer may keep it for a while yet.
    if csv.finalizers().iter().all(|finalizer| finalizer == labels::CSV_FINALIZER) {
        store.forget(namespace, name);
    }
    Ok(())
}
