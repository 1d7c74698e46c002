//! Kubernetes Events, sent in the background so that they never hold up a reconcile.

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Api;
use crate::api::{Problem, Reference, Severity, Time, cap_message, kind};
use crate::json::compact;

const BACKLOG: usize = 1024;

pub struct Events(mpsc::Sender<Value>);

impl Events {
    pub fn start(api: Api) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Value>(BACKLOG);
        tokio::spawn(async move {
            while let Some(event) = receiver.recv().await {
                if let Err(error) = api.create(&event).await {
                    tracing::debug!(%error, "an Event was lost");
                }
            }
        });
        Self(sender)
    }

    /// Also writes the event to the log.
    pub fn publish(&self, about: Reference, news: &Problem) {
        let (severity, reason) = (news.reason.severity(), news.reason.name());
        let message = cap_message(&news.message);
        let (namespace, name) = (about.namespace.as_deref(), about.name.as_deref());
        let kind = about.kind.as_deref();
        match severity {
            Severity::Normal => tracing::info!(kind, namespace, name, reason, "{message}"),
            Severity::Warning => tracing::warn!(kind, namespace, name, reason, "{message}"),
        }
        let now = jiff::Timestamp::now();
        let event = json!({
            "apiVersion": kind::EVENT.0,
            "kind": kind::EVENT.1,
            "metadata": {
                "namespace": namespace,
                "name": format!("keelson.{:x}.{:x}", now.as_nanosecond(), fastrand::u16(..)),
            },
            "involvedObject": about,
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": message,
            "source": {"component": "keelson"},
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
            "count": 1,
        });
        if self.0.try_send(compact(event)).is_err() {
            tracing::debug!("an Event was dropped, as too many are waiting");
        }
    }
}
