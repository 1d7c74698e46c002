//! Writes a CSV's workloads and judges their health.

use std::sync::Arc;
use std::time::Duration;

use super::pods;
use super::verdict::Verdict;
use super::writer::Writer;
use crate::api::{Config, Csv, CsvPhase, ObjectId, Reason, Time, kind};
use crate::lifecycle::needs::{self, Available};
use crate::lifecycle::{Detail, Flow, Issued, Snapshot, View, fingerprint, gather};
use crate::render::serving::{self, Certificates};
use crate::render::{self, Object, Part, Site};

/// After this long in Installing a CSV shows as Failed, as under OLM. It can still succeed.
const INSTALL_PATIENCE: Duration = Duration::from_secs(300);

fn issued<'a>(writer: &Writer<'a>) -> Flow<Vec<(&'a str, &'a Issued)>> {
    let (draft, namespace) = (writer.draft, writer.author.namespace);
    let servers = serving::servers(writer.csv).into_iter();
    gather(servers.map(|server| Ok((server, draft.certificate(namespace, server)?))))
}

pub fn certificates(writer: &Writer) -> Flow<Certificates> {
    let all = issued(writer)?.into_iter();
    Ok(all.map(|(server, issued)| (server.into(), issued.certificate.clone())).collect())
}

/// Waits if the CSV cannot be rendered.
pub fn write_workloads(writer: &mut Writer, config: &Config) -> Flow<Arc<[Arc<Object>]>> {
    let objects = workloads(writer, config)?;
    writer.write(&objects).map(|()| objects)
}

/// Waits if the CSV cannot be rendered.
pub fn workloads(writer: &mut Writer, config: &Config) -> Flow<Arc<[Arc<Object>]>> {
    let (draft, csv, meta) = (writer.draft, writer.csv, &writer.csv.metadata);
    let edition = fingerprint((&meta.uid, meta.generation, &meta.annotations, &meta.labels));
    let inputs = (edition, writer.scope.clone(), config.clone(), certificates(writer)?);
    let rendered = draft.memo.get((csv.home(), csv.name()), inputs, |(_, scope, config, certs)| {
        let site = Site { scope, config, mirrors: &draft.options.mirrors };
        let rendered = render::workloads(csv, site, certs)?;
        let objects: Arc<[_]> = rendered.objects.into_iter().map(Arc::new).collect();
        Ok((objects, rendered.warnings))
    });
    let invalid = |fault: String| Reason::InvalidInstallStrategy.because(fault);
    let (objects, warnings) = rendered.map_err(invalid)?;
    writer.warn(warnings);
    Ok(objects)
}

/// Waits if the CSV cannot be rendered.
pub fn roll_out(writer: &mut Writer, config: &Config) -> Flow<Verdict> {
    let objects = write_workloads(writer, config)?;
    if let Some(id) = &writer.tally.taken {
        let message = format!("{id} belongs to another operator or tool. Remove one of the two.");
        return Ok(Verdict::failed(Reason::OwnerConflict.because(message)));
    }
    let soonest = issued(writer)?.into_iter().map(|(_, issued)| issued).min_by_key(|it| it.due);
    let certificates = soonest.map(|issued| (Time(issued.at), Time(issued.due)));
    Ok(Verdict { certificates, ..judge(writer, &objects)? })
}

/// Of the workloads and APIServices among `objects`.
pub fn judge(writer: &Writer, objects: &[Arc<Object>]) -> Flow<Verdict> {
    let (draft, csv) = (writer.draft, writer.csv);
    let (phase, reason) = (csv.phase(), csv.reason());
    let was_running = phase == CsvPhase::Succeeded || reason == Some(Reason::ComponentUnhealthy);
    // A pod that is being replaced says nothing against an operator that has been healthy.
    let is_excused = |id: &ObjectId| {
        let state = draft.live(id).and_then(|it| it.as_workload());
        was_running && !writer.tally.changed_a_deployment && state.is_some_and(|it| it.is_steady)
    };
    let mut all = objects.iter().rev().filter(|it| !is_excused(&it.id));
    let pending = all.find_map(|it| Some((&it.id, awaited(draft, &it.id)?)));
    let wants_pods = |id: &ObjectId| {
        draft.live(id).and_then(|it| it.as_workload()).is_none_or(|it| it.wants_pods)
    };
    let is_chart = writer.author.is_chart();
    let is_idle = |it: &&Arc<Object>| it.body["spec"]["replicas"] != 0 && !wants_pods(&it.id);
    let idle = match is_chart {
        true => objects.iter().find(is_idle).map(|object| object.id.clone()),
        false => without_pods(csv, wants_pods),
    };
    let pending = pending.or(idle.as_ref().map(|id| (id, "it is scaled to no pods".into())));
    // What a chart's pods read may come from its hooks or from another operator.
    if (was_running || is_chart) && pending.is_none() {
        return Ok(Verdict::succeeded());
    }
    let objects = Vec::from_iter(objects.iter().map(|object| &**object));
    let unmet = unmet(&objects, &available(draft, &objects)?);
    let missing = unmet.into_iter().find(|unmet| unmet.blocks_pod).map(|unmet| unmet.message);
    let since = csv.status.as_ref().and_then(|status| status.last_transition_time.as_ref());
    let since = since.filter(|_| phase != CsvPhase::Succeeded);
    let waited = since.map(|since| draft.age(since)).unwrap_or_default();
    let message = match (&missing, pending) {
        (Some(message), _) => message.clone(),
        (None, Some((id, why))) => {
            let waited = if phase == CsvPhase::Failed { Duration::MAX } else { waited };
            let cause = pods::diagnose(writer, id, waited, !was_running)?;
            let own = objects.iter().filter(|object| object.id == *id);
            let cause = own.fold(cause.unwrap_or(why), |text, it| it.concealed.hide_in(&text));
            format!("Waiting for {} {}: {cause}.", id.kind, id.name)
        }
        (None, None) => return Ok(Verdict::succeeded()),
    };
    let is_overdue = reason == Some(Reason::InstallCheckFailed)
        || (phase == CsvPhase::Installing && waited >= INSTALL_PATIENCE);
    let (phase, reason) = match writer.tally.changed_a_deployment {
        false if was_running => (CsvPhase::Failed, Reason::ComponentUnhealthy),
        false if is_overdue => (CsvPhase::Failed, Reason::InstallCheckFailed),
        _ => (CsvPhase::Installing, Reason::InstallWaiting),
    };
    if phase == CsvPhase::Installing {
        draft.wake_in(INSTALL_PATIENCE.saturating_sub(waited));
    }
    Ok(Verdict { lacks_config: missing.is_some(), ..Verdict::new(phase, reason.because(message)) })
}

/// A Deployment that is scaled to zero, unless `csv` has it so beside others that do run.
pub fn without_pods(csv: &Csv, wants_pods: impl Fn(&ObjectId) -> bool) -> Option<ObjectId> {
    let (declared, home) = (&csv.spec.install.spec.deployments, csv.metadata.namespace.as_deref()?);
    let all =
        declared.iter().map(|it| (kind::DEPLOYMENT.id(home, &it.name), it.spec["replicas"] == 0));
    let has_any = all.clone().any(|(id, _)| wants_pods(&id));
    all.into_iter()
        .find(|(id, is_spare)| !(wants_pods(id) || (*is_spare && has_any)))
        .map(|(id, _)| id)
}

/// What is still awaited of a workload or an APIService.
pub fn awaited(view: &View, id: &ObjectId) -> Option<String> {
    match view.live(id).map(|live| &live.detail) {
        _ if !(id.is_service_workload() || id.is(kind::JOB) || id.is(kind::API_SERVICE)) => None,
        Some(Detail::Workload(state)) => state.pending.clone(),
        Some(Detail::ApiService { available: true }) => None,
        _ => Some("it is not available".into()),
    }
}

pub fn deployments<'a>(objects: &[&'a Object]) -> impl Iterator<Item = &'a Object> {
    objects.iter().copied().filter(|object| object.part == Part::Deployment)
}

/// What the pods of `objects` would lack.
pub fn unmet(objects: &[&Object], available: &Available) -> Vec<needs::Unmet> {
    deployments(objects).flat_map(|deployment| needs::unmet(deployment, available)).collect()
}

/// The keys of the ConfigMaps and Secrets that the pods of `objects` read. Those among `objects`
/// count as there.
pub fn available(snapshot: &Snapshot, objects: &[&Object]) -> Flow<Available> {
    let sources = Vec::from_iter(deployments(objects).flat_map(needs::sources));
    let present = gather(sources.iter().map(|id| snapshot.watch_live(id)))?;
    let mut available = Available::new();
    for (id, present) in sources.iter().zip(present) {
        let coming = objects.iter().copied().chain(snapshot.supposed()).find(|it| it.id == *id);
        for source in coming.map(|object| &object.body).into_iter().chain(present) {
            available.entry(id.clone()).or_default().extend(needs::keys_of(source));
        }
    }
    Ok(available)
}
