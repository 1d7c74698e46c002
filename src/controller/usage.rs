//! What operators take of the cluster, for the metrics. Pods and custom resources are not watched,
//! so they are counted only when a scrape asks, and behind its back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::admin::{self, Usage};
use crate::cluster::Api;
use crate::lifecycle::View;

const FRESH_FOR: Duration = Duration::from_secs(300);
/// An operator that comes, goes or is upgraded makes the next count due this soon.
const SHORTEST_PAUSE: Duration = Duration::from_secs(15);

pub struct Count {
    pub usage: Usage,
    pub taken: jiff::Timestamp,
    ended: Instant,
    /// The UIDs of the CSVs that it covers.
    csvs: Vec<Option<String>>,
}

#[derive(Default)]
pub struct Meter {
    latest: Arc<Mutex<Option<Arc<Count>>>>,
    counting: Mutex<Option<JoinHandle<()>>>,
}

impl Meter {
    /// The last count, at once. If another is due, it starts.
    pub fn read(&self, api: &Api, view: &View) -> Option<Arc<Count>> {
        let mut counting = self.counting.lock();
        let is_idle = counting.as_ref().is_none_or(JoinHandle::is_finished);
        let (latest, csvs) = (self.latest.lock().clone(), Vec::from_iter(view.csvs.all().cloned()));
        let uids = Vec::from_iter(csvs.iter().map(|csv| csv.uid()));
        let is_due = latest.as_ref().is_none_or(|count| {
            count.ended.elapsed() > if count.csvs == uids { FRESH_FOR } else { SHORTEST_PAUSE }
        });
        if is_idle && is_due {
            let (api, slot) = (api.clone(), self.latest.clone());
            let subscriptions = view.subscriptions.all().cloned().collect();
            *counting = Some(tokio::spawn(async move {
                let usage = admin::usage_of(&api, subscriptions, csvs).await;
                for gap in &usage.gaps {
                    tracing::warn!(gap, "the usage metrics are incomplete");
                }
                let (taken, ended) = (jiff::Timestamp::now(), Instant::now());
                *slot.lock() = Some(Arc::new(Count { usage, taken, ended, csvs: uids }));
            }));
        }
        latest
    }
}
