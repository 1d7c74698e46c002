//! Finds and reads the bundles and catalogs in folders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Error;
use crate::content::bundle::{self, Files, names};
use crate::content::catalog::{Ignores, Visit};

fn cannot_read(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

/// The regular files below `root`, in the order of their names, each with its path from `root`.
///
/// Links are followed, as catalogs and bundles in Git share files through them.
fn files_below(root: &Path, depth: usize) -> Result<Vec<(String, PathBuf)>, Error> {
    let is_entered = |entry: &DirEntry| {
        let is_stray = names::is_stray(&entry.file_name().to_string_lossy());
        entry.depth() == 0 || !(entry.file_type().is_dir() && is_stray)
    };
    let walk = WalkDir::new(root).follow_links(true).max_depth(depth).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_entered) {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            // A broken link matters only if it is opened: it may be an editor's lock, or ignored.
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && path.is_symlink() && !path.exists() => {
                    path.into()
                }
                path => {
                    let path = path.unwrap_or(root).to_owned();
                    return Err(Error::File { path, cause: error.into() });
                }
            },
        };
        let below = path.strip_prefix(root).ok().filter(|below| !below.as_os_str().is_empty());
        let parts = below.or(path.file_name().map(Path::new)).unwrap_or(&path).iter();
        let name = parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
        files.push((name, path));
    }
    Ok(files)
}

fn visit_file(name: &str, path: &Path, visit: Visit<'_>) -> Result<(), Error> {
    File::open(path).and_then(|mut file| visit(name, &mut file)).map_err(cannot_read(path))
}

/// Visits the files of the catalog at `root` that are not ignored.
pub fn walk_catalog(root: &Path, visit: Visit<'_>) -> Result<(), Error> {
    let files = files_below(root, usize::MAX)?;
    let mut ignores = Ignores::default();
    for (name, path) in files.iter().filter(|(name, _)| Ignores::is_rule_file(name)) {
        visit_file(name, path, &mut |name, reader| ignores.add(name, reader))?;
    }
    let mut wanted = files.iter().filter(|(name, _)| !ignores.covers(name));
    wanted.try_for_each(|(name, path)| visit_file(name, path, visit))
}

/// The files of the bundle in the folder `root`.
pub fn bundle_files(root: &Path) -> Result<Files, Error> {
    let mut gathered = Gathered::default();
    for folder in bundle::FOLDERS.into_iter().filter(|folder| root.join(folder).is_dir()) {
        gathered.add_folder(&root.join(folder), folder)?;
    }
    // Only so that the author is told.
    let misplaced = bundle::MISPLACED.into_iter().filter(|name| root.join(name).is_file());
    gathered.files.extend(misplaced.map(|name| (name.into(), Vec::new())));
    Ok(gathered.files)
}

/// The files of one version of a packagemanifest folder, as a bundle's manifests.
pub fn legacy_files(root: &Path) -> Result<Files, Error> {
    let mut gathered = Gathered::default();
    gathered.add_folder(root, "manifests")?;
    Ok(gathered.files)
}

/// The files and the folders in `dir`, in the order of their names.
pub fn children(dir: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
    let list = || dir.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut paths = list().map_err(cannot_read(dir))?;
    paths.retain(|path| path.file_name().is_some_and(|n| !names::is_stray(&n.to_string_lossy())));
    paths.sort();
    let (folders, mut files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    files.retain(|path| path.is_file());
    Ok((files, folders))
}

/// One file, such as a template, which may be as large as a bundle.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    File::open(path).and_then(read_bounded).map_err(cannot_read(path))
}

pub fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = bundle::MAX_BYTES;
    if reader.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it passes the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// A file, standard input for `-`, or the YAML and JSON files below a folder, each with its name.
pub fn manifests(path: &Path) -> Result<Vec<(String, Vec<u8>)>, Error> {
    if path == Path::new("-") {
        let bytes = read_bounded(io::stdin().lock()).map_err(cannot_read(path))?;
        return Ok(vec![("standard input".into(), bytes)]);
    }
    if !path.is_dir() {
        return Ok(vec![(path.display().to_string(), read(path)?)]);
    }
    let mut gathered = Gathered::default();
    for (name, file) in files_below(path, usize::MAX)? {
        if names::is_yaml_or_json(&name) && !name.split('/').any(names::is_stray) {
            gathered.add_file(&name, &file)?;
        }
    }
    let named = |(name, bytes)| (path.join(name).display().to_string(), bytes);
    Ok(gathered.files.into_iter().map(named).collect())
}

/// A bundle's files, within its limits.
#[derive(Default)]
pub(super) struct Gathered {
    pub files: Files,
    bytes: usize,
}

impl Gathered {
    /// Adds the files in `source` to a bundle's `folder`.
    fn add_folder(&mut self, source: &Path, folder: &str) -> Result<(), Error> {
        let mut files = files_below(source, 2)?;
        files.retain(|(name, _)| !name.split('/').any(names::is_stray));
        files.iter().try_for_each(|(name, path)| self.add_file(&format!("{folder}/{name}"), path))
    }

    fn add_file(&mut self, name: &str, path: &Path) -> Result<(), Error> {
        visit_file(name, path, &mut |name, file| self.add(name, file))
    }

    pub fn add(&mut self, path: &str, reader: &mut dyn Read) -> io::Result<()> {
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
