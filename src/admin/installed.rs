//! The operators of a cluster, and how each is doing.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::Verdict;
use super::read::{self, Shared};
use super::workloads::Workloads;
use crate::api::{
    Condition, Csv, CsvPhase, Health, ObjectId, Parsed, Reason, Result, Subscription, Time, kind,
    labels,
};
use crate::cluster::Api;
use crate::json::Json;
use crate::lifecycle::outline;
use crate::render::names;
use crate::wording::some_of;

const NOTEWORTHY: [&str; 6] = [
    "CatalogSourcesUnhealthy",
    "ResolutionFailed",
    "BundleUnpackFailed",
    "InstallPlanFailed",
    "Deprecated",
    "Warning",
];

/// A Subscription, or a CSV that has none.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub namespace: String,
    pub name: String,
    /// Empty for a CSV that does not say.
    pub package: String,
    pub subscribed: bool,
    pub csv: Option<String>,
    pub display_name: Option<String>,
    pub version: Option<String>,
    pub available_version: Option<String>,
    pub channel: Option<String>,
    pub catalog: Option<String>,
    pub catalog_namespace: Option<String>,
    pub manual: bool,
    pub health: Health,
    pub reason: String,
    pub message: String,
    /// A plan that has not started: it asks for approval, is held, or was rejected.
    pub waiting_plan: Option<String>,
    #[serde(skip)]
    pub needs_approval: bool,
    /// What else keeps it from a newer version.
    pub held: Option<Notice>,
    pub notices: Vec<Notice>,
    pub verification: Option<Verdict>,
    pub created: Option<Time>,
}

impl Installed {
    /// Whether it runs, but its package or channel cannot be resolved.
    pub fn is_cut_off(&self) -> bool {
        self.held.iter().any(|held| held.reason == Reason::ConstraintsNotSatisfiable.name())
    }

    /// Whether the version that runs has regressed, and nobody has waived that.
    pub fn has_regressed(&self) -> bool {
        let verdict = self.verification.as_ref().filter(|it| it.is(Reason::Regressed));
        verdict.is_some_and(|it| Some(&it.evidence.version) == self.version.as_ref())
    }

    /// None without a Subscription.
    pub fn approval(&self) -> Option<&'static str> {
        self.subscribed.then_some(if self.manual { "Manual" } else { "Automatic" })
    }
}

/// A condition that holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub(super) fn raised(conditions: &[Condition], kind: &str) -> Option<Self> {
        let condition = Condition::find(conditions, kind).filter(|found| found.holds())?;
        Some(Self {
            kind: kind.into(),
            reason: condition.reason.clone().unwrap_or_default(),
            message: condition.message.clone().unwrap_or_default(),
        })
    }
}

/// An operator with the objects that its summary was made from.
pub(super) struct Sources {
    pub summary: Installed,
    pub subscription: Option<Shared<Subscription>>,
    /// Two during an upgrade.
    pub csvs: Vec<Shared<Csv>>,
}

impl Sources {
    pub fn csv(&self) -> Option<&Shared<Csv>> {
        self.csvs.iter().find(|csv| csv.metadata.name == self.summary.csv)
    }
}

pub async fn operators(api: &Api, scope: Option<&str>) -> Result<Vec<Installed>> {
    Ok(gather(api, scope).await?.into_iter().map(|found| found.summary).collect())
}

/// The Subscriptions of a namespace, as they are stored.
pub async fn subscriptions(api: &Api, namespace: &str) -> Result<Vec<serde_json::Value>> {
    let mut all = Vec::new();
    read::each(api, kind::SUBSCRIPTION, Some(namespace), "", &mut |it| all.push(it)).await?;
    Ok(all)
}

/// A stored Subscription, with nothing that the cluster has added.
pub fn as_written(stored: &serde_json::Value) -> serde_json::Value {
    let id = ObjectId::of(stored);
    let mut manifest = json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": {"name": id.name, "namespace": id.namespace},
        "spec": stored["spec"],
    });
    let added =
        [labels::OPERATOR_PREFIX, labels::CHANGED_BY, labels::PIN, "kubectl.kubernetes.io/"];
    for field in ["/metadata/labels", "/metadata/annotations"] {
        let marks = stored.at(field).as_object().into_iter().flatten();
        for (key, value) in marks.filter(|(key, _)| !added.iter().any(|it| key.starts_with(it))) {
            manifest.map_mut(field).insert(key.clone(), value.clone());
        }
    }
    manifest
}

/// The pods of the operator `name`. During an upgrade they are of two versions.
pub async fn pods_of(api: &Api, namespace: &str, name: &str) -> Result<Vec<serde_json::Value>> {
    let (Sources { csvs, .. }, mut all) = (find(api, namespace, name).await?, Vec::new());
    let versions = try_join_all(csvs.iter().map(|csv| Workloads::of(api, csv))).await?;
    let mut keep = |pod| {
        let is_its = versions.iter().any(|it| it.has(&pod));
        all.extend(is_its.then_some(pod));
    };
    api.each(&kind::POD.id(namespace, ""), "", &mut keep).await?;
    Ok(all)
}

/// That of the operator `name`, as it is stored.
pub async fn subscription(api: &Api, namespace: &str, name: &str) -> Result<serde_json::Value> {
    let id = kind::SUBSCRIPTION.id(namespace, &operator(api, namespace, name).await?.name);
    api.get(&id).await?.ok_or_else(|| read::missing(format!("{name} has no Subscription")))
}

/// `name` is a Subscription's, else a package's, else a CSV's.
pub async fn operator(api: &Api, namespace: &str, name: &str) -> Result<Installed> {
    Ok(find(api, namespace, name).await?.summary)
}

pub(super) async fn find(api: &Api, namespace: &str, name: &str) -> Result<Sources> {
    let mut all = gather(api, Some(namespace)).await?;
    let position =
        |is_it: &dyn Fn(&Installed) -> bool| all.iter().position(|it| is_it(&it.summary));
    let found = position(&|it| it.name == name)
        .or_else(|| position(&|it| it.package == name))
        .or_else(|| position(&|it| it.csv.as_deref() == Some(name)));
    if let Some(found) = found {
        return Ok(all.swap_remove(found));
    }
    let others = match all.is_empty() {
        true => "`keelson list -A` shows where operators are".into(),
        false => format!("it has {}", some_of(all.iter().map(|it| &it.summary.name), 5)),
    };
    Err(read::missing(format!("namespace {namespace} has no operator {name}; {others}")))
}

pub(super) async fn gather(api: &Api, scope: Option<&str>) -> Result<Vec<Sources>> {
    let originals = format!("!{}", labels::COPIED_FROM);
    let subscriptions = read::list(api, kind::SUBSCRIPTION, scope, "").await?;
    Ok(join(subscriptions, read::list(api, kind::CSV, scope, &originals).await?))
}

pub(super) fn join(
    subscriptions: Vec<Shared<Subscription>>,
    csvs: Vec<Shared<Csv>>,
) -> Vec<Sources> {
    let mut unclaimed = BTreeMap::<_, Vec<_>>::new();
    for csv in csvs {
        unclaimed.entry(csv.id().namespace).or_default().push(csv);
    }
    let mut all = Vec::new();
    for subscription in subscriptions {
        let namespace = subscription.id().namespace;
        let label = names::operator_label(&subscription.spec.package, &namespace);
        let installed = subscription.status.as_ref().and_then(|it| it.installed_csv.as_ref());
        let mut conditions = subscription.status.iter().flat_map(|status| &status.conditions);
        let is_first =
            conditions.all(|it| it.reason.as_deref() != Some(Reason::DuplicateSubscription.name()));
        let is_own = |csv: &mut Shared<Csv>| {
            csv.metadata.name.as_ref() == installed
                || (is_first && csv.labels().contains_key(&label))
        };
        let csvs = Vec::from_iter(unclaimed.entry(namespace).or_default().extract_if(.., is_own));
        let summary = subscribed(&subscription, &csvs);
        all.push(Sources { summary, subscription: Some(subscription), csvs });
    }
    for csv in unclaimed.into_values().flatten() {
        all.push(Sources { summary: unsubscribed(&csv), subscription: None, csvs: vec![csv] });
    }
    all.sort_by_cached_key(|it| (it.summary.namespace.clone(), it.summary.name.clone()));
    all
}

fn subscribed(subscription: &Parsed<Subscription>, csvs: &[Shared<Csv>]) -> Installed {
    let (spec, status) = (&subscription.spec, subscription.status.clone().unwrap_or_default());
    let raised = |kind| Notice::raised(&status.conditions, kind);
    let ready = Condition::find(&status.conditions, "Ready")
        .filter(|_| status.observed_generation == subscription.metadata.generation);
    let reason = ready.and_then(|ready| ready.reason.as_deref()).unwrap_or("NotReported");
    let message = ready.and_then(|ready| ready.message.as_deref());
    let csv = csvs.iter().find(|csv| csv.metadata.name == status.installed_csv);
    let waits_for = raised("InstallPlanPending")
        .map(|it| it.reason)
        .filter(|it| it != Reason::Installing.name());
    Installed {
        namespace: subscription.id().namespace,
        name: subscription.name_any(),
        package: spec.package.clone(),
        subscribed: true,
        csv: status.installed_csv.clone(),
        display_name: csv.and_then(|csv| read::non_empty(&csv.spec.display_name)),
        version: status.installed_version.clone(),
        available_version: status.available_version.clone(),
        channel: spec.channel.clone(),
        catalog: Some(spec.source.clone()),
        catalog_namespace: Some(spec.source_namespace.clone()),
        manual: spec.is_manual(),
        health: match ready {
            None => Health::Unknown,
            Some(ready) if ready.holds() => Health::Healthy,
            Some(_) => Health::of_unready(reason),
        },
        reason: reason.into(),
        message: message.unwrap_or("The controller has not reported on this spec yet.").into(),
        waiting_plan: waits_for.as_ref().and_then(|_| status.install_plan_ref.clone()?.name),
        needs_approval: waits_for.as_deref() == Some(Reason::RequiresApproval.name()),
        held: raised("UpgradeHeld"),
        notices: NOTEWORTHY.into_iter().filter_map(raised).collect(),
        verification: Verdict::of(&status),
        created: subscription.creation_timestamp(),
    }
}

fn unsubscribed(csv: &Parsed<Csv>) -> Installed {
    let status = csv.status.clone().unwrap_or_default();
    Installed {
        namespace: csv.id().namespace,
        name: csv.name_any(),
        package: outline::package_of(csv).unwrap_or_default(),
        csv: Some(csv.name_any()),
        display_name: read::non_empty(&csv.spec.display_name),
        version: csv.spec.version.clone(),
        health: match status.phase {
            CsvPhase::Succeeded => Health::Healthy,
            CsvPhase::Failed => Health::Failing,
            CsvPhase::Unknown => Health::Unknown,
            _ => Health::Progressing,
        },
        reason: status.reason.unwrap_or_default(),
        message: status.message.unwrap_or_default(),
        created: csv.creation_timestamp(),
        ..Installed::default()
    }
}
