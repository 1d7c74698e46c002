//! Gets bundles and catalogs out of images and folders, for the stages that do no I/O.

pub mod folder;
mod source;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use self::source::Source;
use crate::content::bundle::{self, Bundle, Files};
use crate::content::catalog::{self, Catalog, Entry, Ignores, Listing, Loader, Visit};
use crate::content::document::{Fault, printable};
use crate::sources::registry::{self, Credentials, Image, Registry};

const SQLITE_LABEL: &str = "operators.operatorframework.io.index.database.v1";
/// Of a catalog that is to be pushed.
const MAX_HELD_BYTES: u64 = 4 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Registry(#[from] registry::Error),
    #[error(transparent)]
    Bundle(#[from] bundle::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("cannot read {}: {cause}", printable(&path.to_string_lossy()))]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "the image holds a SQLite index, which is not read; convert it with `opm migrate IMAGE \
         DIR` and publish that with `keelson catalog push DIR REF`"
    )]
    Sqlite,
    #[error("the image is not a catalog: it has no label {}", catalog::CONFIGS_LABEL)]
    NoCatalog,
    #[error(
        "it holds bundles, not a catalog; make one of them with `keelson catalog build DIR \
         --image-prefix PREFIX --out CATALOG`"
    )]
    Bundles,
    #[error("{0}")]
    Content(String),
}

/// The catalog in `image`. It is an error if it has packages and none of them can serve. Blocks.
pub fn catalog(image: &Image) -> Result<Catalog, Error> {
    let mut loader = Loader::default();
    walk_catalog(image, &mut |path, reader| loader.read(path, reader))?;
    Ok(loader.finish().0.serving()?)
}

/// Hands over the listing of each package of `catalog`, which was read from `image`. Blocks.
pub fn listings(
    image: &Image,
    catalog: &Catalog,
    take: &mut dyn FnMut(&str, Listing),
) -> Result<(), Error> {
    catalog.listings(|visit| walk_catalog(image, visit), take)
}

/// The bundle in `image`. Blocks.
pub fn bundle(image: &Image) -> Result<Bundle, Error> {
    Ok(Bundle::read(&bundle_files(image)?)?)
}

/// A catalog of just the bundle in `image`, which is found as `reference`. Blocks.
pub fn catalog_of_bundle(image: &Image, reference: &str) -> Result<Catalog, Error> {
    Ok(catalog::of_bundle(&bundle(image)?, reference)?)
}

/// The bundle of an entry that has no image.
pub fn inline_bundle(entry: &Entry) -> Result<Bundle, Error> {
    let manifests = entry.inline_manifests().map_err(|cause| {
        Error::Content(printable(&format!("bundle {} has no image, and {cause}", entry.name)))
    })?;
    let mut bundle = Bundle::from_objects(&entry.package, manifests)?;
    let required = entry.requires.iter().map(catalog::Requirement::to_property);
    bundle.declare(required.chain(entry.properties.iter().cloned()).collect());
    Ok(bundle)
}

/// The catalog in a folder, a file or an image.
pub async fn catalog_at(dir_or_ref: &str, options: &registry::Options) -> Result<Catalog, Error> {
    let origin = Origin::open(dir_or_ref, options).await?;
    let (catalog, _) = origin.load(Loader::default())?;
    match origin {
        Origin::Path(path) if catalog.packages.is_empty() && Source::below(&path).is_ok() => {
            Err(Error::Bundles)
        }
        _ => Ok(catalog.serving()?),
    }
}

/// What a command was pointed at.
pub enum Origin {
    Path(PathBuf),
    Image(Image),
}

impl Origin {
    /// A path that exists wins. Only what starts with a registry's host is taken for an image, so
    /// a mistyped folder never reaches the network.
    pub async fn open(dir_or_ref: &str, options: &registry::Options) -> Result<Self, Error> {
        let path = Path::new(dir_or_ref);
        let host = dir_or_ref.split_once('/').map_or("", |(host, _)| host);
        let names_registry = bundle::names::has_registry(dir_or_ref)
            && !Path::new(host).is_dir()
            && bundle::names::is_image(dir_or_ref);
        match path.metadata() {
            Ok(_) => Ok(Self::Path(path.to_owned())),
            Err(_) if names_registry => {
                let registry = Registry::new(options, None)?;
                let image = registry.pull(dir_or_ref, &Credentials::of_user()).await?;
                Ok(Self::Image(image))
            }
            Err(cause) => Err(Error::File { path: path.to_owned(), cause }),
        }
    }

    /// The catalog here, with its faults. Blocks.
    pub fn load(&self, mut loader: Loader) -> Result<(Catalog, Vec<Fault>), Error> {
        let visit: Visit = &mut |path, reader| loader.read(path, reader);
        match self {
            Self::Path(path) => folder::walk_catalog(path, visit)?,
            Self::Image(image) => walk_catalog(image, visit)?,
        }
        Ok(loader.finish())
    }

    /// Visits the catalog's files but for those that are ignored, and the rules for that. Blocks.
    pub fn walk(&self, visit: Visit<'_>) -> Result<(), Error> {
        let mut ignores = Ignores::default();
        // In an image the rules may come after what they cover.
        if let Self::Image(image) = self {
            walk_catalog(image, &mut |path, reader| match Ignores::is_rule_file(path) {
                true => ignores.add(path, reader),
                false => Ok(()),
            })?;
        }
        let wanted: Visit =
            &mut |path, reader| match Ignores::is_rule_file(path) || ignores.covers(path) {
                true => Ok(()),
                false => visit(path, reader),
            };
        match self {
            Self::Path(path) => folder::walk_catalog(path, wanted),
            Self::Image(image) => walk_catalog(image, wanted),
        }
    }

    /// What [`Self::walk`] visits, in memory. Blocks.
    pub fn files(&self) -> Result<Files, Error> {
        let (mut files, mut room) = (Files::new(), MAX_HELD_BYTES);
        self.walk(&mut |path, reader| {
            let content = files.entry(path.to_owned()).or_default();
            let size = reader.take(room + 1).read_to_end(content)? as u64;
            room = room.checked_sub(size).ok_or_else(|| {
                let limit = MAX_HELD_BYTES >> 30;
                io::Error::other(format!("the catalog passes the limit of {limit} GiB"))
            })?;
            Ok(())
        })?;
        Ok(files)
    }
}

fn walk_catalog(image: &Image, visit: Visit<'_>) -> Result<(), Error> {
    match image.labels.get(catalog::CONFIGS_LABEL) {
        Some(root) => Ok(image.walk(root, visit)?),
        None if image.labels.contains_key(SQLITE_LABEL) => Err(Error::Sqlite),
        None => Err(Error::NoCatalog),
    }
}

/// The files of the bundle in `image`. Its labels stand in for a missing annotations file.
fn bundle_files(image: &Image) -> Result<Files, Error> {
    let mut gathered = Gathered::default();
    image.walk("/", &mut |path, reader| match path.split_once('/') {
        Some((folder, _)) if bundle::FOLDERS.contains(&folder) => gathered.add(path, reader),
        _ => Ok(()),
    })?;
    let files = gathered.files;
    if files.is_empty() {
        return Err(Error::Content("the image is not a bundle: it has no /manifests".into()));
    }
    let mut metadata = files.iter().filter(|(path, _)| path.starts_with("metadata/"));
    Ok(match metadata.any(|(_, bytes)| bundle::is_annotations_file(bytes)) {
        true => files,
        false => bundle::with_annotations(files, &image.labels),
    })
}

/// A bundle's files, within its limits.
#[derive(Default)]
struct Gathered {
    files: Files,
    bytes: usize,
}

impl Gathered {
    fn add(&mut self, path: &str, reader: &mut dyn Read) -> io::Result<()> {
        if path.split('/').any(bundle::names::is_stray) {
            return Ok(());
        }
        let mut content = Vec::new();
        let room = bundle::MAX_BYTES.saturating_sub(self.bytes);
        self.bytes += path.len() + reader.take(room as u64 + 1).read_to_end(&mut content)?;
        if self.bytes > bundle::MAX_BYTES || self.files.len() == bundle::MAX_FILES {
            return Err(io::Error::other(format!(
                "the bundle passes the limit of {} MiB or {} files",
                bundle::MAX_BYTES >> 20,
                bundle::MAX_FILES
            )));
        }
        self.files.insert(path.to_owned(), content);
        Ok(())
    }
}
