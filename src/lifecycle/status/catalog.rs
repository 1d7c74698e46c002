//! A CatalogSource's status.

use serde_json::json;

use crate::api::{
    CatalogSource, CatalogSourceStatus, Condition, ConnectionState, Parsed, Problem, Reason,
    Reference, cap_message,
};
use crate::lifecycle::{CatalogState, Index, Location, Snapshot, Write};
use crate::wording::some_of;

/// `lesser` is a fault that does not keep the catalog from being read.
pub fn of_catalog(
    snapshot: &Snapshot,
    source: &Parsed<CatalogSource>,
    state: &CatalogState,
    lesser: Option<Problem>,
) -> Option<Write> {
    let (before, now) = (source.status.clone().unwrap_or_default(), snapshot.now());
    let (index, problem) =
        (state.served.as_ref().map(|it| &*it.index), state.fault.clone().or(lesser));
    let mut conditions = conditions(index, state.fault.as_ref());
    Condition::stamp(&mut conditions, &before.conditions, source.metadata.generation, &now);
    let (digest, location) = index.map(|index| (index.digest.clone(), &index.location)).unzip();
    let unchanged = before.connection_state.as_ref().filter(|_| digest == before.digest);
    let since = unchanged.map_or(Some(now), |state| state.last_connect.clone());
    let status = CatalogSourceStatus {
        connection_state: Some(ConnectionState {
            address: location.map(Location::to_string),
            last_observed_state: if index.is_some() { "READY" } else { "TRANSIENT_FAILURE" }.into(),
            last_connect: since.clone(),
        }),
        packages: index.map(|index| index.catalog.packages.len() as i64),
        latest_image_registry_poll: since.filter(|_| matches!(location, Some(Location::Image(_)))),
        config_map_reference: match location {
            Some(Location::ConfigMap(id, _)) => Some(Reference::from(id)),
            _ => None,
        },
        registry_service: matches!(location, Some(Location::Server(_)))
            .then(|| json!({"protocol": "grpc"})),
        reason: problem.as_ref().map(|problem| problem.reason.name().into()),
        message: problem.as_ref().map(|problem| cap_message(&problem.message)),
        digest,
        conditions,
    };
    let read =
        index.filter(|_| unchanged.is_none()).map(|it| Reason::CatalogRead.because(serving(it)));
    let news = problem.filter(|_| status.reason != before.reason).or(read);
    (status != before)
        .then(|| Write::status(source, &status).announcing(Reference::to(&source.object), news))
}

fn serving(index: &Index) -> String {
    format!("Serving {} packages from {}.", index.catalog.packages.len(), index.digest)
}

fn conditions(index: Option<&Index>, fault: Option<&Problem>) -> Vec<Condition> {
    let Some(index) = index else {
        return Vec::from_iter(fault.map(|fault| Condition::of("Ready", false, fault)));
    };
    let mut conditions = vec![Condition::new("Ready", true, Reason::Serving, &serving(index))];
    if let Some(Problem { reason, message }) = fault {
        let message = format!("The last good content serves on, as a refresh failed: {message}");
        conditions.push(Condition::new("Stale", true, *reason, &message));
    }
    let skipped = &index.catalog.skipped;
    if !skipped.is_empty() {
        let faults =
            some_of(skipped.iter().map(|(package, fault)| format!("{package} ({fault})")), 5);
        let message =
            format!("Left out as invalid: {faults}. `keelson catalog validate` lists every fault.");
        conditions.push(Condition::new("PackagesSkipped", true, Reason::InvalidPackages, &message));
    }
    conditions
}
