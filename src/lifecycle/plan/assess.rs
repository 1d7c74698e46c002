//! Checks a proposal against the cluster, without writing: what it would change, what harm it could
//! do, and whether the API server would take it.

use std::sync::Arc;

use serde_json::json;

use super::assessment::Assessment;
use super::proposal::{Move, Proposal};
use super::{
    chart_data, chart_passwords, commit, dry_run, foreign, hazards, missing, succession, tenant,
    values,
};
use crate::api::{
    BundleLookup, Hazard, InstallPlanStatus, ObjectId, PlanStep, Problem, Reason, Reference,
    StepResource, kind,
};
use crate::compare::changes::{self, Existing};
use crate::lifecycle::chart::adoption;
use crate::lifecycle::install::content;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{Catch, Flow, Overwrite, Undo, View};
use crate::render::chart::hooks::Event;
use crate::render::{Object, Part, Rendered};

const MAX_STEPS: usize = 1000;

/// What the checks of one move have found.
#[derive(Clone, Default)]
struct Examination {
    existing: Vec<Existing>,
    /// What a first install would have to wait for.
    unmet: Vec<String>,
    hazards: Vec<Hazard>,
    overwrites: Vec<Overwrite>,
    undo: Vec<Undo>,
    is_perishable: bool,
    out_of_reach: Option<Problem>,
    warnings: Vec<String>,
    refusal: Option<Problem>,
}

/// For each move, the objects of the revision that it starts from. What changes hands counts as its
/// taker's already, so that it is compared and not removed and added.
pub fn running(subject: &Subject, proposal: &Proposal) -> Flow<Vec<Arc<Rendered>>> {
    let objects = proposal.moves.iter().map(|moving| {
        // The move's own record has the new config already, which may not be in force yet.
        let config = subject.view.record(moving.key())?.effective_config();
        content::rendered(subject, moving.from(), &proposal.scope, config)
    });
    let mut all: Vec<Arc<Rendered>> = objects.collect::<Flow<_>>()?;
    let has = |objects: &[Object], id: &ObjectId| objects.iter().any(|it| it.id == *id);
    for (giver, giving) in proposal.moves.iter().enumerate() {
        for (taker, taking) in proposal.moves.iter().enumerate().filter(|(it, _)| *it != giver) {
            let passes = |it: &Object| {
                matches!(it.part, Part::Crd | Part::Shipped)
                    && !has(&giving.rendered.objects, &it.id)
                    && has(&taking.rendered.objects, &it.id)
            };
            if all[giver].objects.iter().any(passes) {
                let given = Arc::make_mut(&mut all[giver]).objects.extract_if(.., |it| passes(it));
                let mut given = Vec::from_iter(given);
                given.retain(|it| !has(&all[taker].objects, &it.id));
                Arc::make_mut(&mut all[taker]).objects.extend(given);
            }
        }
    }
    Ok(all)
}

pub fn run(
    subject: &Subject,
    proposal: &Proposal,
    earlier: Option<&Assessment>,
) -> Flow<Assessment> {
    let (scope, running) = (&proposal.scope, running(subject, proposal)?);
    let clearance = tenant::clear(subject, proposal).or_wait()?;
    let mut examinations = Vec::<Examination>::new();
    for (moving, before) in proposal.moves.iter().zip(&running) {
        // What a check finds could tell a tenant what it may not read.
        if let Err(refusal) = &clearance {
            examinations.push(Examination { refusal: Some(refusal.clone()), ..Default::default() });
            continue;
        }
        let is_held = examinations.iter().flat_map(|it| &it.hazards).any(|it| !it.accepted);
        let examine = || examine(subject, moving, proposal, before, is_held);
        examinations.push(subject.conclude(moving.key(), examine)?);
    }
    let account = scope.service_account.as_ref();
    let account = account.map(|name| kind::SERVICE_ACCOUNT.id(&scope.namespace, name));
    let mut summary = InstallPlanStatus {
        warnings: proposal.notes.clone(),
        checked_at: Some(subject.now()),
        attenuated_service_account_ref: account.as_ref().map(Reference::from),
        ..Default::default()
    };
    let overwrites =
        examinations.iter().map(|it| (it.overwrites.clone(), it.undo.clone())).collect();
    let is_perishable = examinations.iter().any(|it| it.is_perishable);
    let out_of_reach = examinations.iter().find_map(|it| it.out_of_reach.clone());
    let (mut diff, mut existing, mut refusal, mut lacks_config) =
        (String::new(), Vec::new(), None, false);
    for ((moving, before), found) in proposal.moves.iter().zip(&running).zip(examinations) {
        describe(moving, &before.objects, &found.existing, &mut summary, &mut diff);
        lacks_config |= !found.unmet.is_empty();
        summary.warnings.extend(found.unmet.into_iter().chain(found.warnings));
        summary.plan.extend(steps(subject, moving));
        summary.hazards.extend(found.hazards);
        existing.extend(found.existing);
        refusal = refusal.or(found.refusal);
    }
    summary.catalog_sources.sort();
    summary.catalog_sources.dedup();
    let hazards = summary.hazards.iter().map(|it| it.id.clone()).collect();
    summary.hazards.sort_by_key(|hazard| hazard.accepted);
    summary.hazards.truncate(Hazard::MOST_LISTED);
    if !subject.is_preview() {
        crate::lifecycle::hazards::cap_objects(&mut summary.hazards);
    }
    summary.plan.truncate(MAX_STEPS);
    changes::cap(&mut summary);
    let (made, took) = (subject.clock.elapsed, subject.facts.spent);
    let (subject, since) =
        (proposal.subject(subject), earlier.map_or(made, |earlier| earlier.since));
    Ok(Assessment {
        subject,
        since,
        made,
        took,
        summary,
        diff,
        existing,
        hazards,
        overwrites,
        is_perishable,
        lacks_config,
        out_of_reach,
        refusal,
    })
}

/// `is_held` if a hazard of an earlier move holds the plan.
fn examine(
    subject: &Subject,
    moving: &Move,
    proposal: &Proposal,
    running: &Rendered,
    is_held: bool,
) -> Flow<Examination> {
    let before = &*running.objects;
    let (key, scope, mut found) = (moving.key(), &proposal.scope, Examination::default());
    let mut foreign = subject.conclude(key, || foreign::objects(subject, moving))?;
    let (of_succession, warnings) = succession::check(subject, moving, scope, &mut foreign)?;
    let (objects, insists) =
        ([before, &moving.rendered.objects], moving.from().is_some() && !moving.rollback);
    let edited = subject
        .conclude(key, || values::of(subject, &moving.revision, objects, &foreign, insists))?;
    found.existing =
        subject.conclude(key, || hazards::existing(subject, moving, before, &foreign))?;
    let harm =
        subject.conclude(key, || hazards::of(subject, moving, proposal, before, &foreign))?;
    (found.hazards, found.warnings) = (harm.hazards, harm.warnings);
    let of_data = || chart_data::check(subject, moving, running, &foreign);
    let losses = edited.and(subject.conclude((key, "data"), of_data)?);
    // A chart has a plan for each change of values, and each loss needs an acceptance of its own.
    let spent = moving.record.used_acceptances(&moving.revision.content);
    let unspent = losses.hazards.into_iter().map(|it| Hazard { id: it.id.unspent(&spent), ..it });
    found.hazards.extend(unspent.chain(of_succession));
    found.existing.extend(losses.kept);
    if moving.adopts() {
        found.hazards.extend(adoption::hazards(
            subject,
            &moving.revision,
            &moving.rendered.objects,
        )?);
    }
    found.warnings.extend(warnings.into_iter().chain(unapplied_replicas(subject, objects)));
    (found.overwrites, found.undo) = (losses.overwrites, losses.undo);
    found.warnings.extend(chart_passwords::kept(&moving.revision));
    let changes_values =
        |it: &Object| it.id.holds_values() && it.part == Part::Shipped && !before.contains(it);
    found.is_perishable =
        subject.facts.has_scanned() || (insists && objects[1].iter().any(changes_values));
    for hazard in &mut found.hazards {
        let mut policies = subject.policy.iter().chain([&moving.policy]);
        hazard.accepted = policies.any(|policy| hazard.id.is_among(&policy.upgrade.accept_hazards));
        if harm.out_of_reach.contains(&hazard.id) {
            hazard.accepted = false;
            hazard.message += " The OperatorGroup's account could not do that harm itself, so no acceptance counts. Ask the cluster's admin.";
            found.out_of_reach.get_or_insert_with(|| Reason::Hazard.because(&hazard.message));
        }
    }
    if moving.from().is_none() && !moving.revision.is_chart() {
        let unmet = missing::unmet(subject, &moving.rendered.objects)?;
        found.unmet.extend(unmet.into_iter().map(|unmet| unmet.message));
    }
    if let Err(unfit) = tenant::check_fit(moving, scope) {
        // A lone first install goes ahead to show the fault on its CSV, as under OLM.
        let is_lone = key == subject.key && moving.from().is_none();
        let message = format!("{} cannot run here. {}", moving.revision.csv(), unfit.message);
        let refusal = (!is_lone).then(|| unfit.reason.because(message));
        return Ok(Examination { refusal, ..found });
    }
    let is_held = is_held || found.hazards.iter().any(|hazard| !hazard.accepted);
    let check = || {
        hazards::check_outgrown(subject, moving)?;
        hazards::check_way_back(subject, moving)?;
        if is_held {
            Ok(Vec::new())
        } else {
            dry_run::check(subject, moving, scope, &found.overwrites)
        }
    };
    match check().or_wait()? {
        Ok(warnings) => found.warnings.extend(warnings),
        Err(refusal) => found.refusal = Some(refusal),
    }
    Ok(found)
}

/// Warns of each change of replicas that gives way to someone's scaling.
fn unapplied_replicas(view: &View, [before, after]: [&[Object]; 2]) -> Vec<String> {
    let scaled = after.iter().filter(|new| view.live(&new.id).is_some_and(|live| live.is_scaled));
    let replicas = |object: &Object| object.body["spec"]["replicas"].as_i64();
    let changed = scaled
        .filter(|new| before.iter().any(|old| old.id == new.id && replicas(old) != replicas(new)));
    let warn = |new: &Object| format!("Someone has scaled {}, so it keeps its replicas.", new.id);
    changed.map(warn).collect()
}

fn catalog_of(moving: &Move) -> ObjectId {
    let origin = moving.revision.origin.as_ref();
    let (namespace, name) = origin.map_or(("", ""), |it| (&it.catalog_namespace, &it.catalog));
    kind::CATALOG_SOURCE.id(namespace, name)
}

fn describe(
    moving: &Move,
    before: &[Object],
    existing: &[Existing],
    summary: &mut InstallPlanStatus,
    diff: &mut String,
) {
    let (revision, from) = (&moving.revision, moving.from());
    let (objects, events) =
        (&moving.rendered.objects, Event::around(from.is_some(), moving.rollback));
    let lasting = || Vec::from_iter(objects.iter().filter(|it| it.part != Part::Crd).cloned());
    match moving.adopts() {
        // All is there already, but for the CRDs that Helm has never upgraded.
        true => {
            changes::describe(summary, diff, moving.step(), (&lasting(), objects), existing, &[])
        }
        false => {
            changes::describe(summary, diff, moving.step(), (before, objects), existing, &events)
        }
    }
    summary.warnings.extend(moving.rendered.warnings.clone());
    let origin = revision.origin.as_ref();
    summary.catalog_sources.extend(origin.map(|origin| origin.catalog.clone()));
    let properties = json!({"properties": revision.outline.properties}).to_string();
    summary.bundle_lookups.push(BundleLookup {
        identifier: revision.csv().into(),
        path: origin.map(|origin| origin.image.clone()).unwrap_or_default(),
        digest: Some(moving.digest().into()),
        replaces: from.map(|from| from.csv().into()).unwrap_or_default(),
        catalog_source_ref: Reference::from(&catalog_of(moving)),
        properties: Some(properties).filter(|text| text.len() < 16 * 1024),
    });
}

fn steps(view: &View, moving: &Move) -> Vec<PlanStep> {
    let (catalog, namespace, csv) =
        (catalog_of(moving), &moving.key().namespace, moving.revision.csv());
    let step = |id: &ObjectId, is_skipped: bool| {
        let (group, version) = id.group_and_version();
        let status = match view.live(id) {
            _ if is_skipped => "NotCreated",
            Some(_) => "Present",
            None => "NotPresent",
        };
        let resource = StepResource {
            group: group.into(),
            version: version.into(),
            kind: if id.is(kind::SECRET) { "BundleSecret" } else { &id.kind }.into(),
            name: id.name.clone(),
            source_name: catalog.name.clone(),
            source_namespace: catalog.namespace.clone(),
        };
        let optional = is_skipped.then_some(true);
        PlanStep { resolving: csv.into(), resource, status: status.into(), optional }
    };
    let listed = moving.rendered.objects.iter().filter(|Object { id, part, .. }| {
        (*part <= Part::Grant || matches!(part, Part::Deployment | Part::Hook))
            && (id.namespace.is_empty() || id.namespace == *namespace)
    });
    let mut steps = vec![step(&kind::CSV.id(namespace, csv), false)];
    steps.extend(listed.map(|object| step(&object.id, false)));
    let origin = moving.revision.origin.as_ref().filter(|_| moving.subscription.is_none());
    steps.extend(origin.map(|origin| step(&commit::subscription_id(moving.key(), origin), false)));
    steps.extend(moving.rendered.skipped.iter().map(|id| step(id, true)));
    steps
}
