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
use crate::api::{Config, Csv, CsvPhase, ObjectId, Parsed, Result, kind, labels};
use crate::cluster::{Live, Topic};
use crate::render::{Owner, Scope, aggregated};

/// Announced for a CSV when one that no install accounts for replaces it.
const SUCCESSOR: &str = "successor";

pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<()> {
    let Some(csv) = context.watched.csvs.peek(namespace, name) else {
        return Ok(());
    };
    let installs = context.ledger.peek_all();
    if installs.iter().any(|install| install.accounts_for(namespace, name)) {
        return Ok(());
    }
    if let Some(replaced) = &csv.spec.replaces {
        context.tasks.announce(SUCCESSOR, namespace, replaced);
    }
    let successor = successor(context, &csv, &|_| true);
    if csv.is_deleting()
        || successor.as_ref().is_some_and(|next| next.phase() == CsvPhase::Succeeded)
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
    if let Some(verdict) = held_by_predecessor(context, &csv) {
        return Ok(Some(verdict));
    }
    match deploy(&Writer::new(context, scope, csv.clone(), None)).await {
        Ok(verdict) => Ok(Some(Verdict { requirements, ..verdict })),
        Err(error) => {
            report(context, &csv, &Verdict::erred(&csv, &error)).await?;
            Err(error)
        }
    }
}

fn held_by_predecessor(context: &Context, csv: &Parsed<Csv>) -> Option<Verdict> {
    let has_started = matches!(csv.phase(), CsvPhase::Installing | CsvPhase::Succeeded);
    let replaced = csv.spec.replaces.as_deref().filter(|_| !has_started)?;
    let condition = context.watched.conditions.get(&csv.id().namespace, replaced)?;
    let why = condition.forbids_upgrade()?;
    let message = format!("The running version says that it must not be upgraded now: {why}");
    Some(Verdict::new(CsvPhase::Pending, "OperatorConditionNotUpgradeable", message))
}

async fn deploy(writer: &Writer<'_>) -> Result<Verdict> {
    let (context, scope, csv) = (writer.context, writer.scope, &writer.csv);
    let certs = certificates(writer).await?;
    conversion::renew(writer, &certs).await?;
    // A tenant could name anyone's CRD as its own, and so hand that out to every user.
    if scope.service_account.is_none() {
        writer.write(aggregated::for_apis(csv)).await?;
    }
    let verdict = roll_out(writer, &Config::default(), &certs).await?;
    if verdict.is_healthy() {
        conversion::switch_on(writer, &certs).await?;
    }
    copies::write(writer, &verdict).await?;
    // Its permissions are not Keelson's to take away, even those that OLM once gave it.
    let wanted = writer.tally().wanted;
    let derived = [kind::DEPLOYMENT, kind::API_SERVICE, kind::CSV];
    let is_derived = |id: &ObjectId| id.is_webhook() || derived.iter().any(|kind| id.is(*kind));
    let keep = |id: &ObjectId| wanted.contains(id) || !is_derived(id);
    prune(context, &scope.namespace, &csv.name_any(), &keep).await?;
    Ok(verdict)
}

/// The CSV that replaces `csv`, among those whose names `counts` accepts.
pub fn successor(
    context: &Context,
    csv: &Parsed<Csv>,
    counts: &dyn Fn(&str) -> bool,
) -> Option<Arc<Parsed<Csv>>> {
    let id = csv.id();
    context.tasks.listen(Topic::new(SUCCESSOR, &id.namespace, &id.name));
    context.watched.csvs.peek_list(&id.namespace).into_iter().find_map(|other| {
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
    let namespace = live.label(labels::COPIED_FROM).or(live.label(labels::OWNER_NAMESPACE))?;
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
    let wrong =
        scope.annotations().into_iter().filter(|(key, value)| csv.annotation(key) != Some(value));
    let wrong: Value = wrong.collect();
    if wrong != json!({}) {
        store.merge(&context.api, &csv, json!({"metadata": {"annotations": wrong}})).await?;
    }
    store.set_finalizer(&context.api, &csv, labels::CSV_FINALIZER, true).await?;
    Ok(store.peek(&scope.namespace, &csv.name_any()).unwrap_or(csv))
}
