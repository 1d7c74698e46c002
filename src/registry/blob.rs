//! Verified content, in memory or in a file that stays readable if the cache drops it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub enum Blob {
    Memory(Bytes),
    Disk(Mutex<File>),
}

impl Blob {
    /// A reader from the start, independent of all others.
    pub fn reader(&self) -> Box<dyn Read + '_> {
        match self {
            Self::Memory(bytes) => Box::new(bytes.as_ref()),
            Self::Disk(file) => Box::new(FileReader { file, position: 0 }),
        }
    }
}

struct FileReader<'a> {
    file: &'a Mutex<File>,
    position: u64,
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// Computes an OCI digest piece by piece.
#[derive(Default)]
pub struct Digester(Sha256);

impl Digester {
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(self.0.clone().finalize()))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }
}

impl io::Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
