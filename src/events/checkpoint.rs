//! The file that lets a stream go on where it stopped. It is replaced whole, or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::position::Position;
use crate::content::document::printable;

const FORMAT: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bookmarks {
    format: u64,
    /// The UID of the namespace kube-system, if it could ever be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    /// Also those that are not followed now, so that a run with other flags loses nothing.
    feeds: BTreeMap<String, Position>,
}

pub struct Checkpoint {
    bookmarks: Bookmarks,
    /// The path, and the lock that keeps a second stream from it.
    file: Option<(PathBuf, File)>,
}

impl Checkpoint {
    pub fn in_memory() -> Self {
        let bookmarks = Bookmarks { format: FORMAT, cluster: None, feeds: BTreeMap::new() };
        Self { bookmarks, file: None }
    }

    /// A file that does not exist yet stands for a first start.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = || format!("cannot use the checkpoint {}", path.display());
        // Renaming would put a file in the place of a link or a device.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        ensure!(target.is_file() || !target.exists(), "{}: it is not a file", unusable());
        let lock = lock(&target).with_context(unusable)?;
        let bookmarks = match fs::read(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::in_memory().bookmarks,
            bytes => parse(&bytes.with_context(unusable)?).with_context(unusable)?,
        };
        Ok(Self { bookmarks, file: Some((target, lock)) })
    }

    /// Refuses another cluster than before, where every object would seem to have been deleted.
    pub(super) fn belongs_to(&mut self, cluster: &str) -> Result<()> {
        let own = self.bookmarks.cluster.get_or_insert_with(|| cluster.into());
        ensure!(
            own == cluster,
            "the checkpoint was made on another cluster; give each cluster a file of its own"
        );
        Ok(())
    }

    pub(super) fn positions(&mut self) -> &mut BTreeMap<String, Position> {
        &mut self.bookmarks.feeds
    }

    pub(super) fn save(&self) -> Result<()> {
        let Some((path, _)) = &self.file else { return Ok(()) };
        let written = replace(path, &self.bookmarks);
        written.with_context(|| format!("cannot write the checkpoint {}", path.display()))
    }
}

fn lock(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(path.with_added_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another `keelson events` is using it"),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn parse(bytes: &[u8]) -> Result<Bookmarks> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let damaged = |error: serde_json::Error| {
        anyhow!(
            "it is damaged, or is no checkpoint ({}). It has been left as it is. Restore a copy, or \
             move it away and start anew with --since",
            printable(&error.to_string())
        )
    };
    let Header { format } = serde_json::from_slice(bytes).map_err(damaged)?;
    ensure!(
        format == FORMAT,
        "it has format {format}, and this keelson reads format {FORMAT}; use the one that wrote it"
    );
    serde_json::from_slice(bytes).map_err(damaged)
}

fn replace(path: &Path, bookmarks: &Bookmarks) -> io::Result<()> {
    // One fixed name, so that kills leave no pile of drafts. The lock makes it this process's.
    let draft = path.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    let mut writer = BufWriter::new(File::create_new(&draft)?);
    serde_json::to_writer(&mut writer, bookmarks)?;
    writer.write_all(b"\n")?;
    writer.into_inner()?.sync_all()?;
    // If a power cut undoes the renaming, events are repeated, which is allowed.
    fs::rename(draft, path)
}
