//! Several clusters, each with what it last gave, so that a slow one keeps no page waiting.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Site;
use crate::admin::{self, Installed};

/// How long a page waits for fresh answers.
const PAGE_PATIENCE: Duration = Duration::from_secs(1);

pub(super) type Reading = Result<Arc<[Installed]>, String>;

pub struct Member {
    pub(super) context: String,
    /// None if its kubeconfig cannot be used.
    pub(super) site: Option<Arc<Site>>,
    patience: Duration,
    latest: Mutex<Reading>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Member {
    /// `patience` is how long it has for its first answer to each reading.
    pub fn new(context: String, site: Result<Site, String>, patience: Duration) -> Arc<Self> {
        let why = site.as_ref().err().cloned().unwrap_or("It has not answered yet.".into());
        let (site, latest) = (site.ok().map(Arc::new), Mutex::new(Err(why)));
        Arc::new(Self { context, site, patience, latest, turn: Arc::default() })
    }

    async fn read(&self, site: &Site) -> Reading {
        let user = timeout(self.patience, admin::whoami(&site.api)).await;
        let user = user.map_err(|_| format!("It gave no answer within {:?}.", self.patience))?;
        let user = user.map_err(|error| error.message)?;
        site.user.get_or_init(|| user);
        admin::operators(&site.api, site.scope())
            .await
            .map(Into::into)
            .map_err(|error| error.message)
    }
}

pub(super) async fn read_all(members: &[Arc<Member>]) -> Vec<Reading> {
    let refreshes = members.iter().cloned().filter_map(|member| {
        let (site, turn) = (member.site.clone()?, member.turn.clone().try_lock_owned().ok()?);
        Some(tokio::spawn(async move {
            let reading = member.read(&site).await;
            *member.latest.lock() = reading;
            drop(turn);
        }))
    });
    timeout(PAGE_PATIENCE, join_all(refreshes)).await.ok();
    members.iter().map(|member| member.latest.lock().clone()).collect()
}
