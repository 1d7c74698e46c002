//! What must exist before a CSV's Deployments are made: APIs, accounts and permissions.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::Verdict;
use crate::api::{
    ApiDescription, Csv, CsvPhase, ObjectId, RequirementStatus, Result, kind, labels,
};
use crate::cluster::Detail;
use crate::content::version::parse_kubernetes;
use crate::controller::{Context, rbac};
use crate::lifecycle::access::Held;
use crate::render::rbac::Grant;
use crate::render::{Owner, Scope};
use crate::wording::some_of;

const PRESENT: &str = "Present";
const ABSENT: &str = "NotPresent";
const UNSATISFIED: &str = "PresentNotSatisfied";
const UNAVAILABLE: &str = "PresentNotAvailable";
const DOWN: Detail = Detail::ApiService { available: false };

fn status(id: &ObjectId, (status, message): (&str, String)) -> RequirementStatus {
    let (group, version) = id.group_and_version();
    RequirementStatus {
        group: group.into(),
        version: version.into(),
        kind: id.kind.clone(),
        name: id.name.clone(),
        status: status.into(),
        message,
    }
}

/// The state of every requirement, or the verdict if one is not met. `granted` is what an approved
/// plan gives the CSV; anything beyond that must have come from an admin.
pub async fn check(
    context: &Context,
    csv: &Csv,
    scope: &Scope,
    granted: &[Grant],
) -> Result<Result<Vec<RequirementStatus>, Verdict>> {
    let spec = &csv.spec;
    let mut all: Vec<_> = spec
        .crds
        .owned
        .iter()
        .chain(&spec.crds.required)
        .map(|api| crd_status(context, api))
        .collect();
    for api in &spec.api_services.required {
        let id = kind::API_SERVICE.id("", &api.api_service());
        let state = match context.managed.get(&id).as_ref().map(|live| &live.detail) {
            Some(Detail::ApiService { available: true, .. }) => {
                (PRESENT, format!("{id} is available"))
            }
            Some(_) => (UNAVAILABLE, format!("{id} is not available")),
            None => (ABSENT, format!("{id} does not exist")),
        };
        all.push(status(&id, state));
    }
    for api in &spec.native_apis {
        all.push(native_status(context, api).await?);
    }
    if let Some((least, actual)) =
        spec.min_kube_version.as_deref().and_then(parse_kubernetes).zip(context.kube_version())
    {
        let state = if least <= actual { PRESENT } else { UNSATISFIED };
        let message = format!("it needs Kubernetes {least}, and this is {actual}");
        all.push(status(&kind::CSV.id("", &csv.name_any()), (state, message)));
    }
    let requested = Grant::requested_by(csv);
    let mut by_account: BTreeMap<&str, Vec<&Grant>> = BTreeMap::new();
    requested.iter().for_each(|grant| by_account.entry(&grant.account).or_default().push(grant));
    for (account, wanted) in by_account {
        let state = account_state(context, csv, scope, account, &wanted, granted).await?;
        all.push(status(&kind::SERVICE_ACCOUNT.id("", account), state));
    }
    let unmet: Vec<&str> =
        all.iter().filter(|one| one.status != PRESENT).map(|one| one.message.as_str()).collect();
    if unmet.is_empty() {
        return Ok(Ok(all));
    }
    let message = format!("Waiting for requirements: {}.", some_of(unmet, 3));
    Ok(Err(Verdict {
        requirements: all,
        ..Verdict::new(CsvPhase::Pending, "RequirementsNotMet", message)
    }))
}

fn crd_status(context: &Context, api: &ApiDescription) -> RequirementStatus {
    let (id, name) = (kind::CRD.id("", &api.name), &api.name);
    let live = context.managed.get(&id);
    let state = match live.as_ref().and_then(|live| live.as_crd()) {
        None => (ABSENT, format!("CRD {name} does not exist")),
        Some(crd) if !crd.served.contains(&api.version) && !crd.unserved.contains(&api.version) => {
            (ABSENT, format!("CRD {name} has no version {}", api.version))
        }
        Some(crd) => match &crd.pending {
            Some(why) => (UNAVAILABLE, format!("CRD {name} is not served, as {why}")),
            None => (PRESENT, format!("CRD {name} is established")),
        },
    };
    status(&id, state)
}

async fn native_status(context: &Context, api: &ApiDescription) -> Result<RequirementStatus> {
    let gvk = api.gvk();
    let api_version = format!("{}/{}", gvk.group, gvk.version).trim_start_matches('/').to_owned();
    let id = ObjectId {
        api_version,
        kind: gvk.kind.clone(),
        namespace: String::new(),
        name: String::new(),
    };
    // Discovery of an aggregated API that is down would hold up a worker with its retries.
    let server = kind::API_SERVICE.id("", &format!("{}.{}", gvk.version, gvk.group));
    if context.managed.get(&server).is_some_and(|live| live.detail == DOWN) {
        let message =
            format!("the server of {gvk} is down; see kubectl get apiservice {}", server.name);
        return Ok(status(&id, (UNAVAILABLE, message)));
    }
    let state = match crate::api::optional(context.api.resource(&id).await)? {
        Some(_) => (PRESENT, format!("{gvk} is served")),
        None => {
            context.managed.listen_to_all(kind::CRD);
            context.tasks.again_in(rbac::RECHECK * 6);
            (ABSENT, format!("the cluster does not serve {gvk}"))
        }
    };
    Ok(status(&id, state))
}

async fn account_state(
    context: &Context,
    csv: &Csv,
    scope: &Scope,
    account: &str,
    wanted: &[&Grant],
    granted: &[Grant],
) -> Result<(&'static str, String)> {
    let satisfied = (PRESENT, format!("ServiceAccount {account} has its permissions"));
    let is_granted = |wanted: &&Grant| {
        let given = granted.iter().filter(|given| {
            given.account == account && (given.cluster_wide || !wanted.cluster_wide)
        });
        let given: Vec<&Grant> = given.collect();
        given.contains(wanted)
            || (!given.is_empty()
                && Held(given.iter().flat_map(|g| g.rules.clone()).collect())
                    .lacks(&wanted.rules)
                    .is_empty())
    };
    if wanted.iter().all(is_granted) {
        return Ok(satisfied);
    }
    let id = kind::SERVICE_ACCOUNT.id(&scope.namespace, account);
    if context.named.get(&id).await?.is_none() {
        return Ok((ABSENT, format!("{id} does not exist")));
    }
    // What was given to another CSV goes away with that one.
    let replaced = csv.spec.replaces.as_deref().filter(|_| granted.is_empty());
    if let Some((replaced, live)) = replaced.zip(context.managed.get(&id))
        && Owner::new(kind::CSV, &scope.namespace, replaced).owns(&live.labels)
    {
        return Ok((
            UNSATISFIED,
            format!("{id} belongs to {replaced}, and would be removed with it"),
        ));
    }
    let owner = Owner::new(kind::CSV, &scope.namespace, &csv.name_any());
    let counts = |binding: &BTreeMap<String, String>| {
        !binding.contains_key(labels::OWNER) || owner.owns(binding)
    };
    let mut holder = rbac::Account::new(context, &scope.namespace, account, &counts);
    for grant in wanted {
        // As under OLM, namespaced permissions are asked for only in the CSV's own namespace.
        let place = if grant.cluster_wide { "" } else { &scope.namespace };
        if let Some(rule) = holder.held_in(place).await?.lacks(&grant.rules).first() {
            context.tasks.again_in(rbac::RECHECK);
            let reach = if grant.cluster_wide { "across the cluster" } else { "in its namespace" };
            return Ok((
                UNSATISFIED,
                format!(
                    "{id} lacks {rule} {reach}, which only an admin or an approved plan can grant"
                ),
            ));
        }
    }
    Ok(satisfied)
}
