//! `keelson show`.

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use super::connection::NamespaceFlags;
use super::format::Data;
use super::resolve::query;
use super::screen::{self, PLAIN, Span, WARN};
use super::{diff, output};
use crate::admin::{self, Channel, Line, Package, ProvidedApi};
use crate::api::PermissionDetail;
use crate::authoring::preview;
use crate::content::bundle::Bundle;
use crate::content::chart::Chart;
use crate::resolve::Request;
use crate::sources::charts;
use crate::sources::registry::{self, Credentials, Registry};
use crate::wording::some_of;

/// Describe a package: channels, versions, APIs, example resources and permissions
///
/// Catalogs do not list permissions, so the bundle at the channel's head is pulled for them, with
/// your own registry logins. A chart is pulled for its default values.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson show ack-s3-controller
  keelson show etcd/alpha --catalog operatorhubio --full
  keelson show etcd@0.9.2
  keelson show s3-chart --values > s3.yaml
  keelson show etcd -o json")]
pub struct Command {
    /// The package, a channel other than its default one, and a version or range other than its head
    #[arg(value_name = "PACKAGE[/CHANNEL][@VERSION]", value_parser = query::request)]
    package: Request,
    /// The CatalogSource to take it from, as NAME or NAMESPACE/NAME [default: the one of highest priority]
    #[arg(long, value_name = "NAME")]
    catalog: Option<String>,
    /// Also show the long description, and the channels that are obsolete
    #[arg(long)]
    full: bool,
    /// Print only a chart's default values, as a file to start from
    #[arg(long, conflicts_with_all = ["full", "output"])]
    values: bool,
    /// Print data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

type Permissions = Vec<Line<PermissionDetail>>;

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    package: &'a Package,
    channel: &'a str,
    /// That channel, with the version that is shown as its head. The `permissions` are that one's.
    selected: &'a Channel,
    permissions: Option<Permissions>,
    /// A chart's `values.yaml`.
    #[serde(rename = "defaultValues", skip_serializing_if = "Option::is_none")]
    default_values: Option<String>,
    gaps: Vec<String>,
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let (name, asked) = (self.package.package.as_str(), &self.package);
        let (api, namespace) = self.namespace.open().await?;
        let package =
            admin::package_once_listed(&api, &namespace, name, self.catalog.as_deref()).await?;
        let channel = package.channel_or_error(asked.channel.as_deref())?;
        let channel = &asked.range.as_ref().map_or(Ok(channel.clone()), |it| channel.up_to(it))?;
        if self.values {
            let address = channel
                .chart()
                .with_context(|| format!("{name} is a bundle, and has no values"))?;
            return output::result(default_values(address, options).await?);
        }
        let describe = |channel| match self.output {
            None => describe(&package, channel, self.full),
            Some(_) => Ok(()),
        };
        if let Some(address) = channel.chart() {
            describe(channel)?;
            return self.show_chart(&package, channel, default_values(address, options).await);
        }
        let bundle = admin::pull_head(channel, options).await;
        let in_full =
            bundle.as_ref().ok().filter(|_| channel.brief).map(|it| channel.described_by(it));
        let channel = in_full.as_ref().unwrap_or(channel);
        describe(channel)?;
        let needs = bundle.iter().flat_map(preview::prerequisites).flatten();
        let needs =
            Some(Vec::from_iter(needs)).filter(|it| !it.is_empty() && self.output.is_none());
        screen::section("Needs", needs.map(|it| admin::advice_on(name, &it)))?;
        let (permissions, gaps) = match bundle.and_then(|it| permissions(&it)) {
            Ok(lines) => (Some(lines), Vec::new()),
            Err(error) => {
                let apis = if channel.brief { "APIs and " } else { "" };
                (None, vec![format!("its {apis}permissions are not known: {error:#}")])
            }
        };
        output::warn_of(&gaps);
        if let Some(format) = self.output {
            return format.print(&Shown {
                package: &package,
                channel: &channel.name,
                selected: channel,
                permissions,
                default_values: None,
                gaps,
            });
        }
        let unknown = "Not known. The plan of `keelson install --manual` has them.";
        let lines = match permissions {
            None => vec![Span(WARN, unknown.into())],
            Some(lines) if lines.is_empty() => vec!["None.".into()],
            Some(lines) => lines.iter().map(|line| diff::permission("", line, PLAIN)).collect(),
        };
        let has_choice = channel.install_modes.iter().any(|it| it == "AllNamespaces")
            && channel.install_modes.len() > 1;
        let heading =
            if has_choice { "Permissions if it watches all namespaces" } else { "Permissions" };
        screen::section(heading, lines)
    }

    fn show_chart(
        &self,
        package: &Package,
        channel: &Channel,
        values: Result<String>,
    ) -> Result<()> {
        let gaps = Vec::from_iter(
            values.as_ref().err().map(|it| format!("its values are not known: {it:#}")),
        );
        output::warn_of(&gaps);
        if let Some(format) = self.output {
            let default_values = values.ok();
            return format.print(&Shown {
                package,
                channel: &channel.name,
                selected: channel,
                permissions: None,
                default_values,
                gaps,
            });
        }
        let permissions =
            "They depend on the values. The plan of `keelson install --manual` has them.";
        screen::section("Permissions", [permissions])?;
        screen::section("Default values", values.ok())
    }
}

async fn default_values(address: &str, options: &registry::Options) -> Result<String> {
    let (registry, credentials) = (Registry::new(options, None)?, Credentials::of_user());
    let pulled = charts::pull(&registry, address, &credentials, None).await;
    let (_, archive) = pulled.context("the chart cannot be pulled from here")?;
    let text = Chart::read(&archive).map_err(|why| anyhow!(why))?.default_values;
    Ok(Vec::from_iter(text.lines().map(output::harmless)).join("\n"))
}

fn permissions(bundle: &Bundle) -> Result<Permissions> {
    let granted = preview::permissions(bundle).map_err(|why| anyhow!(why))?;
    Ok(granted.into_iter().map(|it| Line { text: it.to_string(), data: Some(it) }).collect())
}

fn describe(package: &Package, channel: &Channel, in_full: bool) -> Result<()> {
    screen::title(&format!("{} {}", package.name, channel.version))?;
    screen::fields([
        ("Title", Span::from(&package.display_name)),
        ("Summary", Span::from(&package.summary)),
        ("Provider", Span::from(&package.provider)),
        ("Catalog", format!("{}/{}", package.catalog_namespace, package.catalog).into()),
        ("Channel", Span::from(&channel.name)),
        ("Keywords", package.keywords.join(", ").into()),
        ("Install modes", channel.install_modes.join(", ").into()),
        ("Least Kubernetes", screen::text(&channel.min_kube_version)),
    ])?;
    screen::section("Deprecated", deprecations(package))?;
    screen::section("Description", in_full.then_some(&package.description))?;
    let versions = |channel: &Channel| {
        let mark = if channel.name == package.default_channel { " (default)" } else { "" };
        let versions = channel.entries.iter().map(|entry| &entry.version);
        format!("{}{mark}: {}", channel.name, some_of(versions, 10))
    };
    let is_folded = |it: &&Channel| !in_full && it.name != channel.name && package.is_obsolete(it);
    let (folded, current): (Vec<_>, Vec<_>) = package.channels.iter().partition(is_folded);
    let folded = (!folded.is_empty()).then(|| {
        format!("Obsolete, shown with --full: {}", some_of(folded.iter().map(|it| &it.name), 10))
    });
    screen::section("Channels", current.into_iter().map(versions).chain(folded))?;
    let api = |api: &ProvidedApi| format!("{} ({}/{})", api.kind, api.group, api.version);
    screen::section("Provides", channel.provides.iter().map(api))?;
    let packages = channel.required_packages.iter();
    let packages = packages.map(|it| format!("package {} {}", it.name, it.range));
    screen::section("Requires", packages.chain(channel.requires.iter().map(api)))?;
    let links = package.links.iter().map(|link| format!("{}: {}", link.name, link.url));
    screen::section("Links", links)?;
    let examples = channel.examples.iter().map(|example| Data::Yaml.text(example));
    let examples = examples.collect::<Result<Vec<_>>>()?;
    screen::section("Example resources", [examples.join("\n---\n")])
}

fn deprecations(package: &Package) -> Vec<Span> {
    let mut found = vec![("the package".to_owned(), &package.deprecation)];
    for channel in &package.channels {
        found.push((format!("channel {}", channel.name), &channel.deprecation));
        let entries = channel.entries.iter();
        found.extend(entries.map(|it| (format!("version {}", it.version), &it.deprecation)));
    }
    let lines = found.iter().filter_map(|(what, why)| Some(format!("{what}: {}", why.as_ref()?)));
    let once_each = std::collections::BTreeSet::from_iter(lines);
    once_each.into_iter().map(|line| Span(WARN, line)).collect()
}
