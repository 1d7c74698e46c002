//! A bounded folder of blobs. Every call blocks.
//!
//! The folder is the only state, so it may be emptied, removed or damaged at any time: a hit is
//! checked against its digest, and a failure to keep something is only a later miss.
//!
//! A file that is deleted while it is open still takes its space. So the layers of an image in use are
//! locked against that, and count against the capacity from before their download.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::blob::Digester;
use crate::quota::Quota;

const BLOB_PREFIX: &str = "sha256-";
const PARTIAL_PREFIX: &str = "partial-";
/// A download that has not grown for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const LOCKED_FROM: u64 = 1 << 20;
/// A full folder is listed for each store, which has to stay quick.
const MAX_FILES: usize = 2048;

pub struct Cache {
    folder: Option<PathBuf>,
    capacity: u64,
    /// For the layers of the images that are in use.
    pub in_use: Arc<Quota>,
    /// At most so many files and bytes are in the folder, if it has been listed.
    filled: Mutex<Option<(usize, u64)>>,
}

impl Cache {
    /// Without a folder nothing is kept.
    pub fn new(folder: Option<PathBuf>, capacity: u64) -> Self {
        // Its own subfolder, since it deletes what it finds there.
        Self {
            folder: folder.map(|folder| folder.join("blobs")),
            capacity,
            in_use: Quota::new(capacity),
            filled: Mutex::default(),
        }
    }

    /// The file under `key`, if its content still has `digest`.
    pub fn open(&self, key: &str, digest: &str) -> Option<File> {
        let path = self.folder.as_ref()?.join(key);
        let file = File::open(&path).ok()?;
        file.lock_shared().ok();
        if !Digester::of(BufReader::with_capacity(1 << 16, &file)).is_ok_and(|own| own == digest) {
            tracing::warn!(digest, "dropping a damaged blob from the cache");
            fs::remove_file(path).ok();
            return None;
        }
        file.set_modified(SystemTime::now()).ok();
        Some(file)
    }

    /// Makes room for `size` bytes and returns a file to write them to.
    pub fn reserve(&self, size: u64) -> io::Result<Partial> {
        let Some(folder) = self.folder.as_ref().filter(|_| size <= self.capacity) else {
            return self.unnamed_file().map(Partial::Unnamed);
        };
        let create = || {
            fs::create_dir_all(folder)?;
            let (room, mut filled) =
                (self.capacity.saturating_sub(size.max(self.in_use.used())), self.filled.lock());
            let fitting = filled.filter(|(files, bytes)| files + 1 < MAX_FILES && *bytes <= room);
            let (files, bytes) = fitting.unwrap_or_else(|| shrink(folder, room));
            *filled = Some((files + 1, bytes.saturating_add(size)));
            let file = NamedTempFile::with_prefix_in(PARTIAL_PREFIX, folder)?;
            file.as_file().lock_shared().ok();
            // Sized at once, so that a full disk shows early and a killed download is counted.
            file.as_file().set_len(size)?;
            io::Result::Ok(Partial::Named(file))
        };
        create().or_else(|_| self.unnamed_file().map(Partial::Unnamed))
    }

    /// Files `partial`, whose content the caller has verified, under `key`.
    pub fn keep(&self, partial: Partial, key: &str) -> File {
        match partial {
            Partial::Unnamed(file) => file,
            Partial::Named(file) => {
                let path = file.path().with_file_name(key);
                file.persist(path).unwrap_or_else(|failure| failure.file.into_file())
            }
        }
    }

    /// Keeps `content` if there is a folder that takes it.
    pub fn store(&self, key: &str, content: &[u8]) {
        if self.folder.is_none() {
            return;
        }
        let stored = self.reserve(content.len() as u64).and_then(|partial| {
            io::Write::write_all(&mut partial.file(), content)?;
            Ok(self.keep(partial, key))
        });
        if let Err(error) = stored {
            tracing::debug!(%error, "cannot write to the cache");
        }
    }

    /// Gives the space back, for when the disk is full.
    pub fn clear(&self) {
        self.folder.iter().for_each(|folder| _ = shrink(folder, 0));
    }

    fn unnamed_file(&self) -> io::Result<File> {
        let beside_blobs = self.folder.as_ref().and_then(|folder| {
            fs::create_dir_all(folder).ok()?;
            tempfile::tempfile_in(folder).ok()
        });
        beside_blobs.map_or_else(tempfile::tempfile, Ok)
    }
}

/// A download under way. Dropping it frees its space.
pub enum Partial {
    Named(NamedTempFile),
    Unnamed(File),
}

impl Partial {
    pub fn file(&self) -> &File {
        match self {
            Self::Named(file) => file.as_file(),
            Self::Unnamed(file) => file,
        }
    }
}

/// Deletes abandoned downloads, and the blobs used longest ago until `room` bytes hold those that are
/// not in use. Returns how many files and bytes there were.
fn shrink(folder: &Path, room: u64) -> (usize, u64) {
    let (mut blobs, mut files, mut bytes) = (Vec::new(), 0, 0_u64);
    let mut used = 0_u64;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        (files, bytes) = (files + 1, bytes.saturating_add(metadata.len()));
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let name = entry.file_name();
        let name = name.to_string_lossy();
        // Small ones are read whole, and are never in use for long.
        let is_locked = || {
            File::open(entry.path())
                .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
        };
        if metadata.len() > LOCKED_FROM && is_locked() {
            continue;
        } else if name.starts_with(BLOB_PREFIX) {
            blobs.push((modified, metadata.len(), entry.path()));
        } else if name.starts_with(PARTIAL_PREFIX) {
            if modified.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                fs::remove_file(entry.path()).ok();
            } else {
                used = used.saturating_add(metadata.len());
            }
        }
    }
    blobs.sort_unstable_by(|a, b| b.cmp(a));
    for (newer, (_, size, path)) in blobs.into_iter().enumerate() {
        if used.saturating_add(size) > room || newer + 1 >= MAX_FILES {
            fs::remove_file(path).ok();
        } else {
            used += size;
        }
    }
    (files, bytes)
}
