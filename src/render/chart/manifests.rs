//! Reads what Helm has rendered.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::MadeUp;
use crate::api::{ObjectId, kind};
use crate::content::document;
use crate::digest;
use crate::json::Json;

const SOURCE: &[u8] = b"---\n# Source: ";

/// Each list is in Helm's order.
#[derive(Default)]
pub struct Manifests {
    /// From the folders `crds`, which no value can change.
    pub fixed: Vec<Value>,
    pub templated: Vec<Value>,
    pub made_up: MadeUp,
    /// The names of the Secrets that the templates have looked up, each with whether it was found.
    pub looked_up: BTreeMap<String, bool>,
}

impl Manifests {
    /// Reads the output of `helm template --include-crds`.
    pub fn parse(output: &[u8]) -> Result<Self, String> {
        let (fixed, templated) = output.split_at(end_of_fixed(output));
        Ok(Self {
            fixed: Self::objects(fixed)?,
            templated: Self::objects(templated)?,
            ..Self::default()
        })
    }

    /// Likewise, without what the templates gave.
    pub fn parse_fixed(output: &[u8]) -> Result<Self, String> {
        Self::parse(&output[..end_of_fixed(output)])
    }

    /// Likewise, with only the objects that may have passwords.
    pub fn parse_passwords(output: &[u8]) -> Result<Self, String> {
        let mut templated = Self::objects(&output[end_of_fixed(output)..])?;
        templated.retain(MadeUp::may_concern);
        Ok(Self { templated, ..Self::default() })
    }

    /// The objects in `text`, with lists taken apart.
    pub fn objects(text: &[u8]) -> Result<Vec<Value>, String> {
        let mut left = document::parse(text).map_err(|error| format!("its output, at {error}"))?;
        let mut objects = Vec::new();
        left.reverse();
        while let Some(mut object) = left.pop() {
            let has_items = object.text("/kind").ends_with("List") && object["items"].is_array();
            if has_items || object["kind"] == "List" {
                left.extend(object.list_mut("/items").drain(..).rev());
            } else if !object.is_null() && object.as_object().is_none_or(|it| !it.is_empty()) {
                objects.push(named(object)?);
            }
        }
        Ok(objects)
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.fixed.iter().chain(&self.templated)
    }

    pub fn crds(&self) -> impl Iterator<Item = &Value> {
        self.all().filter(|object| object["kind"] == kind::CRD.1)
    }

    /// The collections that its objects belong to.
    pub fn kinds(&self) -> BTreeSet<ObjectId> {
        self.all().map(|object| ObjectId::of(object).sibling("", "")).collect()
    }
}

/// Helm writes the files of `crds` first. Values can forge a heading only after a template's own.
fn end_of_fixed(output: &[u8]) -> usize {
    let mut headings = memchr::memmem::find_iter(output, SOURCE);
    let first_template = headings.find(|start| {
        let path = output[start + SOURCE.len()..].split(|byte| *byte == b'\n').next();
        memchr::memmem::find(path.unwrap_or_default(), b"/templates/").is_some()
    });
    first_template.unwrap_or(output.len())
}

fn named(mut object: Value) -> Result<Value, String> {
    let prefix = object.text("/metadata/generateName");
    // A random name could not be found again after a restart.
    if object.text("/metadata/name").is_empty() && !prefix.is_empty() {
        let name = format!("{prefix}{:.5}", digest::short(prefix));
        object.set("/metadata/name", name);
    }
    let id = ObjectId::of(&object);
    let fields = [("apiVersion", &id.api_version), ("kind", &id.kind), ("metadata.name", &id.name)];
    match fields.iter().find(|(_, text)| text.is_empty()) {
        Some((field, _)) => Err(format!("one of its objects has no {field}: {id}")),
        None => Ok(object),
    }
}
