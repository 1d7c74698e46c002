//! Brings the cluster in line with a record. Installing, upgrading, rolling back and repairing are
//! all this one walk: see to the active revision's CSV, and then [`deploy`] it.

use std::sync::Arc;

use kube::ResourceExt;

use super::standing::{Standing, keep_time};
use super::{Pass, deploy};
use crate::api::{Csv, Error, Parsed, Result, kind, labels, optional};
use crate::cluster::Install;
use crate::controller::csv::{self, Verdict};
use crate::controller::writer::{Writer, actor};
use crate::controller::{Problem, group, now};
use crate::json::Json;
use crate::lifecycle::{Awaited, Key, Revision};
use crate::render::{Content, Part, Scope};

/// Returns nothing if nothing is installed.
pub async fn run(pass: &Pass<'_>) -> Result<Option<Standing>> {
    let Some(install) = pass.install()? else {
        return Ok(None);
    };
    let (context, namespace) = (pass.context, &pass.key.namespace);
    let live = |revision: &Revision| context.watched.csvs.get(namespace, revision.csv());
    let csvs: Vec<_> = install.present().filter_map(live).collect();
    let active = install.active().and_then(live);
    let lost = active.as_ref().is_none_or(|csv| csv.is_deleting());
    if lost && !is_wanted(pass).await? {
        let promised = |other: &Arc<Install>| {
            other
                .plan
                .iter()
                .flat_map(|plan| &plan.to_hand_out)
                .any(|target| *target.revision.outline.package == pass.key.package)
        };
        // With no CSV to say that it was deleted, this may be a restore that has yet to bring it.
        if !csvs.is_empty() && (active.is_some() || csvs.iter().any(|csv| csv.is_deleting()))
            || (install.current.is_none()
                && csvs.is_empty()
                && !context.ledger.peek_all().iter().any(promised))
        {
            uninstall(pass).await?;
            return Ok(None);
        }
        if csvs.is_empty() {
            return Ok(None);
        }
    }
    for csv in csvs.iter().filter(|csv| csv.is_deleting() && !pass.is_suspended()) {
        context.watched.csvs.set_finalizer(&context.api, csv, labels::CSV_FINALIZER, false).await?;
    }
    let Some(revision) = install.active().filter(|_| context.is_open(namespace)) else {
        return Ok(None);
    };
    if pass.is_suspended() {
        pass.remember(|memory| memory.clock = None);
        return Ok(Some(observe(pass, &install, active.as_deref())));
    }
    let outcome = converge(pass, &install, revision).await;
    let standing = outcome.clone().unwrap_or_else(|error| Standing::erred(&error));
    keep_time(pass, &standing).await?;
    outcome.map(Some)
}

/// Whether a Subscription asks for this install. The watch may lag behind `kubectl delete sub,csv`.
async fn is_wanted(pass: &Pass<'_>) -> Result<bool> {
    let Some(subscription) =
        pass.subscription.as_ref().filter(|_| pass.context.is_open(&pass.key.namespace))
    else {
        return Ok(false);
    };
    let is_first_install = pass.install()?.is_none_or(|install| install.current.is_none());
    if is_first_install {
        return Ok(true);
    }
    let found = pass.context.api.get_metadata(&subscription.id()).await?;
    Ok(found.is_some_and(|found| found.at("/metadata/deletionTimestamp").is_null()))
}

/// Removes the operator and its record. CRDs and their objects stay.
pub async fn uninstall(pass: &Pass<'_>) -> Result<()> {
    // Once the CSVs are gone, only this would tell the record from one that awaits a restore.
    let give_up = |record: &mut crate::lifecycle::Record| {
        record.abandoned = record.present().cloned().collect();
        (record.current, record.target) = (None, None);
    };
    pass.edit(give_up).await?;
    let (context, record) = (pass.context, pass.record()?);
    for revision in Vec::from_iter(record.present()) {
        // Kinds that only this bundle ships have to be watched for its objects to be found.
        for claim in &revision.claims {
            optional(context.managed.store(&claim.object).await)?;
        }
        csv::retire(context, &pass.key.namespace, revision.csv(), &|_| false).await?;
    }
    pass.delete_record().await
}

/// The health of a suspended install, found without writing.
fn observe(pass: &Pass, install: &Install, csv: Option<&Parsed<Csv>>) -> Standing {
    let deployments = csv.iter().flat_map(|csv| &csv.spec.install.spec.deployments);
    let mut rollouts = deployments.map(|named| {
        pass.context.managed.get(&kind::DEPLOYMENT.id(&pass.key.namespace, &named.name))
    });
    let runs = rollouts.all(|live| {
        live.is_some_and(|live| live.as_rollout().is_some_and(|rollout| rollout.pending.is_none()))
    });
    match csv.is_some() && install.target.is_none() && runs {
        true => Standing::default(),
        false => Standing::waiting(Problem::new(
            "Suspended",
            "The operator is not healthy, and spec.suspend keeps Keelson from acting.",
        )),
    }
}

async fn converge(
    pass: &Pass<'_>,
    install: &Arc<Install>,
    revision: &Revision,
) -> Result<Standing> {
    let (context, namespace) = (pass.context, &pass.key.namespace);
    let existing = context.watched.csvs.get(namespace, revision.csv());
    if existing.is_none()
        && let Some(waiting) = await_dependencies(pass, install).await?
    {
        return Ok(waiting);
    }
    if let Some(standing) = existing.as_ref().map(|csv| yield_to_successor(pass, install, csv))
        && let Some(standing) = standing.await?
    {
        return Ok(standing);
    }
    let scope = match group::scope(context, namespace) {
        Ok(scope) => scope,
        Err(problem) => {
            if let Some(csv) = &existing {
                csv::report(context, csv, &Verdict::failed(problem.clone())).await?;
            }
            return Ok(Standing::waiting(problem));
        }
    };
    if existing.as_ref().is_some_and(|csv| csv.is_deleting()) {
        return Ok(Standing::waiting(Problem::new(
            "InstallWaiting",
            "The CSV is being deleted, and will then be restored.",
        )));
    }
    let packed = super::content::of(pass, revision).await?;
    context.revisions.restore(&packed).await?;
    let content = pass.unpack(&packed).await?;
    let csv = ensure_csv(pass, install, &content, &scope).await?;
    let mut writer = Writer::new(context, &scope, csv.clone(), Some(install.clone()));
    writer.audience = pass.audience().unwrap_or(writer.audience);
    let outgoing = install.current.as_ref().filter(|current| current.csv() != revision.csv());
    writer.outgoing =
        outgoing.and_then(|current| context.watched.csvs.get(namespace, current.csv()));
    if let Some(outgoing) = &writer.outgoing {
        csv::report(context, outgoing, &Verdict::replaced_by(revision.csv())).await?;
    }
    let outcome = deploy::run(pass, &mut writer, install, content).await;
    let verdict = outcome.clone().unwrap_or_else(|error| Verdict::erred(&csv, &error));
    csv::report(context, &csv, &verdict).await?;
    Ok(Standing::of(&outcome?, writer.tally().warnings))
}

/// Holds a target back until the dependencies of its plan are healthy, or drops it if one failed.
async fn await_dependencies(pass: &Pass<'_>, install: &Install) -> Result<Option<Standing>> {
    for Awaited { package, version } in
        install.target.iter().flat_map(|target| &target.after).collect::<Vec<_>>()
    {
        let other = pass.context.ledger.get(&Key::new(&pass.key.namespace, package))?;
        let other = other.map(|other| other.record.clone()).unwrap_or_default();
        let arrived = other.current.as_ref().is_some_and(|current| current.version() >= version);
        if !arrived {
            let mut message =
                format!("Waiting for its dependency {package} {version} to become healthy.");
            if other.target.is_none_or(|target| target.revision.version() != version) {
                message = format!("Its dependency {package} {version} was not installed.");
                pass.edit(|record| record.abandon(&now(), &message)).await?;
            }
            return Ok(Some(Standing::waiting(Problem::new("WaitingForDependency", message))));
        }
    }
    Ok(None)
}

/// Someone has applied a CSV by hand that replaces this one. Once it runs, it is adopted in turn.
async fn yield_to_successor(
    pass: &Pass<'_>,
    install: &Install,
    csv: &Parsed<Csv>,
) -> Result<Option<Standing>> {
    let context = pass.context;
    let Some(next) = csv::successor(context, csv, &|name| !install.has_csv(name))
        .filter(|_| install.target.is_none())
    else {
        return Ok(None);
    };
    let verdict = Verdict::replaced_by(&next.name_any());
    csv::report(context, csv, &verdict).await?;
    if next.phase() == crate::api::CsvPhase::Succeeded {
        pass.edit(crate::lifecycle::Record::retire_current).await?;
    }
    Ok(Some(Standing::waiting(Problem::new(verdict.reason, verdict.message))))
}

/// The CSV is written only if it is missing or from other content, so that an admin's edit holds.
async fn ensure_csv(
    pass: &Pass<'_>,
    install: &Install,
    content: &Content,
    scope: &Scope,
) -> Result<Arc<Parsed<Csv>>> {
    let (context, name) = (pass.context, &content.bundle.name);
    let store = &context.watched.csvs;
    let digest = install.active().map_or("", |revision| &revision.content);
    let existing = store.get(&scope.namespace, name);
    let is_outdated = |csv: &Parsed<Csv>| {
        install.target.as_ref().is_some_and(|t| t.plan.is_some())
            && csv.annotation(labels::REVISION) != Some(digest)
    };
    if existing.as_deref().is_none_or(is_outdated) {
        let replaces = install.target.as_ref().and_then(|target| target.replaces.as_deref());
        let object = content.csv_object(scope, digest, replaces);
        // A copy of the same version from another namespace may hold the name.
        if let Some(copy) =
            context.managed.get(&object.id).filter(|live| live.label(labels::COPIED_FROM).is_some())
        {
            context.managed.delete(&object.id, &copy).await?;
        }
        store.absorb(actor(context, scope, Part::Shipped, false).apply(&object.body, false).await?);
        if install.target.is_none()
            && let Some(audience) = pass.audience()
        {
            let message = format!("Restored {}, which had been deleted.", object.id);
            context.events.publish(
                audience,
                crate::api::Severity::Normal,
                "DriftRepaired",
                &message,
            );
        }
    }
    let csv = store
        .peek(&scope.namespace, name)
        .ok_or_else(|| Error::other(format!("CSV {name} has just been deleted")))?;
    csv::join_group(context, csv, scope).await
}
