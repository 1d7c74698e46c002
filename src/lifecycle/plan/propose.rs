//! Makes a destination into a proposal.

use std::sync::Arc;

use semver::Version;

use super::choice::Pick;
use super::neighbours;
use super::next::Destination;
use super::proposal::{Move, Proposal};
use crate::api::{Parsed, Reason, Subscription, UpgradePath};
use crate::lifecycle::chart::{keeping, rendering};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::install::{configure, content};
use crate::lifecycle::{Flow, Key, Origin, Payload, Policy, Revision, Topic, gather};
use crate::render::Scope;

/// Waits if a bundle cannot be had or used.
pub fn of(
    subject: &Subject,
    policy: &Arc<Policy>,
    scope: Scope,
    to: Destination,
) -> Flow<Proposal> {
    let prepare = |package: &str, payload: &Payload, version: &Version, origin| {
        let moving = prepare(subject, policy, &scope, package, (payload, version), origin)?;
        with_kept_values(subject, &scope, moving)
    };
    let (moves, notes) = match to {
        // From the store, with no registry.
        Destination::Kept(all) => {
            let moves = all.into_iter().map(|(package, kept)| {
                let stored = Payload::Bundle(content::of(subject, kept)?.clone());
                let moving = prepare(package, &stored, kept.version(), kept.origin.clone())?;
                Ok(Move { rollback: true, ..moving })
            });
            (moves.collect::<Flow<_>>()?, Vec::new())
        }
        Destination::Reconfigured(revision) => {
            let chart =
                Payload::Chart(rendering::chart_in(subject, content::of(subject, revision)?)?);
            let (package, origin) = (&subject.key.package, revision.origin.clone());
            (vec![prepare(package, &chart, revision.version(), origin)?], Vec::new())
        }
        Destination::Chosen(choice) => {
            let pull = |it: &Pick| subject.pull(&it.catalog, &it.entry.package, &it.entry.name);
            let pulled = choice.picks.iter().zip(gather(choice.picks.iter().map(pull))?);
            let moves =
                pulled.map(|(Pick { entry, catalog, channel, after, is_leap }, fetched)| {
                    let origin = Origin {
                        catalog: catalog.source.name.clone(),
                        catalog_namespace: catalog.source.namespace.clone(),
                        channel: channel.clone(),
                        image: entry.image.to_string(),
                        digest: fetched.digest.clone(),
                    };
                    let moving =
                        prepare(&entry.package, &fetched.payload, &entry.version, Some(origin))?;
                    // With a direct path, the admin has said that versions may be left out.
                    let passes_over = *is_leap
                        && moving.from().is_some()
                        && moving.policy.upgrade.path != Some(UpgradePath::Direct);
                    Ok(Move { after: after.clone(), passes_over, ..moving })
                });
            (moves.collect::<Flow<_>>()?, choice.notes.clone())
        }
    };
    Ok(Proposal::new(&subject.record, scope, moves, notes))
}

fn prepare(
    subject: &Subject,
    inherited: &Arc<Policy>,
    scope: &Scope,
    package: &str,
    (payload, version): (&Payload, &Version),
    origin: Option<Origin>,
) -> Flow<Move> {
    let key = Key::new(&scope.namespace, package);
    let subscription = subject.view.subscription(&key).cloned();
    if key != *subject.key {
        subject.until([Topic::install(&key)]);
        subject.until(subscription.as_ref().map(|it| Topic::object(&it.id())));
    }
    let own =
        subscription.as_ref().map(|it| policy_of(subject, it, origin.as_ref())).transpose()?;
    let record = &subject.view.record(&key)?.record;
    let record =
        own.as_ref().map_or(Ok(record.clone()), |it| configure::next(subject, record, it))?;
    let packed = &match payload {
        Payload::Bundle(packed) => packed.clone(),
        Payload::Chart(chart) => {
            rendering::of(subject, (&record, own.as_deref()), scope, (chart, version))?
                .map_err(|apis| rendering::waiting_for(&apis))?
        }
    };
    let rendering = content::render(subject, packed, scope, record.effective_config())?;
    let rendering = rendering.map_err(|fault| Reason::BundleInvalid.because(fault))?;
    let revision = Revision { origin, ..rendering.revision(packed, subject.now()) };
    let is_older = record.current.as_ref().is_some_and(|it| revision.version() < it.version());
    let rollback = is_older
        && key == *subject.key
        && inherited.demanded(&record).is_some_and(|range| range.matches(revision.version()));
    Ok(Move {
        record,
        subscription,
        policy: own.unwrap_or_else(|| inherited.clone()),
        revision,
        packed: packed.clone(),
        csv: rendering.csv.clone(),
        rendered: rendering.rendered.clone(),
        after: Vec::new(),
        rollback,
        passes_over: false,
    })
}

fn with_kept_values(subject: &Subject, scope: &Scope, mut moving: Move) -> Flow<Move> {
    let (record, content) = (&moving.record, &moving.revision.content);
    let mut known = record.active().into_iter().chain(&record.current).chain(&record.kept);
    let known = known.find(|it| it.content == *content).map(|it| it.kept_values.clone());
    let is_past = record.kept.iter().any(|it| it.content == *content);
    moving.revision.kept_values =
        keeping::annotated(subject, scope, (&moving.rendered, is_past), known.unwrap_or_default())?;
    moving.rendered = content::with_values(subject, &moving.rendered, &moving.revision);
    Ok(moving)
}

/// Waits if the resolver could not go by a dependency's Subscription, whose terms would else be passed by.
fn policy_of(
    subject: &Subject,
    subscription: &Arc<Parsed<Subscription>>,
    origin: Option<&Origin>,
) -> Flow<Arc<Policy>> {
    let (id, spec) = (subscription.id(), &subscription.spec);
    let is_its =
        |it: &Origin| it.catalog == spec.source && it.catalog_namespace == spec.source_namespace;
    let why = match subject.draft.policy(subscription) {
        Ok(policy) if spec.package == subject.key.package => return Ok(policy),
        Err(fault) => format!("is invalid: {}", fault.message),
        _ if spec.suspend => "is suspended".into(),
        _ if subscription.is_deleting() => "is being deleted".into(),
        _ if !origin.is_none_or(is_its) => "names a catalog that cannot be read".into(),
        Ok(policy) => return Ok(policy),
    };
    subject.until(neighbours::topics(subject));
    let message = format!("It needs {}, and waits as {id} {why}.", spec.package);
    Err(Reason::WaitingForDependency.because(message).into())
}
