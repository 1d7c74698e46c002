//! `keelson install`: writes the objects that an admin would, and waits for the operator.

mod objects;
mod wait;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use semver::Version;
use serde_json::Value;

use self::objects::Trial;
use super::connection::Connection;
use super::output;
use crate::api::parse_duration;
use crate::bundle::names;
use crate::cluster::Api;
use crate::document::printable;
use crate::fetch;
use crate::json::Json;
use crate::registry::{self, Credentials, Registry};
use crate::render::kind;

/// Install an operator, or upgrade one that was installed this way
///
/// Creates the namespace and an OperatorGroup if they are missing, then a CatalogSource for the
/// bundle and a Subscription, and waits until the operator is healthy. Dependencies come from the
/// cluster's catalogs. Deleting the Subscription uninstalls the operator and keeps its data.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson install --bundle registry.example/operators/etcd:1.2.0 -n etcd
  keelson install --bundle registry.example/operators/etcd:1.3.0 -n etcd --pull-secret registry")]
pub struct Command {
    /// The image of a bundle, which the cluster must be able to pull too
    #[arg(long, value_name = "REF", value_parser = bundle_image)]
    bundle: String,
    /// Where to install [default: the context's namespace]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// A pull Secret in that namespace, for the bundle and the operator's images (repeatable)
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,
    /// How long to wait. The cluster carries on afterwards
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

fn bundle_image(text: &str) -> Result<String, &'static str> {
    match names::is_image(text) && names::has_registry(text) {
        true => Ok(text.to_owned()),
        false => Err("it must be an image, as HOST/PATH:TAG; `keelson bundle push` makes one"),
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    match names::is_package(text) {
        true => Ok(text.to_owned()),
        false => Err(names::PACKAGE_RULE),
    }
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let api = self.connection.open().await?;
        let registry = Registry::new(options, None)?;
        let image = registry.pull(&self.bundle, &Credentials::of_user()).await?;
        let trial = Trial {
            bundle: fetch::bundle(&image).with_context(|| self.bundle.clone())?,
            image: registry::pin(&self.bundle, &image.digest),
            digest: image.digest,
            namespace: (self.namespace).unwrap_or_else(|| api.client().default_namespace().into()),
            secrets: self.pull_secret,
        };
        check_subscriptions(&api, &trial).await?;
        let groups = kind::OPERATOR_GROUP.id(&trial.namespace, "");
        if api.page(&groups, "", None).await?.0.is_empty() {
            let group = trial.operator_group().map_err(|why| anyhow!(why))?;
            match api.get_metadata(&kind::NAMESPACE.id("", &trial.namespace)).await {
                Ok(None) => apply(&api, &trial.namespace()).await?,
                // A tenant may use a namespace without being allowed to read it.
                Err(error) if !error.is_refusal() => bail!(error),
                _ => {}
            }
            apply(&api, &group).await?;
        }
        let waiter = wait::Waiter::new(&api, &trial, self.timeout);
        apply(&api, &trial.catalog_source()).await?;
        waiter.until_read().await?;
        apply(&api, &trial.subscription()).await?;
        waiter.until_ready().await?;
        let (name, namespace) = (printable(&trial.bundle.name), &trial.namespace);
        Ok(output::result(format_args!("{name} runs in {namespace}"))?)
    }
}

async fn apply(api: &Api, object: &Value) -> Result<()> {
    api.apply::<serde::de::IgnoredAny>(object, false).await?;
    let id = crate::render::ObjectId::of(object);
    output::note(format_args!("applied {}", printable(&id.to_string())));
    Ok(())
}

/// Refuses to touch an install that follows a real catalog, and a move that is no upgrade.
async fn check_subscriptions(api: &Api, trial: &Trial) -> Result<()> {
    let (package, version) = (&trial.bundle.package, &trial.bundle.version);
    let mut found = Vec::new();
    let collection = kind::SUBSCRIPTION.id(&trial.namespace, "");
    let listed = api.each(&collection, "", &mut |it| found.push(it)).await;
    if listed.as_ref().is_err_and(|error| error.is_not_found()) {
        bail!("Keelson is not in this cluster; `keelson manifests` prints what installs it");
    }
    listed?;
    found.retain(|it| it["spec"]["name"] == *package || it["metadata"]["name"] == *package);
    for subscription in found {
        let (name, source) =
            (subscription.text("/metadata/name"), subscription.text("/spec/source"));
        ensure!(
            name == package && source == trial.catalog_name(),
            "Subscription {name} in {} follows the catalog {}; delete it, or use another namespace",
            trial.namespace,
            printable(source)
        );
        let Ok(installed) = subscription.text("/status/installedVersion").parse::<Version>() else {
            continue;
        };
        let mut history = subscription.items("/status/history").iter().rev();
        let brought = history.find(|it| it["version"] == installed.to_string());
        let digest = brought.and_then(|it| it["digest"].as_str());
        let is_same = installed == *version && digest.is_none_or(|it| it == trial.digest);
        ensure!(
            is_same || installed.cmp_precedence(version).is_lt(),
            "{name} {installed} is installed, and this is another bundle with no higher version; \
             raise its version, or delete Subscription {name} first"
        );
    }
    Ok(())
}
