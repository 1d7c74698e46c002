//! InstallPlans, in a line each and in full.

use std::cmp::Reverse;
use std::fmt;

use kube::ResourceExt;
use serde::Serialize;

use super::{Notice, Shown, installed, read};
use crate::api::{
    BundleLookup, Hazard, InstallPlan, Parsed, PermissionChanges, PlanPhase, Result, Subscription,
    Time, kind, labels,
};
use crate::cluster::Api;
use crate::json::Json;

/// How the first line of each package's changes starts.
const MOVES: [&str; 3] = ["install ", "upgrade ", "roll back "];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Empty for a plan that Keelson did not make.
    pub package: String,
    pub csvs: Vec<String>,
    /// Such as `upgrade greeter 1.0.0 → 1.1.0`.
    pub headline: String,
    pub phase: PlanPhase,
    pub state: PlanState,
    pub approved: bool,
    pub approved_by: Option<String>,
    pub rejection: Option<String>,
    pub held: Option<Notice>,
    pub message: String,
    pub open_hazards: usize,
    pub permissions_gained: usize,
    pub created: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum PlanState {
    Planning,
    NeedsApproval,
    Rejected,
    /// Approved, and kept from starting by something else.
    Held,
    /// Approved, and the controller has not taken it up.
    Approved,
    Installing,
    Complete,
    Failed,
}

impl PlanState {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::NeedsApproval | Self::Rejected | Self::Held | Self::Approved)
    }
}

impl fmt::Display for PlanState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// All that there is to know before approving a plan.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    #[serde(flatten)]
    pub plan: Plan,
    pub bundles: Vec<Bundle>,
    pub hazards: Vec<Hazard>,
    #[serde(rename = "permissionChanges")]
    pub permissions: PermissionChanges,
    pub crd_changes: Vec<String>,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// Every changed field, below a line `=== KIND NAME` for each object.
    pub diff: Option<String>,
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bundle {
    pub csv: String,
    pub image: String,
    pub digest: Option<String>,
    pub replaces: Option<String>,
    pub catalog: String,
}

impl Plan {
    pub(super) fn of(object: &Parsed<InstallPlan>) -> Self {
        let status = object.status.clone().unwrap_or_default();
        let package = object.labels().get(labels::PACKAGE).cloned().unwrap_or_default();
        let csvs = object.spec.cluster_service_version_names.clone();
        let is_own_move = |line: &&String| {
            MOVES.iter().any(|verb| line.starts_with(&format!("{verb}{package} ")))
        };
        let headline = status.changes.iter().find(is_own_move).cloned();
        let rejection = object.annotation(labels::REJECTED).map(str::to_owned);
        let held = Notice::raised(&status.conditions, "Held");
        let state = match status.phase {
            PlanPhase::Complete => PlanState::Complete,
            PlanPhase::Failed => PlanState::Failed,
            PlanPhase::Planning if held.is_none() => PlanState::Planning,
            _ if status.start_time.is_some() => PlanState::Installing,
            _ if rejection.is_some() => PlanState::Rejected,
            PlanPhase::RequiresApproval if !object.spec.approved => PlanState::NeedsApproval,
            _ if held.is_some() => PlanState::Held,
            PlanPhase::Installing => PlanState::Installing,
            _ => PlanState::Approved,
        };
        Self {
            namespace: object.id().namespace,
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            headline: headline.unwrap_or_else(|| format!("install {}", csvs.join(", "))),
            package,
            csvs,
            phase: status.phase,
            state,
            approved: object.spec.approved,
            approved_by: object.annotation(labels::APPROVED_BY).and_then(read::non_empty),
            rejection,
            held,
            message: status.message.unwrap_or_default(),
            open_hazards: status.hazards.iter().filter(|hazard| !hazard.accepted).count(),
            permissions_gained: status.permission_changes.gained.len(),
            created: object.creation_timestamp(),
        }
    }

    pub fn rolls_back_to(&self, version: &semver::Version) -> bool {
        self.headline.starts_with("roll back ") && self.headline.ends_with(&format!(" {version}"))
    }

    pub fn shown(&self) -> Shown<'_> {
        Shown { namespace: &self.namespace, name: &self.name, uid: &self.uid }
    }
}

/// Those that wait come first, and then the newest.
pub async fn plans(api: &Api, scope: Option<&str>) -> Result<Vec<Plan>> {
    let mut all = Vec::new();
    let mut keep = |found| all.push(Plan::of(&Parsed::read(found)));
    read::each(api, kind::INSTALL_PLAN, scope, "", &mut keep).await?;
    all.sort_by_key(|plan| (!plan.state.is_waiting(), Reverse(plan.created.clone())));
    Ok(all)
}

/// The plan that a Subscription's status names, if it exists.
pub async fn latest_plan(api: &Api, subscription: &Subscription) -> Result<Option<Plan>> {
    let status = subscription.status.as_ref();
    let Some(name) = status.and_then(|it| it.install_plan_ref.as_ref()?.name.as_ref()) else {
        return Ok(None);
    };
    let id = kind::INSTALL_PLAN.id(&subscription.namespace().unwrap_or_default(), name);
    Ok(api.get(&id).await?.map(|found| Plan::of(&Parsed::read(found))))
}

/// `name` is a plan's, or else an operator's and stands for its latest plan.
pub async fn review(api: &Api, namespace: &str, name: &str) -> Result<Review> {
    let object = find(api, namespace, name).await?;
    let (plan, status) = (Plan::of(&object), object.status.clone().unwrap_or_default());
    let mut gaps = Vec::new();
    let map = api.get(&kind::CONFIG_MAP.id(namespace, &plan.name)).await;
    // One that an earlier plan of this name has left says nothing of this one.
    let is_own = |map: &serde_json::Value| {
        map.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == plan.uid)
    };
    let map = read::permitted(map, &mut gaps)?.flatten().filter(is_own);
    let lines = status.changes.into_iter().filter(|line| *line != plan.headline);
    let (crd_changes, changes) =
        lines.partition(|line| line.split(' ').nth(1) == Some(kind::CRD.1));
    Ok(Review {
        bundles: status.bundle_lookups.into_iter().map(bundle).collect(),
        hazards: status.hazards,
        permissions: status.permission_changes,
        crd_changes,
        changes,
        warnings: status.warnings,
        diff: map.map(|map| map.text("/data/diff").to_owned()),
        gaps,
        plan,
    })
}

fn bundle(lookup: BundleLookup) -> Bundle {
    Bundle {
        csv: lookup.identifier,
        image: lookup.path,
        digest: lookup.digest,
        replaces: read::non_empty(&lookup.replaces),
        catalog: lookup.catalog_source_ref.name.unwrap_or_default(),
    }
}

async fn find(api: &Api, namespace: &str, name: &str) -> Result<Parsed<InstallPlan>> {
    let get = async |name: &str| api.get(&kind::INSTALL_PLAN.id(namespace, name)).await;
    if let Some(found) = get(name).await? {
        return Ok(Parsed::read(found));
    }
    let operator = match installed::find(api, namespace, name).await {
        Err(error) if error.is_not_found() && name.starts_with("install-") => {
            return Err(read::missing(format!(
                "namespace {namespace} has no plan {name}; a newer one may have taken its place"
            )));
        }
        other => other?,
    };
    let status = operator.subscription.as_ref().and_then(|found| found.status.as_ref());
    let latest = match status.and_then(|status| status.install_plan_ref.clone()?.name) {
        Some(latest) => get(&latest).await?,
        None => None,
    };
    let none = || read::missing(format!("{name} has no plan. {}", operator.summary.message));
    latest.map(Parsed::read).ok_or_else(none)
}
