//! Writes the objects of an install's active revision: adds, rolls out and, once that is healthy,
//! prunes.

use std::sync::Arc;

use super::crds;
use super::subject::Subject;
use crate::api::{Config, CsvSpec, ErrorKind, ObjectId};
use crate::content::property::Gvk;
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::csv::{admission, conversion, copies, requirements, retire, rollout};
use crate::lifecycle::{Flow, Packed, Transition, gather, status};
use crate::render::rbac::Grant;
use crate::render::{self, Object, Part, Site, crd};

/// What only an approved plan may bring.
struct Granted {
    definitions: Vec<Arc<Object>>,
    others: Vec<Arc<Object>>,
    grants: Vec<Grant>,
    /// The CSV as it is stored.
    spec: CsvSpec,
}

/// Waits if the CSV may not run.
pub fn run(subject: &Subject, writer: &mut Writer, packed: &Packed) -> Flow<Verdict> {
    let (record, csv, scope) = (&subject.record, writer.csv, writer.scope);
    writer.conclude("admission", |_| admission::admit(subject, csv, scope))?;
    let config = record.effective_config();
    let granted = granted(writer, packed, &config)?;
    if (&granted.spec.install, &granted.spec.webhooks) != (&csv.spec.install, &csv.spec.webhooks) {
        writer.warn([format!(
            "{} has been edited. The edit holds until the next upgrade.",
            csv.id()
        )]);
    }
    let definitions = with_conversion(writer, &granted.definitions)?;
    writer.conclude("granted", |writer| {
        let mut first = crds::for_now(writer, record, &definitions)?;
        first.extend(granted.others.iter().cloned());
        writer.write(&first)
    })?;
    let requirements = writer.conclude("requirements", |writer| {
        let unserved = crds::await_established(writer.draft, &definitions)?;
        let met = requirements::check(subject, csv, scope, &granted.grants)?;
        Ok(met.and_then(|met| unserved.map_or(Ok(met), Err)))
    })?;
    let requirements = match requirements {
        Ok(met) => met,
        Err(verdict) => return Ok(verdict),
    };
    let verdict = Verdict {
        requirements,
        ..writer.conclude("rollout", |it| rollout::roll_out(it, &config))?
    };
    let mut crds_left = None;
    if verdict.is_healthy() && record.target.is_some() {
        crds_left =
            Some(writer.conclude("final CRDs", |it| crds::finish(it, record, &definitions))?);
        if writer.outgoing.take().is_some() {
            // Once more, now as the only owner.
            writer.write(&granted.others)?;
            rollout::write_workloads(writer, &config)?;
        }
    }
    copies::write(writer, &verdict)?;
    prune(subject, writer, crds_left.is_some())?;
    if let Some(crds_left) = crds_left {
        // Before the record, so that whoever sees the plan complete sees the CSV succeeded.
        subject.write(status::of_csv(subject, csv, &verdict))?;
        subject.transit(Transition::Arrive(crds_left))?;
    }
    Ok(verdict)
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
        let objects = rendered.map_err(invalid)?.objects.into_iter().map(Arc::new);
        let (definitions, others) = objects.partition(|object| object.part == Part::Crd);
        let stored = content.csv(&scope.namespace).map_err(invalid)?;
        Ok(Arc::new(Granted {
            definitions,
            others,
            grants: content.grants(&stored),
            spec: stored.spec,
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

/// Removes what the active revision does not want. Until it has `arrived`, the outgoing one keeps
/// all but its webhooks, which the new pods no longer answer.
fn prune(subject: &Subject, writer: &Writer, arrived: bool) -> Flow<()> {
    let (record, namespace, name) = (&subject.record, writer.author.namespace, writer.author.csv);
    let is_wanted = |id: &ObjectId| writer.tally.wanted.contains(id);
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
    if arrived || record.abandoned.is_empty() {
        Ok(())
    } else {
        subject.transit(Transition::CleanedUp)
    }
}
