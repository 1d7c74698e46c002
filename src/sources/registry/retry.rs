//! Tries a failed request again, briefly, with jitter and no sooner than the registry asks.

use std::time::{Duration, Instant};

use super::error::Fault;

const MAX_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// No retry starts later than this after the first try: callers have their own backoff.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Paces the retries of one operation.
pub struct Backoff {
    retries: u32,
    started: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { retries: 0, started: Instant::now() }
    }

    /// Waits for the next try, or gives `fault` back if there is to be none.
    pub async fn pause(&mut self, fault: Fault) -> Result<(), Fault> {
        let pause = fault.retry_after().unwrap_or_default() + jittered(self.retries);
        if !fault.is_transient()
            || self.retries == MAX_RETRIES
            || self.started.elapsed() + pause > PATIENCE
        {
            return Err(fault);
        }
        tracing::debug!(%fault, ?pause, "retrying a registry request");
        self.retries += 1;
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

/// Doubles with each retry, and varies so that clients that failed together do not return together.
pub fn jittered(retries: u32) -> Duration {
    (FIRST_PAUSE * (1 << retries)).mul_f64(0.5 + fastrand::f64())
}

/// Runs `attempt` until it succeeds, fails for good or has been tried often enough.
pub async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, Fault>
where
    F: Future<Output = Result<T, Fault>>,
{
    let mut backoff = Backoff::new();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(fault) => backoff.pause(fault).await?,
        }
    }
}

/// `Retry-After` is a number of seconds or a date.
pub fn parse_retry_after(text: &str, now: jiff::Timestamp) -> Option<Duration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            date.duration_since(now).try_into().unwrap_or_default()
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}
