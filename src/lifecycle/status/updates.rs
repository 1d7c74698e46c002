//! What a Subscription's status says of its catalog, of newer versions and of its latest plan.

use std::sync::Arc;

use kube::ResourceExt;

use crate::api::{
    CatalogHealth, Condition, HOME_NAMESPACE, InstallPlan, LegacyPlanReference, Outcome, PlanPhase,
    Problem, Reason, Reference, SubscriptionStatus, kind, labels,
};
use crate::lifecycle::install::subject::{Findings, Subject};
use crate::lifecycle::{Policy, Revision, Served};

const UNHEALTHY: &str = "CatalogSourcesUnhealthy";

pub fn describe_catalog(
    subject: &Subject,
    policy: &Policy,
    catalog: &Result<&Arc<Served>, Problem>,
    before: &SubscriptionStatus,
    status: &mut SubscriptionStatus,
) {
    let id = &kind::CATALOG_SOURCE.id(&policy.spec.source_namespace, &policy.spec.source);
    let sees_any = |home: &str| subject.sources.within(home).next().is_some();
    let health = match (catalog, subject.catalog(id).and_then(|state| state.fault.as_ref())) {
        (Err(it), _) if !sees_any(&subject.key.namespace) && !sees_any(HOME_NAMESPACE) => {
            Reason::NoCatalogSourcesFound.because(&it.message)
        }
        (Err(it), _) => Reason::UnhealthyCatalogSourceFound.because(&it.message),
        (Ok(_), Some(it)) => {
            Reason::UnhealthyCatalogSourceFound.because(format!("{id} is stale: {}", it.message))
        }
        (Ok(_), None) => Reason::AllCatalogSourcesHealthy.because(format!("{id} is healthy.")),
    };
    let healthy = health.reason == Reason::AllCatalogSourcesHealthy;
    status.conditions.push(Condition::of(UNHEALTHY, !healthy, &health));
    if catalog.as_ref().is_err_and(|it| it.reason != Reason::CatalogUnavailable) {
        return;
    }
    let uid = subject.sources.get(&id.namespace, &id.name).and_then(|source| source.uid());
    let catalog_source_ref = Reference { uid, ..Reference::from(id) };
    let mut known = before.catalog_health.iter();
    let same =
        known.find(|old| old.catalog_source_ref == catalog_source_ref && old.healthy == healthy);
    let last_updated = same.and_then(|old| old.last_updated.clone()).or(Some(subject.now()));
    status.catalog_health = vec![CatalogHealth { catalog_source_ref, healthy, last_updated }];

    let Ok(catalog) = catalog else { return };
    let Some(package) = catalog.index.catalog.packages.get(&policy.spec.package) else { return };
    let channel = package.channels.get(policy.channel().unwrap_or(&package.default_channel));
    let head = channel.and_then(|it| package.bundles.get(it.edges.get(it.head)?.bundle));
    let installed = subject.record.current.as_ref().map(Revision::csv);
    let newer = head.filter(|head| Some(&*head.name) != installed);
    status.available_version = newer.map(|head| head.version.to_string());
    let bundle = installed.and_then(|csv| catalog.entry(&policy.spec.package, csv));
    let deprecations = [
        ("PackageDeprecated", package.deprecation.as_deref()),
        ("ChannelDeprecated", channel.and_then(|channel| channel.deprecation.as_deref())),
        ("BundleDeprecated", bundle.and_then(|entry| entry.deprecation.as_deref())),
    ];
    let all = Vec::from_iter(deprecations.iter().filter_map(|(_, message)| *message)).join("\n");
    let summary = ("Deprecated", Some(all.as_str()).filter(|all| !all.is_empty()));
    for (kind, message) in deprecations.into_iter().chain([summary]) {
        status
            .conditions
            .extend(message.map(|it| Condition::new(kind, true, Reason::Deprecated, it)));
    }
}

pub fn describe_plan(subject: &Subject, found: &Findings, status: &mut SubscriptionStatus) {
    let (record, named) =
        (&subject.record, |name: &str| subject.plans.get(&subject.key.namespace, name));
    let waiting = record.plan.as_ref().filter(|plan| plan.started.is_none()).map(|plan| &plan.name);
    let moving = record.target.as_ref().and_then(|target| target.plan.as_ref());
    let last = record
        .history
        .iter()
        .rev()
        .filter(|it| it.event != Outcome::Rejected)
        .find_map(|entry| entry.plan.as_ref());
    let is_in =
        |plan: &InstallPlan, phase| plan.status.as_ref().is_some_and(|it| it.phase == phase);
    let is_undecided = record.active().is_none() && record.waited_under_olm.is_none();
    let plan = match waiting.or(moving).or(last).or(record.plan.as_ref().map(|plan| &plan.name)) {
        Some(name) => named(name),
        // What OLM last did stays on show until Keelson has a plan of its own.
        None => subject.subscription.and_then(|it| named(it.latest_plan()?)).filter(|plan| {
            is_in(plan, PlanPhase::Complete)
                || (is_undecided && !plan.labels().contains_key(labels::PACKAGE))
        }),
    };
    if let Some(plan) = plan {
        let (id, uuid) = (plan.id(), plan.uid().unwrap_or_default());
        let (api_version, kind, name) = (id.api_version, id.kind, id.name);
        status.install_plan_ref = Some(Reference::to(&plan.object));
        status.installplan = Some(LegacyPlanReference { api_version, kind, name, uuid });
        status.install_plan_generation = plan.spec.generation;
    }
    let pending = match (&found.waiting, moving.filter(|name| record.outcome_of(name).is_none())) {
        (Some((_, problem)), _) => {
            let is_approved = plan.is_some_and(|plan| is_in(plan, PlanPhase::Planning));
            let is_decided = is_approved || problem.reason == Reason::Rejected;
            Some(
                if is_decided { problem.reason } else { Reason::RequiresApproval }
                    .because(&problem.message),
            )
        }
        (None, name) => name.map(|it| {
            Reason::Installing.because(format!("InstallPlan {it} is being carried out."))
        }),
    };
    status.conditions.extend(pending.map(|it| Condition::of("InstallPlanPending", true, &it)));
    status.conditions.extend(failure(subject));
}

/// A failure stops mattering once the spec asks for what runs and no longer for what failed.
fn failure(Subject { record, policy, .. }: &Subject) -> Option<Condition> {
    let running = record.current.as_ref().map(Revision::version);
    let demanded = policy.as_ref().and_then(|policy| policy.demanded(record));
    let fits = |version| demanded.as_ref().is_none_or(|range| range.matches(version));
    let failure =
        record.failed.iter().rfind(|it| fits(&it.version) || !running.is_some_and(fits))?;
    let outcome = match (&record.target, running) {
        (None, Some(version)) => format!(" Version {version} runs."),
        (Some(target), Some(version)) if target.rollback => format!(" Rolling back to {version}."),
        _ => String::new(),
    };
    let message =
        format!("{}{outcome} To try again, give spec.upgrade.retry a new value.", failure.message);
    Some(Condition::new("InstallPlanFailed", true, Reason::InstallCheckFailed, &message))
}
