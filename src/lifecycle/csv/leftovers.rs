//! The webhooks that another tool has left for an operator's APIs, and that nothing answers.

use serde_json::Value;

use crate::api::{Csv, ObjectId, kind};
use crate::json::Json;
use crate::lifecycle::{Flow, Listing, Snapshot, gather};

pub struct Leftover {
    pub id: ObjectId,
    pub is_down: bool,
}

/// The configurations of other tools whose webhooks must answer for `csv`'s APIs to be written.
pub fn webhooks(snapshot: &Snapshot, csv: &Csv) -> Flow<Vec<Leftover>> {
    let kinds = [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK];
    let lists = gather(kinds.map(|kind| snapshot.list(Listing::ForeignWebhooks(kind))))?;
    let intercepts = |rule: &Value| {
        let mut apis = csv.spec.owned_apis();
        apis.any(|api| rule.items("/apiGroups").iter().any(|group| group == api.resource().1))
    };
    let found = gather(lists.into_iter().flatten().map(|configuration| {
        let hooks = configuration.items("/webhooks").iter().filter(|hook| {
            hook["failurePolicy"] != "Ignore" && hook.items("/rules").iter().any(intercepts)
        });
        let services = hooks.filter_map(|hook| hook.pointer("/clientConfig/service"));
        let services = services.map(|it| kind::SERVICE.id(it.text("/namespace"), it.text("/name")));
        let down = gather(services.map(|service| is_down(snapshot, service)))?;
        Ok((!down.is_empty())
            .then(|| Leftover { id: ObjectId::of(configuration), is_down: down.contains(&true) }))
    }))?;
    Ok(found.into_iter().flatten().collect())
}

fn is_down(snapshot: &Snapshot, service: ObjectId) -> Flow<bool> {
    let slices = snapshot.list(Listing::Endpoints(service))?;
    let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
    Ok(endpoints.all(|endpoint| endpoint["conditions"]["ready"] == false))
}
