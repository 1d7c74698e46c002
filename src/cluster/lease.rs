//! Leader election through a Lease. kube has none.
//!
//! Nobody's wall clock is trusted: a standby times how long the Lease has gone unchanged, and the
//! holder's [`Fence`] closes well before that time is up.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Api;
use super::fence::Fence;
use crate::api::kind::Kind;
use crate::api::{Error, HOME_NAMESPACE, Result};
use crate::json::Json;
use crate::render::{Object, Part};

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
const NAME: &str = "keelson";
const DURATION: Duration = Duration::from_secs(15);
/// The rest of [`DURATION`] is for a write that was sent just before to arrive.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A connection may have died with the leader's node, and must not use up the time for a takeover.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

// A standby sees the last renewal at its next look, and that the Lease has run out at another.
const _: () = assert!(
    DURATION.as_secs() + 2 * RETRY_EVERY.as_secs() + READ_TIMEOUT.as_secs() <= 20,
    "a takeover is promised within 20 seconds"
);

pub struct Lease {
    api: Api,
    /// As last written.
    object: Value,
    fence: Fence,
}

impl Lease {
    /// Waits until this process is the leader.
    pub async fn acquire(api: Api) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        let identity = format!("{host}-{:08x}", fastrand::u32(..));
        let mut seen = (Value::Null, Instant::now());
        loop {
            let started = Instant::now();
            match try_acquire(&api, &identity, &mut seen).await {
                Ok(Some(object)) => {
                    tracing::info!(identity, "leading");
                    let fence = Fence(Arc::new(Mutex::new(started + WRITE_WINDOW)));
                    return Self { api, object, fence };
                }
                Err(error) if !error.is_conflict() => {
                    tracing::warn!(%error, "cannot get the Lease")
                }
                _ => {}
            }
            sleep(RETRY_EVERY).await;
        }
    }

    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Keeps the Lease, and returns only once it is lost.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            let (started, deadline) = (Instant::now(), self.fence.deadline());
            if started >= deadline {
                return;
            }
            pause = match timeout_at(deadline, self.renew()).await {
                Ok(Ok(true)) => {
                    *self.fence.0.lock() = started + WRITE_WINDOW;
                    RENEW_EVERY
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot renew the Lease");
                    RETRY_EVERY
                }
                Ok(Ok(false)) | Err(_) => return,
            };
        }
    }

    /// Whether the Lease was still this process's. It is read first, since the answer to the last
    /// renewal may have been lost.
    async fn renew(&mut self) -> Result<bool> {
        let mut latest = look(&self.api).await?.unwrap_or_default();
        if latest.at(HOLDER) != self.object.at(HOLDER) {
            return Ok(false);
        }
        latest.set("/spec/renewTime", timestamp());
        self.object = self.api.replace(&latest).await?;
        Ok(true)
    }

    /// Stops this process's writes, and lets a standby take over at once.
    pub async fn release(mut self) {
        let deadline = std::mem::replace(&mut *self.fence.0.lock(), Instant::now());
        self.object.unset(HOLDER);
        let limit = deadline.min(Instant::now() + RETRY_EVERY);
        // If this fails, the Lease just runs out.
        drop(timeout_at(limit, self.api.replace(&self.object)).await);
    }
}

const HOLDER: &str = "/spec/holderIdentity";

fn timestamp() -> Value {
    json!(MicroTime(jiff::Timestamp::now()))
}

async fn look(api: &Api) -> Result<Option<Value>> {
    let answer = timeout(READ_TIMEOUT, api.get(&LEASE.id(HOME_NAMESPACE, NAME))).await;
    answer.unwrap_or_else(|_| Err(Error::other("the API server did not answer in time")))
}

/// `seen` is the Lease's spec as last read, and since when it has been so.
async fn try_acquire(
    api: &Api,
    identity: &str,
    seen: &mut (Value, Instant),
) -> Result<Option<Value>> {
    let id = LEASE.id(HOME_NAMESPACE, NAME);
    let found = look(api).await?;
    if let Some(found) = found.as_ref().filter(|found| found["spec"] != seen.0) {
        *seen = (found["spec"].clone(), Instant::now());
    }
    // A Lease that was deleted may still have a holder who has yet to notice.
    let holder = seen.0.text("/holderIdentity");
    if !holder.is_empty() && holder != identity && seen.1.elapsed() < DURATION {
        return Ok(None);
    }
    let spec = json!({
        "holderIdentity": identity,
        "leaseDurationSeconds": DURATION.as_secs(),
        "acquireTime": timestamp(),
        "renewTime": timestamp(),
    });
    let written = match found {
        Some(mut lease) => {
            lease.set("/spec", spec);
            api.replace(&lease).await
        }
        None => api.create(&Object::new(id, Part::Config, json!({"spec": spec})).body).await,
    };
    written.map(Some)
}
