//! Follows long work in an object's status, and passes on what that says.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::output;
use crate::api::{ObjectId, Reason, parse_duration};
use crate::cluster::Api;
use crate::json::Json;

/// A retry that is over sooner, as after a write that lost a race, is not worth a line.
const QUIET_RETRY: Duration = Duration::from_secs(3);

// A doc comment here would become the help's text.
#[derive(Clone, Copy, clap::Args)]
pub struct Patience {
    /// How long to wait. The cluster carries on afterwards
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub timeout: Duration,
}

pub enum Progress {
    Done,
    /// The controller has not spoken of the object as it is now.
    Unanswered,
    Waiting(String),
    Retrying(String),
    /// It waits for a person, unless what it lacks is on its way.
    Held(String),
    Failed(String),
}

impl Progress {
    /// Of a condition that says why the work is not done.
    pub fn waiting(condition: &Value) -> Self {
        let message = condition.text("/message").into();
        match reason(condition) {
            Some(Reason::Retrying) => Self::Retrying(message),
            _ => Self::Waiting(message),
        }
    }
}

pub fn reason(condition: &Value) -> Option<Reason> {
    Reason::parse(condition.text("/reason"))
}

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object.items("/status/conditions").iter();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_answered(subscription: &Value) -> bool {
    subscription["status"]["observedGeneration"] == subscription["metadata"]["generation"]
}

pub struct Waiter<'a> {
    api: &'a Api,
    started: Instant,
    patience: Duration,
}

impl Patience {
    pub fn start(self, api: &Api) -> Waiter<'_> {
        Waiter { api, started: Instant::now(), patience: self.timeout }
    }
}

impl Waiter<'_> {
    /// Gives the object once `judge` finds it done. An object that is gone is judged as null.
    pub async fn follow(&self, id: &ObjectId, judge: &dyn Fn(&Value) -> Progress) -> Result<Value> {
        let (mut latest, mut calm) = (String::new(), Instant::now());
        loop {
            let object = self.api.get(id).await?.unwrap_or_default();
            let progress = judge(&object);
            if !matches!(progress, Progress::Retrying(_) | Progress::Held(_)) {
                calm = Instant::now();
            }
            match progress {
                Progress::Done => return Ok(object),
                _ if object.is_null() => bail!("{id} was deleted"),
                Progress::Failed(why) => bail!("{id}: {why}"),
                Progress::Held(why) if calm.elapsed() >= QUIET_RETRY.min(self.patience / 2) => {
                    bail!("{id} waits for you, and goes on by itself afterwards: {why}")
                }
                Progress::Retrying(_) if calm.elapsed() < QUIET_RETRY.min(self.patience / 2) => {}
                Progress::Waiting(news) | Progress::Retrying(news)
                    if !news.is_empty() && news != latest =>
                {
                    output::note(format_args!("{}: {news}", id.name));
                    latest = news;
                }
                _ => {}
            }
            if !self.pause().await {
                ensure!(!latest.is_empty(), "{id} got no answer; is the controller running?");
                bail!("gave up waiting for {id}: {latest}");
            }
        }
    }

    /// Waits before the next look. False if the time is up.
    pub async fn pause(&self) -> bool {
        let waited = self.started.elapsed();
        if waited >= self.patience {
            return false;
        }
        let pause = (waited / 10).clamp(Duration::from_millis(100), Duration::from_secs(2));
        tokio::time::sleep(pause).await;
        true
    }
}
