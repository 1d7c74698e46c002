//! Follows an install in the objects' status, and passes on what that says.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

use super::objects::Trial;
use crate::cli::output;
use crate::cluster::Api;
use crate::document::printable;
use crate::json::Json;
use crate::render::{ObjectId, kind};

enum Stage {
    Done,
    Waiting(String),
    Failed(String),
}

pub struct Waiter<'a> {
    api: &'a Api,
    trial: &'a Trial,
    started: Instant,
    patience: Duration,
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object.items("/status/conditions").iter();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn unanswered() -> Stage {
    Stage::Waiting(String::new())
}

impl<'a> Waiter<'a> {
    pub fn new(api: &'a Api, trial: &'a Trial, patience: Duration) -> Self {
        Self { api, trial, started: Instant::now(), patience }
    }

    pub async fn until_read(&self) -> Result<()> {
        let id = kind::CATALOG_SOURCE.id(&self.trial.namespace, &self.trial.catalog_name());
        self.follow(&id, &|source| {
            let generation = condition(source, "Ready").at("/observedGeneration");
            match source.text("/status/message") {
                _ if source["status"]["digest"] == self.trial.digest => Stage::Done,
                _ if generation != source.at("/metadata/generation") => unanswered(),
                fault => Stage::Waiting(fault.into()),
            }
        })
        .await
    }

    pub async fn until_ready(&self) -> Result<()> {
        let id = kind::SUBSCRIPTION.id(&self.trial.namespace, &self.trial.bundle.package);
        self.follow(&id, &|subscription| {
            let status = &subscription["status"];
            if status["observedGeneration"] != subscription["metadata"]["generation"] {
                return unanswered();
            }
            let message = |kind| condition(subscription, kind).text("/message").to_owned();
            let mut history = status.items("/history").iter().rev();
            let attempt = history.find(|it| it["digest"] == self.trial.digest);
            let has_failed = attempt.is_some_and(|it| it["event"] == "Failed")
                && condition(subscription, "InstallPlanFailed")["status"] == "True";
            let refusal = condition(subscription, "ResolutionFailed");
            match () {
                () if condition(subscription, "Ready")["status"] == "True" => Stage::Done,
                () if has_failed => Stage::Failed(message("InstallPlanFailed")),
                () if refusal["reason"] == "ConstraintsNotSatisfiable" => {
                    Stage::Failed(message("ResolutionFailed"))
                }
                () => Stage::Waiting(message("Ready")),
            }
        })
        .await
    }

    async fn follow(&self, id: &ObjectId, stage: &dyn Fn(&Value) -> Stage) -> Result<()> {
        let (name, mut latest) = (printable(&id.to_string()), String::new());
        loop {
            let Some(object) = self.api.get(id).await? else {
                bail!("{name} was deleted");
            };
            match stage(&object) {
                Stage::Done => return Ok(()),
                Stage::Failed(why) => bail!("{name}: {}", printable(&why)),
                Stage::Waiting(news) if !news.is_empty() && news != latest => {
                    output::note(printable(&news));
                    latest = news;
                }
                Stage::Waiting(_) => {}
            }
            let waited = self.started.elapsed();
            match waited >= self.patience {
                true if latest.is_empty() => {
                    bail!("{name} got no answer; is the controller running?")
                }
                true => bail!("gave up waiting for {name}: {}", printable(&latest)),
                false => {}
            }
            let pause = (waited / 10).clamp(Duration::from_millis(100), Duration::from_secs(2));
            tokio::time::sleep(pause).await;
        }
    }
}
