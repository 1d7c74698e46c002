//! Carries out what the guard has permitted. The controller changes operators in no other way.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Api, migration};
use crate::api::{ObjectId, Result, labels};
use crate::json::Json;
use crate::lifecycle::guard::{Manner, Permit, Precondition};
use crate::lifecycle::{
    Operation, Receipt, Sight, Summary, Write, fields, record_secret, stored_objects,
};
use crate::render::{Object, Part};

/// How often an object is read again that others keep changing.
const ATTEMPTS: usize = 5;
/// For every API server to take up a CRD's closed fields, and to end the writes that began before.
/// Kubernetes has no way to ask whether they have.
const CLOSING: Duration = Duration::from_secs(1);
/// The field manager of what others had set in an object that was replaced.
const KEEPER: &str = "keelson-kept";

pub async fn carry_out(keelson: &Api, permit: &Permit) -> Result<Receipt> {
    write(keelson, permit).await.map_err(|error| match &permit.write().operation {
        Operation::Apply { marked, .. } => error.concealing(&marked.object.concealed),
        _ => error,
    })
}

async fn write(keelson: &Api, permit: &Permit) -> Result<Receipt> {
    let (api, Write { id, operation, .. }) = (&keelson.acting_as(permit.account()), permit.write());
    let (may_replace, mut receipt) = (*permit.manner() == Manner::Replacing, Receipt::default());
    let version = match permit.precondition() {
        Precondition::Version(version) => Some(version.as_str()),
        _ => None,
    };
    let answer = match operation {
        Operation::Apply { marked, anew, .. } => {
            let (mut body, api) =
                (marked.body(), &api.yielding(*permit.precondition() == Precondition::Absent));
            version.inspect(|version| body.set("/metadata/resourceVersion", *version));
            let replace = async || replace([keelson, api], id, marked.body(), version).await;
            let outcome =
                if *anew && may_replace { replace().await } else { apply(api, id, &body).await };
            let (sight, unknown_fields) = match outcome {
                Err(error) if error.is_unchangeable() && may_replace => replace().await?,
                // A namespace that an operator only watches may go at any time.
                Err(error) if error.blames_the_namespace() && is_away_from_home(&body) => {
                    return Ok(receipt);
                }
                outcome => outcome?,
            };
            if marked.object.is_closing() {
                tokio::time::sleep(CLOSING).await;
            }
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
        Operation::Status { uid, status, version } => {
            Some(api.set_status(id, uid, version.as_deref(), status.clone()).await?)
        }
        Operation::Delete { uid } => {
            let outcome = match permit.manner() {
                Manner::HandingBack => {
                    let mut bare = Object::new(id.clone(), Part::Account, json!({})).body;
                    bare.set("/metadata/uid", uid.as_deref());
                    api.apply::<IgnoredAny>(&bare).await.map(drop)
                }
                Manner::LettingGo(patch) => api.merge(id, patch).await.map(drop),
                _ => {
                    return api
                        .delete_unchanged(id, uid.as_deref(), version)
                        .await
                        .map(|()| receipt);
                }
            };
            match outcome {
                Err(error) if !error.is_conflict() && !error.is_not_found() => return Err(error),
                _ => None,
            }
        }
        Operation::TakeOver(from) => {
            let entries = |it: &Value| fields::taken_over(it, &id.api_version, *from);
            reassign([keelson, api], id, entries).await?
        }
        Operation::ClaimDefaults => {
            reassign([keelson, api], id, fields::with_defaults_claimed).await?
        }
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
        Operation::Migrate { crd, keeping, page } => {
            receipt.page = migration::rewrite_page(api, crd, keeping, page.clone()).await?;
            match receipt.page.next {
                Some(_) => None,
                None => Some(migration::finish(api, crd).await?),
            }
        }
        Operation::Purge { created_until } => {
            let is_due = |it: &Value| {
                stored_objects::deletable_since(it).is_some_and(|it| it <= *created_until)
            };
            let refused = purge([keelson, api], id, is_due).await?;
            // The API server's own words would name them.
            if let Some(account) = permit.account().filter(|_| refused > 0) {
                return Err(account.may_not_delete(refused, id));
            }
            None
        }
        Operation::Serve(_) => None,
    };
    receipt.objects.extend(answer.map(|answer| (id.clone(), Sight::Whole(answer))));
    Ok(receipt)
}

fn is_away_from_home(object: &Value) -> bool {
    let home = object["metadata"]["labels"].get(labels::OWNER_NAMESPACE);
    home.is_some_and(|home| *home != object["metadata"]["namespace"])
}

/// Of the answer no more is parsed than the view keeps, since a CRD may be large.
async fn apply(api: &Api, id: &ObjectId, body: &Value) -> Result<(Sight, Vec<String>)> {
    match Summary::has_detail(id) {
        true => api.apply_known(body).await.map(|(it, unknown)| (Sight::Summary(it), unknown)),
        false => api.apply_known(body).await.map(|(it, unknown)| (Sight::Whole(it), unknown)),
    }
}

/// Makes the object anew, with the labels and annotations that others had put on it.
async fn replace(
    [reader, api]: [&Api; 2],
    id: &ObjectId,
    body: Value,
    version: Option<&str>,
) -> Result<(Sight, Vec<String>)> {
    tracing::info!(object = %id, "replacing, as it cannot be changed in place");
    let old = reader.get_metadata(id).await?.unwrap_or_default();
    api.delete_unchanged(id, None, version).await?;
    let (mut whole, mut kept) =
        (body.clone(), Object::new(id.clone(), Part::Shipped, json!({})).body);
    for (map, key, value) in fields::others_marks(&old) {
        for object in [&mut whole, &mut kept].into_iter().filter(|_| body.at(map)[key].is_null()) {
            object.map_mut(map).insert(key.into(), value.clone());
        }
    }
    // It has them from its start, as one may say that a load balancer is internal. Then they get
    // another owner, or the next apply would remove them.
    if whole != body {
        apply(api, id, &whole).await?;
        api.apply_as(KEEPER, &kept).await?;
    }
    apply(api, id, &body).await
}

/// Gives the object the managed fields that `entries` makes of it, if any.
async fn reassign(
    [reader, api]: [&Api; 2],
    id: &ObjectId,
    entries: impl Fn(&Value) -> Option<Vec<Value>>,
) -> Result<Option<Value>> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let Some(object) = reader.get(id).await? else { return Ok(None) };
        let Some(entries) = entries(&object) else { return Ok(None) };
        let version = object.at("/metadata/resourceVersion");
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        match api.merge(id, &patch).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {}
            outcome => return outcome.map(Some),
        }
    }
}

/// Deletes the objects that are due, a page at a time. Returns how many an account was refused.
async fn purge(
    [reader, api]: [&Api; 2],
    collection: &ObjectId,
    is_due: impl Fn(&Value) -> bool,
) -> Result<usize> {
    let (mut token, mut refused) = (None, 0);
    loop {
        let (objects, next) = reader.page(collection, "", token).await?;
        for id in Vec::from_iter(objects.iter().filter(|it| is_due(it)).map(ObjectId::of)) {
            match api.delete(&id, None).await {
                Err(error) if error.is_forbidden() && api.is_impersonating() => refused += 1,
                outcome => outcome?,
            }
        }
        token = next;
        if token.is_none() {
            return Ok(refused);
        }
    }
}
