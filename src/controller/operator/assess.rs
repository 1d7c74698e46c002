//! Checks a proposal against the cluster, without writing: what it would change, what
//! harm it could do, and whether the API server would take it.

use std::time::{Duration, Instant};

use serde_json::json;

use super::propose::{Move, Proposal, render_all};
use super::{Pass, dry_run, foreign, hazards, missing, tenant};
use crate::api::{
    BundleLookup, Config, InstallPlanStatus, ObjectId, PackageMove, PlanStep, Reference, Result,
    StepResource, kind, optional,
};
use crate::compare::changes::{self, Kept};
use crate::controller::{Context, Problem, csv};
use crate::lifecycle::{Record, Revision};
use crate::render::{Object, Part, Scope};

const SOONEST_RECHECK: Duration = Duration::from_secs(5);
const LATEST_RECHECK: Duration = Duration::from_secs(60);
const MAX_HAZARDS: usize = 50;
const MAX_STEPS: usize = 1000;

pub struct Assessment {
    /// A digest of the proposal and of all else that went into this.
    pub subject: String,
    /// When this subject was first assessed.
    pub since: Instant,
    pub made: Instant,
    pub took: Duration,
    /// The parts of the plan's status that describe it.
    pub summary: InstallPlanStatus,
    pub diff: String,
    pub kept: Vec<Kept>,
    /// Whether a first install would have to wait for the admin's config.
    pub lacks_config: bool,
    /// Why it cannot be carried out, whatever is approved or accepted.
    pub refusal: Option<Problem>,
}

impl Assessment {
    pub fn is_clear(&self) -> bool {
        self.refusal.is_none() && self.summary.hazards.is_empty() && !self.lacks_config
    }

    /// Stored objects and roles are not watched, so a plan that they hold is checked at intervals.
    /// Those grow with the wait and with the cost of a check.
    pub fn shelf_life(&self) -> Duration {
        let pause = (self.made.duration_since(self.since) / 10).max(self.took * 5);
        let pause = pause.clamp(SOONEST_RECHECK, LATEST_RECHECK) + self.took;
        pause.saturating_sub(self.made.elapsed())
    }
}

pub fn subject(proposal: &Proposal, scope: &Scope) -> String {
    let inputs = proposal
        .moves
        .iter()
        .map(|one| json!([one.record.effective_config(), one.policy.upgrade.accept_hazards]));
    crate::digest::short(format!("{} {scope:?} {}", proposal.name, json!(Vec::from_iter(inputs))))
}

pub async fn run(pass: &Pass<'_>, proposal: &Proposal, scope: &Scope) -> Result<Assessment> {
    let mut running = Vec::new();
    for one in &proposal.moves {
        // The move's own record has the new config already, which may not be in force yet.
        let install = pass.context.ledger.get(one.key())?;
        let record = install.as_ref().map_or(&one.record, |install| &install.record);
        running.push(rendered_current(pass.context, record, scope).await?);
    }
    against(pass, proposal, scope, &running).await
}

/// `running` has, for each move, the objects of the revision that it starts from.
pub async fn against(
    pass: &Pass<'_>,
    proposal: &Proposal,
    scope: &Scope,
    running: &[Vec<Object>],
) -> Result<Assessment> {
    let made = Instant::now();
    let account = scope.service_account.as_ref();
    let mut summary = InstallPlanStatus {
        warnings: proposal.notes.clone(),
        attenuated_service_account_ref: account
            .map(|name| Reference::from(&kind::SERVICE_ACCOUNT.id(&scope.namespace, name))),
        ..Default::default()
    };
    let (mut diff, mut refusal, mut kept) = (String::new(), None, Vec::new());
    let mut lacks_config = false;
    for (one, before) in proposal.moves.iter().zip(running) {
        let staying = hazards::kept_crds(pass.context, one, before).await?;
        describe(one, before, &staying, &mut summary, &mut diff);
        kept.extend(staying);
        if one.from().is_none() {
            for unmet in missing::unmet(pass.context, &one.rendered.objects).await? {
                lacks_config = true;
                summary.warnings.push(unmet.message);
            }
        }
        refusal = refusal.or(examine(pass, one, scope, before, &mut summary).await?);
    }
    summary.catalog_sources.sort();
    summary.catalog_sources.dedup();
    summary.hazards.sort_by_key(|hazard| hazard.accepted);
    summary.hazards.truncate(MAX_HAZARDS);
    summary.plan.truncate(MAX_STEPS);
    changes::cap(&mut summary);
    Ok(Assessment {
        subject: subject(proposal, scope),
        since: made,
        made,
        took: made.elapsed(),
        summary,
        diff,
        kept,
        lacks_config,
        refusal,
    })
}

/// Adds one move to `summary`, and returns why it cannot be carried out, if so.
async fn examine(
    pass: &Pass<'_>,
    one: &Move,
    scope: &Scope,
    before: &[Object],
    summary: &mut InstallPlanStatus,
) -> Result<Option<Problem>> {
    let context = pass.context;
    let foreign = foreign::objects(context, one).await?;
    summary.plan.extend(steps(context, one));
    for mut hazard in hazards::of(pass, one, scope, before, &foreign).await? {
        let mut policies = pass.policy.iter().chain([&one.policy]);
        hazard.accepted = policies.any(|policy| hazard.id.is_among(&policy.upgrade.accept_hazards));
        summary.hazards.push(hazard);
    }
    if let Err(unfit) = csv::check_spec(&one.csv.spec, scope) {
        // A first install goes ahead to show the fault on its CSV, as under OLM. An upgrade must not.
        return Ok(one.from().map(|_| unfit));
    }
    if let Some(problem) = hazards::outgrown(context, one) {
        return Ok(Some(problem));
    }
    match tenant::check(context, one, scope, &foreign).await? {
        None if summary.hazards.iter().all(|hazard| hazard.accepted) => {
            dry_run::check(context, one, scope, &mut summary.warnings).await
        }
        refusal => Ok(refusal),
    }
}

/// The objects of `record`'s current revision, as far as they can still be rendered.
pub async fn rendered_current(
    context: &Context,
    record: &Record,
    scope: &Scope,
) -> Result<Vec<Object>> {
    match &record.current {
        Some(current) => rendered(context, current, &record.effective_config(), scope).await,
        None => Ok(Vec::new()),
    }
}

pub async fn rendered(
    context: &Context,
    revision: &Revision,
    config: &Config,
    scope: &Scope,
) -> Result<Vec<Object>> {
    let packed = optional(context.revisions.get(&revision.content).await)?;
    let content = packed.map(|packed| packed.unpack()).transpose()?;
    let rendered = content.and_then(|content| render_all(context, &content, scope, config).ok());
    Ok(rendered.unwrap_or_default().objects)
}

fn catalog_of(one: &Move) -> ObjectId {
    let origin = one.revision.origin.as_ref();
    origin.map_or(kind::CATALOG_SOURCE.id("", ""), |origin| {
        kind::CATALOG_SOURCE.id(&origin.catalog_namespace, &origin.catalog)
    })
}

fn describe(
    one: &Move,
    before: &[Object],
    kept: &[Kept],
    summary: &mut InstallPlanStatus,
    diff: &mut String,
) {
    let (revision, objects) = (&one.revision, &one.rendered.objects);
    let from = one.from().map(Revision::version);
    let step = PackageMove::new(&one.key().package, from, revision.version());
    changes::describe(summary, diff, step, (before, objects), kept);
    summary.warnings.extend(one.rendered.warnings.clone());
    let origin = revision.origin.as_ref();
    summary.catalog_sources.extend(origin.map(|origin| origin.catalog.clone()));
    let properties = json!({"properties": revision.outline.properties}).to_string();
    summary.bundle_lookups.push(BundleLookup {
        identifier: revision.csv().into(),
        path: origin.map(|origin| origin.image.clone()).unwrap_or_default(),
        digest: Some(one.digest().into()),
        replaces: one.from().map(|from| from.csv().into()).unwrap_or_default(),
        catalog_source_ref: Reference::from(&catalog_of(one)),
        properties: Some(properties).filter(|text| text.len() < 16 * 1024),
    });
}

fn steps(context: &Context, one: &Move) -> Vec<PlanStep> {
    let (catalog, namespace, csv) = (catalog_of(one), &one.key().namespace, one.revision.csv());
    let step = |id: &ObjectId, skipped: bool| {
        let (group, version) = id.group_and_version();
        let status = match context.managed.peek(id) {
            _ if skipped => "NotCreated",
            Some(_) => "Present",
            None => "NotPresent",
        };
        let kind = if id.is(kind::SECRET) { "BundleSecret" } else { &id.kind };
        PlanStep {
            resolving: csv.into(),
            resource: StepResource {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                name: id.name.clone(),
                source_name: catalog.name.clone(),
                source_namespace: catalog.namespace.clone(),
            },
            status: status.into(),
            optional: skipped.then_some(true),
        }
    };
    let listed = one.rendered.objects.iter().filter(|Object { id, part, .. }| {
        (*part <= Part::Grant || *part == Part::Deployment)
            && (id.namespace.is_empty() || id.namespace == *namespace)
    });
    let mut steps = vec![step(&kind::CSV.id(namespace, csv), false)];
    steps.extend(listed.map(|object| step(&object.id, false)));
    steps.extend(one.rendered.skipped.iter().map(|id| step(id, true)));
    steps
}
