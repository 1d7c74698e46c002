//! `keelson promote`. It keeps no state: how far it has come shows in the clusters.

mod standing;
mod target;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use serde_json::json;

use self::target::Target;
use super::connection::Contexts;
use super::demand::Demand;
use super::format::Data;
use super::waiting::Patience;
use super::{fleet, output, prompt, values};
use crate::admin::{self, Proof};
use crate::api::{Parsed, Subscription, parse_duration};
use crate::sources::registry;

/// Approve in other clusters the very version that one cluster has verified
///
/// The clusters follow in waves, in the order given. Each shows its own plan and hazards, gets that
/// version and digest in spec.upgrade.approve, and must verify it before the next wave starts. The
/// first regression or hold stops the rest. Run it again to go on.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson promote s3 -n ack-system --from staging --to eu --to us --soaked 24h
  keelson promote s3 -n ack-system --from staging --to eu --dry-run -o yaml")]
pub struct Command {
    /// The name of a Subscription or a package
    name: String,
    /// The operator's namespace, in every cluster [default: that of the context --from]
    #[arg(short, long, value_name = "NAME", value_parser = values::name)]
    namespace: Option<String>,
    /// The context in which the running version is verified
    #[arg(long, value_name = "CONTEXT")]
    from: String,
    /// The contexts to promote it to, in order (repeatable)
    #[arg(long, value_name = "CONTEXT", required = true, num_args = 1.., value_delimiter = ',')]
    to: Vec<String>,
    #[command(flatten)]
    demand: Demand,
    /// How many clusters go at once
    #[arg(long, value_name = "NUMBER", default_value = "1")]
    wave_size: NonZeroUsize,
    /// How long to wait for each wave. The clusters carry on afterwards
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    consent: prompt::Consent,
    /// With --dry-run, print the changed Subscriptions for Git
    #[arg(short, long, value_enum, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Data>,
    #[command(flatten)]
    contexts: Contexts,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        // A missing terminal is told before any slow work.
        self.consent.asks();
        let (from, known, order) =
            (&self.from, self.contexts.names()?, fleet::distinct(self.to.clone()));
        for context in order.iter().chain([from]) {
            ensure!(known.contains(context), "the kubeconfig has no context {context}");
        }
        ensure!(!order.contains(from), "context {from} is both in --from and in --to");
        let source =
            self.contexts.choose(Some(from)).open().await.context(format!("context {from}"))?;
        let namespace =
            self.namespace.clone().unwrap_or_else(|| source.client().default_namespace().into());
        let prove = async |version: Option<&str>| {
            let proven = Parsed::<Subscription>::read(
                admin::subscription(&source, &namespace, &self.name).await?,
            );
            let status = proven.status.clone().unwrap_or_default();
            let version =
                version.or(status.installed_version.as_deref()).context("no version runs there")?;
            let proof = self.demand.proof(&source, &proven, version).await?;
            let proof = proof.map_err(|why| anyhow!("{} is not proven there. {why}", self.name))?;
            anyhow::Ok((proven, status, proof))
        };
        let (proven, status, proof) = &prove(None).await.context(format!("context {from}"))?;
        let disproven = admin::disproven(status);
        let (package, Proof { version, digest, .. }) = (&proven.spec.package, proof);
        let watched = output::count(proof.watched as usize, "watched object");
        output::note(format_args!(
            "{package} {version} ({digest}) is verified in {from}, with {watched}."
        ));

        let open = async |context: &String| {
            let target = Target::open(
                self.contexts.choose(Some(context)),
                context.clone(),
                &namespace,
                package,
                (proof, &disproven),
            );
            target.await.with_context(|| format!("context {context}"))
        };
        if let Some(format) = self.output {
            let targets =
                join_all(order.iter().map(open)).await.into_iter().collect::<Result<Vec<_>>>()?;
            return print_for_git(format, &targets);
        }
        for (number, wave) in order.chunks(self.wave_size.get()).enumerate() {
            let rest = order.get((number + 1) * self.wave_size.get()..).unwrap_or_default();
            let outcome = async {
                // What has come to light there since must stop the rest too.
                if number > 0 {
                    prove(Some(version)).await.context(format!("context {from}"))?;
                }
                let targets = join_all(wave.iter().map(open))
                    .await
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?;
                self.carry_out(&targets, &registry).await
            };
            let outcome = outcome.await;
            if outcome.is_err() && !rest.is_empty() {
                output::note(format_args!("Not reached: {}.", rest.join(", ")));
            }
            outcome?;
        }
        output::done(
            format_args!("{package} {version} is promoted to {}", order.join(", ")),
            self.consent.dry_run,
        )
    }

    async fn carry_out(&self, wave: &[Target<'_>], registry: &registry::Options) -> Result<()> {
        let due = Vec::from_iter(wave.iter().filter(|target| target.lacks_approval()));
        for target in &due {
            target.show(registry).await.with_context(|| format!("context {}", target.context))?;
        }
        if !due.is_empty() && self.consent.asks() {
            let contexts = Vec::from_iter(due.iter().map(|target| target.context.as_str()));
            prompt::confirm(&format!("Approve it in {}?", contexts.join(", ")))?;
        }
        for target in due {
            target
                .approve(self.consent.dry_run)
                .await
                .with_context(|| format!("context {}", target.context))?;
        }
        let patience = Patience { timeout: self.timeout };
        let verdicts = wave
            .iter()
            .filter(|_| !self.consent.dry_run)
            .map(|target| target.await_verdict(patience));
        let faults = Vec::from_iter(
            join_all(verdicts)
                .await
                .into_iter()
                .filter_map(Result::err)
                .map(|it| format!("{it:#}")),
        );
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }
}

fn print_for_git(format: Data, targets: &[Target]) -> Result<()> {
    let due = targets.iter().filter(|target| target.lacks_approval());
    if format == Data::Json {
        let items = due.map(|it| json!({"context": it.context, "subscription": it.manifest()}));
        return format.print(&json!({"items": Vec::from_iter(items)}));
    }
    due.into_iter().try_for_each(|target| {
        output::result(format_args!("---\n# context: {}", output::harmless(&target.context)))?;
        format.print(&target.manifest())
    })
}
