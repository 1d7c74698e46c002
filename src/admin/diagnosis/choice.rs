//! The links that lead up to an install. They rest on the Subscription's status, so a tenant needs
//! no right to read a global catalog.

use kube::ResourceExt;

use super::Link;
use super::LinkState::{Broken, Ok, Waiting};
use crate::admin::read::Shared;
use crate::admin::{Installed, Notice, Plan, PlanState};
use crate::api::{
    Condition, HOME_NAMESPACE, Health, OperatorGroup, Reason, Stage, Subscription,
    SubscriptionStatus,
};
use crate::wording::some_of;

pub fn links(
    operator: &Installed,
    subscription: &Subscription,
    group: Vec<Link>,
    open: Option<&Plan>,
) -> Vec<Link> {
    let status = subscription.status.clone().unwrap_or_default();
    let catalog = catalog(operator, &status);
    let is_blocked = catalog.state != Ok || group.iter().any(Link::is_broken);
    let mut links = vec![catalog, resolution(operator, &status, is_blocked)];
    links.extend(group);
    links.push(plan(operator, &status, open.map(|plan| plan.state)));
    links
}

fn catalog(operator: &Installed, status: &SubscriptionStatus) -> Link {
    let Some(found) = Condition::find(&status.conditions, "CatalogSourcesUnhealthy") else {
        return Stage::Catalog.not_reached();
    };
    let [name, namespace] = [&operator.catalog, &operator.catalog_namespace]
        .map(|it| it.as_deref().unwrap_or_default());
    let is = |state| Stage::Catalog.is(state, found.message.clone().unwrap_or_default()).of(name);
    match Reason::parse(&operator.reason) {
        _ if !found.holds() => is(Ok),
        Some(Reason::CatalogLoading) => is(Waiting),
        // One that exists has an entry here.
        _ if status.catalog_health.is_empty() => is(Broken).remedy(format!(
            "Create it, or set spec.source to one of: kubectl -n {namespace} get catalogsources"
        )),
        _ => is(Broken).remedy(format!(
            "Check its image, pull Secrets and signature: kubectl -n {namespace} describe catalogsource {name}"
        )),
    }
}

pub fn unmet_spec(operator: &Installed, message: &str) -> Link {
    let Installed { namespace, name, reason, .. } = operator;
    // No edit of the spec helps, and the message has the remedy.
    if Reason::parse(reason) == Some(Reason::RecordUnreadable) {
        return Stage::Resolution.is(Broken, message);
    }
    Stage::Resolution.is(Broken, message).remedy(format!(
        "Supply what is missing, or ask for something else: kubectl -n {namespace} edit subscription {name}"
    ))
}

fn resolution(operator: &Installed, status: &SubscriptionStatus, is_blocked: bool) -> Link {
    let raised = |kind| Notice::raised(&status.conditions, kind);
    let stage = Stage::Resolution;
    if operator.health == Health::Unknown {
        return stage.is(Waiting, &operator.message).remedy(format!(
            "If this lasts, see that the controller runs: kubectl -n {HOME_NAMESPACE} logs deployment/keelson"
        ));
    }
    if Reason::parse(&operator.reason).is_some_and(|reason| reason.stage() == Stage::Spec) {
        return match operator.health {
            Health::Failing => unmet_spec(operator, &operator.message),
            // Each message has its remedy.
            _ => stage.is(Waiting, &operator.message),
        };
    }
    if let Some(failure) = raised("BundleUnpackFailed") {
        let remedy = "See that the cluster can pull the bundle with the catalog's pull Secrets.";
        return stage.is(Broken, failure.message).remedy(remedy);
    }
    let is_refusal = |it: &Notice| it.reason == Reason::ConstraintsNotSatisfiable.name();
    match (raised("ResolutionFailed"), raised("BundleUnpacking"), &status.current_csv) {
        (Some(failure), ..) if !is_blocked || is_refusal(&failure) => {
            unmet_spec(operator, &failure.message)
        }
        (None, Some(pulling), _) => stage.is(Waiting, pulling.message),
        (None, _, Some(csv)) => stage.is(Ok, "It is the chosen version.").of(csv),
        _ => stage.not_reached(),
    }
}

pub fn group(operator: &Installed, groups: &[Shared<OperatorGroup>]) -> Link {
    let (stage, namespace) = (Stage::OperatorGroup, &operator.namespace);
    // A report on the number of groups may be older than `groups`.
    let is_unfit = Reason::parse(&operator.reason).is_some_and(|it| {
        it.stage() == stage
            && !matches!(it, Reason::NoOperatorGroup | Reason::TooManyOperatorGroups)
    });
    match groups {
        [] => stage
            .is(Broken, format!("Namespace {namespace} has no OperatorGroup."))
            .remedy("Create one. With an empty spec, its operators watch all namespaces."),
        [only] if is_unfit => {
            let name = only.name_any();
            stage.is(Broken, &operator.message).of(&name).remedy(format!(
                "Mend its targets or its account: kubectl -n {namespace} edit operatorgroup {name}"
            ))
        }
        [only] => {
            let targets = only.status.iter().flat_map(|status| &status.namespaces);
            let named = targets.map(|name| if name.is_empty() { "all namespaces" } else { name });
            let named = Some(some_of(named, 5)).filter(|named| !named.is_empty());
            let message = format!("It targets {}.", named.as_deref().unwrap_or("nothing yet"));
            stage.is(Ok, message).of(&only.name_any())
        }
        several => {
            let names = some_of(several.iter().map(|group| group.name_any()), 5);
            stage
                .is(Broken, format!("Namespace {namespace} has several OperatorGroups: {names}."))
                .remedy("Delete all but one.")
        }
    }
}

/// `open` is the state of a plan that has not started, which the Subscription may not tell of.
fn plan(operator: &Installed, status: &SubscriptionStatus, open: Option<PlanState>) -> Link {
    let raised = |kind| Notice::raised(&status.conditions, kind);
    let name = status.install_plan_ref.as_ref().and_then(|plan| plan.name.as_deref());
    let is = |state, message: &str| Stage::Plan.is(state, message).of(name.unwrap_or_default());
    let command =
        |verb| format!("keelson {verb} -n {} {}", operator.namespace, name.unwrap_or_default());
    let pending = raised("InstallPlanPending");
    // Some holds, such as a version range, have no plan that waits.
    let is_of_a_plan = |hold: &&Notice| {
        let reason = Reason::parse(&hold.reason);
        reason.is_none_or(|it| it.stage() != Stage::Resolution && it != Reason::RolledBack)
    };
    let read_it = format!("Read the plan: {}", command("diff"));
    let hold = operator.held.as_ref().filter(|_| pending.is_some()).filter(is_of_a_plan);
    match (hold, pending, raised("InstallPlanFailed")) {
        _ if open == Some(PlanState::Approved) => {
            is(Waiting, "It is approved, and has not started.").remedy(format!(
                "See that the controller runs and spec.suspend is not set. To call it off: {}",
                command("reject")
            ))
        }
        (Some(hold), ..) if hold.reason == Reason::Regressed.name() => {
            is(Waiting, "It waits for the running version to pass its verification.")
        }
        (Some(hold), ..) => {
            let is_refused = Health::of_unready(&hold.reason) == Health::Failing;
            is(if is_refused { Broken } else { Waiting }, &hold.message).remedy(read_it)
        }
        _ if open == Some(PlanState::Held) => is(Waiting, "It is held.").remedy(read_it),
        _ if open == Some(PlanState::Rejected) => is(Waiting, "It was rejected.").remedy(read_it),
        _ if operator.needs_approval || open.is_some() => is(Waiting, "It needs approval.")
            .remedy(format!("Read and approve it: {}", command("approve"))),
        (_, Some(pending), _) => is(Ok, &pending.message),
        (.., Some(failure)) => is(Broken, &failure.message)
            .remedy("Mend the cause, then give spec.upgrade.retry a new value."),
        _ if name.is_some() => is(Ok, "It has ended."),
        _ if operator.csv.is_some() => is(Ok, "None is needed."),
        _ => Stage::Plan.not_reached(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::LinkState;

    fn state_with_hold(reason: Reason) -> LinkState {
        let raised = |kind: &str, reason: Reason| Condition {
            kind: kind.into(),
            status: "True".into(),
            reason: Some(reason.to_string()),
            ..Condition::default()
        };
        let conditions =
            vec![raised("UpgradeHeld", reason), raised("InstallPlanPending", Reason::Installing)];
        let held = Notice::raised(&conditions, "UpgradeHeld");
        let status = SubscriptionStatus { conditions, ..Default::default() };
        plan(&Installed { held, ..Default::default() }, &status, None).state
    }

    #[test]
    fn a_hold_shows_on_the_plan_only_if_it_is_the_plans_and_is_broken_only_if_a_fault() {
        for (state, reasons) in [
            (Ok, [Reason::VersionRange, Reason::RolledBack, Reason::Suspended]),
            (Waiting, [Reason::Hazard, Reason::ConfigHeld, Reason::Soaking]),
            (Broken, [Reason::DryRunFailed, Reason::Forbidden, Reason::NewerCrd]),
        ] {
            assert_eq!(reasons.map(state_with_hold), [state; 3], "{reasons:?}");
        }
        assert_eq!(state_with_hold(Reason::Regressed), Waiting);
    }
}
