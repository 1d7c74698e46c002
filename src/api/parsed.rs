//! One of Keelson's own kinds, as read from a cluster.

use std::ops::Deref;

use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::labels;
use super::object_id::ObjectId;
use crate::json::{Json, typed};

pub trait OwnResource:
    Resource<DynamicType = ()> + DeserializeOwned + Default + PartialEq + Send + Sync + 'static
{
}
impl<K> OwnResource for K where
    K: Resource<DynamicType = ()> + DeserializeOwned + Default + PartialEq + Send + Sync + 'static
{
}

/// An object as far as it could be read. One that is malformed must not stop the others.
#[derive(Debug, PartialEq)]
pub struct Parsed<K> {
    pub object: K,
    /// What is wrong with the spec. Of that, `object` then has only the plain fields.
    pub fault: Option<String>,
    /// The user, or else the field manager, that last changed the spec.
    pub changed_by: Option<String>,
    /// Likewise, who wrote the pin.
    pub pinned_by: Option<String>,
}

impl<K> Deref for Parsed<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

impl<K: OwnResource> Parsed<K> {
    pub fn read(mut value: Value) -> Self {
        let changed_by = last_writer(&value, |fields| fields.get("f:spec").is_some());
        let pinned_by = last_writer(&value, |fields| has_annotation(fields, labels::PIN));
        value.unset("/metadata/managedFields");
        value.map_mut("/spec");
        let mut read = typed::<K>("", &value);
        if read.as_ref().is_err_and(|fault| fault.starts_with("status")) {
            value.unset("/status");
            read = typed("", &value);
        }
        let fault = read.as_ref().err().cloned();
        let object = read.unwrap_or_else(|_| {
            value.map_mut("/spec").retain(|_, field| field.is_string());
            typed("", &value).unwrap_or_else(|_| {
                let mut object = K::default();
                *object.meta_mut() = typed("", value.at("/metadata")).unwrap_or_default();
                object
            })
        });
        Self { object, fault, changed_by, pinned_by }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId {
            api_version: K::api_version(&()).into(),
            kind: K::kind(&()).into(),
            namespace: self.namespace().unwrap_or_default(),
            name: self.name_any(),
        }
    }

    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Its namespace.
    pub fn home(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }
}

fn has_annotation(fields: &Value, key: &str) -> bool {
    fields.at("/f:metadata/f:annotations").get(format!("f:{key}")).is_some()
}

/// Who last wrote the fields that `wrote` looks for. A name in the annotation counts only if it was
/// written together with them.
fn last_writer(object: &Value, wrote: impl Fn(&Value) -> bool) -> Option<String> {
    let entries = object.items("/metadata/managedFields").iter();
    let writers = entries.filter(|entry| wrote(&entry["fieldsV1"]));
    let last = writers.max_by_key(|entry| entry.text("/time"))?;
    let name = object.at("/metadata/annotations")[labels::CHANGED_BY].as_str();
    let name = name.filter(|_| has_annotation(&last["fieldsV1"], labels::CHANGED_BY));
    Some(name.map_or_else(|| format!("field manager {}", last.text("/manager")), Into::into))
}
