//! Clashes between what a proposal claims and what other installs hold.

use std::collections::BTreeMap;

use serde_json::Value;

use super::neighbours;
use super::proposal::Proposal;
use crate::api::Reason;
use crate::compare::crd::Risk;
use crate::json::Json;
use crate::lifecycle::{Flow, Key, Snapshot, View, claims, interests};
use crate::render::{Part, crd};
use crate::resolve::ownership::{self, Conflict, ConflictKind};
use crate::wording::some_of;

/// Every clash between the claims of `own`'s proposal and those of other installs.
pub fn all(view: &View, own: &Key, proposal: &Proposal) -> Vec<Conflict> {
    let ours =
        proposal.moves.iter().flat_map(|it| claims::edges(it.key(), &it.revision, true, true));
    let mut edges = Vec::from_iter(ours);
    let claims = proposal.moves.iter().flat_map(|moving| &moving.revision.claims);
    let rivals = claims.flat_map(interests::of_claim).flat_map(|topic| view.ever_claimants(topic));
    let mut rivals = BTreeMap::from_iter(rivals.map(|it| (&it.key, it))).into_values();
    let others = neighbours::among(view, own, &mut rivals, &mut std::iter::empty());
    for other in
        others.iter().filter(|it| it.scope.is_some() && proposal.move_of(&it.key).is_none())
    {
        let (held, overlaps) =
            (other.install.iter().flat_map(|it| it.in_force()), other.overlaps(&proposal.scope));
        edges.extend(held.flat_map(|it| claims::edges(&other.key, it, overlaps, false)));
    }
    ownership::conflicts(&edges)
}

/// Lets two packages share a CRD if one's copy includes the other's, and waits on any other clash.
/// Returns the clashes that were settled so.
pub fn settle(snapshot: &Snapshot, own: &Key, proposal: &mut Proposal) -> Flow<Vec<Conflict>> {
    let (mut settled, mut refused) = (Vec::new(), Vec::new());
    for conflict in all(snapshot, own, proposal) {
        let moving =
            proposal.moves.iter_mut().find(|it| it.key().to_string() == conflict.candidate);
        let shared =
            moving.filter(|_| conflict.kind == ConflictKind::DifferentContent).and_then(|it| {
                let mut crds = it.rendered.objects.iter().filter(|object| object.part == Part::Crd);
                let ours = crds.find(|crd| crd.id.to_string() == conflict.object)?;
                let is_chart = it.revision.is_chart();
                let claim = it.revision.claims.iter_mut().find(|claim| claim.object == ours.id)?;
                Some((ours, claim, is_chart))
            });
        if let Some((ours, claim, is_chart)) = shared
            && let Some(theirs) = snapshot.object(&ours.id)?
        {
            claim.yields = includes(theirs, &ours.body);
            // Charts' copies differ in every way, and what is written covers each holder's.
            let can_cover = is_chart && ours.body.at("/spec/scope") == theirs.at("/spec/scope");
            if claim.yields || can_cover || includes(&ours.body, theirs) {
                settled.push(conflict);
                continue;
            }
        }
        let is_hidden = proposal.scope.service_account.is_some()
            && conflict.other.split('/').next() != Some(&own.namespace);
        let other =
            if is_hidden { "an operator in another namespace".into() } else { conflict.other };
        refused.push(Conflict { other, ..conflict });
    }
    if refused.is_empty() {
        return Ok(settled);
    }
    let remedy = "Uninstall one of the two, or keep them in OperatorGroups and clusters that do not share it.";
    let message = format!("{}. {remedy}", some_of(refused, 3));
    Err(Reason::ConstraintsNotSatisfiable.because(message).into())
}

fn includes(larger: &Value, smaller: &Value) -> bool {
    let mut versions = smaller.items("/spec/versions").iter();
    versions.all(|version| crd::has_version(larger, version.text("/name")))
        && Risk::between(smaller, larger).is_none()
        && smaller.at("/spec/scope") == larger.at("/spec/scope")
}
