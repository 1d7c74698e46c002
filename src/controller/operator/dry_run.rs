//! Asks the API server whether it would take a move's objects.

use futures::future::join_all;
use serde::de::IgnoredAny;

use super::propose::Move;
use super::{crds, custom_resources, hazards};
use crate::api::Result;
use crate::controller::writer::actor;
use crate::controller::{Context, Problem};
use crate::json::Json;
use crate::render::{Object, Part, Scope, crd};

const BATCH: usize = 8;

/// Why the move would be refused, if it would.
pub async fn check(
    context: &Context,
    one: &Move,
    scope: &Scope,
    warnings: &mut Vec<String>,
) -> Result<Option<Problem>> {
    let trials = match trials(context, one, scope).await? {
        Ok(trials) => trials,
        Err(problem) => return Ok(Some(problem)),
    };
    for batch in trials.chunks(BATCH) {
        let attempt = async |object| {
            let object: &Object = object;
            let actor = actor(context, scope, object.part, one.revision.is_global());
            context.managed.try_out::<IgnoredAny>(&actor, object).await
        };
        let outcomes = join_all(Vec::from_iter(batch.iter().map(attempt))).await;
        for (Object { id, .. }, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Ok((_, unknown)) => {
                    warnings.extend(unknown.iter().map(|path| {
                        format!("{id} has the unknown field {path}, which is left out.")
                    }))
                }
                // A reviewer may have only the right to read, and the namespace may be yet to come.
                Err(error)
                    if context.is_preview() && (error.is_forbidden() || error.is_not_found()) =>
                {
                    warnings.push(format!("The dry run was left to the controller: {error}"));
                    return Ok(None);
                }
                Err(error) if error.is_immutable() && !id.holds_data() => {}
                Err(error) if error.is_refusal() => {
                    let message =
                        format!("The API server would refuse {}: {error}", one.revision.csv());
                    return Ok(Some(Problem::new("DryRunFailed", message)));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(None)
}

/// What the bundle's author wrote. A tenant's binding cannot be tried before its role exists, nor
/// can what holds a certificate.
async fn trials(
    context: &Context,
    one: &Move,
    scope: &Scope,
) -> Result<Result<Vec<Object>, Problem>> {
    let mut trials = Vec::new();
    for object in &one.rendered.objects {
        let is_near = object.id.namespace.is_empty() || object.id.namespace == scope.namespace;
        let is_binding = object.body.get("roleRef").is_some();
        match object.part {
            Part::Crd if context.managed.peek(&object.id).is_none() => {
                trials.push(crd::staged(None, object))
            }
            Part::Crd => match hazards::overwritten(context, one, object).await? {
                Some(live) if crds::changes_scope(&live, object) => {
                    let is_blocked =
                        !one.rollback && custom_resources::has_objects(context, &live).await?;
                    if is_blocked {
                        return Ok(Err(crds::objects_in_the_way(object)));
                    }
                }
                Some(live) if live.at("/spec/versions") != object.body.at("/spec/versions") => {
                    trials.push(crd::staged(Some(&live), object));
                }
                _ => {}
            },
            Part::Shipped if is_binding && scope.service_account.is_some() => {}
            Part::Grant if is_binding || !is_near => {}
            Part::Endpoint if !object.id.is_webhook() => {}
            Part::Shipped | Part::Grant | Part::Config | Part::Endpoint | Part::Deployment => {
                trials.push(object.clone())
            }
            _ => {}
        }
    }
    Ok(Ok(trials))
}
