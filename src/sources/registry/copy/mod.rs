//! Copies images byte for byte, with all their platforms and signatures, so digests stay the same.
//!
//! What an image is made of is written before the image, and its name last. Whatever has a name is
//! thus complete, and a copy that was cut short goes on from the blobs that have arrived.

mod layout;
mod raw;
mod store;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use oci_client::manifest::OciDescriptor;

pub use self::layout::{Layout, Role};
use self::raw::Raw;
use self::store::Store;
use super::auth::Access;
use super::error::{Error, Fault, if_found};
use super::referrers::{self, Pages};
use super::repository::Repository;
use super::{Built, Credentials, Registry, download, limits};
use crate::content::reference::Reference;

const CONCURRENT_BLOBS: usize = 2;
/// What cosign appends to an image's digest to make the tags of what belongs to it.
const ATTACHMENT_TAGS: [&str; 3] = [".sig", ".att", ".sbom"];

pub enum Destination {
    /// `HOST/PATH` goes to `PREFIX/HOST/PATH`.
    Below(String),
    Layout(Layout),
}

impl Destination {
    /// The `ORIGIN=MIRROR` rule under which a copy of `reference` is found.
    pub fn rule(&self, reference: &str) -> Option<String> {
        let (Self::Below(prefix), Ok(name)) = (self, Reference::parse(reference)) else {
            return None;
        };
        Some(format!("{}={}", name.registry, mirror_of(prefix, &name)))
    }

    /// The repository that gets the copy of `reference`, with its host.
    pub fn repository(&self, reference: &str) -> Option<String> {
        let (Self::Below(prefix), Ok(name)) = (self, Reference::parse(reference)) else {
            return None;
        };
        Some(format!("{}/{}", mirror_of(prefix, &name), name.repository))
    }

    /// The copy of `reference` that has `digest`.
    pub fn pinned(&self, reference: &str, digest: &str) -> String {
        let copy = self.repository(reference).map(|repository| format!("{repository}@{digest}"));
        copy.unwrap_or_else(|| super::pin(reference, digest))
    }
}

/// A path cannot hold the colon of a port.
fn mirror_of(prefix: &str, name: &Reference) -> String {
    let host = name.registry.replace([':', '[', ']'], "_");
    format!("{prefix}/{}", host.trim_matches('_'))
}

pub struct Copier<'a> {
    pub registry: &'a Registry,
    pub credentials: &'a Credentials,
    /// Without one, images come from the registries that their names give.
    pub from: Option<&'a Layout>,
    pub to: &'a Destination,
    /// Hears of each blob before it is copied: its image and its size.
    pub on_blob: &'a dyn Fn(&str, u64),
}

/// The copying of one image.
struct Job<'a> {
    source: Store<'a>,
    target: Store<'a>,
    on_blob: &'a dyn Fn(u64),
}

impl<'a> Copier<'a> {
    /// `digest` is what to copy under the name `reference`, if that is known already. Returns the
    /// size of the blobs that the destination lacked.
    pub async fn copy(
        &self,
        reference: &str,
        digest: Option<&str>,
        role: Role,
    ) -> Result<u64, Error> {
        let work = async {
            let name = Reference::parse(reference).map_err(Fault::invalid)?;
            let job = Job {
                source: match self.from {
                    Some(layout) => Store::in_layout(layout, &name),
                    None => self.open(reference, Access::Pull).await?,
                },
                target: self.target(&name).await?,
                on_blob: &|size| (self.on_blob)(reference, size),
            };
            let top = job.source.manifest(digest.unwrap_or(name.version())).await?;
            let bytes = job.parts(&top, 0).await? + job.attachments(&top).await?;
            job.target.name(name.version(), &top, role).await?;
            Ok(bytes)
        };
        Box::pin(work).await.map_err(Error::during("copy", reference))
    }

    /// Puts `image` where a copy of the catalog `reference` would go, and returns its new name.
    pub async fn put_catalog(&self, reference: &str, image: &Built) -> Result<String, Error> {
        let work = async {
            let mut name = Reference::parse(reference).map_err(Fault::invalid)?;
            name.digest = None;
            let target = self.target(&name).await?;
            for (digest, blob) in &image.blobs {
                target.put_blob(digest, blob).await?;
            }
            let manifest = Raw::new(image.manifest.clone())?;
            target.name(name.version(), &manifest, Role::Catalog).await?;
            Ok(name.to_string())
        };
        Box::pin(work).await.map_err(Error::during("write", reference))
    }

    async fn target(&self, name: &Reference) -> Result<Store<'a>, Fault> {
        match self.to {
            Destination::Layout(layout) => Ok(Store::in_layout(layout, name)),
            Destination::Below(prefix) => {
                let copy = format!("{}/{}", mirror_of(prefix, name), name.repository);
                self.open(&copy, Access::Push).await
            }
        }
    }

    async fn open(&self, reference: &str, access: Access) -> Result<Store<'a>, Fault> {
        let repository = Repository::open(self.registry, reference, access, self.credentials);
        Ok(Store::Remote(Box::new(repository.await?)))
    }
}

impl Job<'_> {
    /// Copies all that `manifest` lists, and returns how many bytes that took.
    async fn parts(&self, manifest: &Raw, depth: usize) -> Result<u64, Fault> {
        limits::INDEX_DEPTH.check(depth)?;
        if self.target.is_known_whole(&manifest.digest).await? {
            return Ok(0);
        }
        let mut bytes = 0;
        for digest in manifest.children() {
            download::check_digest(digest)?;
            let child = self.source.manifest(digest).await?;
            bytes += Box::pin(self.parts(&child, depth + 1)).await?;
            self.target.put_manifest(digest, &child).await?;
        }
        let blobs = stream::iter(manifest.blobs()).map(|blob| self.blob(blob));
        let sizes: Vec<u64> = blobs.buffered(CONCURRENT_BLOBS).try_collect().await?;
        Ok(bytes + sizes.iter().sum::<u64>())
    }

    async fn blob(&self, blob: &OciDescriptor) -> Result<u64, Fault> {
        download::check_digest(&blob.digest)?;
        let size = download::size_of(blob)?;
        if self.target.has_blob(&blob.digest).await? {
            return Ok(0);
        }
        (self.on_blob)(size);
        let content = self.source.blob(blob).await?;
        self.target.put_blob(&blob.digest, &content.into()).await?;
        Ok(size)
    }

    /// Copies the signatures and attestations of `image` and of each of its platforms. In a layout
    /// they have names of their own, and are copied like any image.
    async fn attachments(&self, image: &Raw) -> Result<u64, Fault> {
        let Store::Remote(repository) = &self.source else { return Ok(0) };
        let mut bytes = 0;
        for subject in image.children().chain([image.digest.as_str()]) {
            download::check_digest(subject)?;
            let tags = ATTACHMENT_TAGS.map(|suffix| referrers::tag(subject) + suffix);
            for version in referrers_of(repository, subject).await?.iter().chain(&tags) {
                if let Some(attachment) = if_found(self.source.manifest(version).await)? {
                    bytes += self.parts(&attachment, 0).await?;
                    self.target.name(version, &attachment, Role::Content).await?;
                }
            }
        }
        Ok(bytes)
    }
}

async fn referrers_of(
    repository: &Repository<'_>,
    subject: &str,
) -> Result<BTreeSet<String>, Fault> {
    let listed = download::manifest_by_tag(repository, &referrers::tag(subject)).await;
    let listed = if_found(listed)?.and_then(|json| Raw::new(json).ok());
    let listed = listed.iter().flat_map(Raw::children);
    let mut digests: BTreeSet<String> = listed.map(str::to_owned).collect();
    let (mut pages, mut count) = (Pages::of(repository, subject), 0);
    while let Some(page) = pages.next().await? {
        count += 1;
        digests.extend(page.manifests.into_iter().flatten().map(|it| it.digest));
        limits::ATTACHMENTS.check(digests.len().max(count))?;
    }
    limits::ATTACHMENTS.check(digests.len())?;
    digests.iter().try_for_each(|it| download::check_digest(it))?;
    Ok(digests)
}
