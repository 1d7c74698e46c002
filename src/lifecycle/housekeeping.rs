//! The small tasks: settings, OperatorConditions, and plans and revisions that belong to nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use crate::api::{Error, ObjectId, OlmConfig, kind, labels};
use crate::lifecycle::install::restore;
use crate::lifecycle::{
    Catch, Draft, Flow, Listing, Operation, Packed, StoredRecord, Task, Topic, Write, status,
};
use crate::render::{Object, Part};

const STRAY_PLAN_POLL: Duration = Duration::from_secs(2);
const STRAY_SECONDS: i64 = 7 * 24 * 3600;

/// On a new cluster, makes the OLMConfig and the stock OperatorGroup, which cannot be in the same
/// `kubectl apply` as their CRDs.
pub fn settings(draft: &Draft) -> Flow<()> {
    // Groups that were deleted while Keelson was down have left their roles.
    let homes = draft.all_live(kind::CLUSTER_ROLE).filter_map(|role| role.group_namespace());
    homes.for_each(|namespace| draft.wake(Task::Groups(namespace.into())));
    if let Some(config) = draft.settings.get("", OlmConfig::NAME) {
        return draft.write(status::of_settings(draft, config));
    }
    let stock = labels::STOCK_NAMESPACE;
    let lacks_group = draft.is_open(stock) && draft.groups.within(stock).count() == 0;
    let group = lacks_group.then(|| kind::OPERATOR_GROUP.id(stock, "global-operators"));
    for id in group.into_iter().chain([kind::OLM_CONFIG.id("", OlmConfig::NAME)]) {
        let create = Write::create(Object::new(id, Part::Config, json!({"spec": {}})));
        let outcome = draft.write([create]).or_fail()?;
        outcome.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

pub fn condition(draft: &Draft, namespace: &str, name: &str) -> Flow<()> {
    draft.write(draft.conditions.get(namespace, name).and_then(|it| status::of_condition(it)))
}

/// An InstallPlan that Keelson did not make is never carried out, even if it is marked approved.
pub fn stray_plan(draft: &Draft, namespace: &str, name: &str) -> Flow<()> {
    let Some(plan) = draft.plans.get(namespace, name).filter(|plan| {
        let is_over = plan.status.as_ref().is_some_and(|status| status.phase.is_over());
        !is_over && !plan.labels().contains_key(labels::PACKAGE)
    }) else {
        return Ok(());
    };
    if plan.owner_references().iter().all(|owner| owner.kind != kind::SUBSCRIPTION.1) {
        return draft.write([status::of_void_plan(draft, plan)]);
    }
    // OLM left it waiting. It goes once each Subscription that it held back has taken note of that.
    if draft.subscriptions.within(namespace).any(|it| it.latest_plan() == Some(name)) {
        draft.wake_in(STRAY_PLAN_POLL);
        return Ok(());
    }
    draft.write([Write::delete(plan)])
}

/// Removes content that no record has named for a week. Content is stored before its plan starts, so
/// some is left if the plan lapses; but a restore may also bring it long before its record.
pub fn sweep(draft: &Draft) -> Flow<()> {
    let parts = draft.live_under(Topic::REVISIONS);
    let parts = Vec::from_iter(parts.filter(|part| part.label(labels::STORE) == Some("revision")));
    let named = BTreeSet::from_iter(draft.installs().flat_map(|it| it.contents()).map(Packed::key));
    let (now, known) = (draft.clock.elapsed, draft.memory().strays.clone());
    let (mut unnamed, mut strays, mut writes) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for (part, key) in parts.into_iter().filter_map(|part| Some((part, Packed::key_in(&part.id)?)))
    {
        // With the UID in it, a label that comes back from a backup does not count.
        let mark = part.label(labels::UNNAMED_SINCE);
        let since =
            mark.and_then(|it| it.strip_prefix(&part.uid)?.strip_prefix('.')?.parse::<i64>().ok());
        let label = |value: Option<String>| {
            let patch = json!({"metadata": {"labels": {labels::UNNAMED_SINCE: value}}});
            Operation::Patch(patch).on(ObjectId::clone(&part.id))
        };
        let second = draft.clock.now.as_second();
        match since.map(|since| u64::try_from(since + STRAY_SECONDS - second)) {
            _ if named.contains(key) => writes.extend(mark.map(|_| label(None))),
            Some(Ok(left @ 1..)) => draft.wake_in(Duration::from_secs(left)),
            Some(_) => drop(unnamed.insert(key)),
            None => {
                let since =
                    *strays.entry(key.to_owned()).or_insert(*known.get(key).unwrap_or(&now));
                draft.wake_in(restore::PATIENCE);
                writes.extend(
                    (now >= since + restore::PATIENCE)
                        .then(|| label(Some(format!("{}.{second}", part.uid)))),
                );
            }
        }
    }
    draft.memory().strays = strays;
    draft.write(writes)?;
    if unnamed.is_empty() || !draft.is_every_record_readable() {
        return Ok(());
    }
    draft.locked(Vec::from_iter(unnamed.iter().map(|key| Topic::revision(key))), || {
        // The watch may be behind.
        for secret in draft.list(Listing::Records)? {
            let install = StoredRecord::read(secret).install.map_err(Error::other)?;
            unnamed.retain(|key| install.contents().all(|digest| Packed::key(digest) != *key));
        }
        draft.write(unnamed.iter().flat_map(|key| draft.discarding(key)))
    })
}
