//! Writes the objects of an install's active revision: adds, rolls out and, once that is healthy,
//! prunes.

use std::sync::Arc;
use std::time::Duration;

use super::subject::Subject;
use super::{crds, handover, restore};
use crate::api::{Config, CsvPhase, CsvSpec, ErrorKind, ObjectId, Problem, Reason, labels};
use crate::concealed::Concealed;
use crate::content::property::Gvk;
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::csv::{
    admission, conversion, copies, leftovers, requirements, retire, rollout,
};
use crate::lifecycle::verify::{self, Installed};
use crate::lifecycle::{
    Arrival, Catch, Flow, Packed, Policy, Record, Revision, Transition, VerificationStep, chart,
    gather, scope, status,
};
use crate::render::rbac::Grant;
use crate::render::{self, Object, Part, Rendered, Site, crd};
use crate::wording::some_of;

const RECHECK: Duration = Duration::from_secs(5);

/// What only an approved plan may bring.
struct Granted {
    definitions: Vec<Arc<Object>>,
    others: Vec<Arc<Object>>,
    grants: Vec<Grant>,
    /// The CSV as it is stored.
    spec: CsvSpec,
    /// All of a chart's objects but its CRDs, and what is amiss with them.
    of_chart: Vec<Arc<Object>>,
    warnings: Vec<String>,
    tests: Vec<Arc<Object>>,
    concealed: Concealed,
}

/// Waits if the CSV may not run.
pub fn run(subject: &Subject, writer: &mut Writer, packed: &Packed) -> Flow<Verdict> {
    let (record, csv, scope) = (&subject.record, writer.csv, writer.scope);
    // A chart's CSV only describes it.
    let chart = record.active().and_then(|revision| revision.chart.as_ref());
    writer.conclude("admission", |_| match chart {
        Some(_) => scope::check_account(subject, scope),
        None => admission::admit(subject, csv, scope),
    })?;
    let config = record.effective_config();
    let granted = granted(writer, packed, &config)?;
    writer.warn(granted.warnings.clone());
    if let Some(problem) =
        restore::await_data(subject, granted.others.iter().chain(&granted.of_chart))?
    {
        return Ok(Verdict::new(CsvPhase::Pending, problem));
    }
    let is_edited =
        (&granted.spec.install, &granted.spec.webhooks) != (&csv.spec.install, &csv.spec.webhooks);
    if is_edited && chart.is_none() {
        writer.warn([format!(
            "{} has been edited. The edit holds until the next upgrade.",
            csv.id()
        )]);
    }
    let definitions = match chart {
        Some(_) => granted.definitions.clone(),
        None => with_conversion(writer, &granted.definitions)?,
    };
    writer.conclude("inventory", |writer| {
        let workloads = match chart {
            Some(_) => granted.of_chart.as_slice().into(),
            None => rollout::workloads(writer, &config).or_wait()?.unwrap_or_default(),
        };
        let all = definitions.iter().chain(&granted.others).chain(&*workloads);
        writer.enter(all.map(|object| object.id.clone()).collect(), true)
    })?;
    if let Some(chart) = chart.filter(|_| record.is_adopting()) {
        chart::adoption::retire_release(writer, &chart.release)?;
    }
    let staging = writer.conclude("granted", |writer| {
        let mut first = match crds::for_now(writer, record, &definitions)? {
            Ok(forms) => forms,
            Err(progress) => return Ok(Some(progress)),
        };
        first.extend(granted.others.iter().cloned());
        writer.write(&first).map(|()| None)
    })?;
    if let Some(progress) = staging {
        return Ok(Verdict::new(CsvPhase::Installing, progress));
    }
    if record.target.is_none() && record.unproven().is_none() {
        finish_at_rest(subject, writer, &definitions)?;
    }
    let requirements = writer.conclude("requirements", |writer| {
        let unserved = crds::await_established(writer.draft, &definitions)?;
        let met = match chart {
            Some(_) => Ok(Vec::new()),
            None => requirements::check(subject, csv, scope, &granted.grants)?,
        };
        Ok(met.and_then(|met| unserved.map_or(Ok(met), Err)))
    })?;
    let requirements = match requirements {
        Ok(met) => met,
        Err(verdict) => return Ok(verdict),
    };
    let verdict = Verdict {
        requirements,
        ..writer.conclude("rollout", |writer| match chart {
            Some(_) => chart::rollout::run(subject, writer, &granted.of_chart),
            None => rollout::roll_out(writer, &config),
        })?
    };
    if let Some(problem) =
        verdict.is_healthy().then(|| blockage(writer, &definitions)).transpose()?.flatten()
    {
        return Ok(Verdict { phase: CsvPhase::Pending, cause: problem, ..verdict });
    }
    let Granted { tests, concealed, .. } = &*granted;
    let is_healthy = verdict.is_healthy();
    let installed = Installed { is_healthy, definitions: &definitions, tests, concealed };
    writer.conclude("verdict", |writer| verify::judge(subject, writer, &installed))?;
    let mut arrival = None;
    if is_healthy && record.target.is_some() && handover::awaited(subject).is_none() {
        match prepare_arrival(subject, writer, &installed)? {
            Ok(prepared) => arrival = Some(prepared),
            Err(progress) => {
                return Ok(Verdict { phase: CsvPhase::Installing, cause: progress, ..verdict });
            }
        }
        if writer.outgoing.take().is_some() && chart.is_none() {
            // Once more, now as the only owner.
            writer.write(&granted.others)?;
            rollout::write_workloads(writer, &config)?;
        }
    }
    copies::write(writer, &verdict)?;
    prune(subject, writer, arrival.as_ref())?;
    if let Some(arrival) = arrival {
        // After an adoption, the spec's own values are still to come, and it may accept their hazards.
        if record.current.is_none()
            && !record.is_adopting()
            && let Some((policy, first)) = subject.policy.as_ref().zip(record.active())
        {
            subject.transit(Transition::lapse(&policy.upgrade.accept_hazards, first.version()))?;
        }
        // Before the record, so that whoever sees the plan complete sees the CSV succeeded.
        subject.write(status::of_csv(subject, csv, &verdict))?;
        handover::alone(subject, || subject.transit(Transition::Arrive(arrival)))?;
    }
    Ok(verdict)
}

fn finish_at_rest(subject: &Subject, writer: &mut Writer, definitions: &[Arc<Object>]) -> Flow<()> {
    let warnings = match crds::finish(writer, &subject.record, definitions).or_fail()? {
        Ok(Ok(left)) if subject.record.finishing().is_some() => {
            return subject.transit(Transition::Conclude(left));
        }
        Ok(Ok(left)) => {
            left.iter().map(|it| format!("CRD {} is not finished. {}", it.name, it.why)).collect()
        }
        Ok(Err(progress)) => vec![progress.message],
        Err(error) if error.is_refusal() => return Err(error.into()),
        // The rest is repaired all the same.
        Err(error) => {
            subject.wake_in(RECHECK);
            vec![format!("{error}; trying again.")]
        }
    };
    writer.warn(warnings);
    Ok(())
}

/// Gives the CRDs of a healthy target their final form, unless that has to wait for a verdict.
fn prepare_arrival(
    subject: &Subject,
    writer: &mut Writer,
    Installed { definitions, tests, .. }: &Installed,
) -> Flow<crds::Progress<Arrival>> {
    let record = &subject.record;
    let arrival = Arrival {
        crds_left: Vec::new(),
        verification: verify::on_arrival(subject, !tests.is_empty())?.map(Box::new),
        attempt: Policy::attempt(subject.policy.as_deref(), record),
    };
    if !stays_unproven(record, Some(&arrival)) {
        let left = crds::finish(writer, record, definitions)?;
        return Ok(left.map(|crds_left| Arrival { crds_left, ..arrival }));
    }
    writer.conclude("until the verdict", |writer| {
        writer.write(&crds::until_verdict(writer, &record.key, definitions)?)
    })?;
    Ok(Ok(arrival))
}

/// Whether the active revision waits for a verdict, or will after `arrival`.
fn stays_unproven(record: &Record, arrival: Option<&Arrival>) -> bool {
    let is_current =
        record.active().map(Revision::csv) == record.current.as_ref().map(Revision::csv);
    match arrival.and_then(|arrival| arrival.verification.as_ref()) {
        Some(new) => new.step == VerificationStep::Watching,
        None => record.unproven().is_some() && (is_current || arrival.is_none()),
    }
}

/// A chart that the operator was taken over from may have left webhooks that refuse every write.
fn blockage(writer: &Writer, definitions: &[Arc<Object>]) -> Flow<Option<Problem>> {
    let draft = writer.draft;
    if !definitions
        .iter()
        .filter_map(|it| draft.live(&it.id))
        .any(|it| it.label(labels::TAKEN_OVER).is_some())
    {
        return Ok(None);
    }
    let webhooks = leftovers::webhooks(draft, writer.csv)?;
    let down = some_of(webhooks.iter().filter(|it| it.is_down).map(|it| &it.id), 5);
    webhooks
        .first()
        .inspect(|_| draft.wake_in(if down.is_empty() { RECHECK * 12 } else { RECHECK }));
    Ok((!down.is_empty()).then(|| {
        Reason::ForeignWebhook.because(format!(
            "Nothing answers the webhooks in {down}, so the operator's objects cannot be written. \
             Another tool has made those. Delete them."
        ))
    }))
}

fn granted(
    Writer { draft, scope, .. }: &Writer,
    packed: &Packed,
    config: &Config,
) -> Flow<Arc<Granted>> {
    draft.reserve(packed)?;
    let inputs = (packed.clone(), (*scope).clone(), config.clone(), draft.add_ons());
    let subject = (&packed.digest, &scope.namespace);
    draft.memo.get(subject, inputs, |(packed, scope, config, add_ons)| {
        let (content, invalid) = (packed.unpack()?, |fault| ErrorKind::Invalid.because(fault));
        let site = Site { scope, config, mirrors: &draft.options.mirrors };
        let rendered = render::granted(&content, site, &|api: &Gvk| add_ons.contains(api));
        let Rendered { objects, warnings, .. } = rendered.map_err(invalid)?;
        let of_config = render::config::unknown_accounts(config, &objects);
        let objects = objects.into_iter().map(Arc::new);
        let (definitions, rest) = objects.partition(|object| object.part == Part::Crd);
        let source = content.chart.as_ref();
        let tests = source.iter().flat_map(|it| render::chart::tests(&content.bundle, it, site));
        let tests = tests.map(Arc::new).collect();
        let concealed = source.map(|source| source.concealed.clone()).unwrap_or_default();
        let (others, of_chart, warnings) = match content.chart {
            Some(_) => (Vec::new(), rest, warnings),
            None => (rest, Vec::new(), of_config),
        };
        let stored = content.csv(&scope.namespace).map_err(invalid)?;
        Ok(Arc::new(Granted {
            definitions,
            others,
            grants: content.grants(&stored),
            spec: stored.spec,
            of_chart,
            warnings,
            tests,
            concealed,
        }))
    })
}

fn with_conversion(writer: &Writer, definitions: &[Arc<Object>]) -> Flow<Vec<Arc<Object>>> {
    let (certs, mut definitions) = (rollout::certificates(writer)?, definitions.to_vec());
    for definition in &mut definitions {
        if conversion::converted(writer.csv).any(|name| *name == definition.id.name) {
            crd::add_conversion(Arc::make_mut(definition), writer.csv, &certs);
        }
    }
    Ok(definitions)
}

/// Removes what the active revision does not want. Until its `arrival`, the outgoing one keeps
/// all but its webhooks, which the new pods no longer answer.
fn prune(subject: &Subject, writer: &Writer, arrival: Option<&Arrival>) -> Flow<()> {
    let (arrived, is_unproven) = (arrival.is_some(), stays_unproven(&subject.record, arrival));
    let (record, namespace, name) = (&subject.record, writer.author.namespace, writer.author.csv);
    let (wanted, is_chart) = (&writer.tally.wanted, writer.author.is_chart());
    let is_wanted = |id: &ObjectId| {
        // A chart that is rendered anew has one CSV for both of its revisions.
        let is_still_in_use = || !arrived && record.claims(id) && !id.is_webhook();
        // Helm removes no earlier hook, and charts make passwords in hooks that they render only once.
        let is_hook = || !id.is_run() && subject.live(id).is_some_and(|live| live.is_hook());
        wanted.contains(id)
            || (is_chart
                && (is_still_in_use()
                    // A rollback could make these anew, but not what they stood for.
                    || (is_unproven && id.holds_data())
                    || is_hook()
                    || wanted.iter().any(|it| it.is_same_object(id))))
    };
    retire::prune(subject, namespace, name, &is_wanted)?;
    for revision in record.present().filter(|revision| revision.csv() != name) {
        gather(revision.claims.iter().map(|claim| subject.watch_kind_if_served(&claim.object)))?;
        if arrived || record.current.as_ref() != Some(revision) {
            retire::retire(subject, namespace, revision.csv(), &is_wanted)?;
        } else {
            retire::prune(subject, namespace, revision.csv(), &|id| {
                is_wanted(id) || !id.is_webhook()
            })?;
        }
    }
    if arrived || record.target.is_none() {
        retire::sweep(subject, record, name, &is_wanted)?;
    }
    if arrived || record.abandoned.is_empty() {
        Ok(())
    } else {
        subject.transit(Transition::CleanedUp)
    }
}
