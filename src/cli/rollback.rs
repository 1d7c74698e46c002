//! `keelson rollback`. It only asks: the controller makes the plan and carries it out.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use semver::Version;
use serde_json::json;

use super::connection::NamespaceFlags;
use super::waiting::{Patience, condition};
use super::{output, prompt, undo, values};
use crate::admin::{self, PlanState};
use crate::api::{
    ObjectId, Parsed, Subscription, SubscriptionStatus, kind, labels, parse_duration,
};
use crate::cluster::Api;
use crate::content::document::printable;
use crate::json::Json;

/// A manager that writes no spec, so that the name on a pin is never taken for the spec's author.
const FIELD_MANAGER: &str = "keelson-rollback";

/// Return an operator to an earlier version and pin it there, or to its earlier config
///
/// The version comes from the revisions kept in the cluster, so no registry is needed. The spec is
/// left as it is, and the pin outlasts a GitOps tool's syncs. Under Manual approval the plan for
/// the rollback has to be approved like any other, unless upgrade.approve covers the version,
/// so the command waits until that plan is there, and names it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson rollback -n operators etcd
  keelson rollback -n operators etcd --to 1.2.0
  keelson rollback -n operators etcd --release
  keelson rollback -n operators etcd --config")]
pub struct Command {
    /// The Subscription's name
    subscription: String,

    /// A version among status.keptVersions [default: the last healthy one before this]
    #[arg(long, value_name = "VERSION", value_parser = values::version)]
    to: Option<Version>,

    /// Release the pin, so that the Subscription follows its spec again
    #[arg(long, conflicts_with = "to")]
    release: bool,

    /// Keep the version, and put back spec.config as it was before its last change
    #[arg(long, conflicts_with_all = ["to", "release"])]
    config: bool,

    /// With --config, do not ask
    #[arg(short, long)]
    yes: bool,

    /// Only check that it could be done
    #[arg(long)]
    dry_run: bool,

    /// How long to wait for the plan, under Manual approval
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let asks = self.config && !self.yes && !self.dry_run;
        if asks {
            prompt::require_terminal("--yes");
        }
        let (api, namespace) = self.namespace.open().await?;
        let id = kind::SUBSCRIPTION.id(&namespace, &self.subscription);
        let found = api.get(&id).await?.with_context(|| format!("{id} does not exist"))?;
        if self.config {
            return undo::config(&api, &found, asks, self.dry_run).await;
        }
        let subscription = Parsed::<Subscription>::read(found);
        let pin = async |value: &str| {
            let user = admin::whoami(&api).await?;
            // The choice rests on the status that was read, so that must be of the same object.
            let metadata = json!({
                "namespace": id.namespace,
                "name": id.name,
                "uid": subscription.metadata.uid,
                "annotations": {labels::PIN: value, labels::CHANGED_BY: user},
            });
            let fields =
                json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata});
            api.rehearsing(self.dry_run).apply_as(FIELD_MANAGER, &fields).await
        };
        if self.release {
            pin(labels::RELEASED).await?;
            return output::done(format_args!("{id} follows its spec again."), self.dry_run);
        }
        let status = subscription.status.clone().unwrap_or_default();
        let is_moving = is_moving(&api, &namespace, &status).await?;
        let version = choose(&status, is_moving, self.to)
            .with_context(|| format!("cannot roll back {id}"))?;
        pin(&version.to_string()).await?;
        let release = format!("keelson rollback -n {namespace} {} --release", id.name);
        let needs_plan = status.installed_version != Some(version.to_string());
        let verb = if needs_plan || is_moving { "goes back to" } else { "is already at" };
        let outcome = format!("{id} {verb} {version}, and stays there until: {release}");
        output::done(outcome, self.dry_run)?;
        if subscription.spec.suspend {
            output::note("Nothing happens while spec.suspend is set.");
        } else if needs_plan && subscription.spec.is_manual() && !self.dry_run {
            output::note(await_plan(&api, &id, &version, self.timeout).await?);
        }
        Ok(())
    }
}

/// Says how the rollback's plan stands, once there is one. Until then the Subscription's name stands
/// for another plan, such as a waiting upgrade.
async fn await_plan(
    api: &Api,
    id: &ObjectId,
    version: &Version,
    timeout: Duration,
) -> Result<String> {
    let (waiter, namespace) = (Patience { timeout }.start(api), &id.namespace);
    loop {
        let found = api.get(id).await?.with_context(|| format!("{id} was deleted"))?;
        if found.text("/status/installedVersion") == version.to_string() {
            return Ok(format!("Version {version} runs."));
        }
        let report = condition(&found, "Ready").text("/message").to_owned();
        let plan = admin::latest_plan(api, &Parsed::<Subscription>::read(found)).await?;
        let plan = plan.filter(|plan| plan.rolls_back_to(version));
        match plan.map(|it| (it.state, it.name, it.message)) {
            Some((PlanState::NeedsApproval | PlanState::Rejected, name, _)) => {
                return Ok(format!("Its plan waits for: keelson approve -n {namespace} {name}"));
            }
            Some((PlanState::Held, name, why)) => return Ok(format!("Plan {name} is held. {why}")),
            Some((PlanState::Approved | PlanState::Installing, name, _)) => {
                return Ok(format!("Plan {name} is approved."));
            }
            _ if waiter.pause().await => {}
            _ => bail!(
                "the pin is set, but no plan for the rollback came in time, so approve nothing \
                 yet; see that the controller runs, and run this again. Its last report: {report}"
            ),
        }
    }
}

/// Whether a version that has not become healthy has taken the place of the one that last did.
async fn is_moving(api: &Api, namespace: &str, status: &SubscriptionStatus) -> Result<bool> {
    let Some(name) = &status.installed_csv else { return Ok(false) };
    let csv = api.get(&kind::CSV.id(namespace, name)).await?.unwrap_or_default();
    let versions =
        [csv.text("/spec/version"), status.installed_version.as_deref().unwrap_or_default()];
    Ok(matches!(versions.map(values::version), [Ok(running), Ok(healthy)] if running > healthy))
}

fn choose(status: &SubscriptionStatus, is_moving: bool, asked: Option<Version>) -> Result<Version> {
    let installed = status.installed_version.as_deref().and_then(|text| text.parse().ok());
    let installed: Version = installed.context("no version of it has been healthy yet")?;
    let kept = status.kept_versions.iter().filter_map(|text| text.parse().ok());
    let earlier = Vec::from_iter(kept.filter(|kept: &Version| *kept < installed));
    let listed = printable(&Vec::from_iter(earlier.iter().map(Version::to_string)).join(", "));
    match (asked, earlier.first()) {
        (Some(asked), _) if asked == installed || earlier.contains(&asked) => Ok(asked),
        (None, _) if is_moving => Ok(installed),
        (None, Some(last)) => Ok(last.clone()),
        (Some(asked), _) if asked > installed => {
            bail!("{asked} is newer than {installed}: to go forward, use --release or spec.version")
        }
        (Some(asked), Some(_)) => {
            bail!("{asked} is not among the earlier versions that are kept: {listed}")
        }
        (_, None) => bail!(
            "no version before {installed} is kept; set spec.version and spec.upgrade.allowDowngrade to take one from the catalog, or give --config to undo a change of config"
        ),
    }
}
