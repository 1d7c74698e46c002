//! The public keys that a catalog's content must be signed with.

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::sources::registry::error::{Error, Fault};

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

/// cosign hashes with SHA-256 whatever the curve, or with the curve's own hash, by version.
/// With Ed25519 it signs a hash (Ed25519ph), which aws-lc-rs cannot check.
const ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
];

/// At least one key, each paired with every algorithm that it suits.
#[derive(Clone)]
pub struct PublicKeys(Vec<ParsedPublicKey>);

impl PublicKeys {
    /// Reads keys as in `cosign.pub`; a text may hold several. One bad key fails them all, and so
    /// does an empty list: a slip must not turn verification off.
    pub fn from_pem(texts: &[String]) -> Result<Self, Error> {
        let mut keys = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let subject = format!("publicKeys[{index}]");
            keys.extend(parse(text).map_err(Error::during("read", &subject))?);
        }
        if keys.is_empty() {
            return Err(Error::during("read", "publicKeys")(Fault::invalid("the list is empty")));
        }
        Ok(Self(keys))
    }

    /// Whether one of the keys made `signature` of `message`.
    pub(super) fn made(&self, signature: &[u8], message: &[u8]) -> bool {
        self.0.iter().any(|key| key.verify_sig(message, signature).is_ok())
    }
}

/// Ignores line breaks and indentation, which YAML changes with ease.
fn parse(text: &str) -> Result<Vec<ParsedPublicKey>, Fault> {
    if text.contains("PRIVATE KEY") {
        let why = "it is a private key; give cosign.pub, and replace the exposed key";
        return Err(Fault::invalid(why));
    }
    if !text.contains(BEGIN) {
        return Err(Fault::invalid(format!("expected a PEM block that starts with {BEGIN}")));
    }
    let mut keys = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let digits =
            block.split_once(END).map(|(digits, _)| digits.replace(char::is_whitespace, ""));
        let der = digits.and_then(|digits| BASE64_STANDARD.decode(digits).ok());
        let der = der.ok_or_else(|| Fault::invalid("the PEM block is cut short or damaged"))?;
        let known = keys.len();
        let readings = ALGORITHMS.map(|algorithm| ParsedPublicKey::new(algorithm, &der));
        keys.extend(readings.into_iter().flatten());
        if keys.len() == known && ParsedPublicKey::new(&signature::ED25519, &der).is_ok() {
            return Err(Fault::invalid(
                "cosign's Ed25519 signatures cannot be checked; sign with a key from `cosign generate-key-pair`",
            ));
        } else if keys.len() == known {
            return Err(Fault::invalid("it is no ECDSA or RSA public key"));
        }
    }
    Ok(keys)
}
