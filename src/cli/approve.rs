//! `keelson approve`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::connection::NamespaceFlags;
use super::path::{Destination, Path};
use super::{diff, output, prompt};
use crate::admin;
use crate::cluster::Api;
use crate::sources::registry;

const HAZARDS_HOLD: &str = "A hazard holds its plan until it is gone, or is accepted with `keelson accept` or in spec.upgrade.acceptHazards.";

/// Show a plan, ask, and approve exactly that plan in your name
///
/// If another plan has taken its place meanwhile, nothing is approved. An approval lifts a
/// rejection, and accepts no hazard.
///
/// With --to it shows the whole path to that version, and approves every upgrade on it by writing
/// the version and its digest into spec.upgrade.approve.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson approve -n operators etcd
  keelson approve -n operators install-4f1c09a2be77 --yes
  keelson approve -n operators etcd --to 1.9.0")]
pub struct Command {
    /// The name of a plan, or of an operator for its latest plan
    name: String,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    consent: prompt::Consent,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        let asks = self.consent.asks();
        let (api, namespace) = self.namespace.open().await?;
        if let Some(path) = self.destination.path(&api, (&namespace, &self.name), registry).await? {
            return self.approve_path(&api, &path).await;
        }
        let review = admin::review(&api, &namespace, &self.name).await?;
        let plan = &review.plan;
        plan.check_approvable()?;
        diff::summarise(&review)?;
        if asks {
            // Nobody should be asked only to be refused.
            admin::approve(&api, plan.shown(), true).await?;
            prompt::confirm(&format!("Approve {}?", plan.name))?;
            let now = admin::review(&api, &namespace, &plan.name).await?.plan;
            if let Some(rejection) = &now.rejection {
                ensure!(now.rejection == plan.rejection, "it was rejected meanwhile: {rejection}");
            }
        }
        let user = admin::approve(&api, plan.shown(), self.consent.dry_run).await?;
        output::result("")?;
        output::done(format_args!("{} is approved by {user}", plan.name), self.consent.dry_run)?;
        match &plan.held {
            _ if plan.open_hazards > 0 => output::note(HAZARDS_HOLD),
            Some(held) if plan.rejection.is_none() => {
                output::note(format_args!("It is still held. {}", held.message))
            }
            _ => {}
        }
        Ok(())
    }

    async fn approve_path(&self, api: &Api, path: &Path) -> Result<()> {
        let Path { subscription, review, version } = path;
        ensure!(
            subscription["spec"]["installPlanApproval"] == "Manual",
            "{} upgrades without approval; to end its path at {version}, set spec.version",
            review.name
        );
        path.show()?;
        let spec = json!({"upgrade": {"approve": {"version": version, "digest": path.digest()?}}});
        let amend = async |dry_run| {
            admin::amend(&api.rehearsing(dry_run), subscription, spec.clone()).await
        };
        let user =
            self.consent.make(&format!("Approve every upgrade up to {version}?"), amend).await?;
        output::result("")?;
        output::done(
            format_args!("{} is approved up to {version} by {user}", review.name),
            self.consent.dry_run,
        )?;
        if review.hazards.iter().any(|hazard| !hazard.accepted) {
            output::note(HAZARDS_HOLD);
        }
        Ok(())
    }
}
