//! InstallPlans, in a line each and in full.

use std::cmp::Reverse;

use futures::future::OptionFuture;
use kube::ResourceExt;
use serde::Serialize;

use super::{Notice, Package, WebLink, installed, package_of, read};
use crate::api::{
    BundleLookup, Change, Hazard, InstallPlan, PackageMove, Parsed, PermissionDetail, PlanPhase,
    Result, Subscription, Time, Verb, kind, labels,
};
use crate::cluster::Api;
use crate::json::Json;
use crate::wording::count;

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
    #[serde(skip)]
    own_move: Option<PackageMove>,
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

/// The plan that the caller has seen. Its content is fixed, so another UID means another plan.
#[derive(Clone, Copy, Debug)]
pub struct Shown<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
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
    pub permissions: Permissions,
    pub crd_changes: Vec<Line<Change>>,
    pub changes: Vec<Line<Change>>,
    pub warnings: Vec<String>,
    /// Every changed field, below a line `=== KIND NAME` for each object.
    pub diff: Option<String>,
    pub gaps: Vec<String>,
    /// The package's source and release notes.
    pub links: Vec<WebLink>,
    /// Whether its Subscription has `spec.suspend`.
    pub suspended: bool,
    /// What comes after it, unless it leads to the channel's head.
    pub beyond: Option<Beyond>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Beyond {
    pub head: String,
    /// How many newer versions are listed, which are at most 50.
    pub versions: usize,
    /// Says so, and how to take them at once.
    pub advice: String,
}

impl Beyond {
    pub(super) fn of(
        subscription: &Parsed<Subscription>,
        package: &Package,
        version: &str,
    ) -> Option<Self> {
        let channel =
            package.channel(subscription.spec.channel.as_deref().filter(|it| !it.is_empty()))?;
        let (head, versions) = (channel.version.clone(), channel.ahead_of(version));
        let least = if versions < channel.entries.len() { "" } else { "at least " };
        let advice = format!(
            "The channel has {least}{} after {version}. To see the whole path: keelson diff -n {} {} --to {head}",
            count(versions, "more version"),
            subscription.home(),
            subscription.name()
        );
        (versions > 0).then_some(Self { head, versions, advice })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Permissions {
    pub gained: Vec<Line<PermissionDetail>>,
    pub lost: Vec<Line<PermissionDetail>>,
}

/// A line of a plan's status. The one that ends a cut list has no data, nor has any in an old plan.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Line<T> {
    pub text: String,
    #[serde(skip)]
    pub data: Option<T>,
}

fn lines<T>(texts: Vec<String>, data: Vec<T>) -> Vec<Line<T>> {
    let mut data = data.into_iter();
    texts.into_iter().map(|text| Line { text, data: data.next() }).collect()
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
        let own_move = status.moves.iter().find(|step| step.package == package).cloned();
        // An old plan lists no moves, but its changes start with the first.
        let sole = || status.moves.is_empty() && status.bundle_lookups.len() == 1;
        let headline = (own_move.as_ref().map(|step| step.change().to_string()))
            .or_else(|| status.changes.first().filter(|_| sole()).cloned());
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
            own_move,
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

    /// The version that it would upgrade to, if it waits.
    pub(super) fn upgrade(&self) -> Option<semver::Version> {
        let step = self.own_move.as_ref().filter(|it| it.change().verb == Verb::Upgrade)?;
        self.state.is_waiting().then(|| step.to.clone())
    }

    /// The version that it would install or upgrade to, if it waits.
    pub fn destination(&self) -> Option<semver::Version> {
        let step = self.own_move.as_ref().filter(|it| it.change().verb == Verb::Install);
        step.filter(|_| self.state.is_waiting()).map(|it| it.to.clone()).or(self.upgrade())
    }

    pub fn leads_to(&self, version: &semver::Version) -> bool {
        self.own_move.as_ref().is_some_and(|step| step.to == *version)
    }

    pub fn rolls_back_to(&self, version: &semver::Version) -> bool {
        let step = self.own_move.as_ref();
        step.is_some_and(|step| step.change().verb == Verb::RollBack && step.to == *version)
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
    Ok(latest(api, subscription).await?.as_ref().map(Plan::of))
}

async fn latest(api: &Api, subscription: &Subscription) -> Result<Option<Parsed<InstallPlan>>> {
    let plan = subscription.status.as_ref().and_then(|it| it.install_plan_ref.as_ref());
    let Some(name) = plan.and_then(|it| it.name.as_ref()) else { return Ok(None) };
    let id = kind::INSTALL_PLAN.id(&subscription.namespace().unwrap_or_default(), name);
    Ok(api.get(&id).await?.map(Parsed::read))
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
    let mut changes = lines(status.changes, status.change_details);
    changes.retain(|line| line.text != plan.headline);
    let is_crd = |change: &Change| change.kind.as_deref() == Some(kind::CRD.1);
    let (crd_changes, changes) =
        changes.into_iter().partition(|line| line.data.as_ref().is_some_and(is_crd));
    let all = read::list::<Subscription>(api, kind::SUBSCRIPTION, Some(namespace), "").await;
    let all = read::permitted(all, &mut Vec::new())?.unwrap_or_default();
    let subscription = all.iter().find(|it| it.spec.package == plan.package);
    let package = OptionFuture::from(subscription.map(|it| package_of(api, it))).await.flatten();
    let beyond = || Beyond::of(subscription?, package.as_ref()?, &plan.upgrade()?.to_string());
    Ok(Review {
        links: package.as_ref().map(Package::upstream).unwrap_or_default(),
        suspended: subscription.is_some_and(|it| it.spec.suspend),
        beyond: beyond(),
        bundles: status.bundle_lookups.into_iter().map(bundle).collect(),
        hazards: status.hazards,
        permissions: Permissions {
            gained: lines(status.permission_changes.gained, status.permission_details.gained),
            lost: lines(status.permission_changes.lost, status.permission_details.lost),
        },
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
    if let Some(found) = api.get(&kind::INSTALL_PLAN.id(namespace, name)).await? {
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
    if let Some(subscription) = &operator.subscription
        && let Some(plan) = latest(api, subscription).await?
    {
        return Ok(plan);
    }
    Err(read::missing(format!("{name} has no plan. {}", operator.summary.message)))
}

#[cfg(test)]
mod tests {
    use semver::Version;
    use serde_json::{Value, json};

    use super::*;

    fn plan(status: Value) -> Plan {
        let metadata = json!({"name": "install-1", "labels": {labels::PACKAGE: "app"}});
        Plan::of(&Parsed::read(json!({"metadata": metadata, "status": status})))
    }

    #[test]
    fn a_plan_is_known_by_the_move_of_its_own_package() {
        let plan = plan(json!({"moves": [
            {"package": "base", "to": "3.0.0"},
            {"package": "app", "from": "2.0.0", "to": "1.0.0"},
        ]}));
        assert_eq!(plan.headline, "roll back app 2.0.0 → 1.0.0");
        assert!(plan.rolls_back_to(&Version::new(1, 0, 0)));
        assert!(!plan.rolls_back_to(&Version::new(3, 0, 0)));
    }

    #[test]
    fn a_plan_with_only_lines_keeps_its_headline_and_hazards() {
        let plan = plan(json!({
            "bundleLookups": [{"identifier": "app.v2.0.0"}],
            "changes": ["upgrade app 1.0.0 → 2.0.0", "add ConfigMap a"],
            "hazards": [{"id": "data-loss:a.example.com@2.0.0", "message": "", "accepted": false}],
        }));
        assert_eq!((plan.headline.as_str(), plan.open_hazards), ("upgrade app 1.0.0 → 2.0.0", 1));
    }
}
