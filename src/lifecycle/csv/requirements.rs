//! What must exist before a CSV's Deployments are made: APIs, accounts and permissions.

use std::collections::BTreeMap;

use super::verdict::Verdict;
use crate::api::{
    ApiDescription, Csv, CsvPhase, ObjectId, Parsed, Reason, RequirementStatus, kind, labels,
    optional,
};
use crate::content::version::parse_kubernetes;
use crate::lifecycle::access::Held;
use crate::lifecycle::account::{self, RECHECK};
use crate::lifecycle::{Account, Catch, Detail, Draft, Flow, Topic, View};
use crate::render::rbac::Grant;
use crate::render::{Owner, Scope};
use crate::wording::some_of;

const PRESENT: &str = "Present";
const ABSENT: &str = "NotPresent";
const UNSATISFIED: &str = "PresentNotSatisfied";
const UNAVAILABLE: &str = "PresentNotAvailable";

/// One of the four words above, and a sentence.
type Finding = (&'static str, String);

fn status(id: &ObjectId, (status, message): Finding) -> RequirementStatus {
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
pub fn check(
    draft: &Draft,
    csv: &Parsed<Csv>,
    scope: &Scope,
    granted: &[Grant],
) -> Flow<Result<Vec<RequirementStatus>, Verdict>> {
    let spec = &csv.spec;
    let crds = spec.crds.owned.iter().chain(&spec.crds.required);
    let mut all = Vec::from_iter(crds.map(|api| crd_status(draft, api)));
    for api in &spec.api_services.required {
        let id = kind::API_SERVICE.id("", &api.api_service());
        let finding = match draft.live(&id).map(|live| &live.detail) {
            Some(Detail::ApiService { available: true }) => (PRESENT, format!("{id} is available")),
            Some(_) => (UNAVAILABLE, format!("{id} is not available")),
            None => (ABSENT, format!("{id} does not exist")),
        };
        all.push(status(&id, finding));
    }
    for api in &spec.native_apis {
        all.push(native_status(draft, api)?);
    }
    let least = spec.min_kube_version.as_deref().and_then(parse_kubernetes);
    if let Some((least, actual)) = least.zip(draft.kube_version()) {
        let state = if least <= *actual { PRESENT } else { UNSATISFIED };
        let message = format!("it needs Kubernetes {least}, and this is {actual}");
        all.push(status(&kind::CSV.id("", csv.name()), (state, message)));
    }
    let requested = Grant::requested_by(csv);
    let mut by_account: BTreeMap<&str, Vec<&Grant>> = BTreeMap::new();
    requested.iter().for_each(|grant| by_account.entry(&grant.account).or_default().push(grant));
    for (name, wanted) in by_account {
        let account = Account { namespace: scope.namespace.clone(), name: name.into() };
        let finding = account_state(draft, csv, &account, &wanted, granted)?;
        all.push(status(&kind::SERVICE_ACCOUNT.id("", name), finding));
    }
    let unmet = some_of(all.iter().filter(|it| it.status != PRESENT).map(|it| &it.message), 3);
    if unmet.is_empty() {
        return Ok(Ok(all));
    }
    let cause = Reason::RequirementsNotMet.because(format!("Waiting for requirements: {unmet}."));
    Ok(Err(Verdict { requirements: all, ..Verdict::new(CsvPhase::Pending, cause) }))
}

fn crd_status(
    view: &View,
    ApiDescription { name, version, .. }: &ApiDescription,
) -> RequirementStatus {
    let id = kind::CRD.id("", name);
    let finding = match view.live(&id).and_then(|live| live.as_crd()) {
        None => (ABSENT, format!("CRD {name} does not exist")),
        Some(crd) if !crd.lists(version) => {
            (ABSENT, format!("CRD {name} has no version {version}"))
        }
        Some(crd) => match &crd.pending {
            Some(why) => (UNAVAILABLE, format!("CRD {name} is not served, as {why}")),
            None => (PRESENT, format!("CRD {name} is established")),
        },
    };
    status(&id, finding)
}

fn native_status(draft: &Draft, api: &ApiDescription) -> Flow<RequirementStatus> {
    let gvk = api.gvk();
    let api_version = format!("{}/{}", gvk.group, gvk.version).trim_start_matches('/').to_owned();
    let (kind, namespace, name) = (gvk.kind.clone(), String::new(), String::new());
    let id = ObjectId { api_version, kind, namespace, name };
    // Discovery of an aggregated API that is down would hold up a worker with its retries.
    let server = kind::API_SERVICE.id("", &api.api_service());
    let down = Detail::ApiService { available: false };
    let finding = if draft.live(&server).is_some_and(|live| live.detail == down) {
        let name = server.name;
        (UNAVAILABLE, format!("the server of {gvk} is down; see kubectl get apiservice {name}"))
    } else if optional(draft.plural(&id).or_fail()?)?.is_some() {
        (PRESENT, format!("{gvk} is served"))
    } else {
        draft.until([Topic::any(kind::CRD, "")]);
        draft.wake_in(RECHECK * 6);
        (ABSENT, format!("the cluster does not serve {gvk}"))
    };
    Ok(status(&id, finding))
}

fn account_state(
    draft: &Draft,
    csv: &Parsed<Csv>,
    account: &Account,
    wanted: &[&Grant],
    granted: &[Grant],
) -> Flow<Finding> {
    let Account { namespace, name } = account;
    let satisfied = (PRESENT, format!("ServiceAccount {name} has its permissions"));
    let is_granted = |wanted: &&Grant| {
        let reaches =
            |it: &&Grant| it.account == *name && (it.cluster_wide || !wanted.cluster_wide);
        let given = Vec::from_iter(granted.iter().filter(reaches));
        let held = || Held(given.iter().flat_map(|grant| grant.rules.clone()).collect());
        given.contains(wanted) || (!given.is_empty() && held().lacks(&wanted.rules).is_empty())
    };
    if wanted.iter().all(is_granted) {
        return Ok(satisfied);
    }
    let id = kind::SERVICE_ACCOUNT.id(namespace, name);
    if draft.watch(&id)?.is_none() {
        return Ok((ABSENT, format!("{id} does not exist")));
    }
    // What was given to another CSV goes away with that one.
    let replaced = csv.spec.replaces.as_deref().filter(|_| granted.is_empty());
    if let Some((replaced, live)) = replaced.zip(draft.live(&id))
        && Owner::new(kind::CSV, namespace, replaced).owns(&live.labels)
    {
        let message = format!("{id} belongs to {replaced}, and would be removed with it");
        return Ok((UNSATISFIED, message));
    }
    let owner = Owner::new(kind::CSV, namespace, csv.name());
    let counts = |it: &BTreeMap<String, String>| !it.contains_key(labels::OWNER) || owner.owns(it);
    for grant in wanted {
        // As under OLM, namespaced permissions are asked for only in the CSV's own namespace.
        let (within, reach) = match grant.cluster_wide {
            true => ("", "across the cluster"),
            false => (namespace.as_str(), "in its namespace"),
        };
        let lacking = account::held(draft, account, within, &counts)?.lacks(&grant.rules);
        if let Some(rule) = lacking.first() {
            draft.wake_in(RECHECK);
            let remedy = "which only an admin or an approved plan can grant";
            return Ok((UNSATISFIED, format!("{id} lacks {rule} {reach}, {remedy}")));
        }
    }
    Ok(satisfied)
}
