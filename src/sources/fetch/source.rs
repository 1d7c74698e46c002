//! Finds the bundles that a command's argument stands for.
//!
//! That is an image, a bundle's folder, a package's folder with one for each version, a folder of
//! packages, or a legacy packagemanifest folder or one of its versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Origin, folder};
use crate::content::bundle::legacy::PackageFile;
use crate::content::bundle::{self, Bundle, Files, Report, names};
use crate::content::document::{self, Fault, Location, printable};
use crate::sources::registry;

/// A folder of packages is two levels above its bundles.
const MAX_DEPTH: usize = 2;

/// One bundle, which may be yet to be read.
pub struct Source {
    /// The folder or image, as messages call it.
    pub name: String,
    storage: Storage,
}

enum Storage {
    Folder(PathBuf),
    Image(Files),
    Legacy(Files, Arc<PackageFile>),
}

impl Source {
    pub async fn find(dir_or_ref: &str, options: &registry::Options) -> Result<Vec<Self>, Error> {
        match Origin::open(dir_or_ref, options).await? {
            Origin::Path(path) => Self::below(&path),
            Origin::Image(image) => {
                let storage = Storage::Image(super::bundle_files(&image)?);
                Ok(vec![Self { name: dir_or_ref.to_owned(), storage }])
            }
        }
    }

    /// The bundles in or below `root`. There is at least one.
    pub fn below(root: &Path) -> Result<Vec<Self>, Error> {
        let mut found = Vec::new();
        if root.is_dir() {
            search(root, 0, &mut found)?;
        }
        if found.is_empty() && root.is_dir() {
            found = version_of_legacy_package(root)?;
        }
        if found.is_empty() {
            return Err(Error::Content(printable(&format!(
                "{} holds no bundle: a bundle is a folder with manifests/ and metadata/",
                root.display()
            ))));
        }
        Ok(found)
    }

    pub fn folder(&self) -> Option<&Path> {
        match &self.storage {
            Storage::Folder(path) => Some(path),
            Storage::Image(_) | Storage::Legacy(..) => None,
        }
    }

    pub fn is_image(&self) -> bool {
        matches!(self.storage, Storage::Image(_))
    }

    pub fn package_file(&self) -> Option<&PackageFile> {
        match &self.storage {
            Storage::Legacy(_, file) => Some(file),
            Storage::Folder(_) | Storage::Image(_) => None,
        }
    }

    pub fn files(&self) -> Result<Files, Error> {
        match &self.storage {
            Storage::Folder(path) => folder::bundle_files(path),
            Storage::Image(files) | Storage::Legacy(files, _) => Ok(files.clone()),
        }
    }

    pub fn inspect(&self) -> Report {
        self.files().map(|files| self.inspect_files(&files)).unwrap_or_else(|error| Report {
            bundle: None,
            faults: vec![Location::default().fatal(error.to_string())],
        })
    }

    /// Reads `files` of this source, and names each fault's file as the user knows it.
    pub fn inspect_files(&self, files: &Files) -> Report {
        let Report { bundle, faults } = Bundle::inspect(files);
        let place = |mut fault: Fault| {
            if let Storage::Legacy(..) = self.storage {
                let file = fault.place.file.strip_prefix("manifests/");
                fault.place.file = file.unwrap_or_default().into();
            }
            fault.below(&self.name)
        };
        Report { bundle, faults: faults.into_iter().map(place).collect() }
    }
}

fn search(dir: &Path, depth: usize, found: &mut Vec<Source>) -> Result<(), Error> {
    if is_bundle(dir) {
        let storage = Storage::Folder(dir.to_owned());
        found.push(Source { name: dir.display().to_string(), storage });
    } else if depth < MAX_DEPTH {
        let (files, folders) = folder::children(dir)?;
        // A package that moved to bundles may have kept its package file.
        if !folders.iter().any(|folder| is_bundle(folder))
            && let Some(file) = package_file(&files)?
        {
            found.extend(legacy_package(file, folders)?);
        } else {
            folders.iter().try_for_each(|folder| search(folder, depth + 1, found))?;
        }
    }
    Ok(())
}

fn is_bundle(dir: &Path) -> bool {
    bundle::FOLDERS.iter().any(|folder| dir.join(folder).is_dir())
}

fn package_file(files: &[PathBuf]) -> Result<Option<PackageFile>, Error> {
    for path in files {
        let name = path.display().to_string();
        if !names::is_yaml_or_json(&name) {
            continue;
        }
        let is_named_so =
            path.file_stem().is_some_and(|s| s.to_string_lossy().ends_with("package"));
        let documents = match document::documents(&folder::read(path)?) {
            Err(error) if is_named_so => return Err(error.in_file(&name).into()),
            documents => documents.unwrap_or_default(),
        };
        if let Some(document) = documents.into_iter().find(PackageFile::is) {
            return Ok(Some(PackageFile::read(document, &Location::file(&name))?));
        }
    }
    Ok(None)
}

fn legacy_package(file: PackageFile, folders: Vec<PathBuf>) -> Result<Vec<Source>, Error> {
    let versions = folders.iter().map(|folder| folder::legacy_files(folder));
    let converted = file.convert(versions.collect::<Result<_, _>>()?)?;
    let file = Arc::new(file);
    let sources = folders.iter().zip(converted).map(|(folder, files)| Source {
        name: folder.display().to_string(),
        storage: Storage::Legacy(files, Arc::clone(&file)),
    });
    Ok(sources.collect())
}

/// A version's channels follow from the package file and the other versions beside it.
fn version_of_legacy_package(dir: &Path) -> Result<Vec<Source>, Error> {
    let real = |path: &Path| path.canonicalize().ok();
    let Ok((files, folders)) = folder::children(&dir.join("..")) else { return Ok(Vec::new()) };
    let Some(file) = package_file(&files)? else { return Ok(Vec::new()) };
    let sources = legacy_package(file, folders)?.into_iter();
    let wanted = sources.filter(|source| real(Path::new(&source.name)) == real(dir));
    Ok(wanted.map(|source| Source { name: dir.display().to_string(), ..source }).collect())
}
