//! `keelson catalog build`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::target::Target;
use crate::cli::output::{self, count};
use crate::cli::publishing::{self, Format, find_bundles, inspect_all, report};
use crate::cli::values;
use crate::content::catalog::build::{self, Draft, Member, Mode, Template};
use crate::content::document::{Place, Severity, printable};
use crate::sources::fetch::{self, Source, folder};
use crate::sources::registry::{self, Credentials, Registry};

const CONCURRENT_PULLS: usize = 8;

/// Make a catalog from bundles and templates, or add them to one
///
/// Packages that the catalog in --out already holds keep their other bundles. Nothing is written
/// unless every package that is built is valid. Prints the files that it wrote.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson catalog build bundles --image-prefix registry.example/bundles --out catalog
  keelson catalog build bundles/etcd/1.3.0 --image-prefix registry.example/bundles --out catalog
  keelson catalog build etcd.semver.yaml --out catalog -o yaml")]
pub struct Build {
    /// A bundle's folder or image, a folder of bundles or of packages, or a template file
    #[arg(required = true, value_name = "DIR|REF|TEMPLATE")]
    inputs: Vec<String>,
    /// Where the images of bundle folders are, or will be: PREFIX/PACKAGE:VERSION
    #[arg(long, value_name = "PREFIX", value_parser = values::image_prefix)]
    image_prefix: Option<String>,
    /// The catalog's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How upgrades are drawn [default: updateGraph in the package's ci.yaml, else replaces]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Build these packages afresh, dropping what the catalog holds of them
    #[arg(long)]
    replace: bool,
    /// The format of new files
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

/// The bundles by package, each with where it came from.
type Additions<'a> = BTreeMap<String, Vec<(&'a Source, Member)>>;

impl Build {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let (templates, others): (Vec<_>, Vec<_>) =
            self.inputs.iter().cloned().partition(|input| Path::new(input).is_file());
        if self.image_prefix.is_none() && others.iter().any(|input| Path::new(input).is_dir()) {
            output::wrong_usage(
                "bundle folders need --image-prefix, such as registry.example/bundles",
            );
        }
        let (sources, failures) = find_bundles(&others, options).await;
        let (additions, errors) = self.read_bundles(&sources)?;
        publishing::stop_on(failures + errors, "written")?;

        let mut drafts = BTreeMap::new();
        for path in &templates {
            for (package, draft) in expand(path, options).await? {
                let name = printable(&package);
                ensure!(drafts.insert(package, draft).is_none(), "two templates describe {name}");
            }
        }
        let packages: BTreeSet<_> = drafts.keys().chain(additions.keys()).cloned().collect();
        let mut target = Target::open(&self.out, &packages, self.output)?;
        for (package, bundles) in additions {
            let draft = drafts.entry(package).or_insert_with_key(|package| match self.replace {
                true => Draft::new(package),
                false => target.draft(package),
            });
            let package_file = bundles.iter().find_map(|(source, _)| source.package_file());
            let mode = mode(self.mode, bundles.iter().map(|(source, _)| *source))?;
            draft.add(bundles.into_iter().map(|(_, member)| member).collect(), mode, package_file);
        }
        let mut errors = 0;
        for (package, draft) in drafts {
            let (objects, faults) = draft.finish();
            errors += report(&faults, Severity::Fatal);
            target.set(&package, objects);
        }
        publishing::stop_on(errors, "written")?;
        let written = target.write()?;
        written.iter().try_for_each(|path| output::result(printable(&path.to_string_lossy())))
    }

    /// The usable bundles, and the number of errors in the others.
    fn read_bundles<'a>(&self, sources: &'a [Source]) -> Result<(Additions<'a>, usize)> {
        let (mut additions, mut errors) = (Additions::new(), 0);
        inspect_all(sources, |source, found| {
            errors += report(&found.faults, Severity::Fatal);
            if let Some(bundle) = found.bundle {
                let image = match &self.image_prefix {
                    Some(prefix) if !source.is_image() => build::image_of(&bundle, prefix),
                    _ => source.name.clone(),
                };
                let member = Member::new(&bundle, &image, Place::file(&source.name));
                additions.entry(bundle.package).or_default().push((source, member));
            }
            Ok(())
        })?;
        Ok((additions, errors))
    }
}

/// The mode that was `given`, or else the one in the `ci.yaml` beside a package's `sources`.
pub fn mode<'a>(given: Option<Mode>, sources: impl Iterator<Item = &'a Source>) -> Result<Mode> {
    if let Some(mode) = given {
        return Ok(mode);
    }
    let folders = sources.filter_map(Source::folder);
    let parents: BTreeSet<_> = folders.map(parent).collect();
    let files = parents.iter().flat_map(|parent| [parent.join("ci.yaml"), parent.join("ci.yml")]);
    let mut chosen: Option<(Mode, PathBuf)> = None;
    for path in files.filter(|path| path.is_file()) {
        match (Mode::of_ci_file(&path.to_string_lossy(), &folder::read(&path)?)?, &chosen) {
            (Some(mode), None) => chosen = Some((mode, path)),
            (Some(mode), Some((first, other))) if mode != *first => {
                bail!("{other:?} and {path:?} differ in updateGraph; choose one with --mode")
            }
            _ => {}
        }
    }
    Ok(chosen.map(|(mode, _)| mode).unwrap_or_default())
}

fn parent(folder: &Path) -> PathBuf {
    let by_name = folder.file_name().and(folder.parent());
    by_name.map_or_else(|| folder.join(".."), Path::to_owned)
}

async fn expand(path: &str, options: &registry::Options) -> Result<BTreeMap<String, Draft>> {
    let template = Template::read(path, &folder::read(Path::new(path))?)?;
    let (registry, credentials) = (&Registry::new(options, None)?, &Credentials::of_user());
    let images: BTreeSet<_> = template.images().into_iter().collect();
    output::note(format_args!("{}: pulling {}", printable(path), count(images.len(), "bundle")));
    let pulls = stream::iter(images).map(|image| async move {
        let bundle = fetch::bundle(&registry.pull(image, credentials).await?);
        let bundle = bundle.with_context(|| printable(image))?;
        anyhow::Ok((image.to_owned(), Member::new(&bundle, image, Place::file(image))))
    });
    let members = pulls.buffered(CONCURRENT_PULLS).try_collect().await;
    Ok(template.expand(&members.with_context(|| printable(path))?)?)
}
