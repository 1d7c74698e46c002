//! Makes a destination into a proposal.

use std::sync::Arc;

use super::choice::Pick;
use super::next::Destination;
use super::proposal::{Move, Proposal};
use crate::api::Reason;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::install::{configure, content};
use crate::lifecycle::{
    Configuration, Flow, Key, Origin, Packed, Policy, Record, Revision, Topic, gather,
};
use crate::render::Scope;

/// Waits if a bundle cannot be had or used.
pub fn of(
    subject: &Subject,
    policy: &Arc<Policy>,
    scope: Scope,
    to: Destination,
) -> Flow<Proposal> {
    let prepare = |package: &str, packed: &Packed, origin| {
        prepare(subject, policy, &scope, package, packed, origin)
    };
    let (moves, notes) = match to {
        // From the store, with no registry.
        Destination::Kept(kept) => {
            let packed = content::of(subject, kept)?;
            (vec![prepare(&subject.key.package, packed, kept.origin.clone())?], Vec::new())
        }
        Destination::Chosen(choice) => {
            let pull = |it: &Pick| subject.pull(&it.catalog, &it.entry.package, &it.entry.name);
            let pulled = choice.picks.iter().zip(gather(choice.picks.iter().map(pull))?);
            let moves = pulled.map(|(Pick { entry, catalog, channel, after }, fetched)| {
                let origin = Origin {
                    catalog: catalog.source.name.clone(),
                    catalog_namespace: catalog.source.namespace.clone(),
                    channel: channel.clone(),
                    image: entry.image.to_string(),
                    digest: fetched.digest.clone(),
                };
                Ok(Move {
                    after: after.clone(),
                    ..prepare(&entry.package, &fetched.packed, Some(origin))?
                })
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
    packed: &Packed,
    origin: Option<Origin>,
) -> Flow<Move> {
    let key = Key::new(&scope.namespace, package);
    let subscription = subject.view.subscription(&key).cloned();
    if key != *subject.key {
        subject.until([Topic::install(&key)]);
        subject.until(subscription.as_ref().map(|it| Topic::object(&it.id())));
    }
    let own =
        subscription.as_ref().and_then(|subscription| subject.draft.policy(subscription).ok());
    let mut record = Record::clone(&subject.view.record(&key)?.record);
    if let Some(policy) = &own {
        Configuration { config: record.config, preset: record.preset } =
            configure::wanted(subject, &record, policy)?;
    }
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
    })
}
