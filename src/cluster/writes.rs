//! Carries out what the guard has permitted. The controller changes operators in no other way.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Api;
use crate::api::{Error, ObjectId, Result, kind, optional};
use crate::json::Json;
use crate::lifecycle::guard::{Manner, Permit};
use crate::lifecycle::{Operation, Receipt, Sight, Write, fields, record_secret, stored_objects};
use crate::render::{Object, Part, crd};

pub async fn carry_out(keelson: &Api, permit: &Permit) -> Result<Receipt> {
    let (api, Write { id, operation, .. }) = (&keelson.acting_as(permit.account()), permit.write());
    let (may_replace, mut receipt) = (permit.manner() == Manner::Replacing, Receipt::default());
    let answer = match operation {
        Operation::Apply { marked, .. } => {
            let body = marked.body();
            let (sight, unknown_fields) = match apply(api, id, &body).await {
                Err(error) if error.is_immutable() && may_replace => {
                    tracing::info!(object = %id, "replacing, as an immutable field changes");
                    api.delete(id, None).await?;
                    apply(api, id, &body).await?
                }
                outcome => outcome?,
            };
            return Ok(Receipt { objects: vec![(id.clone(), sight)], unknown_fields, ..receipt });
        }
        Operation::Create(object) => Some(match api.create(object).await {
            Err(error) if error.is_conflict() && may_replace => {
                api.delete(id, None).await?;
                api.create(object).await?
            }
            outcome => outcome?,
        }),
        Operation::Patch(patch) => Some(api.merge(id, patch).await?),
        Operation::Status { uid, status } => Some(api.set_status(id, uid, status.clone()).await?),
        Operation::Delete { uid } if permit.manner() == Manner::HandingBack => {
            let mut bare = Object::new(id.clone(), Part::Account, json!({})).body;
            bare.set("/metadata/uid", uid.as_deref());
            match api.apply::<IgnoredAny>(&bare).await {
                Err(error) if !error.is_conflict() && !error.is_not_found() => return Err(error),
                _ => None,
            }
        }
        Operation::Delete { uid } => api.delete(id, uid.as_deref()).await.map(|()| None)?,
        Operation::TakeOver => take_over(api, id).await?,
        Operation::Save { record, replacing } => {
            let secret = record_secret(record, replacing.as_deref());
            match if replacing.is_some() {
                api.replace(&secret).await
            } else {
                api.create(&secret).await
            } {
                Err(error) if error.is_conflict() => {
                    receipt.is_overtaken = true;
                    api.get(id).await?
                }
                outcome => Some(outcome?),
            }
        }
        Operation::Store { packed, .. } => {
            for secret in packed.secrets() {
                let id = ObjectId::of(&secret);
                receipt.objects.push((id.clone(), apply(api, &id, &secret).await?.0));
            }
            None
        }
        Operation::Migrate(definition) => migrate(api, id, definition).await?,
        Operation::Purge { created_until } => {
            let is_due = |it: &Value| {
                stored_objects::deletable_since(it).is_some_and(|it| it <= *created_until)
            };
            each_in_turn(keelson, id, is_due, |id| async move { api.delete(&id, None).await })
                .await?;
            None
        }
        Operation::Serve(_) => None,
    };
    receipt.objects.extend(answer.map(|answer| (id.clone(), Sight::Whole(answer))));
    Ok(receipt)
}

/// Of the answer no more is parsed than the view keeps, since a CRD may be large.
async fn apply(api: &Api, id: &ObjectId, body: &Value) -> Result<(Sight, Vec<String>)> {
    match id.is(kind::CSV) || id.is(kind::OPERATOR_CONDITION) {
        true => api.apply_known(body).await.map(|(it, unknown)| (Sight::Whole(it), unknown)),
        false => api.apply_known(body).await.map(|(it, unknown)| (Sight::Summary(it), unknown)),
    }
}

async fn take_over(api: &Api, id: &ObjectId) -> Result<Option<Value>> {
    let Some(object) = api.get_metadata(id).await? else { return Ok(None) };
    let patch = json!({"metadata": {
        "resourceVersion": object.at("/metadata/resourceVersion"),
        "managedFields": fields::taken_over(&object, &id.api_version),
    }});
    api.merge(id, &patch).await.map(Some)
}

/// Acts on the objects that are due, a page at a time.
async fn each_in_turn<F: Future<Output = Result<()>>>(
    api: &Api,
    collection: &ObjectId,
    is_due: impl Fn(&Value) -> bool,
    act: impl Fn(ObjectId) -> F,
) -> Result<()> {
    let mut token = None;
    loop {
        let (objects, next) = api.page(collection, "", token).await?;
        for id in Vec::from_iter(objects.iter().filter(|it| is_due(it)).map(ObjectId::of)) {
            act(id).await?;
        }
        token = next;
        if token.is_none() {
            return Ok(());
        }
    }
}

async fn migrate(api: &Api, id: &ObjectId, definition: &Value) -> Result<Option<Value>> {
    let Some(collection) = stored_objects::served(definition) else { return Ok(None) };
    let storage = crd::storage_version(definition);
    await_storage(api, &collection, storage).await?;
    let rewrite = |id| async move { optional(api.merge(&id, &json!({})).await).map(drop) };
    each_in_turn(api, &collection, |_| true, rewrite).await?;
    let mut status = api.get(id).await?.unwrap_or_default().at("/status").clone();
    status.set("/storedVersions", json!([storage]));
    api.set_status(id, definition.text("/metadata/uid"), status).await.map(Some)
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
