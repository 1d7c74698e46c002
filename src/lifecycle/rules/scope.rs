//! The scope that its OperatorGroup gives a namespace.

use kube::ResourceExt;
use kube::core::Selector;

use crate::api::{OperatorGroup, Parsed, Problem, Reason, kind, labels};
use crate::lifecycle::{Flow, Snapshot, View};
use crate::render::Scope;
use crate::wording::some_of;

pub fn of(view: &View, namespace: &str) -> Result<Scope, Problem> {
    match Vec::from_iter(view.groups.within(namespace)).as_slice() {
        [group] => of_group(view, group).map_err(|fault| {
            Reason::UnsupportedOperatorGroup.because(format!("{} is invalid: {fault}", group.id()))
        }),
        [] => Err(Reason::NoOperatorGroup.because(format!(
            "Namespace {namespace} has no OperatorGroup. Create one; with an empty spec, its \
             operators watch all namespaces."
        ))),
        several => Err(Reason::TooManyOperatorGroups.because(format!(
            "Namespace {namespace} has several OperatorGroups: {}. Delete all but one.",
            some_of(several.iter().map(|group| group.name_any()), 5)
        ))),
    }
}

pub fn of_group(view: &View, group: &Parsed<OperatorGroup>) -> Result<Scope, String> {
    group.fault.clone().map_or(Ok(()), Err)?;
    let select = |selector: &Selector| {
        let matching = view.namespaces.all().filter(|it| it.is_selected_by(selector));
        matching.map(|namespace| namespace.name.clone()).collect()
    };
    Scope::of(group, &select, &|name| view.is_open(name))
}

/// Waits unless operators may be installed under `scope` at present.
pub fn check_account(snapshot: &Snapshot, scope: &Scope) -> Flow<()> {
    let (options, namespace) = (snapshot.options, &scope.namespace);
    let group = || kind::OPERATOR_GROUP.id(namespace, &scope.group);
    let problem = match &scope.service_account {
        Some(name) if snapshot.watch(&kind::SERVICE_ACCOUNT.id(namespace, name))?.is_none() => {
            Reason::ServiceAccountNotFound.because(format!(
                "{} installs as ServiceAccount {name}, which does not exist. Create it.",
                group()
            ))
        }
        None if options.require_service_account && !options.trusted_namespaces.contains(namespace) => {
            Reason::ServiceAccountRequired.because(format!(
                "This cluster requires spec.serviceAccountName in {}. Ask its admin for an account.",
                group()
            ))
        }
        _ => return Ok(()),
    };
    Err(problem.into())
}

pub fn listed_apis(group: &Parsed<OperatorGroup>) -> Vec<String> {
    let listed = group.annotation(labels::PROVIDED_APIS).unwrap_or_default().split(',');
    listed.map(str::trim).filter(|api| !api.is_empty()).map(Into::into).collect()
}
