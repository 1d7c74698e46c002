//! What manifests would do to a cluster. They are laid over its picture, and the controller's own
//! decisions are then taken, hop by hop, as far as each Subscription would go unattended.
//!
//! Writes go only into the picture, and each version is supposed to become healthy.

pub mod forecast;
mod overlay;
mod review;
mod supposition;

use std::collections::BTreeSet;

use serde_json::Value;

use self::review::Reviewer;
pub use self::review::{PathStep, Review};
use self::supposition::MAX_HOPS;
pub use self::supposition::Reader;
use self::supposition::Supposition;
use crate::api::{ObjectId, Parsed, Result, Subscription, kind};
use crate::lifecycle::{Intent, Key, Options, Policy, Task, View, intent};

/// Reviews the Subscriptions among `manifests`, and those whose catalog, preset or values are. Every
/// manifest has a name, and a namespace if its kind does.
pub async fn review(
    reader: &impl Reader,
    mut view: View,
    mut options: Options,
    manifests: Vec<Value>,
) -> Result<Vec<Review>> {
    let ids = BTreeSet::from_iter(manifests.iter().map(ObjectId::of));
    options.supposed = Some(overlay::lay(&mut view, manifests));
    let affected = view.subscriptions.all().filter(|subscription| {
        let (id, spec) = (subscription.id(), &subscription.spec);
        let preset = kind::CONFIG_MAP.id(&id.namespace, spec.preset.as_deref().unwrap_or_default());
        let source = kind::CATALOG_SOURCE.id(&spec.source_namespace, &spec.source);
        let sources = spec.config.iter().flat_map(|config| &config.values_from);
        let values = sources.flat_map(|it| it.objects(subscription.home())).map(|(id, _)| id);
        !subscription.is_deleting()
            && values.chain([id, preset, source]).any(|id| ids.contains(&id))
    });
    let affected = Vec::from_iter(affected.cloned());
    let mut base = Supposition::new(reader, view, &options);
    reader.report("reading the catalogs");
    base.load_catalogs(&Vec::from_iter(affected.iter().map(|it| it.home()))).await?;
    let mut reviews = Vec::new();
    for subscription in affected {
        reviews.push(
            follow(Supposition::new(reader, base.view.clone(), &options), &subscription).await?,
        );
    }
    Ok(reviews)
}

async fn follow(
    mut supposed: Supposition<'_, impl Reader>,
    subscription: &Parsed<Subscription>,
) -> Result<Review> {
    let key = Key::new(subscription.home(), &subscription.spec.package);
    // One of these may be the package under an earlier name.
    let installs = supposed.view.installs_in(&key.namespace).map(|it| it.key.clone());
    for orphan in Vec::from_iter(installs.filter(|it| supposed.view.subscription(it).is_none())) {
        supposed.pass(Task::Operator(orphan)).await?;
    }
    let mut reviewer = Reviewer::new(subscription, &*supposed.view.record(&key)?);
    for twin in overlay::drop_twins(&mut supposed.view, &key, subscription) {
        reviewer.warn(format!("{twin} has the same package. Only the older of the two counts."));
    }
    let policy = match Policy::read(subscription) {
        Ok(policy) if policy.spec.suspend => {
            reviewer.warn("spec.suspend stops upgrades and repairs.".into());
            return Ok(reviewer.sum_up());
        }
        Ok(policy) => policy,
        Err(problem) => return Ok(Review { problem: Some(problem.message), ..reviewer.sum_up() }),
    };
    for hop in 0..MAX_HOPS {
        let notices = supposed.pass(Task::Operator(key.clone())).await?;
        let record = supposed.view.record(&key)?;
        let has_started = reviewer.take_in(notices, &policy);
        let is_under_way = record.target.is_some() && intent(&record, &policy) == Intent::Continue;
        if !has_started && !is_under_way {
            reviewer.check_goal(&policy, &record);
            break;
        }
        if hop == 0 && !has_started {
            reviewer.warn("A plan is under way. This is what would follow it.".into());
        }
        if let Some(target) = &record.target {
            supposed.reader.report(&format!(
                "{}: checked {}",
                key.namespace,
                target.revision.csv()
            ));
        }
        supposed.arrive(&record)?;
    }
    Ok(reviewer.sum_up())
}
