//! `keelson plan`: what manifests would do to a cluster, for a pull request check.

mod input;
pub mod markdown;
mod proof;

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use super::connection::Connection;
use super::demand::Demand;
use super::output;
use crate::controller::preview;
use crate::sources::registry;

/// Show what manifests would do to a cluster, and change nothing
///
/// It reviews the Subscriptions in the manifests, and those whose CatalogSource or preset is in
/// them. Each is followed as far as it would go unattended, and shown from end to end. It exits 1
/// if a hazard is not accepted or a Subscription could not do as it says.
#[derive(clap::Args)]
#[command(mut_group("Demand", |group| group.requires("verified_in")))]
#[command(after_help = "Examples:
  keelson plan -f operators.yaml
  keelson plan -f clusters/production -o json
  keelson plan -f clusters/production --verified-in staging --soaked 24h
  kubectl kustomize overlays/production | keelson plan -f -")]
pub struct Command {
    /// A YAML or JSON file, a folder of them, or - for standard input (repeatable)
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The namespace of manifests that name none [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    /// As the controller's flag: a pull Secret in the olm namespace (repeatable)
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,

    /// Fail for a version that this context has not verified with the same digest
    #[arg(long, value_name = "CONTEXT")]
    verified_in: Option<String>,

    #[command(flatten)]
    demand: Demand,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Markdown,
    Json,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> anyhow::Result<()> {
        let mut manifests = input::read(&self.files)?;
        let api = self.connection.open().await?;
        let namespace = self.namespace.unwrap_or_else(|| api.client().default_namespace().into());
        input::place(&mut manifests, &namespace);
        let mut reviews =
            preview::review(api, registry, self.pull_secret, manifests, output::progress).await?;
        if let Some(context) = &self.verified_in {
            let demand = async {
                let api = self.connection.contexts.choose(Some(context)).open().await?;
                proof::demand(&api, context, &self.demand, &mut reviews).await
            };
            demand.await.with_context(|| format!("context {context}"))?;
        }
        match self.output {
            Format::Markdown => output::result(markdown::report(&reviews))?,
            Format::Json => output::result(json!({"subscriptions": reviews}))?,
        }
        let hazards = reviews.iter().flat_map(|review| &review.hazards);
        let open = hazards.filter(|hazard| !hazard.accepted).count();
        let blocked = reviews.iter().filter(|review| review.problem.is_some()).count();
        let counts = [(open, "open hazard"), (blocked, "blocked Subscription")];
        let found = counts.iter().filter(|(number, _)| *number > 0);
        let found = Vec::from_iter(found.map(|(number, noun)| output::count(*number, noun)));
        anyhow::ensure!(found.is_empty(), "{}", found.join(" and "));
        Ok(())
    }
}
