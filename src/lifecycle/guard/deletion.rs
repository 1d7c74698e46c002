//! What becomes of an object that its operator no longer needs.

use serde_json::Value;

use super::author::{self, Author};
use super::permit::{Manner, Permit, Ruling, Veto};
use crate::api::{ObjectId, Reason, Reference, kind};
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{
    Flow, Install, Live, Revision, Snapshot, Write, edits, gather, letting_go, needs,
};
use crate::render::chart::data;
use crate::render::{Object, Part};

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
    let may_stay = is_kept || (id.holds_data() && !id.is(kind::CRD));
    let Some(found) = may_stay.then(|| snapshot.object(id)).transpose()?.flatten() else {
        return Ok(Ok(Permit::new(write)));
    };
    let lasting = install.filter(|_| data::is_lasting(found));
    let why = match () {
        () if id.is_storage() => "it may hold data",
        () if live.is_borrowed() => "it was there before the operator had it",
        () if is_kept => "its resource policy says",
        () if edits::has_others_values(found) => "it has values that someone else wrote",
        () if data::takes_data_along(id, found)
            && lasting.is_some_and(|it| !is_loss_accepted(snapshot, it, id)) =>
        {
            "nobody has accepted its loss"
        }
        () if lasting.map(|it| may_unlock_data(snapshot, it, id)).transpose()? == Some(true) => {
            "it may unlock data that stays"
        }
        () if lasting.map(|it| is_needed(snapshot, it, id)).transpose()? == Some(true) => {
            "the operator's pods still read it"
        }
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

/// Only a way forward has hazards to accept.
fn is_loss_accepted(snapshot: &Snapshot, install: &Install, id: &ObjectId) -> bool {
    let is_forward = |revision: &&Revision| {
        install.target.as_ref().map_or(revision.is_upgrade, |it| !it.rollback)
    };
    install.active().filter(is_forward).is_some_and(|revision| {
        let hazard = Hazards { version: revision.version() }.dropped_data(id);
        let deferred = install.verification.as_ref().map(|it| &it.accepted);
        let by_plan = install.target.as_ref().map(|it| &it.accepted).or(deferred);
        by_plan.into_iter().flatten().any(|it| it.repeats(&hazard.id))
            || author::is_accepted(snapshot, install, &hazard.id.unspent(&install.spent))
    })
}

/// A chart leaves out its own ConfigMap or Secret if its values name one, though that is the very same.
fn is_needed(snapshot: &Snapshot, install: &Install, id: &ObjectId) -> Flow<bool> {
    let chart = install.active().filter(|it| it.is_chart() && id.holds_values());
    let claims = chart.into_iter().flat_map(|it| &it.claims).map(|it| &it.object);
    let found = gather(claims.filter(|it| it.is_service_workload()).map(|workload| {
        let live = snapshot.object(workload)?;
        Ok(live.map(|it| Object::new(workload.clone(), Part::Deployment, Value::clone(it))))
    }))?;
    Ok(found.iter().flatten().any(|workload| needs::required(workload).contains(id)))
}

/// A chart may have made up a password, which no later rendering would give again.
fn may_unlock_data(snapshot: &Snapshot, install: &Install, id: &ObjectId) -> Flow<bool> {
    let uninstalled = install.abandoned.iter().filter(|_| install.active().is_none());
    let ran = install.current.iter().chain(uninstalled).filter(|it| it.is_chart());
    let mut claims = install.in_force().chain(ran.clone()).flat_map(|it| &it.claims);
    let is_of = |it: &Revision| it.is_chart() && it.claims.iter().any(|it| it.object == *id);
    let has_data = ran.clone().any(is_of) && claims.any(|it| data::may_be_locked(&it.object));
    // Even a version that has failed may have set up a volume with it.
    Ok(id.is(kind::SECRET)
        && (has_data || (install.present().any(is_of) && snapshot.has_volume_beside(id)?)))
}
