//! Finds the CSV of a Subscription's package that is in the cluster with no record.

use std::sync::Arc;

use kube::ResourceExt;

use super::outline;
use crate::api::{Csv, Parsed, Subscription, kind};
use crate::lifecycle::{Key, Topic, View};
use crate::render::names;

pub fn belongs_to(view: &View, csv: &Parsed<Csv>, subscription: &Subscription) -> bool {
    let spec = &subscription.spec;
    if let Some(package) = outline::package_of(csv) {
        return package == spec.package;
    }
    let catalog = view.catalog(&kind::CATALOG_SOURCE.id(&spec.source_namespace, &spec.source));
    let mut served = catalog.into_iter().flat_map(|state| &state.served);
    csv.labels().contains_key(&names::operator_label(&spec.package, csv.home()))
        || subscription.status.iter().any(|it| it.installed_csv.as_deref() == Some(csv.name()))
        || served.any(|served| served.entry(&spec.package, csv.name()).is_some())
}

/// The newest CSV of the Subscription's package that no record accounts for.
pub fn candidate<'a>(view: &'a View, key: &Key) -> Option<&'a Arc<Parsed<Csv>>> {
    let subscription = view.subscription(key)?;
    let topics = [&*key.package, ""].map(|package| Topic::csvs_of(&key.namespace, package));
    let all = topics.into_iter().flat_map(|topic| view.csvs_under(topic));
    let others = all.filter(|csv| !view.is_recorded(csv.home(), csv.name()));
    let own = others.filter(|csv| !csv.is_deleting() && belongs_to(view, csv, subscription));
    own.max_by_key(|csv| outline::of_csv(csv, "").version)
}
