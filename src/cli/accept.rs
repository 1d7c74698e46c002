//! `keelson accept`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::connection::NamespaceFlags;
use super::path::Destination;
use super::{hazards, output, prompt};
use crate::admin;
use crate::api::Hazard;
use crate::cluster::Api;
use crate::json::Json;
use crate::sources::registry;
use crate::wording::some_of;

/// Show hazards, ask, and let the upgrade go ahead in spite of them
///
/// It adds their ids to spec.upgrade.acceptHazards. An id ends in a version, so it waives nothing
/// later. Accepting a hazard approves no plan. With --to, it chooses among those of the whole path.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson accept -n operators etcd data-loss:etcdclusters.etcd.database.coreos.com@1.1.0
  keelson accept -n operators etcd foreign-object
  keelson accept -n operators etcd rejected-objects --to 1.9.0")]
pub struct Command {
    /// The name of a plan, or of an operator for its latest plan
    name: String,
    /// A hazard's id, or a kind such as data-loss for all of that kind
    #[arg(value_name = "HAZARD", required = true)]
    hazards: Vec<String>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    consent: prompt::Consent,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        // A missing terminal is told before any slow work.
        self.consent.asks();
        let (api, namespace) = self.namespace.open().await?;
        let (subscription, all) =
            match self.destination.path(&api, (&namespace, &self.name), registry).await? {
                Some(path) => (path.subscription, path.review.hazards),
                None => present(&api, &namespace, &self.name).await?,
            };
        let names = |word: &str, it: &Hazard| {
            [it.id.to_string(), it.id.kind.to_string()].contains(&word.into())
        };
        ensure!(!all.is_empty(), "{} has no hazards", self.name);
        for word in &self.hazards {
            let known = some_of(all.iter().map(|it| &it.id), 20);
            ensure!(
                all.iter().any(|it| names(word, it)),
                "{} has no hazard {word}; it has {known}",
                self.name
            );
        }
        let chosen =
            Vec::from_iter(all.iter().filter(|it| self.hazards.iter().any(|word| names(word, it))));
        hazards::show(chosen.iter().copied())?;

        let mut accepted = subscription.items("/spec/upgrade/acceptHazards").to_vec();
        let new = Vec::from_iter(
            chosen.iter().map(|it| json!(it.id)).filter(|id| !accepted.contains(id)),
        );
        let number = output::count(new.len(), "hazard");
        if new.is_empty() {
            return output::done("The Subscription accepts those already", self.consent.dry_run);
        }
        accepted.extend(new);
        let spec = json!({"upgrade": {"acceptHazards": accepted}});
        let amend = async |dry_run| {
            admin::amend(&api.rehearsing(dry_run), &subscription, spec.clone()).await
        };
        let user = self.consent.make(&format!("Accept {number}?"), amend).await?;
        output::result("")?;
        output::done(format_args!("{user} has accepted {number}"), self.consent.dry_run)
    }
}

/// The Subscription, and the hazards of a config that is held or else of the plan.
async fn present(api: &Api, namespace: &str, name: &str) -> Result<(Value, Vec<Hazard>)> {
    if let Ok(subscription) = admin::subscription(api, namespace, name).await
        && let Some(hazards) = subscription.pointer("/status/configHazards")
    {
        let all = serde_json::from_value(hazards.clone())?;
        return Ok((subscription, all));
    }
    let review = admin::review(api, namespace, name).await?;
    Ok((admin::subscription(api, namespace, &review.plan.package).await?, review.hazards))
}
