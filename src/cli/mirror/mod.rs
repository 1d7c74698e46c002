//! `keelson mirror`: copies operators to where a cluster without the internet can get them.

mod charts;
mod image_set;
mod run;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::charts::Charts;
use self::image_set::ImageSet;
use self::run::{Finale, Work};
use super::catalog::image_of_files;
use super::resolve::query::request;
use super::{chart_values, output, values};
use crate::api::ChartRepository;
use crate::content::catalog::{Catalog, Loader};
use crate::content::document::{make_utf8, printable};
use crate::content::reference::is_chart_address;
use crate::resolve::Request;
use crate::resolve::selection::Selection;
use crate::sources;
use crate::sources::fetch::{Origin, folder};
use crate::sources::registry::{
    self, Credentials, Destination, Layout, PublicKeys, Registry, Role,
};

/// The name of a catalog that came from a folder. No registry can be at this reserved domain.
const UNNAMED_CATALOG: &str = "catalog.invalid/catalog:latest";

/// Copy operators to another registry, or to a folder and back
///
/// Copies the chosen versions, the upgrades between them and their dependencies: bundles, operator
/// images with all platforms, signatures, and last a catalog of just these. HOST/PATH goes to
/// PREFIX/HOST/PATH with its digest unchanged. What has arrived is not copied again, so an
/// interrupted run resumes. Prints the catalog's new reference by digest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson mirror --catalog registry.example/catalog:latest --to mirror.example/olm etcd 'vault/stable@>=1.4'
  keelson mirror --catalog registry.example/catalog:latest --to-layout /media/drive etcd
  keelson mirror --catalog oci://public.ecr.aws/aws-controllers-k8s --to mirror.example/olm 's3-chart@>=1.8'
  keelson mirror --from-layout /media/drive --to mirror.example/olm")]
#[command(group = clap::ArgGroup::new("what").required(true).args(["requests", "all", "from_layout"]))]
#[command(group = clap::ArgGroup::new("where").required(true).args(["to", "to_layout"]))]
pub struct Command {
    /// What to copy. Without a channel or a range, all of them are meant
    #[arg(value_name = "PACKAGE[/CHANNEL][@RANGE]", value_parser = request)]
    requests: Vec<Request>,
    /// Copy every package. A catalog image then keeps its digest and its signatures
    #[arg(long)]
    all: bool,
    /// The catalog to copy from, or a repository of charts as oci://HOST/PATH or https://HOST/PATH
    #[arg(long, value_name = "DIR|REF|URL", required_unless_present = "from_layout")]
    catalog: Option<String>,
    /// A file of values with which charts are rendered to find their images (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with = "from_layout")]
    values: Vec<PathBuf>,
    /// Copy all that an earlier run wrote to this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["catalog", "verify"])]
    from_layout: Option<PathBuf>,
    /// The registry to copy to, with an optional path
    #[arg(long, value_name = "PREFIX", value_parser = values::destination)]
    to: Option<String>,
    /// The folder to copy to, as an OCI layout
    #[arg(long, value_name = "DIR")]
    to_layout: Option<PathBuf>,
    /// Refuse the catalog unless this cosign public key signed it (repeatable; one is enough)
    #[arg(long, value_name = "FILE")]
    verify: Vec<PathBuf>,
    /// Leave out the images whose references start with this (repeatable)
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    skip_image: Vec<String>,
    /// Copy nothing, and print the images that would be copied or the repositories that would get them
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "images")]
    dry_run: Option<Listing>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Listing {
    Images,
    Targets,
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let client = (&Registry::new(options, None)?, &Credentials::of_user());
        let from = self.from_layout.as_deref().map(Layout::open).transpose()?;
        let mut work = match (&from, &self.catalog) {
            (Some(layout), _) => work_in(layout)?,
            (None, Some(it)) if is_chart_address(it) => self.work_for_charts(it, client).await?,
            (None, Some(catalog)) => self.work_for(catalog, client, options).await?,
            (None, None) => bail!("name a catalog with --catalog"),
        };
        let is_skipped = |image: &str| self.skip_image.iter().any(|it| image.starts_with(it));
        work.images.retain(|(image, _)| !is_skipped(image));
        if let Some(listing) = self.dry_run {
            return list(&work, listing, self.to.map(Destination::Below));
        }
        let to = match (self.to, &self.to_layout) {
            (Some(prefix), _) => Destination::Below(prefix),
            (None, Some(folder)) => Destination::Layout(Layout::create(folder)?),
            (None, None) => bail!("name a destination with --to or --to-layout"),
        };
        work.run(client, from.as_ref(), &to).await
    }

    async fn work_for(
        &self,
        name: &str,
        client: (&Registry, &Credentials),
        options: &registry::Options,
    ) -> Result<Work> {
        ensure!(
            self.values.is_empty(),
            "--values is for charts, and {name} is a catalog of bundles"
        );
        let origin = Origin::open(name, options).await?;
        if !self.verify.is_empty() {
            let Origin::Image(image) = &origin else {
                bail!("--verify needs a catalog image; a folder has no signature");
            };
            let (registry, credentials) = client;
            let keys = keys(&self.verify)?;
            registry.verify(name, &image.digest, &keys, credentials).await?;
        }
        let catalog = origin.load(Loader::default())?.0.serving()?;
        let selection = self.select(name, &catalog)?;
        let mut set = ImageSet::of(&origin, &selection)?;
        set.add_operator_images(&catalog, &selection, client).await?;
        let finale = match &origin {
            Origin::Image(image) if self.all => Finale::Copy(name.into(), image.digest.clone()),
            Origin::Image(_) => Finale::Write(name.into(), image_of_files(set.catalog)?),
            Origin::Path(_) => Finale::Write(UNNAMED_CATALOG.into(), image_of_files(set.catalog)?),
        };
        Ok(Work { images: set.images.into_work(), catalogs: vec![finale] })
    }

    async fn work_for_charts(
        &self,
        address: &str,
        client: (&Registry, &Credentials),
    ) -> Result<Work> {
        let charts = self.requests.iter().map(|request| request.package.clone()).collect();
        let source = ChartRepository { repository: address.into(), charts }.tidied();
        let source = source.map_err(|why| anyhow!("--catalog: {why}"))?;
        let keys = (!self.verify.is_empty()).then(|| keys(&self.verify)).transpose()?;
        let charts = Charts {
            repository: &source.repository,
            client,
            keys,
            values: chart_values::read(&self.values)?,
        };
        let listed = sources::charts::list(client.0, &source, client.1).await?;
        let catalog = listed.catalog().map_err(|why| anyhow!(why))?;
        let entries = self.select(address, &catalog)?.entries(&catalog);
        charts.work(entries.into_iter().map(|(entry, _)| entry).collect()).await
    }

    fn select(&self, name: &str, catalog: &Catalog) -> Result<Selection> {
        let selection = match self.all {
            true => Selection::all(catalog),
            false => Selection::of(name, catalog, &self.requests)
                .map_err(|why| anyhow!(Vec::from_iter(why.lines().map(printable)).join("\n")))?,
        };
        ensure!(!selection.packages.is_empty(), "the catalog is empty");
        let skipped = catalog.skipped.iter().filter(|_| self.all);
        let skipped = skipped.map(|(package, why)| format!("{package} is left out: {why}"));
        for warning in skipped.chain(selection.warnings.iter().cloned()) {
            output::warn(printable(&warning));
        }
        Ok(selection)
    }
}

fn list(work: &Work, listing: Listing, to: Option<Destination>) -> Result<()> {
    let targets = BTreeSet::from_iter(work.names().filter_map(|it| to.as_ref()?.repository(it)));
    if listing == Listing::Targets {
        ensure!(to.is_some(), "--dry-run=targets needs --to");
        return targets.iter().try_for_each(output::result);
    }
    work.images.iter().try_for_each(|(image, _)| output::result(printable(image)))?;
    if !targets.is_empty() {
        output::note("These repositories would get them, as --dry-run=targets prints:");
        targets.iter().for_each(|target| output::note(format_args!("  {target}")));
    }
    Ok(())
}

fn keys(files: &[PathBuf]) -> Result<PublicKeys> {
    let mut texts = Vec::new();
    for path in files {
        let mut bytes = folder::read(path)?;
        make_utf8(&mut bytes);
        texts.push(String::from_utf8_lossy(&bytes).into_owned());
    }
    PublicKeys::from_pem(&texts).context("--verify")
}

fn work_in(layout: &Layout) -> Result<Work> {
    let mut work = Work::default();
    for (name, digest, role) in layout.images()? {
        match role {
            Role::Content => work.images.push((name, Some(digest))),
            Role::Catalog => work.catalogs.push(Finale::Copy(name, digest)),
        }
    }
    ensure!(
        !work.catalogs.is_empty(),
        "the layout holds no catalog, so the run that wrote it did not finish; run that again"
    );
    Ok(work)
}
