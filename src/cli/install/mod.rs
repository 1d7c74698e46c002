//! `keelson install`: writes the objects that an admin would, and waits for the operators.

mod bundle;
mod packages;
mod site;

use anyhow::{Result, bail};
use serde_json::Value;

use self::site::Site;
use super::connection::{NamespaceFlags, parse_namespace};
use super::format::Data;
use super::output;
use super::resolve::query;
use super::waiting::{Patience, Progress, condition, is_answered, reason};
use crate::admin;
use crate::api::{ObjectId, Reason};
use crate::cluster::Api;
use crate::content::bundle::names;
use crate::json::Json;
use crate::resolve::Request;
use crate::sources::registry;

/// Install packages from the cluster's catalogs, or try a single bundle
///
/// Creates the namespace and a fitting OperatorGroup if they are missing, then a Subscription for
/// each package, and waits until the operators are healthy or their plans ask for approval.
///
/// With --bundle it also creates a CatalogSource for that image, and running it again with a later
/// bundle upgrades. Deleting such a Subscription uninstalls the operator and keeps its data.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson install etcd -n etcd
  keelson install etcd/stable@1.x -n etcd --manual --dry-run -o yaml > etcd.yaml
  keelson install ack-s3-controller ack-iam-controller -n ack-system --preset aws
  keelson install --bundle registry.example/operators/etcd:1.2.0 -n etcd --pull-secret registry")]
pub struct Command {
    /// What to subscribe to
    #[arg(value_name = "PACKAGE[/CHANNEL][@RANGE]", value_parser = query::request)]
    #[arg(required_unless_present = "bundle")]
    packages: Vec<Request>,
    /// The CatalogSource to take them from [default: the one of highest priority]
    #[arg(long, value_name = "NAME")]
    catalog: Option<String>,
    /// Make this install and every upgrade wait for approval
    #[arg(long)]
    manual: bool,
    /// The image of a bundle, which the cluster must be able to pull too
    #[arg(long, value_name = "REF", value_parser = bundle_image)]
    #[arg(conflicts_with_all = ["packages", "catalog", "manual"])]
    bundle: Option<String>,
    /// A ConfigMap in the namespace with a config for all of them
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// A namespace to watch (repeatable) [default: all, or else the operator's own]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    target_namespace: Vec<String>,
    /// A pull Secret in the namespace, for the operator's images and a --bundle (repeatable)
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,
    /// Only say what would be written
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print the objects
    #[arg(short, long, value_enum, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Data>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

fn bundle_image(text: &str) -> Result<String, &'static str> {
    match names::is_image(text) && names::has_registry(text) {
        true => Ok(text.to_owned()),
        false => Err("it must be an image, as HOST/PATH:TAG; `keelson bundle push` makes one"),
    }
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let subscriptions = admin::subscriptions(&api, &namespace).await?;
        let site = Site { api: &api, namespace: &namespace, subscriptions, flags: &self };
        site.check_flags().await?;
        match &self.bundle {
            Some(reference) => bundle::install(&site, reference, options).await,
            None => packages::install(&site).await,
        }
    }

    /// All that a dry run does.
    fn print(&self, objects: &[Value]) -> Result<()> {
        match self.output {
            Some(Data::Json) => Data::Json
                .print(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects})),
            Some(Data::Yaml) => objects.iter().try_for_each(|object| {
                output::result("---")?;
                Data::Yaml.print(object)
            }),
            None => Ok(objects.iter().try_for_each(|it| output::done(ObjectId::of(it), true))?),
        }
    }
}

async fn create(api: &Api, object: &Value) -> Result<()> {
    let id = ObjectId::of(object);
    match api.create(object).await {
        Ok(_) => output::note(format_args!("created {id}")),
        // Another install into the same new namespace has come first.
        Err(error) if error.is_conflict() => output::note(format_args!("{id} exists already")),
        Err(error) => bail!(error),
    }
    Ok(())
}

/// How a Subscription's install stands. `is_ours` says whether a failure is of this very attempt.
fn progress(subscription: &Value, is_ours: bool) -> Progress {
    let hopeless =
        [Reason::InvalidSpec, Reason::DuplicateSubscription, Reason::UnsupportedOperatorGroup];
    let [ready, failure, refusal] =
        ["Ready", "InstallPlanFailed", "ResolutionFailed"].map(|it| condition(subscription, it));
    let message = |of: &Value| of.text("/message").to_owned();
    match () {
        () if !is_answered(subscription) => Progress::Unanswered,
        () if ready["status"] == "True" => Progress::Done,
        () if is_ours && failure["status"] == "True" => Progress::Failed(message(failure)),
        () if reason(refusal) == Some(Reason::ConstraintsNotSatisfiable) => {
            Progress::Failed(message(refusal))
        }
        () if hopeless.map(Some).contains(&reason(ready)) => Progress::Failed(message(ready)),
        () => Progress::waiting(ready),
    }
}
