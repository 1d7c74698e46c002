//! SHA-256 digests, as content addresses and as short suffixes for derived names.

use sha2::{Digest, Sha256};

/// The digest of `bytes` in OCI notation: `sha256:` and 64 hex digits.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// The first 80 bits of the digest of `bytes`, in hex: enough that nobody can aim one name at
/// another's.
pub fn short(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..10])
}
