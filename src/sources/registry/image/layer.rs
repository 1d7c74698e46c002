//! Streams the entries of one layer, within the limits, with paths that stay inside the image.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use tar::EntryType;

use crate::interrupt::Interrupt;
use crate::sources::registry::blob::Blob;
use crate::sources::registry::error::Fault;
use crate::sources::registry::limits;

const BUFFER: usize = 128 * 1024;

pub struct Layer {
    pub digest: String,
    blob: Blob,
    pub(super) interrupt: Interrupt,
}

pub struct Entry {
    /// Its place in the layer.
    pub position: usize,
    /// From the top of the image, with no `.`, `..` or outer slashes.
    pub path: String,
    pub kind: FileType,
}

#[derive(Clone)]
pub enum FileType {
    File,
    Folder,
    /// With its target as written.
    Symlink(String),
    /// With the path of its target.
    Hardlink(String),
    /// A device or a pipe.
    Special,
    /// Deletes the path from the layers below.
    Whiteout,
    /// Empties the folder in the layers below.
    Opaque,
}

impl FileType {
    pub fn is_link(&self) -> bool {
        matches!(self, Self::Symlink(_) | Self::Hardlink(_))
    }
}

/// What one pass over an image has used of the limits.
#[derive(Default)]
pub struct Budget {
    unpacked: Cell<u64>,
    entries: Cell<u64>,
    names: Cell<u64>,
}

impl Budget {
    pub fn spend_bytes(&self, size: u64) -> Result<(), Fault> {
        limits::UNPACKED.check(add(&self.unpacked, size))
    }

    fn spend_name(&self, name: &[u8]) -> Result<String, Fault> {
        limits::PATH.check(name.len())?;
        limits::DEPTH.check(name.iter().filter(|byte| **byte == b'/').count())?;
        limits::NAMES.check(add(&self.names, name.len() as u64))?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }
}

fn add(total: &Cell<u64>, amount: u64) -> u64 {
    total.set(total.get().saturating_add(amount));
    total.get()
}

impl Layer {
    pub fn new(digest: String, blob: Blob) -> Self {
        Self { digest, blob, interrupt: Interrupt::default() }
    }

    pub(super) fn scan(
        &self,
        budget: &Budget,
        each: &mut dyn FnMut(Entry, &mut dyn Read) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let allowance = Cell::new(limits::HEADER.max);
        let damaged = |error: io::Error| match allowance.get() {
            0 => limits::HEADER.exceeded(),
            _ => Fault::invalid(format!("the layer {} is no valid archive: {error}", self.digest)),
        };
        let mut archive = tar::Archive::new(Rationed {
            inner: self.decompressed().map_err(damaged)?,
            allowance: &allowance,
            interrupt: &self.interrupt,
        });
        for (position, raw) in archive.entries().map_err(damaged)?.enumerate() {
            let mut raw = raw.map_err(damaged)?;
            // The tar crate reads long names and extended headers whole, so it gets only the
            // file's own bytes and a little more.
            let header_bytes = limits::HEADER.max.saturating_sub(allowance.get());
            budget.spend_bytes(raw.size().saturating_add(header_bytes))?;
            limits::ENTRIES.check(add(&budget.entries, 1))?;
            allowance.set(raw.size().saturating_add(limits::HEADER.max));
            if !raw.header().entry_type().is_pax_global_extensions() {
                let entry = describe(position, &raw, budget)?;
                each(entry, &mut raw)?;
            }
            io::copy(&mut raw, &mut io::sink()).map_err(damaged)?;
            allowance.set(limits::HEADER.max);
        }
        Ok(())
    }

    /// Goes by the first bytes, as runtimes do, since tools mislabel layers.
    fn decompressed(&self) -> io::Result<Box<dyn Read + '_>> {
        let mut raw = BufReader::with_capacity(BUFFER, self.blob.reader());
        let decoder: Box<dyn Read> = match raw.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(raw)?)
            }
            _ => return Ok(Box::new(raw)),
        };
        Ok(Box::new(BufReader::with_capacity(BUFFER, decoder)))
    }
}

fn describe(
    position: usize,
    raw: &tar::Entry<'_, impl Read>,
    budget: &Budget,
) -> Result<Entry, Fault> {
    let written = budget.spend_name(&raw.path_bytes())?;
    let path = clean(&written)?;
    let target = || budget.spend_name(&raw.link_name_bytes().unwrap_or_default());
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let (kind, path) = match (name.strip_prefix(".wh."), raw.header().entry_type()) {
        (Some(".wh..opq"), _) => (FileType::Opaque, folder.to_owned()),
        (Some(deleted), _) => (FileType::Whiteout, clean(&format!("{folder}/{deleted}"))?),
        (_, EntryType::Directory) => (FileType::Folder, path),
        // How the oldest archives mark a folder.
        _ if written.ends_with('/') || path.is_empty() => (FileType::Folder, path),
        (_, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse) => {
            (FileType::File, path)
        }
        (_, EntryType::Symlink) => (FileType::Symlink(target()?), path),
        (_, EntryType::Link) => (FileType::Hardlink(clean(&target()?)?), path),
        _ => (FileType::Special, path),
    };
    Ok(Entry { position, path, kind })
}

/// `path` in the form of [`Entry::path`].
pub fn clean(path: &str) -> Result<String, Fault> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." {
            parts.push(part);
        } else if parts.pop().is_none() {
            return Err(Fault::invalid(format!("the path {path} leads out of the image")));
        }
    }
    Ok(parts.join("/"))
}

/// Fails once its allowance is used up.
struct Rationed<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
    interrupt: &'a Interrupt,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.allowance.get();
        if left == 0 {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        if self.interrupt.is_raised() {
            return Err(io::Error::other("nobody waits for it any more"));
        }
        let count = self.inner.by_ref().take(left).read(buffer)?;
        self.allowance.set(left - count as u64);
        Ok(count)
    }
}

pub type Visit<'a> = dyn FnMut(&str, &mut dyn Read) -> io::Result<()> + 'a;

/// Hands a file to `visit`, whose error then names it.
pub fn offer(visit: &mut Visit<'_>, path: &str, content: &mut dyn Read) -> Result<(), Fault> {
    visit(path, content).map_err(|error| {
        let text = error.to_string();
        let is_named = text.starts_with(&format!("{path}:"));
        Fault::invalid(if is_named { text } else { format!("{path}: {text}") })
    })
}
