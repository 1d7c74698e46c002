//! Verified content, in memory or in a file that stays readable if the cache drops it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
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

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file) => Ok(file.lock().metadata()?.len()),
        }
    }

    /// As the body of a request. A file is streamed.
    pub fn into_body(self: Arc<Self>) -> reqwest::Body {
        match &*self {
            Self::Memory(bytes) => bytes.clone().into(),
            Self::Disk(_) => reqwest::Body::wrap(Upload { blob: self, position: 0 }),
        }
    }
}

struct Upload {
    blob: Arc<Blob>,
    position: u64,
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    /// Each read is small, and of a file that was just written or checked, so it hardly blocks.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let (Blob::Disk(file), position) = (&*self.blob, self.position) else {
            return Poll::Ready(None);
        };
        let mut chunk = vec![0; 1 << 18];
        let count = FileReader { file, position }.read(&mut chunk)?;
        chunk.truncate(count);
        self.position += count as u64;
        Poll::Ready((count > 0).then(|| Ok(Frame::data(chunk.into()))))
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
    /// The digest of all that `reader` gives.
    pub fn of(mut reader: impl Read) -> io::Result<String> {
        let mut digester = Self::default();
        io::copy(&mut reader, &mut digester).map(|_| digester.digest())
    }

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
