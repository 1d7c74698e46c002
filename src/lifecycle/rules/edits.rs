//! What others have set on purpose in an operator's objects, and Keelson therefore leaves alone.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{fields, scaling};
use crate::api::{ObjectId, kind, labels};
use crate::json::Json;
use crate::lifecycle::{Flow, Overwrite, Snapshot};
use crate::render::{Object, Part};

const MAPS: [&str; 2] = ["data", "binaryData"];

/// One key of a ConfigMap or Secret.
pub struct Entry<'a> {
    map: &'static str,
    pub key: &'a str,
    pub value: &'a Value,
    /// Whether the API server counts it among Keelson's fields, and among anyone else's.
    is_ours: bool,
    is_others: bool,
    /// Someone has applied it as `stringData`, which takes nothing from the owner of `data`.
    is_disguised: bool,
}

impl Entry<'_> {
    /// The value that `object` has for this key, or null.
    pub fn value_in<'v>(&self, object: &'v Value) -> &'v Value {
        &object[self.map][self.key]
    }
}

fn entries(live: &Value) -> Vec<Entry<'_>> {
    let [ours, others] = fields::by_writer(live);
    let has =
        |set: &Value, map: &str, key: &str| !set[format!("f:{map}")][format!("f:{key}")].is_null();
    let all = MAPS.into_iter().flat_map(|map| {
        live[map].as_object().into_iter().flatten().map(move |(key, value)| (map, key, value))
    });
    let entry = |(map, key, value): (&'static str, _, _)| {
        let key = String::as_str(key);
        let is_others = has(&others, map, key);
        // Helm may have applied it as `stringData` before its fields became Keelson's.
        let is_ours = has(&ours, map, key) || (has(&ours, "stringData", key) && !is_others);
        Entry { map, key, value, is_ours, is_others, is_disguised: has(&others, "stringData", key) }
    };
    all.map(entry).collect()
}

/// The values that someone else wrote last. In a Secret that they made, theirs stay theirs though
/// Keelson has applied the same.
pub fn edited(live: &Value) -> impl Iterator<Item = Entry<'_>> {
    let is_theirs = live["kind"] == kind::SECRET.1
        && live.at("/metadata/annotations")[labels::SOURCE] == labels::BORROWED;
    let is_edited = move |it: &Entry| !it.is_ours || it.is_disguised || (is_theirs && it.is_others);
    entries(live).into_iter().filter(is_edited)
}

pub fn edited_keys(live: &Value) -> BTreeSet<&str> {
    edited(live).map(|entry| entry.key).collect()
}

/// Whether deleting the ConfigMap or Secret would take a value that someone else has put there.
/// Of a custom resource, the spec counts.
pub fn has_others_values(live: &Value) -> bool {
    match ObjectId::of(live).is_custom() {
        true => !fields::by_writer(live)[1]["f:spec"].is_null(),
        false => entries(live).iter().any(|it| !it.is_ours || it.is_others || it.is_disguised),
    }
}

/// Whether the values of `object` are mere defaults.
pub fn has_defaults(object: &Object) -> bool {
    object.id.holds_values() && matches!(object.part, Part::Shipped | Part::Config | Part::Hook)
}

pub fn keeps_values(live: &Value) -> bool {
    live.at("/metadata/annotations")[labels::KEEP_VALUES] == "true"
}

/// `object` without the fields that others have set on purpose, if there are any.
pub fn spare(
    snapshot: &Snapshot,
    object: &Object,
    overwrites: &[Overwrite],
) -> Flow<Option<Object>> {
    let (id, known) = (&object.id, snapshot.live(&object.id));
    let is_scaled = known.is_some_and(|live| live.is_scaled);
    if is_scaled || scaling::deletes_claims(object) {
        let mut spared = object.clone();
        if scaling::deletes_claims(object)
            && let Some(live) = snapshot.object(id)?
        {
            scaling::spare(snapshot, &mut spared, live, overwrites);
        }
        is_scaled.then(|| spared.body.unset("/spec/replicas"));
        return Ok((spared != *object).then_some(spared));
    }
    if object.part == Part::Account {
        return spare_account(snapshot, object);
    }
    // A bundle that gives no CA leaves it to the operator to point the CRD at itself.
    let client = object.body.at("/spec/conversion/webhook/clientConfig");
    let is_open = id.is(kind::CRD) && client.is_object() && client["caBundle"].is_null();
    let may_be_edited =
        (id.is_webhook() || is_open) && known.is_some_and(|it| it.other_writer.is_some());
    if !has_defaults(object) && !may_be_edited {
        return Ok(None);
    }
    let Some(live) = snapshot.object(id)? else { return Ok(None) };
    let mut spared = object.clone();
    if is_open {
        spare_conversion(&mut spared.body, live);
    } else if id.is_webhook() {
        spare_selectors(&mut spared.body, live);
        spare_trust(&mut spared.body, live, object.part);
    } else {
        let version = live.text("/metadata/resourceVersion");
        let granted = overwrites.iter().filter(|it| it.object == *id && it.version == version);
        spare_values(&mut spared.body, live, &Vec::from_iter(granted.flat_map(|it| &it.keys)));
    }
    Ok((spared != *object).then_some(spared))
}

/// The list of pull Secrets has one owner, so applying the bundle's would drop an admin's. On an
/// account that was there before, their choice about its token stays too.
fn spare_account(snapshot: &Snapshot, account: &Object) -> Flow<Option<Object>> {
    let known = snapshot.live(&account.id);
    let token = known.is_none_or(|it| it.is_borrowed()).then_some("automountServiceAccountToken");
    let shipped = token.into_iter().chain(["imagePullSecrets"]);
    let shipped = Vec::from_iter(shipped.filter(|field| !account.body[field].is_null()));
    if shipped.is_empty() || known.is_some_and(|it| it.other_writer.is_none()) {
        return Ok(None);
    }
    let Some(live) = snapshot.object(&account.id)? else { return Ok(None) };
    let ([_, others], mut spared) = (fields::by_writer(live), account.clone());
    for field in shipped.into_iter().filter(|field| !others[format!("f:{field}")].is_null()) {
        spared.body.unset(&format!("/{field}"));
    }
    Ok((spared != *account).then_some(spared))
}

/// Once the operator has a hand in it, Keelson applies only the fields that are still its own.
fn spare_conversion(body: &mut Value, live: &Value) {
    fn keep_owned(value: &mut Value, owned: &Value) -> bool {
        let Some(members) = value.as_object_mut() else { return !owned.is_null() };
        members.retain(|name, member| keep_owned(member, &owned[format!("f:{name}")]));
        !members.is_empty()
    }
    let [ours, others] = fields::by_writer(live).map(|mut it| it["f:spec"]["f:conversion"].take());
    if !others.is_null() && !keep_owned(&mut body["spec"]["conversion"], &ours) {
        body.unset("/spec/conversion");
    }
}

fn spare_values(body: &mut Value, live: &Value, overwritten: &[&String]) {
    // An edit stays its author's though a version ships the same value, or a rollback would undo it.
    let is_taking_over = !fields::has_keelsons(&live["metadata"]);
    for entry in edited(live).filter(|entry| overwritten.iter().all(|key| *key != entry.key)) {
        if entry.is_ours {
            // Leaving it out would remove it.
            body.map_mut(&format!("/{}", entry.map)).insert(entry.key.into(), entry.value.clone());
        } else if !is_taking_over || entry.value_in(body) != entry.value {
            for map in MAPS {
                body.get_mut(map).and_then(|map| map.as_object_mut()?.remove(entry.key));
            }
        }
    }
}

/// Some platforms add terms that keep webhooks off their own namespaces. A selector has one owner.
fn spare_selectors(body: &mut Value, live: &Value) {
    for hook in body.items_mut("/webhooks") {
        let Some(found) = live.items("/webhooks").iter().find(|it| it["name"] == hook["name"])
        else {
            continue;
        };
        for selector in ["/namespaceSelector", "/objectSelector"] {
            let (ours, theirs) = (hook.at(selector), found.at(selector));
            let terms = theirs.items("/matchExpressions");
            let own_terms = ours.items("/matchExpressions");
            if ours["matchLabels"] == theirs["matchLabels"]
                && terms.len() > own_terms.len()
                && own_terms.iter().all(|term| terms.contains(term))
                && is_others(live, found, selector)
            {
                hook.unset(selector);
            }
        }
    }
}

/// Whoever gives a chart's webhook its CA, such as a hook, may also say when it is to be enforced.
fn spare_trust(body: &mut Value, live: &Value, part: Part) {
    for hook in body.items_mut("/webhooks").iter_mut().filter(|_| part != Part::Endpoint) {
        let found = live.items("/webhooks").iter().find(|it| it["name"] == hook["name"]);
        let is_injected = |found: &&Value| {
            hook.at("/clientConfig/caBundle").is_null()
                && found.at("/clientConfig/caBundle").is_string()
        };
        if found.filter(is_injected).is_some_and(|it| is_others(live, it, "/failurePolicy")) {
            hook.unset("/failurePolicy");
        }
    }
}

fn is_others(live: &Value, hook: &Value, field: &str) -> bool {
    let member = format!("k:{}", serde_json::json!({"name": hook["name"]}));
    let has = |set: Value| !set["f:webhooks"][&member][field.replace('/', "f:")].is_null();
    fields::by_writer(live).map(has) == [false, true]
}
