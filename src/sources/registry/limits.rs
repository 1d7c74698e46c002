//! The bounds on what a registry can make Keelson download, unpack or remember.

use super::error::Fault;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

pub const MANIFEST: Limit = Limit::new(4 * MIB, "4 MiB for a manifest");
pub const DOCUMENT: Limit = Limit::new(4 * MIB, "4 MiB for an image configuration or signature");
pub const CHART: Limit = Limit::new(4 * MIB, "4 MiB for a chart");
pub const CHART_INDEX: Limit = Limit::new(64 * MIB, "64 MiB for an index of charts");
pub const TAGS: Limit = Limit::new(20_000, "20,000 tags of a chart");
pub const TAG_PAGES: Limit = Limit::new(1000, "1,000 pages of tags");
pub const TOKEN: Limit = Limit::new(MIB, "1 MiB for a token");
pub const LAYERS: Limit = Limit::new(128, "128 layers in an image");
pub const DOWNLOAD: Limit = Limit::new(CACHE_BYTES, "2 GiB for the layers of an image");
pub const UNPACKED: Limit = Limit::new(16 * GIB, "16 GiB for an unpacked image");
pub const ENTRIES: Limit = Limit::new(200_000, "200,000 files in an image");
pub const NAMES: Limit = Limit::new(16 * MIB, "16 MiB for the file names of an image");
pub const PATH: Limit = Limit::new(4096, "4,096 bytes for a file name");
pub const DEPTH: Limit = Limit::new(128, "128 folders in a file name");
pub const LINKS: Limit = Limit::new(10_000, "10,000 links in a bundle or catalog");
pub const HEADER: Limit = Limit::new(MIB, "1 MiB for the header of an archive entry");
pub const SHARED_FILE: Limit = Limit::new(64 * MIB, "64 MiB for a file with several links");
pub const SIGNATURES: Limit = Limit::new(128, "128 requests in search of a signature");
pub const ATTACHMENTS: Limit = Limit::new(1024, "1,024 signatures and attestations of an image");
pub const INDEX_DEPTH: Limit = Limit::new(4, "4 nested indexes");

pub const CACHE_BYTES: u64 = 2 * GIB;

#[derive(Clone, Copy)]
pub struct Limit {
    pub max: u64,
    name: &'static str,
}

impl Limit {
    const fn new(max: u64, name: &'static str) -> Self {
        Self { max, name }
    }

    pub fn check(self, amount: impl TryInto<u64>) -> Result<(), Fault> {
        match amount.try_into() {
            Ok(amount) if amount <= self.max => Ok(()),
            _ => Err(self.exceeded()),
        }
    }

    pub fn exceeded(self) -> Fault {
        Fault::Limit(self.name)
    }
}
