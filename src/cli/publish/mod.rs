//! `keelson publish`: from bundles to an updated catalog in a registry.
//!
//! Nothing is pushed until the new catalog is known to be valid. Bundles go first, by digest, and
//! get their tags only once the catalog lists them, so a run that fails blocks no version.

mod channels;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::channels::Channels;
use super::catalog::{Target, build_mode, image_of_files};
use super::publishing::{self, find_bundles, report};
use super::signing::Signing;
use super::{output, values};
use crate::authoring::fitness;
use crate::content::bundle::{self, Bundle, Files};
use crate::content::catalog::build::{self, Draft, Member, Mode};
use crate::content::document::{Place, Severity, printable};
use crate::json::Json;
use crate::sources::fetch::{self, Origin, Source};
use crate::sources::registry::{self, Built, Credentials, Registry, Swap, pin};

const MAX_ATTEMPTS: usize = 8;

/// Push bundles and add them to a catalog
///
/// Each bundle goes to PREFIX/PACKAGE:VERSION and is listed by its digest. A version that is
/// published never changes; publishing it again with the same content does nothing. Prints the
/// catalog's reference by digest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson publish bundles/etcd/1.3.0 --to registry.example/operators
  keelson publish bundles --to registry.example/operators --mode semver
  keelson publish registry.example/operators/etcd:1.3.0 --to registry.example/operators --channel stable")]
pub struct Command {
    /// A bundle's folder or image, or a folder of bundles or of packages
    #[arg(required = true, value_name = "DIR|REF")]
    bundles: Vec<String>,
    /// Where the images go
    #[arg(long, value_name = "PREFIX", value_parser = values::destination)]
    to: String,
    /// The catalog to add to, which is made if it does not exist [default: PREFIX/catalog:latest]
    #[arg(long, value_name = "REF", value_parser = values::tagged_image)]
    catalog: Option<String>,
    /// Promote the bundles to this channel, besides those that they name (repeatable)
    #[arg(long = "channel", value_name = "NAME", value_parser = values::channel)]
    channels: Vec<String>,
    /// Make this the packages' default channel [default: the one that a package has]
    #[arg(long, value_name = "NAME", value_parser = values::channel)]
    default_channel: Option<String>,
    /// How upgrades are drawn [default: updateGraph in the package's ci.yaml, else replaces]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    #[command(flatten)]
    signing: Signing,
}

/// A bundle that is to be published.
struct Release<'a> {
    source: &'a Source,
    bundle: Bundle,
    image: Built,
    tag: String,
    /// The digest that the tag names already, of an image with the same content.
    tagged: Option<String>,
}

impl Release<'_> {
    fn pinned(&self) -> String {
        pin(&self.tag, self.tagged.as_ref().unwrap_or(&self.image.digest))
    }

    fn member(&self) -> Member {
        Member::new(&self.bundle, &self.pinned(), Place::file(&self.source.name))
    }
}

struct Publisher<'a> {
    command: &'a Command,
    catalog: String,
    registry: Registry,
    credentials: Credentials,
}

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let (sources, failures) = find_bundles(&self.bundles, options).await;
        let mut releases = self.read(&sources, failures)?;
        let publisher = Publisher {
            command: &self,
            catalog: (self.catalog.clone()).unwrap_or(format!("{}/catalog:latest", self.to)),
            registry: Registry::new(options, None)?,
            credentials: Credentials::of_user(),
        };
        let Publisher { registry, credentials, .. } = &publisher;
        for release in &mut releases {
            release.tagged = registry.occupant(&release.tag, credentials).await?;
            if release.tagged.is_some() {
                publisher.check_unchanged(release, &release.pinned()).await?;
            }
        }
        let digest = publisher.update_catalog(&releases).await?;
        for release in releases.iter().filter(|release| release.tagged.is_none()) {
            registry.push_built(&release.tag, &release.image, credentials).await?;
        }
        output::result(pin(&publisher.catalog, &digest))
    }

    /// In the order of their versions.
    fn read<'a>(&self, sources: &'a [Source], mut errors: usize) -> Result<Vec<Release<'a>>> {
        let mut releases = Vec::new();
        for source in sources {
            let files = source.files()?;
            let mut found = source.inspect_files(&files);
            if !found.bundle.as_ref().is_some_and(fitness::is_retired) {
                found = publishing::with_fitness(source, found);
            }
            errors += report(&found.faults, Severity::Invalid);
            if let Some(bundle) = found.bundle {
                let image = publishing::image(bundle::used_files(&files), &bundle::labels(&files))?;
                let tag = build::image_of(&bundle, &self.to);
                releases.push(Release { source, bundle, image, tag, tagged: None });
            }
        }
        publishing::stop_on(errors, "published")?;
        releases.sort_by_cached_key(|it| (it.bundle.version.clone(), it.tag.clone()));
        releases.dedup_by(|later, earlier| later.bundle == earlier.bundle);
        Ok(releases)
    }
}

impl Publisher<'_> {
    /// Goes by content where digests differ: another tool may have packed the same bundle.
    async fn check_unchanged(&self, release: &Release<'_>, published: &str) -> Result<()> {
        let name = printable(&release.bundle.name);
        ensure!(
            !published.is_empty(),
            "the catalog holds {name} already, with its manifests inline; raise the version"
        );
        if published.ends_with(&release.image.digest) {
            return Ok(());
        }
        let image = self.registry.pull(published, &self.credentials).await;
        let image = image.with_context(|| format!("cannot compare {name} with what is published"));
        let same = fetch::bundle(&image?).is_ok_and(|bundle| bundle == release.bundle);
        ensure!(
            same,
            "{name} is published with other content as {}, and a published version never changes; \
             raise the version, or use --channel if only a channel is new",
            printable(published)
        );
        Ok(())
    }

    /// Returns the catalog's digest.
    async fn update_catalog(&self, releases: &[Release<'_>]) -> Result<String> {
        let (registry, credentials, catalog) = (&self.registry, &self.credentials, &self.catalog);
        for _ in 0..MAX_ATTEMPTS {
            let base = registry.occupant(catalog, credentials).await?;
            let mut files = Files::new();
            if let Some(digest) = &base {
                let image = registry.pull(&pin(catalog, digest), credentials).await?;
                files = Origin::Image(image).files().context(catalog.clone())?;
            }
            let news = self.add(releases, &mut files).await?;
            if let Some(digest) = base.as_ref().filter(|_| news.is_empty()) {
                output::note(format_args!("{catalog} is up to date"));
                return Ok(digest.clone());
            }
            for release in releases.iter().filter(|release| release.tagged.is_none()) {
                registry.push_built(&release.pinned(), &release.image, credentials).await?;
            }
            let image = image_of_files(files)?;
            self.command.signing.sign(catalog, &image, (registry, credentials)).await?;
            match registry.swap(catalog, &image, base.as_deref(), credentials).await? {
                Swap::Overtaken => {
                    output::note(format_args!("someone else changed {catalog}; adding to that"));
                    continue;
                }
                Swap::Slow => output::note(
                    "warning: the registry was slow, so anyone who published to this catalog at \
                     the same moment should publish again",
                ),
                Swap::Done => {}
            }
            news.iter().for_each(|line| output::note(printable(line)));
            return Ok(image.digest);
        }
        bail!("others keep changing {catalog}; publish again when they are done")
    }

    /// Adds `releases` to the catalog in `files`, and returns a line for each that is news to it.
    async fn add(&self, releases: &[Release<'_>], files: &mut Files) -> Result<Vec<String>> {
        let mut packages = BTreeMap::<String, Vec<_>>::new();
        for release in releases {
            packages.entry(release.bundle.package.clone()).or_default().push(release);
        }
        let names: BTreeSet<_> = packages.keys().cloned().collect();
        let mut target = Target::of_files(&self.catalog, files, &names)?;
        let (mut news, mut errors) = (Vec::new(), 0);
        for (package, releases) in packages {
            let mut draft = target.draft(&package);
            let before = news.len();
            let channels = Channels::of(&draft);
            self.add_to_package(&releases, &mut draft, &mut news).await?;
            let asked = self.command.default_channel.as_deref();
            news.extend(channels.settle(&package, &mut draft, asked)?);
            let (objects, faults) = draft.finish();
            errors += report(&faults, Severity::Fatal);
            if news.len() > before {
                target.set(&package, objects);
            }
        }
        publishing::stop_on(errors, "published")?;
        target.write_to(files)?;
        Ok(news)
    }

    async fn add_to_package(
        &self,
        releases: &[&Release<'_>],
        draft: &mut Draft,
        news: &mut Vec<String>,
    ) -> Result<()> {
        let mut fresh = Vec::new();
        for release in releases {
            match draft.counterpart(&release.member()) {
                Some(listed) => self.check_unchanged(release, listed.text("/image")).await?,
                None => fresh.push(release),
            }
        }
        let sources = || releases.iter().map(|release| release.source);
        if !fresh.is_empty() {
            let mode = build_mode(self.command.mode, sources())?;
            let members = fresh.iter().map(|release| release.member()).collect();
            draft.add(members, mode, sources().find_map(Source::package_file));
        }
        for release in fresh {
            let name = printable(&release.bundle.name);
            ensure!(
                draft.counterpart(&release.member()).is_some(),
                "no upgrade leads from {name} to the head of any of its channels; set \
                 spec.replaces in the next version, or use --mode semver"
            );
            news.push(format!("published {name} as {}", release.pinned()));
        }
        for release in releases {
            for channel in &self.command.channels {
                let promoted = draft.promote(&release.member(), channel);
                if promoted.map_err(|why| anyhow!(printable(&why)))? {
                    news.push(format!("promoted {} to {channel}", release.bundle.name));
                }
            }
        }
        Ok(())
    }
}
