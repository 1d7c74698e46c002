//! A CRD that several installs ship has the versions and fields that each of them needs, and accepts
//! what each of them may write.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::authority::is_vouched_for;
use super::claims::Holder;
use crate::api::{ObjectId, optional};
use crate::compare;
use crate::lifecycle::{Catch, Claim, Flow, Key, Revision, Snapshot, View};
use crate::render::{Object, crd};

/// Whose needs do not count: an install's own, and those of the installs that hand the CRD over to it.
pub struct Apart<'a> {
    pub own: &'a Key,
    pub givers: Vec<&'a Key>,
}

impl<'a> Apart<'a> {
    /// For an install as it is recorded.
    pub fn of(view: &'a View, own: &'a Key, id: &ObjectId) -> Self {
        let record = |key: &Key| view.install(key).ok().flatten();
        // Once the taker has arrived, no giver turns back.
        let is_shared = |plan: &String| {
            record(own).is_some_and(|it| it.is_moving_for(plan) || it.outcome_of(plan).is_some())
        };
        let gives = |key: &&Key| {
            let target = record(key).and_then(|it| it.target.as_ref());
            target.is_some_and(|it| {
                it.plan.iter().any(is_shared) && claim(&it.revision, id).is_none()
            })
        };
        let has_partners =
            record(own).and_then(|it| it.active()).filter(|it| !it.partners.is_empty());
        let holders =
            has_partners.into_iter().flat_map(|_| view.holders(id)).map(|holder| holder.key);
        Self { own, givers: holders.filter(gives).collect() }
    }

    fn others<'v>(&self, view: &'v View, id: &ObjectId) -> Vec<Holder<'v>> {
        let mut holders = view.holders(id);
        holders.retain(|it| it.key != self.own && !self.givers.contains(&it.key));
        // A tenant's own content must not reach into a CRD through another's rights.
        holders.retain(|it| {
            it.revision.has_admins_crds() || is_vouched_for(view, &it.key.namespace, None)
        });
        holders
    }
}

/// A revision for each form of `id` that the others claim, but for the form `except`.
fn forms<'a>(
    view: &'a View,
    apart: &Apart,
    id: &ObjectId,
    except: Option<&'a str>,
) -> Vec<&'a Revision> {
    let mut forms = BTreeSet::from_iter(except);
    let revisions = apart.others(view, id).into_iter().map(|holder| holder.revision);
    revisions.filter(|it| claim(it, id).is_some_and(|claim| forms.insert(&claim.content))).collect()
}

fn claim<'a>(revision: &'a Revision, id: &ObjectId) -> Option<&'a Claim> {
    revision.claims.iter().find(|claim| claim.object == *id)
}

/// Whether another install needs the CRD in another form than `own`'s active revision.
pub fn has_other_needs(view: &View, own: &Key, id: &ObjectId) -> bool {
    let active = view.install(own).ok().flatten().and_then(|install| install.active());
    let form = active.and_then(|it| claim(it, id)).map(|claim| claim.content.as_str());
    !forms(view, &Apart::of(view, own, id), id, form).is_empty()
        || !view.unreadable_holders(id).is_empty()
}

/// `wanted` with what the other holders need. If that cannot be told, it keeps
/// all that `live` has.
pub fn covering(snapshot: &Snapshot, apart: &Apart, live: &Value, wanted: &Object) -> Flow<Object> {
    let (id, mut form) = (&wanted.id, wanted.clone());
    for revision in forms(snapshot, apart, id, None) {
        let theirs = definition(snapshot, revision, id)?;
        crd::share(&mut form.body, theirs.as_deref().unwrap_or(live));
    }
    if !snapshot.unreadable_holders(id).is_empty() {
        crd::share(&mut form.body, live);
    }
    Ok(form)
}

/// The other holders that use fields which `new` would give another type than `live`, with those
/// fields. No schema can serve both.
pub fn retyped<'a>(
    snapshot: &Snapshot<'a>,
    apart: &Apart,
    id: &ObjectId,
    [live, new]: [&Value; 2],
) -> Flow<Vec<(&'a Key, Vec<String>)>> {
    let (holders, mut found) = (apart.others(snapshot.view, id), Vec::new());
    let changed = if holders.is_empty() { Vec::new() } else { compare::crd::retyped(live, new) };
    for holder in holders.into_iter().filter(|_| !changed.is_empty()) {
        let theirs = definition(snapshot, holder.revision, id)?;
        let mut fields = compare::crd::retyped(theirs.as_deref().unwrap_or(live), new);
        fields.retain(|field| changed.contains(field));
        found.extend((!fields.is_empty()).then_some((holder.key, fields)));
    }
    Ok(found)
}

fn definition(snapshot: &Snapshot, revision: &Revision, id: &ObjectId) -> Flow<Option<Arc<Value>>> {
    let Some(packed) = optional(snapshot.stored(&revision.content).or_fail()?)? else {
        return Ok(None);
    };
    snapshot.reserve(packed)?;
    Ok(snapshot.memo.get((&packed.digest, id), packed.clone(), |packed| {
        let mut objects = packed.unpack().ok()?.bundle.objects.into_iter();
        objects.rfind(|it| it["kind"] == id.kind && it["metadata"]["name"] == id.name).map(Arc::new)
    }))
}
