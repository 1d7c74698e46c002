//! Checks, before anything else is looked at, that a scoped OperatorGroup's account may carry out a
//! plan. Only here can a [`Clearance`] be made, and no plan starts or claims anything without one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::foreign;
use super::proposal::{Move, Proposal};
use crate::api::{Problem, Reason, kind};
use crate::json::Json;
use crate::lifecycle::access::{add_rule, ready_grants};
use crate::lifecycle::authority::is_written_by_keelson;
use crate::lifecycle::csv::admission;
use crate::lifecycle::{Account, Draft, Flow, Snapshot, account, gather};
use crate::render::rbac::role_of;
use crate::render::{Object, Part, Scope};

/// Leaves room for the words around them in a condition's message.
const MAX_GRANTS_BYTES: usize = 3400;

/// The account may write all that the plan writes, and Keelson writes nothing of another's for it.
#[derive(Clone)]
pub struct Clearance(());

/// Waits if it may not.
pub fn clear(draft: &Draft, proposal: &Proposal) -> Flow<Clearance> {
    let scope = &proposal.scope;
    let Some(name) = &scope.service_account else { return Ok(Clearance(())) };
    draft.conclude(&proposal.name, || {
        for moving in &proposal.moves {
            check_fit(moving, scope)?;
            check(draft, moving, &scope.namespace, name)?;
        }
        Ok(Clearance(()))
    })
}

/// Whether the move suits the OperatorGroup. Install modes do not apply to a chart.
pub fn check_fit(moving: &Move, scope: &Scope) -> Result<(), Problem> {
    if moving.revision.is_chart() { Ok(()) } else { admission::check_spec(&moving.csv.spec, scope) }
}

fn check(snapshot: &Snapshot, moving: &Move, home: &str, name: &str) -> Flow<()> {
    let csv = Object::new(kind::CSV.id(home, moving.revision.csv()), Part::Shipped, json!({}));
    let objects = moving.rendered.objects.iter().chain([&csv]);
    let (by_keelson, by_account): (Vec<_>, Vec<_>) = objects
        .clone()
        .partition(|it| is_written_by_keelson(it.part, moving.revision.has_admins_crds()));
    // Accepting the hazard would turn Keelson's rights against someone else's object.
    if let Some((id, _)) = foreign::among(snapshot, moving, by_keelson)?.first() {
        let message = format!(
            "{id} is managed by someone else, and an install under ServiceAccount {name} cannot take it over."
        );
        return Err(Reason::Forbidden.because(message).into());
    }
    let account = Account { namespace: home.into(), name: name.into() };
    let findings = gather(by_account.iter().map(|object| {
        let bound = match role_of(object) {
            None => &[],
            Some(role) => match objects.clone().find(|other| other.id == role) {
                Some(planned) => planned.body.items("/rules"),
                None => account::rules_of(snapshot, &role)?,
            },
        };
        let plural = match moving.definition_of(&object.id) {
            Some(crd) => crd.body.text("/spec/names/plural"),
            None => snapshot.plural(&object.id)?,
        };
        let held = account::held(snapshot, &account, &object.id.namespace, &|_| true)?;
        Ok(held.lacks_to_write(home, object, plural, bound))
    }))?;
    let mut lacking: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (object, rules) in by_account.iter().zip(findings) {
        rules
            .into_iter()
            .for_each(|it| add_rule(lacking.entry(&object.id.namespace).or_default(), it));
    }
    if lacking.is_empty() {
        return Ok(());
    }
    // A role that was cut off could not be applied, so a long list comes in several rounds.
    let mut lead = "A cluster admin can apply these";
    let mut grants = ready_grants(home, name, &lacking);
    while grants.len() > MAX_GRANTS_BYTES && drop_last_rule(&mut lacking) {
        lead = "A cluster admin can apply these, and then the rest is listed";
        grants = ready_grants(home, name, &lacking);
    }
    let csv = moving.revision.csv();
    let message =
        format!("ServiceAccount {name} lacks permissions to install {csv}. {lead}:\n{grants}");
    Err(Reason::Forbidden.because(message).into())
}

/// Returns false, and drops nothing, if only one rule is left.
fn drop_last_rule(lacking: &mut BTreeMap<&str, Vec<Value>>) -> bool {
    let can = lacking.values().map(Vec::len).sum::<usize>() > 1;
    if let Some(mut last) = lacking.last_entry().filter(|_| can) {
        last.get_mut().pop();
        if last.get().is_empty() {
            last.remove();
        }
    }
    can
}
