//! Rewrites a CRD's objects in its storage version, a page at a time.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Api;
use crate::api::{Error, ErrorKind, ObjectId, Result, optional};
use crate::json::Json;
use crate::lifecycle::{Page, stored_objects};
use crate::render::crd;

const PAGE_SIZE: u32 = 200;
const AT_ONCE: usize = 8;
const ATTEMPTS: usize = 5;

pub async fn rewrite_page(
    api: &Api,
    definition: &Value,
    keeping: &[String],
    token: Option<String>,
) -> Result<Page> {
    let unserved =
        || ErrorKind::Invalid.because(format!("{} serves no version", ObjectId::of(definition)));
    let collection = stored_objects::served(definition).ok_or_else(unserved)?;
    let storage = crd::storage_version(definition);
    if token.is_none() {
        await_storage(api, &collection, storage).await?;
    }
    let mut list = match api.list(&collection, ["", ""], PAGE_SIZE, token).await {
        Err(error) if error.kind == ErrorKind::Expired => {
            api.list(&collection, ["", ""], PAGE_SIZE, None).await?
        }
        outcome => outcome?,
    };
    let objects = std::mem::take(list.list_mut("/items"));
    let page = Page {
        objects: objects.len() as u64,
        remaining: list["metadata"]["remainingItemCount"].as_u64(),
        next: Some(list.text("/metadata/continue").to_owned()).filter(|token| !token.is_empty()),
    };
    let rewrites =
        Vec::from_iter(objects.into_iter().map(|it| rewrite(api, it, definition, keeping)));
    futures::stream::iter(rewrites).buffer_unordered(AT_ONCE).try_collect().await.map(|()| page)
}

/// Server-side apply fails for good on an object whose managed fields name a version that is gone.
async fn rewrite(
    api: &Api,
    mut object: Value,
    definition: &Value,
    keeping: &[String],
) -> Result<()> {
    let (id, storage) = (ObjectId::of(&object), crd::storage_version(definition));
    let only_drops_a_version = !crd::stores_other_than(definition, storage)
        && crd::version_names(definition).any(|name| keeping.iter().all(|kept| kept != name));
    let mut attempts = 1..ATTEMPTS;
    loop {
        let mut entries = object.items("/metadata/managedFields").to_vec();
        for entry in &mut entries {
            if !keeping.iter().any(|it| entry.text("/apiVersion").ends_with(&format!("/{it}"))) {
                entry.set(
                    "/apiVersion",
                    stored_objects::at_version(definition, storage).api_version,
                );
            }
        }
        let patch = if entries != object.items("/metadata/managedFields") {
            let version = object.at("/metadata/resourceVersion");
            json!({"metadata": {"resourceVersion": version, "managedFields": entries}})
        } else if only_drops_a_version {
            return Ok(());
        } else {
            // The API server stores it anew, with its defaults, unless that would change nothing.
            json!({})
        };
        match optional(api.merge(&id, &patch).await) {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {}
            outcome => return outcome.map(drop),
        }
        let Some(newer) = api.get(&id).await? else { return Ok(()) };
        object = newer;
    }
}

/// Says that objects are stored in no other version.
pub async fn finish(api: &Api, definition: &Value) -> Result<Value> {
    let (id, storage) = (ObjectId::of(definition), crd::storage_version(definition));
    let live = api.get(&id).await?.unwrap_or_default();
    if live.at("/metadata/generation") != definition.at("/metadata/generation") {
        return Err(ErrorKind::Conflict.because(format!("{id} has changed during its migration")));
    }
    let mut status = live.at("/status").clone();
    status.set("/storedVersions", json!([storage]));
    api.set_status(&id, definition.text("/metadata/uid"), None, status).await
}

/// A rewrite before the API server has switched would store the old version again.
async fn await_storage(api: &Api, collection: &ObjectId, storage: &str) -> Result<()> {
    let (group, kind) = (collection.group_and_version().0, &collection.kind);
    let expected =
        BASE64_STANDARD.encode(&Sha256::digest(format!("{group}/{storage}/{kind}"))[..8]);
    for _ in 0..20 {
        let served =
            api.discover(&collection.api_version).await?.into_iter().find(|it| it.kind == *kind);
        if served.is_some_and(|it| it.storage_version_hash.is_none_or(|hash| hash == expected)) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Error::other(format!("the API server does not store {kind} as {storage} yet")))
}
