//! Checks a proposal against the cluster, without writing: what clashes, what it would change,
//! what harm it could do, and whether the API server would take it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::de::IgnoredAny;
use serde_json::json;

use super::choose::{UNSATISFIABLE, neighbours};
use super::propose::{Move, Proposal, render_all};
use super::{Pass, hazards, tenant};
use crate::api::{BundleLookup, InstallPlanStatus, PlanStep, Reference, StepResource};
use crate::cluster::{Result, optional};
use crate::compare::crd::Risk;
use crate::controller::writer::actor;
use crate::controller::{Context, Problem, csv};
use crate::json::Json;
use crate::plan::{changes, claims, some_of};
use crate::render::{Object, ObjectId, Part, Scope, crd, kind};
use crate::resolve::ownership::{self, Conflict, ConflictKind};

pub struct Assessment {
    /// A digest of the proposal and of all else that went into this.
    pub subject: String,
    pub made: Instant,
    pub took: Duration,
    /// The parts of the plan's status that describe it.
    pub summary: InstallPlanStatus,
    pub diff: String,
    /// Why it cannot be carried out, whatever is approved or accepted.
    pub refusal: Option<Problem>,
}

pub fn subject(proposal: &Proposal, scope: &Scope) -> String {
    let inputs = proposal.moves.iter().map(|one| {
        json!([
            one.record.effective_config(),
            one.policy.upgrade.accept_hazards
        ])
    });
    crate::digest::short(format!(
        "{} {scope:?} {}",
        proposal.name,
        json!(Vec::from_iter(inputs))
    ))
}

/// Every clash between the proposal's claims and those of other installs.
pub fn conflicts(pass: &Pass, proposal: &Proposal, scope: &Scope) -> Vec<Conflict> {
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
pub async fn settle_conflicts(
    pass: &Pass<'_>,
    proposal: &mut Proposal,
    scope: &Scope,
) -> Result<Result<Vec<Conflict>, Problem>> {
    let (mut settled, mut refused) = (Vec::new(), Vec::new());
    for conflict in conflicts(pass, proposal, scope) {
        let one = proposal
            .moves
            .iter_mut()
            .find(|one| one.key().to_string() == conflict.candidate);
        let shared = one
            .filter(|_| conflict.kind == ConflictKind::DifferentContent)
            .and_then(|one| {
                let ours = one.rendered.objects.iter().find(|object| {
                    object.part == Part::Crd && object.id.to_string() == conflict.object
                })?;
                Some((
                    ours,
                    one.revision
                        .claims
                        .iter_mut()
                        .find(|claim| claim.object == ours.id)?,
                ))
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

pub async fn run(pass: &Pass<'_>, proposal: &Proposal, scope: &Scope) -> Result<Assessment> {
    let (context, made) = (pass.context, Instant::now());
    let mut summary = InstallPlanStatus {
        warnings: proposal.notes.clone(),
        ..Default::default()
    };
    summary.attenuated_service_account_ref = scope
        .service_account
        .as_ref()
        .map(|name| Reference::from(&kind::SERVICE_ACCOUNT.id(&scope.namespace, name)));
    let (mut diff, mut refusal) = (String::new(), None);
    for one in &proposal.moves {
        let before = rendered_before(context, one, scope).await?;
        let foreign = hazards::foreign_objects(context, one).await?;
        describe(context, one, &before, &mut summary);
        changes::write_diff(&mut diff, &before, &one.rendered.objects);
        let mut found = hazards::of(pass, one, scope, &before, &foreign).await?;
        let accepted = one.policy.upgrade.accept_hazards.iter().chain(
            pass.policy
                .iter()
                .flat_map(|own| &own.upgrade.accept_hazards),
        );
        let accepted: BTreeSet<&String> = accepted.collect();
        found
            .iter_mut()
            .for_each(|hazard| hazard.accepted = accepted.contains(&hazard.id));
        summary.hazards.extend(found);
        // A first install goes ahead to show the fault on its CSV, as under OLM. An upgrade must not.
        let unfit = csv::check_spec(&one.csv.spec, scope).err();
        refusal = refusal.or(unfit.clone().filter(|_| one.from().is_some()));
        if refusal.is_none() && unfit.is_none() {
            refusal = tenant::check(context, one, scope, &foreign).await?;
        }
        if refusal.is_none()
            && unfit.is_none()
            && summary.hazards.iter().all(|hazard| hazard.accepted)
        {
            refusal = dry_run(context, one, scope, &mut summary.warnings).await?;
        }
    }
    summary.catalog_sources.sort();
    summary.catalog_sources.dedup();
    summary.hazards.sort_by_key(|hazard| hazard.accepted);
    summary.hazards.truncate(50);
    summary.plan.truncate(1000);
    for lines in [
        &mut summary.changes,
        &mut summary.warnings,
        &mut summary.permission_changes.gained,
        &mut summary.permission_changes.lost,
    ] {
        *lines = changes::capped(std::mem::take(lines));
    }
    Ok(Assessment {
        subject: subject(proposal, scope),
        made,
        took: made.elapsed(),
        summary,
        diff,
        refusal,
    })
}

/// The objects of the revision that runs now, as far as they can still be rendered.
async fn rendered_before(context: &Context, one: &Move, scope: &Scope) -> Result<Vec<Object>> {
    let Some(from) = one.from() else {
        return Ok(Vec::new());
    };
    let content = optional(context.revisions.get(&from.content).await)?
        .map(|packed| packed.unpack())
        .transpose()?;
    let rendered = content.and_then(|content| {
        render_all(context, &content, scope, &one.record.effective_config()).ok()
    });
    Ok(rendered.unwrap_or_default().objects)
}

fn describe(context: &Context, one: &Move, before: &[Object], summary: &mut InstallPlanStatus) {
    let (revision, objects) = (&one.revision, &one.rendered.objects);
    let (package, version) = (&one.key().package, revision.version());
    summary
        .changes
        .push(match one.from().map(|from| from.version()) {
            None => format!("install {package} {version}"),
            Some(from) if one.rollback => format!("roll back {package} {from} → {version}"),
            Some(from) => format!("upgrade {package} {from} → {version}"),
        });
    summary.changes.extend(changes::objects(before, objects));
    let permissions = changes::permissions(before, objects);
    summary.permission_changes.gained.extend(permissions.gained);
    summary.permission_changes.lost.extend(permissions.lost);
    summary
        .warnings
        .extend(one.rendered.warnings.iter().cloned());
    let origin = revision.origin.as_ref();
    let catalog = origin.map_or(kind::CATALOG_SOURCE.id("", ""), |origin| {
        kind::CATALOG_SOURCE.id(&origin.catalog_namespace, &origin.catalog)
    });
    summary
        .catalog_sources
        .extend(origin.map(|origin| origin.catalog.clone()));
    summary.bundle_lookups.push(BundleLookup {
        identifier: revision.csv().into(),
        path: origin
            .map(|origin| origin.image.clone())
            .unwrap_or_default(),
        digest: Some(revision.digest().unwrap_or(&revision.content).into()),
        replaces: one.from().map(|from| from.csv().into()).unwrap_or_default(),
        catalog_source_ref: Reference::from(&catalog),
        properties: Some(json!({"properties": revision.outline.properties}).to_string())
            .filter(|text| text.len() < 16 * 1024),
    });
    let step = |id: &ObjectId, skipped: bool| {
        let (group, version) = id.group_and_version();
        let exists = || context.managed.peek(id).is_some();
        PlanStep {
            resolving: revision.csv().into(),
            resource: StepResource {
                group: group.into(),
                version: version.into(),
                kind: if id.is(kind::SECRET) {
                    "BundleSecret".into()
                } else {
                    id.kind.clone()
                },
                name: id.name.clone(),
                source_name: catalog.name.clone(),
                source_namespace: catalog.namespace.clone(),
            },
            status: if skipped {
                "NotCreated"
            } else if exists() {
                "Present"
            } else {
                "NotPresent"
            }
            .into(),
            optional: skipped.then_some(true),
        }
    };
    let near = |id: &ObjectId| id.namespace.is_empty() || id.namespace == one.key().namespace;
    let listed = objects.iter().filter(|object| {
        (object.part <= Part::Grant || object.part == Part::Deployment) && near(&object.id)
    });
    summary.plan.push(step(
        &kind::CSV.id(&one.key().namespace, revision.csv()),
        false,
    ));
    summary
        .plan
        .extend(listed.map(|object| step(&object.id, false)));
    summary
        .plan
        .extend(one.rendered.skipped.iter().map(|id| step(id, true)));
}

/// Tries what the bundle's author wrote. A tenant's binding cannot be tried before its role
/// exists, nor can what holds a certificate.
async fn dry_run(
    context: &Context,
    one: &Move,
    scope: &Scope,
    warnings: &mut Vec<String>,
) -> Result<Option<Problem>> {
    let mut trials = Vec::new();
    for object in &one.rendered.objects {
        let is_near = object.id.namespace.is_empty() || object.id.namespace == scope.namespace;
        let is_binding = object.body.get("roleRef").is_some();
        match object.part {
            Part::Crd => {
                let live = match context.managed.peek(&object.id) {
                    Some(_) => context.api.get(&object.id).await?,
                    None => None,
                };
                let unchanged = live.as_ref().is_some_and(|live| {
                    live.at("/spec/versions") == object.body.at("/spec/versions")
                        && live.at("/spec/scope") == object.body.at("/spec/scope")
                });
                trials.extend((!unchanged).then(|| crd::staged(live.as_ref(), object)));
            }
            Part::Shipped if is_binding && scope.service_account.is_some() => {}
            Part::Grant if is_binding || !is_near => {}
            Part::Endpoint if !object.id.is_webhook() => {}
            Part::Shipped | Part::Grant | Part::Config | Part::Endpoint | Part::Deployment => {
                trials.push(object.clone())
            }
            _ => {}
        }
    }
    for batch in trials.chunks(8) {
        let attempt = async |object| {
            let object: &Object = object;
            context
                .managed
                .try_out::<IgnoredAny>(
                    &actor(context, scope, object.part, one.revision.is_global()),
                    object,
                )
                .await
        };
        for (object, outcome) in batch
            .iter()
            .zip(join_all(Vec::from_iter(batch.iter().map(attempt))).await)
        {
            match outcome {
                Ok((_, unknown)) => warnings.extend(unknown.iter().map(|path| {
                    format!(
                        "{} has the unknown field {path}, which is left out.",
                        object.id
                    )
                })),
                Err(error) if error.is_immutable() && !object.id.holds_data() => {}
                Err(error) if error.is_refusal() => {
                    return Ok(Some(Problem::new(
                        "DryRunFailed",
                        format!(
                            "The API server would refuse {}: {error}",
                            one.revision.csv()
                        ),
                    )));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(None)
}
