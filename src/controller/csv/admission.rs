//! Whether a CSV may run under its OperatorGroup at all.

use std::collections::BTreeSet;

use kube::ResourceExt;

use crate::api::{Csv, CsvPhase, CsvSpec, Parsed, Result};
use crate::controller::{Context, Problem, group};
use crate::render::{Scope, crd, webhook};

const OWNER_CONFLICT: &str = "OwnerConflict";
const GROUP_CONFLICT: &str = "InterOperatorGroupOwnerConflict";
const STATIC_GROUP: &str = "CannotModifyStaticOperatorGroupProvidedAPIs";

/// Whether `csv` has been refused its APIs, and so provides none.
pub fn is_shut_out(csv: &Csv) -> bool {
    let reasons = [
        OWNER_CONFLICT,
        GROUP_CONFLICT,
        STATIC_GROUP,
        "UnsupportedOperatorGroup",
        "NoTargetNamespaces",
    ];
    let reason = csv.status.as_ref().and_then(|status| status.reason.as_deref());
    reason.is_some_and(|reason| reasons.contains(&reason))
}

/// The faults that show in a CSV and its group alone.
pub fn check_spec(spec: &CsvSpec, scope: &Scope) -> Result<(), Problem> {
    if spec.install.strategy != "deployment" {
        let message = format!(
            "spec.install.strategy is {:?}, and must be deployment.",
            spec.install.strategy
        );
        return Err(Problem::new("InvalidInstallStrategy", message));
    }
    crd::check_owned_apis(spec)
        .map_err(|message| Problem::new("InvalidInstallStrategy", message))?;
    scope.admits(spec).map_err(|(reason, message)| Problem::new(reason, message))?;
    webhook::check(spec).map_err(|message| Problem::new("InvalidWebhookDescription", message))
}

pub async fn admit(
    context: &Context,
    csv: &Parsed<Csv>,
    scope: &Scope,
) -> Result<Result<(), Problem>> {
    if let Some(fault) = &csv.fault {
        return Ok(Err(Problem::new("InvalidInstallStrategy", fault)));
    }
    let checked = check_spec(&csv.spec, scope).and_then(|()| check_apis(context, csv, scope));
    match checked {
        Ok(()) => group::check_account(context, scope).await,
        Err(problem) => Ok(Err(problem)),
    }
}

/// Plans are checked before they start. This is for CSVs that come by hand, and for groups that
/// come to overlap later. The CSV that came first keeps the API.
fn check_apis(context: &Context, csv: &Parsed<Csv>, scope: &Scope) -> Result<(), Problem> {
    let apis: BTreeSet<String> = csv.spec.owned_apis().map(|api| api.gvk().to_string()).collect();
    check_static_groups(context, &apis, scope)?;
    let (id, everything) = (csv.id(), context.watched.csvs.topic("", ""));
    let installs = context.ledger.peek_all();
    let own = installs.iter().find(|install| install.accounts_for(&id.namespace, &id.name));
    let is_family = |other: &Csv| {
        let name = other.name_any();
        other.namespace().as_ref() == Some(&id.namespace)
            && (name == id.name
                || csv.spec.replaces.as_ref() == Some(&name)
                || other.spec.replaces.as_ref() == Some(&id.name)
                || own.is_some_and(|install| install.has_csv(&name)))
    };
    let seniority = |csv: &Parsed<Csv>| {
        (
            csv.phase() == CsvPhase::Unknown || is_shut_out(csv),
            csv.phase() != CsvPhase::Succeeded,
            csv.creation_timestamp(),
            csv.id(),
        )
    };
    for other in context.watched.csvs.list("") {
        let Some(api) = other
            .spec
            .owned_apis()
            .find(|api| csv.spec.owned_apis().any(|ours| ours.resource() == api.resource()))
        else {
            continue;
        };
        if is_family(&other)
            || other.is_deleting()
            || is_shut_out(&other)
            || seniority(csv) < seniority(&other)
        {
            continue;
        }
        let elsewhere = other.id().namespace;
        if group::scope(context, &elsewhere).is_ok_and(|theirs| theirs.overlaps(scope)) {
            let reason = if elsewhere == id.namespace { OWNER_CONFLICT } else { GROUP_CONFLICT };
            let message = format!(
                "{} already owns {} for the same namespaces. Remove one of the two, or narrow their OperatorGroups.",
                other.id(),
                api.name
            );
            return Err(Problem::new(reason, message));
        }
    }
    context.tasks.ignore(&everything);
    Ok(())
}

/// A static group's list of APIs is the admin's: it admits those, and keeps them from other groups.
fn check_static_groups(
    context: &Context,
    apis: &BTreeSet<String>,
    scope: &Scope,
) -> Result<(), Problem> {
    for fixed in group::static_groups(context) {
        let (id, listed) = (fixed.id(), group::listed_apis(&fixed));
        if id.namespace == scope.namespace {
            if let Some(api) = apis.iter().find(|api| !listed.contains(api)) {
                let message = format!(
                    "{id} has static provided APIs, and its olm.providedAPIs annotation lacks {api}."
                );
                return Err(Problem::new(STATIC_GROUP, message));
            }
        } else if let Some(api) = apis.iter().find(|api| listed.contains(api))
            && group::scope(context, &id.namespace).is_ok_and(|theirs| theirs.overlaps(scope))
        {
            return Err(Problem::new(
                GROUP_CONFLICT,
                format!("{id} reserves {api} for the same namespaces."),
            ));
        }
    }
    Ok(())
}
