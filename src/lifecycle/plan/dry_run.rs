//! Asks the API server whether it would take a move's objects.

use super::hazards;
use super::proposal::Move;
use crate::api::{Reason, kind};
use crate::json::Json;
use crate::lifecycle::install::crds;
use crate::lifecycle::{Catch, Flow, Overwrite, Snapshot, authority, edits, gather, guard};
use crate::render::{Object, Part, Scope, crd};

/// Returns warnings, and waits if the move would be refused.
pub fn check(
    snapshot: &Snapshot,
    moving: &Move,
    scope: &Scope,
    overwrites: &[Overwrite],
) -> Flow<Vec<String>> {
    let outcomes = gather(moving.rendered.objects.iter().map(|shipped| {
        let Some(object) = trial(snapshot, moving, scope, shipped)? else { return Ok(None) };
        let object = edits::spare(snapshot, &object, overwrites)?.unwrap_or(object);
        let (account, is_global) =
            (scope.service_account.as_deref(), moving.revision.has_admins_crds());
        let account = authority::identity(&scope.namespace, account, object.part, is_global);
        Ok(Some((shipped, snapshot.dry_run(object, account).or_fail()?)))
    }))?;
    let mut warnings = Vec::new();
    for (object @ Object { id, .. }, outcome) in outcomes.into_iter().flatten() {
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
            Err(error) if error.is_unchangeable() && guard::may_replace(snapshot, object)? => {}
            Err(error) if error.is_refusal() => {
                let mut message =
                    format!("The API server would refuse {}: {error}", moving.revision.csv());
                if error.is_unchangeable() && id.holds_values() {
                    message += &format!(
                        ". {id} has values that someone else has set. Save those, delete it, and \
                         set them again after the upgrade."
                    );
                } else if error.is_unchangeable() {
                    message += &format!(
                        ". {id} may hold data, so it is not made anew. Keep that field as it is, or \
                         replace the object yourself (a StatefulSet with --cascade=orphan)."
                    );
                }
                return Err(Reason::DryRunFailed.because(message).into());
            }
            Err(error) if error.blames_the_namespace() && moving.revision.is_chart() => {
                let message = format!("{id} cannot be made: {error}. Create that namespace.");
                return Err(Reason::DryRunFailed.because(message).into());
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(warnings)
}

/// What the bundle's author wrote. A tenant's binding cannot be tried before its role exists, nor
/// can what holds a certificate, or needs another object of the move.
fn trial(
    snapshot: &Snapshot,
    moving: &Move,
    scope: &Scope,
    object: &Object,
) -> Flow<Option<Object>> {
    let is_near = object.id.namespace.is_empty() || object.id.namespace == scope.namespace;
    let is_binding = object.body.get("roleRef").is_some();
    let is_new_home = |it: &Object| it.id.is(kind::NAMESPACE) && it.id.name == object.id.namespace;
    let has_no_home = !is_near && !snapshot.is_open(&object.id.namespace);
    Ok(match object.part {
        _ if has_no_home && moving.rendered.objects.iter().any(is_new_home) => None,
        _ if object.id.is(kind::POD) || moving.definition_of(&object.id).is_some() => None,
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
        Part::Shipped | Part::Hook if is_binding && scope.service_account.is_some() => None,
        Part::Grant if is_binding || !is_near => None,
        Part::Endpoint if !object.id.is_webhook() => None,
        Part::Shipped
        | Part::Grant
        | Part::Config
        | Part::Endpoint
        | Part::Deployment
        | Part::Hook => Some(object.clone()),
        _ => None,
    })
}
