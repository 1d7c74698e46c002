//! Packs files into a one-layer OCI image and uploads it.
//!
//! The image holds no time, owner or other trace of its maker: the same files and labels always
//! give the same digest.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::Method;
use http::header::CONTENT_TYPE;
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use serde_json::json;
use tar::{EntryType, Header};

use super::blob::Digester;
use super::error::{Fault, if_found};
use super::repository::Repository;
use super::retry::retrying;
use crate::digest::sha256;

pub async fn image(
    repository: &Repository<'_>,
    files: &BTreeMap<String, Vec<u8>>,
    labels: &BTreeMap<String, String>,
) -> Result<String, Fault> {
    let (layer, unpacked_digest) =
        pack(files).map_err(|error| Fault::invalid(format!("cannot pack the files: {error}")))?;
    // The files suit every platform, but runtimes and opm want one named.
    let config = json!({
        "architecture": "amd64",
        "config": { "Labels": labels },
        "os": "linux",
        "rootfs": { "diff_ids": [unpacked_digest], "type": "layers" },
    });
    let (config, layer) = (Bytes::from(config.to_string()), Bytes::from(layer));
    let describe = |media_type, blob: &Bytes| json!({ "digest": sha256(blob), "mediaType": media_type, "size": blob.len() });
    let manifest = json!({
        "config": describe(IMAGE_CONFIG_MEDIA_TYPE, &config),
        "layers": [describe(IMAGE_LAYER_GZIP_MEDIA_TYPE, &layer)],
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "schemaVersion": 2,
    })
    .to_string();
    let digest = sha256(&manifest);
    let reference = &repository.reference;
    if reference
        .digest
        .as_ref()
        .is_some_and(|named| *named != digest)
    {
        return Err(Fault::invalid(format!(
            "the image has the digest {digest}; push it to a tag"
        )));
    }
    futures::try_join!(
        retrying(|| upload(repository, &config)),
        retrying(|| upload(repository, &layer)),
    )?;
    let version = reference.tag.as_deref().unwrap_or(reference.version());
    let request = repository
        .request(Method::PUT, &format!("manifests/{version}"))
        .header(CONTENT_TYPE, OCI_IMAGE_MEDIA_TYPE)?
        .body(manifest);
    retrying(|| repository.send(&request)).await?;
    Ok(digest)
}

async fn upload(repository: &Repository<'_>, blob: &Bytes) -> Result<(), Fault> {
    let digest = sha256(blob);
    let probe = repository.request(Method::HEAD, &format!("blobs/{digest}"));
    if if_found(repository.send(&probe).await)?.is_some() {
        return Ok(());
    }
    let mut request = repository.request(Method::POST, "blobs/uploads/");
    let location = repository.send(&request).await?.location();
    request.url = location.ok_or_else(|| Fault::invalid("the registry gave no upload address"))?;
    request.url.query_pairs_mut().append_pair("digest", &digest);
    request.method = Method::PUT;
    let request = request.header(CONTENT_TYPE, "application/octet-stream")?;
    repository.send(&request.body(blob.clone())).await.map(drop)
}

/// The gzipped archive, and the digest that it has unpacked.
fn pack(files: &BTreeMap<String, Vec<u8>>) -> io::Result<(Vec<u8>, String)> {
    let mut archive = tar::Builder::new(BufWriter::new(LayerWriter {
        compressed: GzEncoder::new(Vec::new(), Compression::default()),
        unpacked: Digester::default(),
    }));
    let mut folders = BTreeSet::new();
    for (path, content) in files {
        let path = path.trim_start_matches('/');
        let name = path.rsplit('/').next().unwrap_or_default();
        if name.starts_with(".wh.") {
            return Err(io::Error::other(format!(
                "{path}: in an image, this name marks a deletion"
            )));
        }
        let parents = path
            .match_indices('/')
            .filter_map(|(end, _)| path.get(..=end));
        for folder in parents.filter(|folder| folders.insert(*folder)) {
            archive.append_data(&mut header(EntryType::Directory, 0), folder, io::empty())?;
        }
        let mut header = header(EntryType::Regular, content.len());
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    let layer = archive
        .into_inner()?
        .into_inner()
        .map_err(|e| e.into_error())?;
    Ok((layer.compressed.finish()?, layer.unpacked.digest()))
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

struct LayerWriter {
    compressed: GzEncoder<Vec<u8>>,
    unpacked: Digester,
}

impl Write for LayerWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unpacked.update(bytes);
        self.compressed.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.compressed.flush()
    }
}
