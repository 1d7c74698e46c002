//! Runs a CSV: its Deployments, webhooks and certificates, and its status.
//!
//! A CSV that belongs to an install is run by that install's task, through the same functions. The
//! reconciler here is for the others: applied by hand, or left by OLM with no Subscription.

mod admission;
mod conversion;
mod copies;
mod pods;
mod requirements;
mod retire;
mod rollout;
mod status;

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

pub use self::admission::{admit, check_spec, is_shut_out};
pub use self::copies::write as write_copies;
pub use self::requirements::check as check_requirements;
pub use self::retire::{prune, retire};
pub use self::rollout::{available_sources, certificates, roll_out};
pub use self::status::{Verdict, report};
use super::writer::Writer;
use super::{Context, group, operator};
use crate::api::{Config, Csv, CsvPhase, labels};
use crate::cluster::{Live, Parsed, Result};
use crate::render::{Owner, Scope, kind};

pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<()> {
    let Some(csv) = context.watched.csvs.peek(namespace, name) else {
        return Ok(());
    };
    let installs = context.ledger.peek_all();
    if installs
        .iter()
        .any(|install| install.key.namespace == namespace && install.has_csv(name))
    {
        return Ok(());
    }
    let successor = successor(context, &csv, &|_| true);
    if csv.is_deleting()
        || successor
            .as_ref()
            .is_some_and(|next| next.phase() == CsvPhase::Succeeded)
    {
        return retire(context, namespace, name, &|_| false).await;
    }
    if !context.is_open(namespace) {
        return Ok(());
    }
    if let Some(next) = successor {
        return report(context, &csv, &Verdict::replaced_by(&next.name_any())).await;
    }
    let verdict = match group::scope(context, namespace) {
        Ok(scope) => run(context, csv, &scope).await?,
        Err(problem) => Some(Verdict::failed(problem)),
    };
    match context.watched.csvs.peek(namespace, name).zip(verdict) {
        Some((csv, verdict)) => report(context, &csv, &verdict).await,
        None => Ok(()),
    }
}

async fn run(context: &Context, csv: Arc<Parsed<Csv>>, scope: &Scope) -> Result<Option<Verdict>> {
    let csv = join_group(context, csv, scope).await?;
    if let Err(problem) = admit(context, &csv, scope).await? {
        return Ok(Some(Verdict::failed(problem)));
    }
    let requirements = match check_requirements(context, &csv, scope, &[]).await? {
        Ok(met) => met,
        Err(verdict) => return Ok(Some(verdict)),
    };
    // Its config is not known here, and running it without would restart its pods.
    if csv.annotation(labels::REVISION).is_some() || operator::is_awaiting_adoption(context, &csv) {
        return Ok(None);
    }
    let predecessor = csv
        .spec
        .replaces
        .as_deref()
        .and_then(|name| context.watched.conditions.get(&scope.namespace, name));
    if let Some(why) = predecessor
        .filter(|_| csv.phase() == CsvPhase::Unknown || csv.phase() == CsvPhase::Pending)
        .and_then(|c| c.forbids_upgrade())
    {
        let message = format!("The running version says that it must not be upgraded now: {why}");
        return Ok(Some(Verdict::new(
            CsvPhase::Pending,
            "OperatorConditionNotUpgradeable",
            message,
        )));
    }
    let writer = Writer::new(context, scope, csv.clone(), None);
    let certs = certificates(&writer).await?;
    let verdict = match roll_out(&writer, &Config::default(), &certs).await {
        Err(error) => {
            report(context, &csv, &Verdict::erred(&csv, &error)).await?;
            return Err(error);
        }
        Ok(verdict) => verdict,
    };
    conversion::switch_on(&writer, &certs, &verdict).await?;
    copies::write(&writer, &verdict).await?;
    // Its permissions are not Keelson's to take away, even those that OLM once gave it.
    let wanted = writer.tally().wanted;
    let derived = [kind::DEPLOYMENT, kind::API_SERVICE, kind::CSV];
    let is_derived =
        |id: &crate::render::ObjectId| id.is_webhook() || derived.iter().any(|kind| id.is(*kind));
    prune(context, &scope.namespace, &csv.name_any(), &|id| {
        wanted.contains(id) || !is_derived(id)
    })
    .await?;
    Ok(Some(Verdict {
        requirements,
        ..verdict
    }))
}

/// The CSV that replaces `csv`, among those whose names `counts` accepts.
pub fn successor(
    context: &Context,
    csv: &Parsed<Csv>,
    counts: &dyn Fn(&str) -> bool,
) -> Option<Arc<Parsed<Csv>>> {
    let id = csv.id();
    context
        .watched
        .csvs
        .peek_list(&id.namespace)
        .into_iter()
        .find_map(|other| {
            let name = other.name_any();
            // Two that name each other would otherwise both be removed.
            let mutual = csv.spec.replaces.as_ref() == Some(&name);
            let replaces =
                other.spec.replaces.as_ref() == Some(&id.name) && !mutual && !other.is_deleting();
            (replaces && counts(&name)).then(|| context.watched.csvs.get(&id.namespace, &name))?
        })
}

/// The CSV that `live`'s owner labels name, if it exists.
pub fn owner_of(context: &Context, live: &Live) -> Option<Arc<Parsed<Csv>>> {
    let namespace = live
        .label(labels::COPIED_FROM)
        .or(live.label(labels::OWNER_NAMESPACE))?;
    let csvs = context.watched.csvs.peek_list(namespace);
    csvs.into_iter()
        .find(|csv| Owner::new(kind::CSV, namespace, &csv.name_any()).owns(&live.labels))
}

/// Gives `csv` its group's annotations and the finalizer, if it lacks them.
pub async fn join_group(
    context: &Context,
    csv: Arc<Parsed<Csv>>,
    scope: &Scope,
) -> Result<Arc<Parsed<Csv>>> {
    let store = &context.watched.csvs;
    let wrong = scope
        .annotations()
        .into_iter()
        .filter(|(key, value)| csv.annotation(key) != Some(value));
    let wrong: Value = wrong.collect();
    if wrong != json!({}) {
        store
            .merge(
                &context.api,
                &csv,
                json!({"metadata": {"annotations": wrong}}),
            )
            .await?;
    }
    store
        .set_finalizer(&context.api, &csv, labels::CSV_FINALIZER, true)
        .await?;
    Ok(store.peek(&scope.namespace, &csv.name_any()).unwrap_or(csv))
}
