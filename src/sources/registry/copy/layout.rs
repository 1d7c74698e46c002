//! An OCI image layout: a folder of blobs, with an index that gives each image its full reference.
//!
//! A file gets its name only once it is whole, and is checked against its digest when it is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::raw::{self, Raw};
use crate::content::bundle::names::split_registry;
use crate::content::reference::is_digest;
use crate::json::Json;
use crate::sources::registry::blob::{Blob, Digester};
use crate::sources::registry::error::{Error, Fault};
use crate::sources::registry::{download, limits};

const NAME: &str = "org.opencontainers.image.ref.name";
const CATALOG: &str = "keelson.dev/catalog";
const MARKER: &str = "oci-layout";
const INDEX: &str = "index.json";
const PARTIAL: &str = "partial";
const MAX_INDEX_BYTES: u64 = 64 << 20;

/// A catalog or a chart goes last, so that it never names what has not arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Content,
    Catalog,
}

pub struct Layout {
    root: PathBuf,
    /// The index's entries by name or, where they have none, by digest.
    entries: Mutex<BTreeMap<String, Value>>,
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Fault {
    move |error| Fault::invalid(format!("{}: {error}", path.display()))
}

impl Layout {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let entries = read_index(root).map_err(Error::during("read", &root.to_string_lossy()))?;
        Ok(Self { root: root.to_owned(), entries: entries.into() })
    }

    /// Makes a layout in a new or empty folder, or opens the one that is there to add to it.
    pub fn create(root: &Path) -> Result<Self, Error> {
        let prepare = || {
            fs::create_dir_all(root)?;
            if !root.join(MARKER).is_file() {
                if root.read_dir()?.next().is_some() {
                    return Err(io::Error::other("it is neither empty nor an OCI layout"));
                }
                fs::write(root.join(MARKER), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
            }
            // What a run that was killed has left.
            fs::remove_dir_all(root.join(PARTIAL)).ok();
            fs::create_dir_all(root.join("blobs/sha256"))?;
            if !root.join(INDEX).exists() {
                write_index(root, &[])?;
            }
            Ok(())
        };
        prepare().map_err(|error| cannot_write(root, &error))?;
        Self::open(root)
    }

    /// Each image's reference, digest and role.
    pub fn images(&self) -> Result<Vec<(String, String, Role)>, Error> {
        let image = |(name, entry): (&String, &Value)| {
            let digest = entry.text("/digest");
            if split_registry(name).is_none() || !is_digest(digest) {
                let why = format!(
                    "its image {name} has no full reference; `keelson mirror` did not write it"
                );
                return Err(Fault::invalid(why));
            }
            let is_catalog = entry["annotations"][CATALOG] == "true";
            let role = if is_catalog { Role::Catalog } else { Role::Content };
            Ok((name.clone(), digest.to_owned(), role))
        };
        let images: Result<_, _> = self.entries.lock().iter().map(image).collect();
        images.map_err(Error::during("read", &self.root.to_string_lossy()))
    }

    /// Writes the index. Until then, added images have no names on disk.
    pub fn save(&self) -> Result<(), Error> {
        let entries: Vec<_> = self.entries.lock().values().cloned().collect();
        write_index(&self.root, &entries).map_err(|error| cannot_write(&self.root, &error))?;
        fs::remove_dir(self.root.join(PARTIAL)).ok();
        Ok(())
    }

    pub(super) fn list(&self, name: &str, manifest: &Raw, role: Role) {
        let mut entry = manifest.descriptor();
        let annotations = entry.map_mut("/annotations");
        annotations.insert(NAME.into(), json!(name));
        annotations.extend((role == Role::Catalog).then(|| (CATALOG.into(), json!("true"))));
        self.entries.lock().insert(name.to_owned(), entry);
    }

    /// `digest` is a checked one.
    fn path(&self, digest: &str) -> PathBuf {
        self.root.join("blobs").join(digest.replace(':', "/"))
    }

    pub(super) async fn blob(&self, digest: &str) -> Result<Blob, Fault> {
        download::check_digest(digest)?;
        let (path, wanted) = (self.path(digest), digest.to_owned());
        let read = move || {
            let file = open_regular(&path)?;
            match Digester::of(BufReader::with_capacity(1 << 18, &file))? == wanted {
                true => Ok(file),
                false => Err(io::Error::other("it is damaged; mirror to this layout again")),
            }
        };
        Ok(Blob::Disk(blocking(&self.path(digest), read).await?.into()))
    }

    pub(super) async fn manifest(&self, digest: &str) -> Result<Bytes, Fault> {
        let (blob, mut content) = (self.blob(digest).await?, Vec::new());
        let mut reader = blob.reader().take(limits::MANIFEST.max + 1);
        let size = reader.read_to_end(&mut content);
        limits::MANIFEST.check(size.map_err(failed(&self.path(digest)))?)?;
        Ok(content.into())
    }

    pub(super) async fn put(&self, digest: &str, content: Arc<Blob>) -> Result<(), Fault> {
        let (root, path) = (self.root.clone(), self.path(digest));
        let write = move || write_whole(&root, &path, &mut content.reader());
        blocking(&self.path(digest), write).await
    }
}

async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Fault> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| Err(error.into())).map_err(failed(path))
}

/// A pipe or a device would never end.
fn open_regular(path: &Path) -> io::Result<File> {
    match path.metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

fn cannot_write(root: &Path, error: &io::Error) -> Error {
    Error::during("write", &root.to_string_lossy())(Fault::invalid(error))
}

fn read_index(root: &Path) -> Result<BTreeMap<String, Value>, Fault> {
    let path = root.join(INDEX);
    let file = match open_regular(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Fault::invalid(format!("it is no OCI layout: it has no {INDEX}")));
        }
        file => file.map_err(failed(&path))?,
    };
    let index: Value = serde_json::from_reader(BufReader::new(file.take(MAX_INDEX_BYTES)))
        .map_err(|error| Fault::invalid(format!("{INDEX} is damaged or above 64 MiB: {error}")))?;
    let named = |entry: &Value| {
        let name = entry["annotations"][NAME].as_str();
        (name.unwrap_or(entry.text("/digest")).into(), entry.clone())
    };
    Ok(index.items("/manifests").iter().map(named).collect())
}

fn write_index(root: &Path, entries: &[Value]) -> io::Result<()> {
    let text = format!("{:#}\n", raw::index(entries));
    write_whole(root, &root.join(INDEX), &mut text.as_bytes())
}

/// Synced, since a layout is often on a drive that is pulled out next.
fn write_whole(root: &Path, path: &Path, content: &mut dyn Read) -> io::Result<()> {
    fs::create_dir_all(root.join(PARTIAL))?;
    let create = |path: &Path| File::create_new(path);
    let mut draft = tempfile::Builder::new().make_in(root.join(PARTIAL), create)?;
    io::copy(&mut BufReader::with_capacity(1 << 18, content), &mut draft)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
