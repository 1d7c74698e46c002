//! Logins for private Amazon ECR registries, from the AWS identity of Keelson's own pod.

mod sdk;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use regex::Regex;

use super::credentials::Login;
use super::error::Fault;
use super::transport::Transport;

/// What ECR gives.
const MAX_LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Between attempts to replace a token that still works.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The region of `registry`, if that is a private ECR registry.
///
/// The token goes to this host, so no name may pass that a stranger can own, such as that of an
/// S3 bucket.
pub fn region_of(registry: &str) -> Option<&str> {
    static HOST: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let region = "((?:[a-z]{2}|eusc)(?:-[a-z]+)+-[0-9]+)";
        let usual = format!(r"dkr\.ecr(?:-fips)?\.{region}\.amazonaws\.(?:com|com\.cn|eu)");
        let domains = r"aws|amazonwebservices\.(?:com\.cn|eu)";
        let dual_stack = format!(r"dkr-ecr(?:-fips)?\.{region}\.on\.(?:{domains})");
        Regex::new(&format!(r"^[0-9]{{12}}\.(?:{usual}|{dual_stack})(?::443)?$")).ok()
    });
    let found = HOST.as_ref()?.captures(registry)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

struct Token {
    login: Login,
    renew_at: Instant,
    expires_at: Instant,
}

#[derive(Default)]
pub struct Slot {
    token: Option<Token>,
    /// When the last attempt failed, and why.
    failure: Option<(Instant, String)>,
}

impl Slot {
    /// A token is replaced halfway through its life, and serves on while that fails. `ask` gives a
    /// new one with its lifetime.
    pub async fn login(
        &mut self,
        waiting_since: Instant,
        clock: impl Fn() -> Instant,
        ask: impl Future<Output = Result<(Login, Duration), String>>,
    ) -> Result<Login, Fault> {
        let now = clock();
        if let Some(token) = self.token.as_ref().filter(|token| now < token.renew_at) {
            return Ok(token.login.clone());
        }
        // Those who waited for an attempt share its failure, and do not queue up to repeat it.
        let why = match self.failure.clone().filter(|(at, _)| waiting_since < *at) {
            Some((_, why)) => why,
            None => match ask.await {
                Ok((login, lifetime)) => {
                    let lifetime = lifetime.min(MAX_LIFETIME);
                    let (renew_at, expires_at) = (now + lifetime / 2, now + lifetime);
                    self.token = Some(Token { login: login.clone(), renew_at, expires_at });
                    return Ok(login);
                }
                Err(why) => self.failure.insert((clock(), why)).1.clone(),
            },
        };
        let (fault, now) = (Fault::invalid(why), clock());
        let Some(token) = self.token.as_mut().filter(|token| now < token.expires_at) else {
            return Err(fault);
        };
        tracing::warn!(%fault, "cannot renew an ECR token, which is still valid");
        token.renew_at = now + ((token.expires_at - now) / 2).min(LONGEST_PAUSE);
        Ok(token.login.clone())
    }
}

/// By region: one token opens every account's registry there that the identity may read.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Slot>>>>);

impl Tokens {
    pub async fn login(&self, transport: &Transport, region: &str) -> Result<Login, Fault> {
        let (slot, since) = (self.slot(region), Instant::now());
        // Boxed, so that the SDK's large future is no part of every request's.
        let ask = async { sdk::token(transport, region).boxed().await };
        slot.lock().await.login(since, Instant::now, ask).await
    }

    /// Drops a token that a registry refused, so that a change of role takes effect.
    pub async fn forget(&self, region: &str, refused: &Login) {
        self.slot(region).lock().await.token.take_if(|token| token.login == *refused);
    }

    fn slot(&self, region: &str) -> Arc<tokio::sync::Mutex<Slot>> {
        Arc::clone(self.0.lock().entry(region.to_owned()).or_default())
    }
}
