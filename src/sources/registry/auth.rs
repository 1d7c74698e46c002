//! Answers a registry's authentication challenge, and keeps the tokens until they expire.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::Value;

use super::credentials::{Login, basic};
use super::error::Fault;
use super::limits;
use super::transport::{Request, Response, Transport};

/// What the token protocol says to assume.
const DEFAULT_LIFETIME_SECONDS: u64 = 60;
const MAX_LIFETIME_SECONDS: u64 = 24 * 3600;
/// Past this many, all are forgotten: tenants choose the names, and a token is cheap to get again.
const MAX_REMEMBERED: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Pull,
    Push,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

impl Challenge {
    pub fn of(response: &Response) -> Option<Self> {
        let offered = response
            .headers("www-authenticate")
            .flat_map(|header| http_auth::ChallengeParser::new(header).map_while(Result::ok));
        let known = offered.filter_map(|challenge| {
            let parameter = |name: &str| {
                let mut all = challenge.params.iter();
                let found = all.find(|(key, _)| key.eq_ignore_ascii_case(name));
                found.map(|(_, value)| value.to_unescaped())
            };
            match challenge.scheme.to_ascii_lowercase().as_str() {
                "basic" => Some(Self::Basic),
                "bearer" => Some(Self::Bearer {
                    realm: response.url().join(&parameter("realm")?).ok()?,
                    service: parameter("service"),
                }),
                _ => None,
            }
        });
        known.min_by_key(|challenge| *challenge == Self::Basic)
    }
}

/// Who asks for which repository.
pub struct Applicant<'a> {
    pub registry: &'a str,
    pub repository: &'a str,
    pub access: Access,
    pub login: Option<&'a Login>,
}

struct Token {
    header: String,
    renew_at: Instant,
}

/// Locked during a fetch, so that concurrent requests share one token.
type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

#[derive(Default)]
pub struct Tokens {
    /// By registry. Knowing the challenge saves each further repository a refused request.
    challenges: Mutex<HashMap<String, Challenge>>,
    slots: Mutex<HashMap<String, Slot>>,
}

impl Tokens {
    /// What `registry` asked for last.
    pub fn challenge(&self, registry: &str) -> Option<Challenge> {
        self.challenges.lock().get(registry).cloned()
    }

    pub fn learn(&self, registry: &str, challenge: Challenge) {
        bounded(&mut self.challenges.lock()).insert(registry.to_owned(), challenge);
    }

    /// The `Authorization` header to send, which is not the token that was just `refused`.
    pub async fn authorization(
        &self,
        transport: &Transport,
        applicant: &Applicant<'_>,
        challenge: Challenge,
        refused: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        let (realm, service) = match (challenge, applicant.login) {
            (_, Some(Login::RegistryToken(token))) => return Ok(Some(format!("Bearer {token}"))),
            (Challenge::Basic, Some(Login::Password { user, password })) => {
                return Ok(Some(format!("Basic {}", basic(user, password))));
            }
            (Challenge::Bearer { realm, service }, _) => (realm, service),
            _ => return Ok(None),
        };
        let actions = match applicant.access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        let scope = format!("repository:{}:{actions}", applicant.repository);
        let key = serde_json::json!([applicant.registry, scope, applicant.login]);
        let key = crate::digest::sha256(key.to_string());
        let slot = Arc::clone(bounded(&mut self.slots.lock()).entry(key).or_default());
        let mut slot = slot.lock().await;
        let usable = |token: &&Token| {
            Instant::now() < token.renew_at && refused != Some(token.header.as_str())
        };
        if let Some(token) = slot.as_ref().filter(usable) {
            return Ok(Some(token.header.clone()));
        }
        let request = token_request(realm, service.as_deref(), &scope, applicant.login)?;
        let fetched = fetch(transport, request, applicant.login).await;
        if fetched.is_err() {
            // The token service may have moved: ask the registry again next time.
            self.challenges.lock().remove(applicant.registry);
        }
        Ok(Some(slot.insert(fetched?).header.clone()))
    }
}

fn bounded<V>(map: &mut HashMap<String, V>) -> &mut HashMap<String, V> {
    if map.len() >= MAX_REMEMBERED {
        map.clear();
    }
    map
}

fn token_request(
    realm: Url,
    service: Option<&str>,
    scope: &str,
    login: Option<&Login>,
) -> Result<Request, Fault> {
    let mut url = realm.clone();
    url.query_pairs_mut()
        .extend_pairs(service.map(|service| ("service", service)))
        .append_pair("scope", scope);
    match login {
        Some(Login::IdentityToken(token)) => {
            url.query_pairs_mut()
                .append_pair("grant_type", "refresh_token")
                .append_pair("client_id", "keelson")
                .append_pair("refresh_token", token);
            Request::new(Method::POST, realm)
                .body(url.query().unwrap_or_default().to_owned())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        }
        Some(Login::Password { user, password }) => Request::new(Method::GET, url)
            .header(AUTHORIZATION, &format!("Basic {}", basic(user, password))),
        Some(Login::RegistryToken(_)) | None => Ok(Request::new(Method::GET, url)),
    }
}

async fn fetch(
    transport: &Transport,
    request: Request,
    login: Option<&Login>,
) -> Result<Token, Fault> {
    let asked_at = Instant::now();
    let response = transport.send(request).await?;
    if !response.status().is_success() {
        let secrets = login.map(Login::secrets).unwrap_or_default();
        return Err(response.into_fault("the token service", &secrets).await);
    }
    let answer = response.bytes(limits::TOKEN).await?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let token = ["token", "access_token"]
        .iter()
        .find_map(|name| answer.get(name)?.as_str().filter(|token| !token.is_empty()))
        .ok_or_else(|| Fault::invalid("the token service's answer holds no token"))?;
    let lifetime = answer.get("expires_in").and_then(Value::as_u64);
    let lifetime = lifetime.unwrap_or(DEFAULT_LIFETIME_SECONDS);
    Ok(Token {
        header: format!("Bearer {token}"),
        renew_at: asked_at + Duration::from_secs(lifetime.min(MAX_LIFETIME_SECONDS)).mul_f64(0.9),
    })
}
