//! One event, and its form as a CloudEvent.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{ObjectId, kind};
use crate::digest;
use crate::json::{Json, escaping};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Type {
    UpgradeAvailable,
    ApprovalNeeded,
    Held,
    Installed,
    Failed,
    RolledBack,
    Verified,
    Regressed,
    DriftRepaired,
    Created,
    Updated,
    Deleted,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::UpgradeAvailable => "dev.keelson.operator.upgrade-available",
            Self::ApprovalNeeded => "dev.keelson.operator.approval-needed",
            Self::Held => "dev.keelson.operator.held",
            Self::Installed => "dev.keelson.operator.installed",
            Self::Failed => "dev.keelson.operator.failed",
            Self::RolledBack => "dev.keelson.operator.rolled-back",
            Self::Verified => "dev.keelson.operator.verified",
            Self::Regressed => "dev.keelson.operator.regressed",
            Self::DriftRepaired => "dev.keelson.operator.drift-repaired",
            Self::Created => "dev.keelson.object.created",
            Self::Updated => "dev.keelson.object.updated",
            Self::Deleted => "dev.keelson.object.deleted",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub kind: Type,
    /// None if the cluster does not record when it happened.
    pub time: Option<Timestamp>,
    /// It tells of a moment, and not of a state that still holds.
    pub is_past: bool,
    pub details: Details,
    pub object: Value,
    /// `object` only names the object.
    pub partial: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub package: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub plan: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Event {
    /// `occasion` tells this event from the object's others. Ids are promises: receivers and
    /// checkpoints compare those of different releases, so what goes into one must never change.
    pub fn about(object: &Value, kind: Type, occasion: &[&str]) -> Self {
        Self {
            id: digest::short(format!("{}\0{}", object.text("/metadata/uid"), occasion.join("\0"))),
            kind,
            time: None,
            is_past: false,
            details: Details::default(),
            object: object.clone(),
            partial: false,
        }
    }

    /// Keeps a Secret's keys and drops its values. Annotations count as values, because kubectl is
    /// only one of several tools that keep a copy of the data there.
    pub fn hide_secret_values(&mut self) {
        if !ObjectId::of(&self.object).is(kind::SECRET) {
            return;
        }
        for path in ["/data", "/stringData", "/metadata/annotations"] {
            let map = self.object.pointer_mut(path).and_then(Value::as_object_mut);
            map.into_iter().flat_map(|map| map.values_mut()).for_each(|value| *value = Value::Null);
        }
    }

    /// Leaves of the object only what names it.
    pub fn shorten(&mut self) {
        let id = ObjectId::of(&self.object);
        let (uid, labels) = (self.object.text("/metadata/uid"), self.object.at("/metadata/labels"));
        (self.object, self.partial) = (outline(&id, uid, labels), true);
    }

    /// A CloudEvent 1.0 in its JSON format, on one line.
    pub fn encode(&self, source: &str) -> serde_json::Result<String> {
        let id = ObjectId::of(&self.object);
        let parts = [id.kind.as_str(), &id.namespace, &id.name];
        let subject = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/");
        let envelope = Envelope {
            specversion: "1.0",
            id: &self.id,
            source,
            r#type: self.kind.name(),
            subject,
            time: format!("{:.0}", self.time.unwrap_or_else(Timestamp::now)),
            datacontenttype: "application/json",
            data: Data { details: &self.details, partial: self.partial, object: &self.object },
        };
        serde_json::to_string(&envelope).map(|json| escaping(&json, is_unsafe_in_a_line))
    }
}

/// Its order puts the object last, so that the start of a line says what happened.
#[derive(Serialize)]
struct Envelope<'a> {
    specversion: &'a str,
    id: &'a str,
    source: &'a str,
    r#type: &'a str,
    subject: String,
    time: String,
    datacontenttype: &'a str,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    details: &'a Details,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    object: &'a Value,
}

/// What stands for an object that cannot be given whole.
pub fn outline(id: &ObjectId, uid: &str, labels: &Value) -> Value {
    let mut metadata = json!({"name": id.name, "uid": uid});
    if !id.namespace.is_empty() {
        metadata.set("/namespace", id.namespace.as_str());
    }
    if !labels.is_null() {
        metadata.set("/labels", labels.clone());
    }
    json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata})
}

/// JSON lets these characters stand, but they steer a terminal or end a line for some readers.
fn is_unsafe_in_a_line(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
