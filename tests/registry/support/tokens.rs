//! The token service that a registry with token authentication sends its clients to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::response::IntoResponse;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::json;

use super::{PASSWORD, USER};

pub const IDENTITY_TOKEN: &str = "refresh/me+please";

/// Grants the test's user everything, and strangers a pull from repositories below `public/`.
pub struct TokenService {
    pub host: String,
    pub(super) certificate: String,
    issued: Arc<AtomicU64>,
}

impl TokenService {
    /// Its answers say that a token lasts `lifetime` seconds.
    pub async fn start(lifetime: u64) -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap();
        let key = key.serialize_der();
        let key =
            Arc::new(EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key).unwrap());
        let header = json!({ "alg": "ES256", "typ": "JWT", "x5c": [BASE64_STANDARD.encode(certificate.der())] });
        let issued = Arc::new(AtomicU64::new(0));
        let count = Arc::clone(&issued);
        let answer = move |uri: Uri, headers: HeaderMap, form: String| async move {
            let Some(access) = access(uri.query().unwrap_or(&form), &headers) else {
                return StatusCode::UNAUTHORIZED.into_response();
            };
            let now = jiff::Timestamp::now().as_second();
            let claims = json!({
                "iss": "test", "aud": "test", "sub": USER, "access": access,
                "nbf": now, "iat": now, "exp": now + 600,
                "jti": count.fetch_add(1, Ordering::Relaxed).to_string(),
            });
            let signed = [header, claims]
                .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
                .join(".");
            let signature =
                key.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
            let token = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
            let field = if form.is_empty() { "token" } else { "access_token" };
            json!({ field: token, "expires_in": lifetime }).to_string().into_response()
        };
        Self {
            host: super::serve(axum::Router::new().fallback(answer)).await,
            certificate: certificate.pem(),
            issued,
        }
    }

    pub fn issued(&self) -> u64 {
        self.issued.load(Ordering::Relaxed)
    }
}

/// What the request is granted, or nothing if its login is wrong.
fn access(query: &str, headers: &HeaderMap) -> Option<serde_json::Value> {
    let url = reqwest::Url::parse(&format!("query:?{query}")).unwrap();
    let fields: HashMap<_, _> = url.query_pairs().collect();
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    let known = match (headers.get("authorization"), fields.get("refresh_token")) {
        (Some(given), _) => (*given == login).then_some(true)?,
        (_, Some(given)) => (given == IDENTITY_TOKEN).then_some(true)?,
        _ => false,
    };
    let [_, name, actions] = fields.get("scope")?.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let granted = |action: &&str| known || (*action == "pull" && name.starts_with("public/"));
    let actions: Vec<_> = actions.split(',').filter(granted).collect();
    Some(json!([{ "type": "repository", "name": name, "actions": actions }]))
}
