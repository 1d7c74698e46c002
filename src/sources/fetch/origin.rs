//! Reads the files of an image, or of a folder that stands in for one.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Error;
use super::folder::{self, Gathered};
use crate::content::bundle::{self, Files};
use crate::content::catalog::{self, Catalog, Ignores, Loader, Visit};
use crate::content::document::Fault;
use crate::sources::registry::{self, Credentials, Image, Registry};

const SQLITE_LABEL: &str = "operators.operatorframework.io.index.database.v1";
/// Of a catalog that is to be pushed.
const MAX_HELD_BYTES: u64 = 4 << 30;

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
        self.walk_all(&mut |path, reader| loader.read(path, reader))?;
        Ok(loader.finish())
    }

    /// Visits the catalog's files but for those that are ignored, and the rules for that. Blocks.
    pub fn walk(&self, visit: Visit<'_>) -> Result<(), Error> {
        let ignores = match self {
            Self::Path(_) => Ignores::default(),
            // In an image the rules may come after what they cover.
            Self::Image(image) => Ignores::gather(|visit| walk_catalog(image, visit))?,
        };
        let is_left_out = |path: &str| Ignores::is_rule_file(path) || ignores.covers(path);
        self.walk_all(&mut |path, file| if is_left_out(path) { Ok(()) } else { visit(path, file) })
    }

    fn walk_all(&self, visit: Visit<'_>) -> Result<(), Error> {
        match self {
            Self::Path(path) => folder::walk_catalog(path, visit),
            Self::Image(image) => walk_catalog(image, visit),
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

pub fn walk_catalog(image: &Image, visit: Visit<'_>) -> Result<(), Error> {
    match image.labels.get(catalog::CONFIGS_LABEL) {
        Some(root) => Ok(image.walk(root, visit)?),
        None if image.labels.contains_key(SQLITE_LABEL) => Err(Error::Sqlite),
        None => Err(Error::NoCatalog),
    }
}

/// The files of the bundle in `image`. Its labels stand in for a missing annotations file.
pub fn bundle_files(image: &Image) -> Result<Files, Error> {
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
