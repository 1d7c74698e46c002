//! A CatalogSource's status.

use serde_json::{Value, json};

use crate::api::{
    CatalogSource, CatalogSourceStatus, Condition, ConfigMapReference, ConnectionState, ObjectId,
    Parsed, Problem, Reason, Reference, cap_message,
};
use crate::lifecycle::{CatalogState, Index, Location, Snapshot, Write};
use crate::wording::some_of;

/// `lesser` is a fault that does not keep the catalog from being read.
pub fn of_catalog(
    snapshot: &Snapshot,
    source: &Parsed<CatalogSource>,
    (state, config_map): (&CatalogState, Option<&Value>),
    lesser: Option<Problem>,
    of_template: Vec<Condition>,
) -> Option<Write> {
    let (before, now) = (source.status.clone().unwrap_or_default(), snapshot.now());
    let (index, problem) =
        (state.served.as_ref().map(|it| &*it.index), state.fault.clone().or(lesser));
    let mut conditions = conditions(index, state.fault.as_ref());
    conditions.extend(of_template);
    Condition::stamp(&mut conditions, &before.conditions, source.metadata.generation, &now);
    let (digest, location) = index.map(|index| (index.digest.clone(), &index.location)).unzip();
    let unchanged = before.connection_state.as_ref().filter(|_| digest == before.digest);
    let since = unchanged.map_or(Some(now.clone()), |state| state.last_connect.clone());
    let known = before.config_map_reference.as_ref();
    let refer = |id: &ObjectId, found: &Value| {
        let field = |name: &str| found[name].as_str().map(String::from);
        let same = known.filter(|it| it.resource_version == field("resourceVersion"));
        ConfigMapReference {
            object: Reference { uid: field("uid"), ..Reference::from(id) },
            resource_version: field("resourceVersion"),
            last_update_time: same.map_or(Some(now.clone()), |it| it.last_update_time.clone()),
        }
    };
    let status = CatalogSourceStatus {
        connection_state: Some(ConnectionState {
            address: location.map(Location::to_string),
            last_observed_state: if index.is_some() { "READY" } else { "TRANSIENT_FAILURE" }.into(),
            last_connect: since.clone(),
        }),
        packages: index.map(|index| index.catalog.packages.len() as i64),
        latest_image_registry_poll: since.filter(|_| matches!(location, Some(Location::Image(_)))),
        config_map_reference: match location {
            Some(Location::ConfigMap(id, _)) => {
                config_map.map(|it| refer(id, it)).or(known.cloned())
            }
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
    for (kind, fate, packages) in [
        ("PackagesSkipped", "Left out as invalid", &index.catalog.skipped),
        ("PackagesFlawed", "Served, although invalid", &index.catalog.flawed),
    ] {
        let faults = some_of(packages.iter().map(|(name, fault)| format!("{name} ({fault})")), 5);
        let message = format!("{fate}: {faults}. `keelson catalog validate` lists every fault.");
        let condition = Condition::new(kind, true, Reason::InvalidPackages, &message);
        conditions.extend((!packages.is_empty()).then_some(condition));
    }
    conditions
}
