//! The flags of `keelson controller`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::api::parse_duration;
use crate::lifecycle::Options;
use crate::sources::registry;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Serve /healthz, /readyz and /metrics here. [::] stands for all addresses, IPv4 too
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    pub(super) listen: SocketAddr,

    /// Keep downloaded layers here [default: temporary files]
    #[arg(long, value_name = "DIR")]
    pub(super) cache_dir: Option<PathBuf>,

    /// A pull Secret in the olm namespace, tried for every catalog there (repeatable)
    #[arg(long, value_name = "NAME")]
    pub(super) pull_secret: Vec<String>,

    /// Install only under OperatorGroups that have a serviceAccountName
    #[arg(long)]
    pub(super) require_service_account: bool,

    /// Exempt this namespace from --require-service-account (repeatable)
    #[arg(long, value_name = "NAME", requires = "require_service_account")]
    pub(super) trusted_namespace: Vec<String>,

    /// Reconcile only while holding the Lease olm/keelson, so that several replicas can run
    #[arg(long)]
    pub(super) leader_elect: bool,

    /// How long the certificates of webhooks and aggregated APIs are valid
    #[arg(long, value_name = "DURATION", default_value = "17520h", value_parser = parse_lifetime)]
    pub(super) certificate_lifetime: Duration,
}

impl Settings {
    pub(super) fn options(&self, registry: &registry::Options) -> Options {
        Options {
            require_service_account: self.require_service_account,
            trusted_namespaces: self.trusted_namespace.clone(),
            pull_secrets: self.pull_secret.clone(),
            mirrors: registry.mirrors(),
            supposed: None,
            forecast: None,
        }
    }
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let sane = Duration::from_secs(10)..=Duration::from_secs(100 * 365 * 24 * 3600);
    let lifetime = parse_duration(text)?;
    sane.contains(&lifetime).then_some(lifetime).ok_or_else(|| "give 10s to 100 years".into())
}
