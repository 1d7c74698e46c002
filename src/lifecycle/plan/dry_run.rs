//! Asks the API server whether it would take a move's objects.

use super::hazards;
use super::proposal::Move;
use crate::api::{ObjectId, Reason};
use crate::json::Json;
use crate::lifecycle::install::crds;
use crate::lifecycle::{Catch, Flow, Overwrite, Snapshot, authority, edits, gather};
use crate::render::{Object, Part, Scope, crd};

/// Returns warnings, and waits if the move would be refused.
pub fn check(
    snapshot: &Snapshot,
    moving: &Move,
    scope: &Scope,
    overwrites: &[Overwrite],
) -> Flow<Vec<String>> {
    let outcomes = gather(moving.rendered.objects.iter().map(|object| {
        let Some(object) = trial(snapshot, moving, scope, object)? else { return Ok(None) };
        let object = edits::spare(snapshot, &object, overwrites)?.unwrap_or(object);
        let (account, is_global) = (scope.service_account.as_deref(), moving.revision.is_global());
        let account = authority::identity(&scope.namespace, account, object.part, is_global);
        Ok(Some((object.id.clone(), snapshot.dry_run(object, account).or_fail()?)))
    }))?;
    let mut warnings = Vec::new();
    for (id, outcome) in outcomes.into_iter().flatten() {
        match outcome {
            Ok((_, unknown)) => warnings.extend(
                unknown
                    .iter()
                    .map(|path| format!("{id} has the unknown field {path}, which is left out.")),
            ),
            // A reviewer may have only the right to read, and the namespace may be yet to come.
            Err(error)
                if snapshot.is_preview() && (error.is_forbidden() || error.is_not_found()) =>
            {
                warnings.push(format!("The dry run was left to the controller: {error}"));
                break;
            }
            Err(error) if error.is_unchangeable() && may_replace(snapshot, &id)? => {}
            Err(error) if error.is_refusal() => {
                let mut message =
                    format!("The API server would refuse {}: {error}", moving.revision.csv());
                if error.is_unchangeable() && id.holds_values() {
                    message += &format!(
                        ". {id} has values that someone else has set. Save those, delete it, and \
                         set them again after the upgrade."
                    );
                }
                return Err(Reason::DryRunFailed.because(message).into());
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(warnings)
}

/// As the guard will judge it.
fn may_replace(snapshot: &Snapshot, id: &ObjectId) -> Flow<bool> {
    match id.holds_values() {
        true => Ok(snapshot.object(id)?.is_none_or(|live| !edits::has_others_values(live))),
        false => Ok(!id.holds_data()),
    }
}

/// What the bundle's author wrote. A tenant's binding cannot be tried before its role exists, nor
/// can what holds a certificate.
fn trial(
    snapshot: &Snapshot,
    moving: &Move,
    scope: &Scope,
    object: &Object,
) -> Flow<Option<Object>> {
    let is_near = object.id.namespace.is_empty() || object.id.namespace == scope.namespace;
    let is_binding = object.body.get("roleRef").is_some();
    Ok(match object.part {
        Part::Crd if snapshot.live(&object.id).is_none() => Some(object.clone()),
        Part::Crd => match hazards::overwritten(snapshot, moving, object)? {
            Some(live) if crds::changes_scope(live, object) => {
                if !moving.rollback && snapshot.has_objects(live)? {
                    return Err(crds::objects_in_the_way(object).into());
                }
                None
            }
            Some(live) if live.at("/spec/versions") != object.body.at("/spec/versions") => {
                Some(crd::staged(live, object))
            }
            _ => None,
        },
        Part::Shipped if is_binding && scope.service_account.is_some() => None,
        Part::Grant if is_binding || !is_near => None,
        Part::Endpoint if !object.id.is_webhook() => None,
        Part::Shipped | Part::Grant | Part::Config | Part::Endpoint | Part::Deployment => {
            Some(object.clone())
        }
        _ => None,
    })
}
