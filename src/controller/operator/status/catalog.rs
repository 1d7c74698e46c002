//! What a Subscription's status says of its catalog: health, newer versions and deprecations.

use super::super::offers::{CATALOG_NOT_FOUND, Offer};
use crate::api::{CatalogHealth, Condition, Reference, SubscriptionStatus};
use crate::controller::{Problem, now};
use crate::lifecycle::{Policy, Record};

pub fn describe(
    status: &mut SubscriptionStatus,
    before: &SubscriptionStatus,
    (policy, record): (&Policy, &Record),
    offer: &Result<Offer, Problem>,
) {
    const UNHEALTHY: &str = "CatalogSourcesUnhealthy";
    let offer = match offer {
        Ok(offer) => offer,
        Err(problem) => {
            let reason = if problem.reason == CATALOG_NOT_FOUND {
                "NoCatalogSourcesFound"
            } else {
                "UnhealthyCatalogSourceFound"
            };
            return status.conditions.push(Condition::new(
                UNHEALTHY,
                true,
                reason,
                &problem.message,
            ));
        }
    };
    let (id, fault) = (offer.source.id(), offer.state.fault.as_ref());
    status.conditions.push(match fault {
        Some(fault) => Condition::new(
            UNHEALTHY,
            true,
            "UnhealthyCatalogSourceFound",
            &format!("{id} is stale: {}", fault.message),
        ),
        None => Condition::new(
            UNHEALTHY,
            false,
            "AllCatalogSourcesHealthy",
            &format!("{id} is healthy."),
        ),
    });
    let (catalog_source_ref, healthy) = (Reference::to(&offer.source.object), fault.is_none());
    let same = before
        .catalog_health
        .iter()
        .find(|old| old.catalog_source_ref == catalog_source_ref && old.healthy == healthy);
    let last_updated = same.and_then(|old| old.last_updated.clone()).or_else(|| Some(now()));
    status.catalog_health = vec![CatalogHealth { catalog_source_ref, healthy, last_updated }];
    describe_package(status, policy, record, offer);
}

fn describe_package(
    status: &mut SubscriptionStatus,
    policy: &Policy,
    record: &Record,
    offer: &Offer,
) {
    let Some(package) = offer.snapshot.catalog.packages.get(&policy.spec.package) else {
        return;
    };
    let channel = package.channels.get(policy.channel().unwrap_or(&package.default_channel));
    let head =
        channel.and_then(|channel| package.bundles.get(channel.edges.get(channel.head)?.bundle));
    let installed = record.current.as_ref();
    status.available_version = head
        .filter(|head| installed.is_none_or(|i| i.csv() != &*head.name))
        .map(|head| head.version.to_string());
    let bundle = installed.and_then(|it| offer.snapshot.entry(&policy.spec.package, it.csv()));
    let deprecations = [
        ("PackageDeprecated", package.deprecation.as_deref()),
        ("ChannelDeprecated", channel.and_then(|channel| channel.deprecation.as_deref())),
        ("BundleDeprecated", bundle.and_then(|entry| entry.deprecation.as_deref())),
    ];
    let all =
        deprecations.iter().filter_map(|(_, message)| *message).collect::<Vec<_>>().join("\n");
    for (kind, message) in deprecations
        .into_iter()
        .chain([("Deprecated", Some(all.as_str()).filter(|all| !all.is_empty()))])
    {
        status
            .conditions
            .extend(message.map(|message| Condition::new(kind, true, "Deprecated", message)));
    }
}
