//! Takes CRDs through an upgrade without losing data. They gain versions and fields first; storage
//! and conversion switch, and objects are migrated, only once the new operator is healthy.

use std::time::Duration;

use serde_json::Value;

use super::custom_resources::{has_objects, migrate, scan};
use crate::api::{CsvPhase, Error, ErrorKind, Result, Severity, kind};
use crate::cluster::Install;
use crate::controller::csv::Verdict;
use crate::controller::writer::Writer;
use crate::controller::{Context, Problem};
use crate::json::Json;
use crate::render::{Object, crd};

/// The API server nearly always takes less, and then no status has to be written about the wait.
const ESTABLISH_PATIENCE: Duration = Duration::from_secs(5);

fn stored_versions(live: &Value) -> impl Iterator<Item = &str> {
    live.items("/status/storedVersions").iter().map(|version| version.text(""))
}

/// The CRD as it is in the cluster, unless it is as `wanted` already or not this install's to write.
async fn differing(writer: &Writer<'_>, wanted: &Object) -> Result<Option<Value>> {
    let context = writer.context;
    let is_due =
        writer.dress(wanted.clone()).is_some_and(|dressed| !context.managed.is_in_order(&dressed));
    match is_due && context.managed.get(&wanted.id).is_some() {
        true => context.api.get(&wanted.id).await,
        false => Ok(None),
    }
}

/// The form in which each of `wanted` is to be written before the operator is known to be healthy.
pub async fn for_now(
    writer: &Writer<'_>,
    install: &Install,
    wanted: &[Object],
) -> Result<Vec<Object>> {
    let context = writer.context;
    let mut forms = Vec::new();
    for definition in wanted {
        let exists = context.managed.get(&definition.id).is_some();
        let Some(target) = &install.target else {
            let left = install
                .current
                .iter()
                .flat_map(|current| &current.crds_left)
                .any(|(name, _)| *name == definition.id.name);
            forms.extend((!left || !exists).then(|| definition.clone()));
            continue;
        };
        match differing(writer, definition).await? {
            Some(live) => forms.extend(stage(context, &live, definition, target.rollback).await?),
            None if !exists && crd::converts_by_webhook(&definition.body) => {
                forms.push(crd::staged(None, definition))
            }
            None => forms.push(definition.clone()),
        }
    }
    Ok(forms)
}

/// What to write over `live` while the operator of `wanted` rolls out, if anything.
async fn stage(
    context: &Context,
    live: &Value,
    wanted: &Object,
    going_back: bool,
) -> Result<Option<Object>> {
    if changes_scope(live, wanted) {
        return match has_objects(context, live).await? {
            true if going_back => Ok(None),
            true => Err(ErrorKind::Invalid.because(objects_in_the_way(wanted).message)),
            false => {
                context.api.delete(&wanted.id, Some(live.text("/metadata/uid"))).await?;
                Err(Error::other(format!("{} is being made anew", wanted.id)))
            }
        };
    }
    let staged = crd::staged(Some(live), wanted);
    if going_back {
        // No plan has checked this, and even the staged form has the old types and limits.
        let harms = scan(context, live, &staged.body).await?;
        return Ok(harms.against_going_back().is_none().then_some(staged));
    }
    // The running version may be the last that can convert what the new one drops.
    let is_dropped =
        |version| version != crd::storage_version(live) && !crd::has_version(&wanted.body, version);
    if stored_versions(live).any(is_dropped) {
        migrate(context, live).await?;
    }
    Ok(Some(staged))
}

pub fn changes_scope(live: &Value, wanted: &Object) -> bool {
    live.at("/spec/scope") != wanted.body.at("/spec/scope")
}

/// A CRD changes its scope only by being made anew, and no acceptance lets that delete objects.
pub fn objects_in_the_way(wanted: &Object) -> Problem {
    let message = format!(
        "CRD {} changes its scope and still has objects. Export and delete them.",
        wanted.id.name
    );
    Problem::new("ObjectsInTheWay", message)
}

/// The verdict if one of `wanted` is not served.
pub async fn await_established(context: &Context, wanted: &[Object]) -> Result<Option<Verdict>> {
    let store = context.managed.store(&kind::CRD.id("", "")).await?;
    let unserved = || {
        wanted.iter().find_map(|definition| {
            let live = store.get("", &definition.id.name)?;
            Some(format!("Waiting for CRD {}: {}.", live.name, live.as_crd()?.pending.as_ref()?))
        })
    };
    store.wait_until(ESTABLISH_PATIENCE, || unserved().is_none()).await;
    Ok(unserved().map(|message| Verdict::new(CsvPhase::Pending, "RequirementsNotMet", message)))
}

/// Writes the CRDs' final form. Returns those that a rollback has to leave, each with the reason.
pub async fn finish(
    writer: &Writer<'_>,
    install: &Install,
    wanted: &[Object],
) -> Result<Vec<(String, String)>> {
    let context = writer.context;
    let going_back = install.target.as_ref().is_some_and(|target| target.rollback);
    let mut left = Vec::new();
    for definition in wanted {
        let Some(live) = differing(writer, definition).await? else {
            continue;
        };
        if going_back && let Some(why) = harm_of_going_back(context, &live, definition).await? {
            left.push((definition.id.name.clone(), why));
            continue;
        }
        let bridge = crd::with_stored_versions(&live, definition);
        let must_migrate = bridge != *definition;
        writer.write(vec![bridge]).await?;
        if stored_versions(&live).any(|version| version != crd::storage_version(&definition.body)) {
            let switched = context.api.get(&definition.id).await?.unwrap_or_default();
            match migrate(context, &switched).await {
                Err(error) if !must_migrate => {
                    let message = format!(
                        "Objects of {} keep their old storage version for now: {error}",
                        definition.id.name
                    );
                    context.events.publish(
                        writer.audience.clone(),
                        Severity::Warning,
                        "MigrationDeferred",
                        &message,
                    );
                }
                outcome => outcome?,
            }
            writer.write(vec![definition.clone()]).await?;
        }
    }
    Ok(left)
}

pub async fn harm_of_going_back(
    context: &Context,
    live: &Value,
    old: &Object,
) -> Result<Option<String>> {
    if changes_scope(live, old) {
        return Ok(Some("it has objects, and the old one has another scope".into()));
    }
    let lacking = stored_versions(live).find(|version| !crd::has_version(&old.body, version));
    if let Some(version) = lacking
        && has_objects(context, live).await?
    {
        return Ok(Some(format!("objects are stored as {version}, which the old one lacks")));
    }
    Ok(scan(context, live, &old.body).await?.against_going_back())
}
