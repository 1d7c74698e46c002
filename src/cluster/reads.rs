//! The costly reads that decisions ask for. Each takes bounded memory, however many objects there are.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Api, conversion};
use crate::api::{ObjectId, Result};
use crate::compare::crd::{Risk, RoundTrip};
use crate::json::Json;
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::{self, Census, Reach};
use crate::lifecycle::survey::{Sightings, Survey, Surveyor};
use crate::lifecycle::{Account, Listing};

const TIME_SLICE: Duration = Duration::from_millis(100);

pub async fn list(api: &Api, listing: &Listing) -> Result<Vec<Value>> {
    let ((collection, selector), mut kept) = (listing.source(), Vec::new());
    match listing {
        // A few tell as much as all.
        Listing::Pods { .. } => kept = api.page(&collection, &selector, None).await?.0,
        _ => api.each(&collection, &selector, &mut |it| kept.extend(listing.keep(it))).await?,
    }
    Ok(kept)
}

pub async fn any_object(api: &Api, collection: &ObjectId) -> Result<bool> {
    Ok(!api.page(collection, "", None).await?.0.is_empty())
}

pub async fn census(api: &Api, collection: &ObjectId, reach: &Reach) -> Result<Census> {
    let mut census = Census::default();
    api.each(collection, "", &mut |object| census.add(&object, reach)).await.map(|()| census)
}

pub async fn scan(
    api: &Api,
    live: &Value,
    new: &Value,
    rewrites: bool,
    reach: &Reach,
) -> Result<Harms> {
    let mut harms = Harms::naming(reach);
    for trip in RoundTrip::all(live, new, rewrites) {
        if let Err(error) = conversion::check(api, live, &trip, &mut harms).await {
            harms.unconverted = Some(error.to_string());
        }
    }
    let Some(risk) = block_in_place(|| Risk::of(live, new, rewrites)) else { return Ok(harms) };
    for version in risk.versions() {
        let mut check = |object: Value| harms.add(&object, &risk.check(version, &object));
        let outcome = each_aside(api, &stored_objects::at_version(live, version), &mut check).await;
        harms.note_listing(&risk, version, outcome)?;
    }
    Ok(harms)
}

pub async fn survey(api: &Api, survey: &Survey) -> Result<Sightings> {
    let api = api.acting_as(survey.account.as_ref());
    let mut surveyor = block_in_place(|| Surveyor::new(survey));
    for collection in &survey.collections {
        let outcome = each_aside(&api, collection, &mut |object| surveyor.add(&object)).await;
        surveyor.note_listing(collection, outcome)?;
    }
    Ok(surveyor.sightings)
}

/// For a `visit` that may take long, as a CRD's own rules can. It keeps no other task waiting, and
/// stops soon if the future is dropped.
async fn each_aside(
    api: &Api,
    collection: &ObjectId,
    visit: &mut (dyn FnMut(Value) + Send),
) -> Result<()> {
    let mut token = None;
    loop {
        let (objects, next) = api.page(collection, "", token).await?;
        let mut objects = objects.into_iter();
        while objects.len() > 0 {
            let end = Instant::now() + TIME_SLICE;
            let in_time = std::iter::from_fn(|| (Instant::now() < end).then(|| objects.next())?);
            block_in_place(|| in_time.for_each(&mut *visit));
            tokio::task::yield_now().await;
        }
        token = next;
        if token.is_none() {
            return Ok(());
        }
    }
}

pub async fn dry_run(
    api: &Api,
    id: &ObjectId,
    body: &Value,
    account: Option<&Account>,
) -> Result<(Value, Vec<String>)> {
    let api = api.acting_as(account).rehearsing(true);
    if !id.is_service_workload() {
        let (IgnoredAny, unknown) = api.apply_known(body).await?;
        return Ok((Value::Null, unknown));
    }
    let (mut stored, unknown) = api.apply_known::<Value>(body).await?;
    Ok((stored.unset("/spec/template").unwrap_or_default(), unknown))
}
