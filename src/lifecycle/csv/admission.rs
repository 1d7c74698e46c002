//! Whether a CSV may run under its OperatorGroup at all, and which CSV takes over from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::{Csv, CsvPhase, CsvSpec, Parsed, Problem, Reason, labels};
use crate::json::{Json, typed};
use crate::lifecycle::{
    Draft, Flow, LONGEST_CHAIN, Operation, Topic, View, Write, authority, scope,
};
use crate::render::{Scope, crd, webhook};

/// Gives `csv` its group's annotations and the finalizer, if it lacks them.
pub fn join_group(draft: &Draft, csv: &Parsed<Csv>, scope: &Scope) -> Flow<()> {
    let wrong = scope.annotations().into_iter().filter(|(key, it)| csv.annotation(key) != Some(it));
    let wrong: Value = wrong.collect();
    let patch = (wrong != json!({})).then(|| json!({"metadata": {"annotations": wrong}}));
    draft.write(patch.map(|patch| Operation::Patch(patch).on(csv.id())))?;
    draft.write(Write::finalizer(csv, labels::CSV_FINALIZER, true))
}

/// The CSVs that replace `csv`.
pub fn successors<'a>(
    view: &'a View,
    csv: &'a Parsed<Csv>,
) -> impl Iterator<Item = &'a Arc<Parsed<Csv>>> {
    view.csvs_under(Topic::successors(csv.home(), csv.name())).filter(|other| {
        let replaces = other.spec.replaces.as_deref() == Some(csv.name());
        // Two that name each other would otherwise both be removed.
        let is_mutual = csv.spec.replaces.as_deref() == Some(other.name());
        other.home() == csv.home() && replaces && !is_mutual && !other.is_deleting()
    })
}

/// Whether `next`, or a CSV that replaces it in turn, has succeeded.
pub fn has_taken_over<'a>(draft: &Draft<'a>, next: &'a Arc<Parsed<Csv>>) -> bool {
    let chain = std::iter::successors(Some(next), |csv| successors(draft.view, csv).next());
    chain.take(LONGEST_CHAIN).any(|csv| {
        draft.until([Topic::object(&csv.id()), Topic::successors(csv.home(), csv.name())]);
        csv.phase() == CsvPhase::Succeeded
    })
}

/// The faults that show in a CSV and its group alone.
pub fn check_spec(spec: &CsvSpec, scope: &Scope) -> Result<(), Problem> {
    let strategy = &spec.install.strategy;
    if strategy != "deployment" {
        let message = format!("spec.install.strategy is {strategy:?}, and must be deployment.");
        return Err(Reason::InvalidInstallStrategy.because(message));
    }
    crd::check_owned_apis(spec).map_err(|fault| Reason::InvalidInstallStrategy.because(fault))?;
    scope.admits(spec)?;
    webhook::check(spec).map_err(|fault| Reason::InvalidWebhookDescription.because(fault))
}

/// Waits unless `csv` may run.
pub fn admit(draft: &Draft, csv: &Parsed<Csv>, scope: &Scope) -> Flow<()> {
    if let Some(fault) = &csv.fault {
        return Err(Reason::InvalidInstallStrategy.because(fault).into());
    }
    check_spec(&csv.spec, scope)?;
    check_static_groups(draft, csv, scope)?;
    check_apis(draft, csv, scope)?;
    scope::check_account(draft, scope)
}

/// Plans are checked before they start. This is for CSVs that come by hand, and for groups that
/// come to overlap later. The CSV that came first keeps the API.
fn check_apis(draft: &Draft, csv: &Parsed<Csv>, scope: &Scope) -> Result<(), Problem> {
    let is_family = |other: &Parsed<Csv>| {
        other.home() == csv.home()
            && (other.name() == csv.name()
                || draft.predecessors(csv.home(), csv.name()).any(|it| it.name() == other.name())
                || draft.predecessors(csv.home(), other.name()).any(|it| it.name() == csv.name())
                || draft
                    .install_of(csv.home(), csv.name())
                    .is_some_and(|it| it.has_csv(other.name())))
    };
    // A tenant must not keep an API from the admin by claiming it first.
    let is_tenants = |csv: &Parsed<Csv>| {
        let revision = draft.install_of(csv.home(), csv.name()).and_then(|it| it.active());
        !authority::is_vouched_for(draft, csv.home(), revision)
    };
    let seniority = |csv: &Parsed<Csv>| {
        let is_out = csv.phase() == CsvPhase::Unknown || csv.is_shut_out();
        (
            is_tenants(csv),
            is_out,
            csv.phase() != CsvPhase::Succeeded,
            csv.creation_timestamp(),
            csv.id(),
        )
    };
    for api in csv.spec.owned_apis() {
        let topic = Topic::api_owners(api.resource());
        draft.until(is_tenants(csv).then_some(topic));
        let senior = draft.csvs_under(topic).find(|other| {
            other.spec.owned_apis().any(|theirs| theirs.resource() == api.resource())
                && !lets_go(draft, csv, other, api.resource())
                && !(is_family(other) || other.is_deleting() || other.is_shut_out())
                && seniority(other) < seniority(csv)
                && scope::of(draft, other.home()).is_ok_and(|theirs| theirs.overlaps(scope))
        });
        let Some(senior) = senior else { continue };
        draft.until([topic]);
        let reason = match senior.home() == csv.home() {
            true => Reason::OwnerConflict,
            false => Reason::InterOperatorGroupOwnerConflict,
        };
        return Err(reason.because(format!(
            "{} already owns {} for the same namespaces. Remove one of the two, or narrow their \
             OperatorGroups.",
            senior.id(),
            api.name
        )));
    }
    Ok(())
}

/// Whether `other` is being replaced by a version that hands the API to `csv`, or is being given up.
fn lets_go(view: &View, csv: &Parsed<Csv>, other: &Parsed<Csv>, api: (&str, &str)) -> bool {
    let install =
        view.install_of(other.home(), other.name()).filter(|_| other.home() == csv.home());
    install.is_some_and(|install| {
        install.active().is_none_or(|active| {
            let spec = typed::<CsvSpec>("", active.outline.csv.at("/spec"));
            active.csv() != other.name()
                && spec.is_ok_and(|it| it.owned_apis().all(|it| it.resource() != api))
        })
    })
}

/// A static group's list of APIs is the admin's: it admits those, and keeps them from other groups.
fn check_static_groups(view: &View, csv: &Csv, scope: &Scope) -> Result<(), Problem> {
    for fixed in view.static_groups() {
        let apis = BTreeSet::from_iter(csv.spec.owned_apis().map(|api| api.gvk().to_string()));
        let (id, listed) = (fixed.id(), scope::listed_apis(fixed));
        if id.namespace == scope.namespace {
            if let Some(api) = apis.iter().find(|api| !listed.contains(api)) {
                return Err(Reason::CannotModifyStaticOperatorGroupProvidedAPIs.because(format!(
                    "{id} has static provided APIs, and its olm.providedAPIs annotation lacks {api}."
                )));
            }
        } else if let Some(api) = apis.iter().find(|api| listed.contains(api))
            && scope::of(view, &id.namespace).is_ok_and(|theirs| theirs.overlaps(scope))
        {
            let message = format!("{id} reserves {api} for the same namespaces.");
            return Err(Reason::InterOperatorGroupOwnerConflict.because(message));
        }
    }
    Ok(())
}
