//! The two shapes of a cosign signature. What is signed is read only after a key vouches for it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oci_client::manifest::OciDescriptor;
use serde_json::Value;

use super::PublicKeys;

const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Sets a signature apart from an attestation, such as a failed scan, made with the same key.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// cosign writes one. Each costs a pass over the payload for each key.
const MAX_ENVELOPE_SIGNATURES: usize = 8;

/// From the least to the most telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unsigned,
    OtherKey,
    OtherImage,
    Valid,
}

pub enum Format<'a> {
    /// The layer is the signed claim, and an annotation holds the signature.
    SimpleSigning { signature: &'a str },
    /// The layer is a Sigstore bundle, with an in-toto statement in a DSSE envelope.
    Bundle,
}

impl<'a> Format<'a> {
    pub fn of(layer: &'a OciDescriptor) -> Option<Self> {
        if layer.media_type.starts_with("application/vnd.dev.sigstore.bundle") {
            return Some(Self::Bundle);
        }
        let signature = layer.annotations.as_ref()?.get("dev.cosignproject.cosign/signature")?;
        Some(Self::SimpleSigning { signature })
    }

    pub fn judge(&self, content: &[u8], digest: &str, keys: &PublicKeys) -> Verdict {
        let verdict = match self {
            Self::SimpleSigning { signature } => judge_claim(content, signature, digest, keys),
            Self::Bundle => judge_bundle(content, digest, keys),
        };
        verdict.unwrap_or(Verdict::Unsigned)
    }
}

fn judge_claim(claim: &[u8], signature: &str, digest: &str, keys: &PublicKeys) -> Option<Verdict> {
    if !keys.made(&BASE64_STANDARD.decode(signature).ok()?, claim) {
        return Some(Verdict::OtherKey);
    }
    let claim: Value = serde_json::from_slice(claim).ok()?;
    (text(&claim, "/critical/type")? == "cosign container image signature").then_some(())?;
    Some(for_image(text(&claim, "/critical/image/docker-manifest-digest")? == digest))
}

fn judge_bundle(bundle: &[u8], digest: &str, keys: &PublicKeys) -> Option<Verdict> {
    let bundle: Value = serde_json::from_slice(bundle).ok()?;
    let envelope = bundle.get("dsseEnvelope")?;
    (text(envelope, "/payloadType")? == IN_TOTO).then_some(())?;
    let payload = BASE64_STANDARD.decode(text(envelope, "/payload")?).ok()?;
    let preamble = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
    let signed = [preamble.as_bytes(), &payload].concat();
    let signatures = envelope.get("signatures")?.as_array()?.iter().take(MAX_ENVELOPE_SIGNATURES);
    let mut signatures = signatures.filter_map(|it| BASE64_STANDARD.decode(text(it, "/sig")?).ok());
    if !signatures.any(|signature| keys.made(&signature, &signed)) {
        return Some(Verdict::OtherKey);
    }
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    (text(&statement, "/predicateType")? == SIGN_PREDICATE).then_some(())?;
    let hex = digest.strip_prefix("sha256:")?;
    let mut subjects = statement.get("subject")?.as_array()?.iter();
    Some(for_image(subjects.any(|subject| text(subject, "/digest/sha256") == Some(hex))))
}

fn for_image(is_this_one: bool) -> Verdict {
    if is_this_one { Verdict::Valid } else { Verdict::OtherImage }
}

fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}
