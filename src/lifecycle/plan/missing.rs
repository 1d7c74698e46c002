//! Config that an operator's pods need, and that a change would leave them without.

use crate::api::{Hazard, kind};
use crate::lifecycle::csv::rollout::{self, available, deployments};
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::needs::{self, Unmet};
use crate::lifecycle::{Flow, Revision, Snapshot};
use crate::render::{Object, Owner};

/// What the pods of `objects` would lack.
pub fn unmet(snapshot: &Snapshot, objects: &[Object]) -> Flow<Vec<Unmet>> {
    let objects = Vec::from_iter(objects);
    Ok(rollout::unmet(&objects, &available(snapshot, &objects)?))
}

/// What the pods would lack once `after` has taken the place of `before`, and do not lack now.
/// `before` is of the revision `running`, and what only it has will be pruned.
pub fn newly_unmet(
    snapshot: &Snapshot,
    running: &Revision,
    before: &[Object],
    after: &[Object],
) -> Flow<Vec<Unmet>> {
    let (known, after) = (unmet(snapshot, before)?, Vec::from_iter(after));
    let mut available = available(snapshot, &after)?;
    let lacking_anyway = rollout::unmet(&after, &available);
    for old in before {
        let owner = || Owner::new(kind::CSV, &old.id.namespace, running.csv());
        if available.contains_key(&old.id)
            && snapshot.live(&old.id).is_some_and(|live| owner().owns(&live.labels))
        {
            needs::withdraw(
                &mut available,
                old,
                after.iter().copied().find(|new| new.id == old.id),
            );
        }
    }
    let mut new = rollout::unmet(&after, &available);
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

/// The hazards of a new config, under which `revision` has the objects `after`.
///
/// Only what its pods have and would lose counts. A reference that the config adds is the admin's
/// own word, as under OLM, and the old pods run on while the new ones wait for it.
pub fn config_hazards(
    snapshot: &Snapshot,
    revision: &Revision,
    [before, after]: [&[Object]; 2],
) -> Flow<Vec<Hazard>> {
    let used = Vec::from_iter(deployments(&Vec::from_iter(before)).flat_map(needs::names));
    let lost = newly_unmet(snapshot, revision, before, after)?.into_iter();
    let (lost, of_version) =
        (lost.filter(|it| used.contains(&it.what)), Hazards { version: revision.version() });
    Ok(lost.map(|unmet| of_version.missing_config(unmet)).collect())
}
