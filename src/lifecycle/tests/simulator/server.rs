//! The API server and etcd: versions, finalizers, field ownership, and the pruning of custom resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::ownership;
use crate::api::{ErrorKind, ObjectId, Result, Time, kind};
use crate::json::Json;
use crate::render::crd;

/// The API group of all custom resources here.
pub const GROUP: &str = "example.com";

pub type Shared = Arc<Value>;

/// An object before and after a write.
pub struct Event {
    pub id: ObjectId,
    pub before: Option<Shared>,
    pub after: Option<Shared>,
    pub version: u64,
}

/// What a backup holds.
#[derive(Clone, Default)]
pub struct Etcd {
    objects: BTreeMap<ObjectId, Shared>,
    version: u64,
}

pub struct Server {
    pub etcd: Etcd,
    /// Yet to be passed on to the watches.
    pub events: Vec<Event>,
    pub now: Time,
    uids: u64,
}

pub fn is_custom(id: &ObjectId) -> bool {
    id.api_version.starts_with(GROUP)
}

/// A custom resource is one object, whichever version it is asked for in.
pub fn key(id: &ObjectId) -> ObjectId {
    let api_version = if is_custom(id) { GROUP } else { &id.api_version }.into();
    ObjectId { api_version, ..id.clone() }
}

pub fn crd_of(id: &ObjectId) -> ObjectId {
    kind::CRD.id("", &format!("{}s.{GROUP}", id.kind.to_lowercase()))
}

/// Whether the storage version has the field at this JSON pointer.
pub fn has_field(definition: &Value, field: &str) -> bool {
    let mut versions = definition.items("/spec/versions").iter();
    let stored = versions.find(|it| it["name"] == crd::storage_version(definition));
    let path = format!("/schema/openAPIV3Schema{}", field.replace('/', "/properties/"));
    stored.is_some_and(|it| it.pointer(&path).is_some())
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn not_found(id: &ObjectId) -> crate::api::Error {
    ErrorKind::NotFound.because(format!("{id} is not found"))
}

impl Server {
    pub fn new(now: Time) -> Self {
        Self { etcd: Etcd::default(), events: Vec::new(), now, uids: 0 }
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectId, &Shared)> {
        self.etcd.objects.iter()
    }

    pub fn has(&self, id: &ObjectId) -> bool {
        self.etcd.objects.contains_key(&key(id))
    }

    pub fn get(&self, id: &ObjectId) -> Option<Shared> {
        match is_custom(id) {
            true => {
                self.etcd.objects.get(&key(id)).map(|it| self.pruned(id, Value::clone(it)).into())
            }
            false => self.etcd.objects.get(id).cloned(),
        }
    }

    /// An empty namespace stands for all.
    pub fn list(&self, collection: &ObjectId) -> Vec<Shared> {
        let first = key(&collection.sibling(&collection.namespace, ""));
        let is_inside = |id: &ObjectId| {
            (&id.api_version, &id.kind) == (&first.api_version, &first.kind)
                && (first.namespace.is_empty() || id.namespace == first.namespace)
        };
        let inside = self.etcd.objects.range(&first..).take_while(|(id, _)| is_inside(id));
        inside
            .filter_map(|(id, it)| if is_custom(id) { self.get(id) } else { Some(it.clone()) })
            .collect()
    }

    pub fn check_served(&self, id: &ObjectId) -> Result<()> {
        let is_unknown = is_custom(id) && !self.has(&crd_of(id));
        if is_unknown { Err(not_found(&crd_of(id))) } else { Ok(()) }
    }

    /// Fields that the schema lacks are hidden when an object is read, and gone once it is written.
    fn pruned(&self, id: &ObjectId, mut object: Value) -> Value {
        let definition = self.get(&crd_of(id)).unwrap_or_default();
        object
            .map_mut("/spec")
            .retain(|field, _| has_field(&definition, &format!("/spec/{field}")));
        if let Some(Value::Object(status)) = object.get_mut("status") {
            status.retain(|field, _| has_field(&definition, &format!("/status/{field}")));
        }
        object
    }

    pub fn create(&mut self, object: &Value, manager: &str) -> Result<Shared> {
        let id = ObjectId::of(object);
        if self.has(&id) {
            return Err(ErrorKind::Conflict.because(format!("{id} already exists")));
        }
        let mut object = object.clone();
        ownership::note_update(&Value::Null, &mut object, manager);
        self.store(&id, object)
    }

    pub fn apply(&mut self, body: &Value, manager: &str) -> Result<Shared> {
        let id = ObjectId::of(body);
        let before = self.get(&id).unwrap_or_default();
        self.store(&id, ownership::applied(&before, body, manager))
    }

    pub fn patch(&mut self, id: &ObjectId, patch: &Value, manager: &str) -> Result<Shared> {
        let before = self.get(id).ok_or_else(|| not_found(id))?;
        let mut object = Value::clone(&before);
        ownership::merge(&mut object, patch);
        if patch["metadata"]["managedFields"].is_null() {
            ownership::note_update(&before, &mut object, manager);
        }
        self.store(id, object)
    }

    /// As `kubectl scale` does.
    pub fn scale(&mut self, id: &ObjectId, replicas: u8) -> Result<Shared> {
        let mut object = Value::clone(&*self.get(id).ok_or_else(|| not_found(id))?);
        let before = object.clone();
        object["spec"]["replicas"] = json!(replicas);
        ownership::note_update(&before, &mut object, "scaler");
        let entries = object.items_mut("/metadata/managedFields").iter_mut();
        entries
            .filter(|it| it["manager"] == "scaler")
            .for_each(|it| it["subresource"] = json!("scale"));
        self.store(id, object)
    }

    pub fn set_status(
        &mut self,
        id: &ObjectId,
        uid: Option<&str>,
        status: Value,
    ) -> Result<Shared> {
        let mut object = Value::clone(&*self.get(id).ok_or_else(|| not_found(id))?);
        if uid.is_some_and(|uid| object["metadata"]["uid"] != uid) {
            return Err(ErrorKind::Invalid.because(format!("{id} is another by now")));
        }
        object["status"] = status;
        self.store(id, object)
    }

    /// Does nothing if the object is gone or, given `uid`, is another.
    pub fn delete(&mut self, id: &ObjectId, uid: Option<&str>) {
        let is_it =
            |it: &Shared| uid.is_none_or(|uid| it["metadata"]["uid"] == uid) && !is_deleting(it);
        let Some(mut object) = self.get(id).filter(is_it).map(|it| Value::clone(&it)) else {
            return;
        };
        object["metadata"]["deletionTimestamp"] = json!(self.now);
        if id.is(kind::CRD) {
            let objects = crate::lifecycle::stored_objects::at_version(&object, "");
            self.list(&objects).iter().for_each(|it| self.delete(&ObjectId::of(it), None));
        }
        drop(self.store(id, object));
    }

    fn store(&mut self, id: &ObjectId, mut object: Value) -> Result<Shared> {
        self.check_served(id)?;
        let (id, blank) = (key(id), Value::Null);
        let before = self.etcd.objects.get(&id).cloned();
        let old = before.as_deref().unwrap_or(&blank);
        for field in ["resourceVersion", "uid"] {
            if object["metadata"].get(field).is_some_and(|it| *it != old["metadata"][field]) {
                return Err(ErrorKind::Conflict.because(format!("{id} has been modified")));
            }
        }
        if is_custom(&id) {
            object = self.pruned(&id, object);
        }
        if *old == object {
            return Ok(object.into());
        }
        if before.is_none() {
            self.uids += 1;
            object["metadata"]["uid"] = json!(format!("uid-{}", self.uids));
            object["metadata"]["creationTimestamp"] = json!(self.now);
        }
        if id.is(kind::CRD) {
            note_stored_version(&mut object)?;
        }
        if object.get("spec").is_some()
            && (object["spec"] != old["spec"] || is_deleting(&object) != is_deleting(old))
        {
            object["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().unwrap_or(0) + 1);
        }
        self.etcd.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.etcd.version.to_string());
        let is_gone = is_deleting(&object) && object.items("/metadata/finalizers").is_empty();
        let object = Arc::new(object);
        match is_gone {
            true => self.etcd.objects.remove(&id),
            false => self.etcd.objects.insert(id.clone(), object.clone()),
        };
        let after = (!is_gone).then(|| object.clone());
        self.events.push(Event { id, before, after, version: self.etcd.version });
        Ok(object)
    }
}

fn note_stored_version(definition: &mut Value) -> Result<()> {
    let storage = json!(crd::storage_version(definition));
    let stored = definition.list_mut("/status/storedVersions");
    (!stored.contains(&storage)).then(|| stored.push(storage));
    match definition
        .items("/status/storedVersions")
        .iter()
        .find(|it| !crd::has_version(definition, it.text("")))
    {
        Some(version) => {
            Err(ErrorKind::Invalid.because(format!("{version} is stored, and must be listed")))
        }
        None => Ok(()),
    }
}
