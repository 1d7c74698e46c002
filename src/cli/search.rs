//! `keelson search`.

use serde::Serialize;

use super::connection::Scope;
use super::format::{Listing, Table};
use super::output;
use super::screen::{Span, WARN, row, shortened};
use crate::admin::{self, Package, Query};

/// Find packages in the cluster's catalogs
///
/// It looks in the global catalogs and in the namespace's own. The best match comes first.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson search postgres
  keelson search --provider amazon
  keelson search --api Bucket.s3.services.k8s.aws -o wide")]
pub struct Command {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    scope: Scope,
}

/// A package without its long texts, which `show` has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Found<'a> {
    name: &'a str,
    version: &'a str,
    catalog: &'a str,
    catalog_namespace: &'a str,
    display_name: &'a str,
    provider: &'a str,
    summary: &'a str,
    default_channel: &'a str,
    channels: Vec<&'a str>,
    deprecation: Option<&'a str>,
}

fn found(package: &Package) -> Found<'_> {
    Found {
        name: &package.name,
        version: &package.version,
        catalog: &package.catalog,
        catalog_namespace: &package.catalog_namespace,
        display_name: &package.display_name,
        provider: &package.provider,
        summary: &package.summary,
        default_channel: &package.default_channel,
        channels: package.channels.iter().map(|channel| channel.name.as_str()).collect(),
        deprecation: package.deprecation.as_deref(),
    }
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let (api, scope) = self.scope.open().await?;
        let packages = admin::packages(&api, scope.as_deref()).await?;
        let is_shut_out = packages.items.is_empty() && !packages.gaps.is_empty();
        anyhow::ensure!(!is_shut_out, "{}", packages.gaps.join("; "));
        output::warn_of(&packages.gaps);
        let offered = output::count(packages.items.len(), "package");
        let table = Table {
            has_namespaces: scope.is_none(),
            headings: &["NAME", "VERSION", "CATALOG", "PROVIDER", "TITLE"],
            wide: &["CHANNELS", "SUMMARY"],
            none: format!("Nothing matches among {offered}."),
        };
        let matches = Vec::from_iter(packages.search(&self.query).into_iter().map(found));
        self.listing.print(&matches, table, |it| {
            let version = match it.deprecation {
                Some(_) => Span(WARN, format!("{} (deprecated)", it.version)),
                None => it.version.into(),
            };
            row![
                it.catalog_namespace,
                it.name,
                version,
                it.catalog,
                shortened(it.provider, 24),
                shortened(it.display_name, 60),
                shortened(&it.channels.join(","), 40),
                shortened(it.summary, 120),
            ]
        })
    }
}
