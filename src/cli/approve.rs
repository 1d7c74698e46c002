//! `keelson approve`.

use anyhow::{Result, ensure};

use super::connection::NamespaceFlags;
use super::{diff, output, prompt};
use crate::admin;

/// Show a plan, ask, and approve exactly that plan in your name
///
/// If another plan has taken its place meanwhile, nothing is approved. An approval lifts a
/// rejection, and accepts no hazard.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson approve -n operators etcd
  keelson approve -n operators install-4f1c09a2be77 --yes")]
pub struct Command {
    /// The name of a plan, or of an operator for its latest plan
    name: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only check that the cluster would take the approval
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let asks = !self.yes && !self.dry_run;
        if asks {
            prompt::require_terminal("--yes");
        }
        let (api, namespace) = self.namespace.open().await?;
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
        let user = admin::approve(&api, plan.shown(), self.dry_run).await?;
        output::result("")?;
        output::done(format_args!("{} is approved by {user}", plan.name), self.dry_run)?;
        match &plan.held {
            _ if plan.open_hazards > 0 => output::note(
                "It starts once each hazard is gone, or listed in spec.upgrade.acceptHazards.",
            ),
            Some(held) if plan.rejection.is_none() => {
                output::note(format_args!("It is still held. {}", held.message))
            }
            _ => {}
        }
        Ok(())
    }
}
