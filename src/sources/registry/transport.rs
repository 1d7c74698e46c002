//! HTTP as registries need it: careful redirects, timeouts and bounded bodies.
//!
//! Errors name a host, never a URL, since the addresses of blob storage carry signatures.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use reqwest::{Client, Url};
use serde_json::Value;

use super::blob::Blob;
use super::error::{Error, Fault, blanked, printable};
use super::limits::{self, Limit};
use super::options::Options;
use super::pace::Paces;
use super::retry::parse_retry_after;

const MAX_REDIRECTS: usize = 10;
/// In bytes a second. A slower transfer counts as stalled, so a trickle cannot hold a caller.
const SLOWEST_RATE: u64 = 8 * 1024;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Arc<Blob>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Arc::new(Blob::Memory(Bytes::new())) }
    }

    pub fn header(mut self, name: HeaderName, value: &str) -> Result<Self, Fault> {
        let mut value = HeaderValue::from_str(value)
            .map_err(|_| Fault::invalid(format!("the {name} header has invalid characters")))?;
        value.set_sensitive(name == AUTHORIZATION);
        self.headers.insert(name, value);
        Ok(self)
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Arc::new(Blob::Memory(body.into()));
        self
    }
}

#[derive(Clone)]
pub struct Transport {
    options: Options,
    /// Obeys `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    remote: Client,
    direct: Client,
    paces: Arc<Paces>,
}

impl Transport {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let tls = super::tls::configuration(&options.registry_ca)?;
        let builder = || {
            Client::builder()
                .user_agent(concat!("keelson/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .pool_max_idle_per_host(32)
                .tls_backend_preconfigured(tls.clone())
        };
        let failed = |error| Error::during("set up", "HTTP")(Fault::Invalid(root_cause(error)));
        Ok(Self {
            options: options.clone(),
            remote: builder().build().map_err(failed)?,
            direct: builder().no_proxy().build().map_err(failed)?,
            paces: Arc::default(),
        })
    }

    /// Sends `request` and follows redirects. Credentials and bodies stay with their origin.
    pub async fn send(&self, mut request: Request) -> Result<Response, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_paced(&request).await?;
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            let Some(next) = response.location().filter(|_| is_redirect) else {
                return Ok(response);
            };
            if next.origin() != request.url.origin() {
                if !request.method.is_safe() {
                    return Ok(response);
                }
                request.headers.remove(AUTHORIZATION);
            }
            request.url = next;
        }
        Err(Fault::Limit("10 redirects"))
    }

    /// Sends `request` to a cloud's identity service, and follows no redirect. An agent on the node
    /// has no TLS, and no proxy can reach it.
    pub async fn send_for_identity(&self, request: Request) -> Result<Response, Fault> {
        let client =
            if is_on_node(&request.url) { &self.direct } else { self.client(&request.url)? };
        self.send_once(client, request).await
    }

    async fn send_paced(&self, request: &Request) -> Result<Response, Fault> {
        let lane = (host_port(&request.url), request.url.path().contains("/manifests/"));
        loop {
            let queued_at = self.paces.take_turn(&lane).await;
            let response = self.send_once(self.client(&request.url)?, request.clone()).await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS || !self.options.is_patient {
                self.paces.speed_up(&lane);
                return Ok(response);
            }
            if !self.paces.slow_down(&lane, queued_at, response.retry_after()) {
                return Ok(response);
            }
        }
    }

    async fn send_once(&self, client: &Client, request: Request) -> Result<Response, Fault> {
        let host = host_port(&request.url);
        let timeout = self.options.timeout();
        let size = request.body.size().map_err(Fault::Disk)?;
        let allowed = timeout + time_for(size);
        let mut builder =
            client.request(request.method.clone(), request.url).headers(request.headers);
        if !request.method.is_safe() {
            // Some registries insist on a length, even of nothing.
            builder =
                builder.header(http::header::CONTENT_LENGTH, size).body(request.body.into_body());
        }
        let inner = within(allowed, &host, builder.send()).await?;
        tracing::trace!(method = %request.method, host, status = %inner.status(), "registry request");
        Ok(Response { inner, host, timeout, started: Instant::now(), received: 0 })
    }

    fn client(&self, url: &Url) -> Result<&Client, Fault> {
        let host = host_port(url);
        if url.scheme() != "https" && !self.options.is_plain_http(&host) {
            return Err(Fault::invalid(format!(
                "the registry refers to {host} without TLS; if that is meant, add --plain-http {host}"
            )));
        }
        Ok(if is_loopback(url) { &self.direct } else { &self.remote })
    }
}

pub struct Response {
    inner: reqwest::Response,
    host: String,
    timeout: Duration,
    started: Instant,
    received: u64,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn all_headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let values = self.inner.headers().get_all(name).into_iter();
        values.filter_map(|value| value.to_str().ok())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    pub fn location(&self) -> Option<Url> {
        self.url().join(self.header(LOCATION.as_str())?).ok()
    }

    fn retry_after(&self) -> Option<Duration> {
        parse_retry_after(self.header(RETRY_AFTER.as_str())?, jiff::Timestamp::now())
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = within(self.timeout, &self.host, self.inner.chunk()).await?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if chunk.is_some() && self.started.elapsed() > self.timeout + time_for(self.received) {
            return Err(Fault::Transfer(format!("{} sends too slowly", self.host)));
        }
        Ok(chunk)
    }

    pub async fn bytes(mut self, limit: Limit) -> Result<Vec<u8>, Fault> {
        limit.check(self.inner.content_length().unwrap_or(0))?;
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            limit.check(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Words an unwanted answer. `secrets` are blanked, in case the server repeats them.
    pub async fn into_fault(self, role: &str, secrets: &[String]) -> Fault {
        let (status, server) = (self.status(), format!("{role} {}", self.host));
        let retry_after = self.retry_after();
        let body = self.bytes(limits::TOKEN).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let detail = body.pointer("/errors/0/message").and_then(Value::as_str);
        let detail = detail.map_or_else(String::new, |message| {
            format!(" ({})", printable(&blanked(message, secrets)))
        });
        Fault::Answered { server, status, detail, retry_after }
    }
}

async fn within<T>(
    limit: Duration,
    host: &str,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Fault> {
    let Ok(outcome) = tokio::time::timeout(limit, work).await else {
        let seconds = limit.as_secs();
        return Err(Fault::Transfer(format!("{host} did not answer within {seconds}s")));
    };
    outcome.map_err(|error| {
        let cause = root_cause(error);
        let failed = format!("the connection to {host} failed: {cause}");
        // rustls's errors arrive wrapped in `io::Error`s that hide their type.
        let distrust = ["UnknownIssuer", "CaUsedAsEndEntity", "No CA certificates"];
        if distrust.iter().any(|sign| cause.contains(sign)) {
            Fault::Invalid(format!("{failed}; name its CA with --registry-ca"))
        } else if cause.contains("InvalidContentType") {
            Fault::Invalid(format!("{failed}; if it has no TLS, add --plain-http {host}"))
        } else {
            Fault::Transfer(failed)
        }
    })
}

pub fn root_cause(error: reqwest::Error) -> String {
    printable(&anyhow::Error::from(error.without_url()).root_cause().to_string())
}

fn time_for(bytes: u64) -> Duration {
    Duration::from_secs(bytes / SLOWEST_RATE)
}

pub fn host_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// Loopback, or an address of the EKS Pod Identity agent.
pub fn is_on_node(url: &Url) -> bool {
    is_loopback(url) || matches!(url.host_str(), Some("169.254.170.23" | "[fd00:ec2::23]"))
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
