//! Carries out a deleted Subscription's deletion policy.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::{Pass, crds, install, living_installs, subscriptions};
use crate::api::{DeletionPolicy, Subscription, labels};
use crate::catalog::{Entry, Requirement};
use crate::cluster::{Parsed, Result};
use crate::controller::{Context, Problem};
use crate::json::Json;
use crate::plan::{Record, claims, some_of};
use crate::render::{ObjectId, kind};

const POLL: Duration = Duration::from_secs(2);

/// Only a Subscription with something to do on deletion has a finalizer.
pub fn is_wanted(subscription: &Subscription) -> bool {
    matches!(
        subscription.spec.deletion_policy,
        Some(DeletionPolicy::Uninstall | DeletionPolicy::Purge)
    )
}

pub async fn set_finalizer(
    context: &Context,
    subscription: &Parsed<Subscription>,
    on: bool,
) -> Result<()> {
    context
        .watched
        .subscriptions
        .set_finalizer(
            &context.api,
            subscription,
            labels::SUBSCRIPTION_FINALIZER,
            on,
        )
        .await
}

/// Returns what it waits for, if it is not done.
pub async fn carry_out(
    pass: &Pass<'_>,
    subscription: &Parsed<Subscription>,
) -> Result<Option<Problem>> {
    let (context, record) = (pass.context, pass.record()?);
    if is_wanted(subscription)
        && subscription
            .finalizers()
            .iter()
            .any(|name| name == labels::SUBSCRIPTION_FINALIZER)
    {
        // Nobody can confirm a purge in a namespace that is going, so the data stays.
        if subscription.spec.deletion_policy == Some(DeletionPolicy::Purge)
            && context.is_open(&pass.key.namespace)
            && let Some(waiting) = purge(pass, subscription, &record).await?
        {
            context.tasks.again_in(POLL);
            return Ok(Some(waiting));
        }
        release_dependencies(pass, &record).await?;
        install::uninstall(pass).await?;
    }
    set_finalizer(context, subscription, false).await?;
    Ok(None)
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
        let is_it = |api: &crate::property::Gvk| {
            live.as_ref()
                .and_then(|live| live.as_crd())
                .is_some_and(|crd| crd.group == api.group && crd.kind == api.kind)
        };
        let mut required = others
            .iter()
            .filter_map(|other| other.entry.as_ref())
            .flat_map(|entry| &entry.requires);
        !claims::holders(id, others.iter().map(|other| &other.record)).is_empty()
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
    ids.retain(|id| id.is(kind::CRD) && !is_used(id));
    ids.sort();
    ids.dedup();
    ids
}

/// Deletes the custom resources while their operator still runs, and then their CRDs.
async fn purge(
    pass: &Pass<'_>,
    subscription: &Parsed<Subscription>,
    record: &Record,
) -> Result<Option<Problem>> {
    let api = &pass.context.api;
    let definitions = purgeable(pass, record);
    // It cannot be known before the deletion, so it cannot sit in Git and wait for a mistake.
    let token = crate::digest::short(
        json!([subscription.uid(), subscription.metadata.deletion_timestamp]).to_string(),
    );
    let confirmed = subscription.annotation(labels::CONFIRM_PURGE) == Some(&token);
    let (mut total, mut counts) = (0, Vec::new());
    for id in &definitions {
        let Some(collection) = api
            .get(id)
            .await?
            .as_ref()
            .and_then(crds::served_objects_of)
        else {
            continue;
        };
        let (mut count, mut standing) = (0, Vec::new());
        let mut visit = |object: serde_json::Value| {
            count += 1;
            standing.extend(
                (confirmed && object.at("/metadata/deletionTimestamp").is_null())
                    .then(|| ObjectId::of(&object)),
            );
        };
        api.each(&collection, "", &mut visit).await?;
        for object in &standing {
            api.delete(object, None).await?;
        }
        total += count;
        counts.extend((count > 0).then(|| format!("{count} of {}", id.name)));
    }
    if total > 0 {
        let (counts, id) = (some_of(counts, 10), subscription.id());
        return Ok(Some(match confirmed {
            true => Problem::new(
                "Purging",
                format!("Waiting for {total} custom resources to be deleted: {counts}."),
            ),
            false => Problem::new(
                "PurgeNeedsConfirmation",
                format!(
                    "A purge would delete {total} custom resources ({counts}) and whatever they manage. To confirm: kubectl -n {} \
                     annotate subscription {} --overwrite {}={token}. To keep them, change spec.deletionPolicy.",
                    id.namespace,
                    id.name,
                    labels::CONFIRM_PURGE
                ),
            ),
        }));
    }
    for id in &definitions {
        api.delete(id, None).await?;
    }
    Ok(None)
}

/// Uninstalls the dependencies that Keelson subscribed to and that nothing else needs.
async fn release_dependencies(pass: &Pass<'_>, record: &Record) -> Result<()> {
    let (context, store) = (pass.context, &pass.context.watched.subscriptions);
    let Some(own) = record.active().map(|revision| Entry::of(&revision.outline)) else {
        return Ok(());
    };
    let mut others = living_installs(context);
    others.retain(|other| other.key != *pass.key);
    for other in others
        .iter()
        .filter(|other| other.key.namespace == pass.key.namespace)
        .collect::<Vec<_>>()
    {
        let Some(entry) = other.entry.as_ref().filter(|entry| may_need(&own, entry)) else {
            continue;
        };
        let is_needed = others
            .iter()
            .filter(|user| user.key != other.key)
            .filter_map(|user| user.entry.as_ref())
            .any(|user| may_need(user, entry));
        let generated = subscriptions(context, &other.key)
            .into_iter()
            .next()
            .filter(|found| found.annotation(labels::GENERATED_BY).is_some());
        // An admin who has chosen a policy for it has made it their own.
        let Some(generated) = generated.filter(|found| {
            !is_needed
                && found
                    .spec
                    .deletion_policy
                    .is_none_or(|p| p == DeletionPolicy::Uninstall)
        }) else {
            continue;
        };
        store
            .merge(
                &context.api,
                &generated,
                json!({"spec": {"deletionPolicy": DeletionPolicy::Uninstall}}),
            )
            .await?;
        set_finalizer(context, &generated, true).await?;
        context
            .api
            .delete(&generated.id(), generated.uid().as_deref())
            .await?;
    }
    Ok(())
}

/// A label or a constraint is taken to mean any operator, so that none that is needed is removed.
fn may_need(user: &Entry, provider: &Entry) -> bool {
    user.requires.iter().any(|requirement| match requirement {
        Requirement::Package { name, .. } => **name == *provider.package,
        Requirement::Api(api) => provider.owns.contains(api) || provider.ships.contains(api),
        _ => true,
    })
}
