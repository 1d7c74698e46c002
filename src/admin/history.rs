//! What has happened to operators, and on whose word.

use serde::Serialize;

use super::{installed, read};
use crate::api::{HistoryEntry, Result, Subscription, kind};
use crate::cluster::Api;

#[derive(Clone, Debug, Serialize)]
pub struct Happening {
    pub namespace: String,
    /// The Subscription's.
    pub name: String,
    pub package: String,
    #[serde(flatten)]
    pub entry: HistoryEntry,
}

/// Oldest first, of the operator `name` or of all.
pub async fn history(api: &Api, scope: Option<&str>, name: Option<&str>) -> Result<Vec<Happening>> {
    let subscriptions = match (scope, name) {
        (Some(namespace), Some(name)) => {
            Vec::from_iter(installed::find(api, namespace, name).await?.subscription)
        }
        _ => {
            let mut all = read::list::<Subscription>(api, kind::SUBSCRIPTION, scope, "").await?;
            all.retain(|it| name.is_none_or(|name| it.name() == name || it.spec.package == name));
            all
        }
    };
    let mut all = Vec::new();
    for subscription in subscriptions {
        let entries = subscription.status.iter().flat_map(|status| &status.history);
        all.extend(entries.map(|entry| Happening {
            namespace: subscription.home().into(),
            name: subscription.name().into(),
            package: subscription.spec.package.clone(),
            entry: entry.clone(),
        }));
    }
    all.sort_by_key(|happening| happening.entry.time.0);
    Ok(all)
}
