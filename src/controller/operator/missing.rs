//! Config that an operator's pods need, and that a change would leave them without.

use super::assess::rendered;
use crate::api::{Hazard, Result, kind};
use crate::controller::{Context, csv, group};
use crate::lifecycle::hazards::Towards;
use crate::lifecycle::needs::{self, Available, Unmet};
use crate::lifecycle::{Policy, Record, Revision};
use crate::render::{Object, Owner, Part};

fn deployments(objects: &[Object]) -> Vec<&Object> {
    objects.iter().filter(|object| object.part == Part::Deployment).collect()
}

fn lacking(objects: &[Object], available: &Available) -> Vec<Unmet> {
    deployments(objects).iter().flat_map(|deployment| needs::unmet(deployment, available)).collect()
}

async fn available(context: &Context, objects: &[Object]) -> Result<Available> {
    let sources = objects.iter().filter(|object| object.part != Part::Crd);
    let coming = Vec::from_iter(sources.chain(context.supposed()).cloned());
    csv::available_sources(context, &deployments(objects), &coming).await
}

/// What the pods of `objects` would lack.
pub async fn unmet(context: &Context, objects: &[Object]) -> Result<Vec<Unmet>> {
    Ok(lacking(objects, &available(context, objects).await?))
}

/// What the pods would lack once `after` has taken the place of `before`, and do not lack now.
/// `before` is of the revision `running`, and what only it has will be pruned.
pub async fn newly_unmet(
    context: &Context,
    running: &Revision,
    before: &[Object],
    after: &[Object],
) -> Result<Vec<Unmet>> {
    let known = unmet(context, before).await?;
    let mut available = available(context, after).await?;
    let lacking_anyway = lacking(after, &available);
    for old in before {
        let owner = Owner::new(kind::CSV, &old.id.namespace, running.csv());
        if available.contains_key(&old.id)
            && context.managed.peek(&old.id).is_some_and(|live| owner.owns(&live.labels))
        {
            needs::withdraw(&mut available, old, after.iter().find(|new| new.id == old.id));
        }
    }
    let mut new = lacking(after, &available);
    new.retain(|unmet| known.iter().all(|old| old.what != unmet.what));
    for unmet in new.iter_mut().filter(|unmet| !lacking_anyway.contains(unmet)) {
        let key = unmet.key.as_ref().map(|key| format!("the key {key} of ")).unwrap_or_default();
        unmet.message = format!(
            "The change takes away {key}{}, which the operator's pods need. Keep it in spec.config \
             or the preset for as long as a version that needs it runs.",
            unmet.what
        );
    }
    Ok(new)
}

/// The hazards of giving the operator of `running` the config of `configured`.
///
/// Only what its pods have and would lose counts. A reference that the config adds is the admin's
/// own word, as under OLM, and the old pods run on while the new ones wait for it.
pub async fn config_hazards(
    context: &Context,
    policy: &Policy,
    running: &Record,
    configured: &Record,
) -> Result<Vec<Hazard>> {
    let (old, new) = (running.effective_config(), configured.effective_config());
    let revision = running.active().filter(|_| running.current.is_some() && old != new);
    let Some((revision, scope)) =
        revision.and_then(|it| Some((it, group::scope(context, &running.key.namespace).ok()?)))
    else {
        return Ok(Vec::new());
    };
    let before = rendered(context, revision, &old, &scope).await?;
    let after = rendered(context, revision, &new, &scope).await?;
    let used = Vec::from_iter(deployments(&before).into_iter().flat_map(needs::names));
    let lost = newly_unmet(context, revision, &before, &after).await?.into_iter();
    let hazards = lost.filter(|unmet| used.contains(&unmet.what)).map(|unmet| {
        let hazard = Towards(revision.version()).missing_config(unmet);
        Hazard { accepted: hazard.id.is_among(&policy.upgrade.accept_hazards), ..hazard }
    });
    Ok(hazards.collect())
}
