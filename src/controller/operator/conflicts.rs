//! Clashes between what a proposal claims and what other installs hold.

use super::Pass;
use super::choose::{UNSATISFIABLE, neighbours};
use super::propose::Proposal;
use crate::api::Result;
use crate::compare::crd::Risk;
use crate::controller::Problem;
use crate::json::Json;
use crate::lifecycle::claims;
use crate::render::{Part, Scope, crd};
use crate::resolve::ownership::{self, Conflict, ConflictKind};
use crate::wording::some_of;

/// Every clash between the proposal's claims and those of other installs.
pub fn all(pass: &Pass, proposal: &Proposal, scope: &Scope) -> Vec<Conflict> {
    let mut edges = Vec::new();
    for one in &proposal.moves {
        edges.extend(claims::edges(one.key(), &one.revision.claims, true, true));
    }
    for other in neighbours(pass, scope)
        .iter()
        .filter(|other| proposal.moves.iter().all(|one| *one.key() != other.key))
    {
        let held = other
            .install
            .iter()
            .flat_map(|install| install.in_force())
            .flat_map(|revision| &revision.claims);
        edges.extend(claims::edges(&other.key, held, other.overlaps, false));
    }
    ownership::conflicts(&edges)
}

/// Lets two packages share a CRD if one's copy includes the other's, and refuses any other clash.
/// Returns the clashes that were settled so.
pub async fn settle(
    pass: &Pass<'_>,
    proposal: &mut Proposal,
    scope: &Scope,
) -> Result<Result<Vec<Conflict>, Problem>> {
    let (mut settled, mut refused) = (Vec::new(), Vec::new());
    for conflict in all(pass, proposal, scope) {
        let one = proposal.moves.iter_mut().find(|one| one.key().to_string() == conflict.candidate);
        let shared =
            one.filter(|_| conflict.kind == ConflictKind::DifferentContent).and_then(|one| {
                let ours = one.rendered.objects.iter().find(|object| {
                    object.part == Part::Crd && object.id.to_string() == conflict.object
                })?;
                Some((ours, one.revision.claims.iter_mut().find(|claim| claim.object == ours.id)?))
            });
        if let Some((ours, claim)) = shared
            && let Some(theirs) = pass.context.api.get(&ours.id).await?
        {
            let includes = |larger, smaller: &serde_json::Value| {
                let has_all = smaller
                    .items("/spec/versions")
                    .iter()
                    .all(|version| crd::has_version(larger, version.text("/name")));
                has_all
                    && Risk::between(smaller, larger).is_none()
                    && smaller.at("/spec/scope") == larger.at("/spec/scope")
            };
            claim.yields = includes(&theirs, &ours.body);
            if claim.yields || includes(&ours.body, &theirs) {
                settled.push(conflict);
                continue;
            }
        }
        refused.push(conflict);
    }
    if refused.is_empty() {
        return Ok(Ok(settled));
    }
    let message = format!(
        "{}. Uninstall one of the two, or keep them in OperatorGroups and clusters that do not share it.",
        some_of(refused, 3)
    );
    Ok(Err(Problem::new(UNSATISFIABLE, message)))
}
