//! The arguments of `keelson install`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use crate::api::ObjectId;
use crate::cli::connection::NamespaceFlags;
use crate::cli::format::Data;
use crate::cli::resolve::query;
use crate::cli::waiting::Patience;
use crate::cli::{chart_values, output, values};
use crate::content::chart;
use crate::resolve::Request;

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
  keelson install cert-manager/stable@1.x -n certs --manual --dry-run -o yaml > certs.yaml
  keelson install ack-s3-controller ack-iam-controller -n ack-system --preset aws
  keelson install s3-chart -n ack-system --values s3.yaml --set aws.region=eu-west-1
  keelson install --bundle registry.example/operators/etcd:1.2.0 -n etcd --pull-secret registry")]
pub struct Command {
    /// What to subscribe to
    #[arg(value_name = "PACKAGE[/CHANNEL][@RANGE]", value_parser = query::request)]
    #[arg(required_unless_present = "bundle")]
    pub packages: Vec<Request>,
    /// The CatalogSource to take them from, as NAME or NAMESPACE/NAME [default: the one of highest priority]
    #[arg(long, value_name = "NAME")]
    pub catalog: Option<String>,
    /// Make this install and every upgrade wait for approval
    #[arg(long)]
    pub manual: bool,
    /// The image of a bundle, which the cluster must be able to pull too
    #[arg(long, value_name = "REF", value_parser = values::bundle_image)]
    #[arg(conflicts_with_all = ["packages", "catalog", "manual"])]
    pub bundle: Option<String>,
    /// A ConfigMap in the namespace with a config for all of them
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// A file of values for a chart, which are written into the Subscription (repeatable)
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with = "bundle")]
    values: Vec<PathBuf>,
    /// A value for a chart, as helm takes it (repeatable)
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "bundle")]
    set: Vec<String>,
    /// A namespace to watch (repeatable) [default: all, or else the operator's own]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    pub target_namespace: Vec<String>,
    /// A pull Secret in the namespace, for the operator's images and a --bundle (repeatable)
    #[arg(long, value_name = "NAME")]
    pub pull_secret: Vec<String>,
    /// Only say what would be written
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, print the objects
    #[arg(short, long, value_enum, value_name = "FORMAT", requires = "dry_run")]
    pub output: Option<Data>,
    #[command(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    pub namespace: NamespaceFlags,
}

impl Command {
    /// All that a dry run does.
    pub fn print(&self, objects: &[Value]) -> Result<()> {
        print(self.output, objects)
    }

    /// What --values and --set come to, if either is given.
    pub fn chart_values(&self) -> Result<Option<Value>> {
        let mut all = chart_values::read(&self.values)?;
        for assignments in &self.set {
            chart::values::assign(&mut all, assignments).map_err(|why| anyhow!("--set: {why}"))?;
            let numbers = assignments.split(['=', ',']).filter_map(|it| it.parse::<u64>().ok());
            for number in numbers.filter(|number| *number >= 1_000_000) {
                output::warn(format_args!(
                    "the chart gets {number} as from a file of values, and may print it with an \
                     exponent; if so, give it in quotes in --values"
                ));
            }
        }
        Ok(Some(all).filter(|_| !self.values.is_empty() || !self.set.is_empty()))
    }
}

/// Prints objects that would be written.
pub fn print(format: Option<Data>, objects: &[Value]) -> Result<()> {
    match format {
        Some(Data::Json) => {
            Data::Json.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        }
        Some(Data::Yaml) => objects.iter().try_for_each(|object| {
            output::result("---")?;
            Data::Yaml.print(object)
        }),
        None => objects.iter().try_for_each(|it| output::done(ObjectId::of(it), true)),
    }
}
