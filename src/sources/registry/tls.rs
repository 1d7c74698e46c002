//! Decides which servers to believe: those of the system's authorities and of `--registry-ca`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::error::{Error, Fault};
use crate::tls::Verifier;

pub fn configuration(ca_files: &[PathBuf]) -> Result<ClientConfig, Error> {
    let named = read_all(ca_files)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new(named, true, Arc::clone(&provider));
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::during("set up", "TLS")(Fault::invalid(error)))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Written anew from what was parsed, so that a private key in the same file cannot come along.
pub fn certificates_as_pem(ca_files: &[PathBuf]) -> Result<String, Error> {
    const BYTES_A_LINE: usize = 48;
    let encode = |der: &CertificateDer<'_>| {
        let lines = der.chunks(BYTES_A_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n");
        let body = String::from_iter(lines);
        format!("-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n")
    };
    Ok(read_all(ca_files)?.iter().map(encode).collect())
}

fn read_all(ca_files: &[PathBuf]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let mut named = Vec::new();
    for path in ca_files {
        let name = path.display().to_string();
        named.extend(read(path).map_err(Error::during("read the CA file", &name))?);
    }
    Ok(named)
}

fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let pem = std::fs::read(path).map_err(Fault::invalid)?;
    CertificateDer::pem_slice_iter(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem))
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty())
        .filter(|found| found.iter().all(|it| RootCertStore::empty().add(it.clone()).is_ok()))
        .ok_or_else(|| Fault::invalid("it holds no PEM certificate, or a damaged one"))
}
