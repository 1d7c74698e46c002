//! Serving certificates for webhooks and aggregated APIs, and their renewal with no gap in trust.
//!
//! Each certificate has a CA of its own, whose key is thrown away. A renewed one lists the old CA
//! beside the new, so callers trust both while the pods roll.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use super::Api;
use crate::api::{Error, ObjectId, Result};
use crate::lifecycle::Issued;
use crate::render::serving::Certificate;

/// Certificates are dated back by this much, for clocks that differ.
const SKEW: Duration = Duration::from_secs(300);
const RENEWAL_MARGIN: Duration = Duration::from_secs(24 * 3600);
const PEM_END: &str = "-----END CERTIFICATE-----";

pub struct Authority {
    lifetime: Duration,
    /// By Secret, with whether that has been seen to exist.
    issued: Mutex<HashMap<ObjectId, (Certificate, bool)>>,
}

/// When `certificate` was issued and when it is due for renewal.
fn dates(certificate: &Certificate) -> Option<(Timestamp, Timestamp)> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.certificate.as_bytes()).ok()?;
    let parsed = pem.parse_x509().ok()?;
    let validity = parsed.validity();
    let issued =
        Timestamp::from_second(validity.not_before.timestamp()).ok()?.checked_add(SKEW).ok()?;
    let expires = Timestamp::from_second(validity.not_after.timestamp()).ok()?;
    let half = Duration::from_secs(expires.duration_since(issued).unsigned_abs().as_secs() / 2);
    Some((issued, expires.checked_sub(RENEWAL_MARGIN.min(half)).ok()?))
}

impl Authority {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, issued: Mutex::default() }
    }

    /// Answers [`Query::Certificate`](crate::lifecycle::Query).
    pub async fn current(
        &self,
        api: &Api,
        secret: &ObjectId,
        service: &str,
        exists: bool,
    ) -> Result<Issued> {
        let mut known = self.issued.lock().get(secret).cloned();
        if known.is_none() && exists {
            let found = api.get(secret).await?.unwrap_or_default();
            known = Certificate::from_secret(&found).map(|certificate| (certificate, true));
        }
        let is_fresh = |it: &Certificate| dates(it).is_some_and(|(_, due)| Timestamp::now() < due);
        let failed = |why: String| Error::other(format!("cannot issue a certificate: {why}"));
        let certificate = match known {
            Some((certificate, existed)) if is_fresh(&certificate) && (exists || !existed) => {
                certificate
            }
            outgoing => {
                let previous = outgoing.as_ref().map(|(certificate, _)| certificate);
                self.issue(&secret.namespace, service, previous)
                    .map_err(|it| failed(it.to_string()))?
            }
        };
        let (at, due) = dates(&certificate).ok_or_else(|| failed("it has no dates".into()))?;
        self.issued.lock().insert(secret.clone(), (certificate.clone(), exists));
        Ok(Issued { certificate, at, due })
    }

    pub fn forget(&self, secret: &ObjectId) {
        self.issued.lock().remove(secret);
    }

    fn issue(
        &self,
        namespace: &str,
        service: &str,
        previous: Option<&Certificate>,
    ) -> Result<Certificate, rcgen::Error> {
        let now = SystemTime::now();
        let params = |hosts: Vec<String>, name: &str| {
            let mut params = CertificateParams::new(hosts)?;
            params.not_before = (now - SKEW).into();
            params.not_after = (now + self.lifetime).into();
            params.distinguished_name.push(DnType::CommonName, name);
            Ok::<_, rcgen::Error>(params)
        };
        let mut ca = params(Vec::new(), &format!("keelson-ca-{:016x}", fastrand::u64(..)))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)?;

        let hosts =
            ["", ".svc", ".svc.cluster.local"].map(|end| format!("{service}.{namespace}{end}"));
        let mut serving = params(hosts.into(), service)?;
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        serving.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let outgoing = previous.and_then(|previous| previous.authorities.split_once(PEM_END));
        let outgoing = outgoing.map(|(first, _)| format!("{first}{PEM_END}\n"));
        Ok(Certificate {
            certificate: serving.signed_by(&key, &ca)?.pem(),
            key: key.serialize_pem(),
            authorities: ca.pem() + &outgoing.unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_certificate_trusts_its_predecessor_and_no_older_one() {
        let authority = Authority::new(Duration::from_secs(730 * 24 * 3600));
        let first = authority.issue("ns", "svc", None).unwrap();
        let second = authority.issue("ns", "svc", Some(&first)).unwrap();
        let third = authority.issue("ns", "svc", Some(&second)).unwrap();
        assert!(second.authorities.ends_with(&first.authorities));
        assert_eq!(third.authorities.matches(PEM_END).count(), 2);
        assert!(!third.authorities.contains(&first.authorities));
        let (issued, due) = dates(&third).unwrap();
        assert_eq!(due.duration_since(issued).as_hours(), 729 * 24);
    }
}
