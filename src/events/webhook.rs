//! Posts events to a URL, signed, until each is accepted.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use aws_lc_rs::hmac;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url};

use super::Settings;
use super::event::Event;
use crate::backoff;
use crate::sources::registry::{is_loopback, parse_retry_after, root_cause, tls_configuration};

/// The name and form that webhook receivers, Event-Driven Ansible among them, check by default.
const SIGNATURE: &str = "X-Hub-Signature-256";
const TIMEOUT: Duration = Duration::from_secs(30);
/// For a run that is meant to end.
const TRIES_ONCE: u32 = 5;

pub struct Webhook {
    client: Client,
    url: Url,
    key: hmac::Key,
}

struct Refusal {
    cause: String,
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(url: Url, key: &[u8], ca_files: &[PathBuf]) -> Result<Self> {
        let builder = Client::builder()
            .user_agent(concat!("keelson/", env!("CARGO_PKG_VERSION")))
            // A redirect would lose the body, or take it to a host that nobody named.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .tls_backend_preconfigured(tls_configuration(ca_files)?);
        let client = if is_loopback(&url) { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { client, url, key: hmac::Key::new(hmac::HMAC_SHA256, key) })
    }

    /// No answer makes it drop an event: a wrong key or path gets mended, and then all must arrive.
    pub(super) async fn deliver(&self, mut event: Event, settings: &Settings) -> Result<()> {
        let mut body = event.encode(&settings.source)?;
        let mut failures = 0u32;
        while let Err(refusal) = self.post(&body).await {
            // The rest of a URL often holds a token.
            let origin = self.url.origin().ascii_serialization();
            let trouble =
                format!("cannot deliver event {} to {origin}: {}", event.id, refusal.cause);
            if refusal.status == Some(StatusCode::PAYLOAD_TOO_LARGE) && !event.partial {
                (settings.note)(&format!("{trouble}; sending it without the object's content"));
                event.shorten();
                body = event.encode(&settings.source)?;
                continue;
            }
            let pause = backoff::pause(failures).max(refusal.retry_after.unwrap_or_default());
            failures = failures.saturating_add(1);
            ensure!(!settings.once || failures != TRIES_ONCE, "{trouble}");
            (settings.note)(&format!("{trouble}; trying again in {pause:.1?}"));
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    async fn post(&self, body: &str) -> Result<(), Refusal> {
        let signature = hex::encode(hmac::sign(&self.key, body.as_bytes()));
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/cloudevents+json; charset=utf-8")
            .header(SIGNATURE, format!("sha256={signature}"))
            .body(body.to_owned());
        let unanswered =
            |error| Refusal { cause: root_cause(error), status: None, retry_after: None };
        let answer = request.send().await.map_err(unanswered)?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let hint = match status.as_u16() {
            300..=399 => " (redirects are not followed)",
            401 | 403 => " (has it the same HMAC key?)",
            _ => "",
        };
        let wait = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Err(Refusal {
            cause: format!("it answered {status}{hint}"),
            status: Some(status),
            retry_after: wait.and_then(|text| parse_retry_after(text, jiff::Timestamp::now())),
        })
    }
}
