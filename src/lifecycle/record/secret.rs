//! The Secret of each [`Record`], in the home namespace and so out of tenants' reach.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::encoding::{NEWER, compress, decompress, is_newer, secret_field};
use crate::api::{HOME_NAMESPACE, ObjectId, kind, labels};
use crate::content::catalog::Entry;
use crate::json::{Json, compact};
use crate::lifecycle::{Key, Record};
use crate::render::names;

/// Format 1 lacks only fields that have defaults. Its readers would drop rejections and inventories.
const FORMAT: &str = "2";

/// A record as it was read, with what is derived from it.
#[derive(Debug)]
pub struct Install {
    pub record: Record,
    /// The revision that runs or is about to, as the resolver sees it.
    pub entry: Option<Arc<Entry>>,
    /// The resource version and the UID of its Secret, if it has one yet.
    pub version: Option<String>,
    pub uid: Option<String>,
}

impl Install {
    pub fn unsaved(record: Record) -> Self {
        let package = record.key.package.as_str();
        let entry = record
            .active()
            .map(|it| Arc::new(Entry { package: package.into(), ..Entry::of(&it.outline) }));
        Self { record, entry, version: None, uid: None }
    }
}

impl PartialEq for Install {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl std::ops::Deref for Install {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

/// A record that cannot be read is kept as such, so that it is never written over.
#[derive(PartialEq)]
pub struct StoredRecord {
    pub id: ObjectId,
    /// As its annotation has it, which can be read even if the record cannot.
    pub key: Option<Key>,
    pub install: Result<Arc<Install>, String>,
}

impl StoredRecord {
    pub fn read(secret: &Value) -> Self {
        let id = kind::SECRET.id(HOME_NAMESPACE, secret.text("/metadata/name"));
        let json = decompress(&secret_field(secret, "record")).map_err(|error| error.to_string());
        let record =
            json.and_then(|it| serde_json::from_slice::<Record>(&it).map_err(|e| e.to_string()));
        let install = match record {
            _ if is_newer(secret, FORMAT) => Err(format!("{id} cannot be read: {NEWER}")),
            Err(why) => Err(format!("{id} cannot be read: {why}. {}", remedy_for_loss(&id))),
            Ok(record) => {
                let field = |name: &str| secret["metadata"][name].as_str().map(String::from);
                let (version, uid) = (field("resourceVersion"), field("uid"));
                // A clone's lists have no spare capacity, and this is kept for good.
                Ok(Arc::new(Install { version, uid, ..Install::unsaved(record.clone()) }))
            }
        };
        let key = secret.at("/metadata/annotations")[labels::HOLDERS].text("").split_once('/');
        Self { id, key: key.map(|(namespace, package)| Key::new(namespace, package)), install }
    }

    /// The install, unless this is someone's copy of its Secret under another name.
    pub fn in_place(&self) -> Option<&Arc<Install>> {
        self.install.as_ref().ok().filter(|install| record_id(&install.key) == self.id)
    }
}

pub fn record_id(key: &Key) -> ObjectId {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let readable = format!("keelson-install-{}", key.package.replace(|c| !legal(c), "-"));
    kind::SECRET.id(HOME_NAMESPACE, &names::hashed(&readable, &key.to_string()))
}

/// What to do when a Secret is lost that the install with this `record` needs.
pub fn remedy_for_loss(record: &ObjectId) -> String {
    format!(
        "Restore that Secret from a backup. Failing that, Keelson adopts the operator as it runs, \
         without its history, after: kubectl -n {HOME_NAMESPACE} delete secret {}",
        record.name
    )
}

/// The Secret that takes the place of the one with the resource version `replacing`.
pub fn record_secret(record: &Record, replacing: Option<&str>) -> Value {
    let (id, json) = (record_id(&record.key), serde_json::to_vec(record).unwrap_or_default());
    compact(json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": {
            "namespace": id.namespace,
            "name": id.name,
            "resourceVersion": replacing,
            "labels": {labels::STORE: "record"},
            "annotations": {labels::HOLDERS: record.key.to_string()},
        },
        "type": "keelson.dev/record",
        "data": {
            "format": BASE64_STANDARD.encode(FORMAT),
            "record": BASE64_STANDARD.encode(compress(&json)),
        },
    }))
}
