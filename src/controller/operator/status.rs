//! A Subscription's status, written in this one place and only when it has changed.

use kube::ResourceExt;
use semver::Version;
use serde_json::json;

use super::Pass;
use super::advance::{Progress, REQUIRES_APPROVAL};
use super::choose::{self, CATALOG_LOADING, Offer, UNSATISFIABLE};
use super::install::Standing;
use crate::api::{
    CatalogHealth, Condition, LegacyPlanReference, Outcome, PlanPhase, Reference, Subscription,
    SubscriptionStatus, labels,
};
use crate::cluster::{Parsed, Result, Severity};
use crate::controller::{Context, Problem, now};
use crate::plan::{Policy, Record};
use crate::render::names;

const READY: &str = "Ready";

fn raised(kind: &str, problem: &Problem) -> Condition {
    Condition::new(kind, true, problem.reason, &problem.message)
}

pub async fn report(
    pass: &Pass<'_>,
    standing: Option<&Standing>,
    progress: &Progress,
) -> Result<()> {
    let (context, key) = (pass.context, pass.key);
    let Some(subscription) = &pass.subscription else {
        return Ok(());
    };
    // A record that cannot be read is the error that is being reported.
    let record = pass.record().unwrap_or_default();
    let before = subscription.status.clone().unwrap_or_default();
    let offer = pass
        .policy
        .as_ref()
        .map(|policy| choose::own_offer(context, policy));
    let loading = [
        offer.as_ref().and_then(|offer| offer.as_ref().err()),
        progress.obstacle.as_ref(),
    ];
    let is_loading = loading
        .into_iter()
        .flatten()
        .any(|problem| [CATALOG_LOADING, "UnpackingInProgress"].contains(&problem.reason));
    let ready = ready(pass, &record, standing, progress);
    let was_ready = Condition::find(&before.conditions, READY).is_some_and(Condition::holds);
    let installed_version = record
        .current
        .as_ref()
        .map(|current| current.version().to_string());
    // After a restart all is as it was, only not yet known.
    if is_loading
        && ready.holds()
        && was_ready
        && before.installed_version == installed_version
        && before.observed_generation == subscription.metadata.generation
    {
        return Ok(());
    }
    let mut present = record
        .in_force()
        .map(|revision| revision.csv())
        .filter(|name| context.watched.csvs.peek(&key.namespace, name).is_some());
    let mut status = SubscriptionStatus {
        observed_generation: subscription.metadata.generation,
        current_csv: progress
            .waiting
            .as_ref()
            .map(|(csv, _)| csv.as_str())
            .or(record.active().map(|revision| revision.csv()))
            .map(Into::into),
        installed_csv: present.next().map(Into::into),
        installed_version,
        kept_versions: record
            .kept
            .iter()
            .map(|kept| kept.version().to_string())
            .collect(),
        history: record.history.clone(),
        conditions: vec![ready],
        last_updated: before.last_updated.clone(),
        ..Default::default()
    };
    let is_stranded = progress
        .short_of_head
        .as_ref()
        .is_some_and(|held| held.reason == "NoUpgradePath");
    status.state = status.current_csv.as_ref().map(|_| match () {
        () if status.current_csv != status.installed_csv => "UpgradePending".into(),
        () if is_stranded => "UpgradeAvailable".into(),
        () => "AtLatestKnown".into(),
    });
    if let (Some(policy), Some(offer)) = (&pass.policy, &offer) {
        describe_catalog(&mut status, &before, (policy, &record), offer);
    }
    describe_plan(pass, &mut status, &record, progress);
    describe_troubles(pass, &mut status, &record, standing, progress);
    write(context, subscription, status).await?;
    let label = names::operator_label(&key.package, &key.namespace);
    if record.current.is_some() && !subscription.labels().contains_key(&label) {
        context
            .watched
            .subscriptions
            .merge(
                &context.api,
                subscription,
                json!({"metadata": {"labels": {label: ""}}}),
            )
            .await?;
    }
    Ok(())
}

/// True if the operator runs as the spec demands. An update that it does not demand may be waiting.
fn ready(
    pass: &Pass,
    record: &Record,
    standing: Option<&Standing>,
    progress: &Progress,
) -> Condition {
    let waiting = progress.waiting.as_ref().map(|(_, problem)| problem);
    let stopped = progress
        .obstacle
        .as_ref()
        .or(waiting)
        .or(progress.error.as_ref());
    let not = |problem: &Problem| Condition::new(READY, false, problem.reason, &problem.message);
    let is_leaving = pass
        .subscription
        .as_ref()
        .is_some_and(|subscription| subscription.is_deleting());
    if let Some(problem) = progress
        .obstacle
        .as_ref()
        .filter(|_| pass.policy.is_none() || is_leaving)
    {
        return not(problem);
    }
    if let Some(problem) = standing.and_then(|standing| standing.problem.as_ref()) {
        // Why a stalled first install has no way forward matters more than that it has stalled.
        return not(progress
            .obstacle
            .as_ref()
            .filter(|found| record.current.is_none() && found.reason == UNSATISFIABLE)
            .unwrap_or(problem));
    }
    let Some(current) = record
        .current
        .as_ref()
        .filter(|_| standing.is_some() && record.target.is_none())
    else {
        let idle = match pass.is_suspended() {
            true => Problem::new(
                "Suspended",
                "Nothing is installed while spec.suspend is set.",
            ),
            false => Problem::new("InstallWaiting", "The install is under way."),
        };
        return not(stopped.unwrap_or(&idle));
    };
    if let Some(problem) = &progress.config {
        return not(problem);
    }
    let version = current.version();
    match pass
        .policy
        .as_ref()
        .and_then(|policy| policy.demanded(record))
        .filter(|range| !range.matches(version))
    {
        None => Condition::new(
            READY,
            true,
            "InstallSucceeded",
            &format!("Version {version} is installed and healthy."),
        ),
        Some(range) => {
            let failure = record.failed.last().map(|failure| failure.message.as_str());
            let cause = stopped
                .map(|problem| problem.message.as_str())
                .or(failure)
                .or(progress
                    .short_of_head
                    .as_ref()
                    .map(|held| held.message.as_str()));
            let cause = cause.unwrap_or("No upgrade leads there. To go back to a version that is not kept, set spec.upgrade.allowDowngrade.");
            let reason = stopped.map_or("VersionNotReached", |problem| problem.reason);
            Condition::new(
                READY,
                false,
                reason,
                &format!("Version {version} runs, but {range} is asked for. {cause}"),
            )
        }
    }
}

fn describe_catalog(
    status: &mut SubscriptionStatus,
    before: &SubscriptionStatus,
    (policy, record): (&Policy, &Record),
    offer: &Result<Offer, Problem>,
) {
    const UNHEALTHY: &str = "CatalogSourcesUnhealthy";
    let offer = match offer {
        Ok(offer) => offer,
        Err(problem) => {
            let reason = if problem.reason == "CatalogNotFound" {
                "NoCatalogSourcesFound"
            } else {
                "UnhealthyCatalogSourceFound"
            };
            return status.conditions.push(Condition::new(
                UNHEALTHY,
                true,
                reason,
                &problem.message,
            ));
        }
    };
    let (id, fault) = (offer.source.id(), offer.state.fault.as_ref());
    status.conditions.push(match fault {
        Some(fault) => Condition::new(
            UNHEALTHY,
            true,
            "UnhealthyCatalogSourceFound",
            &format!("{id} is stale: {}", fault.message),
        ),
        None => Condition::new(
            UNHEALTHY,
            false,
            "AllCatalogSourcesHealthy",
            &format!("{id} is healthy."),
        ),
    });
    let (catalog_source_ref, healthy) = (Reference::to(&offer.source.object), fault.is_none());
    let same = before
        .catalog_health
        .iter()
        .find(|old| old.catalog_source_ref == catalog_source_ref && old.healthy == healthy);
    let last_updated = same
        .and_then(|old| old.last_updated.clone())
        .or_else(|| Some(now()));
    status.catalog_health = vec![CatalogHealth {
        catalog_source_ref,
        healthy,
        last_updated,
    }];

    let Some(package) = offer.snapshot.catalog.packages.get(&policy.spec.package) else {
        return;
    };
    let channel = package
        .channels
        .get(policy.channel().unwrap_or(&package.default_channel));
    let head =
        channel.and_then(|channel| package.bundles.get(channel.edges.get(channel.head)?.bundle));
    let installed = record.current.as_ref();
    status.available_version = head
        .filter(|head| installed.is_none_or(|i| i.csv() != &*head.name))
        .map(|head| head.version.to_string());
    let bundle = package
        .bundles
        .iter()
        .find(|entry| installed.is_some_and(|installed| installed.csv() == &*entry.name));
    let deprecations = [
        ("PackageDeprecated", package.deprecation.as_deref()),
        (
            "ChannelDeprecated",
            channel.and_then(|channel| channel.deprecation.as_deref()),
        ),
        (
            "BundleDeprecated",
            bundle.and_then(|entry| entry.deprecation.as_deref()),
        ),
    ];
    let all = deprecations
        .iter()
        .filter_map(|(_, message)| *message)
        .collect::<Vec<_>>()
        .join("\n");
    for (kind, message) in deprecations.into_iter().chain([(
        "Deprecated",
        Some(all.as_str()).filter(|all| !all.is_empty()),
    )]) {
        status
            .conditions
            .extend(message.map(|message| Condition::new(kind, true, "Deprecated", message)));
    }
}

fn describe_plan(
    pass: &Pass,
    status: &mut SubscriptionStatus,
    record: &Record,
    progress: &Progress,
) {
    let plans = &pass.context.watched.plans;
    let waiting = record
        .plan
        .as_ref()
        .filter(|plan| plan.started.is_none())
        .map(|plan| &plan.name);
    let moving = record
        .target
        .as_ref()
        .and_then(|target| target.plan.as_ref());
    let last = record
        .history
        .iter()
        .rev()
        .find_map(|entry| entry.plan.as_ref());
    let own = waiting
        .or(moving)
        .or(last)
        .or(record.plan.as_ref().map(|plan| &plan.name));
    // What OLM last did stays on show until Keelson has a plan of its own.
    let inherited = pass
        .subscription
        .as_ref()
        .and_then(|s| s.status.as_ref()?.install_plan_ref.as_ref()?.name.as_ref());
    let is_complete = |plan: &std::sync::Arc<Parsed<crate::api::InstallPlan>>| {
        plan.status
            .as_ref()
            .is_some_and(|s| s.phase == PlanPhase::Complete)
    };
    let is_undecided = record.active().is_none() && record.waited_under_olm.is_none();
    let plan = match own {
        Some(name) => plans.get(&pass.key.namespace, name),
        None => inherited
            .and_then(|name| plans.get(&pass.key.namespace, name))
            .filter(|plan| {
                is_complete(plan) || (is_undecided && !plan.labels().contains_key(labels::PACKAGE))
            }),
    };
    if let Some(plan) = &plan {
        let id = plan.id();
        status.install_plan_ref = Some(Reference::to(&plan.object));
        status.installplan = Some(LegacyPlanReference {
            api_version: id.api_version,
            kind: id.kind,
            name: id.name,
            uuid: plan.uid().unwrap_or_default(),
        });
        status.install_plan_generation = plan.spec.generation;
    }
    if let Some((_, problem)) = &progress.waiting {
        let approved = plan
            .as_ref()
            .and_then(|plan| plan.status.as_ref())
            .is_some_and(|s| s.phase == PlanPhase::Installing);
        let reason = if approved {
            "Installing"
        } else {
            REQUIRES_APPROVAL
        };
        status.conditions.push(Condition::new(
            "InstallPlanPending",
            true,
            reason,
            &problem.message,
        ));
    } else if let Some(name) = moving.filter(|name| record.outcome_of(name).is_none()) {
        status.conditions.push(Condition::new(
            "InstallPlanPending",
            true,
            "Installing",
            &format!("InstallPlan {name} is being carried out."),
        ));
    }
    if let Some(failure) = record.failed.last() {
        let running: Option<&Version> = record.current.as_ref().map(|current| current.version());
        let outcome = match (&record.target, running) {
            (None, Some(version)) => format!("Version {version} runs."),
            (Some(target), Some(version)) if target.rollback => {
                format!("Rolling back to {version}.")
            }
            _ => String::new(),
        };
        let message = format!(
            "{} {outcome} To try again, give spec.upgrade.retry a new value.",
            failure.message
        );
        status.conditions.push(Condition::new(
            "InstallPlanFailed",
            true,
            "InstallCheckFailed",
            &message.replace("  ", " "),
        ));
    }
}

fn describe_troubles(
    pass: &Pass,
    status: &mut SubscriptionStatus,
    record: &Record,
    standing: Option<&Standing>,
    progress: &Progress,
) {
    if let Some(problem) = &progress.obstacle {
        status.conditions.extend(match problem.reason {
            CATALOG_LOADING => None,
            "UnpackingInProgress" => Some(raised("BundleUnpacking", problem)),
            "BundleUnpackFailed" => Some(raised("BundleUnpackFailed", problem)),
            UNSATISFIABLE => Some(raised("ResolutionFailed", problem)),
            _ if pass
                .subscription
                .as_ref()
                .is_some_and(|subscription| subscription.is_deleting()) =>
            {
                None
            }
            _ => Some(Condition::new(
                "ResolutionFailed",
                true,
                "ErrorPreventedResolution",
                &problem.message,
            )),
        });
    }
    let held = progress
        .waiting
        .as_ref()
        .map(|(_, problem)| problem)
        .filter(|problem| problem.reason != REQUIRES_APPROVAL);
    let pinned = record.hold.as_ref().map(|version| {
        Problem::new(
            "RolledBack",
            format!("Held at {version} by a rollback. `keelson rollback --release` lets it go on."),
        )
    });
    let suspended = pass
        .is_suspended()
        .then(|| Problem::new("Suspended", "spec.suspend stops upgrades and repairs."));
    let held = suspended
        .as_ref()
        .or(held)
        .or(pinned.as_ref())
        .or(progress.short_of_head.as_ref());
    status
        .conditions
        .extend(held.map(|problem| raised("UpgradeHeld", problem)));

    let mut warnings = standing
        .map(|standing| standing.warnings.clone())
        .unwrap_or_default();
    let left = record.current.iter().flat_map(|current| &current.crds_left);
    warnings.extend(left.map(|(crd, why)| format!("CRD {crd} was not rolled back: {why}.")));
    let approval = pass
        .subscription
        .as_ref()
        .and_then(|subscription| subscription.spec.install_plan_approval.as_deref());
    if let Some(odd) = approval
        .filter(|text| !["", "manual", "automatic"].contains(&text.trim().to_lowercase().as_str()))
    {
        warnings.push(format!(
            "spec.installPlanApproval is {odd:?}, which counts as Automatic."
        ));
    }
    warnings.extend(
        progress
            .error
            .iter()
            .map(|error| format!("{}; trying again.", error.message)),
    );
    if !warnings.is_empty() {
        status.conditions.push(Condition::new(
            "Warning",
            true,
            "NeedsAttention",
            &warnings.join("\n"),
        ));
    }
}

/// For a second Subscription to a package that the namespace already has.
pub async fn report_duplicate(
    context: &Context,
    extra: &Parsed<Subscription>,
    first: &Parsed<Subscription>,
) -> Result<()> {
    let message = format!(
        "{} already subscribes to {} in this namespace. Delete one of the two.",
        first.id(),
        first.spec.package
    );
    let status = SubscriptionStatus {
        observed_generation: extra.metadata.generation,
        conditions: vec![
            Condition::new(READY, false, "DuplicateSubscription", &message),
            Condition::new("ResolutionFailed", true, UNSATISFIABLE, &message),
        ],
        last_updated: extra
            .status
            .as_ref()
            .and_then(|status| status.last_updated.clone()),
        ..Default::default()
    };
    write(context, extra, status).await
}

async fn write(
    context: &Context,
    subscription: &Parsed<Subscription>,
    mut status: SubscriptionStatus,
) -> Result<()> {
    let before = subscription.status.clone().unwrap_or_default();
    Condition::stamp(
        &mut status.conditions,
        &before.conditions,
        subscription.metadata.generation,
        &now(),
    );
    if status == before {
        return Ok(());
    }
    status.last_updated = Some(now());
    context
        .watched
        .subscriptions
        .set_status(&context.api, subscription, &status)
        .await?;
    let publish = |severity, reason: &str, message: &str| {
        context.events.publish(
            Reference::to(&subscription.object),
            severity,
            reason,
            message,
        )
    };
    for entry in status
        .history
        .iter()
        .filter(|entry| !before.history.contains(entry))
    {
        let severity = if entry.event == Outcome::Failed {
            Severity::Warning
        } else {
            Severity::Normal
        };
        let message = format!(
            "Version {}. {}",
            entry.version,
            entry.message.as_deref().unwrap_or_default()
        );
        publish(severity, &format!("{:?}", entry.event), message.trim_end());
    }
    let mut said = Vec::new();
    for condition in status
        .conditions
        .iter()
        .filter(|condition| condition.holds() != (condition.kind == READY))
    {
        let is_new = Condition::find(&before.conditions, &condition.kind)
            .is_none_or(|old| old.reason != condition.reason);
        let (reason, message) = (
            condition.reason.as_deref().unwrap_or_default(),
            condition.message.as_deref().unwrap_or_default(),
        );
        if is_new && !said.contains(&message) {
            let routine = [
                "InstallWaiting",
                "Installing",
                REQUIRES_APPROVAL,
                CATALOG_LOADING,
                "UnpackingInProgress",
                "WaitingForDependency",
                "VersionRange",
            ];
            publish(
                if routine.contains(&reason) {
                    Severity::Normal
                } else {
                    Severity::Warning
                },
                reason,
                message,
            );
            said.push(message);
        }
    }
    Ok(())
}
