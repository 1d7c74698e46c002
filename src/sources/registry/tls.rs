//! Decides which servers to believe: those of the system's authorities and of `--registry-ca`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::error::{Error, Fault};

pub fn configuration(ca_files: &[PathBuf]) -> Result<ClientConfig, Error> {
    let named = read_all(ca_files)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier { named, provider: Arc::clone(&provider), chains: OnceLock::new() };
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

#[derive(Debug)]
struct Verifier {
    named: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    /// Made on first use: loading the system's roots is slow, and fails where there are none.
    chains: OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let chains = self.chains.get_or_init(|| {
            let (named, provider) = (self.named.clone(), Arc::clone(&self.provider));
            rustls_platform_verifier::Verifier::new_with_extra_roots(named, provider)
        });
        let chains = chains.as_ref().map_err(Clone::clone)?;
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as a CA. Docker takes that from
            // a server, and rustls does not. Its dates have been checked by now, but not its name.
            Err(error)
                if error.to_string().contains("CaUsedAsEndEntity")
                    && self.named.iter().any(|named| named == certificate) =>
            {
                let parsed = ParsedCertificate::try_from(certificate)?;
                rustls::client::verify_server_name(&parsed, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
