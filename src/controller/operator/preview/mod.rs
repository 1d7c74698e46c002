//! What manifests would do to a cluster, found by the controller's own planner and with no write.
//!
//! The manifests are laid over a picture of the cluster, and each Subscription that they bear on
//! is then walked hop by hop as far as it would go unattended.

mod overlay;
mod walk;

use std::collections::BTreeSet;

use clap::{Args, FromArgMatches};
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::Value;

use super::{Pass, policy_of, subscriptions};
use crate::api::{HOME_NAMESPACE, Hazard, ObjectId, PermissionChanges, kind, optional};
use crate::cluster::Api;
use crate::controller::{Context, Problem, Settings, catalog};
use crate::lifecycle::Key;
use crate::sources::registry;

/// What would come of one Subscription. This is the JSON that `keelson plan` prints.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub installed_version: Option<String>,
    /// The bundles that would be installed, in order, dependencies among them.
    pub path: Vec<Step>,
    /// From what runs now to the end of the path.
    pub changes: Vec<String>,
    pub permission_changes: PermissionChanges,
    /// Each at the first hop that it would hold.
    pub hazards: Vec<Hazard>,
    pub warnings: Vec<String>,
    /// Why it would get no further, whatever is approved or accepted.
    pub problem: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub package: String,
    pub version: String,
    pub csv: String,
    pub digest: String,
    /// None if its plan would wait for approval.
    pub approved_by: Option<String>,
}

/// Reviews the Subscriptions among `manifests`, and those whose catalog or preset is. Every
/// manifest has a name, and a namespace if its kind does.
pub async fn review(
    api: Api,
    registry: registry::Options,
    pull_secrets: Vec<String>,
    manifests: Vec<Value>,
) -> anyhow::Result<Vec<Review>> {
    let served = optional(api.resource(&kind::SUBSCRIPTION.id("", "")).await)?;
    anyhow::ensure!(
        served.is_some(),
        "Keelson is not installed in this cluster; apply the output of `keelson manifests`"
    );
    let defaults = Settings::augment_args(clap::Command::new("")).try_get_matches_from([""])?;
    let settings = Settings { pull_secret: pull_secrets, ..Settings::from_arg_matches(&defaults)? };
    let mut context = Context::start(api, settings, registry).await?;
    let ids = BTreeSet::from_iter(manifests.iter().map(ObjectId::of));
    overlay::lay(&mut context, manifests);

    let mut affected = context.watched.subscriptions.peek_list("");
    affected.retain(|subscription| {
        let (id, spec) = (subscription.id(), &subscription.spec);
        let preset = kind::CONFIG_MAP.id(&id.namespace, spec.preset.as_deref().unwrap_or_default());
        let source = kind::CATALOG_SOURCE.id(&spec.source_namespace, &spec.source);
        [id, preset, source].iter().any(|id| ids.contains(id))
    });
    let mut catalogs = context.watched.catalogs.peek_list("");
    catalogs.retain(|source| {
        let home = source.id().namespace;
        affected
            .iter()
            .any(|subscription| home == HOME_NAMESPACE || home == subscription.id().namespace)
    });
    try_join_all(catalogs.iter().map(|source| catalog::read_once(&context, source))).await?;

    let mut reviews = Vec::new();
    for subscription in affected {
        let ObjectId { namespace, name, .. } = subscription.id();
        let key = Key::new(&namespace, &subscription.spec.package);
        let mut review =
            Review { namespace, name, package: key.package.clone(), ..Review::default() };
        let install = context.ledger.get(&key)?;
        let current = install.as_ref().and_then(|install| install.current.as_ref());
        review.installed_version = current.map(|current| current.version().to_string());
        let twin = subscriptions(&context, &key)
            .into_iter()
            .find(|other| other.id() != subscription.id() && !other.is_deleting());
        review.warnings.extend(twin.map(|twin| {
            format!("{} has the same package. Only the older of the two counts.", twin.id())
        }));
        let problem = match policy_of(&subscription) {
            Err(problem) => Some(problem),
            Ok(policy) => {
                let pass = Pass::new(&context, &key, Some(subscription), Some(policy.clone()));
                walk::run(&pass, &policy, &mut review).await?
            }
        };
        review.problem = problem.map(|Problem { message, .. }| message);
        reviews.push(review);
    }
    Ok(reviews)
}
