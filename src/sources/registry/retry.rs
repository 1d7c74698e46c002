//! Tries a failed request again, briefly, with jitter and no sooner than the registry asks.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::error::Fault;

/// Jitter keeps clients that failed together from returning together.
pub const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(75))
    .with_max_times(3)
    .with_jitter();
/// No retry starts later than this after the first try: callers have their own backoff.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Paces the retries of one operation.
pub struct Backoff {
    pauses: ExponentialBackoff,
    started: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { pauses: PAUSES.build(), started: Instant::now() }
    }

    /// Waits for the next try, or gives `fault` back if there is to be none.
    pub async fn pause(&mut self, fault: Fault) -> Result<(), Fault> {
        let pause = self.pauses.next().map(|pause| pause + fault.retry_after().unwrap_or_default());
        let in_time = pause.filter(|pause| self.started.elapsed() + *pause <= PATIENCE);
        let Some(pause) = in_time.filter(|_| fault.is_transient()) else { return Err(fault) };
        tracing::debug!(%fault, ?pause, "retrying a registry request");
        tokio::time::sleep(pause).await;
        Ok(())
    }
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
