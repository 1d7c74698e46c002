//! Checks a server's certificate as Docker and kubectl do.

use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct Verifier {
    named: Vec<CertificateDer<'static>>,
    trusts_system: bool,
    provider: Arc<CryptoProvider>,
    /// Made on first use: loading the system's roots is slow, and fails where there are none.
    chains: OnceLock<Result<Arc<dyn ServerCertVerifier>, rustls::Error>>,
}

impl Verifier {
    pub fn new(
        named: Vec<CertificateDer<'static>>,
        trusts_system: bool,
        provider: Arc<CryptoProvider>,
    ) -> Self {
        Self { named, trusts_system, provider, chains: OnceLock::new() }
    }

    fn chain_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, rustls::Error> {
        let (named, provider) = (self.named.clone(), Arc::clone(&self.provider));
        if self.trusts_system {
            let verifier =
                rustls_platform_verifier::Verifier::new_with_extra_roots(named, provider);
            return Ok(Arc::new(verifier?));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(named);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(verifier.map_err(|error| rustls::Error::General(error.to_string()))?)
    }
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
        let chains = self.chains.get_or_init(|| self.chain_verifier());
        let chains = chains.as_ref().map_err(Clone::clone)?;
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as a CA. Docker and kubectl
            // take that from a server, and rustls does not. Its dates have been checked by now,
            // but not its name.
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
