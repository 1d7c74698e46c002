//! The objects of a CRD: where they are listed, what a schema would do to them, and their migration.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::api::{Error, ObjectId, Result, optional};
use crate::compare::crd::Risk;
use crate::controller::Context;
use crate::json::Json;
use crate::lifecycle::hazards::Harms;
use crate::render::crd;

/// The collection of `crd`'s objects at `version`.
fn objects_of(crd: &Value, version: &str) -> ObjectId {
    let api_version = format!("{}/{version}", crd.text("/spec/group"));
    ObjectId {
        api_version,
        kind: crd.text("/spec/names/kind").into(),
        namespace: String::new(),
        name: String::new(),
    }
}

/// The collection of `crd`'s objects at a version that is served, if possible with no conversion.
pub fn served_objects_of(crd: &Value) -> Option<ObjectId> {
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    served
        .max_by_key(|version| version["storage"] == true)
        .map(|version| objects_of(crd, version.text("/name")))
}

/// Rewrites every object in the storage version, then says that it is the only one stored.
pub async fn migrate(context: &Context, crd: &Value) -> Result<()> {
    let (api, storage) = (&context.api, crd::storage_version(crd));
    let Some(collection) = served_objects_of(crd) else {
        return Ok(());
    };
    // A rewrite before the API server has switched would store the old version again.
    let stored_as = format!("{}/{storage}/{}", crd.text("/spec/group"), collection.kind);
    let expected = BASE64_STANDARD.encode(&Sha256::digest(stored_as)[..8]);
    for attempt in 0.. {
        let served = api
            .discover(&collection.api_version)
            .await?
            .into_iter()
            .find(|resource| resource.kind == collection.kind);
        if served.is_some_and(|resource| {
            resource.storage_version_hash.is_none_or(|hash| hash == expected)
        }) {
            break;
        }
        if attempt == 20 {
            return Err(Error::other(format!(
                "the API server does not store {} as {storage} yet",
                collection.kind
            )));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let mut token = None;
    loop {
        let (objects, next) = api.page(&collection, "", token).await?;
        for object in &objects {
            optional(api.merge(&ObjectId::of(object), &json!({})).await)?;
        }
        token = next;
        if token.is_none() {
            break;
        }
    }
    let id = ObjectId::of(crd);
    let mut status = api.get(&id).await?.unwrap_or_default().at("/status").clone();
    status.set("/storedVersions", json!([storage]));
    api.set_status(&id, crd.text("/metadata/uid"), status).await.map(drop)
}

/// Checks every stored object of `live` against `new`, a page at a time.
pub async fn scan(context: &Context, live: &Value, new: &Value) -> Result<Harms> {
    let mut harms = Harms::default();
    let Some(risk) = Risk::between(live, new) else {
        return Ok(harms);
    };
    for version in risk.versions() {
        let mut check = |object: Value| harms.add(&object, &risk.check(version, &object));
        context.api.each(&objects_of(live, version), "", &mut check).await?;
    }
    Ok(harms)
}

pub async fn has_objects(context: &Context, crd: &Value) -> Result<bool> {
    Ok(match served_objects_of(crd) {
        Some(collection) => !context.api.page(&collection, "", None).await?.0.is_empty(),
        // Nobody can tell, so nothing may rest on its being empty.
        None => true,
    })
}
