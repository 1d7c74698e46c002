//! Writes the objects of an install's active revision: adds, rolls out and, once that is healthy,
//! prunes.

use std::sync::atomic::Ordering;

use kube::ResourceExt;

use super::{Pass, crds, propose};
use crate::api::{ErrorKind, Outcome, Result, kind, optional};
use crate::cluster::Install;
use crate::controller::csv::{self, Verdict};
use crate::controller::now;
use crate::controller::writer::Writer;
use crate::render::{self, Content, Object, Part, Site};

pub async fn run(
    pass: &Pass<'_>,
    writer: &mut Writer<'_>,
    install: &Install,
    content: Content,
) -> Result<Verdict> {
    let (context, scope, csv) = (pass.context, writer.scope, writer.csv.clone());
    if let Err(problem) = csv::admit(context, &csv, scope).await? {
        return Ok(Verdict::failed(problem));
    }
    let config = install.effective_config();
    let site = Site { scope, config: &config, mirrors: &context.mirrors };
    let invalid = |fault| ErrorKind::Invalid.because(fault);
    let granted = render::granted(&content, site, &|api| propose::is_served(context, api))
        .map_err(invalid)?;
    let stored = content.csv(&scope.namespace).map_err(invalid)?;
    let grants = content.grants(&stored);
    drop(content);
    if (&stored.spec.install, &stored.spec.webhooks) != (&csv.spec.install, &csv.spec.webhooks) {
        writer.warn([format!(
            "{} has been edited. The edit holds until the next upgrade.",
            csv.id()
        )]);
    }
    let certs = csv::certificates(writer).await?;
    let (mut definitions, others): (Vec<Object>, Vec<Object>) =
        granted.objects.into_iter().partition(|object| object.part == Part::Crd);
    definitions.iter_mut().for_each(|crd| render::crd::add_conversion(crd, &csv, &certs));
    let mut first = crds::for_now(writer, install, &definitions).await?;
    first.extend(others.iter().cloned());
    writer.write(first).await?;
    let unserved = crds::await_established(context, &definitions).await?;
    let requirements =
        match (csv::check_requirements(context, &csv, scope, &grants).await?, unserved) {
            (Err(verdict), _) | (_, Some(verdict)) => return Ok(verdict),
            (Ok(met), None) => met,
        };
    let verdict = Verdict { requirements, ..csv::roll_out(writer, &config, &certs).await? };
    if verdict.phase == crate::api::CsvPhase::Failed
        && writer.tally().wanted.iter().all(|id| !id.is(kind::DEPLOYMENT))
    {
        return Ok(verdict);
    }
    let mut crds_left = None;
    if verdict.is_healthy() && install.target.is_some() {
        crds_left = Some(crds::finish(writer, install, &definitions).await?);
        if writer.outgoing.take().is_some() {
            // Once more, now as the only owner.
            writer.write(others).await?;
            csv::roll_out(writer, &config, &certs).await?;
        }
    }
    csv::write_copies(writer, &verdict).await?;
    prune(pass, writer, install, crds_left.is_some()).await?;
    if let Some(crds_left) = crds_left {
        // Before the record, so that whoever sees the plan complete sees the CSV succeeded.
        csv::report(context, &csv, &verdict).await?;
        pass.edit(|record| record.arrive(&now(), crds_left.clone())).await?;
        let upgraded =
            pass.record()?.history.last().is_some_and(|entry| entry.event == Outcome::Upgraded);
        context.counters.upgrades.fetch_add(upgraded.into(), Ordering::Relaxed);
    }
    Ok(verdict)
}

/// Removes what the active revision does not want. Until it has `arrived`, the outgoing one keeps
/// all but its webhooks, which the new pods no longer answer.
async fn prune(
    pass: &Pass<'_>,
    writer: &Writer<'_>,
    install: &Install,
    arrived: bool,
) -> Result<()> {
    let (context, namespace) = (pass.context, &pass.key.namespace);
    let (wanted, name) = (writer.tally().wanted, writer.csv.name_any());
    csv::prune(context, namespace, &name, &|id| wanted.contains(id)).await?;
    for revision in Vec::from_iter(install.present().filter(|revision| revision.csv() != name)) {
        for claim in &revision.claims {
            optional(context.managed.store(&claim.object).await)?;
        }
        if arrived || install.current.as_ref() != Some(revision) {
            csv::retire(context, namespace, revision.csv(), &|id| wanted.contains(id)).await?;
        } else {
            csv::prune(context, namespace, revision.csv(), &|id| {
                wanted.contains(id) || !id.is_webhook()
            })
            .await?;
        }
    }
    if !arrived && !install.abandoned.is_empty() {
        pass.edit(|record| {
            record.abandoned.retain(|revision| !install.abandoned.contains(revision))
        })
        .await?;
    }
    Ok(())
}
