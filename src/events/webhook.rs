//! Posts events to a URL until each is accepted.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use aws_lc_rs::hmac;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::event::Event;
use super::{Chat, Settings};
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
    form: Form,
    /// When a chat takes the next post.
    next: Mutex<Instant>,
}

pub enum Form {
    /// CloudEvents, signed with this key.
    Signed(String),
    /// The URL is all that lets a post in.
    Chat(Chat),
}

struct Refusal {
    cause: String,
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(url: Url, form: Form, ca_files: &[PathBuf]) -> Result<Self> {
        let builder = Client::builder()
            .user_agent(concat!("keelson/", env!("CARGO_PKG_VERSION")))
            // A redirect would lose the body, or take it to a host that nobody named.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .tls_backend_preconfigured(tls_configuration(ca_files)?);
        let client = if is_loopback(&url) { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { client, url, form, next: Mutex::new(Instant::now()) })
    }

    /// No answer makes it drop an event: a wrong key or path gets mended, and then all must arrive.
    pub(super) async fn deliver(&self, mut event: Event, settings: &Settings) -> Result<()> {
        let encode = |event: &Event| match self.form {
            Form::Signed(_) => event.encode(&settings.source),
            Form::Chat(chat) => Ok(chat.payload(event, &settings.source).to_string()),
        };
        let mut body = encode(&event)?;
        let mut failures = 0u32;
        while let Err(refusal) = self.post(&body).await {
            // The rest of a URL often holds a token.
            let origin = match self.form {
                Form::Signed(_) => self.url.origin().ascii_serialization(),
                Form::Chat(chat) => chat.to_string(),
            };
            let trouble =
                format!("cannot deliver event {} to {origin}: {}", event.id, refusal.cause);
            if refusal.status == Some(StatusCode::PAYLOAD_TOO_LARGE) && !event.partial {
                (settings.note)(&format!("{trouble}; sending it without the object's content"));
                event.shorten();
                body = encode(&event)?;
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
        let request = self.client.post(self.url.clone()).body(body.to_owned());
        let answer = match &self.form {
            Form::Signed(key) => {
                let signature =
                    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body.as_bytes());
                let request =
                    request.header(SIGNATURE, format!("sha256={}", hex::encode(signature)));
                request
                    .header(CONTENT_TYPE, "application/cloudevents+json; charset=utf-8")
                    .send()
                    .await
            }
            Form::Chat(chat) => {
                let mut next = self.next.lock().await;
                tokio::time::sleep_until(*next).await;
                let answer =
                    request.header(CONTENT_TYPE, "application/json; charset=utf-8").send().await;
                *next = Instant::now() + chat.pace();
                answer
            }
        };
        let refusal = |cause| Refusal { cause, status: None, retry_after: None };
        let unanswered = |error: reqwest::Error| refusal(root_cause(error.without_url()));
        let mut answer = answer.map_err(unanswered)?;
        let status = answer.status();
        if status.is_success() && matches!(self.form, Form::Chat(Chat::Teams)) {
            // A connector of Teams' answers 200 also when it is throttled, and says so in the body.
            let start = answer.chunk().await.map_err(unanswered)?.unwrap_or_default();
            let is_refused = memchr::memmem::find(&start, b"returned HTTP error").is_some();
            return if is_refused {
                Err(refusal("it did not take the message".into()))
            } else {
                Ok(())
            };
        }
        if status.is_success() {
            return Ok(());
        }
        let hint = match status.as_u16() {
            300..=399 => " (redirects are not followed)",
            401 | 403 | 404 | 410 if matches!(self.form, Form::Chat(_)) => {
                " (is the URL still valid?)"
            }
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
