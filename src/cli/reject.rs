//! `keelson reject`.

use super::connection::NamespaceFlags;
use super::output;
use crate::admin;

/// Keep a waiting plan from starting, whatever would approve it
///
/// The rejection holds every plan of the namespace that would bring the same bundle, until `keelson
/// approve` lifts it. If the plan has started, the command fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson reject -n operators etcd --reason 'It asks to read every Secret'")]
pub struct Command {
    /// The name of a plan, or of an operator for its latest plan
    name: String,
    /// Why. It is kept on the plan, with your name
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only check that the cluster would take the rejection
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let plan = admin::review(&api, &namespace, &self.name).await?.plan;
        let reason = self.reason.unwrap_or_default();
        let user = admin::reject(&api, plan.shown(), &reason, self.dry_run).await?;
        let outcome = format!("{} ({}) is rejected by {user}", plan.name, plan.headline);
        output::done(outcome, self.dry_run)
    }
}
