//! Verifies cosign signatures against public keys, with no transparency log.
//!
//! A signature counts if a key made it and what it signs names the image's digest. Where it was
//! found proves nothing, and the name it was made for is not compared, so it survives mirroring.

mod formats;
mod keys;

pub use keys::PublicKeys;

use super::download;
use super::error::{Fault, if_found};
use super::limits;
use super::pull::{IndexEntry, Manifest};
use super::referrers::{self, Pages};
use super::repository::Repository;
use formats::{Format, Verdict};

pub async fn verify(
    repository: &Repository<'_>,
    digest: &str,
    keys: &PublicKeys,
) -> Result<(), Fault> {
    download::check_digest(digest)?;
    let mut search =
        Search { repository, digest, keys, fetched: 0, best: Verdict::Unsigned, failure: None };
    let tag = referrers::tag(digest);
    // A registry without the referrers API keeps the same list under the bare tag.
    let found = search.in_tag(&format!("{tag}.sig")).await
        || search.in_referrers().await
        || search.in_tag(&tag).await;
    // What could not be read may be the good signature, so a failure is not a verdict.
    let why = match (found, search.failure, search.best) {
        (true, ..) => return Ok(()),
        (_, Some(fault), _) => return Err(fault),
        (_, _, Verdict::OtherKey) => "has no signature by any of the configured keys",
        (_, _, Verdict::OtherImage) => "has only a signature that was made for another image",
        _ => "is not signed",
    };
    Err(Fault::Untrusted(format!("{digest} {why}")))
}

/// Each step says whether it found a valid signature. One that fails does not stop the others.
struct Search<'a> {
    repository: &'a Repository<'a>,
    digest: &'a str,
    keys: &'a PublicKeys,
    fetched: u64,
    best: Verdict,
    failure: Option<Fault>,
}

impl Search<'_> {
    async fn in_tag(&mut self, tag: &str) -> bool {
        let json = if_found(download::manifest_by_tag(self.repository, tag).await);
        match self.note(json).flatten().map(|json| Manifest::parse(&json)) {
            Some(Ok(manifest)) => self.in_layers(&manifest).await || self.in_index(&manifest).await,
            _ => false,
        }
    }

    async fn in_referrers(&mut self) -> bool {
        let mut pages = Pages::of(self.repository, self.digest);
        while !pages.are_done() && self.may_fetch() {
            let page = pages.next().await;
            if let Some(index) = self.note(page).flatten()
                && self.in_index(&index).await
            {
                return true;
            }
        }
        false
    }

    async fn in_index(&mut self, index: &Manifest) -> bool {
        for entry in index.manifests.iter().flatten().filter(|entry| may_be_signature(entry)) {
            if !self.may_fetch() {
                break;
            }
            let json = if_found(download::manifest_by_digest(self.repository, &entry.digest).await);
            if let Some(Ok(manifest)) = self.note(json).flatten().map(|json| Manifest::parse(&json))
                && self.in_layers(&manifest).await
            {
                return true;
            }
        }
        false
    }

    async fn in_layers(&mut self, manifest: &Manifest) -> bool {
        // cosign appends, and the newest signature is the likeliest to be by a current key.
        for layer in manifest.layers.iter().flatten().rev() {
            let Some(format) = Format::of(layer) else { continue };
            if !self.may_fetch() {
                break;
            }
            let content = download::document(self.repository, layer).await;
            if let Some(content) = self.note(content) {
                self.best = self.best.max(format.judge(&content, self.digest, self.keys));
                if self.best == Verdict::Valid {
                    return true;
                }
            }
        }
        false
    }

    fn may_fetch(&mut self) -> bool {
        self.fetched += 1;
        // A registry in trouble is not asked for each of a long list in turn.
        !self.failure.as_ref().is_some_and(Fault::is_transient)
            && self.note(limits::SIGNATURES.check(self.fetched)).is_some()
    }

    fn note<T>(&mut self, outcome: Result<T, Fault>) -> Option<T> {
        let keep = |fault: Fault| {
            if self.failure.is_none() || fault.is_transient() {
                self.failure = Some(fault);
            }
        };
        outcome.map_err(keep).ok()
    }
}

/// Under the bare tag, cosign lists its bundles with the type of their empty configuration.
fn may_be_signature(entry: &IndexEntry) -> bool {
    entry.artifact_type.as_deref().is_none_or(|kind| {
        kind.starts_with("application/vnd.dev.sigstore.bundle")
            || kind == "application/vnd.dev.cosign.artifact.sig.v1+json"
            || kind == "application/vnd.oci.empty.v1+json"
    })
}
