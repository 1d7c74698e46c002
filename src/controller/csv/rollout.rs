//! Writes a CSV's workloads and judges their health.

use std::time::Duration;

use super::{Verdict, pods};
use crate::api::{Config, CsvPhase, ObjectId, Result, Time, kind};
use crate::cluster::{Detail, certificates};
use crate::controller::writer::Writer;
use crate::controller::{Context, Problem, age};
use crate::lifecycle::needs::{self, Available};
use crate::render::serving::{self, Certificates};
use crate::render::{self, Object, Part, Site};

/// After this long in Installing a CSV shows as Failed, as under OLM. It can still succeed.
const INSTALL_PATIENCE: Duration = Duration::from_secs(300);

pub async fn certificates(writer: &Writer<'_>) -> Result<Certificates> {
    let (context, mut certs) = (writer.context, Certificates::new());
    for server in serving::servers(&writer.csv) {
        let certificate =
            context.authority.current(context, &writer.scope.namespace, server).await?;
        certs.insert(server.into(), certificate);
    }
    Ok(certs)
}

pub async fn roll_out(
    writer: &Writer<'_>,
    config: &Config,
    certs: &Certificates,
) -> Result<Verdict> {
    let site = Site { scope: writer.scope, config, mirrors: &writer.context.mirrors };
    let rendered = match render::workloads(&writer.csv, site, certs) {
        Ok(rendered) => rendered,
        Err(fault) => {
            return Ok(Verdict::failed(Problem::new("InvalidInstallStrategy", fault)));
        }
    };
    writer.warn(rendered.warnings);
    writer.write(rendered.objects.clone()).await?;
    if let Some(id) = writer.tally().taken.first() {
        let message = format!("{id} belongs to another operator or tool. Remove one of the two.");
        return Ok(Verdict::failed(Problem::new("OwnerConflict", message)));
    }
    let mut verdict = judge(writer, &rendered.objects).await?;
    let dates = certs.values().filter_map(certificates::dates).min_by_key(|(_, due)| *due);
    verdict.certificates = dates.map(|(issued, due)| (Time(issued), Time(due)));
    Ok(verdict)
}

async fn judge(writer: &Writer<'_>, objects: &[Object]) -> Result<Verdict> {
    let (context, csv) = (writer.context, &writer.csv);
    let before = csv.status.clone().unwrap_or_default();
    let was_running = before.phase == CsvPhase::Succeeded
        || before.reason.as_deref() == Some("ComponentUnhealthy");
    let mut pending = objects
        .iter()
        .filter_map(|object| Some((object, awaited(context, &object.id)?)))
        .next_back();
    if was_running && pending.is_none() {
        return Ok(Verdict::succeeded());
    }
    let deployments: Vec<&Object> =
        objects.iter().filter(|object| object.part == Part::Deployment).collect();
    let available = available_sources(context, &deployments, objects).await?;
    let mut unmet = deployments.iter().flat_map(|deployment| needs::unmet(deployment, &available));
    let missing = unmet.find(|unmet| unmet.blocks_pod).map(|unmet| unmet.message);
    let waited = before
        .last_transition_time
        .as_ref()
        .filter(|_| before.phase != CsvPhase::Succeeded)
        .map(age)
        .unwrap_or_default();
    let message = match (&missing, pending.take()) {
        (Some(message), _) => message.clone(),
        (None, Some((object, why))) => {
            let patient = before.phase == CsvPhase::Installing;
            let cause = pods::diagnose(
                writer,
                &object.id,
                if patient || before.phase != CsvPhase::Failed { waited } else { Duration::MAX },
                !was_running,
            )
            .await?;
            format!("Waiting for {} {}: {}.", object.id.kind, object.id.name, cause.unwrap_or(why))
        }
        (None, None) => return Ok(Verdict::succeeded()),
    };
    let overdue = before.reason.as_deref() == Some("InstallCheckFailed")
        || (before.phase == CsvPhase::Installing && waited >= INSTALL_PATIENCE);
    let (phase, reason) = match writer.tally().changed_a_deployment {
        false if was_running => (CsvPhase::Failed, "ComponentUnhealthy"),
        false if overdue => (CsvPhase::Failed, "InstallCheckFailed"),
        _ => (CsvPhase::Installing, "InstallWaiting"),
    };
    if phase == CsvPhase::Installing {
        context.tasks.again_in(INSTALL_PATIENCE.saturating_sub(waited));
    }
    Ok(Verdict { lacks_config: missing.is_some(), ..Verdict::new(phase, reason, message) })
}

/// What is still awaited of a Deployment or an APIService.
fn awaited(context: &Context, id: &ObjectId) -> Option<String> {
    if !id.is(kind::DEPLOYMENT) && !id.is(kind::API_SERVICE) {
        return None;
    }
    match context.managed.get(id).as_ref().map(|live| &live.detail) {
        Some(Detail::Deployment(rollout)) => rollout.pending.clone(),
        Some(Detail::ApiService { available: true }) => None,
        _ => Some("it is not available".into()),
    }
}

/// The keys of the ConfigMaps and Secrets that `deployments` read. Those among `coming` count as there.
pub async fn available_sources(
    context: &Context,
    deployments: &[&Object],
    coming: &[Object],
) -> Result<Available> {
    let mut available = Available::new();
    let sources: Vec<ObjectId> =
        deployments.iter().flat_map(|deployment| needs::sources(deployment)).collect();
    for id in sources {
        let planned =
            coming.iter().find(|object| object.id == id).map(|object| needs::keys_of(&object.body));
        let present = context.named.get(&id).await?.map(|source| needs::keys_of(&source));
        for keys in planned.into_iter().chain(present) {
            available.entry(id.clone()).or_default().extend(keys);
        }
    }
    Ok(available)
}
