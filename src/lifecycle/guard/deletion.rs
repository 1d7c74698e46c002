//! What becomes of an object that its operator no longer needs.

use super::author::Author;
use super::permit::{Manner, Permit, Ruling, Veto};
use crate::api::{ObjectId, Reason, Reference, kind};
use crate::content::bundle::kinds;
use crate::lifecycle::{Flow, Install, Live, Snapshot, Write, edits, letting_go};

pub(super) fn rule(
    snapshot: &Snapshot,
    author: &Author,
    live: &Live,
    write: Write,
) -> Flow<Ruling> {
    let id = &*live.id;
    if !(live.is_managed() && author.has_made(snapshot, live)) {
        return Ok(Err(Veto::Foreign));
    }
    if snapshot.is_claimed_by_another(id, author.namespace, author.csv) {
        return Ok(Err(Veto::Claimed));
    }
    let install = snapshot.install_of(author.namespace, author.csv);
    if install.is_some_and(|install| letting_go::is_asked_for(snapshot, &install.key))
        && let Some(found) = snapshot.object(id)?
    {
        let manner = Manner::LettingGo(letting_go::patch_for_helm(live, found));
        return Ok(Ok(Permit { manner, ..Permit::new(write) }));
    }
    if live.is_borrowed() && !id.holds_values() {
        return Ok(Ok(Permit { manner: Manner::HandingBack, ..Permit::new(write) }));
    }
    let is_bundle = install.is_some_and(|it| !it.present().any(|revision| revision.is_chart()));
    let is_kept = live.is_kept && !is_bundle;
    let may_stay = is_kept || id.is_storage() || id.holds_values() || id.is_custom();
    let Some(found) = may_stay.then(|| snapshot.object(id)).transpose()?.flatten() else {
        return Ok(Ok(Permit::new(write)));
    };
    let why = match () {
        () if id.is_storage() => "it may hold data",
        () if live.is_borrowed() => "it was there before the operator had it",
        () if is_kept => "its resource policy says",
        () if stands_for_data(id) && install.is_some_and(|it| it.active().is_none()) => {
            "only a purge deletes custom resources"
        }
        () if install.is_some_and(|it| may_unlock_data(it, live)) => {
            "it may unlock data that stays"
        }
        () if edits::has_others_values(found) => "it has values that someone else wrote",
        () => return Ok(Ok(Permit::new(write).unless_changed(Some(found)))),
    };
    let subscription = install.and_then(|install| snapshot.subscription(&install.key));
    let about = subscription.map_or(Reference::from(id), |it| Reference::to(&it.object));
    let news = format!("{id} is no longer needed. It stays, as {why}.");
    let write = write.announcing(about, [Reason::LetGo.because(news)]);
    Ok(Ok(Permit {
        manner: Manner::LettingGo(letting_go::patch(live, found)),
        ..Permit::new(write)
    }))
}

/// A chart may have made up a password, which no later rendering would give again.
fn may_unlock_data(install: &Install, live: &Live) -> bool {
    let uninstalled = install.abandoned.iter().filter(|_| install.active().is_none());
    let ran = install.current.iter().chain(uninstalled).filter(|it| it.is_chart());
    let mut claims = install.in_force().chain(ran.clone()).flat_map(|it| &it.claims);
    let has_data = |id: &ObjectId| {
        id.is(kind::VOLUME_CLAIM) || id.is(kind::STATEFUL_SET) || stands_for_data(id)
    };
    (live.id.is(kind::SECRET) && !live.is_hook())
        && ran.flat_map(|it| &it.claims).any(|it| it.object == *live.id)
        && claims.any(|it| has_data(&it.object))
}

/// A custom resource may be a database or a bucket, unless its kind is known only to serve pods.
fn stands_for_data(id: &ObjectId) -> bool {
    let (group, _) = id.group_and_version();
    id.is_custom() && group != "cert-manager.io" && kinds::lookup(group, &id.kind).is_none()
}
