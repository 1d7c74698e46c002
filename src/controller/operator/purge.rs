//! Deletes an operator's custom resources while it still runs, and then their CRDs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Pass, custom_resources, living_installs};
use crate::api::{Error, ObjectId, Parsed, PendingPurge, Result, Subscription, kind, labels};
use crate::cluster::{Api, Install};
use crate::content::catalog::Requirement;
use crate::controller::writer::actor;
use crate::controller::{Problem, age, group};
use crate::json::Json;
use crate::lifecycle::{Key, Record, claims};
use crate::render::{Part, names};
use crate::wording::some_of;

const SOONEST_LOOK: Duration = Duration::from_secs(2);
const LATEST_LOOK: Duration = Duration::from_secs(60);
const NAMED_OBJECTS: usize = 3;

/// The custom resources that a purge has come across.
#[derive(Default)]
struct Found {
    total: usize,
    /// The second in which the newest was created.
    newest: i64,
    examples: Vec<String>,
}

/// Returns what it waits for, if it is not done.
pub async fn run(
    pass: &Pass<'_>,
    subscription: &Parsed<Subscription>,
    record: &Record,
) -> Result<Option<Problem>> {
    let (api, started) = (&pass.context.api, Instant::now());
    let definitions = purgeable(pass, record);
    // It cannot be known before the deletion, so it cannot sit in Git and wait for a mistake.
    let deleted = &subscription.metadata.deletion_timestamp;
    let secret = crate::digest::short(json!([subscription.uid(), deleted]).to_string());
    // A token ends with the creation time of the newest object that was counted, and covers none newer.
    let given = subscription.annotation(labels::CONFIRM_PURGE);
    let covered = given.and_then(|token| token.strip_prefix(&secret)?.parse::<i64>().ok());
    let deleter = match deleter(pass).await? {
        Err(problem) if covered.is_some() => return Ok(Some(problem)),
        deleter => deleter.ok(),
    };
    let (mut found, mut counts) = (Found::default(), Vec::new());
    for id in &definitions {
        let before = found.total;
        sweep(api, id, deleter.as_ref().zip(covered), &mut found).await?;
        let count = found.total - before;
        counts.extend((count > 0).then(|| format!("{count} of {}", id.name)));
    }
    let Found { total, newest, examples } = found;
    let (token, confirmed) = (format!("{secret}{newest}"), covered >= Some(newest));
    if total == 0 {
        for id in &definitions {
            api.delete(id, None).await?;
        }
        return Ok(None);
    }
    // Custom resources are not watched.
    let waited = deleted.as_ref().map(age).unwrap_or_default();
    let pause = match confirmed {
        true => (waited / 100).clamp(SOONEST_LOOK, LATEST_LOOK),
        false => (waited / 10).clamp(SOONEST_LOOK, LATEST_LOOK).max(started.elapsed() * 10),
    };
    pass.context.tasks.again_in(pause);
    let (counts, ObjectId { namespace, name, .. }) = (some_of(counts, 10), subscription.id());
    let what = format!("{total} custom resource{}", if total == 1 { "" } else { "s" });
    let lead = if total > examples.len() { "Among them" } else { "That is" };
    let examples = format!("{lead}: {}.", examples.join("; "));
    if confirmed {
        let message = format!(
            "Waiting for {what} to be deleted ({counts}). {examples} If one stays, read the \
             operator's log; removing its finalizer leaves behind whatever it manages."
        );
        return Ok(Some(Problem::new("Purging", message)));
    }
    let message = format!(
        "A purge would delete {what} ({counts}) and whatever they manage. {examples} To \
         confirm: kubectl -n {namespace} annotate subscription {name} --overwrite {}={token}. To \
         keep them, change spec.deletionPolicy.",
        labels::CONFIRM_PURGE
    );
    pass.remember(|memory| memory.purge = Some(PendingPurge { resources: total as u64, token }));
    Ok(Some(Problem::new("PurgeNeedsConfirmation", message)))
}

/// The objects may be in any namespace, so a tenant's purge gets only its account's rights.
async fn deleter(pass: &Pass<'_>) -> Result<Result<Api, Problem>> {
    let context = pass.context;
    let scope = match group::scope(context, &pass.key.namespace) {
        Ok(scope) => scope,
        Err(problem) => return Ok(Err(problem)),
    };
    let allowed = group::check_account(context, &scope).await?;
    Ok(allowed.map(|()| actor(context, &scope, Part::Shipped, false)))
}

/// Counts the objects of a CRD a page at a time. `deleting` says as whom to delete those that were
/// created up to which second.
async fn sweep(
    api: &Api,
    crd: &ObjectId,
    deleting: Option<(&Api, i64)>,
    found: &mut Found,
) -> Result<()> {
    let Some(live) = api.get(crd).await? else {
        return Ok(());
    };
    let collection = custom_resources::served_objects_of(&live).ok_or_else(|| {
        Error::other(format!(
            "{crd} serves no version, so its objects cannot be counted; delete it by hand"
        ))
    })?;
    let mut token = None;
    loop {
        let (objects, next) = api.page(&collection, "", token).await?;
        found.total += objects.len();
        for object in &objects {
            let created = object.text("/metadata/creationTimestamp").parse::<jiff::Timestamp>();
            let created = created.map_or(i64::MAX, |time| time.as_second());
            found.newest = found.newest.max(created);
            if found.examples.len() < NAMED_OBJECTS {
                found.examples.push(describe(object));
            }
            if let Some((deleter, covered)) = deleting
                && covered >= created
                && object.at("/metadata/deletionTimestamp").is_null()
            {
                deleter.delete(&ObjectId::of(object), None).await?;
            }
        }
        token = next;
        if token.is_none() {
            return Ok(());
        }
    }
}

/// An object's name and, once it is being deleted, what holds it.
fn describe(object: &Value) -> String {
    let (id, finalizers) = (ObjectId::of(object), object.items("/metadata/finalizers"));
    if finalizers.is_empty() || object.at("/metadata/deletionTimestamp").is_null() {
        return id.to_string();
    }
    format!("{id}, held by finalizer {}", some_of(finalizers.iter().map(|name| name.text("")), 3))
}

fn label_of(key: &Key) -> String {
    names::operator_label(&key.package, &key.namespace)
}

/// The CRDs that are this install's alone: no other ships them or requires their APIs.
fn purgeable(pass: &Pass, record: &Record) -> Vec<ObjectId> {
    let context = pass.context;
    let mut others = living_installs(context);
    others.retain(|other| other.key != *pass.key);
    let mut csvs = context.watched.csvs.peek_list("");
    csvs.retain(|csv| csv.id().namespace != pass.key.namespace || !record.has_csv(&csv.name_any()));
    let is_used = |id: &ObjectId| {
        let live = context.managed.peek(id);
        let is_it = |api: &crate::content::property::Gvk| {
            live.as_ref()
                .and_then(|live| live.as_crd())
                .is_some_and(|crd| crd.group == api.group && crd.kind == api.kind)
        };
        let mut required = others
            .iter()
            .filter_map(|other| other.entry.as_ref())
            .flat_map(|entry| &entry.requires);
        let has_left_it = |other: &Arc<Install>| {
            live.as_ref().is_some_and(|live| live.labels.contains_key(&label_of(&other.key)))
        };
        others.iter().any(has_left_it)
            || !claims::holders(id, others.iter().map(|other| &other.record)).is_empty()
            || required
                .any(|requirement| matches!(requirement, Requirement::Api(api) if is_it(api)))
            || csvs.iter().any(|csv| {
                csv.spec
                    .crds
                    .owned
                    .iter()
                    .chain(&csv.spec.crds.required)
                    .any(|api| api.name == id.name)
            })
    };
    let mut ids: Vec<ObjectId> = record
        .present()
        .flat_map(|revision| &revision.claims)
        .map(|claim| claim.object.clone())
        .collect();
    // Those that only earlier versions shipped are known by their label.
    let label = label_of(pass.key);
    let marked = context.managed.find(|live| live.is_managed() && live.labels.contains_key(&label));
    ids.extend(marked.into_iter().map(|(id, _)| id));
    ids.retain(|id| id.is(kind::CRD) && !is_used(id));
    ids.sort();
    ids.dedup();
    ids
}
