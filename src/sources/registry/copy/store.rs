//! One repository to copy from or to, in a registry or in a layout.

use std::sync::Arc;

use http::Method;
use oci_client::manifest::OciDescriptor;

use super::raw::{self, Raw};
use super::{Layout, Role};
use crate::content::reference::{Reference, is_digest};
use crate::json::Json;
use crate::sources::registry::blob::Blob;
use crate::sources::registry::error::{Fault, if_found};
use crate::sources::registry::repository::Repository;
use crate::sources::registry::retry::retrying;
use crate::sources::registry::{download, limits, push, referrers};

/// Held while a list under a tag is read, extended and written back.
static EXTENDING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub enum Store<'a> {
    Remote(Box<Repository<'a>>),
    /// With the repository's full name.
    Local(&'a Layout, String),
}

impl<'a> Store<'a> {
    pub fn in_layout(layout: &'a Layout, name: &Reference) -> Self {
        Self::Local(layout, format!("{}/{}", name.registry, name.repository))
    }

    /// `version` is a checked tag or digest. A layout is read by digest alone.
    pub async fn manifest(&self, version: &str) -> Result<Raw, Fault> {
        Raw::new(match self {
            Self::Local(layout, _) => layout.manifest(version).await?,
            Self::Remote(repository) => download::manifest(repository, version).await?,
        })
    }

    pub async fn blob(&self, blob: &OciDescriptor) -> Result<Blob, Fault> {
        match self {
            Self::Local(layout, _) => layout.blob(&blob.digest).await,
            Self::Remote(repository) => {
                download::blob(repository, blob, limits::DOCUMENT.max).await
            }
        }
    }

    /// A registry takes a manifest only after its parts. A folder may have lost any file.
    pub async fn is_known_whole(&self, digest: &str) -> Result<bool, Fault> {
        let Self::Remote(repository) = self else { return Ok(false) };
        let probe = download::manifest_request(repository, Method::HEAD, digest)?;
        Ok(if_found(retrying(|| repository.send(&probe)).await)?.is_some())
    }

    pub async fn has_blob(&self, digest: &str) -> Result<bool, Fault> {
        match self {
            // A damaged blob counts as missing, and so is written again.
            Self::Local(layout, _) => Ok(layout.blob(digest).await.is_ok()),
            Self::Remote(repository) => push::has_blob(repository, digest).await,
        }
    }

    pub async fn put_blob(&self, digest: &str, content: &Arc<Blob>) -> Result<(), Fault> {
        match self {
            Self::Local(layout, _) => layout.put(digest, Arc::clone(content)).await,
            Self::Remote(repository) => push::blob(repository, digest, content).await,
        }
    }

    /// Tells whether the registry has listed the manifest as a referrer.
    pub async fn put_manifest(&self, version: &str, manifest: &Raw) -> Result<bool, Fault> {
        let (media_type, bytes) = (manifest.media_type(), &manifest.bytes);
        let Self::Remote(repository) = self else {
            let content = Arc::new(Blob::Memory(bytes.clone()));
            return self.put_blob(&manifest.digest, &content).await.map(|()| false);
        };
        let answer = push::manifest(repository, version, media_type, bytes).await?;
        Ok(answer.header("oci-subject").is_some())
    }

    /// Writes `manifest` so that it is found as `version`, and stays.
    pub async fn name(&self, version: &str, manifest: &Raw, role: Role) -> Result<(), Fault> {
        if let Self::Local(layout, repository) = self {
            self.put_manifest(version, manifest).await?;
            let joint = if is_digest(version) { '@' } else { ':' };
            layout.list(&format!("{repository}{joint}{version}"), manifest, role);
            return Ok(());
        }
        match (manifest.subject(), version.strip_prefix("sha256:")) {
            (Some(subject), Some(_)) => self.attach(subject, manifest).await,
            // Many registries delete in time what has no tag.
            (None, Some(hex)) => self.tag(&format!("digest-{hex}"), manifest).await,
            _ if version.starts_with("sha256-") => self.add_signatures(version, manifest).await,
            _ => self.tag(version, manifest).await,
        }
    }

    /// Some registries refuse to write a tag twice, even with the same content.
    async fn tag(&self, tag: &str, manifest: &Raw) -> Result<(), Fault> {
        let present = if_found(self.manifest(tag).await)?;
        if present.is_none_or(|present| present.digest != manifest.digest) {
            self.put_manifest(tag, manifest).await?;
        }
        Ok(())
    }

    async fn attach(&self, subject: &str, referrer: &Raw) -> Result<(), Fault> {
        if self.put_manifest(&referrer.digest, referrer).await? {
            return Ok(());
        }
        let (_turn, tag) = (EXTENDING.lock().await, referrers::tag(subject));
        let present = if_found(self.manifest(&tag).await)?;
        let mut index = present.map_or_else(|| raw::index(&[]), |present| present.json);
        let entries = index.list_mut("/manifests");
        if !entries.iter().any(|it| it["digest"] == referrer.digest) {
            entries.push(referrer.as_referrer());
            self.put_manifest(&tag, &Raw::of(&index)?).await?;
        }
        Ok(())
    }

    /// cosign keeps all signatures of an image in one manifest. Those made in the mirror stay.
    async fn add_signatures(&self, tag: &str, signatures: &Raw) -> Result<(), Fault> {
        let _turn = EXTENDING.lock().await;
        let present = if_found(self.manifest(tag).await)?.map(|present| present.json);
        let (present, new) = (present.unwrap_or_default(), signatures.json.items("/layers"));
        let present = present.items("/layers");
        let own: Vec<_> = present.iter().filter(|it| !new.contains(it)).collect();
        if own.is_empty() {
            return self.tag(tag, signatures).await;
        }
        if new.iter().any(|layer| !present.contains(layer)) {
            let mut joined = signatures.json.clone();
            joined.list_mut("/layers").extend(own.into_iter().cloned());
            self.put_manifest(tag, &Raw::of(&joined)?).await?;
        }
        Ok(())
    }
}
